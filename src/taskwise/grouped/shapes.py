"""Two departures from a smooth curve of a column as it stands: a warped axis, and a rough curve."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from ..tables.bases import SplineBasis, with_rounded_ends

# A column is warped if the result correlates with it less than this. A normal one gives 0.994.
_SKEWED = 0.99
_WARP_KNOTS = 7


def learn_warp(x: np.ndarray, weights: np.ndarray) -> SplineBasis | None:
    """What to add to a skewed, standardised column to bring it half way to its ranks.

    Doses, times since a dose, incomes and populations have most of their rows, and most of
    their detail, at one end. A kernel or curve of one width would blur that end. An evenly
    spread column needs no warp, and gets None.
    """
    values, mass = _distribution(x, weights)
    if len(values) < 5:
        return None
    at = _quantile_positions(mass, _WARP_KNOTS)
    ranks = np.sqrt(12) * (np.cumsum(mass) - mass / 2 - 0.5)
    if len(at) < 3 or np.diff(values[at]).min() < 1e-9 * np.ptp(values):
        return None
    shift = PchipInterpolator(knots := with_rounded_ends(values[at]), ranks[at])
    (own, cross), (_, warped) = np.cov(values, values + shift(values), aweights=mass, ddof=0)
    if cross > _SKEWED * np.sqrt(own * warped):
        return None
    return SplineBasis(knots, shift.c[:, :, None])


def learn_rough_curve(x: np.ndarray, weights: np.ndarray, rank: int) -> SplineBasis:
    """The largest components of a random walk along a column, with mean squares that sum to 1.

    A spline's prior suits growth. This one suits a series of shocks, such as a yearly rate.
    """
    values, mass = _distribution(x, weights)
    knots = (
        values[_quantile_positions(mass, 2 * rank + 2)] if len(values) > 2 * rank + 2 else values
    )
    gaps = np.diff(knots := with_rounded_ends(knots))
    heights = np.tri(len(knots), len(gaps), -1) * np.sqrt(gaps)
    at_knots = np.bincount(np.searchsorted(knots[1:] - gaps / 2, values), mass, len(knots))
    heights -= at_knots @ heights
    _, sizes, axes = np.linalg.svd(np.sqrt(at_knots)[:, None] * heights, full_matrices=False)
    heights = heights @ axes[:rank].T / np.linalg.norm(sizes[:rank])
    slopes = np.diff(heights, axis=0) / gaps[:, None]
    return SplineBasis(knots, np.array([0 * slopes, 0 * slopes, slopes, heights[:-1]]))


def _distribution(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, inverse = np.unique(x, return_inverse=True)
    return values, np.bincount(inverse, weights) / weights.sum()


def _quantile_positions(mass: np.ndarray, count: int) -> np.ndarray:
    """Both ends and evenly spaced quantiles. The offset keeps rounding from deciding a tie."""
    inner = np.searchsorted(np.cumsum(mass), np.linspace(0, 1, count)[1:-1] - 1e-9)
    return np.unique(np.r_[0, inner, len(mass) - 1])
