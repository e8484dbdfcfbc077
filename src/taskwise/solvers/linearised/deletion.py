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
from ..mixed.expansion import Expansion
from ..mixed.fit import Fit
from ..mixed.optimizer import fit_at
from ..mixed.row_posterior import RowPosterior, Solution
from ..mixed.table import Table
from ..shards import Shards
from .loading import Loading
from .refit import changes_given_shared, most_siblings, refit_without, sensitivity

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
    gain_variance: np.ndarray  # its sampling variance, over independent rows; only for scored ones
    level_loss: np.ndarray  # the rise in the level's own, once it is predicted as a new one
    shifts: np.ndarray  # (m, p): the move of θ, in units of its posterior's root
    slope: np.ndarray  # (p,): that of the deviance in those units

    @property
    def change(self) -> np.ndarray:
        return self.level_loss - self.others_gain


def explained_without(fit: Fit, g: int, only: np.ndarray | None = None) -> tuple[float, np.ndarray]:
    """The deviance explained on all training rows, with every level and without each one.

    Here and below, ``only`` may mark the levels to leave out; the others' results mean nothing.
    """
    problem, deleted = fit.problem, delete_each_level(fit, g, only=only)
    without = deleted.deviance + deleted.change
    if not problem.is_gaussian:
        crossed = sum(problem.n_levels[h] * problem.groupings[h].width for h in problem.crossed)
        cost = problem.n_rows + _ROWS_PER_PASS + min(crossed**3 // 2_000, 10 * problem.n_rows)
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
    fit: Fit, g: int, folds: Shards[np.ndarray], n_folds: int, only: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The deviance explained that the other levels' held-out rows gain when a level is left out.

    ``folds`` has each row's fold. The second result is the standard error. With ``only``, the first
    fold stands for all.
    """
    tables = fit.problem.tables
    gain, variance = np.zeros((2, fit.problem.n_levels[g]))
    n_scored = n_folds if only is None else 1
    for fold in track(range(n_scored), "Measuring each task's harm"):
        training, held_out = (
            tables.map(partial(_fold_weights, fold, inside), folds) for inside in (False, True)
        )
        problem = fit.problem.reweighted(training)
        trained = fit_at(problem, fit.variances, fit.mean, tol=1e-4)
        deleted = delete_each_level(trained, g, held_out, only=only)
        gain += deleted.others_gain
        variance += deleted.gain_variance
    each = null_deviances(fit, g)
    others = each.sum() - each
    if fit.problem.is_gaussian:  # about their own mean
        mass, total = tables.sum(partial(_level_totals, g, len(each)))
        others -= (total - mass * total.sum() / mass.sum()) ** 2 / (mass.sum() - mass)
    # Where the other levels' targets are all equal, they have no deviance to explain.
    others = np.where(others > 1e-12 * each.sum(), others, np.inf)
    others *= n_scored / n_folds
    return gain / others, np.sqrt(variance) / others


def _level_totals(g: int, m: int, table: Table) -> np.ndarray:
    _, levels, y, weight, size = table.rows
    return np.array([np.bincount(levels[:, g], weight * size * each, m) for each in (1.0, y)])


def null_deviances(fit: Fit, g: int) -> np.ndarray:
    """Each level's deviance under the best constant rate."""
    family, m = fit.family, fit.problem.n_levels[g]

    def sums(table: Table) -> np.ndarray:
        x, _, y, weight, size = table.rows
        return np.array([weight @ (y * size / family.given(x).exposure(size)), weight @ size])

    def deviances(rate: float, table: Table) -> np.ndarray:
        (_, levels, y, weight, size), own = table.rows, family.given(table.rows.x)
        mean = rate * own.exposure(size)
        return np.bincount(levels[:, g], weight * own.deviance(y, size, mean), m)

    total, size = fit.problem.tables.sum(sums)
    return fit.problem.tables.sum(partial(deviances, total / size))


def delete_each_level(
    fit: Fit,
    g: int,
    scored: Shards[np.ndarray] | None = None,
    *,
    hold_shared: bool = False,
    only: np.ndarray | None = None,
) -> Deleted:
    """``scored`` has the rows' weights in the deviance; by default, those of the fit."""
    root = np.zeros((len(fit.mean), 1)) if hold_shared else fit.shared.root
    work = partial(_pass_over, Solution.of(fit)._replace(shared_root=root), g, only)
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
    solution: Solution,
    g: int,
    only: np.ndarray | None,
    table: Table,
    expansion: Expansion,
    scored: np.ndarray | None = None,
) -> tuple[tuple[float, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The terms in θ, which add up over shards, and all others for each of this shard's levels."""
    fitted, family = RowPosterior(solution, table, expansion), solution.family
    weight, loading = table.rows.weight if scored is None else scored, Loading.of(fitted)
    # A Gaussian prediction does not depend on the variance of η.
    variance = 0 * weight if family.is_gaussian else fitted.variance
    below, deviance, above = (
        fitted.deviance(fitted.center + side * _STEP, variance) for side in (-1, 0, 1)
    )
    rate, bend = (above - below) / (2 * _STEP), (above - 2 * deviance + below) / _STEP**2
    if family.is_gaussian:  # free of the differences' rounding error
        bend = 2 * table.rows.size
    slope, squares, curvature = (table.pool(weight * each) for each in (rate, rate**2, bend))
    nesting = table.nesting
    # An outermost level that nothing crosses reaches the other levels through θ alone.
    is_alone = g == nesting.order[-1] and not nesting.crossed
    weighings = [curvature] if scored is None else [curvature, squares]
    forms = [] if is_alone else list(map(loading.form, weighings))
    # A pull on each row changes the deviance by this much, to first order and given θ.
    leverage = 0 * slope if is_alone else loading.effects.covariance(slope[:, None])[:, 0]
    precisions, pulls = loading.effects.precision, table.pool(fitted.pull)
    is_variance_needed = scored is None and not family.is_gaussian
    as_new = table.per_cell(fitted.variance_as_new(g) if is_variance_needed else variance).copy()

    local, moves = np.zeros((len(table.labels[g]), 3 + loading.shared.shape[1])), 0 * pulls
    for batch in loading.levels(
        table.pairs[g].code, None if only is None else only[table.labels[g]]
    ):
        precision, pull = batch.take(precisions), batch.take(pulls)
        move = -batch.covariance(-precision, pull[:, :, None])[:, :, 0]
        batch.put(moves, move)
        if is_variance_needed:
            batch.put(as_new, batch.effect_variance(-precision, as_new))
        shift = batch.shift(change := precision * move - pull)
        if is_alone:
            move = np.vecdot(batch.shared, shift.shared[:, None])
            rise, spread = np.zeros((2, len(move)))
        else:
            rise = np.vecdot(batch.take(leverage), change) + forms[0].local(shift) / 2
            spread = 0 * rise if scored is None else forms[1].local(shift)
        # The level's own rows are no part of the others' deviance.
        rise -= np.vecdot(batch.take(slope) + batch.take(curvature) * move / 2, move)
        spread -= np.vecdot(batch.take(squares), move**2)
        local[batch.levels] = np.column_stack([rise, spread, 0 * move[:, 0], shift.shared])
    if scored is None:
        after = fitted.deviance(fitted.center + table.per_row(moves), table.per_row(as_new))
        local[:, 2] = np.bincount(table.pairs[g].code, table.pool(weight * (after - deviance)))
    quadratic = [form.shared for form in forms] or list(map(loading.shared_form, weighings))
    bending, spreading = quadratic[0], quadratic[-1]
    return (weight @ deviance, slope @ loading.shared, bending, spreading), (table.labels[g], local)
