"""The default quantile model on ordinary tables: loss, time, size, growth, and its tests' level."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import taskwise
from taskwise.metrics import pinball_loss
from taskwise.metrics.scores import QUANTILES
from taskwise.tables.tasks import held_out
from taskwise.warnings import UNSEEN, expecting

from . import catboost_peer
from .harness import Headline, Row, Section, Settings, Table, installed, isolated
from .peers import peer_loss

TARGETS = {
    "ames_sale_price": "Sale_Price",
    "medexp_med": "med",
    "deliveries_time_to_delivery": "time_to_delivery",
    "wage_wage": "wage",
    "saratogahouses_price": "price",
    "collegedistance_score": "score",
}
_PANEL, _RATIO, _SPEED = "Ordinary tables", "Over the best peer's", "Time over LightGBM's"


def ridge(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame) -> np.ndarray:
    """Add to a ridge regression the quantiles of its leave-one-out residuals."""
    search = RidgeCV(alphas=np.logspace(-3, 4, 15), scoring="r2", store_cv_results=True)
    model = make_pipeline(StandardScaler(), search).fit(pd.get_dummies(X), y)
    left_out = search.cv_results_[:, list(search.alphas).index(search.alpha_)]
    return model.predict(pd.get_dummies(new))[:, None] + np.quantile(y - left_out, QUANTILES)


def lightgbm(X: pd.DataFrame, y: pd.Series) -> list[Any]:
    """Fit one model a level, each stopped early on a fifth of the rows and then refitted."""
    from lightgbm import Dataset, early_stopping, train

    stop, models = np.random.default_rng(1).random(len(y)) < 0.2, []
    for level in QUANTILES:
        options = {"objective": "quantile", "alpha": level, "num_leaves": 24, "verbose": -1}
        parts = Dataset(X[~stop], y[~stop]), Dataset(X[stop], y[stop])
        trial = train(
            options, parts[0], 500, [parts[1]], callbacks=[early_stopping(20, verbose=False)]
        )
        models.append(train(options, Dataset(X, y), trial.best_iteration))
    return models


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _megabytes(model: Any) -> float:
    with tempfile.TemporaryDirectory() as folder, expecting(taskwise.TaskwiseWarning):
        taskwise.save(model, path := Path(folder, "model"), rows=False)
        return path.stat().st_size / 1e6


def _read(name: str, folder: Path) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, np.ndarray]:
    """The training rows and their targets, and likewise the test rows."""
    X = pd.read_csv(folder / "quantiles" / f"{name}.csv")
    y = X.pop(TARGETS[name])
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    test = held_out(len(y), 0)
    return X[~test], y[~test], X[test], y[test].to_numpy()


def catboost_loss(name: str, settings: Settings) -> float:
    def measure() -> float:
        *rows, truth = _read(name, settings.data)
        return pinball_loss(truth, catboost_peer.quantiles(*rows, QUANTILES))

    return peer_loss("CatBoost", f"quantile_panel/{name}", settings, measure)


def _panel(name: str, settings: Settings) -> Table:
    known, target, new, truth = _read(name, settings.data)
    taskwise.QuantilePathRegressor().fit(*simulate(300))  # loads the compiled code
    model, ours = _timed(lambda: taskwise.QuantilePathRegressor().fit(known, target))
    with expecting(*UNSEEN):
        quantiles = model.predict(new, QUANTILES)
    assert (np.diff(quantiles) >= 0).all()
    losses = {"taskwise": pinball_loss(truth, quantiles)}
    losses["Ridge"], times = pinball_loss(truth, ridge(known, target, new)), {"Fit, s": ours}
    if installed("lightgbm"):
        peers, theirs = _timed(lambda: lightgbm(known, target))
        losses["LightGBM"] = pinball_loss(
            truth, np.sort([each.predict(new) for each in peers], 0).T
        )
        times |= {"LightGBM, s": theirs, _SPEED: ours / theirs}
    losses["CatBoost"] = catboost_loss(name, settings)
    row = {
        "Data": name,
        **{who: f"{loss:.5g}" for who, loss in losses.items()},
        _RATIO: f"{losses.pop('taskwise') / min(losses.values()):.3f}",
        "90% covers": f"{np.mean((quantiles[:, 0] <= truth) & (truth <= quantiles[:, -1])):.1%}",
        **times,
        "File, MB": _megabytes(model),
    }
    note = (
        "Mean pinball loss over levels 0.05, 0.10, ..., 0.95 on a random quarter of the rows, with "
        "no tuning. Ridge adds the quantiles of its leave-one-out residuals. LightGBM is 19 models "
        "of 24 leaves at rate 0.1, each stopped early on a fifth of the training rows and "
        "refitted, then sorted. CatBoost is the mean of three folds' `MultiQuantile` models at "
        "rate 0.12, each stopped early. The file is saved without rows. In medexp_med 23% of the "
        "targets are 0, which is also the lower limit, so that interval covers more."
    )
    return Table(_PANEL, note, [row])


def simulate(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20))
    noise = (1 + 0.3 * np.abs(X[:, 4])) * rng.normal(size=n_rows)
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + noise


def _fit_seconds(n_rows: int) -> tuple[float, float]:
    taskwise.QuantilePathRegressor().fit(*simulate(300))
    rows = simulate(n_rows)
    model, seconds = _timed(lambda: taskwise.QuantilePathRegressor().fit(*rows))
    return seconds, _megabytes(model)


def _growth(settings: Settings) -> Table:
    rows: list[Row] = []
    for n_rows in (settings.max_rows // 10, settings.max_rows):
        (seconds, size), peak = isolated(_fit_seconds, n_rows)
        rows.append({"Rows": n_rows, "Fit, s": seconds, "Peak MB": peak, "File, MB": size})
    note = "20 standard normal columns: a line, a sine, a product, and noise that follows a fifth."
    return Table("Growth of the default fit", note, rows)


# The mean and the noise. Only `a` may change the spread, and only the columns named matter at all.
_DESIGNS: dict[str, tuple[str, Callable[[pd.DataFrame, np.random.Generator], Any]]] = {
    "Linear, even noise": ("ab", lambda X, rng: X.a + X.b + rng.normal(size=len(X))),
    "Linear, widening": ("ab", lambda X, rng: X.a + X.b + (0.5 + X.a) * rng.normal(size=len(X))),
    "Curved, widening, heavy tails": (
        "abc",
        lambda X, rng: (
            2 * np.sin(2 * X.b) + 2 * (X.c > 0) * X.a + (0.5 + X.a) * rng.standard_t(4, len(X))
        ),
    ),
}


def _reading(design: str, settings: Settings) -> Table:
    (true, draw), n_seeds = _DESIGNS[design], settings.n_seeds // 3
    first, rejected = [], []
    for seed in range(n_seeds):
        rng = np.random.default_rng(1_000 + seed)
        X = pd.DataFrame(rng.normal(size=(800, 5)), columns=list("abcde"))
        X = X.assign(a=rng.uniform(0, 2, 800), kind=rng.choice(list("pqrs"), 800))
        model = taskwise.QuantilePathRegressor().fit(X, draw(X, rng))
        first.append(set(model.drivers().index[: len(true)]) == set(true))
        rejected.append(model.compare_quantiles()["p_value"] < 0.05)
    rates, widens = pd.DataFrame(rejected).mean(), "widening" in design
    row = {
        "Design": design,
        "True columns first": f"{np.mean(first):.0%}",
        "True nulls rejected": f"{rates.drop(['a'] * widens).mean():.1%}",
        "Widening column found": f"{rates['a']:.0%}" * widens,
    }
    note = (
        f"`drivers`, and `compare_quantiles` at 5%, on {n_seeds} simulated tables of 800 rows with "
        "five numbers and one category."
    )
    return Table("What is read from the model", note, [row])


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    panel = tables[_PANEL]
    ratios = panel[_RATIO].astype(float)
    measure = f"Pinball loss over the best peer's, geometric mean of {len(panel)} tables"
    lines = [
        Headline(
            measure,
            f"{gmean(ratios):.3f}, at worst {ratios.max():.3f}",
            "Ridge, LightGBM, CatBoost",
        )
    ]
    if _SPEED in panel:
        ours = f"{gmean(panel[_SPEED]):.2f}, at worst {panel[_SPEED].max():.2f}"
        lines.append(Headline("Time over the peer's, likewise", ours, "19 LightGBM models"))
    return lines


SECTION = Section(
    "Quantiles: the default",
    20,
    {
        **{name: partial(_panel, name) for name in TARGETS},
        "growth": _growth,
        **{f"reading{number}": partial(_reading, name) for number, name in enumerate(_DESIGNS, 1)},
    },
    _summary,
    threads=1,
)
