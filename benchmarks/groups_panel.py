"""The default on a panel of ordinary grouped data sets, beside random intercepts and boosting."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor, TaskwiseWarning

from . import boosting, catboost_peer
from .harness import Headline, Row, Section, Settings, Table
from .mixed_data import Case
from .peers import peer_loss

_N_FOLDS, _ONE_FOLD_FROM = 4, 2_500
_PANEL, _WHOLE = "Held-out mean squared error", "The panel as a whole"
_PLAIN, _BEST, _COVERS = "Over intercepts", "Over the best peer", "90% intervals cover"
_NO_TREES = "`trees=False`"


def folds(groups: pd.Series) -> Iterator[np.ndarray]:
    """Masks of test rows. Each group's rows are shuffled, and dealt out to the folds in turn."""
    order = np.lexsort((np.random.default_rng(0).random(len(groups)), pd.factorize(groups)[0]))
    fold = np.argsort(order) % _N_FOLDS
    return (fold == k for k in range(_N_FOLDS if len(groups) < _ONE_FOLD_FROM else 1))


def _catboost(train: pd.DataFrame, test: pd.DataFrame, target: str, task: str) -> np.ndarray:
    return catboost_peer.means(Case("", target, [task]), train, test)


PEERS = {"LightGBM": boosting.lightgbm, "GPBoost": boosting.gpboost, "CatBoost": _catboost}


def _one_fold(train: pd.DataFrame, test: pd.DataFrame, target: str, task: str) -> pd.DataFrame:
    """Our models' squared errors on each test row, and whether the default's interval covers it."""
    X, y = train.drop(columns=target), train[target]
    with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
        model = AdditiveRegressor(task).fit(X, y)
        additive = AdditiveRegressor(task, trees=False).fit(X, y) if model.trees_ else model
        plain = AdditiveRegressor(task, smooth=[], varying=[]).fit(X, y)
        models = {"taskwise": model, _NO_TREES: additive, "Intercepts": plain}
        errors = {who: (each.predict(test) - test[target]) ** 2 for who, each in models.items()}
        covered = test[target].between(*model.predict_interval(test, 0.9).T)
    return pd.DataFrame(errors).assign(covered=covered)


def peer_error(peer: str, name: str, target: str, task: str, settings: Settings) -> float:
    def measure() -> float:
        data = pd.read_csv(settings.data / "groups" / f"{name}.csv")
        errors = [
            PEERS[peer](data[~test], data[test], target, task) - data[target][test]
            for test in folds(data[task])
        ]
        return np.mean(np.concatenate(errors) ** 2)

    return peer_loss(peer, f"groups_panel/{name}", settings, measure)


def _one_set(name: str, target: str, task: str, settings: Settings) -> dict[str, float]:
    data = pd.read_csv(settings.data / "groups" / f"{name}.csv")
    rows = pd.concat(_one_fold(data[~test], data[test], target, task) for test in folds(data[task]))
    peers = {peer: peer_error(peer, name, target, task, settings) for peer in PEERS}
    errors = pd.Series({**rows.drop(columns="covered").mean(), **peers})
    return {
        **errors,
        _PLAIN: errors["taskwise"] / errors["Intercepts"],
        _BEST: errors["taskwise"] / errors[["Intercepts", *PEERS]].min(),
        _COVERS: 100 * rows["covered"].mean(),
        "shortfall": (0.9 - rows["covered"].mean()) / np.sqrt(0.09 / len(rows)),
    }


def _panel(settings: Settings) -> list[Table]:
    folder = settings.data / "groups"
    figures = pd.DataFrame.from_dict(
        {
            name: _one_set(name, target, task, settings)
            for name, target, task in pd.read_csv(folder / "index.csv").to_numpy()[:, :3]
        },
        orient="index",
    )
    rows: list[Row] = [
        {"Data": name, **{key: f"{value:.4g}" for key, value in row.iloc[:-4].items()}}
        | {key: f"{row[key]:.2f}" for key in (_PLAIN, _BEST)}
        | {_COVERS: float(row[_COVERS])}
        for name, row in figures.iterrows()
    ]
    note = (
        f"Each group's rows are dealt at random into {_N_FOLDS} folds, of which sets under "
        f"{_ONE_FOLD_FROM:,} rows use all and larger ones the first. Intercepts is "
        "`smooth=[], varying=[]`, which is lme4's random-intercept model. LightGBM and GPBoost "
        f"are tuned on the training rows, as above. {catboost_peer.METHOD} The best peer is the "
        "best of those four on each set. The default's constants were set with these data sets in "
        "view."
    )
    ratio = np.exp(np.log(figures[_BEST]).mean())
    worst = figures[["CatBoost", _NO_TREES]].rdiv(figures["taskwise"], axis=0).max()
    whole = {
        "Data sets": str(len(figures)),
        "Error over the best peer's, geometric mean": f"{ratio:.3f}",
        "Error over random intercepts', worst set": f"{figures[_PLAIN].max():.3f}",
        "Error over CatBoost's, worst set": f"{worst['CatBoost']:.3f}",
        f"Error over that of {_NO_TREES}, worst set": f"{worst[_NO_TREES]:.3f}",
        "90% intervals cover, mean": f"{figures[_COVERS].mean():.1f}%",
        "The worst shortfall from 90%, in standard errors": f"{figures['shortfall'].max():.1f}",
    }
    totals = [{"Measure": measure, "Value": value} for measure, value in whole.items()]
    return [Table(_WHOLE, "", totals), Table(_PANEL, note, rows)]


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    n_sets, ratio, worst, *_, covers, _ = tables[_WHOLE]["Value"]
    return [
        Headline(
            f"Held-out squared error on {n_sets} grouped data sets, geometric mean",
            ratio,
            "1, the best of random intercepts, LightGBM, GPBoost and CatBoost on each",
        ),
        Headline("On the worst of them", worst, "1, random intercepts"),
        Headline("Coverage of 90% intervals on them", covers, ""),
    ]


SECTION = Section("Groups: a panel of data sets", 11, {"panel": _panel}, _summary, threads=1)
