"""The joint posterior of a shard's η, and of any one level's rows under other weights.

Where the crossed effects are too many for a dense covariance, a level moves only those that its own
rows have, with all of the chain and θ. The other crossed effects stay as they were fitted.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..mixed.row_posterior import RowPosterior
from ..threads import stop_if_cancelled
from .effects import BLOCK_SIZE, Absorbed

# A level with more rows is solved from the side of its effects; with more of those, sparsely.
_MAX_ROWS, _MAX_DENSE_EFFECTS = 160, 400
# A level that meets more crossed effects than this moves them all, by a solve of its own.
_MAX_MET = 500
# Levels share a batch if padding them to one length wastes no more than this.
_PADDING = 1.25


class Shift(NamedTuple):
    """A move of the standard normals behind η, for each of b levels."""

    nested: sparse.csr_array  # (b, N)
    # (b, D), as a move of the crossed effects themselves; if sparse, all rows are of one length
    crossed: np.ndarray | sparse.csr_array
    shared: np.ndarray  # (b, p)


class Form(NamedTuple):
    """Σ_r weight_r × (the move of η_r)², by the blocks of a ``Shift``."""

    nested: sparse.csr_array
    nested_crossed: sparse.csr_array
    crossed: np.ndarray | sparse.csr_array
    nested_shared: np.ndarray
    crossed_shared: np.ndarray
    shared: np.ndarray  # this block alone has terms in other shards too

    def local(self, shift: Shift) -> np.ndarray:
        """The value for each level, without the last block."""
        nested, crossed, shared = shift
        total = (nested @ self.nested).multiply(nested).sum(axis=1)
        total += 2 * np.vecdot(nested @ self.nested_shared + crossed @ self.crossed_shared, shared)
        if not isinstance(crossed, np.ndarray):
            met, moves = (each.reshape(len(total), -1) for each in (crossed.indices, crossed.data))
            total += np.vecdot((moves[:, None] @ _entries(self.crossed, met, met))[:, 0], moves)
            total += 2 * (nested @ self.nested_crossed).multiply(crossed).sum(axis=1)
        elif crossed.size:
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

    def levels(self, codes: np.ndarray, only: np.ndarray | None = None) -> Iterator["Levels"]:
        """The levels that these codes stand for, or ``only`` those under a mask, in batches."""
        chain, met = self.effects.chain, self._met(codes)
        own = self.shared.shape[1] + sum(each.features.shape[1] for each in chain)
        n_met = np.full(codes.max() + 1, self.effects.crossed.shape[1])
        n_met = n_met if met is None else np.diff(met.indptr)
        most_rows = BLOCK_SIZE // max(own + (met is None) * n_met[0], 32)
        for levels, rows, present in _batches(codes, most_rows, only):
            stop_if_cancelled()
            is_wide = (n_met[levels] > _MAX_MET) & (met is not None)
            for at in np.flatnonzero(is_wide)[:, None]:
                yield WideLevel(self, levels[at], rows[at], present[at], None)
            levels, rows, present = levels[~is_wide], rows[~is_wide], present[~is_wide]
            length, width = rows.shape[1], own + n_met[levels].max(initial=0)
            kind: type[Levels] = LongLevel if length > _MAX_ROWS else ShortLevels
            step = 1 if length > _MAX_ROWS else BLOCK_SIZE // length**2
            if length > width and all((at[rows] == at[rows[:, :1]]).all() for at, _ in chain):
                kind, step = NarrowLevels, len(is_wide)
            if met is not None:
                step = min(step, max(BLOCK_SIZE // (width * max(width, length)), 1))
            for part in (slice(start, start + step) for start in range(0, len(levels), step)):
                chosen = None if met is None else met[levels[part]]
                yield kind(self, levels[part], rows[part], present[part], chosen)

    def _met(self, codes: np.ndarray) -> sparse.csr_array | None:
        """Which crossed effects each level's rows have; ``None`` if every level moves them all."""
        if self.effects.crossed_root is not None:
            return None
        crossed = self.effects.crossed
        levels = np.repeat(codes, np.diff(crossed.indptr))
        return sparse.csr_array((np.ones(len(levels)), (levels, crossed.indices)))

    def left(self, rows: np.ndarray) -> sparse.csr_array:
        """What the chain leaves of these rows of the crossed features."""
        return self.effects.crossed[rows] - self.nested[rows] @ self.effects.overlap

    def form(self, weights: np.ndarray) -> Form:
        crossed, overlap, diagonal = (
            self.effects.crossed,
            self.effects.overlap,
            sparse.diags_array(weights),
        )
        left = (self.nested.T @ diagonal).tocsr()
        nested, plain, nested_shared = left @ self.nested, left @ crossed, left @ self.shared
        nested_crossed, right = plain - nested @ overlap, (crossed.T @ diagonal).tocsr()
        # Only its quadratic form is read, so it need not be symmetric, which saves a product.
        square = right @ crossed - overlap.T.tocsr() @ (plain + nested_crossed)
        crossed_shared = right @ self.shared - overlap.T @ nested_shared
        shared = self.shared_form(weights)
        square = square.tocsr() if self.effects.crossed_root is None else square.toarray()
        return Form(nested, nested_crossed, square, nested_shared, crossed_shared, shared)

    def shared_form(self, weights: np.ndarray) -> np.ndarray:
        shared = np.zeros((self.shared.shape[1],) * 2)
        for start in range(0, len(weights), 4096):
            chunk = self.shared[start : start + 4096]
            shared += (chunk.T * weights[start : start + 4096]) @ chunk
        return shared


