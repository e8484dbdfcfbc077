"""The distribution of a new outcome when its η is known only as a Gaussian."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from .family import Family
from .links import normal_nodes

_TOL, _MAX_STEPS = 1e-7, 120


@dataclass(frozen=True, eq=False)
class Predictive:
    """One distribution for each row: the family averaged over η ~ N(eta, eta_variance)."""

    family: Family
    eta: np.ndarray
    eta_variance: np.ndarray
    size: np.ndarray

    def mean(self) -> np.ndarray:
        if not self.family.mean_follows_link:
            return self._average(lambda family, rows, means: means)
        return self.family.exposure(self.size) * self.family.link.mean(self.eta, self.eta_variance)

    def mean_variance(self) -> np.ndarray:
        """Of the row's mean, without the noise about it."""
        if not self.family.mean_follows_link:
            mean = self.mean()
            return self._average(lambda family, rows, means: (means - mean[rows, None]) ** 2)
        unit = self.family.link.variance(self.eta, self.eta_variance)
        return self.family.exposure(self.size) ** 2 * unit

    def variance(self) -> np.ndarray:
        between, size = self.mean_variance(), self.size[:, None]
        if not self.family.has_quadratic_variance:
            return between + self._average(lambda own, rows, means: own.variance(size[rows], means))
        # Two points with the mean's moments average any variance that is quadratic in it.
        mean = self.mean()
        low, high = (self.family.variance(self.size, mean + s * between**0.5) for s in (-1, 1))
        return (low + high) / 2 + between

    def cdf(self, y: np.ndarray) -> np.ndarray:
        y, size = y[:, None], self.size[:, None]
        return self._average(lambda family, rows, means: family.cdf(y[rows], size[rows], means))

    def mean_quantile(self, level: float) -> np.ndarray:
        """Of the row's mean, without the noise about it."""
        return self.family.mean(self.size, self.eta + ndtri(level) * np.sqrt(self.eta_variance))

    def quantile(self, level: float) -> np.ndarray:
        """The least y whose ``cdf`` reaches ``level``."""
        family, mean, sd = self.family, self.mean(), np.sqrt(self.variance())
        if family.is_gaussian:
            return mean + ndtri(level) * sd
        if family.is_location:  # and symmetric, with a variance that may be infinite
            reach = np.sqrt(self.eta_variance + 1 / family.expected_precision(self.size, mean))
            reach *= 1 + 2 * abs(ndtri(level))
            while (is_short := self.cdf(mean + reach) < max(level, 1 - level)).any():
                reach[is_short] *= 4
            return self._on_grid(level, mean - reach, mean + reach, _TOL * reach, np.positive)
        # Cantelli's inequality brackets the quantile of any distribution.
        odds = np.sqrt(level / (1 - level))
        lower, upper = np.maximum(mean - sd / odds, 1e-30 * mean), mean + sd * odds
        if family.is_discrete:
            first = np.ceil(lower - 1e-9) - 1
            return first + self._search(level, np.ceil(upper) - first, lambda at, i: first[at] + i)
        # An amount of extreme skew has quantiles far nearer to zero still.
        lower[self.cdf(lower) >= level] = 1e-300
        upper = np.minimum(upper, self.size) if family.is_bounded else upper
        is_zero = family.has_zeros and self.cdf(0 * mean) >= level
        ends = np.log([lower, np.where(is_zero, lower, upper)])
        return np.where(is_zero, 0.0, self._on_grid(level, ends[0], ends[1], _TOL, np.exp))

    def _on_grid(
        self, level: float, low: np.ndarray, high: np.ndarray, tol: ArrayLike, outcome: np.ufunc
    ) -> np.ndarray:
        """Among the ``outcome`` of points that halve the bracket until they are within ``tol``."""
        steps = 2 ** np.ceil(np.log2(np.maximum((high - low) / tol, 1.0)))
        width = (high - low) / steps
        found = self._search(level, steps, lambda at, i: outcome(low[at] + i * width[at]))
        return outcome(low + found * width)

    def _search(
        self,
        level: float,
        steps: np.ndarray,
        outcome: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """The least of 1, …, ``steps`` at whose ``outcome``, for some rows, the cdf reaches level.

        The normal score of the cdf is nearly linear, so secants lead, with bisection as a guard.
        """
        lower, upper, point = 0 * steps, steps.copy(), np.floor(0.7 * steps)
        last, last_score = np.full((2, len(steps)), np.nan)
        for rows, means, mass in self._nodes():
            for step in range(_MAX_STEPS):
                is_open = upper[rows] - lower[rows] > 1
                if not len(rows := rows[is_open]):
                    break
                means, here = means[is_open], np.clip(point[rows], lower[rows] + 1, upper[rows] - 1)
                chance = np.minimum(self._cdf_at(rows, outcome(rows, here), means) @ mass, 1.0)
                low = lower[rows] = np.where(chance < level, here, lower[rows])
                high = upper[rows] = np.where(chance < level, upper[rows], here)
                score = ndtri(chance) - ndtri(level)
                with np.errstate(all="ignore"):
                    slope = (score - last_score[rows]) / (here - last[rows])
                    secant = here - score / slope
                is_sound = (low <= secant) & (secant <= high) & np.isfinite(slope)
                is_sound &= step < 8 or step % 2 == 0
                point[rows] = np.ceil(np.where(is_sound, secant, (low + high) / 2))
                last[rows], last_score[rows] = here, score
        return upper

    def _cdf_at(self, rows: np.ndarray, y: np.ndarray, means: np.ndarray) -> np.ndarray:
        return self.family.take((rows, None)).cdf(y[:, None], self.size[rows, None], means)

    def _average(self, value: Callable[[Family, np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Of a ``value`` of some rows' family, those rows, and their means at each node."""
        result = np.empty(len(self.eta))
        for rows, means, mass in self._nodes():
            result[rows] = value(self.family.take((rows, None)), rows, means) @ mass
        return result

    def _nodes(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some rows, their means at each node, and the nodes' masses.

        The nodes are closer than the change in η that one outcome can detect.
        """
        family, sd = self.family, np.sqrt(self.eta_variance)
        steepest = family.link.steepest(self.eta, sd)
        precision = family.expected_precision(self.size, steepest)
        for rows, eta, mass in normal_nodes(self.eta, sd, sd * np.sqrt(np.maximum(precision, 1.0))):
            yield rows, family.take((rows, None)).mean(self.size[rows, None], eta), mass
