"""Held-out accuracy and interval coverage of AdditiveRegressor on seven grouped data sets."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor
from taskwise.metrics import explained_variance
from taskwise.tables.tasks import held_out

from . import catboost_peer, lme4
from .groups_panel import PEERS
from .harness import Headline, Section, Settings, Table
from .peers import peer_loss


class Grouped(NamedTuple):
    target: str
    task: str
    dropped: tuple[str, ...]  # ids, and columns that give the target away
    slopes: tuple[str, ...]  # lme4's random slopes; none listed means every column


LME4_MODELS = ("lme4, intercepts", "lme4, slopes")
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


def predict_lme4(
    grouped: Grouped, peer: str, train: pd.DataFrame, test: pd.DataFrame
) -> np.ndarray:
    target, task, _, listed = grouped
    slopes = listed or list(train.columns.drop([target, task]))
    models = {
        "lme4, intercepts": lme4.formula(train, target, task, []),
        "lme4, slopes": lme4.formula(train, target, task, slopes, correlated=bool(listed)),
    }
    return np.array(lme4.predict(models[peer], train, test).result)


def _one_split(grouped: Grouped, train: pd.DataFrame, test: pd.DataFrame) -> tuple[float, float]:
    """Our explained variance and coverage, per cent."""
    target = grouped.target
    model = AdditiveRegressor(grouped.task).fit(train.drop(columns=target), train[target])
    covered = test[target].between(*model.predict_interval(test, 0.9).T).mean()
    return 100 * explained_variance(test[target], model.predict(test)), 100 * covered


def peer_explained(peer: str, name: str, settings: Settings) -> float:
    """Per cent. CatBoost has only the first split."""
    target, task, *_ = grouped = DATA_SETS[name]

    def measure() -> float:
        predict = (
            partial(PEERS[peer], target=target, task=task)
            if peer in PEERS
            else partial(predict_lme4, grouped, peer)
        )
        each = islice(splits(name, settings.data), 1 if peer == "CatBoost" else None)
        return 100 * np.mean([explained_variance(b[target], predict(a, b)) for a, b in each])

    package, _, model = peer.partition(", ")
    return peer_loss(package, f"groups/{name} {model}".strip(), settings, measure)


def _accuracy(name: str, settings: Settings) -> Table:
    ours, covered = np.transpose(
        [_one_split(DATA_SETS[name], *each) for each in splits(name, settings.data)]
    )
    peers = {
        peer: peer_explained(peer, name, settings) for peer in (*LME4_MODELS, "GPBoost", "LightGBM")
    }
    row = {
        "Data": name,
        **{who: f"{value:.2f}" for who, value in {"taskwise": ours.mean(), **peers}.items()},
        "Lead": f"{ours.mean() - pd.Series(peers).max():+.2f}",
        "Lead over CatBoost": f"{ours[0] - peer_explained('CatBoost', name, settings):+.2f}",
        "90% intervals cover": covered.mean(),
    }
    note = (
        "Means over School's ten standard splits, and three splits of the others. "
        "lme4's slopes suit each data set. GPBoost has random "
        "intercepts, and LightGBM the task as a category; both choose among three tree sizes, with "
        "early stopping, on a quarter of the training rows, and then refit. The lead is over the "
        f"best of them. {catboost_peer.METHOD} It is compared on the first split alone."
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
