"""The three ways to hold rows out, each of which answers another question."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...tables.data import Data, RowSource
from ...tables.encoding import column_name
from ...tables.inputs import find_column, require_complete
from ...tables.readings import read_finite, reading_of
from ...tables.tasks import TaskIndex
from ...wording import count


class Holdout(NamedTuple):
    train: RowSource
    test: RowSource
    question: str  # what is predicted
    how: str
    knows_groups: bool = True
    time: Hashable | None = None


def hold_out(rows: RowSource, groups: TaskIndex, kind: str, seed: int) -> Holdout:
    """``kind`` is "rows", "groups", or "last:" and a column."""
    name = column_name(groups.labels.name)
    if kind == "rows":
        question = "more rows of known groups"
        if isinstance(rows, Data):
            return Holdout(
                *rows.split(seed, groups.read(rows.frame)), question, f"a quarter of each {name}"
            )
        return Holdout(*rows.holdout(seed), question, "a quarter of all, drawn at random")
    if kind == "groups":
        if len(groups) < 3:
            raise ValueError(
                f"To hold out whole groups takes at least 3, but {name!r} has {len(groups)}. Use "
                "--holdout rows."
            )
        drawn = np.random.default_rng(seed).permutation(len(groups))[: max(len(groups) // 4, 1)]
        sides = _divide(rows, lambda part: np.isin(groups.read(part.frame), drawn))
        return Holdout(
            *sides, "new groups", f"all those of {count(len(drawn), 'group')} of {name}", False
        )

    time = find_column(rows.frame, kind.removeprefix("last:"), "holdout")
    check_time(rows.frame[time])
    spans = pd.concat(rows.collect(partial(_spans, groups, time))).groupby(level=0)
    first, last = spans["min"].min().to_numpy(), spans["max"].max().to_numpy()
    if not (first < last).any():
        raise ValueError(
            f"No {name} has two different values of {time!r}, so none has a next period. Name a "
            "column that runs within the groups."
        )
    last = np.where(first < last, last, np.inf)  # a group of one period stays whole
    sides = _divide(rows, lambda part: times_of(part, time) == last[groups.read(part.frame)])
    how = f"the last {column_name(time)} of each {name}"
    return Holdout(*sides, "each group's next period", how, time=time)


def check_time(column: pd.Series) -> None:
    if reading_of(column) == "category":
        raise ValueError(
            f"--holdout last: needs numbers or dates, but {column.name!r} holds labels, whose "
            "order is not known."
        )


def times_of(rows: Data, time: Hashable) -> np.ndarray:
    require_complete(column := rows.frame[time], f"The column {time!r} of --holdout")
    return read_finite(column, reading_of(column))


def _spans(groups: TaskIndex, time: Hashable, rows: Data) -> pd.DataFrame:
    return pd.Series(times_of(rows, time)).groupby(groups.read(rows.frame)).agg(["min", "max"])


def _divide(rows: RowSource, is_test: Callable[[Data], np.ndarray]) -> tuple[RowSource, RowSource]:
    def side(wanted: bool, part: Data) -> Data | None:
        chosen = is_test(part) == wanted
        return part.take(chosen) if chosen.any() else None  # as a partition without rows is

    return rows.map(partial(side, False)), rows.map(partial(side, True))  # type: ignore[arg-type]
