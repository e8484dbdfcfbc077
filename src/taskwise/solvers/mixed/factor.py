"""The Cholesky factor of a shard's H = I + Lᵀ Zᵀ W Z L."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf, dpotri, dtrtri

from . import kernels
from .grouping import Root
from .layout import Layout

# From this many rows and columns, BLAS is faster on a stack of blocks than the compiled loops.
_WIDE = 8


def sandwich(left: np.ndarray, blocks: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ each block @ right.T, for square ``left`` and ``right``."""
    if blocks.shape[1:] == (1, 1):
        return blocks * (left[0, 0] * right[0, 0])
    if min(blocks.shape[1:]) >= _WIDE:
        if all(np.count_nonzero(m) == np.count_nonzero(m.diagonal()) for m in (left, right)):
            return blocks * np.outer(left.diagonal(), right.diagonal())
        return left @ (blocks.reshape(-1, len(right)) @ right.T).reshape(blocks.shape)
    result = np.zeros(blocks.shape)
    kernels.sandwich(left, blocks, right, result)
    return result


class Factor:
    """H = Uᵀ U, from the blocks of Zᵀ W Z for each pair of the layout. Vectors are (N, k).

    With ``signed``, W may have negative entries, and an H that is not positive definite raises.
    """

    def __init__(
        self,
        layout: Layout,
        grams: Sequence[np.ndarray],
        roots: Sequence[Root],
        *,
        signed: bool = False,
    ) -> None:
        self.layout, self._sparse = layout, (layout.begin, layout.end, layout.columns)
        self._store = store = np.zeros(len(layout.columns) + layout.n_dense**2)
        for pair, positions, gram in zip(
            layout.nesting.pairs, layout.positions, grams, strict=True
        ):
            store[positions] = sandwich(
                roots[pair.first].transposed, gram, roots[pair.second].transposed
            )
        store[layout.diagonal] += 1
        # Without negative precisions H exceeds I, so only rounding can bring a pivot below 1.
        kernels.factorise(*self._sparse, layout.n_dense, store, float(not signed))
        if signed and not (store[layout.begin] > 0).all():
            raise np.linalg.LinAlgError("The effects are not at a maximum.")
        if layout.n_dense and dpotrf(self._square(store), lower=1, overwrite_a=1, clean=0)[1]:
            raise np.linalg.LinAlgError("The effects' equations are singular to machine precision.")
        # With one grouping U is a stack of triangles, and if they are wide their inverses pay.
        self._inverses: np.ndarray | None = None
        if len(layout.widths) == 1 and (q := layout.widths[0]) >= _WIDE:
            identity = np.tile(np.eye(q), (layout.size // q, 1))
            self._inverses = self.backward(identity).reshape(-1, q, q)

    @property
    def log_det(self) -> float:
        return 2 * float(np.log(self._store[self.layout.diagonal]).sum())

    def forward(self, rhs: np.ndarray) -> np.ndarray:
        """U⁻ᵀ rhs. Like the next two, it may overwrite ``rhs``."""
        if self._inverses is not None:
            return (self._inverses.mT @ self.layout.split(rhs)[0]).reshape(rhs.shape)
        kernels.forward(*self._sparse, self._store, rhs)
        self._solve_square(rhs, transposed=True)
        return rhs

    def backward(self, rhs: np.ndarray) -> np.ndarray:
        """U⁻¹ rhs."""
        if self._inverses is not None:
            return (self._inverses @ self.layout.split(rhs)[0]).reshape(rhs.shape)
        self._solve_square(rhs, transposed=False)
        kernels.backward(*self._sparse, self._store, rhs)
        return rhs

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """H⁻¹ rhs."""
        return self.backward(self.forward(rhs))

    def squares(self, rhs: np.ndarray) -> list[np.ndarray]:
        """Each level's block of A Aᵀ, for A = U⁻¹ rhs. It may overwrite ``rhs``."""
        if self._inverses is not None:
            (own,) = self.layout.split(rhs)
            return [self._inverses @ (own @ own.mT) @ self._inverses.mT]
        return [
            np.vecdot(each, each)[:, :, None] if each.shape[1] == 1 else each @ each.mT
            for each in self.layout.split(self.backward(rhs))
        ]

    def covariances(self) -> list[np.ndarray]:
        """The blocks of H⁻¹ for each pair of the layout."""
        if self._inverses is not None:
            return [self._inverses @ self._inverses.mT]
        layout, inverse = self.layout, np.zeros(len(self._store))
        if layout.n_dense:
            self._square(inverse)[:] = self._square(self._store)
            dpotri(self._square(inverse), lower=1, overwrite_c=1)
        kernels.invert(*self._sparse, layout.n_dense, self._store, inverse)
        return [inverse[positions] for positions in layout.positions]

    def blocks(self, pair: int) -> np.ndarray:
        """Those of U for one of the layout's pairs. A grouping's own are mirrored triangles."""
        return self._store[self.layout.positions[pair]]

    def across(self) -> sparse.csr_array:
        """The part of U in the sparse rows and the dense columns."""
        layout = self.layout
        if not layout.n_dense:
            return sparse.csr_array((layout.n_sparse, 0))
        rows = np.repeat(np.arange(layout.n_sparse), layout.end - layout.begin)
        at = layout.begin[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        columns = layout.columns[at] - layout.n_sparse
        entries = self._store[at][columns >= 0], (rows[columns >= 0], columns[columns >= 0])
        return sparse.csr_array(entries, shape=(layout.n_sparse, layout.n_dense))

    def dense_root(self) -> np.ndarray:
        """The inverse of U's dense square: a root of those effects' posterior covariance."""
        if not self.layout.n_dense:
            return np.empty((0, 0))
        return np.tril(dtrtri(self._square(self._store), lower=1)[0]).T

    def _square(self, store: np.ndarray) -> np.ndarray:
        """The dense part, transposed: a lower triangle that LAPACK can work on in place."""
        return store[len(self.layout.columns) :].reshape(self.layout.n_dense, -1).T

    def _solve_square(self, rhs: np.ndarray, *, transposed: bool) -> None:
        if self.layout.n_dense:
            part, lower = rhs[self.layout.n_sparse :].T, self._square(self._store)
            dtrsm(1.0, lower, part, side=1, lower=1, trans_a=int(transposed), overwrite_b=1)
