"""The features of rows, in padded batches of whole tasks."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ..threads import stop_if_cancelled

# Sizes in floats: of one slab of features, and of the most that is kept between passes.
_SLAB_SIZE = 2**20
CACHE_SIZE = 2**26
# Tasks share a batch if padding them to one length wastes no more than this.
_PADDING = 1.25


class Features(Protocol):
    """The two feature maps. Features of one block share a prior variance."""

    @property
    def shared_blocks(self) -> np.ndarray:
        """Each shared feature's block. Compressed 0 is the intercept, whose variance is fixed."""

    @property
    def task_blocks(self) -> np.ndarray:
        """Each task feature's block."""

    def shared_features(self, x: np.ndarray) -> np.ndarray: ...

    def task_features(self, x: np.ndarray) -> np.ndarray: ...


class Slab(NamedTuple):
    """Some rows of each task in a batch. Short tasks are padded with copies of a row."""

    rows: np.ndarray  # (b, n) row numbers
    present: np.ndarray  # (b, n) False for padding
    shared: np.ndarray  # (b, n, p)
    random: np.ndarray  # (b, n, q)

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
        self.features, self.x, self.task = features, x, task
        self.n_shared, self.n_random = len(features.shared_blocks), len(features.task_blocks)
        # Making a kernel's features takes a row of its landmarks, however few features are kept.
        self._slab_rows = max(
            _SLAB_SIZE // max(self.n_shared + self.n_random, 128), 2 * self.n_random
        )
        self.batches = list(batches_of(task, self._slab_rows, self.n_random))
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
        random = self.features.task_features(x).reshape(*index.shape, -1)
        return Slab(index, batch.present[part], shared, random)


def batches_of(task: np.ndarray, slab_rows: int, n_random: int) -> Iterator[Batch]:
    """Batches of about ``slab_rows`` rows, or of one longer task."""
    order = np.argsort(task, kind="stable")
    starts = np.flatnonzero(np.r_[True, np.diff(task[order]) != 0])
    sizes = np.diff(np.r_[starts, len(task)])
    by_size = np.argsort(sizes, kind="stable")
    starts, sizes = starts[by_size], sizes[by_size]
    first = 0
    while first < len(sizes):
        longest = int(sizes[first] * _PADDING)
        # However short a task is, its posterior has a row for each of its features.
        room = max(1, slab_rows // max(longest, n_random))
        last = min(int(np.searchsorted(sizes, longest, side="right")), first + room)
        offsets = np.arange(sizes[last - 1])
        present = offsets < sizes[first:last, None]
        index = order[starts[first:last, None] + offsets * present]
        yield Batch(task[index[:, 0]], index, present)
        first = last
