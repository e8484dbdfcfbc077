"""What a family of outcomes must answer.

Every method works row by row on arrays that broadcast, for one copy of each row: the caller
multiplies by frequency weights. ``size`` is a row's trials, its exposure or, for the Gaussian
family, its precision weight; it is 1 where there is none.
"""

from typing import ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np


class Derivatives(NamedTuple):
    """Of the log density in η. The working response is η + score / precision."""

    kernel: np.ndarray  # the log density, less the terms that are free of η
    score: np.ndarray  # its first derivative
    precision: np.ndarray  # minus its second derivative
    precision_slope: np.ndarray  # minus its third


class DispersionTerms(NamedTuple):
    """Derivatives in the logarithm of the dispersion."""

    log_density: np.ndarray
    score: np.ndarray
    precision: np.ndarray
    information: np.ndarray  # an estimate of the variance of ``log_density``


class Likelihood(Protocol):
    """A family, at one value of its dispersion."""

    name: ClassVar[str]
    link: ClassVar[Literal["identity", "log", "logit"]]
    size_role: ClassVar[Literal["exposure", "trials"] | None]  # the option that gives ``size``
    is_discrete: ClassVar[bool]
    has_dispersion: ClassVar[bool]  # whether the dispersion is estimated
    requirement: ClassVar[str]  # what ``is_valid`` asks of y, in words

    def __init__(self, dispersion: float = 1.0) -> None: ...

    @property
    def dispersion(self) -> float: ...

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray: ...

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives: ...

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """The terms of the log density that are free of η."""

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Twice the log density lost against a perfect fit, in units of any scale parameter."""

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Of y, given its mean."""

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray: ...

    def latent_variance(self, mean: float) -> float:
        """The noise on the scale of η at a typical mean, for intraclass correlations."""

    def dispersion_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> DispersionTerms:
        zero = np.zeros_like(eta)
        return DispersionTerms(zero, zero, zero, zero)

    def log_density(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.derivatives(y, size, eta).kernel + self.constant(y, size)

    def mean(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Of y, given η. This is the log link's; other links replace it."""
        # The limit is far beyond any fit, and keeps the square of a wild trial step finite.
        return size * np.exp(np.minimum(np.maximum(eta, -150.0), 150.0))

    def start(self, total: float, size: float) -> float:
        """A constant η for rows whose y and size have these sums."""
        return float(np.log((total or 0.5) / size))

    def with_dispersion(self, dispersion: float) -> Self:
        return type(self)(dispersion)


def is_count(y: np.ndarray) -> np.ndarray:
    return (y >= 0) & (y == np.floor(y))
