"""A grouping's features, and the form of the covariance G of each level's effects."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dsyevd

# A covariance of more effects than this has too many entries to estimate.
MAX_CORRELATED = 24


class Root(NamedTuple):
    """G = L Lᵀ. All three are contiguous, for the compiled loops."""

    factor: np.ndarray  # L
    transposed: np.ndarray
    inverse_transposed: np.ndarray

    @classmethod
    def of(cls, covariance: np.ndarray, floor: float, n_correlated: int = 0) -> Self:
        """No variance is taken as less than ``floor``, so that L has an inverse.

        Its columns for the first ``n_correlated`` effects are eigenvectors, smallest first.
        """
        if covariance.size == 1:
            factor = np.sqrt(np.maximum(covariance, floor))
            return cls(factor, factor, 1 / factor)
        sizes, axes = covariance.diagonal().copy(), np.eye(len(covariance))
        is_tied = np.count_nonzero(covariance, axis=0) > 1
        is_tied[:n_correlated] = True
        if len(tied := np.flatnonzero(is_tied)) > 1:
            block = tied[:, None], tied
            sizes[tied], axes[block], _ = dsyevd(covariance[block])
        sd = np.sqrt(np.maximum(sizes, floor))
        factor = axes * sd
        return cls(factor, factor.T.copy(), axes / sd)


@dataclass(frozen=True, eq=False)
class Grouping:
    """The first ``n_correlated`` features have an unstructured covariance.

    The others are independent, and those of one block share a variance. The parameters are the
    lower triangle of the unstructured part, then those variances, so G is linear in them.
    """

    features: Callable[[np.ndarray], np.ndarray]  # rows of x to (n, q)
    blocks: np.ndarray  # (q,), in rising order
    n_correlated: int = 0

    @property
    def width(self) -> int:
        return len(self.blocks)

    @cached_property
    def entries(self) -> np.ndarray:
        """The row and column of each entry of G's lower triangle that may differ from zero."""
        triangle = [(a, b) for a in range(self.n_correlated) for b in range(a + 1)]
        return np.array(triangle + [(a, a) for a in range(self.n_correlated, self.width)])

    @cached_property
    def member(self) -> np.ndarray:
        """Shape (entries, parameters): 1 where the entry equals the parameter."""
        blocks = self.blocks[self.n_correlated :].tolist()
        owners = list(range(self.n_unstructured))
        owners += [self.n_unstructured + sorted(set(blocks)).index(block) for block in blocks]
        return np.eye(owners[-1] + 1)[owners]

    @cached_property
    def multiplicity(self) -> np.ndarray:
        """``member``, with 2 for an entry that has a mirror image."""
        return self.member * (1 + (self.entries[:, :1] != self.entries[:, 1:]))

    @cached_property
    def _flat(self) -> np.ndarray:
        return self.entries @ [self.width, 1]

    @cached_property
    def _averaging(self) -> np.ndarray:
        return self.member / self.member.sum(axis=0)

    @property
    def n_unstructured(self) -> int:
        """How many parameters the unstructured part has."""
        return self.n_correlated * (self.n_correlated + 1) // 2

    def parameters(self, covariance: np.ndarray) -> np.ndarray:
        return covariance.take(self._flat) @ self._averaging

    def covariance(self, parameters: np.ndarray) -> np.ndarray:
        if self.width == 1:
            return parameters.reshape(1, 1).copy()
        result, (a, b) = np.zeros((self.width, self.width)), self.entries.T
        result[a, b] = result[b, a] = self.member @ parameters
        return result

    def contract(self, matrix: np.ndarray) -> np.ndarray:
        """The trace of matrix @ dG for each parameter, where the matrix is symmetric."""
        return matrix.take(self._flat) @ self.multiplicity
