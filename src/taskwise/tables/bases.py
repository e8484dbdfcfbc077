"""Curved features: a spline for one column, and a Gaussian kernel for many.

Both are built so that a plain ridge penalty on their coefficients is the natural one: roughness
for the spline, the kernel's norm for the RBF. Their features are orthogonal over the training
rows and come largest first, so the first few are the best basis of that size. Weights are
frequencies, and the order of the rows does not matter.

A basis is saved with its model, so it holds no training row: a kernel's centres are means of
several rows, and a spline's ends are rounded.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

# A basis is shaped on this many rows at most; more would change it very little.
_SAMPLE_SIZE = 2000
# Directions this much smaller than the largest are rounding error.
_NEGLIGIBLE = 1e-10
_ROWS_PER_CENTER = 3
_NEIGHBORS = 8  # the nearest rows, among which a centre finds its others


@dataclass(frozen=True)
class SplineBasis:
    """The curved part of a natural cubic spline in one column.

    The features are orthogonal to a constant and to the column itself, which the caller adds.
    Their mean squares sum to 1, and for ``f = transform(x) @ w``, ``||w||^2`` is proportional
    to the integral of ``f''(x)^2``. Outside the rounded training range they are level.
    """

    knots: np.ndarray  # (n_knots,)
    coefficients: np.ndarray  # (4, n_knots - 1, rank): a cubic for each interval and feature

    @classmethod
    def learn(cls, x: np.ndarray, weights: np.ndarray, *, rank: int = 10) -> Self:
        """At most ``rank`` features: fewer if ``x`` has few values, and none if it has two."""
        values, inverse = np.unique(x, return_inverse=True)
        mass = np.bincount(inverse, weights)
        knots = _place_knots(values, mass, 2 * rank + 2)
        if len(knots) < 3 or rank == 0:
            return cls(np.array([0.0, 1.0]), np.zeros((4, 1, 0)))

        knots = with_rounded_ends(knots)
        kept, mass = _thin(mass, _SAMPLE_SIZE)
        values, root = values[kept], np.sqrt(mass / mass.sum())[:, None]
        unit = (knots - knots[0]) / (knots[-1] - knots[0])
        heights = _unit_roughness_curves(unit)
        sampled = root * CubicSpline(knots, heights, bc_type="natural")(values)
        line = root * np.vander((values - knots[0]) / (knots[-1] - knots[0]), 2)
        trend = np.linalg.lstsq(line, sampled)[0]
        _, sizes, axes = np.linalg.svd(sampled - line @ trend, full_matrices=False)
        rank = min(rank, int(np.sum(sizes > _NEGLIGIBLE * np.linalg.norm(sampled))))
        heights = (heights - np.vander(unit, 2) @ trend) @ axes[:rank].T
        heights /= np.linalg.norm(sizes[:rank])
        return cls(knots, CubicSpline(knots, heights, bc_type="natural").c)

    @property
    def rank(self) -> int:
        return self.coefficients.shape[2]

    def first(self, rank: int) -> Self:
        """The same basis, cut to its ``rank`` largest features."""
        return replace(self, coefficients=self.coefficients[:, :, :rank].copy())

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Features of shape (n, rank) for values of shape (n,)."""
        x = np.clip(x, self.knots[0], self.knots[-1])
        interval = np.searchsorted(self.knots[1:-1], x, "right")
        along = np.repeat(x - self.knots[interval], self.rank).reshape(len(x), self.rank)
        features = self.coefficients[0].take(interval, axis=0)
        for coefficients in self.coefficients[1:]:
            features *= along
            features += coefficients.take(interval, axis=0)
        return features


