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
from ..solvers.gaussian.system import Fit, SharedSystem, Variances, solve
from ..solvers.shards import Shards

Search = Callable[..., Tuned]

# The tasks' noise differs if that gains so much log likelihood, and their variances are as spread
# as estimates on so few degrees of freedom: by a quarter. Less would barely move a prediction.
_UNEQUAL_GAIN, _UNEQUAL_DOF = 2.5, 30.0
# A smaller share changes too little to pay for another pass over the rows.
_LEAST_SHARE = 0.05
# Fits whose predictions differ by less than this share of the squared error are about the same.
_SMALL_GAP = 0.01
# So little doubt about its share leaves the full model clearly ahead, and costs it nothing.
_FREE_DOUBT = 0.3


def with_noise(fit: Fit, share: float) -> tuple[Problem, Variances, SharedSystem | None]:
    """The start of a search in which this share of each task's noise is its own."""
    if share > 0:
        noise = TaskResiduals.of(fit).noise(share)
    elif np.ptp(fit.problem.ratios) > 0:
        noise = np.full_like(fit.task_noise, np.average(fit.task_noise, weights=fit.problem.counts))
    else:
        return fit.problem, fit.variances, fit.system
    return fit.problem.with_noise(noise), fit.variances._replace(noise=1.0), None


def share_of_task_noise(common: Fit, search: Search) -> tuple[float, Fit]:
    """How far to go from one noise toward each task's own, and the fit that comes nearest."""
    fitted = fitted_rows(common)
    residuals = TaskResiduals.of(common, fitted)
    if not residuals.differ(_UNEQUAL_GAIN, _UNEQUAL_DOF):
        return 0.0, common
    problem = common.problem.with_noise(residuals.noise(1.0))
    by_task = search(problem, common.variances._replace(noise=1.0)).fit
    # A task that was shrunk too far looks noisier still, so the harm shows in the second round.
    by_task = search(*with_noise(by_task, 1.0)).fit
    share, se, gap = best_mixture(common.problem.rows.shards, fitted, fitted_rows(by_task))
    # The noise does differ, so go as far as the errors allow. The second bound is the textbook
    # standard error: it keeps the cost within that of four rows' errors.
    share += 2 * min(se, 1 / np.sqrt(max(gap, 1e-12) * common.problem.counts.sum()))
    return min(share, 1.0) if share > _LEAST_SHARE else 0.0, by_task if share > 0.5 else common


def share_of_plain(full: Fit, fitted: Shards[FittedRows], plain: Fit) -> float:
    """How far to move the variances of ``full`` toward those of its special case."""
    share, se, gap = best_mixture(full.problem.rows.shards, fitted, fitted_rows(plain))
    # The errors flatter the fit that has tuned more variances on the same rows, so doubt counts
    # against it: that of the share itself, and what those variances can have fitted away.
    flattery = rows_fitted_away(full) - rows_fitted_away(plain)
    doubt = 3 * se + max(flattery, 0.0) / max(gap * full.problem.counts.sum(), 1e-12)
    share = min((share + max(doubt - _FREE_DOUBT, 0.0)) * gap / (gap + _SMALL_GAP), 1.0)
    return share if share > _LEAST_SHARE else 0.0


def rows_fitted_away(fit: Fit) -> float:
    """About how many observations' worth of the errors the tuning has fitted.

    Each variance above zero takes one. Choosing the features, the correlations and the noise by
    task adds about half as much again.
    """
    shared = np.bincount(fit.problem.features.shared_blocks, fit.shared.dof)[1:]
    return 1.5 * float(np.sum(shared > 0.1) + np.count_nonzero(fit.variances.random))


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
    if np.ptp(full.problem.ratios) == 0:  # spares compressing the rows again
        return solve(full.problem, variances._replace(noise=noise[0] / full.problem.ratios[0]))
    return solve(full.problem.with_noise(noise), variances)
