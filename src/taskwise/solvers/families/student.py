"""y = η + σ t, with Student's t on ν degrees of freedom.

The dispersion is σ², and the shape is 1 / ν, so that Gaussian noise lies on its lower bound.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, polygamma, stdtr

from .family import Derivatives, Family, ParameterInformation, ParameterTerms
from .links import Identity
from .special import log_rising


@dataclass(frozen=True)
class StudentT(Family):
    dispersion: float = 1.0
    shape: tuple[float, ...] = (0.2,)

    name = "student_t"
    link = Identity()
    size_role = None
    is_discrete = False
    is_log_concave = False
    has_dispersion = True
    requirement = "finite numbers"
    least = (1e-6, 1e-7)

    @property
    def df(self) -> float:
        return 1 / self.shape[0]

    @property
    def curvature_scale(self) -> float:
        return 0.2 * self.df * self.dispersion

    def reported(self, scale: float) -> dict[str, float]:
        return {"df": self.df, "scale": scale * self.dispersion**0.5}

    def describe(self, scale: float) -> list[str]:
        if self.df > 1000:
            return ["The tails are no heavier than Gaussian ones, so family='gaussian' would do."]
        if self.dispersion < 1e-6:
            return [
                "The scale of Student's t is estimated at zero, since so many rows have equal "
                "values, or are fitted exactly. Standard errors and intervals then mean nothing. "
                "Use a family for counts, ratings or zeros, or family='gaussian'."
            ]
        note = f"Student's t: {self.df:.3g} degrees of freedom, and a scale of "
        note += f"{self.reported(scale)['scale']:.4g}, which the components give as the residual."
        return [note + " With so few, the noise has no finite variance." * (self.df <= 2)]

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return np.isfinite(y)

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        (tail,), error = self.shape, y - eta
        share = 1 / (1 + tail / self.dispersion * error * error)  # near 0 for a wild row
        weight = (1 + tail) / self.dispersion * share
        score = weight * error
        slope = 2 * tail / self.dispersion * score * share * (4 * share - 1)
        return Derivatives(self.kernel(y, size, eta), score, weight * (2 * share - 1), slope)

    def kernel(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return -(self.df + 1) / 2 * np.log1p((y - eta) ** 2 / (self.df * self.dispersion))

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        value = -betaln(self.df / 2, 0.5) - np.log(self.df * self.dispersion) / 2
        return np.full(np.shape(y), value)

    def parameter_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> ParameterTerms:
        (tail,), df, error = self.shape, self.df, y - eta
        square = error * error / self.dispersion
        share = 1 / (1 + tail * square)
        weight, own = (1 + tail) / self.dispersion * share, tail / (1 + tail)
        of_scale = ((1 + tail) * square * share - 1) / 2
        of_tail = (
            df / 2 * (np.log1p(tail * square) - log_rising(np.array(df / 2), np.array(0.5))[1])
        )
        return ParameterTerms(
            np.array([of_tail - of_scale, of_scale]),
            np.array([share + own - 1, -share]) * weight * error,
            np.array(
                [own * (2 * share - 1) + (1 - share) * (1 - 4 * share), share * (3 - 4 * share)]
            )
            * weight,
        )

    def parameter_information(
        self,
        y: np.ndarray,
        size: np.ndarray,
        eta: np.ndarray,
        weight: np.ndarray,
        terms: ParameterTerms,
    ) -> ParameterInformation:
        df = self.df
        cross, of_tail = df / (df + 1) / (df + 3), 3.5 / df**2
        if df < 300:  # beyond that the terms cancel
            of_tail = df**2 / 4 * (polygamma(1, df / 2) - polygamma(1, (df + 1) / 2))
            of_tail -= cross * (df + 5) / 2
        each = np.array([[of_tail, cross], [cross, df / (df + 3) / 2]])
        return ParameterInformation(weight.sum() * each)

    def expected_precision(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.full(np.shape(eta), (self.df + 1) / (self.df + 3) / self.dispersion)

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return -2 * self.dispersion * self.kernel(y, size, mean)

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        ratio = self.df / (self.df - 2) if self.df > 2 else np.inf
        return np.full(np.shape(mean), self.dispersion * ratio)

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return stdtr(self.df, (y - mean) / np.sqrt(self.dispersion))

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return mean + np.sqrt(self.dispersion) * rng.standard_t(self.df, np.shape(mean))

    def latent_variance(self, mean: float) -> float:
        return self.dispersion  # the noise's own variance may be infinite
