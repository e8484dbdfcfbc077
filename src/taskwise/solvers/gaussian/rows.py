"""The training rows as the solver sees them: merged, and in shards of whole tasks."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from ..shards import Shards, group_tasks, locate_tasks


class Rows(NamedTuple):
    """Observations, with those of equal task and ``x`` merged into one row.

    Degrees of freedom count ``frequency``; least squares weighs by ``precision``. The two are
    equal when all of a task's observations are equally noisy.
    """

    x: np.ndarray  # (n_rows, n_columns)
    task: np.ndarray  # the position among the tasks that these rows hold
    frequency: np.ndarray  # the number of observations merged
    precision: np.ndarray  # the sum of their precisions: Var y is the task's noise over this
    y: np.ndarray  # their mean, weighted by precision
    scatter: np.ndarray  # their weighted sum of squares about that mean

    @classmethod
    def join(cls, pieces: Sequence[Self], positions: Sequence[np.ndarray]) -> Self:
        """One after another. ``positions`` says where each piece's tasks stand among all."""
        whole = cls(*map(np.concatenate, zip(*pieces, strict=True)))
        tasks = [at[piece.task] for piece, at in zip(pieces, positions, strict=True)]
        return whole._replace(task=np.concatenate(tasks))

    def take(self, chosen: np.ndarray) -> Self:
        """Some of the rows. Their tasks keep their order, and are numbered afresh."""
        rows = type(self)(*(field[chosen] for field in self))
        return rows._replace(task=(np.cumsum(np.bincount(rows.task) > 0) - 1)[rows.task])

    def per_task(self, values: np.ndarray) -> np.ndarray:
        """Sum one value a row over each task."""
        return np.bincount(self.task, values)

    def squared_error(self, fitted: np.ndarray | float) -> np.ndarray:
        """For each row, the weighted sum of its observations' squared errors."""
        return self.precision * (self.y - fitted) ** 2 + self.scatter


class Observations(NamedTuple):
    """Merged rows, and the observations behind them."""

    rows: Rows
    row: np.ndarray  # for each observation: the row that it is merged into,
    y: np.ndarray
    frequency: np.ndarray  # how many copies it stands for,
    precision: np.ndarray | float  # and the precision of one copy

    @classmethod
    def merge(
        cls,
        x: np.ndarray,
        task: np.ndarray,
        row: np.ndarray,
        y: np.ndarray,
        frequency: np.ndarray,
        precision: np.ndarray | float = 1.0,
    ) -> Self:
        """Sum each observation into its ``row`` of ``x`` and ``task``."""
        weight, add = frequency * precision, partial(np.bincount, row, minlength=len(x))
        total = add(weight)
        mean = add(weight * y) / np.where(total > 0, total, 1.0)
        rows = Rows(x, task, add(frequency), total, mean, add(weight * (y - mean[row]) ** 2))
        return cls(rows, row, y, frequency, precision)

    def only(self, chosen: np.ndarray) -> Rows:
        """The same rows, with no weight on the observations outside the mask ``chosen``."""
        x, task, frequency = self.rows.x, self.rows.task, self.frequency * chosen
        return self.merge(x, task, self.row, self.y, frequency, self.precision).rows


class ShardedRows(NamedTuple):
    """All the rows, sorted by task within each shard, and what is known of them without a pass."""

    shards: Shards[Rows]
    counts: np.ndarray  # (m,): each task's observations
    lengths: np.ndarray  # (m,): its merged rows
    sums: np.ndarray  # (m,): its weighted sum of y

    @classmethod
    def of(cls, shards: Shards[Rows]) -> Self:
        counts, lengths, sums = np.ascontiguousarray(shards.by_task(_task_totals).T)
        return cls(shards, counts, lengths.astype(int), sums)

    @classmethod
    def merged(cls, observations: Shards[Observations], *, keep: bool = True) -> Self:
        return cls.of(observations.map(attrgetter("rows"), keep=keep))

    @classmethod
    def split(cls, rows: Rows) -> Self:
        """Shard rows that are held here."""
        rows = rows.take(np.argsort(rows.task, kind="stable"))
        tasks = group_tasks(np.bincount(rows.task))
        shard = locate_tasks(tasks)[0][rows.task]
        return cls.of(Shards([rows.take(shard == at) for at in range(len(tasks))], tasks))

    def sample(self, lengths: np.ndarray) -> Rows:
        """Bring here so many evenly spaced rows of each task."""
        position = np.cumsum(lengths > 0) - 1
        positions = [position[tasks[lengths[tasks] > 0]] for tasks in self.shards.tasks]
        return Rows.join(self.shards.collect(_thin_tasks, lengths), positions)


def _task_totals(rows: Rows) -> np.ndarray:
    weighted = rows.per_task(rows.precision * rows.y)
    return np.column_stack([rows.per_task(rows.frequency), np.bincount(rows.task), weighted])


def _thin_tasks(rows: Rows, wanted: np.ndarray) -> Rows:
    lengths = np.bincount(rows.task)
    task = np.repeat(np.arange(len(lengths)), wanted)
    rank = np.arange(len(task)) - (np.cumsum(wanted) - wanted)[task]
    offset = (2 * rank + 1) * lengths[task] // (2 * wanted[task])
    return rows.take((np.cumsum(lengths) - lengths)[task] + offset)
