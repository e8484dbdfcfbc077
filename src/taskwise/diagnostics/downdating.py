"""Explained variance without each task, and each task's harm, for the additive model."""

from typing import Any, NamedTuple

import numpy as np

from ..additive.regressor import AdditiveRegressor, Observations
from ..additive.training import problem_of
from ..progress import track
from ..solvers.gaussian.downdate import delete_each_task
from ..solvers.gaussian.problem import Problem
from ..solvers.gaussian.rows import Rows
from ..solvers.gaussian.system import Fit, solve
from ..tables.tasks import task_folds

N_FOLDS = 5


class Harm(NamedTuple):
    gain: np.ndarray
    se: np.ndarray


def restore_fit(model: AdditiveRegressor, data: Observations) -> Fit:
    """The solver's state for the model's training rows, which the model does not keep."""
    return solve(problem_of(model._design, data.rows, model._noise[:-1]), model._variances)


def explained_without(fit: Fit) -> tuple[float, np.ndarray]:
    """The explained variance on all training rows, with every task and without each one."""
    deleted = delete_each_task(fit, fit.problem.rows)
    # The target is standardised, so its sum of squares is the number of observations.
    total = fit.problem.counts.sum()
    without = deleted.error - deleted.others_gain + deleted.own_loss
    return float(1 - deleted.error / total), 1 - without / total


def harm(fit: Fit, data: Observations, random_state: Any) -> Harm:
    """The explained variance that the other tasks' held-out rows gain when a task is left out."""
    problem, rows = fit.problem, data.rows
    folds = task_folds(rows.task[data.row], N_FOLDS, random_state)
    gain, variance = np.zeros((2, len(problem.counts)))
    for fold in track(range(N_FOLDS), "Measuring each task's harm"):
        training, held_out = (
            Rows.merge(rows.x, rows.task, data.row, data.y, data.weights * chosen)
            for chosen in (folds != fold, folds == fold)
        )
        refit = solve(Problem(problem.table, training, problem.ratios), fit.variances)
        deleted = delete_each_task(refit, held_out)
        gain += deleted.others_gain
        variance += deleted.gain_variance

    counts, sums = problem.counts, rows.per_task(rows.weight * rows.y)
    squares = rows.per_task(rows.squared_error(np.zeros(len(rows.y))))
    others = squares.sum() - squares - (sums.sum() - sums) ** 2 / (counts.sum() - counts)
    # Where the other tasks' targets are all equal, they have no variance to explain.
    others = np.where(others > 1e-12 * squares.sum(), others, np.inf)
    return Harm(gain / others, np.sqrt(variance) / others)
