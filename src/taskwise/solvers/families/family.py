"""What a family of outcomes must answer.

Every method works row by row on arrays that broadcast, for one copy of each row: the caller
multiplies by frequency weights. ``size`` is a row's trials, its exposure or, for the Gaussian
family, its precision weight; it is ``default_size`` where there is none. ``mean`` is that of y.

A family has k parameters beside η: its ``shape``, and then its dispersion if that is estimated.
Derivatives are in the logarithm of a parameter that is positive, and else in the parameter.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from .links import Identity, Link


class Derivatives(NamedTuple):
    """Of the log density in η. The working response is η + score / precision."""

    kernel: np.ndarray  # the log density, less the terms that are free of η
    score: np.ndarray  # its first derivative
    precision: np.ndarray  # minus its second derivative; negative only if it is not concave
    precision_slope: np.ndarray  # minus its third


class ParameterTerms(NamedTuple):
    """Derivatives in each parameter, which is the first axis."""

    log_density: np.ndarray  # less the part that ``Constant`` has
    score: np.ndarray
    precision: np.ndarray


class ParameterInformation(NamedTuple):
    """For steering a search, so it need only be near the truth."""

    rest: np.ndarray  # (k, k), summed over rows: what is left once each row's η has adjusted
    alias: np.ndarray | None = None  # (k, n): the change in η that acts most like each parameter


class Constant(NamedTuple):
    """Sums over rows that are free of η, and so are computed once for each set of parameters."""

    value: float
    slope: np.ndarray | float = 0.0  # (k,)
    information: np.ndarray | float = 0.0  # (k, k)


class Marginal(NamedTuple):
    """Of y over its size, in all rows, from which a search starts."""

    mean: float
    variance: float
    zeros: float  # their share

    @property
    def spread(self) -> float:
        """Half the squared coefficient of variation, within limits."""
        return float(np.clip(self.variance / max(self.mean**2, 1e-300) / 2, 1e-6, 0.5))


class Family(ABC):
    """A frozen dataclass, at one value of its parameters. Most of the properties are constants."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def link(self) -> Link: ...

    @property
    @abstractmethod
    def size_role(self) -> Literal["exposure", "trials"] | None:
        """The option that gives ``size``."""

    @property
    @abstractmethod
    def is_discrete(self) -> bool: ...

    @property
    @abstractmethod
    def has_dispersion(self) -> bool:
        """Whether the dispersion is estimated."""

    @property
    @abstractmethod
    def requirement(self) -> str:
        """What ``is_valid`` asks of y, in words."""

    @property
    @abstractmethod
    def dispersion(self) -> float: ...

    @property
    def shape(self) -> tuple[float, ...]:
        return ()

    @property
    def least(self) -> tuple[float, ...]:
        """For each parameter, a bound that it is lost in rounding below; −∞ unless positive."""
        return (1e-7,) * (len(self.shape) + self.has_dispersion)

    @property
    def is_gaussian(self) -> bool:
        """Whether the log density is quadratic in η, so that cross-products are all a fit needs."""
        return False

    @property
    def is_log_concave(self) -> bool:
        return True

    @property
    def is_location(self) -> bool:
        """Whether y is η plus noise, so that it can be shifted and scaled."""
        return isinstance(self.link, Identity)

    @property
    def is_bounded(self) -> bool:
        """Whether y is at most its size."""
        return self.size_role == "trials"

    @property
    def has_zeros(self) -> bool:
        """Whether y is exactly 0 with some chance."""
        return self.is_discrete

    @property
    def mean_follows_link(self) -> bool:
        """Whether the mean of y is its ``exposure`` times the inverse link."""
        return True

    @property
    def has_quadratic_variance(self) -> bool:
        return True

    @property
    def default_size(self) -> float:
        return 1.0

    @property
    def curvature_scale(self) -> float:
        """The squared change in η over which the log density's curvature changes about e-fold."""
        return 1.0

    @abstractmethod
    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives: ...

    @abstractmethod
    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        """The terms of the log density that are free of η."""

    @abstractmethod
    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Twice the log density lost against a perfect fit, in units of any scale parameter."""

    @abstractmethod
    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Of y, given its mean."""

    @abstractmethod
    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One outcome for each mean, as floats."""

    @abstractmethod
    def latent_variance(self, mean: float) -> float:
        """The noise on the scale of η at a typical mean, for intraclass correlations."""

    def cdf_below(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The chance of less than y."""
        if self.is_discrete:
            return self.cdf(y - 1, size, mean)
        return self.cdf(y, size, mean) * ((y > 0) | (not self.has_zeros))

    def kernel(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The first of the ``derivatives``, for which a family may have a quicker way."""
        return self.derivatives(y, size, eta).kernel

    def log_density(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.kernel(y, size, eta) + self.constant(y, size)

    def exposure(self, size: np.ndarray) -> np.ndarray:
        """What multiplies the inverse link, to give the mean of y."""
        return np.ones_like(size) if self.is_location else size

    def mean(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Of y, given η."""
        return self.exposure(size) * self.link.inverse(eta)

    def predictor(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The η at which y has this mean."""
        return self.link(mean / self.exposure(size))

    def expected_precision(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Fisher's information on η."""
        return self.derivatives(self.mean(size, eta), size, eta).precision

    def working_precision(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """A curvature that is never negative, and on average the observed one."""
        if self.is_log_concave:
            return self.derivatives(y, size, eta).precision
        return self.expected_precision(size, eta)

    def sides(self, y: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether the density vanishes as η falls without end, and whether it does as η rises."""
        return (y > 0) | (not self.has_zeros), (y < size) | (not self.is_bounded)

    def start(self, total: float, size: float) -> float:
        """A constant η for rows whose y and size have these sums."""
        if self.is_bounded:
            return float(self.link(np.array((total + 0.5) / (size + 1))))
        return 0.0 if self.is_location else float(np.log((total or 0.5) / size))

    # ---- The parameters

    def parameter_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> ParameterTerms:
        return ParameterTerms(*np.empty((3, 0, *np.shape(eta))))

    def parameter_information(
        self,
        y: np.ndarray,
        size: np.ndarray,
        eta: np.ndarray,
        weight: np.ndarray,
        terms: ParameterTerms,
    ) -> ParameterInformation:
        """By default the outer product of the rows' slopes."""
        return ParameterInformation(terms.log_density * weight @ terms.log_density.T)

    def constant_sums(self, y: np.ndarray, size: np.ndarray, weight: np.ndarray) -> Constant:
        return Constant(float(weight @ self.constant(y, size)))

    @property
    def parameters(self) -> np.ndarray:
        return np.array([*self.shape, *[self.dispersion] * self.has_dispersion])

    @property
    def units(self) -> np.ndarray:
        """What divides a derivative, to make it one in the parameter itself."""
        return np.where(np.isfinite(self.least), self.parameters, 1.0)

    def with_parameters(self, dispersion: float, shape: tuple[float, ...] = ()) -> Self:
        """Without a ``shape``, that stays as it is."""
        own: Any = self
        return replace(own, dispersion=dispersion, **{"shape": shape} if shape else {})

    def with_dispersion(self, dispersion: float) -> Self:
        return self.with_parameters(dispersion)

    def guess(self, marginal: Marginal) -> Self:
        """With first guesses at the parameters."""
        if not self.has_dispersion:
            return self
        return self.with_dispersion(0.5 if self.is_location else marginal.spread)

    @property
    def nudges(self) -> np.ndarray:
        """For each parameter, a step for difference quotients."""
        return 1e-6 * self.units

    def nudged(self) -> list[Self]:
        """With each parameter in turn moved by its nudge."""
        return [
            self.with_parameters(
                values[-1] if self.has_dispersion else 1.0, tuple(values[: len(self.shape)])
            )
            for values in (self.parameters + np.diag(self.nudges)).tolist()
        ]

    def reported(self, scale: float) -> dict[str, float]:
        """The parameters that are no coefficients, by name, if y was divided by ``scale``."""
        return {"dispersion": self.dispersion} if self.has_dispersion else {}

    def describe(self, scale: float) -> list[str]:
        """Sentences on those."""
        if not self.has_dispersion or self.is_gaussian:
            return []
        if self.dispersion < 1e-5 and self.is_discrete:
            limit = "binomial" if self.is_bounded else "Poisson"
            return [f"The dispersion is estimated at zero, so the counts are {limit}."]
        inverse = "precision" if self.is_bounded else "shape"
        return [f"Dispersion: {self.dispersion:.4g} ({inverse} {1 / self.dispersion:.4g})."]

    # ---- Parameters that follow a row's terms

    @property
    def terms(self) -> tuple[int, ...]:
        """The positions of the encoded terms that the family reads beside η."""
        return ()

    def given(self, x: np.ndarray) -> Self:
        """For these encoded rows, or for one that stands for all."""
        return self

    def take(self, index: Any) -> Self:
        """For the rows of ``y[index]``."""
        return self


def is_count(y: np.ndarray) -> np.ndarray:
    return (y >= 0) & (y == np.floor(y))
