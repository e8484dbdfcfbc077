"""Shares with a beta distribution, and counts of successes whose chance is such a share.

The share has the mean μ and the shapes a = φ μ and b = φ (1 − μ). The dispersion is 1 / φ.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betainc, expit, gammaln, polygamma

from .family import Derivatives, Family, Marginal, ParameterInformation, ParameterTerms, is_count
from .links import Latent, Logit, solve_rising
from .special import beta_binomial_sum, log_gamma, log_rising

_REACH = 1e-30  # the least share, or complement of one
# A cdf that would sum more terms than this is that of a beta with the same moments.
_MOST_TERMS = 1000


@dataclass(frozen=True)
class _Shares(Family):
    """The log density is G(a) + H(b) and terms that are free of η."""

    dispersion: float = 1.0
    link: Latent = Logit()  # noqa: RUF009

    is_log_concave = False
    is_bounded = True
    has_dispersion = True

    @abstractmethod
    def _halves(
        self, y: np.ndarray, size: np.ndarray, a: np.ndarray, b: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """G and H, each with three derivatives."""

    @abstractmethod
    def _constant_slope(self, size: np.ndarray) -> np.ndarray:
        """That of the rest, in φ."""

    def _shapes(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b = self.link.inverse(eta), self.link.complement(eta)
        return np.maximum(a, _REACH) / self.dispersion, np.maximum(b, _REACH) / self.dispersion

    def _shapes_of(self, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        share = np.clip(share, _REACH, 1 - 1e-16)
        return share / self.dispersion, (1 - share) / self.dispersion

    def _rise(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slope of a in η, and its next two derivatives over that."""
        log, second, third = self.link.density(eta)
        return np.exp(log) / self.dispersion, second, third

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        (g, h), (rise, second, third) = self._halves(y, size, *self._shapes(eta)), self._rise(eta)
        score, bend = (g[1] - h[1]) * rise, (g[2] + h[2]) * rise * rise
        slope = (g[3] - h[3]) * rise * rise * rise + 3 * bend * second + score * third
        return Derivatives(g[0] + h[0], score, -bend - score * second, -slope)

    def parameter_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> ParameterTerms:
        (a, b), (rise, second, _) = self._shapes(eta), self._rise(eta)
        g, h = self._halves(y, size, a, b)
        slope = a * g[1] + b * h[1] + self._constant_slope(size) / self.dispersion
        score = (g[1] - h[1] + a * g[2] - b * h[2]) * rise
        bend = (2 * (g[2] + h[2]) + a * g[3] + b * h[3]) * rise * rise + score * second
        return ParameterTerms(-slope[None], -score[None], bend[None])

    def working_precision(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        g, h = self._halves(y, size, *self._shapes(eta))
        return -(g[2] + h[2]) * self._rise(eta)[0] ** 2

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        def half(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return np.add(*self._halves(y, size, a, b))[0]

        def shapes(odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return expit(odds) / self.dispersion, expit(-odds) / self.dispersion

        def fall(odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            a, b = shapes(odds)
            g, h = self._halves(inside, size, a, b)
            return h[1] - g[1], -(g[2] + h[2]) * a * b * self.dispersion

        # The best mean for a row is not y itself. At either end of a count it is that end.
        inside = np.clip(y, 0.5, size - 0.5) if self.is_discrete else y
        start = Logit()((inside / size + self.dispersion / 2) / (1 + self.dispersion))
        best = np.where(y <= 0, -70.0, np.where(y >= size, 70.0, solve_rising(fall, start, 1e-4)))
        return 2 * np.maximum(half(*shapes(best)) - half(*self._shapes_of(mean / size)), 0.0)

    def guess(self, marginal: Marginal) -> Self:
        correlation = marginal.variance / (marginal.mean * (1 - marginal.mean)) / 2
        return self.with_dispersion(float(np.clip(correlation, 1e-6, 0.5)))


@dataclass(frozen=True)
class Beta(_Shares):
    name = "beta"
    size_role = None
    is_discrete = False
    requirement = "shares strictly between 0 and 1"

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return (y > 0) & (y < 1)

    def _halves(
        self, y: np.ndarray, size: np.ndarray, a: np.ndarray, b: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def half(shape: np.ndarray, log: np.ndarray) -> np.ndarray:
            shape, log = np.broadcast_arrays(shape, log)
            terms = -log_gamma(shape)
            terms[0] += shape * log
            terms[1] += log
            return terms

        return half(a, np.log(y)), half(b, np.log1p(-y))

    def _constant_slope(self, size: np.ndarray) -> np.ndarray:
        return log_gamma(np.array(1 / self.dispersion))[1]

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return gammaln(1 / self.dispersion) - np.log(y) - np.log1p(-y)

    def parameter_information(
        self,
        y: np.ndarray,
        size: np.ndarray,
        eta: np.ndarray,
        weight: np.ndarray,
        terms: ParameterTerms,
    ) -> ParameterInformation:
        (a, b), total = self._shapes(eta), 1 / self.dispersion
        first, second = log_gamma(a)[2], log_gamma(b)[2]
        rest = total**2 * (first * second / (first + second) - polygamma(1, total))
        alias = (b * second - a * first) / (first + second) / np.maximum(self._rise(eta)[0], 1e-300)
        return ParameterInformation(np.full((1, 1), weight @ rest), alias[None])

    def expected_precision(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.working_precision(np.array(0.5), size, eta)

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean) * self.dispersion / (1 + self.dispersion)

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return betainc(*self._shapes_of(mean), np.clip(y, 0.0, 1.0))

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.clip(rng.beta(*self._shapes_of(mean)), 1e-300, 1 - 1e-16)

    def latent_variance(self, mean: float) -> float:
        """The variance of logit y, in units of the link's own distribution."""
        of_logit = polygamma(1, self._shapes_of(np.array(mean))).sum()
        return float(of_logit * self.link.latent_variance / Logit().latent_variance)


@dataclass(frozen=True)
class BetaBinomial(_Shares):
    name = "beta_binomial"
    size_role = "trials"
    is_discrete = True
    requirement = "whole numbers from 0 to the number of trials"

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return is_count(y) & (y <= size)

    def _halves(
        self, y: np.ndarray, size: np.ndarray, a: np.ndarray, b: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return log_rising(a, y), log_rising(b, size - y)

    def _constant_slope(self, size: np.ndarray) -> np.ndarray:
        return -log_rising(np.array(1 / self.dispersion), size)[1]

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        ways = gammaln(size + 1) - gammaln(y + 1) - gammaln(size - y + 1)
        return ways - log_rising(np.array(1 / self.dispersion), size)[0]

    def expected_precision(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """That of the count as a linear statistic, which is a little less than Fisher's."""
        (a, b), rise = self._shapes(eta), self._rise(eta)[0]
        return size * rise * rise / (a * b * self._inflation(size))

    def _inflation(self, size: np.ndarray) -> np.ndarray:
        return (1 + size * self.dispersion) / (1 + self.dispersion)

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean / size) * self._inflation(size)

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        y, size, a, b = np.broadcast_arrays(np.floor(y), size, *self._shapes_of(mean / size))
        result, n_above = np.array(y >= size, dtype=float), size - y - 1
        low = (y >= 0) & (y <= np.minimum(n_above, _MOST_TERMS))
        high = (n_above >= 0) & (n_above < np.minimum(y, _MOST_TERMS + 1))
        wide = np.minimum(y, n_above) > _MOST_TERMS
        result[low] = beta_binomial_sum(y[low], size[low], a[low], b[low])
        result[high] = 1 - beta_binomial_sum(n_above[high], size[high], b[high], a[high])
        scale = (size[wide] / self._inflation(size[wide]) - 1) * self.dispersion
        result[wide] = betainc(a[wide] * scale, b[wide] * scale, (y[wide] + 0.5) / size[wide])
        return result

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(size.astype(int), rng.beta(*self._shapes_of(mean / size))) * 1.0

    def latent_variance(self, mean: float) -> float:
        return self.link.latent_variance
