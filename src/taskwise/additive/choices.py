"""What leave-one-out errors decide, since the evidence does not measure squared error.

Noise by task can explain a high task as a noisy one, and the evidence may approve while every
prediction for that task is far too low. Likewise a few wild rows can buy a curve its variance.
Each choice here is a share, not a winner, and is applied to the variances: the result predicts
about as the average of the two fits would, and is still one posterior.
"""

from collections.abc import Callable

import numpy as np

from ..solvers.gaussian.evidence import Tuned
from ..solvers.gaussian.leave_one_out import FittedRows, best_mixture, fitted_rows
from ..solvers.gaussian.noise import TaskResiduals
from ..solvers.gaussian.problem import Problem
from ..solvers.gaussian.system import Fit, Variances, solve
from ..solvers.shards import Shards

Search = Callable[..., Tuned]

# The gain in log likelihood above which the tasks' noise is taken to differ.
_UNEQUAL_NOISE = 2.5
# A smaller share changes too little to pay for another pass over the rows.
_LEAST_SHARE = 0.05
# Leave-one-out errors flatter the fit that has tuned more variances on the same rows, so the full
# model keeps only the share that it earns by so many standard errors.
_MARGIN = 2.0


def with_noise(fit: Fit, share: float) -> tuple[Problem, Variances]:
    """The start of a search in which this share of each task's noise is its own."""
    if share == 0:
        if np.ptp(fit.problem.ratios) == 0:
            return fit.problem, fit.variances
        pooled = float(np.average(fit.task_noise, weights=fit.problem.counts))
        noise = np.full(len(fit.task_noise), pooled)
        return fit.problem.with_noise(noise), fit.variances._replace(noise=1.0)
    noise = TaskResiduals.of(fit).noise(share)
    return fit.problem.with_noise(noise), fit.variances._replace(noise=1.0)


def share_of_task_noise(common: Fit, search: Search) -> tuple[float, Fit]:
    """How far to go from one noise toward each task's own, and the fit that comes nearest."""
    fitted = fitted_rows(common)
    residuals = TaskResiduals.of(common, fitted)
    if residuals.inequality() < _UNEQUAL_NOISE:
        return 0.0, common
    problem = common.problem.with_noise(residuals.noise(1.0))
    by_task = search(problem, common.variances._replace(noise=1.0)).fit
    # A task that was shrunk too far looks noisier still, so the harm shows in the second round.
    by_task = search(*with_noise(by_task, 1.0)).fit
    mixture = best_mixture(common.problem.rows.shards, fitted, fitted_rows(by_task))
    share = min(mixture.share, 1.0)
    return share if share > _LEAST_SHARE else 0.0, by_task if share > 0.5 else common


def share_of_plain(full: Fit, fitted: Shards[FittedRows], plain: Fit) -> float:
    """How far to move the variances of ``full`` toward those of its special case."""
    mixture = best_mixture(full.problem.rows.shards, fitted, fitted_rows(plain))
    share = min(mixture.share + _MARGIN * mixture.se, 1.0)
    return share if share > _LEAST_SHARE else 0.0


def count_tuned(fit: Fit) -> int:
    """How many variances, the noise's aside, came out above zero."""
    shared = np.bincount(fit.problem.features.shared_blocks, fit.shared.dof)[1:]
    return int(np.sum(shared > 0.1) + np.count_nonzero(fit.variances.random))


def between(full: Fit, plain: Fit, share: float) -> Fit:
    """The blocks and task features of ``plain`` are the first of ``full``'s."""

    def mix(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        mixed = (1 - share) * own
        mixed[tuple(map(slice, other.shape))] += share * other
        return mixed

    is_diagonal = full.variances.correlated is None
    variances = Variances(
        mix(full.variances.shared, plain.variances.shared),
        mix(full.variances.random, plain.variances.random),
        1.0,
        None if is_diagonal else mix(full.random_covariance, plain.random_covariance),
    )
    # The plain model's noise may be many times larger, and would swamp an arithmetic mean.
    noise = full.task_noise ** (1 - share) * plain.task_noise**share
    return solve(full.problem.with_noise(noise), variances)
