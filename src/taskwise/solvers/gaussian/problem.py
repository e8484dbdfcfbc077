"""Each task's rows, compressed to no more than it has task features."""

from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..shards import Shards
from .rows import Rows, ShardedRows
from .table import CACHE_SIZE, Batch, Features, Slab, Table

# Added to the diagonal of cross-products, relative to it, to outweigh their rounding error.
_JITTER = 1e-13


class Compressed(NamedTuple):
    """Stand-in rows of unit weight for a batch; k = min(n, q) of them a task."""

    random: np.ndarray  # (b, k, q)
    data: np.ndarray  # (b, k, p + 1): the shared features, then y
    tasks: np.ndarray  # (b,)


class Problem:
    """All that the likelihood needs of the rows, when task i has noise ``ratios[i]`` × σ².

    A short task stands for itself, so it is solved from the side of its rows. A long one is
    rotated so that q rows hold all that its task features can explain; the rest of it concerns
    θ alone, and is pooled over tasks in ``remainder``. No p × p matrix is kept for a task.

    Features and compressed rows are kept between passes only if there is room. ``tables``
    hands on the features of another problem with the same x.
    """

    def __init__(
        self,
        features: Features,
        rows: ShardedRows,
        ratios: np.ndarray | None = None,
        tables: Shards[Table] | None = None,
    ) -> None:
        self.features, self.rows, self.counts = features, rows, rows.counts
        self.ratios = np.ones(len(rows.counts)) if ratios is None else ratios
        shards, q = rows.shards, len(features.task_blocks)
        width = len(features.shared_blocks) + q
        if tables is None:
            keep = shards.is_local and rows.lengths.sum() * width <= CACHE_SIZE
            tables = shards.map(partial(_table, features, keep), keep=shards.is_local)
        self.tables = tables
        # Dask moves to disk whatever its workers cannot hold.
        keep = not shards.is_local or np.minimum(rows.lengths, q).sum() * width <= CACHE_SIZE
        summed = tables.map(_compress, shards, self.ratios, keep=keep)
        self.remainder = summed.sum(itemgetter(1))
        if not keep:
            summed = tables.map(partial(_compress, pool=False), shards, self.ratios, keep=False)
        self.compressed: Shards[list[Compressed]] = summed.map(itemgetter(0), keep=False)

    @property
    def noise_floor(self) -> float:
        """For a target of unit variance: less noise than this is lost in the sums' rounding."""
        return max(1e-10, _JITTER * float(self.counts.sum()))

    def with_noise(self, ratios: np.ndarray) -> "Problem":
        return Problem(self.features, self.rows, ratios, self.tables)

    def with_rows(self, shards: Shards[Rows]) -> "Problem":
        """The problem of other weights or targets at the same x."""
        return Problem(self.features, ShardedRows.of(shards), self.ratios, self.tables)


def _table(features: Features, keep: bool, rows: Rows) -> Table:
    return Table(features, rows.x, rows.task, keep=keep)


def _compress(
    table: Table, rows: Rows, ratios: np.ndarray, *, pool: bool = True
) -> tuple[list[Compressed], np.ndarray]:
    """Compress each of the table's batches and, with ``pool``, sum their remainder."""
    root_weight, q = np.sqrt(rows.precision / ratios[rows.task]), table.n_random
    remainder = np.zeros((table.n_shared + 1, table.n_shared + 1))
    remainder[-1, -1] = rows.scatter @ (1 / ratios[rows.task])

    def weighted(slab: Slab) -> tuple[np.ndarray, np.ndarray]:
        root = slab.take(root_weight)[:, :, None]
        data = np.empty((*slab.rows.shape, table.n_shared + 1))
        np.multiply(slab.shared, root, out=data[:, :, :-1])
        data[:, :, -1:] = rows.y[slab.rows][:, :, None] * root
        return slab.random * root, data

    def compress(batch: Batch) -> Compressed:
        pieces, b = map(weighted, table.slabs(batch)), len(batch.tasks)
        if batch.rows.shape[1] <= q:
            return Compressed(*next(pieces), batch.tasks)

        gram, cross = np.zeros((b, q, q)), np.zeros((b, q, table.n_shared + 1))
        for random, data in pieces:
            gram += random.mT @ random
            cross += random.mT @ data
            if pool:
                square = pooled_square(data)
                np.einsum("jj->j", square)[:] *= 1 + _JITTER
                remainder[:] += square
        diagonal = np.einsum("bjj->bj", gram)
        diagonal += _JITTER * diagonal + 1e-100  # a feature may be zero throughout a task
        root = np.linalg.cholesky(gram)
        inverse = invert_lower(root)
        data = inverse @ cross
        # The root can be nearly singular, and the subtraction below needs every digit.
        data += inverse @ (cross - root @ data)
        if pool:
            remainder[:] -= pooled_square(data)
        return Compressed(np.ascontiguousarray(root.mT), data, batch.tasks)

    return [compress(batch) for batch in table.batches], remainder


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
