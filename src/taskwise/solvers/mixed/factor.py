"""The Cholesky factor of a shard's H = I + Lᵀ Zᵀ W Z L."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf, dpotri

from . import kernels
from .grouping import Root
from .layout import Layout


def sandwich(left: np.ndarray, blocks: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ each block @ right.T, for square ``left`` and ``right``."""
    if blocks.shape[1:] == (1, 1):
        return blocks * (left[0, 0] * right[0, 0])
    result = np.zeros(blocks.shape)
    kernels.sandwich(left, blocks, right, result)
    return result


class Factor:
    """H = Uᵀ U, from the blocks of Zᵀ W Z for each pair of the layout. Vectors are (N, k)."""

    def __init__(self, layout: Layout, grams: Sequence[np.ndarray], roots: Sequence[Root]) -> None:
        self.layout, self._sparse = layout, (layout.begin, layout.end, layout.columns)
        self._store = store = np.zeros(len(layout.columns) + layout.n_dense**2)
        for pair, positions, gram in zip(
            layout.nesting.pairs, layout.positions, grams, strict=True
        ):
            store[positions] = sandwich(
                roots[pair.first].transposed, gram, roots[pair.second].transposed
            )
        store[layout.diagonal] += 1
        kernels.factorise(*self._sparse, layout.n_dense, store)
        if layout.n_dense and dpotrf(self._square(store), lower=1, overwrite_a=1, clean=0)[1]:
            raise np.linalg.LinAlgError("The effects' equations are singular to machine precision.")

    @property
    def log_det(self) -> float:
        return 2 * float(np.log(self._store[self.layout.diagonal]).sum())

    def forward(self, rhs: np.ndarray) -> np.ndarray:
        """Overwrite ``rhs`` with U⁻ᵀ rhs, and return it."""
        kernels.forward(*self._sparse, self._store, rhs)
        self._solve_square(rhs, transposed=True)
        return rhs

    def backward(self, rhs: np.ndarray) -> np.ndarray:
        """Overwrite ``rhs`` with U⁻¹ rhs, and return it."""
        self._solve_square(rhs, transposed=False)
        kernels.backward(*self._sparse, self._store, rhs)
        return rhs

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """Overwrite ``rhs`` with H⁻¹ rhs, and return it."""
        return self.backward(self.forward(rhs))

    def covariances(self) -> list[np.ndarray]:
        """The blocks of H⁻¹ for each pair of the layout."""
        layout, inverse = self.layout, np.zeros(len(self._store))
        if layout.n_dense:
            self._square(inverse)[:] = self._square(self._store)
            dpotri(self._square(inverse), lower=1, overwrite_c=1)
        kernels.invert(*self._sparse, layout.n_dense, self._store, inverse)
        return [inverse[positions] for positions in layout.positions]

    def _square(self, store: np.ndarray) -> np.ndarray:
        """The dense part, transposed: a lower triangle that LAPACK can work on in place."""
        return store[len(self.layout.columns) :].reshape(self.layout.n_dense, -1).T

    def _solve_square(self, rhs: np.ndarray, *, transposed: bool) -> None:
        if self.layout.n_dense:
            part, lower = rhs[self.layout.n_sparse :].T, self._square(self._store)
            dtrsm(1.0, lower, part, side=1, lower=1, trans_a=int(transposed), overwrite_b=1)
