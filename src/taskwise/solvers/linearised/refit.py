"""Beyond the downdate, for a family whose precisions and variances move with the fit.

A level can be refitted, at the cost of a few passes over all rows. Where groupings are nested
there is a cheaper way to first order in θ: given θ, the outermost levels are independent, so one
pass leaves out a level from each of them, and every deletion reaches the rest through θ alone.
"""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter

import numpy as np
from scipy import sparse

from ...progress import track
from ..mixed.expansion import Expansion, Start
from ..mixed.fit import Fit, expand
from ..mixed.grouping import Root
from ..mixed.optimizer import fit_at
from ..mixed.problem import Integration
from ..mixed.row_posterior import RowPosterior, Solution
from ..mixed.table import Table
from ..shards import Shards

_MAX_CHEAP_STEPS = 5
_TOL, _STEP = 3e-4, 0.02  # in standard errors of θ: the accuracy of a refit, and a difference
_MODE_TOL = 1e-9


def refit_without(fit: Fit, g: int, level: int, shift: np.ndarray) -> float:
    """The deviance on all rows. ``shift`` is the downdate's move of θ, in units of its root.

    The full fit's curvature in θ steers the steps, which makes them cheap. A level that supplied
    much of that curvature does not converge so, and is left to the fit's own search.
    """
    tables, root = fit.problem.tables, fit.shared.root
    problem = fit.problem.reweighted(tables.map(partial(_weights_without, g, level)))
    mean, expansions = fit.mean + root @ shift, fit.expansions
    for _ in range(_MAX_CHEAP_STEPS):
        expansions, step = _expand_at(fit, problem.tables, mean, expansions)
        if step @ step < _TOL**2:
            break
        mean = mean + root @ step
    else:
        expansions = fit_at(problem, fit.variances, fit.mean).expansions
    return float(tables.sum(partial(_deviance, Solution.of(fit)), expansions))


def sensitivity(fit: Fit, slope: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The change in the deviance for a change in θ's score, all in units of θ's root.

    The working model's answer, ``slope``, is corrected by differences along the ``axes``.
    """

    def measure(move: np.ndarray) -> np.ndarray:
        tables, mean = fit.problem.tables, fit.mean + fit.shared.root @ move
        expansions, score = _expand_at(fit, tables, mean, fit.expansions)
        deviance = tables.sum(partial(_deviance, Solution.of(fit)), expansions)
        return np.r_[deviance, score @ axes]

    moves = track(_STEP * axes.T, "Leaving out each task", axes.shape[1])
    changes = (np.array([measure(move) for move in moves]) - measure(0 * slope)) / _STEP
    return slope + axes @ (np.linalg.solve(-changes[:, 1:], changes[:, 0]) - slope @ axes)


def changes_given_shared(fit: Fit, g: int, weights: np.ndarray) -> np.ndarray:
    """For each level of a nested grouping, at the fit's θ: the change in the deviance without
    it, and that in θ's score times the ``weights``, which are in units of θ's root."""
    work = partial(
        _changes, fit.problem.integration, Solution.of(fit), g, fit.shared.root @ weights
    )
    pieces = fit.problem.tables.collect(work, fit.expansions)
    labels, changes = map(np.concatenate, zip(*pieces, strict=True))
    return changes[np.argsort(labels)].T


def most_siblings(g: int, table: Table) -> int:
    """How many passes ``changes_given_shared`` takes over this shard."""
    return int(np.bincount(_ancestors(g, table)).max())


def _ancestors(g: int, table: Table) -> np.ndarray:
    """The outermost level that each level of the grouping lies in."""
    ancestors = np.empty(len(table.labels[g]), dtype=np.intp)
    ancestors[table.pairs[g].code] = table.pairs[table.layout.nesting.order[-1]].code
    return ancestors


def _changes(
    integration: Integration,
    solution: Solution,
    g: int,
    weights: np.ndarray,
    table: Table,
    expansion: Expansion,
) -> tuple[np.ndarray, np.ndarray]:
    codes, ancestors, frequency = table.pairs[g].code, _ancestors(g, table), table.rows.weight
    codes, along = table.per_row(codes), table.shared_part(weights)
    add = sparse.csr_array((np.ones(len(codes)), (ancestors[codes], np.arange(len(codes)))))

    def sums(rows: Table) -> np.ndarray:
        start = _start(solution.roots, table, expansion)
        found = expand(integration, *solution[:3], _MODE_TOL, False, rows, start)
        working = RowPosterior(solution, rows, found)
        deviance = working.deviance(working.center, working.variance)
        return add @ np.column_stack([frequency * deviance, working.pull * along])

    order, sizes = np.argsort(ancestors, kind="stable"), np.bincount(ancestors)
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    before, changes = sums(table), np.empty((len(turns), 2))
    for turn in range(sizes.max()):
        after = sums(table.reweighted(frequency * (turns != turn)[codes]))
        changes[turns == turn] = (after - before)[ancestors[turns == turn]]
    return table.labels[g], changes


def _expand_at(
    fit: Fit, tables: Shards[Table], mean: np.ndarray, near: Shards[Expansion]
) -> tuple[Shards[Expansion], np.ndarray]:
    """The shards at θ = ``mean``, and the score of θ in units of the fit's root."""
    start = tables.map(partial(_start, fit.roots), near, keep=False)
    expansions = tables.map(
        partial(expand, fit.problem.integration, fit.family, fit.roots, mean, _MODE_TOL, False),
        start,
    )
    score = expansions.sum(attrgetter("sums.score")) - mean / fit.prior
    return expansions, score @ fit.shared.root


def _weights_without(g: int, level: int, table: Table) -> np.ndarray:
    return table.rows.weight * (table.rows.levels[:, g] != level)


def _start(roots: Sequence[Root], table: Table, expansion: Expansion) -> Start:
    return expansion.start(table.transform([root.factor for root in roots], expansion.mode))


def _deviance(solution: Solution, table: Table, expansion: Expansion) -> float:
    working = RowPosterior(solution, table, expansion)
    return table.rows.weight @ working.deviance(working.center, working.variance)
