"""Links between a mean and its linear predictor η, with the mean's moments for a Gaussian η."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from scipy.special import expit

# Integrals over η use the trapezoid rule, so many standard deviations to each side. Its error
# is negligible once the spacing is below the width of the integrand's sharpest turn.
_REACH, _MAX_HALVINGS = 6.0, 4
_CHUNK_ROWS = 4096


class Link(Protocol):
    """Means are for one trial or one unit of exposure."""

    has_ratios: ClassVar[bool]  # whether exp(coefficient) is a ratio of rates or of odds

    def __call__(self, mean: np.ndarray) -> np.ndarray: ...

    def inverse(self, eta: np.ndarray) -> np.ndarray: ...

    def steepest(self, eta: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """The likely η at which the mean changes fastest."""
        return eta + 2 * sd

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Of the inverse, over η ~ N(eta, variance)."""
        result, sd = np.empty(len(eta)), np.sqrt(variance)
        for rows, nodes, mass in normal_nodes(eta, sd, sd):
            result[rows] = self.inverse(nodes) @ mass
        return result

    def variance(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Likewise."""
        result, sd = np.empty(len(eta)), np.sqrt(variance)
        for rows, nodes, mass in normal_nodes(eta, sd, sd):
            means = self.inverse(nodes)
            result[rows] = (means - means @ mass[:, None]) ** 2 @ mass
        return result


@dataclass(frozen=True)
class Identity(Link):
    has_ratios = False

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


@dataclass(frozen=True)
class Logit(Link):
    has_ratios = True

    def __call__(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, 1e-300) / np.maximum(1 - mean, 1e-16))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta)

    def steepest(self, eta: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return np.zeros_like(eta)

    def mean(self, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return np.minimum(super().mean(eta, variance), 1.0)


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
