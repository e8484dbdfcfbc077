"""A noise variance for each task, shrunk towards the others' by empirical Bayes."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from .posterior import moments, posterior_of
from .system import Fit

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
    rows, current = fit.problem.rows, fit.task_noise
    fitted = moments(fit.problem.table, posterior_of(fit))
    used = rows.per_task(rows.weight * fitted.variance) / current
    dof = np.maximum(fit.problem.counts - used, 0.0)
    if len(dof) == 1 or np.sum(np.maximum(dof - 1, 0.0)) < 2:
        return current
    squares = rows.per_task(rows.squared_error(fitted.mean)) + fit.problem.noise_floor * dof
    return NoisePrior.learn(squares, dof).shrink(squares, dof)
