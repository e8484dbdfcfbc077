"""What a family of outcomes must answer.

Every method works row by row on arrays that broadcast, for one copy of each row: the caller
multiplies by frequency weights. ``size`` is a row's trials, its exposure or, for the Gaussian
family, its precision weight; it is 1 where there is none.
"""

from typing import ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from .links import Link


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


class Family(Protocol):
    """A family, at one value of its dispersion."""

    name: ClassVar[str]
    link: ClassVar[Link]
    size_role: ClassVar[Literal["exposure", "trials"] | None]  # the option that gives ``size``
    is_discrete: ClassVar[bool]
    has_dispersion: ClassVar[bool]  # whether the dispersion is estimated
    requirement: ClassVar[str]  # what ``is_valid`` asks of y, in words
    # The log density is quadratic in η, so the rows' cross-products are all that a fit needs.
    is_gaussian: ClassVar[bool] = False
    is_log_concave: ClassVar[bool] = True  # in η, which expectation propagation relies on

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

    def kernel(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The first of the ``derivatives``, for which a family may have a quicker way."""
        return self.derivatives(y, size, eta).kernel

    def log_density(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.kernel(y, size, eta) + self.constant(y, size)

    @property
    def is_bounded(self) -> bool:
        """Whether y is at most its size."""
        return self.size_role == "trials"

    def exposure(self, size: np.ndarray) -> np.ndarray:
        """What multiplies the inverse link, to give the mean of y."""
        return size

    def mean(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Of y, given η."""
        return self.exposure(size) * self.link.inverse(eta)

    def expected_precision(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Fisher's information on η."""
        return self.derivatives(self.mean(size, eta), size, eta).precision

    def start(self, total: float, size: float) -> float:
        """A constant η for rows whose y and size have these sums."""
        return float(np.log((total or 0.5) / size))

    def with_dispersion(self, dispersion: float) -> Self:
        return type(self)(dispersion)


def is_count(y: np.ndarray) -> np.ndarray:
    return (y >= 0) & (y == np.floor(y))
