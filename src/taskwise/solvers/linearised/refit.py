"""Newton's steps from a downdate to the fit without one level, for a family that needs them."""

from functools import partial
from operator import attrgetter

import numpy as np

from ..mixed.climb import climb
from ..mixed.fit import Fit
from ..mixed.grouping import Root
from ..mixed.laplace import Expansion, expand
from ..mixed.problem import Table
from .working import Estimates, Working

_MAX_CHEAP_STEPS = 5
_TOL = 3e-4  # of a step in θ, in its standard errors
_MODE_TOL = 1e-8


def refit_without(fit: Fit, g: int, level: int, shift: np.ndarray) -> float:
    """The deviance on all rows. ``shift`` is the downdate's move of θ, in units of its root.

    The full fit's curvature in θ steers the steps, which makes them cheap. A level that supplied
    much of that curvature does not converge so, and is left to the fit's own climb.
    """
    tables, root, estimates = fit.problem.tables, fit.shared.root, Estimates.of(fit)
    problem = fit.problem.reweighted(tables.map(partial(_weights_without, g, level)))
    mean, expansions = fit.mean + root @ shift, fit.expansions
    for _ in range(_MAX_CHEAP_STEPS):
        start = tables.map(partial(_effects, fit.roots), expansions, keep=False)
        work = partial(expand, fit.likelihood, fit.roots, mean, _MODE_TOL, False)
        expansions = problem.tables.map(work, start)
        step = (expansions.sum(attrgetter("sums.score")) - mean / fit.prior) @ root
        if step @ step < _TOL**2:
            break
        mean = mean + root @ step
    else:
        expansions = climb(problem, fit.variances, fit.mean, hold=True).fit.expansions
    return float(tables.sum(partial(_deviance, estimates), expansions))


def _weights_without(g: int, level: int, table: Table) -> np.ndarray:
    return table.rows.weight * (table.rows.levels[:, g] != level)


def _effects(roots: list[Root], table: Table, expansion: Expansion) -> np.ndarray:
    return table.transform([root.factor for root in roots], expansion.mode)


def _deviance(estimates: Estimates, table: Table, expansion: Expansion) -> float:
    working = Working(estimates, table, expansion)
    return table.rows.weight @ working.deviance(working.center, working.variance)
