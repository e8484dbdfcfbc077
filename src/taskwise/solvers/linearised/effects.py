"""The core's factor, read as products with the rows: what the effects would fit of any column."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..mixed import kernels
from ..mixed.effect_matrix import EffectMatrix
from ..mixed.factor import Factor
from ..mixed.grouping import Root
from ..mixed.layout import find_nesting, is_nested
from ..mixed.row_posterior import RowPosterior
from ..threads import stop_if_cancelled

BLOCK_SIZE = 2**20  # floats in one temporary array
MAX_TIES = 100_000_000  # each takes about 50 bytes while levels are left out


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
        return is_nested(self.codes, outer.codes)


class Absorbed:
    """Standard normal effects given θ, at the rows' precisions W, whose factor is Uᵀ U = H.

    The chain of nested groupings gives each row a loading F = Z U⁻¹ on independent standard
    normals, as sparse as Z itself. Groupings that cross the chain stay in ``crossed``.
    """

    def __init__(self, z: EffectMatrix, factor: Factor, precision: np.ndarray) -> None:
        self.z, self.factor, self.precision = z, factor, precision

    @classmethod
    def of(cls, groupings: Sequence[Effects], precision: np.ndarray) -> Self:
        nothing = Effects(np.zeros(len(precision), np.intp), np.zeros((len(precision), 1)))
        codes, features = zip(*groupings or [nothing], strict=True)
        return cls._factorised(EffectMatrix(find_nesting(np.array(codes)), features), precision)

    @classmethod
    def of_fit(cls, rows: RowPosterior) -> Self:
        """Over the cells of a fit's shard, with that fit's own factor."""
        table = rows.table
        each = zip(table.z.random, rows.solution.roots, strict=True)
        z = EffectMatrix(table.z.nesting, [features @ root.factor for features, root in each])
        return cls(z, rows.expansion.factor, table.pool(rows.precision))

    def leave(self, columns: np.ndarray) -> np.ndarray:
        """The columns, less what the effects would fit of them."""
        return columns - self.covariance(self.precision[:, None] * columns)

    def solve(self, columns: np.ndarray) -> np.ndarray:
        """V⁻¹ columns."""
        return self.precision[:, None] * self.leave(columns)

    @cached_property
    def variance(self) -> np.ndarray:
        """The posterior variance of each row's effects."""
        return self.z.forms(self.factor.covariances())

    def blocks(self, n_columns: int) -> Iterator[slice]:
        """Runs of columns that can be solved for at once in little memory."""
        step = max(BLOCK_SIZE // max(len(self.precision), self.z.layout.size), 4)
        for start in range(0, n_columns, step):
            stop_if_cancelled()
            yield slice(start, start + step)

    @cached_property
    def chain(self) -> list[Effects]:
        """F, by groupings from the inside out."""
        nesting, found = self.z.nesting, dict[int, Effects]()
        for g in nesting.order[: nesting.n_nested]:
            codes, left = nesting.pairs[g].code, self.z.random[g].copy()
            for at, pair in enumerate(nesting.pairs):
                if pair.second == g != pair.first:
                    inner = found[pair.first]
                    kernels.add_effects(inner.codes, inner.features, -self.factor.blocks(at), left)
            found[g] = Effects(codes, np.zeros(left.shape))
            inverse = np.linalg.inv(np.triu(self.factor.blocks(g)))
            kernels.add_effects(codes, left, inverse, found[g].features)
        return list(found.values())

    @cached_property
    def loading(self) -> sparse.csr_array:
        """F as one matrix."""
        return _side_by_side(self.chain, len(self.precision))

    @cached_property
    def crossed(self) -> sparse.csr_array:
        """The columns of Z for the crossed groupings."""
        each = [Effects(self.z.pairs[g].code, self.z.random[g]) for g in self.z.nesting.crossed]
        return _side_by_side(each, len(self.precision))

    @cached_property
    def overlap(self) -> sparse.csr_array:
        """Fᵀ W times the crossed features, so that F @ overlap is what the chain fits of them."""
        if not self.crossed.shape[1]:
            return sparse.csr_array((self.z.layout.n_sparse, 0))
        return (self.loading.T @ (sparse.diags_array(self.precision) @ self.crossed)).tocsr()

    @cached_property
    def crossed_root(self) -> np.ndarray | None:
        """A root of the crossed effects' posterior covariance, unless they are too many."""
        return self.factor.dense_root()

    @cached_property
    def crossed_precision(self) -> sparse.csr_array:
        """The inverse of that covariance. Two levels are tied if they meet one of the chain's."""
        size, met = self.crossed.shape[1], np.diff(self.overlap.indptr).astype(float)
        if (n_ties := min(met @ met, size**2)) > MAX_TIES:
            raise ValueError(
                f"Leaving out levels follows each pair of crossed levels that meet a common one. "
                f"Here there are up to {n_ties:,.0f}, and the limit is {MAX_TIES:,}. Fit and study "
                "a sample of the largest grouping's levels."
            )
        direct = self.crossed.T @ (sparse.diags_array(self.precision) @ self.crossed)
        result = (sparse.eye_array(size) + direct - self.overlap.T @ self.overlap).tocsr()
        result.sum_duplicates()
        return result

    def with_precision(self, precision: np.ndarray) -> Self:
        return self._factorised(self.z, precision)

    @classmethod
    def _factorised(cls, z: EffectMatrix, precision: np.ndarray) -> Self:
        roots = [Root.of(np.eye(width), 0.0) for width in z.layout.widths]
        return cls(z, Factor(z.layout, z.grams(precision), roots), precision)

    def covariance(self, columns: np.ndarray) -> np.ndarray:
        """That of the rows' effects, Z H⁻¹ Zᵀ, times the columns."""
        return self.z.add_effects(self.effects_for(columns), slice(None), np.zeros(columns.shape))

    def effects_for(self, pulls: np.ndarray) -> np.ndarray:
        """H⁻¹ Zᵀ pulls."""
        score = np.zeros((self.z.layout.size, pulls.shape[1]))
        return self.factor.solve(
            self.z.add_products(np.ones(len(pulls)), pulls, slice(None), score)
        )


def _side_by_side(groupings: Sequence[Effects], n_rows: int) -> sparse.csr_array:
    matrices = [each.matrix() for each in groupings]
    if len(matrices) == 1:
        return matrices[0]
    return sparse.hstack([sparse.csr_array((n_rows, 0)), *matrices], format="csr")
