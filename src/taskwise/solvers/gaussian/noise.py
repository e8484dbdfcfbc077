"""A noise variance for each task, shrunk towards the others' by empirical Bayes."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from .posterior import is_coupled, moments, shard_posterior
from .rows import Rows
from .system import Fit, ShardFit
from .table import Table

# Below three degrees of freedom, a small task that happens to fit exactly would outweigh the rest.
_PRIOR_DOFS = np.geomspace(3, 3000, 25)


class NoisePrior(NamedTuple):
    """A scaled inverse chi-squared distribution of the tasks' variances."""

    dof: float
    scale: float

    @classmethod
    def learn(cls, squares: np.ndarray, dof: np.ndarray) -> "NoisePrior":
        """Maximise the likelihood of the tasks' residual sums of squares, on ``dof`` each."""
        prior = _PRIOR_DOFS[:, None]
        scale = np.full_like(prior, squares.sum() / dof.sum())
        for _ in range(30):
            weight = 1 / (prior * scale + squares)
            scale = (weight @ squares / (weight @ dof))[:, None]
        likelihood = gammaln((prior + dof) / 2) - gammaln(prior / 2)
        likelihood -= dof / 2 * np.log(prior * scale)
        likelihood -= (prior + dof) / 2 * np.log1p(squares / (prior * scale))
        best = likelihood.sum(axis=1).argmax()
        return cls(float(_PRIOR_DOFS[best]), float(scale[best, 0]))

    def shrink(self, squares: np.ndarray, dof: np.ndarray) -> np.ndarray:
        return (self.dof * self.scale + squares) / (self.dof + dof)


def task_noise(fit: Fit) -> np.ndarray:
    """Each task's noise variance, from the residuals of ``fit``."""
    problem, work = fit.problem, partial(_residual_sums, is_coupled(fit))
    squares, variance = fit.shards.by_task(work, problem.tables, problem.rows.shards).T
    dof = np.maximum(problem.counts - variance / fit.task_noise, 0.0)
    if len(dof) == 1 or np.sum(np.maximum(dof - 1, 0.0)) < 2:
        return fit.task_noise
    squares = squares + problem.noise_floor * dof
    return NoisePrior.learn(squares, dof).shrink(squares, dof)


def _residual_sums(coupled: bool, fit: ShardFit, table: Table, rows: Rows) -> np.ndarray:
    """Each task's sums of squared errors and of the variances of its fitted values."""
    fitted = moments(table, shard_posterior(fit, coupled=coupled))
    squares = rows.per_task(rows.squared_error(fitted.mean))
    return np.column_stack([squares, rows.per_task(rows.precision * fitted.variance)])
