"""Score tests of the linear part, the smooth part and a grouping's effects.

Each statistic is the squared length of Dᵀ P z for some directions D, over its expectation when
the part is absent. P takes out the rest of the model. Both degrees of freedom of the F
distribution match two moments, as in Box's and Satterthwaite's approximations.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import aslinearoperator
from scipy.special import fdtrc

from ..families import Family
from .effects import Absorbed, Effects
from .smoother import NEGLIGIBLE, Columns, Smoother

# The test of f = 0 weighs alike the kernel's directions down to this share of the largest.
FLATTENING = 0.01
# Traces over more directions than this are estimated from so many random sums of them.
_PROBES = 32
_LEAST_OWN_DOF = 3.0  # for a level to have a noise variance of its own
_ROOM = 0.5  # the share of the freedom that fitting the tested curves may take from the noise
_MAX_STEPS = 8


class Outcomes(NamedTuple):
    family: Family
    y: np.ndarray
    size: np.ndarray
    frequency: np.ndarray

    def working(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's expected precision and its working response, at ``eta``."""
        family, size = self.family, self.size
        precision = np.maximum(family.expected_precision(size, eta), 1e-12)
        step = family.derivatives(self.y, size, eta).score / precision
        return self.frequency * precision, eta + step


class Test(NamedTuple):
    statistic: float = np.nan
    p_value: float = np.nan


class Fitness(NamedTuple):
    """What the information criteria need of a fit."""

    deviance: float  # −2 log likelihood of the fitted values, up to a constant
    dof: float  # the trace of its smoother matrix

    def criteria(self, n_rows: float) -> np.ndarray:
        """AIC and BIC."""
        return self.deviance + self.dof * np.array([2.0, np.log(n_rows)])


class _Spread(NamedTuple):
    """For each of some sums of directions, where the variance of its score comes from."""

    noise: np.ndarray  # (levels of the tested grouping, sums)
    effects: np.ndarray  # (groupings, sums)


