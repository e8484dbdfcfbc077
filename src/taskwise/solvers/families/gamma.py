"""Positive amounts with the mean μ = size × exp(η) and the variance dispersion × μ²."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammainc, gammaln, polygamma

from .family import Derivatives, Family, ParameterInformation, ParameterTerms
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

    def parameter_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> ParameterTerms:
        shape, ratio = 1 / self.dispersion, y / self.mean(size, eta)
        slope = shape * (ratio - 1 - np.log(shape * ratio) + digamma(shape))
        return ParameterTerms(slope[None], shape * (1 - ratio[None]), -shape * ratio[None])

    def parameter_information(
        self,
        y: np.ndarray,
        size: np.ndarray,
        eta: np.ndarray,
        weight: np.ndarray,
        terms: ParameterTerms,
    ) -> ParameterInformation:
        shape = 1 / self.dispersion
        each = shape**2 * polygamma(1, shape) - shape
        return ParameterInformation(np.full((1, 1), weight.sum() * each))

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 2 * (y / mean - 1 - np.log(y / mean))

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return self.dispersion * mean**2

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return gammainc(1 / self.dispersion, np.maximum(y, 0) / (self.dispersion * mean))

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.maximum(rng.gamma(1 / self.dispersion, self.dispersion * mean), 1e-300)

    def latent_variance(self, mean: float) -> float:
        return float(polygamma(1, 1 / self.dispersion))  # the variance of log y
