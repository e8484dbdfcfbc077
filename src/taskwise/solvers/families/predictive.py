"""The distribution of a new outcome when its η is known only as a Gaussian."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from .family import Family
from .links import normal_nodes

_RELATIVE_TOL = 1e-7


@dataclass(frozen=True, eq=False)
class Predictive:
    """One distribution for each row: the family averaged over η ~ N(eta, eta_variance)."""

    family: Family
    eta: np.ndarray
    eta_variance: np.ndarray
    size: np.ndarray

    def mean(self) -> np.ndarray:
        return self.family.exposure(self.size) * self.family.link.mean(self.eta, self.eta_variance)

    def mean_variance(self) -> np.ndarray:
        """Of the row's mean, without the noise about it."""
        unit = self.family.link.variance(self.eta, self.eta_variance)
        return self.family.exposure(self.size) ** 2 * unit

    def variance(self) -> np.ndarray:
        mean, between = self.mean(), self.mean_variance()
        # Two points with the mean's moments average any variance that is quadratic in it.
        low, high = (self.family.variance(self.size, mean + s * between**0.5) for s in (-1, 1))
        return (low + high) / 2 + between

    def cdf(self, y: np.ndarray) -> np.ndarray:
        result = np.empty(len(self.eta))
        for rows, means, mass in self._nodes():
            result[rows] = self.family.cdf(y[rows, None], self.size[rows, None], means) @ mass
        return result

    def mean_quantile(self, level: float) -> np.ndarray:
        """Of the row's mean, without the noise about it."""
        return self.family.mean(self.size, self.eta + ndtri(level) * np.sqrt(self.eta_variance))

    def quantile(self, level: float) -> np.ndarray:
        """The least y whose ``cdf`` reaches ``level``."""
        family, mean, sd = self.family, self.mean(), np.sqrt(self.variance())
        if family.is_gaussian:
            return mean + ndtri(level) * sd
        # Cantelli's inequality brackets the quantile of any distribution.
        odds = np.sqrt(level / (1 - level))
        lower, upper = np.maximum(mean - sd / odds, 1e-30 * mean), mean + sd * odds
        if family.is_discrete:
            lower, upper = np.ceil(lower - 1e-9) - 1, np.ceil(upper)
        else:  # an amount of extreme skew has quantiles far nearer to zero still
            lower[self.cdf(lower) >= level] = 1e-300
        for rows, means, mass in self._nodes():
            while len(rows):
                low, high = lower[rows], upper[rows]
                if family.is_discrete:
                    middle = np.maximum(np.floor(np.sqrt((low + 2) * (high + 2)) - 2), low + 1)
                else:
                    middle = np.sqrt(low) * np.sqrt(high)
                below = family.cdf(middle[:, None], self.size[rows, None], means) @ mass < level
                lower[rows[below]], upper[rows[~below]] = middle[below], middle[~below]
                gap = upper[rows] - lower[rows]
                is_open = gap > np.maximum(_RELATIVE_TOL * upper[rows], family.is_discrete)
                rows, means = rows[is_open], means[is_open]
        return upper

    def _nodes(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some rows, their means at each node, and the nodes' masses.

        The nodes are closer than the change in η that one outcome can detect.
        """
        family, sd = self.family, np.sqrt(self.eta_variance)
        steepest = family.link.steepest(self.eta, sd)
        precision = family.expected_precision(self.size, steepest)
        for rows, eta, mass in normal_nodes(self.eta, sd, sd * np.sqrt(np.maximum(precision, 1.0))):
            yield rows, family.mean(self.size[rows, None], eta), mass
