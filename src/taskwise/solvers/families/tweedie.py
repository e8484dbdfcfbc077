"""A Poisson number of gamma amounts: exactly 0, or positive, with the variance φ μᵖ for 1 < p < 2.

The mean is μ = size × exp(η), and the shape is logit(p − 1). The dispersion is φ for amounts in
multiples of ``unit``, a typical one, so that it barely moves with p.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, gammainc, gammaln

from .family import Constant, Derivatives, Family, Marginal, ParameterInformation, ParameterTerms
from .links import Log
from .special import tweedie_series

_REACH = 6.5  # standard deviations of the number of amounts, over which the cdf sums


@dataclass(frozen=True)
class Tweedie(Family):
    dispersion: float = 1.0
    shape: tuple[float, ...] = (0.0,)
    unit: float = 1.0

    name = "tweedie"
    link = Log()
    size_role = "exposure"
    is_discrete = False
    has_zeros = True
    has_dispersion = True
    has_quadratic_variance = False
    requirement = "amounts of 0 or more"
    least = (-np.inf, 1e-7)

    @property
    def power(self) -> float:
        return 1 + self._excess[0]

    @property
    def _excess(self) -> tuple[float, float]:
        """p − 1 and 2 − p."""
        return float(expit(self.shape[0])), float(expit(-self.shape[0]))

    def reported(self, scale: float) -> dict[str, float]:
        return {"power": self.power, "dispersion": self.dispersion * self.unit ** self._excess[1]}

    def describe(self, scale: float) -> list[str]:
        note = "Power: {power:.4g}. Dispersion: {dispersion:.4g}.".format(**self.reported(scale))
        counts = " At that power amounts are multiples of one unit, so use a family for counts."
        return [note + counts * (self.power < 1.005)]

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return y >= 0

    def _parts(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, ...]:
        """log μ, and the two terms whose difference is the score."""
        log = np.clip(eta + np.log(size / self.unit), -150.0, 150.0)
        falling = np.exp(-self._excess[0] * log) / self.dispersion
        return log, y / self.unit * falling, np.exp(log) * falling

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        (u, v), (_, a, b) = self._excess, self._parts(y, size, eta)
        return Derivatives(-a / u - b / v, a - b, u * a + v * b, v * v * b - u * u * a)

    def _series(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For positive amounts; also the second derivative of its z in the shape."""
        u, v = self._excess
        alpha, log = v / u, np.log(y / (self.unit * u * self.dispersion))
        z = alpha * log - np.log(self.dispersion * v)
        series = tweedie_series(z, u - alpha * (log + v), alpha)
        series[0] -= np.log(y)
        return series, alpha * (log + 2 * v + u * v) + u * v

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        result = np.zeros(np.shape(y))
        result[y > 0] = self._series(y[y > 0])[0][0]
        return result

    def constant_sums(self, y: np.ndarray, size: np.ndarray, weight: np.ndarray) -> Constant:
        (series, bend), weight, (u, v) = self._series(y[y > 0]), weight[y > 0], self._excess
        value, count, slope, variance, covariance, spread = series @ weight
        cross = (v * count - covariance) / u
        hessian = [[spread + weight @ (series[1] * bend), cross], [cross, variance / u**2]]
        return Constant(float(value), np.array([slope, -count / u]), -np.array(hessian))

    def parameter_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> ParameterTerms:
        (u, v), (log, a, b) = self._excess, self._parts(y, size, eta)
        fall, score, precision = u * v * log, a - b, u * a + v * b
        return ParameterTerms(
            np.array([a / u * (fall + v) + b / v * (fall - u), a / u + b / v]),
            np.array([-fall * score, -score]),
            np.array([u * v * score - fall * precision, -precision]),
        )

    def parameter_information(
        self,
        y: np.ndarray,
        size: np.ndarray,
        eta: np.ndarray,
        weight: np.ndarray,
        terms: ParameterTerms,
    ) -> ParameterInformation:
        """With that of the series, this is the observed information."""
        (u, v), (log, a, b) = self._excess, self._parts(y, size, eta)
        fall = u * v * log
        bend = u * v - fall * (v - u)
        own = weight @ (a / u * ((fall + v) ** 2 + bend) + b / v * ((fall - u) ** 2 + bend))
        cross, of_dispersion = terms.log_density @ weight
        return ParameterInformation(np.array([[own, cross], [cross, of_dispersion]]))

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        (u, v), mean = self._excess, np.maximum(mean, 1e-300)
        return 2 * np.maximum(y * mean**-u / u + mean**v / v - y**v / (u * v), 0.0)

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return self.dispersion * self.unit**2 * (mean / self.unit) ** self.power

    def _compound(self, mean: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """The mean number of amounts, and each one's gamma shape and scale."""
        (u, v), mean = self._excess, np.maximum(mean, 1e-300)
        rate = (mean / self.unit) ** v / (self.dispersion * v)
        return rate, v / u, mean / rate * u / v

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        y, mean = np.broadcast_arrays(y, mean)
        rate, alpha, scale = self._compound(mean.ravel())
        result, scaled = np.exp(-rate) * (y.ravel() >= 0), y.ravel() / scale
        stride = np.maximum(np.floor(np.sqrt(rate / (1 + alpha)) / 1.5), 1.0)
        count = np.maximum(np.floor(rate - _REACH * np.sqrt(rate)), 1.0)
        at = np.flatnonzero(scaled > 0)
        while len(at):
            n, mean_count = count[at], rate[at]
            mass = stride[at] * np.exp(n * np.log(mean_count) - mean_count - gammaln(n + 1))
            below = gammainc(n * alpha, scaled[at])
            result[at] += mass * below
            count[at] += stride[at]
            at = at[np.where(n < mean_count, 1.0, mass) * below > 1e-10]
        return np.minimum(result, 1.0).reshape(y.shape)

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rate, alpha, scale = self._compound(mean)
        return rng.gamma(alpha * rng.poisson(rate), scale)

    def latent_variance(self, mean: float) -> float:
        return float(np.log1p(self.variance(np.ones(()), np.array(mean)) / mean**2))  # lognormal

    def guess(self, marginal: Marginal) -> Self:
        """At p = 1.5, the chance of a zero is exp(−2 / dispersion)."""
        dispersion = -2 / np.log(marginal.zeros) if marginal.zeros else marginal.spread
        return replace(self, dispersion=float(dispersion), shape=(0.0,), unit=marginal.mean)