@dataclass(frozen=True)
class RBFBasis:
    """Nyström features whose inner products approximate ``exp(-gamma ||x - x'||^2)``.

    Far from every training row, the features fall to zero.
    """

    landmarks: np.ndarray  # (n_landmarks, n_columns)
    gamma: float
    projection: np.ndarray  # (n_landmarks, rank)
    holds_rows: bool = False  # whether the landmarks are single training rows

    @classmethod
    def learn(
        cls, X: np.ndarray, weights: np.ndarray, *, rank: int = 200, gamma: float | None = None
    ) -> Self:
        """At most ``rank`` features; ``gamma`` defaults to 1 / (2 × the total variance of X)."""
        first, inverse = distinct_rows(X)
        kept, mass = _thin(np.bincount(inverse, weights), max(_SAMPLE_SIZE, 2 * rank))
        # A table of a few cells has too few triples, but each cell is itself several rows.
        is_cell = (mass >= _ROWS_PER_CENTER) & (len(first) <= _NEIGHBORS)
        points, mass = X[first[kept]], mass / mass.sum()
        if gamma is None:
            spread = float(mass @ np.sum((points - mass @ points) ** 2, axis=1))
            gamma = 0.5 / spread if len(points) > 1 else 1.0

        pivots = np.arange(len(points))
        if len(points) > rank:
            pivots = _choose_pivots(points, mass, gamma, rank)
        cells, singles = pivots[is_cell[pivots]], pivots[~is_cell[pivots]]
        landmarks = np.vstack([points[cells], _neighborhood_means(points, singles)])
        sizes, axes = np.linalg.eigh(gaussian_kernel(landmarks, landmarks, gamma))
        large = sizes > _NEGLIGIBLE * sizes[-1]
        projection = axes[:, large] / np.sqrt(sizes[large])
        features = gaussian_kernel(points, landmarks, gamma) @ projection * np.sqrt(mass)[:, None]
        axes = np.linalg.eigh(features.T @ features)[1][:, ::-1]
        return cls(landmarks, float(gamma), projection @ axes)

    @property
    def rank(self) -> int:
        return self.projection.shape[1]

    def first(self, rank: int) -> Self:
        """The same basis, cut to its ``rank`` largest features."""
        return replace(self, projection=self.projection[:, :rank].copy())

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Features of shape (n, rank) for rows of shape (n, n_columns)."""
        return gaussian_kernel(X, self.landmarks, self.gamma) @ self.projection


def round_outward(end: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """Move the end of a range away from its ``middle``, by at most a sixteenth of the distance."""
    distance = np.abs(end - middle)
    with np.errstate(divide="ignore", invalid="ignore"):
        # The tolerances keep rounding error from moving a value that is already round.
        step = np.sign(end - middle) * 2 ** np.floor(np.log2(distance / 16) + 1e-9)
        return np.where(distance > 0, np.ceil(end / step - 1e-9) * step, end)


def with_rounded_ends(knots: np.ndarray) -> np.ndarray:
    """Return sorted ``knots`` without the least and the greatest value of the training rows."""
    first, last = round_outward(knots[[0, -1]], np.median(knots))
    return np.r_[first, knots[1:-1], last]


def distinct_rows(X: np.ndarray, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """One index for each distinct row, and for each row the position of its equal among those.

    Rows of different ``groups`` are distinct. The order is by group, then by a function of the
    row's values alone.
    """
    # Sorting one projection is far cheaper than sorting by every column. It is summed column by
    # column because a matrix product may round equal rows differently.
    key = np.zeros(len(X))
    for column, factor in enumerate(np.random.default_rng(0).standard_normal((X.shape[1],))):
        key += factor * X[:, column]
    order = np.argsort(key)
    if groups is not None:
        order = order[np.argsort(groups[order], kind="stable")]
    is_new = np.r_[True, np.diff(key[order]) != 0]
    if groups is not None:
        is_new[1:] |= np.diff(groups[order]) != 0
    tied = np.flatnonzero(~is_new)
    is_new[tied] = np.any(X[order[tied]] != X[order[tied - 1]], axis=1)
    inverse = np.empty(len(X), dtype=np.intp)
    inverse[order] = np.cumsum(is_new) - 1
    return order[is_new], inverse


def _thin(mass: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices and masses of at most ``size`` items, evenly spaced through the total mass."""
    if len(mass) <= size:
        return np.arange(len(mass)), mass
    total = np.cumsum(mass)
    picks = np.searchsorted(total, (np.arange(size) + 0.5) / size * total[-1])
    kept, counts = np.unique(picks, return_counts=True)
    return kept, counts.astype(float)


