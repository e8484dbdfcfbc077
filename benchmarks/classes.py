"""The default cost classifier on a panel of ordinary tables, beside its usual peers."""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import taskwise
from taskwise.metrics import total_cost
from taskwise.metrics.scores import COSTS
from taskwise.tables.tasks import held_out

from . import catboost_peer
from .harness import Headline, Section, Settings, Table, isolated, seconds, warm_seconds
from .peers import peer_loss

PANEL = ("mlc_churn_churn", "lending_club_class", "default_default", "spam7_yesno", "cells_class")
_ACCURACY, _TIME = "The class panel: loss on test rows", "The class panel: time and size"

# Fits rows and their 0/1 labels, and returns a function from new rows to their probabilities.
Method = Callable[[pd.DataFrame, np.ndarray], Callable[[pd.DataFrame], np.ndarray]]


def read_panel(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    entry = pd.read_csv(folder / "classes" / "index.csv", index_col="name").loc[name]
    frame = pd.read_csv(folder / "classes" / f"{name}.csv")
    positive = frame.pop(entry["target"]) == entry["positive"]
    text = frame.select_dtypes(exclude="number")
    return frame.astype(dict.fromkeys(text, "category")), positive.to_numpy(int)


def ours(X: pd.DataFrame, y: np.ndarray) -> Callable[[pd.DataFrame], np.ndarray]:
    model = taskwise.CostPathClassifier().fit(X, y)
    return lambda new: model.predict_proba(new)[:, 1]


def logistic(X: pd.DataFrame, y: np.ndarray) -> Callable[[pd.DataFrame], np.ndarray]:
    dummies = pd.get_dummies(X, dtype=float)
    means = dummies.mean()
    scaler = StandardScaler().fit(dummies.fillna(means))

    def encode(frame: pd.DataFrame) -> np.ndarray:
        return scaler.transform(pd.get_dummies(frame, dtype=float).fillna(means))

    grid = {"C": np.logspace(-3, 2, 6)}
    search = GridSearchCV(LogisticRegression(max_iter=2000), grid, scoring="neg_log_loss", cv=4)
    search.fit(encode(X), y)
    return lambda new: search.predict_proba(encode(new))[:, 1]


def lightgbm(
    X: pd.DataFrame, y: np.ndarray, n_classes: int = 2
) -> Callable[[pd.DataFrame], np.ndarray]:
    import lightgbm as lgb

    common = {"objective": "binary", "learning_rate": 0.05, "verbose": -1, "num_threads": 1}
    if n_classes > 2:
        common |= {"objective": "multiclass", "num_class": n_classes}
    metric = "multi_logloss" if n_classes > 2 else "binary_logloss"
    X, trials = X.set_axis(range(X.shape[1]), axis="columns"), []
    for leaves in (4, 24):
        stopping = [lgb.early_stopping(20, verbose=False)]
        history = lgb.cv(
            common | {"num_leaves": leaves}, lgb.Dataset(X, y), 1000, nfold=4, callbacks=stopping
        )[f"valid {metric}-mean"]
        trials.append((history[-1], leaves, len(history)))
    _, leaves, rounds = min(trials)
    model = lgb.train(common | {"num_leaves": leaves}, lgb.Dataset(X, y), rounds)
    return model.predict


METHODS: dict[str, Method] = {"taskwise": ours, "logistic": logistic, "LightGBM": lightgbm}


def losses(y: np.ndarray, probability: np.ndarray) -> tuple[float, float]:
    """Return the total cost a row, and the log loss."""
    cost = total_cost(y, (probability[:, None] > COSTS).astype(int), pos_label=1) / len(y)
    return cost, log_loss(y, probability, labels=[0, 1])


def catboost_losses(name: str, settings: Settings) -> tuple[float, ...]:
    @cache
    def measure() -> tuple[float, float]:
        X, y = read_panel(settings.data, name)
        test = held_out(len(y), 0)
        return losses(y[test], catboost_peer.probabilities(X[~test], y[~test], X[test]))

    return tuple(
        peer_loss("CatBoost", f"classes/{name} {kind}", settings, lambda at=at: measure()[at])
        for at, kind in enumerate(["cost", "log loss"])
    )


def accuracy(name: str, settings: Settings) -> Table:
    X, y = read_panel(settings.data, name)
    test = held_out(len(y), 0)
    found = {who: losses(y[test], fit(X[~test], y[~test])(X[test])) for who, fit in METHODS.items()}
    found["CatBoost"] = catboost_losses(name, settings)
    ratios = found["taskwise"] / np.nanmin(list(found.values())[1:], axis=0)
    row = {who: f"{cost:.4f}, {loss:.4f}" for who, (cost, loss) in found.items()}
    row |= {"Cost ratio": f"{ratios[0]:.3f}", "Log loss ratio": f"{ratios[1]:.3f}"}
    note = (
        "Total cost a row over θ = 0.1, ..., 0.9, then log loss, on a random quarter of the rows. "
        "taskwise has its defaults. Four folds choose the penalty of logistic regression, and "
        "LightGBM's leaves (4 or 24) and rounds at rate 0.05. CatBoost is the mean of three folds' "
        "models at rate 0.06, each stopped early. The ratios are to the best peer."
    )
    return Table(_ACCURACY, note, [{"Data": name, "Rows": len(y), "Columns": X.shape[1], **row}])


def speed(settings: Settings) -> Table:
    rows = []
    for name in PANEL:
        X, y = read_panel(settings.data, name)
        train = ~held_out(len(y), 0)
        model = taskwise.CostPathClassifier()
        own = warm_seconds(partial(model.fit, X[train], y[train]), repeats=2)
        peer = warm_seconds(partial(lightgbm, X[train], y[train]), repeats=2)
        with tempfile.TemporaryDirectory() as folder:
            taskwise.save(model, path := Path(folder, "model"), rows=False)
            size = path.stat().st_size / 1e6
        times = {"taskwise, s": own, "LightGBM, s": peer, "Ratio": own / peer}
        rows.append({"Data": name, **times, "File without rows, MB": size})
    return Table(_TIME, "One thread, once compiled; tuning is included.", rows)


def _fit_simulated(n_rows: int) -> tuple[float, float]:
    """Return the time of the fit, and its log loss over that of the true probabilities."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(n_rows + 20_000, 20))
    truth = expit(x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + 0.5 * np.abs(x[:, 4]) - 2)
    y = generator.random(len(x)) < truth
    model = taskwise.CostPathClassifier().fit(x[:2_000], y[:2_000])
    time = seconds(lambda: model.fit(x[:n_rows], y[:n_rows]))
    test = slice(n_rows, None)
    return time, log_loss(y[test], model.predict_proba(x[test])) / log_loss(y[test], truth[test])


def growth(settings: Settings) -> Table:
    rows = []
    for n_rows in (settings.max_rows // 10, settings.max_rows):
        (time, ratio), megabytes = isolated(_fit_simulated, n_rows)
        loss = {"Log loss over the least possible": f"{ratio:.3f}"}
        rows.append({"Rows": n_rows, "Fit, s": time, "Peak MB": megabytes, **loss})
    note = "One thread; 20 normal columns, of which five act through curves and a product."
    return Table("The default cost fit, as rows grow", note, rows)


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    def described(ratios: pd.Series) -> str:
        ratios = ratios.astype(float)
        return f"{np.exp(np.log(ratios).mean()):.3f}, at worst {ratios.max():.3f}"

    loss, peers = tables[_ACCURACY], "logistic regression, tuned LightGBM, CatBoost"
    over = f"geometric mean of {len(loss)} ordinary tables"
    return [
        Headline(f"Total cost over the best peer's, {over}", described(loss["Cost ratio"]), peers),
        Headline("Log loss, likewise", described(loss["Log loss ratio"]), peers),
        Headline("Time of that fit over the peer's", described(tables[_TIME]["Ratio"]), "LightGBM"),
    ]


SECTION = Section(
    "Costs on ordinary tables",
    30,
    {name: partial(accuracy, name) for name in PANEL} | {"speed": speed, "growth": growth},
    _summary,
    threads=1,
)
