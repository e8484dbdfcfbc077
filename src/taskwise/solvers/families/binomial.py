"""y successes in ``size`` trials, each with the chance F(η)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, gammaln, rel_entr

from .family import Derivatives, Family, is_count
from .links import Latent, Logit


@dataclass(frozen=True)
class Binomial(Family):
    dispersion: float = 1.0
    link: Latent = Logit()  # noqa: RUF009

    name = "binomial"
    size_role = "trials"
    is_discrete = True
    has_dispersion = False
    requirement = "whole numbers from 0 to the number of trials"

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return is_count(y) & (y <= size)

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        if not isinstance(self.link, Logit):
            return self._from_tails(y, size, eta)
        # Working from the rarer outcome's odds keeps both tails accurate with one exponential.
        odds = np.exp(-np.abs(eta))
        common = 1 / (1 + odds)
        centred = np.copysign(common - 0.5, eta)  # the probability, less a half
        precision = size * odds * common * common
        kernel = y * eta + size * (np.log(common) - np.maximum(eta, 0.0))
        return Derivatives(kernel, y - size * (centred + 0.5), precision, -2 * centred * precision)

    def _from_tails(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        (log, second, third), total = self.link.density(eta), np.zeros(())
        tails = (y, 1, self.link.log_cdf(eta)), (size - y, -1, self.link.log_complement(eta))
        for count, sign, tail in tails:
            score = sign * np.exp(log - tail)
            precision = np.maximum(score * (score - second), 0.0)
            slope = score * (score * second - third - 2 * precision)
            total = total + np.array([count * each for each in (tail, score, precision, slope)])
        return Derivatives(*total)

    def kernel(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if not isinstance(self.link, Logit):
            return y * self.link.log_cdf(eta) + (size - y) * self.link.log_complement(eta)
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

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(size.astype(int), np.clip(mean / size, 0.0, 1.0)) * 1.0

    def latent_variance(self, mean: float) -> float:
        return self.link.latent_variance
