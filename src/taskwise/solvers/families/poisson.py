"""Counts whose mean and variance are both size × exp(η)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc, gammaln, kl_div, xlogy

from .family import Derivatives, Family, is_count
from .links import Log


@dataclass(frozen=True)
class Poisson(Family):
    dispersion: float = 1.0

    name = "poisson"
    link = Log()
    size_role = "exposure"
    is_discrete = True
    has_dispersion = False
    requirement = "counts: whole numbers, 0 or more"

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return is_count(y)

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        mean = self.mean(size, eta)
        return Derivatives(y * eta - mean, y - mean, mean, mean)

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return xlogy(y, size) - gammaln(y + 1)

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 2 * kl_div(y, mean)

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return mean

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.where(y < 0, 0.0, gammaincc(np.floor(np.maximum(y, 0)) + 1, mean))

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(np.minimum(mean, 1e15)) * 1.0

    def latent_variance(self, mean: float) -> float:
        return float(np.log1p(1 / mean))  # that of a lognormal with the same moments
