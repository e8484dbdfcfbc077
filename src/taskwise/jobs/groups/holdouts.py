"""The holdouts of the groups job, where a named time means each group's next period."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ...tables.data import Data, RowSource
from ...tables.encoding import column_name
from ...tables.tasks import TaskIndex
from ..holdout import Holdout, divide, hold_out
from ..uses import Use, read_times


def hold_out_once(
    rows: RowSource, groups: TaskIndex | None, use: Use, seed: int
) -> Holdout[RowSource]:
    """Return a holdout of one split."""
    if groups is None:
        return hold_out(rows, use, seed, in_turn=False)
    name = column_name(groups.labels.name)
    if use.kind == "last" and use.is_named:
        return _next_period(rows, groups, use)
    within = groups.read(rows.frame) if isinstance(rows, Data) else None
    holdout = hold_out(rows, use, seed, within, f"each {name}", in_turn=False)
    return replace(holdout, question="more rows of known groups") if use.kind == "rows" else holdout


def _next_period(rows: RowSource, groups: TaskIndex, use: Use) -> Holdout[RowSource]:
    name, time = column_name(groups.labels.name), column_name(use.column)
    spans = pd.concat(rows.collect(partial(_spans, groups, use))).groupby(level=0)
    first, last = spans["min"].min().to_numpy(), spans["max"].max().to_numpy()
    if not (first < last).any():
        raise ValueError(
            f"No {name} has two different values of {time!r}, so none has a next period. Name a "
            "column that runs within the groups."
        )
    last = np.where(first < last, last, np.inf)  # a group of one period stays whole
    train, test = divide(
        rows, lambda part: read_times(use.read(part)) == last[groups.read(part.frame)]
    )
    how = f"the last {time} of each {name}"
    return Holdout(use, [(train, test)], test, "each group's next period", how)


def _spans(groups: TaskIndex, use: Use, rows: Data) -> pd.DataFrame:
    times = pd.Series(read_times(use.read(rows)))
    return times.groupby(groups.read(rows.frame)).agg(["min", "max"])
