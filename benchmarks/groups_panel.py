"""The default on a panel of ordinary grouped data sets, beside random intercepts and boosting."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor, TaskwiseWarning

from . import boosting
from .harness import Headline, Row, Section, Settings, Table, installed

_N_FOLDS, _ONE_FOLD_FROM = 4, 2_500
_PANEL, _WHOLE = "Held-out mean squared error", "The panel as a whole"
_PLAIN, _BEST, _COVERS = "Over intercepts", "Over the best peer", "90% intervals cover"


def folds(groups: pd.Series) -> Iterator[np.ndarray]:
    """Masks of test rows. Each group's rows are shuffled, and dealt out to the folds in turn."""
    order = np.lexsort((np.random.default_rng(0).random(len(groups)), pd.factorize(groups)[0]))
    fold = np.argsort(order) % _N_FOLDS
    return (fold == k for k in range(_N_FOLDS if len(groups) < _ONE_FOLD_FROM else 1))


def _one_fold(train: pd.DataFrame, test: pd.DataFrame, target: str, task: str) -> pd.DataFrame:
    """Each model's squared error on each test row, and whether the default's interval covers it."""
    X, y = train.drop(columns=target), train[target]
    with warnings.catch_warnings(action="ignore", category=TaskwiseWarning):
        model = AdditiveRegressor(task).fit(X, y)
        plain = AdditiveRegressor(task, smooth=[], varying=[]).fit(X, y)
        made = {"taskwise": model.predict(test), "Intercepts": plain.predict(test)}
        covered = test[target].between(*model.predict_interval(test, 0.9).T)
    for name, peer in {"LightGBM": boosting.lightgbm, "GPBoost": boosting.gpboost}.items():
        if installed(name.lower()):
            made[name] = peer(train, test, target, task)
    errors = {who: (values - test[target]) ** 2 for who, values in made.items()}
    return pd.DataFrame(errors).assign(covered=covered)


def _one_set(data: pd.DataFrame, target: str, task: str) -> dict[str, float]:
    rows = pd.concat(_one_fold(data[~test], data[test], target, task) for test in folds(data[task]))
    errors = rows.drop(columns="covered").mean()
    return {
        **errors,
        _PLAIN: errors["taskwise"] / errors["Intercepts"],
        _BEST: errors["taskwise"] / errors.drop("taskwise").min(),
        _COVERS: 100 * rows["covered"].mean(),
        "shortfall": (0.9 - rows["covered"].mean()) / np.sqrt(0.09 / len(rows)),
    }


def _panel(settings: Settings) -> list[Table]:
    folder = settings.data / "groups"
    figures = pd.DataFrame.from_dict(
        {
            name: _one_set(pd.read_csv(folder / f"{name}.csv"), target, task)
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
        "are tuned on the training rows, as above. The best peer is the best of those three on "
        "each set. The default's constants were set with these data sets in view."
    )
    ratio = np.exp(np.log(figures[_BEST]).mean())
    whole = {
        "Data sets": str(len(figures)),
        "Error over the best peer's, geometric mean": f"{ratio:.3f}",
        "Error over random intercepts', worst set": f"{figures[_PLAIN].max():.3f}",
        "90% intervals cover, mean": f"{figures[_COVERS].mean():.1f}%",
        "The worst shortfall from 90%, in standard errors": f"{figures['shortfall'].max():.1f}",
    }
    totals = [{"Measure": measure, "Value": value} for measure, value in whole.items()]
    return [Table(_WHOLE, "", totals), Table(_PANEL, note, rows)]


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    n_sets, ratio, worst, covers, _ = tables[_WHOLE]["Value"]
    return [
        Headline(
            f"Held-out squared error on {n_sets} grouped data sets, geometric mean",
            ratio,
            "1, the best of random intercepts, LightGBM and GPBoost on each",
        ),
        Headline("On the worst of them", worst, "1, random intercepts"),
        Headline("Coverage of 90% intervals on them", covers, ""),
    ]


SECTION = Section("Groups: a panel of data sets", 11, {"panel": _panel}, _summary, threads=1)
