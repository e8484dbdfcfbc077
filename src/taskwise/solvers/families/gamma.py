"""Positive amounts with the mean μ = size × exp(η) and the variance dispersion × μ²."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammainc, gammaln, polygamma

from .family import Derivatives, DispersionTerms, Family
from .links import Log


@dataclass(frozen=True)
class Gamma(Family):
    dispersion: float = 1.0

    name = "gamma"
    link = Log()
    size_role = "exposure"
    is_discrete = False
    has_dispersion = True
    requirement = "amounts above 0"

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return y > 0

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        shape = 1 / self.dispersion
        precision = shape * y / self.mean(size, eta)
        return Derivatives(-shape * eta - precision, precision - shape, precision, -precision)

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        shape = 1 / self.dispersion
        return shape * np.log(shape * y / size) - np.log(y) - gammaln(shape)

    def dispersion_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> DispersionTerms:
        shape, ratio = 1 / self.dispersion, y / self.mean(size, eta)
        slope = shape * (ratio - 1 - np.log(shape * ratio) + digamma(shape))
        information = np.full_like(ratio, shape**2 * polygamma(1, shape) - shape)
        return DispersionTerms(slope, shape * (1 - ratio), -shape * ratio, information)

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 2 * (y / mean - 1 - np.log(y / mean))

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return self.dispersion * mean**2

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return gammainc(1 / self.dispersion, np.maximum(y, 0) / (self.dispersion * mean))

    def latent_variance(self, mean: float) -> float:
        return float(polygamma(1, 1 / self.dispersion))  # the variance of log y