def _place_knots(values: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    if len(values) > count:
        # Evenly spaced quantiles would leave each tail to a single cubic.
        levels = (1 - np.cos(np.linspace(0, np.pi, count)[1:-1])) / 2
        total = np.cumsum(mass)
        values = np.unique(values[np.r_[0, np.searchsorted(total, levels * total[-1]), -1]])
    # Values that differ only by rounding would make the spline's equations singular.
    return values[np.r_[True, np.diff(values) > 1e-9 * (values[-1] - values[0])]]


def _unit_roughness_curves(knots: np.ndarray) -> np.ndarray:
    """Heights at the knots of natural splines that are orthonormal in the integral of f''^2."""
    widths = np.diff(knots)
    # Bending across a very wide gap costs almost nothing, so without this stiffening one far
    # outlier would take the whole basis for itself.
    cost = widths * np.maximum(1.0, widths / (20 * np.median(widths))) ** 3
    roughness = _hat_products(cost)
    bends = solve_triangular(np.linalg.cholesky(roughness), np.eye(len(roughness)), lower=True).T
    slopes = np.cumsum(_hat_products(widths) @ bends, axis=0)
    slopes = np.vstack([np.zeros(len(bends)), slopes])
    # Start level in the middle of the data, so that no large line is left to cancel later.
    slopes -= slopes[len(slopes) // 2]
    return np.vstack([np.zeros(len(bends)), np.cumsum(widths[:, None] * slopes, axis=0)])


def _hat_products(widths: np.ndarray) -> np.ndarray:
    """Integrals of products of the hat functions at the inner knots."""
    beside = np.diag(widths[1:-1] / 6, k=1)
    return np.diag((widths[:-1] + widths[1:]) / 3) + beside + beside.T


def gaussian_kernel(X: np.ndarray, landmarks: np.ndarray, gamma: float) -> np.ndarray:
    """``exp(-gamma ||x - landmark||^2)``, of shape (n, n_landmarks)."""
    # Centring keeps the expanded square accurate for columns that are far from zero.
    center = landmarks.mean(axis=0)
    X, landmarks = X - center, landmarks - center
    left = np.column_stack([X, np.vecdot(X, X), np.ones(len(X))])
    right = np.vstack([-2 * landmarks.T, np.ones(len(landmarks)), np.vecdot(landmarks, landmarks)])
    exponent = left @ (-gamma * right)
    return np.exp(exponent, out=exponent)


def _neighborhood_means(points: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    """Return the mean of each pivot and its nearest points, never of the same points twice."""
    distances = cdist(points[pivots], points, "sqeuclidean")
    # Rounded, so that the units of the columns do not decide between equal distances.
    distances = (distances / (distances.max(initial=0) or 1.0)).astype(np.float32)
    size, groups = min(_ROWS_PER_CENTER, len(points)), {}
    # The bits of positive floats sort as the floats do, and the position breaks ties.
    keys = distances.view(np.int32) * np.int64(len(points)) + np.arange(len(points))
    count = min(_NEIGHBORS + 1, len(points))
    ranked = np.sort(np.partition(keys, count - 1)[:, :count]) % len(points)
    for pivot, *nearest in ranked.tolist():
        for others in combinations(nearest, size - 1):
            if (group := tuple(sorted((pivot, *others)))) not in groups:
                groups[group] = points[list(group)].mean(axis=0)
                break
    return np.reshape(list(groups.values()), (len(groups), points.shape[1]))


def _choose_pivots(points: np.ndarray, mass: np.ndarray, gamma: float, rank: int) -> np.ndarray:
    """Draw points in proportion to the kernel mass not yet explained: randomly pivoted Cholesky.

    Always taking the worst-explained row instead would spend the landmarks on outliers.
    """
    points = points - mass @ points
    lengths = np.einsum("ij,ij->i", points, points)
    factor = np.zeros((rank, len(points)))
    unexplained = np.ones(len(points))
    pivots: list[int] = []
    for step, draw in enumerate(np.random.default_rng(0).random(rank)):
        total = np.cumsum(mass * np.where(unexplained > 1e-7, unexplained, 0.0))
        if total[-1] == 0:
            break
        pivot = int(np.searchsorted(total, draw * total[-1]))
        column = np.exp(-gamma * (lengths + lengths[pivot] - 2 * (points @ points[pivot])))
        column -= factor[:step, pivot] @ factor[:step]
        factor[step] = column / np.sqrt(column[pivot])
        unexplained -= factor[step] ** 2
        pivots.append(pivot)
    return np.array(pivots)