class Components:
    """A fit at ``eta``, made ready for its tests.

    ``tested`` is the position of the grouping under test, and ``varying`` has the columns whose
    slopes could differ in it. A Gaussian model with no other grouping may have unequal noise in
    its levels, whatever the fit assumed.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        eta: np.ndarray,
        columns: Columns,
        groupings: Sequence[Effects],
        tested: int,
        varying: np.ndarray,
    ) -> None:
        self.outcomes, self.eta, self.columns, self.tested = outcomes, eta, columns, tested
        self.is_gaussian = outcomes.family.is_gaussian
        self.full = full = Smoother(columns, groupings, *outcomes.working(eta))
        self.codes, frequency = groupings[tested].codes, outcomes.frequency
        self.counts = np.bincount(self.codes, frequency)
        self.varying = varying
        self.residual_dof = frequency.sum() - full.dof
        if self.is_gaussian and self.residual_dof < 1:
            raise ValueError(
                "The model fits these rows exactly, so nothing is left from which to estimate "
                "the noise. Use more rows or fewer columns."
            )
        # What the fixed part takes from a grouping's levels is not there to estimate its variance.
        solved = full.effects.solve(full.values @ (full.fixed @ _probes(full.fixed.shape[1])))
        self.level_dof = np.array(
            [each.n_levels - np.sum((each.matrix().T @ solved) ** 2) for each in groupings]
        ).clip(1.0)
        self.ratios, self.noise_dof = np.ones(len(self.counts)), np.zeros(len(self.counts))
        if self.is_gaussian and len(groupings) == 1:
            self._estimate_noise()
        self.variance = self.ratios[self.codes] / full.effects.precision
        within = self.residual_dof + 1 - max(each.n_levels for each in groupings)
        self.pooled_dof = max(within, self.residual_dof / 10) if self.is_gaussian else np.inf

    def linear(self) -> Test:
        hat = self.full.smooth_hat()
        return self._shared_test(hat, self.full.principal(self.full.linear[:, 1:], hat)[0])

    def smooth(self) -> Test:
        return self._shared_test(self.full.fixed, self.full.curves * np.sqrt(self._flattened()))

    def tasks(self) -> Test:
        if len(self.counts) < 2:
            return Test()
        null = self._without_tested
        own = _level_and_slopes(self.codes, self.varying, null.effects.precision)
        if null.groupings:  # they may absorb most of the levels, or of the slopes
            for at in (np.s_[:, :1], np.s_[:, 1:])[: own.features.shape[1]]:
                half = Effects(self.codes, own.features[at]).matrix()
                rows = half @ _probes(half.shape[1])
                own.features[at] /= np.sqrt(np.vdot(rows, null.effects.solve(rows)))
        directions = own.matrix()
        if self.is_gaussian:
            return self._test(null, null.hat, directions, self.variance, by_level=True)
        precision, frequency = null.effects.precision, self.outcomes.frequency
        if np.mean(self.counts > 1) < 0.1 or any(each.lies_in(own) for each in null.groupings):
            return self._test(null, null.hat, directions, 1 / precision)
        # A row's own square tells of overdispersion and kurtosis, so only pairs of rows count.
        reach = np.vecdot(own.features, own.features) * precision
        seen = reach @ (precision * null.residuals(null.hat) ** 2 / frequency)
        expected = reach * (1 - precision * null.fitted_variance() / frequency)
        singles = seen - expected.sum(), expected**2 @ (1 / frequency)
        return self._test(null, null.hat, directions, 1 / precision, singles)

    def fitness(self, part: str) -> tuple[Fitness, Fitness]:
        """Of the fit without the part ``"linear"``, ``"smooth"`` or ``"tasks"``, and with it."""
        if part == "tasks":
            without = self._fitness(self._without_tested, self._without_tested.hat)
        else:
            hat_of = Smoother.smooth_hat if part == "linear" else lambda fit: fit.fixed
            fit = self._settled(self.full.groupings, hat_of)
            without = self._fitness(fit, hat_of(fit))
        return without, self._full_fitness

    @cached_property
    def _full_fitness(self) -> Fitness:
        fit = self._settled(self.full.groupings, lambda fit: fit.hat)
        return self._fitness(fit, fit.hat)

    def _fitness(self, fit: Smoother, hat: np.ndarray) -> Fitness:
        family, y, size, frequency = self.outcomes
        mean = family.mean(size, fit.z[:, 0] - fit.residuals(hat))
        deviance, n_rows = frequency @ family.deviance(y, size, mean), frequency.sum()
        if not family.is_discrete:  # each fit has a scale of its own
            deviance = n_rows * np.log(max(deviance, 1e-300))
        return Fitness(float(deviance), fit.trace(hat))

    def coefficients(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each linear term's estimate, standard error and degrees of freedom, or NaN."""
        full, hat = self.full, self.full.smooth_hat()
        axes = full.principal(full.linear[:, 1:], hat)[0]
        terms = np.arange(1, self.columns.n_linear)
        weights = axes @ axes[terms].T  # the estimates are weights.T @ Φᵀ P z
        recovered = np.vecdot(weights.T @ full.gram, full.beside(hat, np.eye(len(hat))[:, terms]).T)
        result = np.full((3, len(terms)), np.nan)
        for at in full.effects.blocks(len(terms)):
            projected = full.project(hat, rows := full.values @ weights[:, at])
            variance, spread = self._variances(full, rows, projected, self.variance)
            dof = self._satterthwaite(full, spread, variance)
            result[:, at] = full.z[:, 0] @ projected, np.sqrt(variance), dof
        result[:, recovered < 1 - 1e-4] = np.nan
        return result[0], result[1], result[2]

    def _flattened(self) -> np.ndarray:
        sizes = self.full.sizes
        return sizes / (sizes + FLATTENING * sizes.max(initial=0.0))

    def _shared_test(self, hat: np.ndarray, directions: np.ndarray) -> Test:
        if not directions.shape[1]:
            return Test()
        rows = aslinearoperator(self.full.values) @ aslinearoperator(directions)
        return self._test(self.full, hat, rows, self.variance)

    def _test(
        self,
        fit: Smoother,
        hat: np.ndarray,
        directions: Any,
        variance: np.ndarray,
        singles: tuple[float, float] = (0.0, 0.0),
        *,
        by_level: bool = False,
    ) -> Test:
        """``variance`` is that of each row's noise.

        ``singles`` is a part of the statistic to leave out: its excess, and half its variance.
        """
        mean = square = whole = 0.0
        probes = _probes(directions.shape[1])
        noise, effects = np.zeros((len(self.counts), 1)), np.zeros((len(fit.groupings), 1))
        excess = (variance - 1 / fit.effects.precision)[:, None]
        for at in fit.effects.blocks(probes.shape[1]):
            projected = fit.project(hat, rows := directions @ probes[:, at])
            each, spread = self._variances(fit, rows, projected, variance)
            mean, whole = mean + each.sum(), whole + np.vdot(rows, fit.effects.solve(rows))
            noise += spread.noise.sum(axis=1, keepdims=True)
            effects += spread.effects.sum(axis=1, keepdims=True)
            if excess.any():
                projected += fit.project(hat, excess * projected)
            square += np.sum((directions.T @ projected) ** 2)
        if not mean > 10 * NEGLIGIBLE * whole:
            return Test()
        statistic = np.sum((directions.T @ fit.project(hat, fit.z)) ** 2) / mean
        if by_level:  # the square of an estimated variance is too large by 1 + 2 / dof
            bias = np.where(self.noise_dof > 0, self.noise_dof / (self.noise_dof + 2), 1.0)
            square *= np.average(bias, weights=noise[:, 0] ** 2)
        statistic = max(statistic - singles[0] / mean, 0.0)
        square = max(square - singles[1], square / 10)
        first = mean**2 / square
        second = self._satterthwaite(fit, _Spread(noise, effects), np.array([mean]))[0]
        return Test(statistic, fdtrc(first, min(second, 1e9), statistic))

    def _variances(
        self, fit: Smoother, rows: np.ndarray, projected: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, _Spread]:
        """The variance of the score of each column of ``rows``, and its sources."""
        squares, membership = projected**2, Effects(self.codes, variance[:, None]).matrix()
        effects = [np.sum((each.matrix().T @ projected) ** 2, axis=0) for each in fit.groupings]
        total = np.vecdot(rows.T, projected.T) + (variance - 1 / fit.effects.precision) @ squares
        spread = _Spread(membership.T @ squares, np.reshape(effects, (-1, rows.shape[1])))
        return np.maximum(total, 0.0), spread

    def _satterthwaite(self, fit: Smoother, spread: _Spread, total: np.ndarray) -> np.ndarray:
        own = self.noise_dof > 0
        level_dof = self.level_dof if fit is self.full else np.delete(self.level_dof, self.tested)
        variance = (1 / self.noise_dof[own]) @ spread.noise[own] ** 2
        variance += spread.noise[~own].sum(axis=0) ** 2 / self.pooled_dof
        variance += (1 / level_dof) @ spread.effects**2
        return np.maximum(total**2 / np.maximum(variance, 1e-12 * total**2 + 1e-300), 1.0)

    @cached_property
    def _without_tested(self) -> Smoother:
        """The fit without the tested grouping, at the same variances."""
        full, outcomes = self.full, self.outcomes
        others = [each for at, each in enumerate(full.groupings) if at != self.tested]
        if self.is_gaussian:
            precision = full.effects.precision
            if not others:  # weights estimated for each level would inflate the statistic
                level = self.counts / np.bincount(self.codes, precision)
                precision = precision * level[self.codes] / np.average(level, weights=self.counts)
            return Smoother(self.columns, others, precision, outcomes.y, full.penalty)
        return self._settled(others, lambda fit: fit.hat)

    def _settled(
        self, groupings: Sequence[Effects], hat_of: Callable[[Smoother], np.ndarray]
    ) -> Smoother:
        """The working model at the fit of these groupings and hat: reweighted least squares."""
        eta, fit = self.eta, self.full
        for n_steps in range(0 if self.is_gaussian else _MAX_STEPS):
            if n_steps or groupings is not self.full.groupings:
                fit = Smoother(self.columns, groupings, *self.outcomes.working(eta), fit.penalty)
            step = fit.z[:, 0] - fit.residuals(hat_of(fit)) - eta
            if np.average(step**2, weights=fit.effects.precision) < 1e-3:
                break
            eta = eta + np.clip(step, -2.0, 2.0)
        return fit

    def _estimate_noise(self) -> None:
        """Each level's noise over the fit's, from what its own level and slopes cannot fit.

        A variance that held the effects under test would rise with them, and hide them. For the
        same reason the curves under test are fitted, if there are rows enough.
        """
        full, codes, precision = self.full, self.codes, self.full.effects.precision
        if self.counts.max() < _LEAST_OWN_DOF + 1:
            return
        features = _level_and_slopes(codes, self.varying, precision).features
        own = Absorbed.of([Effects(codes, 1e4 * features)], precision)  # as good as unpenalised
        leverage = own.variance.copy()
        loading = full.effects.chain[0].features
        for at in own.blocks(loading.shape[1]):
            leverage += np.sum(own.leave(loading[:, at]) ** 2, axis=1)
        hat = used = full.hat
        shares = np.maximum(self._flattened(), full.sizes / (full.sizes + full.penalty))
        if np.sum(shares * (2 - shares)) < _ROOM * (self.residual_dof - len(self.counts)):
            hat, used = (
                np.c_[full.fixed, full.curves * np.sqrt(each)]
                for each in (shares, shares * (2 - shares))
            )
        for at in full.effects.blocks(used.shape[1]):
            shared = full.effects.leave(full.values @ used[:, at])
            leverage += np.sum(own.leave(shared) ** 2, axis=1)
        dof = self.counts - np.bincount(codes, precision * leverage)
        left = own.leave(full.project(hat, full.z) / precision[:, None])[:, 0]
        enough = dof >= _LEAST_OWN_DOF
        self.noise_dof = dof * enough
        self.ratios[enough] = np.bincount(codes, precision * left**2)[enough] / dof[enough] + 1e-12


def _level_and_slopes(codes: np.ndarray, varying: np.ndarray, precision: np.ndarray) -> Effects:
    """Directions within each level. Half of their weight is on the level, half on its slopes."""
    mass = np.bincount(codes, precision)
    means = Effects(codes, precision[:, None]).matrix().T @ varying / mass[:, None]
    within = varying - means[codes]
    sizes = precision @ within**2
    moves = sizes > NEGLIGIBLE * (precision @ varying**2)
    slopes = within[:, moves] * np.sqrt(mass.sum() / sizes[moves] / max(moves.sum(), 1))
    return Effects(codes, np.c_[np.ones(len(codes)), slopes] / np.sqrt(mass[codes, None]))


def _probes(count: int) -> np.ndarray:
    """Sums of so many directions, whose squared lengths add up to about those of all of them."""
    if count <= _PROBES:
        return np.eye(count)
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, _PROBES)) / np.sqrt(_PROBES)
