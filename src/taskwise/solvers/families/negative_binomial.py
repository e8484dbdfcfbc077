"""Counts with the mean μ = size × exp(η) and the variance μ + dispersion × μ²."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, digamma, gammaln, rel_entr, xlogy

from .family import Derivatives, Family, ParameterInformation, ParameterTerms, is_count
from .links import Log


@dataclass(frozen=True)
class NegativeBinomial(Family):
    dispersion: float = 1.0

    name = "negative_binomial"
    link = Log()
    size_role = "exposure"
    is_discrete = True
    has_dispersion = True
    requirement = "counts: whole numbers, 0 or more"

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return is_count(y)

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        mean = self.mean(size, eta)
        excess, total = self.dispersion * mean, y + 1 / self.dispersion
        damping = 1 / (1 + excess)
        precision = total * excess * damping * damping
        kernel = y * eta - total * np.log1p(excess)
        return Derivatives(kernel, (y - mean) * damping, precision, precision * (2 * damping - 1))

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        shape = 1 / self.dispersion
        return gammaln(y + shape) - gammaln(shape) - gammaln(y + 1) + xlogy(y, size / shape)

    def parameter_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> ParameterTerms:
        mean, shape = self.mean(size, eta), 1 / self.dispersion
        excess = self.dispersion * mean
        damping = 1 / (1 + excess)
        score, share = (y - mean) * damping, excess * damping
        slope = shape * (np.log1p(excess) - (digamma(y + shape) - digamma(shape))) + score
        precision = (self.dispersion * y * (1 - excess) - 2 * excess) * mean * damping**3
        return ParameterTerms(slope[None], -(share * score)[None], precision[None])

    def parameter_information(
        self,
        y: np.ndarray,
        size: np.ndarray,
        eta: np.ndarray,
        weight: np.ndarray,
        terms: ParameterTerms,
    ) -> ParameterInformation:
        share = 1 - 1 / (1 + self.dispersion * self.mean(size, eta))
        return ParameterInformation(np.full((1, 1), weight @ share**2 / (2 + self.dispersion)))

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        shape = 1 / self.dispersion
        return 2 * (rel_entr(y, mean) - (y + shape) * np.log1p((y - mean) / (mean + shape)))

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return mean * (1 + self.dispersion * mean)

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        whole = np.floor(np.maximum(y, 0))
        below = betainc(1 / self.dispersion, whole + 1, 1 / (1 + self.dispersion * mean))
        return np.where(y < 0, 0.0, below)

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rate = rng.gamma(1 / self.dispersion, self.dispersion * mean)
        return rng.poisson(np.minimum(rate, 1e15)) * 1.0

    def latent_variance(self, mean: float) -> float:
        return float(np.log1p(1 / mean + self.dispersion))  # as for a lognormal
