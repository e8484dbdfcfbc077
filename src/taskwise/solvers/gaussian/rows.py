"""Rows, and their features in padded batches of whole tasks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..shards import Shards, group_tasks, locate_tasks
from ..threads import stop_if_cancelled

# Sizes in floats: of one slab of features, and of the most that is kept between passes.
_SLAB_SIZE = 2**20
CACHE_SIZE = 2**26
# Tasks share a batch if padding them to one length wastes no more than this.
_PADDING = 1.25


class Features(Protocol):
    """The two feature maps. Features of one group share a prior variance."""

    @property
    def shared_groups(self) -> np.ndarray:
        """Each shared feature's group. Group 0 is the intercept, whose variance is fixed."""

    @property
    def own_groups(self) -> np.ndarray:
        """Each task feature's group."""

    def shared_features(self, x: np.ndarray) -> np.ndarray: ...

    def own_features(self, x: np.ndarray) -> np.ndarray: ...


class Rows(NamedTuple):
    """Observations, with those of equal task and ``x`` merged into one row."""

    x: np.ndarray  # (n_rows, n_columns)
    task: np.ndarray  # codes from 0 to m - 1, all of which occur
    weight: np.ndarray  # the number of observations merged
    y: np.ndarray  # their mean
    scatter: np.ndarray  # their sum of squares about that mean

    @classmethod
    def merge(
        cls, x: np.ndarray, task: np.ndarray, row: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> Self:
        """Sum each observation ``(y, weight)`` into its ``row`` of ``x`` and ``task``."""
        total = np.bincount(row, weight, len(x))
        mean = np.bincount(row, weight * y, len(x)) / np.where(total > 0, total, 1.0)
        return cls(x, task, total, mean, np.bincount(row, weight * (y - mean[row]) ** 2, len(x)))

    def per_task(self, values: np.ndarray) -> np.ndarray:
        """Sum one value a row over each task."""
        return np.bincount(self.task, values)

    def squared_error(self, fitted: np.ndarray) -> np.ndarray:
        """For each row, the sum of its observations' squared errors."""
        return self.weight * (self.y - fitted) ** 2 + self.scatter

    @classmethod
    def concatenate(cls, pieces: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def take(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(field[chosen] for field in self))


class ShardedRows(NamedTuple):
    """All the rows, sorted by task within each shard, and what is known of them without a pass."""

    shards: Shards[Rows]
    counts: np.ndarray  # (m,): each task's weight
    lengths: np.ndarray  # (m,): its merged rows
    sums: np.ndarray  # (m,): its weighted sum of y

    @classmethod
    def of(cls, shards: Shards[Rows]) -> Self:
        counts, lengths, sums = np.ascontiguousarray(shards.by_task(_task_totals).T)
        return cls(shards, counts, lengths.astype(int), sums)

    @classmethod
    def split(cls, rows: Rows) -> Self:
        """Shard rows that are held here."""
        rows = rows.take(np.argsort(rows.task, kind="stable"))
        tasks = group_tasks(np.bincount(rows.task))
        shard, code = (values[rows.task] for values in locate_tasks(tasks))
        items = [rows._replace(task=code).take(shard == at) for at in range(len(tasks))]
        return cls.of(Shards(items, tasks))

    def sample(self, lengths: np.ndarray) -> Rows:
        """Bring here so many evenly spaced rows of each task, and number those tasks afresh."""
        pieces = self.shards.collect(_thin_tasks, lengths, np.cumsum(lengths > 0) - 1)
        return Rows.concatenate(pieces)


def _task_totals(rows: Rows) -> np.ndarray:
    weighted = rows.per_task(rows.weight * rows.y)
    return np.column_stack([rows.per_task(rows.weight), np.bincount(rows.task), weighted])


def _thin_tasks(rows: Rows, wanted: np.ndarray, codes: np.ndarray) -> Rows:
    lengths = np.bincount(rows.task)
    task = np.repeat(np.arange(len(lengths)), wanted)
    rank = np.arange(len(task)) - (np.cumsum(wanted) - wanted)[task]
    offset = (2 * rank + 1) * lengths[task] // (2 * wanted[task])
    return rows.take((np.cumsum(lengths) - lengths)[task] + offset)._replace(task=codes[task])


class Slab(NamedTuple):
    """Some rows of each task in a batch. Short tasks are padded with copies of a row."""

    rows: np.ndarray  # (b, n) row numbers
    present: np.ndarray  # (b, n) False for padding
    shared: np.ndarray  # (b, n, p)
    own: np.ndarray  # (b, n, q)

    def take(self, values: np.ndarray) -> np.ndarray:
        """Lay out one value a row as (b, n), with zeros for padding."""
        return values[self.rows] * self.present

    def put(self, target: np.ndarray, values: np.ndarray) -> None:
        """The reverse of ``take``."""
        target[self.rows[self.present]] = values[self.present]


class Batch(NamedTuple):
    """Whole tasks of about the same size."""

    tasks: np.ndarray  # (b,)
    rows: np.ndarray  # (b, n) row numbers
    present: np.ndarray  # (b, n)


class Table:
    """The features of some rows, computed slab by slab."""

    def __init__(
        self, features: Features, x: np.ndarray, task: np.ndarray, *, keep: bool = False
    ) -> None:
        self.features, self.x = features, x
        self.n_shared, self.n_own = len(features.shared_groups), len(features.own_groups)
        # Making a kernel's features takes a row of its landmarks, however few features are kept.
        self._slab_rows = max(_SLAB_SIZE // max(self.n_shared + self.n_own, 128), 2 * self.n_own)
        self.batches = list(_batches(task, self._slab_rows, self.n_own))
        self._keep = keep
        self._kept: dict[tuple[int, int], Slab] = {}

    def is_one_slab(self, batch: Batch) -> bool:
        return batch.rows.shape[1] <= self._slab_rows

    def slabs(self, batch: Batch) -> Iterator[Slab]:
        """One slab, unless the batch is a single task too long for that."""
        for start in range(0, batch.rows.shape[1], self._slab_rows):
            stop_if_cancelled()
            key = (int(batch.tasks[0]), start)
            slab = self._kept.get(key) or self._compute(batch, start)
            if self._keep:
                self._kept[key] = slab
            yield slab

    def _compute(self, batch: Batch, start: int) -> Slab:
        part = np.s_[:, start : start + self._slab_rows]
        index = batch.rows[part]
        x = self.x[index.ravel()]
        shared = self.features.shared_features(x).reshape(*index.shape, -1)
        own = self.features.own_features(x).reshape(*index.shape, -1)
        return Slab(index, batch.present[part], shared, own)


def _batches(task: np.ndarray, slab_rows: int, n_own: int) -> Iterator[Batch]:
    order = np.argsort(task, kind="stable")
    starts = np.flatnonzero(np.r_[True, np.diff(task[order]) != 0])
    sizes = np.diff(np.r_[starts, len(task)])
    by_size = np.argsort(sizes, kind="stable")
    starts, sizes = starts[by_size], sizes[by_size]
    first = 0
    while first < len(sizes):
        longest = int(sizes[first] * _PADDING)
        # However short a task is, its posterior has a row for each of its features.
        room = max(1, slab_rows // max(longest, n_own))
        last = min(int(np.searchsorted(sizes, longest, side="right")), first + room)
        offsets = np.arange(sizes[last - 1])
        present = offsets < sizes[first:last, None]
        index = order[starts[first:last, None] + offsets * present]
        yield Batch(task[index[:, 0]], index, present)
        first = last
