"""A noise variance for each task, shrunk towards the others' by empirical Bayes."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from ..shards import Shards
from .leave_one_out import FittedRows, fitted_rows
from .rows import Rows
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
        likelihood, scale = _likelihoods(squares, dof)
        best = likelihood.argmax()
        return cls(float(_PRIOR_DOFS[best]), float(scale[best]))

    def shrink(self, squares: np.ndarray, dof: np.ndarray) -> np.ndarray:
        return (self.dof * self.scale + squares) / (self.dof + dof)


class TaskResiduals(NamedTuple):
    """Each task's residual sum of squares, and its degrees of freedom."""

    squares: np.ndarray
    dof: np.ndarray
    noise_used: np.ndarray  # by the fit that left these residuals

    @classmethod
    def of(cls, fit: Fit, fitted: Shards[FittedRows] | None = None) -> Self:
        problem = fit.problem
        sums = problem.rows.shards.by_task(_residual_sums, fitted or fitted_rows(fit))
        dof = np.maximum(problem.counts - sums[:, 1], 0.0)
        return cls(sums[:, 0] + problem.noise_floor * dof, dof, fit.task_noise)

    @property
    def can_differ(self) -> bool:
        """Whether there is enough to compare the tasks' noise."""
        return len(self.dof) > 1 and np.sum(np.maximum(self.dof - 1, 0.0)) >= 2

    def differ(self, least_gain: float, most_dof: float) -> bool:
        """Whether the tasks' noise differs clearly, and by as much as estimates on ``most_dof``."""
        if not self.can_differ:
            return False
        likelihood = _likelihoods(self.squares, self.dof)[0]
        best = likelihood.argmax()
        return likelihood[best] > likelihood[-1] + least_gain and _PRIOR_DOFS[best] < most_dof

    def noise(self, share: float = 1.0) -> np.ndarray:
        """Variances that are this share each task's own, and for the rest the pooled one."""
        if not self.can_differ:
            return self.noise_used
        own = NoisePrior.learn(self.squares, self.dof).shrink(self.squares, self.dof)
        return share * own + (1 - share) * self.squares.sum() / self.dof.sum()


def task_noise(fit: Fit) -> np.ndarray:
    """Each task's noise variance, from the residuals of ``fit``."""
    return TaskResiduals.of(fit).noise()


def _likelihoods(squares: np.ndarray, dof: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the prior's degrees of freedom, the best log likelihood and its scale."""
    prior = _PRIOR_DOFS[:, None]
    scale = np.full_like(prior, squares.sum() / dof.sum())
    for _ in range(30):
        weight = 1 / (prior * scale + squares)
        scale = (weight @ squares / (weight @ dof))[:, None]
    likelihood = gammaln((prior + dof) / 2) - gammaln(prior / 2)
    likelihood -= dof / 2 * np.log(prior * scale)
    likelihood -= (prior + dof) / 2 * np.log1p(squares / (prior * scale))
    return likelihood.sum(axis=1), scale[:, 0]


def _residual_sums(rows: Rows, fitted: FittedRows) -> np.ndarray:
    """Each task's sums of squared errors and of leverages."""
    squares = rows.per_task(rows.squared_error(fitted.mean))
    return np.column_stack([squares, rows.per_task(rows.precision * fitted.variance)])
