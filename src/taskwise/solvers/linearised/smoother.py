"""Penalised least squares beside random effects, from one matrix of cross-products."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .effects import Absorbed, Effects

# A direction that keeps less than this share of its information is rounding error.
NEGLIGIBLE = 1e-10


class Columns(NamedTuple):
    """The shared features: the constant, the linear terms, and then the smooth ones."""

    values: np.ndarray  # (n, p)
    also_smooth: np.ndarray  # for each linear term, whether the smooth part has its column too

    @property
    def n_linear(self) -> int:
        return 1 + len(self.also_smooth)


class Smoother:
    """The linear terms unpenalised, and the smooth ones under one ridge penalty.

    A set of directions is a matrix of coefficients on the columns, and lengths and angles are
    those of V⁻¹. A *hat* is such a matrix H for which the fit of z is Φ H Hᵀ Φᵀ V⁻¹ z.
    """

    def __init__(
        self,
        columns: Columns,
        groupings: Sequence[Effects],
        precision: np.ndarray,
        z: np.ndarray,
        penalty: float | None = None,
    ) -> None:
        self.values, self.groupings, self.z = columns.values, groupings, z[:, None]
        self.effects = effects = Absorbed.of(groupings, precision)
        p, k = self.values.shape[1], columns.n_linear
        self.gram = np.empty((p, p))
        for at in effects.blocks(p):
            self.gram[:, at] = self.values.T @ effects.solve(self.values[:, at])
        diagonal = self.gram.diagonal()
        self._reference = diagonal[k:].sum()
        # Each linear term at unit length. A constant one is zero, since terms are centred.
        self.lengths = np.sqrt(np.where(diagonal[:k] > 0, diagonal[:k], np.inf))
        self.linear = np.eye(p, k) / self.lengths
        self.fixed = self.principal(self.linear)[0]
        # The straight line of a column in both parts belongs to the linear one.
        is_line = np.r_[True, columns.also_smooth]
        lines = self.fixed if is_line.all() else self.principal(self.linear[:, is_line])[0]
        self._smooth = self.beside(lines, np.eye(p, p - k, -k))
        self.curves, self.sizes = self.principal(self.beside(self.fixed, self._smooth), smooth=True)
        self.penalty = self._likeliest_penalty() if penalty is None else penalty
        shares = self.sizes / (self.sizes + self.penalty)
        self.hat = np.hstack([self.fixed, self.curves * np.sqrt(shares)])
        self.dof = self.fixed.shape[1] + shares.sum()

    def smooth_hat(self) -> np.ndarray:
        """That of the constant and the smooth part alone."""
        constant = self.linear[:, :1]
        curves, sizes = self.principal(self.beside(constant, self._smooth), smooth=True)
        return np.hstack([constant, curves * np.sqrt(sizes / (sizes + self.penalty))])

    def principal(
        self, directions: np.ndarray, hat: np.ndarray | None = None, *, smooth: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal axes of what any ``hat`` leaves of the directions, and their sizes."""
        left = directions if hat is None else self.beside(hat, directions)
        sizes, axes = np.linalg.eigh(directions.T @ self.gram @ left)
        kept = sizes > NEGLIGIBLE * (self._reference if smooth else 1.0)
        return directions @ (axes[:, kept] / np.sqrt(sizes[kept])), sizes[kept]

    def beside(self, hat: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """What a hat leaves of the directions."""
        return directions - hat @ (hat.T @ self.gram @ directions)

    def project(self, hat: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """P rows: W times the residuals of each column, were it the response."""
        solved = self.effects.solve(rows)
        return solved - self.effects.solve(self.values @ (hat @ (hat.T @ (self.values.T @ solved))))

    def residuals(self, hat: np.ndarray) -> np.ndarray:
        return self.project(hat, self.z)[:, 0] / self.effects.precision

    def fitted_variance(self) -> np.ndarray:
        """The posterior variance of each row's η."""
        total = self.effects.variance.copy()
        for at in self.effects.blocks(self.hat.shape[1]):
            total += np.sum(self.effects.leave(self.values @ self.hat[:, at]) ** 2, axis=1)
        return total

    def trace(self, hat: np.ndarray) -> float:
        """Of the smoother matrix, the effects included: the fit's degrees of freedom."""
        own = self.effects.precision @ self.effects.variance
        return float(own + np.vdot(hat, self._left_gram @ hat))

    @cached_property
    def _left_gram(self) -> np.ndarray:
        """The weighted cross-products of what the effects leave of the columns."""
        effects, result = self.effects, np.empty(self.gram.shape)
        for at in effects.blocks(len(result)):
            result[:, at] = self.values.T @ effects.solve(effects.leave(self.values[:, at]))
        return result

    def _likeliest_penalty(self) -> float:
        if not len(self.sizes):
            return 1.0
        scores = self.curves.T @ (self.values.T @ self.effects.solve(self.z))[:, 0]
        ratios = self.sizes / (grid := self.sizes.max() * np.logspace(-10, 3, 53))[:, None]
        return grid[np.argmax(ratios / (1 + ratios) @ scores**2 - np.log1p(ratios).sum(axis=1))]
