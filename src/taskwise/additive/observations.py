"""From training rows, in memory or in Dask partitions, to shards of whole tasks."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..solvers.gaussian.rows import Observations
from ..solvers.shards import DaskShards, Shards, group_tasks, locate_tasks
from ..tables.bases import distinct_rows
from ..tables.encoding import Encoding, tally_columns
from ..tables.inputs import require_complete
from ..tables.partitions import InMemory, Partitioned
from ..tables.tallies import Labels, Spread, Tally
from ..tables.tasks import TaskIndex
from .summary import TargetScale


class Survey(NamedTuple):
    """What one pass over the rows tells of their tasks, target and columns."""

    tasks: TaskIndex
    sizes: np.ndarray  # each task's rows
    counts: np.ndarray  # and their weight
    target: Spread
    columns: list[Tally]

    @classmethod
    def take(
        cls,
        given: InMemory | Partitioned,
        task: Hashable,
        columns: Sequence[Hashable] = (),
        categorical: Any = None,
    ) -> Self:
        parts = given.collect(partial(_survey_part, task, columns, categorical))
        tasks, targets, tallies = zip(*parts, strict=True)
        labels, sizes, counts = Labels.merge(tasks).in_order()
        merged = [Tally.merge(column) for column in zip(*tallies, strict=True)]
        return cls(TaskIndex(labels.rename(task)), sizes, counts, Spread.merge(targets), merged)


def _survey_part(
    task: Hashable,
    columns: Sequence[Hashable],
    categorical: Any,
    frame: pd.DataFrame,
    y: np.ndarray,
    weights: np.ndarray,
) -> tuple[Labels, Spread, list[Tally]]:
    require_complete(frame[task], f"The task column {task!r}")
    tasks = Labels.of(frame[task], weights)
    return tasks, Spread.of(y, weights), tally_columns(frame, columns, weights, categorical)


def observe(
    given: InMemory | Partitioned, survey: Survey, encoding: Encoding, target: TargetScale
) -> Shards[Observations]:
    """Encode the rows and bring each task's together. The result is not yet kept."""
    tasks = group_tasks(survey.sizes)
    encode = partial(_encode, survey.tasks, *locate_tasks(tasks), encoding, target)
    if isinstance(given, Partitioned):
        groups = given.regroup(encode, 4 + len(encoding.terms), len(tasks))
        return DaskShards(groups, tasks).map(_merge, keep=False)
    (table,) = given.collect(encode)
    order = np.argsort(table[:, 0].astype(np.min_scalar_type(len(tasks))), kind="stable")
    members = np.split(order, np.cumsum([survey.sizes[each].sum() for each in tasks])[:-1])
    return Shards(members, tasks).map(lambda rows: _merge(table[rows, 1:]), keep=False)


def _encode(
    tasks: TaskIndex,
    shard: np.ndarray,
    code: np.ndarray,
    encoding: Encoding,
    target: TargetScale,
    frame: pd.DataFrame,
    y: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Columns of the shard, the task within it, the target, the weight and then the terms."""
    task = tasks.codes(frame[tasks.labels.name])
    y = (y - target.center) / target.scale
    return np.column_stack([shard[task], code[task], y, weights, encoding.transform(frame)])


def _merge(table: np.ndarray) -> Observations:
    task, y, weights, x = table[:, 0].astype(np.intp), *table[:, 1:3].T.copy(), table[:, 3:]
    first, row = distinct_rows(x, task)
    return Observations.merge(x[first], task[first], row, y, weights)
