"""Each task's rows, compressed to no more than it has features of its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .rows import CACHE_SIZE, Batch, Rows, Slab, Table

# Added to the diagonal of cross-products, relative to it, to outweigh their rounding error.
_JITTER = 1e-13


class Block(NamedTuple):
    """Stand-in rows of unit weight for a batch; k = min(n, q) of them a task."""

    own: np.ndarray  # (b, k, q)
    data: np.ndarray  # (b, k, p + 1): the shared features, then y


class Problem:
    """All that the likelihood needs of the rows, when task i has noise ``ratios[i]`` × σ².

    A short task stands for itself, so it is solved from the side of its rows. A long one is
    rotated so that q rows hold all that its own features can explain; the rest of it concerns
    θ alone, and is pooled over tasks in ``remainder``. No p × p matrix is kept for a task.
    """

    def __init__(self, table: Table, rows: Rows, ratios: np.ndarray) -> None:
        self.table, self.rows, self.ratios = table, rows, ratios
        self.counts = rows.per_task(rows.weight)
        self._root_weight = np.sqrt(rows.weight / ratios[rows.task])
        self.n_stand_ins = sum(
            len(batch.tasks) * min(batch.rows.shape[1], table.n_own) for batch in table.batches
        )
        keep = self.n_stand_ins * (table.n_shared + table.n_own) <= CACHE_SIZE
        self._blocks: list[Block] = []
        self.remainder = np.zeros((table.n_shared + 1, table.n_shared + 1))
        for batch in table.batches:
            block = self._compress(batch, self.remainder)
            if keep:
                self._blocks.append(block)
        self.remainder[-1, -1] += rows.scatter @ (1 / ratios[rows.task])

    @property
    def noise_floor(self) -> float:
        """For a target of unit variance: less noise than this is lost in the sums' rounding."""
        return max(1e-10, _JITTER * float(self.counts.sum()))

    def blocks(self) -> Iterator[Block]:
        """One block for each of the table's batches."""
        return iter(self._blocks) if self._blocks else map(self._compress, self.table.batches)

    def _weighted(self, slab: Slab) -> Block:
        root = slab.take(self._root_weight)[:, :, None]
        data = np.concatenate([slab.shared, self.rows.y[slab.rows][:, :, None]], axis=2)
        data *= root
        return Block(slab.own * root, data)

    def _compress(self, batch: Batch, remainder: np.ndarray | None = None) -> Block:
        pieces = map(self._weighted, self.table.slabs(batch))
        b, q = len(batch.tasks), self.table.n_own
        if batch.rows.shape[1] <= q:
            return next(pieces)

        gram, cross = np.zeros((b, q, q)), np.zeros((b, q, self.table.n_shared + 1))
        for own, data in pieces:
            gram += own.mT @ own
            cross += own.mT @ data
            if remainder is not None:
                square = pooled_square(data)
                remainder += square + _JITTER * np.diag(np.diag(square))
        diagonal = np.einsum("bjj->bj", gram)
        diagonal += _JITTER * diagonal + 1e-100  # a feature may be zero throughout a task
        root = np.linalg.cholesky(gram)
        inverse = invert_lower(root)
        data = inverse @ cross
        # The root can be nearly singular, and the subtraction below needs every digit.
        data += inverse @ (cross - root @ data)
        if remainder is not None:
            remainder -= pooled_square(data)
        return Block(np.ascontiguousarray(root.mT), data)


def pooled_square(stack: np.ndarray) -> np.ndarray:
    """The sum of AᵀA over a stack of matrices A, as one symmetric product."""
    flat = stack.reshape(-1, stack.shape[-1])
    return flat.T @ flat


def times(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``stack @ matrix`` as one large product instead of many small ones."""
    flat = stack.reshape(-1, stack.shape[-1]) @ matrix
    return flat.reshape(*stack.shape[:-1], *matrix.shape[1:])


def invert_lower(lower: np.ndarray) -> np.ndarray:
    """Invert a lower triangle, or a stack of them, by halves.

    SciPy's routine takes no stacks, and has a thread pool of its own that fights with NumPy's.
    """
    size = lower.shape[-1]
    if size == 1:
        return 1 / lower
    if size <= 32 and lower.size <= 4096:
        # Factorising an upper triangle exchanges no rows, so this is plain substitution.
        return np.linalg.inv(lower.mT).mT
    half, inverse = size // 2, np.zeros(lower.shape)
    inverse[..., :half, :half] = top = invert_lower(lower[..., :half, :half])
    inverse[..., half:, half:] = bottom = invert_lower(lower[..., half:, half:])
    inverse[..., half:, :half] = -(bottom @ (lower[..., half:, :half] @ top))
    return inverse
