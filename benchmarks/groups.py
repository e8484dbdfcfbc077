"""Held-out accuracy and interval coverage of AdditiveRegressor on seven grouped data sets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor
from taskwise.metrics import explained_variance
from taskwise.tables.tasks import held_out

from . import boosting, lme4
from .harness import Headline, Section, Settings, Table, installed

Predictions = dict[str, np.ndarray]  # by model


class Grouped(NamedTuple):
    target: str
    task: str
    dropped: tuple[str, ...]  # ids, and columns that give the target away
    slopes: tuple[str, ...]  # lme4's random slopes; none listed means every column


DATA_SETS = {
    "school": Grouped("score", "school", (), ("vr_band",)),
    "hsb82": Grouped("m_ach", "school", (), ("ses",)),
    "chem97": Grouped("score", "school", ("lea", "student"), ("gcsecnt",)),
    "radon": Grouped("log_radon", "county", ("idnum", "activity"), ("floor",)),
    "sleepstudy": Grouped("reaction", "subject", (), ("days",)),
    "computer_survey": Grouped("rating", "person", ("profile",), ()),
    "parkinsons_telemonitoring": Grouped(
        "total_updrs", "subject", ("motor_updrs",), ("test_time",)
    ),
}


def splits(name: str, folder: Path) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Training and test rows: School's ten standard splits, or three seeded ones."""
    data = pd.read_csv(folder / f"{name}.csv").drop(columns=list(DATA_SETS[name].dropped))
    if name == "school":
        masks = list(pd.read_csv(folder / "school_splits.csv").to_numpy().T == 1)
    else:
        masks = [held_out(len(data), seed, data[DATA_SETS[name].task]) for seed in range(3)]
    return ((data[~test], data[test]) for test in masks)


def predict_lme4(grouped: Grouped, train: pd.DataFrame, test: pd.DataFrame) -> Predictions:
    target, task, _, listed = grouped
    slopes = listed or list(train.columns.drop([target, task]))
    models = {
        "lme4, intercepts": lme4.formula(train, target, task, []),
        "lme4, slopes": lme4.formula(train, target, task, slopes, correlated=bool(listed)),
    }
    timings = {
        name: lme4.predict(model, train, test)
        for name, model in models.items()
        if installed("lme4")
    }
    return {name: np.array(timing.result) for name, timing in timings.items()}


def _one_split(grouped: Grouped, train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    target = grouped.target
    model = AdditiveRegressor(grouped.task).fit(train.drop(columns=target), train[target])
    made = {"taskwise": model.predict(test)}
    made |= predict_lme4(grouped, train, test)
    for name, peer in {"GPBoost": boosting.gpboost, "LightGBM": boosting.lightgbm}.items():
        if installed(name.lower()):
            made[name] = peer(train, test, target, grouped.task)
    covered = test[target].between(*model.predict_interval(test, 0.9).T).mean()
    figures = {
        who: (100 * explained_variance(test[target], values), 100 * covered)
        for who, values in made.items()
    }
    return pd.DataFrame(figures, index=["explained", "covered"])


def _accuracy(name: str, settings: Settings) -> Table:
    results = [_one_split(DATA_SETS[name], *split) for split in splits(name, settings.data)]
    mean = sum(results) / len(results)
    cells = {who: f"{mean[who].iloc[0]:.2f}" for who in mean}
    lead = mean.loc["explained", "taskwise"] - mean.loc["explained"].drop("taskwise").max()
    coverage = mean.loc["covered", "taskwise"]
    row = {"Data": name, **cells, "Lead": f"{lead:+.2f}", "90% intervals cover": coverage}
    note = (
        "Means over School's ten standard splits, and three splits of the others. "
        "lme4's slopes suit each data set. GPBoost has random "
        "intercepts, and LightGBM the task as a category; both choose among three tree sizes, with "
        "early stopping, on a quarter of the training rows, and then refit. The lead is over the "
        "best of them."
    )
    return Table("Explained variance on test rows, per cent", note, [row])


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    leads = tables["Explained variance on test rows, per cent"]["Lead"].astype(float)
    measure = f"Lead in explained variance over the best peer, on {len(leads)} data sets"
    ours = f"{leads.min():+.2f} to {leads.max():+.2f} points"
    return [Headline(measure, ours, "lme4, GPBoost, LightGBM")]


SECTION = Section(
    "Groups: accuracy",
    10,
    {name: partial(_accuracy, name) for name in DATA_SETS},
    _summary,
    threads=1,
)
