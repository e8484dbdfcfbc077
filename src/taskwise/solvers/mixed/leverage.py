"""A second start for noise with heavy tails.

A row that lies far out in the columns can be fitted, or be taken as wild, and the likelihood has a
maximum for each. A search that starts near least squares finds the first.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .expansion import Expansion
from .fit import Fit, evaluate
from .optimizer import Tuned, fit_at
from .row_posterior import RowPosterior, Solution
from .table import Table

# A row is far out if its leverage on θ exceeds the mean so many times.
_FAR = 3.0
# With no leverage above this, no row can draw the fit to itself.
_HARMLESS = 0.05


def with_second_start(first: Tuned, finish: Callable[[Fit], Tuned], tol: float) -> Tuned:
    """The higher of two maxima. ``finish`` searches from a start, to ``tol`` in log evidence."""
    if (start := _resistant_start(first.fit)) is None:
        return first
    second = finish(start)
    is_comparable = second.fit.problem.integration == first.fit.problem.integration
    is_higher = second.fit.log_evidence > first.fit.log_evidence + 2 * tol
    return second if second.converged and is_comparable and is_higher else first


def _resistant_start(fit: Fit) -> Fit | None:
    """All rows at the θ that is best when those far out count for little (Mallows' weights).

    ``None`` if that θ is within a standard error of the fit's, in every direction.
    """
    problem = fit.problem
    leverages = problem.tables.map(partial(_leverages, Solution.of(fit)), fit.expansions)
    if max(leverages.collect(np.max)) < _HARMLESS:
        return None
    limit = _FAR * fit.shared.dof.sum() / problem.mass
    weights = problem.tables.map(partial(_weights, limit), leverages)
    mean = fit_at(problem.reweighted(weights), fit.variances, fit.mean, tol=0.05).mean
    if (mean - fit.mean) @ fit.sums.information @ (mean - fit.mean) < 1:
        return None
    return evaluate(problem, fit.variances, mean, tol=1e-2)


def _leverages(solution: Solution, table: Table, expansion: Expansion) -> np.ndarray:
    fitted = RowPosterior(solution, table, expansion)
    return fitted.shared_variance * fitted.family.expected_precision(table.rows.size, fitted.mode)


def _weights(limit: float, table: Table, leverages: np.ndarray) -> np.ndarray:
    return table.rows.weight * (limit / np.maximum(leverages, limit)) ** 2
