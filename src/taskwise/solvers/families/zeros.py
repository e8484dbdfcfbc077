"""A family with zeros of another origin, whose chance π has the log odds γ·(1, x[terms]).

Under inflation the family gives zeros of its own too. Behind a hurdle it is truncated to give none.
The shape is γ, and η belongs to the family.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from .family import Derivatives, Family, Marginal, ParameterInformation, ParameterTerms
from .links import Link, solve_rising

_ZERO = np.zeros(())


class _Outer(NamedTuple):
    """The first three derivatives of a function of a log density of the family."""

    first: np.ndarray
    second: np.ndarray
    third: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray, sign: int) -> Self:
        """For log(c + eˣ) with the ``sign`` −1, and for −log(1 − eˣ) with 1."""
        second = first * (1 + sign * first)
        return cls(first, second, second * (1 + 2 * sign * first))

    def in_eta(self, inner: Derivatives) -> np.ndarray:
        """The score, the precision and its slope."""
        (first, second, third), (_, score, precision, slope) = self, inner
        square = score * score
        slope = first * slope + score * (3 * second * precision - third * square)
        return np.array([first * score, first * precision - second * square, slope])

    def in_parameters(self, inner: Derivatives, terms: ParameterTerms) -> np.ndarray:
        (first, second, third), (_, score, precision, _) = self, inner
        bend = terms.log_density * (second * precision - third * score * score)
        bend += first * terms.precision - 2 * second * score * terms.score
        change = second * terms.log_density * score + first * terms.score
        return np.array([first * terms.log_density, change, bend])


@dataclass(frozen=True)
class ExcessZeros(Family):
    base: Family  # of counts, or behind a hurdle of positive amounts; it has no shape
    is_hurdle: bool
    terms: tuple[int, ...] = ()  # positions among the encoded terms
    shape: tuple[float, ...] = (0.0,)
    features: np.ndarray | None = field(default=None, compare=False)  # (…, 1 + terms), by `given`

    has_zeros = True

    @property
    def name(self) -> str:
        return f"{'hurdle' if self.is_hurdle else 'zero_inflated'}_{self.base.name}"

    @property
    def link(self) -> Link:
        return self.base.link

    @property
    def size_role(self) -> Literal["exposure", "trials"] | None:
        return self.base.size_role

    @property
    def is_discrete(self) -> bool:
        return self.base.is_discrete

    @property
    def has_dispersion(self) -> bool:
        return self.base.has_dispersion

    @property
    def dispersion(self) -> float:
        return self.base.dispersion

    @property
    def requirement(self) -> str:
        return self.base.requirement if self.is_discrete else "amounts of 0 or more"

    @property
    def least(self) -> tuple[float, ...]:
        return (-np.inf,) * len(self.shape) + self.base.least

    @property
    def is_truncated(self) -> bool:
        return self.is_hurdle and self.is_discrete

    @property
    def is_log_concave(self) -> bool:
        return self.is_hurdle and not (self.is_truncated and self.has_dispersion)

    @property
    def mean_follows_link(self) -> bool:
        return not self.is_truncated

    @property
    def has_quadratic_variance(self) -> bool:
        return not self.is_truncated

    def given(self, x: np.ndarray) -> Self:
        if not self.terms:
            return self
        return replace(self, features=np.insert(x[..., list(self.terms)], 0, 1.0, axis=-1))

    def take(self, index: Any) -> Self:
        if self.features is None or self.features.ndim == 1:
            return self
        return replace(self, features=self.features[index])

    def without_zeros(self) -> Self:
        """The distribution of the positive outcomes."""
        return type(self)(self.base, True, shape=(-100.0,))

    def with_parameters(self, dispersion: float, shape: tuple[float, ...] = ()) -> Self:
        return replace(self, base=self.base.with_dispersion(dispersion), shape=shape or self.shape)

    def guess(self, marginal: Marginal) -> Self:
        share = np.clip(marginal.zeros / (1 if self.is_hurdle else 2), 1e-3, 1 - 1e-3)
        shape = (float(logit(share)), *[0.0] * len(self.terms))
        return replace(self, base=self.base.guess(marginal), shape=shape)

    def start(self, total: float, size: float) -> float:
        return self.base.start(total, size * float(expit(-self.shape[0])))

    @cached_property
    def log_odds(self) -> np.ndarray:
        """Of π."""
        if self.features is None and self.terms:
            raise TypeError("The zeros follow columns, so the family needs `given` rows.")
        return np.array(self.shape[0]) if self.features is None else self.features @ self.shape

    @cached_property
    def _log_rest(self) -> np.ndarray:
        """log(1 − π)."""
        return -np.logaddexp(0.0, self.log_odds)

    def _by_coefficient(self, values: np.ndarray) -> np.ndarray:
        """From a slope in the log odds to those in γ."""
        if self.features is None:
            return values[None]
        return np.moveaxis(self.features * values[..., None], -1, 0)

    def is_valid(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return (y == 0) | self.base.is_valid(y, size)

    def sides(self, y: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return y > self.is_truncated, (y > 0) | (not self.is_hurdle)

    def _own(self, y: np.ndarray) -> np.ndarray:
        """With a value that the family allows in place of any that it never sees."""
        return np.where(y > 0, y, 1.0) if self.is_hurdle else y

    def _truncation(self, size: np.ndarray, eta: np.ndarray) -> tuple[Derivatives, _Outer]:
        """The family's log chance of a zero, and the slopes of what truncating it adds."""
        zero = self.base.derivatives(_ZERO, size, eta)
        return zero, _Outer.of(np.exp(zero.kernel) / -np.expm1(zero.kernel), 1)

    def _mixture(self, y: np.ndarray, kernel: np.ndarray) -> _Outer:
        """Its first slope is the chance that the row is the family's."""
        return _Outer.of(np.where(y > 0, 1.0, expit(kernel - self.log_odds)), -1)

    def derivatives(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> Derivatives:
        own = self.base.derivatives(self._own(y), size, eta)
        if not self.is_hurdle:
            kernel = np.where(y > 0, own.kernel, np.logaddexp(own.kernel, self.log_odds))
            return Derivatives(kernel + self._log_rest, *self._mixture(y, own.kernel).in_eta(own))
        kernel, slopes = own.kernel, np.array(own[1:])
        if self.is_truncated:
            zero, outer = self._truncation(size, eta)
            kernel, slopes = kernel + np.log1p(outer.first), slopes + outer.in_eta(zero)
        if self.is_log_concave:  # but for rounding
            slopes[1] = np.maximum(slopes[1], 0.0)
        kernel = np.where(y > 0, kernel, self.log_odds) + self._log_rest
        return Derivatives(kernel, *slopes * (y > 0))

    def constant(self, y: np.ndarray, size: np.ndarray) -> np.ndarray:
        return self.base.constant(self._own(y), size) * (y > 0)

    def parameter_terms(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> ParameterTerms:
        terms, none = self.base.parameter_terms(self._own(y), size, eta), np.zeros(np.shape(eta))
        if self.is_hurdle:
            of_odds, of_base = (none + (y == 0) - expit(self.log_odds), none, none), np.array(terms)
            if self.is_truncated and self.has_dispersion:
                zero, outer = self._truncation(size, eta)
                of_base += outer.in_parameters(zero, self.base.parameter_terms(_ZERO, size, eta))
            of_base *= y > 0
        else:
            own = self.base.derivatives(y, size, eta)
            first, second, third = outer = self._mixture(y, own.kernel)
            bend = third * own.score**2 - second * own.precision
            of_odds = expit(-self.log_odds) - first, -second * own.score, bend
            of_base = outer.in_parameters(own, terms)
        each = zip(map(self._by_coefficient, of_odds), of_base, strict=True)
        return ParameterTerms(*map(np.concatenate, each))

    def _truncated_precision(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Fisher's information on η in a positive outcome."""
        whole = self.base.expected_precision(size, eta)
        if not self.is_discrete:
            return whole
        zero, outer = self._truncation(size, eta)
        return np.maximum((1 + outer.first) * whole - outer.second * zero.score**2, 0.0)

    def _zero_loadings(self, size: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, ...]:
        """Under inflation: the chance of a positive count, and roots of the information in whether
        there is one, on the family's log chance of a zero and on the log odds."""
        zero, share = self.base.kernel(_ZERO, size, eta), expit(self.log_odds)
        own, positive = (1 - share) * np.exp(zero), np.expm1(zero) * (share - 1)
        unit = np.sqrt(np.maximum(positive * (share + own), 1e-300))
        return positive, own / unit, share * positive / unit

    def expected_precision(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if self.is_hurdle:
            return expit(-self.log_odds) * self._truncated_precision(size, eta)
        positive, of_zero, _ = self._zero_loadings(size, eta)
        score = self.base.derivatives(_ZERO, size, eta).score
        return positive * self._truncated_precision(size, eta) + (of_zero * score) ** 2

    def working_precision(self, y: np.ndarray, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if self.is_hurdle and not self.is_log_concave:
            return (y > 0) * self._truncated_precision(size, eta)
        return super().working_precision(y, size, eta)

    def parameter_information(
        self,
        y: np.ndarray,
        size: np.ndarray,
        eta: np.ndarray,
        weight: np.ndarray,
        terms: ParameterTerms,
    ) -> ParameterInformation:
        """Fisher's: that in whether a row is zero, plus that in how large it is otherwise."""
        k, none = len(self.shape), np.zeros(len(y))
        alias, slopes = np.zeros((2, *terms.log_density.shape))
        positive = self._truncated_precision(size, eta)
        if self.has_dispersion:
            slopes[k] = terms.log_density[k] * (y > 0)
        if self.is_discrete:
            zero, outer = self._truncation(size, eta)
            of_zero = self.base.parameter_terms(_ZERO, size, eta).log_density
            alias[k:] = -outer.second * zero.score * of_zero / np.maximum(positive, 1e-12)
            score = self.base.derivatives(y, size, eta).score + outer.first * zero.score
            slopes[k:] += (y > 0) * (
                outer.first * of_zero * (not self.is_hurdle) - alias[k:] * score
            )
        if self.is_hurdle:
            root = np.sqrt(expit(self.log_odds) * expit(-self.log_odds)) + none
            rest = np.vstack([self._by_coefficient(root), *[none] * self.has_dispersion])
        else:
            chance, of_own, of_odds = self._zero_loadings(size, eta)
            indicator = np.vstack([self._by_coefficient(of_odds), of_own * of_zero])
            on_eta, positive = of_own * zero.score, chance * positive
            precision = np.maximum(on_eta**2 + positive, 1e-300)
            rest = (indicator - on_eta * alias) * np.sqrt(positive / precision)
            alias = (on_eta * indicator + positive * alias) / precision
        return ParameterInformation(rest * weight @ rest.T + slopes * weight @ slopes.T, alias)

    def exposure(self, size: np.ndarray) -> np.ndarray:
        return size * expit(-self.log_odds)

    def mean(self, size: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean = super().mean(size, eta)
        return mean / -np.expm1(self.base.kernel(_ZERO, size, eta)) if self.is_truncated else mean

    def predictor(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        if not self.is_truncated:
            return super().predictor(size, mean)
        return self._untruncated(size, mean / expit(-self.log_odds))

    def _untruncated(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The η at which positive counts have this mean. Its excess over 1 is nearly exp(η)."""

        def excess(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            zero, outer = self._truncation(size, eta)
            found = np.maximum(self.base.mean(size, eta) * (1 + outer.first), 1 + 1e-12)
            return np.log(found - 1) - wanted, found * (1 + outer.first * zero.score) / (found - 1)

        wanted = np.log(np.maximum(mean - 1, 1e-6))
        return solve_rising(excess, wanted - np.log(size), 1e-7)

    def _scaled(self, size: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The family's own mean, and what multiplies its density of a positive outcome."""
        eta = self.predictor(size, mean)
        own = self.base.mean(size, eta)
        return own, self.mean(size, eta) / own

    def deviance(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        eta, own = self.predictor(size, mean), self._own(y)
        if self.is_truncated:
            best = self._untruncated(size, own)
            lost = self.kernel(own, size, best) - self.kernel(own, size, eta)
            return 2 * np.maximum(lost, 0.0) * (y > 0)
        of_zero = 0.0 if self.is_hurdle else np.maximum(-2 * self.kernel(_ZERO, size, eta), 0.0)
        return np.where(y > 0, self.base.deviance(own, size, self.base.mean(size, eta)), of_zero)

    def variance(self, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        if self.is_truncated:
            own, scale = self._scaled(size, mean)
        else:  # which holds for the negative means of a two-point rule too
            own, scale = mean / expit(-self.log_odds), expit(-self.log_odds)
        return scale * (self.base.variance(size, own) + (1 - scale) * own**2)

    def cdf(self, y: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
        own, scale = self._scaled(size, mean)
        return np.clip(1 - scale * (1 - self.base.cdf(y, size, own)), 0.0, 1.0) * (y >= 0)

    def sample(self, size: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size, own = np.broadcast_arrays(size, self._scaled(size, mean)[0])
        y = self.base.sample(size, own, rng)
        if self.is_truncated:
            y[y == 0] = self._positive(size[y == 0], own[y == 0], rng)
        return y * (rng.random(y.shape) > expit(self.log_odds))

    def _positive(self, size: np.ndarray, own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws of the truncated family, by bisection on its cdf."""
        level = rng.uniform(self.base.cdf(_ZERO, size, own), 1 - 1e-12)
        low, high, at = np.zeros(len(own)), np.full(len(own), np.inf), np.arange(len(own))
        while len(at):
            middle = np.minimum(2 * low[at] + 1, (low[at] + np.minimum(high[at], 1e18)) // 2)
            below = self.base.cdf(middle, size[at], own[at]) < level[at]
            low[at[below]], high[at[~below]] = middle[below], middle[~below]
            at = at[high[at] - low[at] > 1]
        return high

    def latent_variance(self, mean: float) -> float:
        """That of the family, without the further zeros."""
        return self.base.latent_variance(mean / float(expit(-self.shape[0])))
