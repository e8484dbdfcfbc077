"""Noise that differs between levels, and counts that scatter more than their family allows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from ..solvers.families.zeros import ExcessZeros
from ..solvers.mixed.expansion import Expansion
from ..solvers.mixed.fit import Fit
from ..solvers.mixed.optimizer import Tuned
from ..solvers.mixed.row_posterior import RowPosterior, Solution
from ..solvers.mixed.table import Noise, Table
from ..solvers.shards import Shards

# Below three degrees of freedom, a small level that happens to fit exactly would outweigh the rest.
_PRIOR_DOFS = np.geomspace(3, 3000, 25)
# The levels' noise differs if that gains so much log likelihood, and their variances are as spread
# as estimates on so few degrees of freedom: by a quarter. Less would barely move a prediction.
_UNEQUAL_GAIN, _UNEQUAL_DOF = 2.5, 30.0
# Pearson's statistic counts when it is this many times its degrees of freedom, and this many
# standard errors above them.
_OVERDISPERSED, _CLEARLY = 1.2, 3.0


class Errors(NamedTuple):
    """A shard's errors, each scaled to the size of its noise alone."""

    levels: np.ndarray  # (n, groupings)
    frequency: np.ndarray
    freedom: np.ndarray  # one less the row's leverage
    error: np.ndarray


class LevelVariances(NamedTuple):
    """The variances of one grouping's levels, under a scaled inverse chi-squared prior."""

    grouping: int
    squares: np.ndarray  # each level's sum of squared errors
    dof: np.ndarray  # and its degrees of freedom
    prior_dof: float
    prior_scale: float
    gain: float  # in log likelihood, over equal variances

    @classmethod
    def learn(cls, grouping: int, squares: np.ndarray, dof: np.ndarray) -> Self:
        """Empirical Bayes: the prior maximises the likelihood of the ``squares``."""
        pooled = max(squares.sum() / max(dof.sum(), 1e-300), 1e-30)
        # A level's errors can all be zero, as whole numbers are, and the next one not.
        squares = np.maximum(squares, 1e-2 * pooled * dof)
        seen, count = squares[dof > 0], dof[dof > 0]
        if len(count) < 2 or np.sum(np.maximum(count - 1, 0.0)) < 2:
            return cls(grouping, squares, dof, 1e9, pooled, 0.0)
        prior, scale = _PRIOR_DOFS[:, None], np.full((len(_PRIOR_DOFS), 1), pooled)
        for _ in range(30):
            weight = 1 / (prior * scale + seen)
            scale = (weight @ seen / (weight @ count))[:, None]
        terms = gammaln((prior + count) / 2) - gammaln(prior / 2)
        terms -= count / 2 * np.log(prior * scale)
        terms -= (prior + count) / 2 * np.log1p(seen / (prior * scale))
        best = (likelihood := terms.sum(axis=1)).argmax()
        gain = likelihood[best] - likelihood[-1]
        return cls(grouping, squares, dof, _PRIOR_DOFS[best], scale[best, 0], gain)

    @property
    def differ(self) -> bool:
        return self.gain > _UNEQUAL_GAIN and self.prior_dof < _UNEQUAL_DOF

    def shrink(self, squares: np.ndarray, dof: np.ndarray) -> np.ndarray:
        return (self.prior_dof * self.prior_scale + squares) / (self.prior_dof + dof)

    @property
    def variances(self) -> np.ndarray:
        """Each level's, and last their mean, for a level not seen in fit."""
        own = self.shrink(self.squares, self.dof)
        return np.r_[own, np.average(own, weights=self.dof + 1e-300)]

    def divide(self, errors: Errors) -> Errors:
        sd = np.sqrt(self.variances)[errors.levels[:, self.grouping]]
        return errors._replace(error=errors.error / sd)


def level_variances(errors: Shards[Errors], n_levels: Sequence[int]) -> list[LevelVariances]:
    """Factors whose product is a row's variance: those of the grouping in which it differs most,
    then those of the next, for as long as they clearly differ."""
    found: list[LevelVariances] = []
    left = dict(enumerate(n_levels))
    while left:
        sums = errors.sum(partial(_level_sums, tuple(left.items())))
        each = (LevelVariances.learn(g, *own) for g, own in zip(left, sums, strict=True))
        best = max(each, key=lambda variances: (variances.differ, variances.gain))
        if found and not best.differ:
            break
        found.append(best)
        errors = errors.map(best.divide, keep=False)
        del left[best.grouping]
    return found


def _level_sums(sizes: Sequence[tuple[int, int]], errors: Errors) -> tuple[np.ndarray, ...]:
    dof = errors.frequency * errors.freedom
    columns = dof * errors.error**2, dof
    return tuple(
        np.array([np.bincount(errors.levels[:, g], each, m) for each in columns]) for g, m in sizes
    )


def noise_by_level(fit: Fit, n_levels: Sequence[int], *, insist: bool = False) -> Noise:
    """From a Gaussian fit's residuals: only where they clearly differ, unless one ``insist``s."""
    errors = fit.problem.tables.map(partial(_residuals, Solution.of(fit)), fit.expansions)
    found = [each for each in level_variances(errors, n_levels) if insist or each.differ]
    return Noise(tuple((each.grouping, each.variances / each.variances[-1]) for each in found))


def tempered(noise: Noise, power: float) -> Noise:
    """Each factor to this power, again with a mean of 1, which a new level gets."""
    raised = ((g, factors[:-1] ** power) for g, factors in noise.by_level)
    return noise if power == 1 else Noise(tuple((g, np.r_[f / f.mean(), 1.0]) for g, f in raised))


def _residuals(solution: Solution, table: Table, expansion: Expansion) -> Errors:
    rows, (_, levels, y, frequency, size) = RowPosterior(solution, table, expansion), table.rows
    leverage = rows.precision * (rows.variance + rows.shared_variance) / frequency
    freedom = np.maximum(1 - leverage, 1e-6)
    return Errors(levels, frequency, freedom, (y - rows.center) * np.sqrt(size / freedom))


def overdispersion(tuned: Tuned) -> float:
    """Pearson's statistic over its degrees of freedom, or 1 unless that is clearly above 1."""
    fit, problem = tuned.fit, tuned.fit.problem
    has_one_trial = problem.size <= problem.mass * fit.family.default_size * (1 + 1e-12)
    if fit.family.has_dispersion or (fit.family.is_bounded and has_one_trial):
        return 1.0
    squares, variance, mass = problem.tables.sum(
        partial(_pearson, Solution.of(fit)), fit.expansions
    )
    dof = mass - fit.shared.dof.sum() - sum(map(np.sum, tuned.gradient.dof))
    if dof < 1 or squares < max(_OVERDISPERSED * dof, dof + _CLEARLY * np.sqrt(variance)):
        return 1.0
    return float(squares / dof)


def _pearson(solution: Solution, table: Table, expansion: Expansion) -> np.ndarray:
    """The statistic, its variance and its rows. Tiny variances are raised, so that no one row can
    swamp them. Where zeros are modelled apart, only the other rows count."""
    rows, family = table.rows, solution.family
    weight = rows.weight
    if isinstance(family, ExcessZeros):
        family, weight = family.without_zeros(), weight * (rows.y > 0)
    mean = family.mean(rows.size, expansion.eta)
    variance = family.variance(rows.size, mean)
    floor = np.maximum(variance, 0.2)
    squares = 1 + ((rows.y - mean) ** 2 - variance) / floor
    return np.r_[
        np.array([squares, variance * (1 + 2 * variance) / floor**2]) @ weight, weight.sum()
    ]
