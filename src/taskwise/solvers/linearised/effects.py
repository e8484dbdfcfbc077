"""Eliminating the random effects of any nested or crossed groupings."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..gaussian.problem import invert_lower
from ..gaussian.table import batches_of
from ..threads import stop_if_cancelled

BLOCK_SIZE = 2**20  # floats in one temporary array


class Effects(NamedTuple):
    """A grouping's part of the model. Each level has a standard normal effect for each feature."""

    codes: np.ndarray  # (n,): each row's level; every code up to the last occurs
    features: np.ndarray  # (n, q)

    @classmethod
    def of(cls, codes: np.ndarray, features: np.ndarray, covariance: np.ndarray) -> Self:
        """From features whose effects have this covariance, less its empty directions."""
        sizes, axes = np.linalg.eigh(covariance)
        kept = sizes > 1e-12 * sizes[-1]
        kept[-1] = True
        return cls(codes, features @ (axes[:, kept] * np.sqrt(np.maximum(sizes[kept], 0.0))))

    @property
    def n_levels(self) -> int:
        return int(self.codes.max()) + 1

    def matrix(self) -> sparse.csr_array:
        """Z, in which each level has its own copy of the features."""
        n, q = self.features.shape
        index = np.int32 if n * q < 2**31 else np.int64
        columns = (self.codes.astype(index)[:, None] * q + np.arange(q, dtype=index)).ravel()
        entries = self.features.ravel(), columns, np.arange(n + 1, dtype=index) * q
        return sparse.csr_array(entries, shape=(n, self.n_levels * q))

    def lies_in(self, outer: "Effects") -> bool:
        parent = np.empty(self.n_levels, outer.codes.dtype)
        parent[self.codes] = outer.codes
        return np.array_equal(parent[self.codes], outer.codes)


class Eliminated:
    """The effects' posterior given θ, at the rows' precisions W.

    A chain of nested groupings is eliminated from the inside out. That leaves each row a loading
    F on independent standard normals, as sparse as Z itself, whose square F Fᵀ is the posterior
    covariance of the chain's part of η. Groupings that cross the chain stay in ``crossed``.
    """

    def __init__(self, groupings: Sequence[Effects], precision: np.ndarray) -> None:
        self.precision, self.chain = precision, list[Effects]()
        self._loadings: list[sparse.csr_array] = []
        crossed = []
        for each in sorted(groupings, key=lambda each: -each.n_levels):
            if self.chain and not self.chain[-1].lies_in(each):
                crossed.append(each.matrix())
                continue
            self.chain.append(self._whiten(each))
            self._loadings.append(self.chain[-1].matrix())
        self.crossed = side_by_side(crossed, len(precision))

    @cached_property
    def loading(self) -> sparse.csr_array:
        """F."""
        return side_by_side(self._loadings, len(self.precision))

    def leave_nested(self, columns: np.ndarray) -> np.ndarray:
        """The columns, less what the chain's effects would fit of them."""
        weighted, left = self.precision[:, None] * columns, columns
        for loading in self._loadings:
            left = left - loading @ (loading.T @ weighted)
        return left

    def leave(self, columns: np.ndarray) -> np.ndarray:
        """The columns, less what all the effects would fit of them."""
        left = self.leave_nested(columns)
        if not self.crossed.shape[1]:
            return left
        root, score = self.crossed_root, self.crossed.T @ (self.precision[:, None] * left)
        return left - self.leave_nested(self.crossed @ (root @ (root.T @ score)))

    def solve(self, columns: np.ndarray) -> np.ndarray:
        """V⁻¹ columns."""
        return self.precision[:, None] * self.leave(columns)

    def blocks(self, n_columns: int) -> Iterator[slice]:
        """Runs of columns that can be solved for at once in little memory."""
        longest = max([len(self.precision), *(each.shape[1] for each in self._loadings)])
        step = max(BLOCK_SIZE // longest, 4)
        for start in range(0, n_columns, step):
            stop_if_cancelled()
            yield slice(start, start + step)

    @cached_property
    def overlap(self) -> sparse.csr_array:
        """Fᵀ W times the crossed features, so that F @ overlap is what the chain fits of them."""
        return (self.loading.T @ sparse.diags_array(self.precision) @ self.crossed).tocsr()

    @cached_property
    def crossed_root(self) -> np.ndarray:
        """A root of the crossed effects' posterior covariance."""
        square = self.crossed.T @ sparse.diags_array(self.precision) @ self.crossed
        information = (square - self.overlap.T @ self.overlap).toarray()
        return inverse_root(information + np.eye(len(information)))

    def _whiten(self, effects: Effects) -> Effects:
        codes, features = effects
        q, left = features.shape[1], self.leave_nested(features) if self.chain else features
        loading = np.empty(features.shape)
        for _, rows, present in batches_of(codes, BLOCK_SIZE // (4 * q), q):
            weighted = features[rows] * (self.precision[rows] * present)[:, :, None]
            information = weighted.mT @ left[rows]
            # The second term outweighs rounding error where the rows leave next to no doubt.
            np.einsum("bjj->bj", information)[:] *= 1 + 1e-13
            loading[rows[present]] = (left[rows] @ inverse_root(information + np.eye(q)))[present]
        return Effects(codes, loading)


def inverse_root(precision: np.ndarray) -> np.ndarray:
    """R such that R Rᵀ is the inverse of a matrix, or of each in a stack."""
    return invert_lower(np.linalg.cholesky(precision)).mT if precision.size else precision


def side_by_side(matrices: Sequence[sparse.csr_array], n_rows: int) -> sparse.csr_array:
    if len(matrices) == 1:
        return matrices[0]
    return sparse.hstack([sparse.csr_array((n_rows, 0)), *matrices], format="csr")
