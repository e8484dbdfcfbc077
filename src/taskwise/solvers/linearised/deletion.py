"""The deviance without each level of a grouping, at the fit's variances.

Leaving a level's rows out of the working model is a downdate by those rows, and the other rows'
deviance is a quadratic in the move that it causes. That is exact for the Gaussian family. For the
others it is the first of Newton's steps, and ``refit`` goes further.
"""

from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ...progress import track
from ..mixed.climb import climb
from ..mixed.fit import Fit
from ..mixed.laplace import Expansion
from ..mixed.problem import Table
from ..shards import Shards
from .refit import changes_given_shared, most_siblings, refit_without, sensitivity
from .working import Estimates, Working

# Budgets, in rows visited. Levels are refitted, the most influential first, as far as theirs goes:
# the first for nested groupings, whose other levels are corrected more cheaply, and the second for
# crossed ones. Past that there are so many levels that each moves the fit very little.
_NESTED_REFIT_ROWS, _CROSSED_REFIT_ROWS, _CORRECTION_ROWS = 1_000_000, 10_000_000, 20_000_000
_FEW_LEVELS = 20  # are all refitted, at about the cost of the fit
_ROWS_PER_PASS = 3_000  # a pass's fixed cost
_STEP = 1e-3  # of η, for the deviance's derivatives


class Deleted(NamedTuple):
    """Deviances on the scored rows; arrays have one entry for each level left out."""

    deviance: float  # with no level left out
    others_gain: np.ndarray  # the fall in the other levels' deviance
    gain_variance: np.ndarray  # its sampling variance, over independent rows
    level_loss: np.ndarray  # the rise in the level's own, once it is predicted as a new one
    shifts: np.ndarray  # (m, p): the move of θ, in units of its posterior's root
    slope: np.ndarray  # (p,): that of the deviance in those units

    @property
    def change(self) -> np.ndarray:
        return self.level_loss - self.others_gain


