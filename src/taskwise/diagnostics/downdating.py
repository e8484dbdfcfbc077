"""Explained variance without each task, and each task's harm, for the additive model."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..additive.model import AdditiveModel
from ..additive.observations import Survey, observe
from ..solvers.gaussian.downdate import harm
from ..solvers.gaussian.problem import Problem
from ..solvers.gaussian.rows import Observations, ShardedRows
from ..solvers.gaussian.system import Fit, solve
from ..solvers.shards import Shards
from ..tables.data import RowSource
from ..tables.tasks import task_folds

N_FOLDS = 5


def restore_fit(
    model: AdditiveModel, given: RowSource, survey: Survey
) -> tuple[Shards[Observations], Fit]:
    """Rebuild the solver's state, which the model does not keep, and make sure that it is its."""
    codes = model.schema.tasks.codes(survey.tasks.labels.to_series(), warn=False)
    counts = np.bincount(codes + 1, survey.counts, len(model.counts) + 1)
    if np.allclose(counts, np.r_[0, model.counts], rtol=1e-9, atol=0):
        survey = survey._replace(tasks=model.schema.tasks, sizes=survey.sizes[np.argsort(codes)])
        data = observe(given, survey, model.schema.encoding, model.target).kept()
        problem = Problem(model.design, ShardedRows.merged(data, keep=False), model.noise[:-1])
        fit = solve(problem, model.variances)
        evidence = fit.shared.log_evidence - counts.sum() * np.log(model.target.scale)
        if abs(evidence - model.log_evidence) < 1e-3 * counts.sum():
            return data, fit
    raise ValueError(
        "These are not the rows that the model was fitted on. Give task_influence the same X, y "
        "and sample_weight as fit."
    )


def held_out_harm(
    fit: Fit, data: Shards[Observations], random_state: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Each task's harm and its standard error, over folds within tasks."""
    # Threads must not share a generator, so anything but a seed is turned into one.
    if not isinstance(random_state, int):
        random_state = check_random_state(random_state).randint(2**31 - 1)
    return harm(fit, data, data.map(partial(_folds, random_state)), N_FOLDS)


def _folds(seed: int, data: Observations) -> np.ndarray:
    return task_folds(data.rows.task[data.row], N_FOLDS, seed).astype(np.int8)
