"""Held-out accuracy and interval coverage of AdditiveRegressor on seven grouped data sets."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor
from taskwise.metrics import explained_variance
from taskwise.report.holdout import held_out

from . import lme4
from .harness import options, print_table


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


def score(grouped: Grouped, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    model = AdditiveRegressor(grouped.task)
    model.fit(train.drop(columns=grouped.target), train[grouped.target])
    lower, upper = model.predict_interval(test, 0.9).T
    return {
        "90% intervals cover": test[grouped.target].between(lower, upper).mean(),
        "taskwise": explained_variance(test[grouped.target], model.predict(test)),
    }


def score_lme4(grouped: Grouped, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    target, task, _, listed = grouped
    slopes = listed or list(train.columns.drop([target, task]))
    models = {
        "lme4, intercepts": lme4.formula(train, target, task, []),
        "lme4, slopes": lme4.formula(train, target, task, slopes, correlated=bool(listed)),
    }
    return {
        name: explained_variance(test[target], lme4.predict(model, train, test))
        for name, model in models.items()
    }


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--sets", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    parser.add_argument("--no-peers", action="store_true", help="leave lme4 out")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.sets:
        scores = [
            score(DATA_SETS[name], *split)
            | ({} if arguments.no_peers else score_lme4(DATA_SETS[name], *split))
            for split in splits(name, arguments.data)
        ]
        means = {key: f"{100 * np.mean([each[key] for each in scores]):.2f}" for key in scores[0]}
        rows.append({"data": name} | means)
    print_table("Coverage and explained variance on test rows, per cent", rows)


if __name__ == "__main__":
    main()
