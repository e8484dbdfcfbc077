"""Ordered classes y = 0, …, K − 1, by a cumulative link: P(y > j) = F(η − τ_j).

η has an intercept, so τ_0 is 0, and the shape is the K − 2 gaps between the thresholds. A row's
size is K − 1, as though it were a count of the thresholds that it passes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .family import Derivatives, Family, ParameterInformation, ParameterTerms, is_count
from .links import Latent, Link, Logit, normal_nodes, solve_rising


@dataclass(frozen=True, eq=False)
class Cumulative(Link):
    """The mean is the share of the thresholds that a row passes."""

    latent: Latent
    thresholds: np.ndarray

    @property
    def has_ratios(self) -> bool:
        return self.latent.has_ratios

    @property
    def sharpness(self) -> float:
        return self.latent.sharpness

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        def excess(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            slope = sum(np.exp(self.latent.density(eta - each)[0]) for each in self.thresholds)
            share = np.clip(self.inverse(eta), 1e-300, 1 - 1e-16)
            return Logit()(share) - odds, slope / len(self.thresholds) / (share * (1 - share))

        mean = np.clip(mean, 1e-12, 1 - 1e-12)
        odds, middle = Logit()(mean), (np.arange(len(self.thresholds)) + 0.5) / len(self.thresholds)
        start = np.interp(mean, middle, self.thresholds) + self.latent(mean)
        return solve_rising(excess, start, 1e-8)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        passed = sum(self.latent.inverse(eta - each) for each in self.thresholds)
        return np.divide(passed, len(self.thresholds))


class _Ends(NamedTuple):
    """A class lies between two ends, each a threshold less η."""

    log_chance: np.ndarray
    # (3, …): the derivatives of P(y ≤ j) in that end, over the chance of the class.
    upper: np.ndarray
    lower: np.ndarray


@dataclass(frozen=True)
class Ordinal(Family):
    shape: tuple[float, ...] = ()
    latent: Latent = Logit()  # noqa: RUF009
    dispersion: float = 1.0

    name = "ordinal"
    size_role = None
    is_discrete = True
    is_bounded = True
    has_dispersion = False
    has_quadratic_variance = False
    requirement = "ordered classes"

    @classmethod
    def of_counts(cls, counts: np.ndarray, latent: Latent) -> Self:
        """With the thresholds that give the classes these shares."""
        thresholds = -latent(1 - np.cumsum(counts)[:-1] / counts.sum())
        return cls(tuple(np.diff(thresholds).tolist()), latent)

    @cached_property
    def thresholds(self) -> np.ndarray:
        return np.cumsum([0.0, *self.shape])

    @property
    def link(self) -> Link:
        return Cumulative(self.latent, self.thresholds)

    @property
    def default_size(self) -> float:
        return float(len(self.thresholds))

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return is_count(y) & (y <= size)

    def _limits(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """η less the threshold below the class, and less that above it."""
        padded, at = np.r_[-np.inf, self.thresholds, np.inf], np.rint(y).astype(int)
        return eta - padded[at], eta - padded[at + 1]

    def kernel(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.latent.log_between(*self._limits(y, eta))

    def _ends(self, y: np.ndarray, eta: np.ndarray) -> _Ends:
        limits, ends = self._limits(y, eta), []
        log_chance = self.latent.log_between(*limits)
        for limit in limits[::-1]:
            is_finite = np.isfinite(limit)
            log, second, third = self.latent.density(np.where(is_finite, limit, 0.0))
            ratio = np.exp(np.minimum(log - log_chance, 100.0)) * is_finite
            ends.append(np.array([ratio, -ratio * second, ratio * third]))
        return _Ends(log_chance, *ends)

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        log_chance, upper, lower = self._ends(y, eta)
        first, second, third = upper - lower
        precision = np.maximum(first * first - second, 0.0)
        return Derivatives(log_chance, -first, precision, third + first * (2 * precision - second))

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return np.zeros(np.shape(y))

    def _by_gap(self, y: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """From the slopes in a row's two ends to those in each log gap, which moves all above."""
        slopes = [gap * ((y > j) * upper + (y > j + 1) * lower) for j, gap in enumerate(self.shape)]
        return np.reshape(slopes, (len(slopes), *upper.shape))

    def parameter_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> ParameterTerms:
        _, upper, lower = self._ends(y, eta)
        first, second, _ = upper - lower

        def slopes(end: np.ndarray) -> tuple[np.ndarray, ...]:
            cross = end[1] - end[0] * first
            return end[0], -cross, 2 * first * cross - end[2] + end[0] * second

        each = zip(slopes(upper), slopes(-lower), strict=True)
        return ParameterTerms(*(self._by_gap(y, *pair) for pair in each))

    def parameter_information(
        self,
        y: np.ndarray,
        size: np.ndarray,
        eta: np.ndarray,
        weight: np.ndarray,
        terms: ParameterTerms,
    ) -> ParameterInformation:
        """The observed information. Beyond what η can take up, a row tells of its own gap alone."""
        _, upper, lower = self._ends(y, eta)
        first, second, _ = upper - lower
        cross = upper[1] - upper[0] * first
        alias = cross / np.maximum(first * first - second, 1e-12)
        rest = np.maximum(upper[0] ** 2 - upper[1] - alias * cross, 0.0)
        rest = np.bincount(y.astype(int), weight * rest, len(self.shape) + 2)[1:-1]
        return ParameterInformation(
            np.diag(rest * np.square(self.shape)), self._by_gap(y, alias, -1 - alias)
        )

    def expected_precision(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        each = (self._ends(np.array(y), eta) for y in range(len(self.thresholds) + 1))
        return np.sum([np.exp(log) * (upper[0] - lower[0]) ** 2 for log, upper, lower in each], 0)

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        def fall(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            _, score, precision, _ = self.derivatives(middle, size, eta)
            return -score, precision

        middle = np.arange(1, len(self.thresholds))
        best = solve_rising(fall, (self.thresholds[1:] + self.thresholds[:-1]) / 2, 1e-6)
        most = np.r_[0.0, self.kernel(middle, size, best), 0.0][np.rint(y).astype(int)]
        return 2 * np.maximum(most - self.kernel(y, size, self.predictor(size, mean)), 0.0)

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        eta, passed = self.predictor(size, mean), self.latent.inverse
        square = sum((2 * j + 1) * passed(eta - each) for j, each in enumerate(self.thresholds))
        return np.maximum(square - mean**2, 0.0)

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        at = np.clip(np.floor(y), 0, len(self.shape)).astype(int)
        below = self.latent.complement(self.predictor(size, mean) - self.thresholds[at])
        return np.where(y < 0, 0.0, np.where(y >= len(self.thresholds), 1.0, below))

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        latent = self.predictor(size, mean) - self.latent(rng.random(np.shape(mean)))
        return np.searchsorted(self.thresholds, latent) * 1.0

    def latent_variance(self, mean: float) -> float:
        return self.latent.latent_variance

    def probabilities(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Shape (n, K): of each class, averaged over η ~ N(eta, variance)."""
        result, sd = np.empty((len(eta), len(self.thresholds) + 1)), np.sqrt(variance)
        for rows, nodes, mass in normal_nodes(eta, sd, sd * self.latent.sharpness):
            for y in range(result.shape[1]):
                result[rows, y] = np.exp(self.kernel(np.array(y), sd, nodes)) @ mass
        return result / result.sum(axis=1, keepdims=True)
