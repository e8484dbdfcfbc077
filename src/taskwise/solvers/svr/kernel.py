"""The mean-regularised kernels of Miller and Zhang, in closed form, and a cache of their rows.

With m tasks and coupling λ, a row x of task t stands for the vector that holds √(1 − λ) x in a
shared block and √(λm) x in block t. That vector is never built. Between two of them

    inner product      (1 − λ + λm δ) x·x′
    squared distance   (1 − λ + λm) ‖x − x′‖²                  within a task
                       (1 − λ) ‖x − x′‖² + λm (‖x‖² + ‖x′‖²)   between tasks
"""

from typing import NamedTuple

import numpy as np

from ..compiling import compiled

# exp(−40) is below the rounding error of the diagonal. Exact zeros let the solver skip them.
NEGLIGIBLE_EXPONENT = -40.0
# Blocks of this many entries stay in the processor's cache between the product and the pass after.
BLOCK_ENTRIES = 2**19


class Points(NamedTuple):
    features: np.ndarray  # (n, d)
    tasks: np.ndarray  # (n,) integer codes

    def take(self, rows: np.ndarray | slice) -> "Points":
        return Points(self.features[rows], self.tasks[rows])


class Kernel(NamedTuple):
    coupling: float
    n_tasks: int
    gamma: float | None  # None for the linear kernel

    @property
    def within_weight(self) -> float:
        """The factor 1 − λ + λm on pairs of rows from one task."""
        return 1.0 - self.coupling + self.coupling * self.n_tasks