def _entries(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A dense block for each of b sets of rows and columns."""
    matrix.sum_duplicates()  # and then each entry is found by bisection
    first, second = np.broadcast_arrays(rows[:, :, None], columns[:, None])
    return matrix[first.ravel(), second.ravel()].reshape(first.shape)


def _batches(
    codes: np.ndarray, most_rows: int, only: np.ndarray | None
) -> Iterator[tuple[np.ndarray, ...]]:
    """Levels of about one length: their codes, their rows padded to (b, n), and which are real."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    levels = np.argsort(sizes, kind="stable")
    levels = levels if only is None else levels[only[levels]]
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
        self,
        loading: Loading,
        levels: np.ndarray,
        rows: np.ndarray,
        present: np.ndarray,
        met: sparse.csr_array | None,
    ) -> None:
        self.loading, self.levels, self.rows, self.present = loading, levels, rows, present
        self.shared, self.crossed = loading.shared[rows], np.empty((*rows.shape, 0))
        self._met, self._root = None, loading.effects.crossed_root
        if met is not None:
            # Padding repeats a level's first effect, and is given no variance.
            counts, offsets = np.diff(met.indptr)[:, None], np.arange(np.diff(met.indptr).max())
            is_real = offsets < counts
            self._met = met.indices[met.indptr[:-1, None] + offsets * is_real]
            precision = _entries(loading.effects.crossed_precision, self._met, self._met)
            precision = np.where(
                is_real[:, None] & is_real[..., None], precision, np.eye(len(offsets))
            )
            self._root = np.linalg.inv(np.linalg.cholesky(precision)).mT * is_real[:, None]
            places = np.arange(rows.size).reshape(rows.shape)
            self.crossed = _entries(loading.left(rows.ravel()), places, self._met) @ self._root
        elif self._root is not None and self._root.size:
            self.crossed = (loading.left(rows.ravel()) @ self._root).reshape(*rows.shape, -1)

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
        return Shift(nested, self._crossed_shift(pull), (pull[:, None] @ self.shared)[:, 0])

    def _crossed_shift(self, pull: np.ndarray) -> np.ndarray | sparse.csr_array:
        assert self._root is not None
        normals = pull[:, None] @ self.crossed
        if self._met is None:
            return normals[:, 0] @ self._root.T
        (b, width), size = self._met.shape, self.loading.effects.crossed.shape[1]
        entries = (normals @ self._root.mT).ravel(), self._met.flatten(), np.arange(b + 1) * width
        return sparse.csr_array(entries, shape=(b, size))


