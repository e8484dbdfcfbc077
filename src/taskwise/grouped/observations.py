"""From training rows, in memory or in Dask partitions, to shards of whole tasks."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..solvers.gaussian.rows import Observations
from ..solvers.shards import DaskShards, Shards, group_tasks, locate_tasks
from ..tables.bases import distinct_rows
from ..tables.data import Data, RowSource
from ..tables.encoding import Encoding, tally_columns
from ..tables.inputs import require_complete
from ..tables.tallies import Labels, Spread, Tally
from ..tables.tasks import TaskIndex
from .row_weights import FREQUENCIES, Weighting
from .values import TargetScale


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
        given: RowSource,
        task: Hashable,
        columns: Sequence[Hashable] = (),
        categorical: Any = None,
    ) -> Self:
        parts = given.collect(partial(_survey_part, task, columns, categorical))
        tasks, targets, tallies = zip(*parts, strict=True)
        labels, sizes, counts = Labels.merge(tasks).in_order()
        merged = [Tally.merge(column) for column in zip(*tallies, strict=True)]
        return cls(TaskIndex(labels.rename(task)), sizes, counts, Spread.merge(targets), merged)

    def observations(self, weight_kind: str) -> np.ndarray:
        """How many each task has: a frequency counts, and a precision does not."""
        return self.sizes.astype(float) if weight_kind == "precision" else self.counts


def _survey_part(
    task: Hashable,
    columns: Sequence[Hashable],
    categorical: Any,
    data: Data,
) -> tuple[Labels, Spread, list[Tally]]:
    frame, y, weights = data.arguments
    require_complete(frame[task], f"The task column {task!r}")
    tasks = Labels.of(frame[task], weights)
    return tasks, Spread.of(y, weights), tally_columns(frame, columns, weights, categorical)


def observe(
    given: RowSource,
    survey: Survey,
    encoding: Encoding,
    target: TargetScale,
    weighting: Weighting = FREQUENCIES,
) -> Shards[Observations]:
    """Encode the rows and bring each task's together. The result is not yet kept."""
    tasks = group_tasks(survey.sizes)
    unit = survey.counts.sum() / survey.observations(weighting.kind).sum()
    encode = partial(_encode, survey.tasks, *locate_tasks(tasks), encoding, target, unit)
    groups = given.regroup(encode, 4 + len(encoding.terms), len(tasks))
    shards: Shards[np.ndarray] = (Shards if given.is_local else DaskShards)(groups, tasks)
    return weighting.apply(shards.map(_merge, keep=False))


def _encode(
    tasks: TaskIndex,
    shard: np.ndarray,
    code: np.ndarray,
    encoding: Encoding,
    target: TargetScale,
    unit: float,
    data: Data,
) -> np.ndarray:
    """Columns of the shard, the task within it, the target, the weight and then the terms."""
    frame, y, weights = data.arguments
    task = tasks.training_codes(frame[tasks.labels.name])
    y, weights = (y - target.center) / target.scale, weights / unit
    return np.column_stack([shard[task], code[task], y, weights, encoding.transform(frame)])


def _merge(table: np.ndarray) -> Observations:
    task, y, weights, x = table[:, 0].astype(np.intp), *table[:, 1:3].T.copy(), table[:, 3:]
    first, row = distinct_rows(x, task)
    return Observations.merge(x[first], task[first], row, y, weights)
