"""The distribution of a new outcome when its η is known only as a Gaussian."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from .protocol import Likelihood

# Integrals over η use the trapezoid rule, so many standard deviations to each side. Its error
# is negligible once the spacing is below the width of the integrand's sharpest turn.
_REACH, _MAX_HALVINGS = 6.0, 4
_CHUNK_ROWS = 4096
_RELATIVE_TOL = 1e-7


@dataclass(frozen=True, eq=False)
class Predictive:
    """One distribution for each row: the likelihood averaged over η ~ N(eta, eta_variance)."""

    likelihood: Likelihood
    eta: np.ndarray
    eta_variance: np.ndarray
    size: np.ndarray

    def mean(self) -> np.ndarray:
        if self.likelihood.link == "identity":
            return self.eta
        if self.likelihood.link == "log":
            return self.likelihood.mean(self.size, self.eta + self.eta_variance / 2)
        result = np.empty(len(self.eta))
        for rows, means, mass in self._nodes(np.sqrt(self.eta_variance)):
            result[rows] = np.minimum(means @ mass, self.size[rows])
        return result

    def mean_variance(self) -> np.ndarray:
        """Of the row's mean, without the noise about it."""
        if self.likelihood.link == "identity":
            return self.eta_variance
        if self.likelihood.link == "log":
            return self.mean() ** 2 * np.expm1(np.minimum(self.eta_variance, 100.0))
        result = np.empty(len(self.eta))
        for rows, means, mass in self._nodes(np.sqrt(self.eta_variance)):
            result[rows] = (means - means @ mass[:, None]) ** 2 @ mass
        return result

    def variance(self) -> np.ndarray:
        mean, between = self.mean(), self.mean_variance()
        # Two points with the mean's moments average any variance that is quadratic in it.
        low, high = (self.likelihood.variance(self.size, mean + s * between**0.5) for s in (-1, 1))
        return (low + high) / 2 + between

    def cdf(self, y: np.ndarray) -> np.ndarray:
        result = np.empty(len(self.eta))
        for rows, means, mass in self._nodes(self._sharpness()):
            result[rows] = self.likelihood.cdf(y[rows, None], self.size[rows, None], means) @ mass
        return result

    def mean_quantile(self, level: float) -> np.ndarray:
        """Of the row's mean, without the noise about it."""
        return self.likelihood.mean(self.size, self.eta + ndtri(level) * np.sqrt(self.eta_variance))

    def quantile(self, level: float) -> np.ndarray:
        """The least y whose ``cdf`` reaches ``level``."""
        family, mean, sd = self.likelihood, self.mean(), np.sqrt(self.variance())
        if family.link == "identity":
            return mean + ndtri(level) * sd
        # Cantelli's inequality brackets the quantile of any distribution.
        odds = np.sqrt(level / (1 - level))
        lower, upper = np.maximum(mean - sd / odds, 1e-30 * mean), mean + sd * odds
        if family.is_discrete:
            lower, upper = np.ceil(lower - 1e-9) - 1, np.ceil(upper)
        for rows, means, mass in self._nodes(self._sharpness()):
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

    def _sharpness(self) -> np.ndarray:
        """The standard deviation of η, over the change in η that one outcome can detect."""
        sd = np.sqrt(self.eta_variance)
        sharpest = 0.0 * sd if self.likelihood.link == "logit" else self.eta + 2 * sd
        mean = self.likelihood.mean(self.size, sharpest)
        precision = self.likelihood.derivatives(mean, self.size, sharpest).precision
        return sd * np.sqrt(np.maximum(precision, 1.0))

    def _nodes(self, sharpness: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some rows, their means at each node, and the nodes' masses."""
        halvings = np.clip(np.ceil(np.log2(sharpness + 0.5)), 0, _MAX_HALVINGS)
        for each in np.unique(halvings):
            nodes = np.arange(-_REACH, _REACH + 1e-9, 0.5**each)
            mass = np.exp(-(nodes**2) / 2)
            chosen = np.flatnonzero(halvings == each)
            for start in range(0, len(chosen), _CHUNK_ROWS):
                rows = chosen[start : start + _CHUNK_ROWS]
                eta = self.eta[rows, None] + np.sqrt(self.eta_variance[rows, None]) * nodes
                yield rows, self.likelihood.mean(self.size[rows, None], eta), mass / mass.sum()
