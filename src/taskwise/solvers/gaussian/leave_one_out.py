"""Each observation's error had it been left out of the fit, in closed form at fixed variances."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..shards import Shards
from .posterior import is_coupled, moments, shard_posterior
from .rows import Rows
from .system import Fit, ShardFit
from .table import Table


class FittedRows(NamedTuple):
    """The posterior at each of a shard's rows."""

    mean: np.ndarray
    variance: np.ndarray  # of the mean, in units of the task's noise

    def freedom(self, rows: Rows) -> np.ndarray:
        """1 − the leverage of one observation: its residual over its error when left out."""
        one = rows.precision / np.maximum(rows.frequency, 1.0)
        return np.maximum(1 - one * self.variance, 1e-6)


class Mixture(NamedTuple):
    """The share of a second fit that gives a mixture of two fits its least squared error."""

    share: float  # not confined to [0, 1]
    se: float  # by a jackknife over tasks, since one task can hold nearly all of the difference
    gap: float  # the mean squared difference of the two fits, over the first one's error


def fitted_rows(fit: Fit) -> Shards[FittedRows]:
    return fit.shards.map(partial(_fitted_rows, is_coupled(fit)), fit.problem.tables)


def _fitted_rows(coupled: bool, fit: ShardFit, table: Table) -> FittedRows:
    fitted = moments(table, shard_posterior(fit, coupled=coupled))
    return FittedRows(fitted.mean, fitted.variance / fit.task_noise[table.task])


def best_mixture(
    rows: Shards[Rows], first: Shards[FittedRows], second: Shards[FittedRows]
) -> Mixture:
    """Regress the first fit's leave-one-out errors on the difference between the two fits'."""
    sums = rows.by_task(_mixture_sums, first, second)
    pull, size, squares = sums.sum(axis=0)
    if size <= 0 or squares <= 0:
        return Mixture(0.0, 0.0, 0.0)
    without = (pull - sums[:, 0]) / np.maximum(size - sums[:, 1], 1e-9 * size)
    return Mixture(pull / size, float(np.sqrt((len(sums) - 1) * without.var())), size / squares)


def _mixture_sums(rows: Rows, first: FittedRows, second: FittedRows) -> np.ndarray:
    # An observation's error is its row's error, plus its own departure from the row's mean.
    gain, other_gain = 1 / first.freedom(rows), 1 / second.freedom(rows)
    error = gain * (rows.y - first.mean)
    change, gain_change = error - other_gain * (rows.y - second.mean), gain - other_gain
    terms = rows.precision * change * np.array([error, change])
    terms += rows.scatter * gain_change * np.array([gain, gain_change])
    squares = gain**2 * rows.squared_error(first.mean)
    return np.column_stack([rows.per_task(term) for term in (*terms, squares)])
