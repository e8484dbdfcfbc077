"""Z, in which each level of each grouping has its own copy of that grouping's features."""

from collections.abc import Sequence

import numpy as np

from . import kernels
from .layout import Layout, Nesting


class EffectMatrix:
    """Products with Z, which is never built. Effects are (N, k) arrays in the layout's order."""

    def __init__(self, nesting: Nesting, features: Sequence[np.ndarray]) -> None:
        widths = [each.shape[1] for each in features]
        self.nesting, self.pairs, self.layout = nesting, nesting.pairs, Layout(nesting, widths)
        self.random = [np.ascontiguousarray(each) for each in features]

    def grams(self, precision: np.ndarray) -> list[np.ndarray]:
        """Zᵀ W Z for each pair."""
        result = [np.zeros(positions.shape) for positions in self.layout.positions]
        for (first, second, code, _), blocks in zip(self.pairs, result, strict=True):
            kernels.add_products(code, precision, self.random[first], self.random[second], blocks)
        return result

    def add_products(
        self, weight: np.ndarray, columns: np.ndarray, at: slice, total: np.ndarray
    ) -> np.ndarray:
        """Add Zᵀ diag(weight) columns over the rows ``at`` to ``total``, and return it."""
        columns = np.ascontiguousarray(columns)
        for g, blocks in enumerate(self.layout.split(total)):
            code, features = self.pairs[g].code[at], self.random[g][at]
            kernels.add_products(code, weight, features, columns, blocks)
        return total

    def add_effects(self, effects: np.ndarray, at: slice, total: np.ndarray) -> np.ndarray:
        """Add Z @ effects for the rows ``at`` to ``total``, and return it."""
        for g, blocks in enumerate(self.layout.split(effects)):
            kernels.add_effects(self.pairs[g].code[at], self.random[g][at], blocks, total)
        return total

    def forms(self, covariances: Sequence[np.ndarray]) -> np.ndarray:
        """The variance of each row's z·u, given the covariance of u by pair."""
        total = np.zeros(len(self.random[0]))
        for (first, second, code, _), blocks in zip(self.pairs, covariances, strict=True):
            both = blocks if first == second else 2 * blocks
            kernels.add_forms(code, self.random[first], self.random[second], both, total)
        return np.maximum(total, 0.0)

    def transform(self, matrices: Sequence[np.ndarray], effects: np.ndarray) -> np.ndarray:
        """Multiply each level's effects by its grouping's matrix."""
        if len(matrices) == 1 and matrices[0].size == 1:
            return effects * matrices[0][0, 0]
        if all(np.count_nonzero(each) == np.count_nonzero(each.diagonal()) for each in matrices):
            diagonals = np.concatenate([each.diagonal() for each in matrices])
            return effects * diagonals.take(self.layout.features)[:, None]
        result = np.zeros(effects.shape)
        split = self.layout.split
        for matrix, blocks, target in zip(matrices, split(effects), split(result), strict=True):
            kernels.multiply(matrix, blocks, target)
        return result
