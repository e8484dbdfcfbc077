"""y successes in ``size`` trials, each with the log odds η."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, gammaln, rel_entr

from .family import Derivatives, Family, is_count
from .links import Logit


@dataclass(frozen=True)
class Binomial(Family):
    dispersion: float = 1.0

    name = "binomial"
    link = Logit()
    size_role = "trials"
    is_discrete = True
    has_dispersion = False
    requirement = "whole numbers from 0 to the number of trials"

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return is_count(y) & (y <= size)

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        # Working from the rarer outcome's odds keeps both tails accurate with one exponential.
        odds = np.exp(-np.abs(eta))
        common = 1 / (1 + odds)
        centred = np.copysign(common - 0.5, eta)  # the probability, less a half
        precision = size * odds * common * common
        kernel = y * eta + size * (np.log(common) - np.maximum(eta, 0.0))
        return Derivatives(kernel, y - size * (centred + 0.5), precision, -2 * centred * precision)

    def kernel(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return y * eta - size * (np.log(1 + np.exp(-np.abs(eta))) + np.maximum(eta, 0.0))

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        if np.all(size == 1):
            return np.zeros(np.shape(y))
        return gammaln(size + 1) - gammaln(y + 1) - gammaln(size - y + 1)

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        mean = np.clip(mean, 1e-15 * size, (1 - 1e-15) * size)
        return 2 * (rel_entr(y, mean) + rel_entr(size - y, size - mean))

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean / size)

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        inside = np.clip(np.floor(y), 0, size - 1)
        below = betainc(size - inside, inside + 1, 1 - mean / size)
        return np.where(y < 0, 0.0, np.where(y >= size, 1.0, below))

    def latent_variance(self, mean: float) -> float:
        return np.pi**2 / 3

    def start(self, total: float, size: float) -> float:
        return float(np.log((total + 0.5) / (size - total + 0.5)))
