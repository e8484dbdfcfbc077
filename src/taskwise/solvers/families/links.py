"""Links between a mean and its linear predictor η, with the mean's moments for a Gaussian η."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, ndtri

# Integrals over η use the trapezoid rule, so many standard deviations to each side. Its error
# is negligible once the spacing is below the width of the integrand's sharpest turn.
_REACH, _MAX_HALVINGS = 6.0, 4
_CHUNK_ROWS = 4096
_MAX_NEWTON_STEPS = 60


class Link(ABC):
    """Means are for one trial or one unit of exposure."""

    @property
    def has_ratios(self) -> bool:
        """Whether exp(coefficient) is a ratio of rates or of odds."""
        return False

    @property
    def sharpness(self) -> float:
        """One over the width in η of the inverse's sharpest turn."""
        return 1.0

    @abstractmethod
    def __call__(self, mean: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def inverse(self, eta: np.ndarray) -> np.ndarray: ...

    def steepest(self, eta: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """The likely η at which the mean changes fastest."""
        return eta + 2 * sd

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Of the inverse, over η ~ N(eta, variance)."""
        result, sd = np.empty(len(eta)), np.sqrt(variance)
        for rows, nodes, mass in normal_nodes(eta, sd, sd * self.sharpness):
            result[rows] = self.inverse(nodes) @ mass
        return result

    def variance(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Likewise."""
        result, sd = np.empty(len(eta)), np.sqrt(variance)
        for rows, nodes, mass in normal_nodes(eta, sd, sd * self.sharpness):
            means = self.inverse(nodes)
            result[rows] = (means - means @ mass[:, None]) ** 2 @ mass
        return result


@dataclass(frozen=True)
class Identity(Link):
    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return eta

    def variance(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return variance


@dataclass(frozen=True)
class Log(Link):
    has_ratios = True

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, 1e-300))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        # The limit is far beyond any fit, and keeps the square of a wild trial step finite.
        return np.exp(np.minimum(np.maximum(eta, -150.0), 150.0))

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return self.inverse(eta + variance / 2)

    def variance(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return self.mean(eta, variance) ** 2 * np.expm1(np.minimum(variance, 100.0))


class Latent(Link):
    """A link whose inverse F is the distribution function of a latent error."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def latent_variance(self) -> float: ...

    @abstractmethod
    def log_cdf(self, eta: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def density(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """log F′, F″ / F′ and F‴ / F′."""

    def log_complement(self, eta: np.ndarray) -> np.ndarray:
        return self.log_cdf(-eta)

    def complement(self, eta: np.ndarray) -> np.ndarray:
        """1 − F, to full precision."""
        return self.inverse(-eta)

    def log_between(self, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """log(F(upper) − F(lower)), from the tail in which it does not cancel."""
        is_high, result = lower > -upper, np.empty(np.shape(upper))
        tails = (is_high, self.log_complement, lower, upper), (~is_high, self.log_cdf, upper, lower)
        for at, log_tail, wide, narrow in tails:
            whole = log_tail(wide[at])
            share = -np.expm1(log_tail(narrow[at]) - whole)
            result[at] = whole + np.log(np.maximum(share, 1e-300))
        return result

    def steepest(self, eta: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return np.zeros_like(eta)

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return np.minimum(super().mean(eta, variance), 1.0)


@dataclass(frozen=True)
class Logit(Latent):
    name = "logit"
    has_ratios = True
    latent_variance = np.pi**2 / 3

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, 1e-300) / np.maximum(1 - mean, 1e-16))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta)

    def log_cdf(self, eta: np.ndarray) -> np.ndarray:
        return np.minimum(eta, 0.0) - np.log1p(np.exp(-np.abs(eta)))

    def density(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        odds = np.exp(-np.abs(eta))
        second = np.copysign((1 - odds) / (1 + odds), -eta)
        return -np.abs(eta) - 2 * np.log1p(odds), second, 1.5 * second * second - 0.5


@dataclass(frozen=True)
class Probit(Latent):
    name = "probit"
    latent_variance = 1.0
    sharpness = 1.5

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return ndtri(np.clip(mean, 1e-300, 1 - 1e-16))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return ndtr(eta)

    def log_cdf(self, eta: np.ndarray) -> np.ndarray:
        return log_ndtr(eta)

    def density(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return -(eta * eta + np.log(2 * np.pi)) / 2, -eta, eta * eta - 1

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return ndtr(eta / np.sqrt(1 + variance))


@dataclass(frozen=True)
class CLogLog(Latent):
    """F = 1 − exp(−exp(η)): η is the log of a cumulative hazard."""

    name = "cloglog"
    latent_variance = np.pi**2 / 6
    sharpness = 2.0

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return np.log(-np.log1p(-np.clip(mean, 1e-300, 1 - 1e-16)))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return -np.expm1(self.log_complement(eta))

    def complement(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(self.log_complement(eta))

    def log_complement(self, eta: np.ndarray) -> np.ndarray:
        return -np.exp(np.minimum(eta, 30.0))

    def log_cdf(self, eta: np.ndarray) -> np.ndarray:
        return np.minimum(eta + 40, 0.0) + np.log(self.inverse(np.maximum(eta, -40.0)))

    def density(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hazard = -self.log_complement(eta)
        return np.minimum(eta, 30.0) - hazard, 1 - hazard, (1 - hazard) ** 2 - hazard


LINKS: dict[str, Latent] = {link.name: link for link in (Logit(), Probit(), CLogLog())}


def solve_rising(
    function: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], start: np.ndarray, tol: float
) -> np.ndarray:
    """The roots in η of a rising function, which gives its slope too, by Newton's method."""
    eta, low, high = start, np.array(-np.inf), np.array(np.inf)
    for _ in range(_MAX_NEWTON_STEPS):
        value, slope = function(eta)
        low, high = np.where(value < 0, eta, low), np.where(value > 0, eta, high)
        step = np.clip(-value / np.maximum(slope, 1e-100), -3.0, 3.0)
        step = np.clip(step, 0.9 * (low - eta), 0.9 * (high - eta))
        eta = eta + step
        if not (np.abs(step) > tol).any():
            break
    return eta


def normal_nodes(
    center: np.ndarray, sd: np.ndarray, sharpness: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Some rows, each one's nodes for an integral over N(center, sd²), and the nodes' masses.

    ``sharpness`` is the standard deviation over the width of the integrand's sharpest turn.
    """
    halvings = np.clip(np.ceil(np.log2(sharpness + 0.5)), 0, _MAX_HALVINGS)
    for each in np.unique(halvings):
        nodes = np.arange(-_REACH, _REACH + 1e-9, 0.5**each)
        mass = np.exp(-(nodes**2) / 2)
        chosen = np.flatnonzero(halvings == each)
        for start in range(0, len(chosen), _CHUNK_ROWS):
            rows = chosen[start : start + _CHUNK_ROWS]
            yield rows, center[rows, None] + sd[rows, None] * nodes, mass / mass.sum()
