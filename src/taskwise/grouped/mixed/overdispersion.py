"""Counts that scatter more than a family without a dispersion of its own allows."""

from functools import partial

import numpy as np

from ...solvers.families import Likelihood
from ...solvers.mixed.climb import Tuned
from ...solvers.mixed.laplace import Expansion
from ...solvers.mixed.problem import Table

# Pearson's statistic counts when it is this many times its degrees of freedom, and this many
# standard errors above them.
_OVERDISPERSED, _CLEARLY = 1.2, 3.0


def overdispersion(tuned: Tuned, *, cautious: bool = False) -> float:
    """Pearson's statistic over its degrees of freedom, or 1 unless that is clearly above 1.

    The excess often grows with the count, and large counts weigh most in a fit. ``cautious`` takes
    the ratio with each row weighted so, where that is the larger.
    """
    fit, problem = tuned.fit, tuned.fit.problem
    is_binary = fit.likelihood.link == "logit" and problem.size <= problem.mass
    if fit.likelihood.has_dispersion or is_binary:
        return 1.0
    sums = problem.tables.sum(partial(_pearson, fit.likelihood), fit.expansions)
    squares, variance, seen, due = sums
    dof = problem.mass - fit.shared.dof.sum() - sum(map(np.sum, tuned.slopes.dof))
    if dof < 1 or squares < max(_OVERDISPERSED * dof, dof + _CLEARLY * np.sqrt(variance)):
        return 1.0
    if cautious:
        squares = max(squares, problem.mass * seen / due)
    return float(squares / dof)


def overdispersion_notes(tuned: Tuned) -> list[str]:
    if (ratio := overdispersion(tuned)) == 1:
        return []
    family, remedy = "Poisson", "Use family='negative_binomial'."
    if tuned.fit.likelihood.link == "logit":
        family, remedy = "binomial", "Add a column that numbers the rows to task, as a grouping."
    return [
        f"Overdispersion: the counts vary {ratio:.1f} times as much as a {family} model allows, so "
        f"its standard errors and intervals are too narrow. {remedy}"
    ]


def _pearson(likelihood: Likelihood, table: Table, expansion: Expansion) -> np.ndarray:
    """The statistic, its variance, and the sums of the squared residuals and of their variances.

    Tiny variances are raised, so no one row can swamp the first two.
    """
    rows = table.rows
    mean = likelihood.mean(rows.size, expansion.eta)
    variance = likelihood.variance(rows.size, mean)
    floor = np.maximum(variance, 0.2)
    squares = 1 + ((rows.y - mean) ** 2 - variance) / floor
    spread = variance * (1 + 2 * variance) / floor**2
    return np.array([squares, spread, (rows.y - mean) ** 2, variance]) @ rows.weight
