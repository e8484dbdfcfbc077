"""The joint posterior of a shard's η, and of any one level's rows under other weights."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..mixed.row_posterior import RowPosterior
from ..threads import stop_if_cancelled
from .effects import BLOCK_SIZE, Absorbed

# A level with more rows is solved from the side of its effects; with more of those, sparsely.
_MAX_ROWS, _MAX_DENSE_EFFECTS = 160, 400
# Levels share a batch if padding them to one length wastes no more than this.
_PADDING = 1.25


class Shift(NamedTuple):
    """A move of the standard normals behind η, for each of b levels."""

    nested: sparse.csr_array  # (b, N)
    crossed: np.ndarray  # (b, D), as a move of the crossed effects themselves
    shared: np.ndarray  # (b, p)


class Form(NamedTuple):
    """Σ_r weight_r × (the move of η_r)², by the blocks of a ``Shift``."""

    nested: sparse.csr_array
    nested_crossed: sparse.csr_array
    crossed: np.ndarray
    nested_shared: np.ndarray
    crossed_shared: np.ndarray
    shared: np.ndarray  # this block alone has terms in other shards too

    def local(self, shift: Shift) -> np.ndarray:
        """The value for each level, without the last block."""
        nested, crossed, shared = shift
        total = (nested @ self.nested).multiply(nested).sum(axis=1)
        total += 2 * np.vecdot(nested @ self.nested_shared + crossed @ self.crossed_shared, shared)
        if crossed.size:
            total += np.vecdot(crossed @ self.crossed + 2 * (nested @ self.nested_crossed), crossed)
        return total


class Loading:
    """η = its mean + X e for a standard normal e, where X = [F, crossed, shared] by columns."""

    def __init__(self, effects: Absorbed, shared: np.ndarray) -> None:
        self.effects, self.shared, self.nested = effects, shared, effects.loading

    @classmethod
    def of(cls, rows: RowPosterior) -> Self:
        """Its rows are the shard's cells."""
        return cls(Absorbed.of_fit(rows), rows.shared_loadings())

    def levels(self, codes: np.ndarray) -> Iterator["Levels"]:
        """The levels that these codes stand for, in batches."""
        chain = self.effects.chain
        width = self.shared.shape[1] + self.effects.crossed.shape[1]
        width += sum(each.features.shape[1] for each in chain)
        for levels, rows, present in _batches(codes, BLOCK_SIZE // max(width, 32)):
            stop_if_cancelled()
            length = rows.shape[1]
            if length > width and all((at[rows] == at[rows[:, :1]]).all() for at, _ in chain):
                yield NarrowLevels(self, levels, rows, present)
                continue
            step = 1 if length > _MAX_ROWS else BLOCK_SIZE // length**2
            for at in (slice(start, start + step) for start in range(0, len(levels), step)):
                kind = LongLevel if length > _MAX_ROWS else ShortLevels
                yield kind(self, levels[at], rows[at], present[at])

    def crossed(self, rows: np.ndarray) -> np.ndarray:
        """These rows of the crossed columns of X, which are too many to be held."""
        effects, flat = self.effects, rows.ravel()
        if not effects.crossed.shape[1]:
            return np.empty((*rows.shape, 0))
        left = effects.crossed[flat] - self.nested[flat] @ effects.overlap
        return (left @ effects.crossed_root).reshape(*rows.shape, -1)

    def gradient(self, weights: np.ndarray) -> Shift:
        """Of Σ_r weight_r × the move of η_r, with one row in each block."""
        nested = self.nested.T @ weights
        crossed = self.effects.crossed.T @ weights - self.effects.overlap.T @ nested
        return Shift(nested, crossed, weights @ self.shared)

    def form(self, weights: np.ndarray) -> Form:
        crossed, overlap, diagonal = (
            self.effects.crossed,
            self.effects.overlap,
            sparse.diags_array(weights),
        )
        left = (self.nested.T @ diagonal).tocsr()
        nested, plain, nested_shared = left @ self.nested, left @ crossed, left @ self.shared
        nested_crossed, right = plain - nested @ overlap, (crossed.T @ diagonal).tocsr()
        square = right @ crossed - plain.T @ overlap - overlap.T @ nested_crossed
        crossed_shared = right @ self.shared - overlap.T @ nested_shared
        shared = self.shared_form(weights)
        return Form(nested, nested_crossed, square.toarray(), nested_shared, crossed_shared, shared)

    def shared_form(self, weights: np.ndarray) -> np.ndarray:
        shared = np.zeros((self.shared.shape[1],) * 2)
        for start in range(0, len(weights), 4096):
            chunk = self.shared[start : start + 4096]
            shared += (chunk.T * weights[start : start + 4096]) @ chunk
        return shared


def _batches(codes: np.ndarray, most_rows: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Levels of about one length: their codes, their rows padded to (b, n), and which are real."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    levels = np.argsort(sizes, kind="stable")
    starts, sizes, first = (np.cumsum(sizes) - sizes)[levels], sizes[levels], 0
    while first < len(sizes):
        longest = int(sizes[first] * _PADDING)
        last = min(
            int(np.searchsorted(sizes, longest, "right")), first + max(1, most_rows // longest)
        )
        offsets = np.arange(sizes[last - 1])
        present = offsets < sizes[first:last, None]
        yield levels[first:last], order[starts[first:last, None] + offsets * present], present
        first = last


class Levels:
    """Some levels' rows, padded to (b, n). Each is changed alone, with all others as fitted."""

    def __init__(
        self, loading: Loading, levels: np.ndarray, rows: np.ndarray, present: np.ndarray
    ) -> None:
        self.loading, self.levels, self.rows, self.present = loading, levels, rows, present
        self.crossed, self.shared = loading.crossed(rows), loading.shared[rows]

    def take(self, values: np.ndarray) -> np.ndarray:
        return values[self.rows] * self.present

    def put(self, target: np.ndarray, values: np.ndarray) -> None:
        """The reverse of ``take``."""
        target[self.rows[self.present]] = values[self.present]

    def covariance(self, added: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Cov(η) @ columns, of shape (b, n, k), had the rows ``added`` this much precision."""
        raise NotImplementedError

    def effect_variance(self, added: np.ndarray, approximate: np.ndarray) -> np.ndarray:
        """Each row's variance given θ, likewise, or the ``approximate`` one for a long level."""
        return approximate[self.rows]

    def shift(self, pull: np.ndarray) -> Shift:
        """Xᵀ pull, level by level."""
        (b, n), loading = self.rows.shape, self.loading
        entries = pull.ravel(), self.rows.ravel(), np.arange(b + 1) * n
        nested = sparse.csr_array(entries, shape=(b, len(loading.shared))) @ loading.nested
        crossed = (pull[:, None] @ self.crossed)[:, 0] @ loading.effects.crossed_root.T
        return Shift(nested, crossed, (pull[:, None] @ self.shared)[:, 0])


class ShortLevels(Levels):
    def __init__(
        self, loading: Loading, levels: np.ndarray, rows: np.ndarray, present: np.ndarray
    ) -> None:
        super().__init__(loading, levels, rows, present)
        self._given = self.crossed @ self.crossed.mT
        for codes, features in loading.effects.chain:
            same = codes[rows][:, :, None] == codes[rows][:, None]
            self._given += same * (features[rows] @ features[rows].mT)
        self._whole = self._given + self.shared @ self.shared.mT

    def covariance(self, added: np.ndarray, columns: np.ndarray) -> np.ndarray:
        system = self._whole * added[:, None] + np.eye(added.shape[1])
        return np.linalg.solve(system, self._whole @ columns)

    def effect_variance(self, added: np.ndarray, approximate: np.ndarray) -> np.ndarray:
        system = self._given * added[:, None] + np.eye(added.shape[1])
        return np.maximum(np.einsum("bjj->bj", np.linalg.solve(system, self._given)), 0.0)


class NarrowLevels(Levels):
    """Levels with more rows than columns of X, and no levels nested in them."""

    def __init__(
        self, loading: Loading, levels: np.ndarray, rows: np.ndarray, present: np.ndarray
    ) -> None:
        super().__init__(loading, levels, rows, present)
        nested = [features[rows] for _, features in loading.effects.chain]
        self._columns = np.concatenate([self.shared, self.crossed, *nested], axis=2)

    def covariance(self, added: np.ndarray, columns: np.ndarray) -> np.ndarray:
        x = self._columns
        return x @ np.linalg.solve(_with_added(x, added), x.mT @ columns)

    def effect_variance(self, added: np.ndarray, approximate: np.ndarray) -> np.ndarray:
        x = self._columns[:, :, self.shared.shape[2] :]
        return np.maximum(np.vecdot(x @ np.linalg.inv(_with_added(x, added)), x), 0.0)


def _with_added(x: np.ndarray, added: np.ndarray) -> np.ndarray:
    return (x.mT * added[:, None]) @ x + np.eye(x.shape[2])


class LongLevel(Levels):
    def __init__(
        self, loading: Loading, levels: np.ndarray, rows: np.ndarray, present: np.ndarray
    ) -> None:
        super().__init__(loading, levels, rows, present)
        nested = loading.nested[rows[0]]
        used, columns = np.unique(nested.indices, return_inverse=True)
        shape = rows.shape[1], len(used)
        self._sparse = sparse.csr_array((nested.data, columns, nested.indptr), shape=shape)
        self._dense = np.hstack([self.crossed[0], self.shared[0]])
        if len(used) <= _MAX_DENSE_EFFECTS:
            self._dense = np.hstack([self._dense, self._sparse.toarray()])

    def covariance(self, added: np.ndarray, columns: np.ndarray) -> np.ndarray:
        dense, weights, right = self._dense, added[0][:, None], columns[0]
        left, direct = dense, 0.0
        if self._sparse.shape[1] > _MAX_DENSE_EFFECTS:
            nested = self._sparse
            square = nested.T @ sparse.diags_array(added[0]) @ nested
            factor = splu((square + sparse.eye_array(square.shape[0])).tocsc())
            left = dense - nested @ factor.solve(nested.T @ (weights * dense))
            direct = nested @ factor.solve(nested.T @ right)
        system = dense.T @ (weights * left) + np.eye(dense.shape[1])
        return (direct + left @ np.linalg.solve(system, left.T @ right))[None]