class KernelColumns:
    """The kernel against fixed points, with the work that depends only on them done once."""

    def __init__(self, kernel: Kernel, points: Points) -> None:
        self.kernel = kernel
        self.tasks = np.ascontiguousarray(points.tasks, dtype=np.int64)
        self.block_rows = max(16, BLOCK_ENTRIES // max(1, len(self.tasks)))
        # Distances come from inner products, which lose digits far from the origin.
        centred = kernel.gamma is not None and len(self.tasks) > 0
        self.centre = points.features.mean(axis=0) if centred else 0.0
        shifted = points.features - self.centre
        self.transposed = np.ascontiguousarray(shifted.T)
        self.squares = _squares(shifted)
        self.raw_squares = _squares(points.features)

    def rows(self, points: Points) -> np.ndarray:
        """The kernel between ``points`` and the fixed points."""
        out = np.empty((len(points.tasks), len(self.tasks)))
        self.write(points, out, np.arange(len(out)))
        return out

    def times(self, points: Points, coefficients: np.ndarray) -> np.ndarray:
        """``rows(points) @ coefficients`` in bounded memory."""
        out = np.empty(len(points.tasks))
        for start in range(0, len(out), self.block_rows):
            block = slice(start, start + self.block_rows)
            out[block] = self.rows(points.take(block)) @ coefficients
        return out

    def write(self, points: Points, out: np.ndarray, slots: np.ndarray) -> None:
        """Put the row of each of ``points`` in its slot of ``out``."""
        coupling, n_tasks, gamma = self.kernel
        within, shared = self.kernel.within_weight, 1.0 - coupling
        for start in range(0, len(slots), self.block_rows):
            block = slice(start, start + self.block_rows)
            features = points.features[block]
            tasks = np.ascontiguousarray(points.tasks[block], dtype=np.int64)
            shifted = features - self.centre
            products = shifted @ self.transposed
            if gamma is None:
                out[slots[block]] = products * np.where(
                    tasks[:, None] == self.tasks, within, shared
                )
                continue
            apart = gamma * coupling * n_tasks
            _gaussian(
                products,
                (tasks, _squares(shifted), apart * _squares(features)),
                (self.tasks, self.squares, apart * self.raw_squares),
                gamma * within,
                gamma * shared,
                out,
                slots[block],
            )


class KernelCache:
    """Rows of the kernel matrix of ``points``; the least recently used make way for new ones."""

    def __init__(self, kernel: Kernel, points: Points, megabytes: float) -> None:
        n = len(points.tasks)
        self.points = points
        self.columns = KernelColumns(kernel, points)
        self.capacity = min(n, max(4, int(megabytes * 2**20 / (8 * n))))
        self.store = np.empty((self.capacity, n))
        # Points come sorted by task, so a row that vanishes between tasks is one short stretch.
        self.extents = np.empty((self.capacity, 2), dtype=np.int64)
        self.n_evaluations = 0
        self._slot_of = np.full(n, -1)
        self._row_in = np.full(self.capacity, -1)
        self._last_used = np.zeros(self.capacity, dtype=np.int64)
        self._clock = 0

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        """The slots in ``store`` of at most ``capacity`` distinct rows, computing the absent."""
        self._clock += 1
        slots = self._slot_of[rows]
        self._last_used[slots[slots >= 0]] = self._clock
        absent = rows[slots < 0]
        if len(absent):
            free = np.argsort(self._last_used, kind="stable")[: len(absent)]
            evicted = self._row_in[free]
            self._slot_of[evicted[evicted >= 0]] = -1
            self.columns.write(self.points.take(absent), self.store, free)
            _find_extents(self.store, free, self.extents)
            self._slot_of[absent], self._row_in[free] = free, absent
            self._last_used[free] = self._clock
            self.n_evaluations += len(absent) * self.store.shape[1]
        return self._slot_of[rows]

    def square(self, rows: np.ndarray) -> np.ndarray:
        """The kernel matrix among ``rows``, which are in increasing order."""
        out = np.zeros((len(rows), len(rows)))
        _gather(self.store, self.extents, self.fetch(rows), rows, out)
        return out

    def accumulate(self, change: np.ndarray, total: np.ndarray) -> None:
        """Add the kernel matrix times ``change`` to ``total``."""
        changed = np.flatnonzero(change)
        for start in range(0, len(changed), self.capacity):
            rows = changed[start : start + self.capacity]
            _add_rows(self.store, self.extents, self.fetch(rows), change[rows], total)


def _squares(features: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", features, features)


@compiled(nogil=True, inline="always")
def _exp(exponent: float) -> float:
    """exp on [−40, 0] to 13 digits, and 0 below.

    The library's exp is a call, which keeps the loop around it from being vectorised, and the
    kernel matrix is most of the work of a fit. This is a Taylor series, squared seven times.
    """
    x = max(exponent, NEGLIGIBLE_EXPONENT) * (1 / 128)
    x2 = x * x
    x4 = x2 * x2
    low = x + x2 * (1 / 2 + x * (1 / 6))
    middle = 1 / 24 + x * (1 / 120) + x2 * (1 / 720 + x * (1 / 5040))
    high = 1 / 40320 + x * (1 / 362880) + x2 * (1 / 3628800 + x * (1 / 39916800))
    value = 1.0 + (low + x4 * (middle + x4 * high))
    value *= value
    value *= value
    value *= value
    value *= value
    value *= value
    value *= value
    return value * value if exponent > NEGLIGIBLE_EXPONENT else 0.0


@compiled(nogil=True)
def _gaussian(
    products: np.ndarray,
    left: tuple[np.ndarray, np.ndarray, np.ndarray],
    right: tuple[np.ndarray, np.ndarray, np.ndarray],
    within: float,
    shared: float,
    out: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Each side is its tasks, its squared lengths, and its part of the exponent between tasks."""
    tasks, squares, apart = right
    for i in range(len(slots)):
        task, square, offset = left[0][i], left[1][i], left[2][i]
        source, target = products[i], out[slots[i]]
        for j in range(len(tasks)):
            distance = max(square + squares[j] - 2.0 * source[j], 0.0)
            between = shared * distance + offset + apart[j]
            target[j] = _exp(-(within * distance if tasks[j] == task else between))


@compiled(nogil=True)
def _find_extents(store: np.ndarray, slots: np.ndarray, extents: np.ndarray) -> None:
    for slot in slots:
        first, last = 0, store.shape[1]
        while first < last and store[slot, first] == 0.0:
            first += 1
        while first < last and store[slot, last - 1] == 0.0:
            last -= 1
        extents[slot, 0], extents[slot, 1] = first, last


@compiled(nogil=True)
def _gather(
    store: np.ndarray, extents: np.ndarray, slots: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    for i, slot in enumerate(slots):
        source, target = store[slot], out[i]
        first, last = extents[slot, 0], extents[slot, 1]
        for j, row in enumerate(rows):
            if first <= row < last:
                target[j] = source[row]


@compiled(nogil=True)
def _add_rows(
    store: np.ndarray,
    extents: np.ndarray,
    slots: np.ndarray,
    factors: np.ndarray,
    total: np.ndarray,
) -> None:
    for i, slot in enumerate(slots):
        first, last = extents[slot, 0], extents[slot, 1]
        source, target, factor = store[slot, first:last], total[first:last], factors[i]
        for j in range(len(source)):
            target[j] += factor * source[j]