class ShortLevels(Levels):
    @cached_property
    def _given(self) -> np.ndarray:
        """The rows' covariance given θ."""
        given, rows = self.crossed @ self.crossed.mT, self.rows
        for codes, features in self.loading.effects.chain:
            same = codes[rows][:, :, None] == codes[rows][:, None]
            given += same * (features[rows] @ features[rows].mT)
        return given

    @cached_property
    def _whole(self) -> np.ndarray:
        return self._given + self.shared @ self.shared.mT

    def covariance(self, added: np.ndarray, columns: np.ndarray) -> np.ndarray:
        system = self._whole * added[:, None] + np.eye(added.shape[1])
        return np.linalg.solve(system, self._whole @ columns)

    def effect_variance(self, added: np.ndarray, approximate: np.ndarray) -> np.ndarray:
        system = self._given * added[:, None] + np.eye(added.shape[1])
        return np.maximum(np.einsum("bjj->bj", np.linalg.solve(system, self._given)), 0.0)


class NarrowLevels(Levels):
    """Levels with more rows than columns of X, and no levels nested in them."""

    @cached_property
    def _columns(self) -> np.ndarray:
        nested = [features[self.rows] for _, features in self.loading.effects.chain]
        return np.concatenate([self.shared, self.crossed, *nested], axis=2)

    def covariance(self, added: np.ndarray, columns: np.ndarray) -> np.ndarray:
        x = self._columns
        return x @ np.linalg.solve(_with_added(x, added), x.mT @ columns)

    def effect_variance(self, added: np.ndarray, approximate: np.ndarray) -> np.ndarray:
        x = self._columns[:, :, self.shared.shape[2] :]
        return np.maximum(np.vecdot(x @ np.linalg.inv(_with_added(x, added)), x), 0.0)


def _with_added(x: np.ndarray, added: np.ndarray) -> np.ndarray:
    return (x.mT * added[:, None]) @ x + np.eye(x.shape[2])


class LongLevel(Levels):
    """One level. Its effects are solved for sparsely, if they are many."""

    @cached_property
    def _sparse(self) -> sparse.csr_array:
        nested = self.loading.nested[self.rows[0]]
        used, columns = np.unique(nested.indices, return_inverse=True)
        shape = self.rows.shape[1], len(used)
        return sparse.csr_array((nested.data, columns, nested.indptr), shape=shape)

    def covariance(self, added: np.ndarray, columns: np.ndarray) -> np.ndarray:
        dense, nested = np.hstack([self.crossed[0], self.shared[0]]), self._sparse
        if nested.shape[1] <= _MAX_DENSE_EFFECTS:
            dense = np.hstack([dense, nested.toarray()])
            return _with_dense(np.zeros_like, dense, added[0], columns[0])
        square = nested.T @ sparse.diags_array(added[0]) @ nested
        factor = splu((square + sparse.eye_array(square.shape[0])).tocsc())
        return _with_dense(
            lambda x: nested @ factor.solve(nested.T @ x), dense, added[0], columns[0]
        )


class WideLevel(Levels):
    """One level that meets very many crossed effects. It is exact, at the cost of a new factor."""

    def covariance(self, added: np.ndarray, columns: np.ndarray) -> np.ndarray:
        effects = self.loading.effects
        precision = np.maximum(effects.precision + self._spread(added[0][:, None])[:, 0], 0.0)
        changed = effects.with_precision(precision)

        def given(x: np.ndarray) -> np.ndarray:
            return changed.covariance(self._spread(x))[self.rows[0]]

        return _with_dense(given, self.shared[0], added[0], columns[0])

    def _crossed_shift(self, pull: np.ndarray) -> np.ndarray:
        effects = self.loading.effects
        return effects.effects_for(self._spread(pull.T))[effects.z.layout.n_sparse :].T

    def _spread(self, columns: np.ndarray) -> np.ndarray:
        """With zeros for all the other levels' rows."""
        result = np.zeros((len(self.loading.shared), columns.shape[1]))
        np.add.at(result, self.rows[0], columns)
        return result


def _with_dense(
    covariance: Callable[[np.ndarray], np.ndarray],
    dense: np.ndarray,
    added: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """``Levels.covariance`` for one level, given that of all its columns of X but the ``dense``."""
    left = dense - covariance(added[:, None] * dense)
    system = dense.T @ (added[:, None] * left) + np.eye(dense.shape[1])
    return (covariance(columns) + left @ np.linalg.solve(system, left.T @ columns))[None]
