"""y ~ N(η, dispersion / size)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from .family import Derivatives, Family
from .links import Identity


@dataclass(frozen=True)
class Gaussian(Family):
    dispersion: float = 1.0

    name = "gaussian"
    link = Identity()
    size_role = None
    is_gaussian = True
    is_discrete = False
    has_dispersion = True
    requirement = "finite numbers"

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return np.isfinite(y)

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        error = y - eta
        precision = size / self.dispersion * np.ones_like(error)
        score = precision * error
        return Derivatives(-score * error / 2, score, precision, np.zeros_like(error))

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return np.log(size / (2 * np.pi * self.dispersion)) / 2

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return size * (y - mean) ** 2

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return self.dispersion / size * np.ones_like(mean)

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return ndtr((y - mean) * np.sqrt(size / self.dispersion))

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(mean, np.sqrt(self.dispersion / size))

    def latent_variance(self, mean: float) -> float:
        return self.dispersion
