"""Explained variance without each task, and each task's harm, for the additive model."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from ..additive.observations import Observations, Survey, merged_rows, observe
from ..additive.regressor import AdditiveRegressor
from ..progress import track
from ..solvers.gaussian.downdate import delete_each_task
from ..solvers.gaussian.problem import Problem
from ..solvers.gaussian.rows import Rows
from ..solvers.gaussian.system import Fit, solve
from ..solvers.shards import Shards
from ..tables.partitions import InMemory, Partitioned
from ..tables.tasks import task_folds

N_FOLDS = 5


class Harm(NamedTuple):
    gain: np.ndarray
    se: np.ndarray


def restore_fit(
    model: AdditiveRegressor, given: InMemory | Partitioned, survey: Survey
) -> tuple[Shards[Observations], Fit]:
    """Rebuild the solver's state, which the model does not keep, and make sure that it is its."""
    codes = model._tasks.codes(survey.tasks.labels.to_series(), warn=False)
    counts = np.bincount(codes + 1, survey.counts, len(model.tasks_) + 1)
    if np.allclose(counts, np.r_[0, model._counts], rtol=1e-9, atol=0):
        survey = survey._replace(tasks=model._tasks, sizes=survey.sizes[np.argsort(codes)])
        data = observe(given, survey, model._encoding, model._target).kept()
        problem = Problem(model._design, merged_rows(data, keep=False), model._noise[:-1])
        fit = solve(problem, model._variances)
        evidence = fit.shared.log_evidence - counts.sum() * np.log(model._target.scale)
        if abs(evidence - model.log_evidence_) < 1e-3 * counts.sum():
            return data, fit
    raise ValueError(
        "These are not the rows that the model was fitted on. Give task_influence the same X, y "
        "and sample_weight as fit."
    )


def explained_without(fit: Fit) -> tuple[float, np.ndarray]:
    """The explained variance on all training rows, with every task and without each one."""
    deleted = delete_each_task(fit, fit.problem.rows.shards)
    # The target is standardised, so its sum of squares is the number of observations.
    total = fit.problem.counts.sum()
    without = deleted.error - deleted.others_gain + deleted.own_loss
    return float(1 - deleted.error / total), 1 - without / total


def harm(fit: Fit, data: Shards[Observations], random_state: Any) -> Harm:
    """The explained variance that the other tasks' held-out rows gain when a task is left out."""
    problem = fit.problem
    # Threads must not share a generator, so anything but a seed is turned into one.
    if not isinstance(random_state, int):
        random_state = check_random_state(random_state).randint(2**31 - 1)
    folds = data.map(partial(_folds, random_state))
    gain, variance = np.zeros((2, len(problem.counts)))
    for fold in track(range(N_FOLDS), "Measuring each task's harm"):
        training, held_out = (
            data.map(partial(_fold_rows, fold, inside), folds, keep=data.is_local)
            for inside in (False, True)
        )
        deleted = delete_each_task(solve(problem.with_rows(training), fit.variances), held_out)
        gain += deleted.others_gain
        variance += deleted.gain_variance

    counts, sums = problem.counts, problem.rows.sums
    squares = problem.rows.shards.by_task(_squares)
    others = squares.sum() - squares - (sums.sum() - sums) ** 2 / (counts.sum() - counts)
    # Where the other tasks' targets are all equal, they have no variance to explain.
    others = np.where(others > 1e-12 * squares.sum(), others, np.inf)
    return Harm(gain / others, np.sqrt(variance) / others)


def _folds(seed: int, data: Observations) -> np.ndarray:
    return task_folds(data.rows.task[data.row], N_FOLDS, seed).astype(np.int8)


def _fold_rows(fold: int, inside: bool, data: Observations, folds: np.ndarray) -> Rows:
    return data.weighted(data.weights * ((folds == fold) == inside))


def _squares(rows: Rows) -> np.ndarray:
    return rows.per_task(rows.squared_error(np.zeros(len(rows.y))))