def explained_without(fit: Fit, g: int) -> tuple[float, np.ndarray]:
    """The deviance explained on all training rows, with every level and without each one."""
    problem, deleted = fit.problem, delete_each_level(fit, g)
    without = deleted.deviance + deleted.change
    if not problem.is_gaussian:
        crossed = sum(problem.n_levels[h] * problem.groupings[h].width for h in problem.crossed)
        cost = problem.n_rows + _ROWS_PER_PASS + crossed**3 // 2_000
        refits = (_CROSSED_REFIT_ROWS if crossed else _NESTED_REFIT_ROWS) // cost
        refits = _FEW_LEVELS if len(without) <= _FEW_LEVELS else refits
        if not crossed and refits < len(without):
            without += _correction(fit, g, deleted, _CORRECTION_ROWS // cost)
        order = np.argsort(-np.vecdot(deleted.shifts, deleted.shifts), kind="stable")
        for level in track(order[:refits], "Leaving out each task"):
            without[level] = refit_without(fit, g, level, deleted.shifts[level])
    total = null_deviances(fit, g).sum()
    return float(1 - deleted.deviance / total), 1 - without / total


def _correction(fit: Fit, g: int, deleted: Deleted, passes: int) -> np.ndarray | float:
    """Replace the downdate's terms at fixed θ, and of first order in θ, by their exact values."""
    passes -= max(fit.problem.tables.collect(partial(most_siblings, g)))
    if passes < 1:
        return 0.0
    sizes, axes = np.linalg.eigh(deleted.shifts.T @ deleted.shifts)
    axes = axes[:, sizes >= 1e-3 * sizes[-1]][:, -passes:]
    given, through_shared = changes_given_shared(fit, g, sensitivity(fit, deleted.slope, axes))
    linear = delete_each_level(fit, g, hold_shared=True).change + deleted.shifts @ deleted.slope
    return given + through_shared - linear


def harm(
    fit: Fit, g: int, folds: Shards[np.ndarray], n_folds: int
) -> tuple[np.ndarray, np.ndarray]:
    """The deviance explained that the other levels' held-out rows gain when a level is left out.

    ``folds`` has each row's fold. The second result is the standard error.
    """
    tables = fit.problem.tables
    gain, variance = np.zeros((2, fit.problem.n_levels[g]))
    for fold in track(range(n_folds), "Measuring each task's harm"):
        training, held_out = (
            tables.map(partial(_fold_weights, fold, inside), folds) for inside in (False, True)
        )
        problem = fit.problem.reweighted(training)
        trained = climb(problem, fit.variances, fit.mean, hold=True, tol=1e-4).fit
        deleted = delete_each_level(trained, g, held_out)
        gain += deleted.others_gain
        variance += deleted.gain_variance
    each = null_deviances(fit, g)
    # Where the other levels' targets are all equal, they have no deviance to explain.
    others = np.where(each.sum() - each > 1e-12 * each.sum(), each.sum() - each, np.inf)
    return gain / others, np.sqrt(variance) / others


def null_deviances(fit: Fit, g: int) -> np.ndarray:
    """Each level's deviance under the best constant rate."""
    family, m = fit.likelihood, fit.problem.n_levels[g]
    is_gaussian = fit.problem.is_gaussian  # and so its sizes are precisions

    def sums(table: Table) -> np.ndarray:
        _, _, y, weight, size = table.rows
        return np.array([weight @ (y * size if is_gaussian else y), weight @ size])

    def deviances(rate: float, table: Table) -> np.ndarray:
        _, levels, y, weight, size = table.rows
        mean = np.full(len(y), rate) if is_gaussian else rate * size
        return np.bincount(levels[:, g], weight * family.deviance(y, size, mean), m)

    total, size = fit.problem.tables.sum(sums)
    return fit.problem.tables.sum(partial(deviances, total / size))


def delete_each_level(
    fit: Fit, g: int, scored: Shards[np.ndarray] | None = None, *, hold_shared: bool = False
) -> Deleted:
    """``scored`` has the rows' weights in the deviance; by default, those of the fit."""
    root = np.zeros((len(fit.mean), 1)) if hold_shared else fit.shared.root
    work = partial(_pass_over, Estimates.of(fit)._replace(shared_root=root), g)
    passed = fit.problem.tables.map(work, fit.expansions, *([] if scored is None else [scored]))
    deviance, slope, curvature, spread = passed.sum(itemgetter(0))
    labels, local = map(np.concatenate, zip(*passed.collect(itemgetter(1)), strict=True))
    rise, variance, loss, shifts = np.split(local[np.argsort(labels)], [1, 2, 3], axis=1)
    rise = rise[:, 0] + shifts @ slope + np.vecdot(shifts @ curvature, shifts) / 2
    variance = variance[:, 0] + np.vecdot(shifts @ spread, shifts)
    return Deleted(float(deviance), -rise, np.maximum(variance, 0.0), loss[:, 0], shifts, slope)


def _fold_weights(fold: int, inside: bool, table: Table, folds: np.ndarray) -> np.ndarray:
    return table.rows.weight * ((folds == fold) == inside)


def _pass_over(
    estimates: Estimates,
    g: int,
    table: Table,
    expansion: Expansion,
    scored: np.ndarray | None = None,
) -> tuple[tuple[float, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The terms in θ, which add up over shards, and all others for each of this shard's levels."""
    working = Working(estimates, table, expansion)
    weight, loading = table.rows.weight if scored is None else scored, working.loading()
    below, deviance, above = (
        working.deviance(working.center + side * _STEP, working.variance) for side in (-1, 0, 1)
    )
    slope = (above - below) / (2 * _STEP)
    slope, squares = weight * slope, weight * slope**2
    curvature = weight * (above - 2 * deviance + below) / _STEP**2
    if estimates.likelihood.link == "identity":  # free of the differences' rounding error
        curvature = 2 * weight * table.rows.size
    gradient, forms = loading.gradient(slope), [loading.form(curvature), loading.form(squares)]
    as_new = working.variance_as_new(g)

    local = np.empty((len(table.labels[g]), 3 + loading.shared.shape[1]))
    for batch in loading.levels(table.pairs[g].code):
        precision, pull = batch.take(working.precision), batch.take(working.pull)
        move = -batch.covariance(-precision, pull[:, :, None])[:, :, 0]
        shift = batch.shift(precision * move - pull)
        rise = shift.nested @ gradient.nested + shift.crossed @ gradient.crossed
        rise += forms[0].local(shift) / 2
        rise -= np.vecdot(batch.take(slope) + batch.take(curvature) * move / 2, move)
        variance = forms[1].local(shift) - np.vecdot(batch.take(squares), move**2)
        loss = np.zeros(len(rise))
        if scored is None:
            moments = working.center[batch.rows] + move, batch.effect_variance(-precision, as_new)
            change = working.deviance(*moments, batch.rows) - deviance[batch.rows]
            loss = np.vecdot(batch.take(weight), change)
        local[batch.levels] = np.column_stack([rise, variance, loss, shift.shared])
    shared = weight @ deviance, gradient.shared, forms[0].shared, forms[1].shared
    return shared, (table.labels[g], local)
