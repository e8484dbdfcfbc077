"""Explained variance without each task, and each task's harm, for the additive model."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..grouped.model import AdditiveModel
from ..grouped.observations import Survey, observe
from ..grouped.row_weights import log_precision
from ..solvers.gaussian.downdate import explained_without, harm
from ..solvers.gaussian.outliers import compare_tasks
from ..solvers.gaussian.problem import Problem
from ..solvers.gaussian.rows import Observations, ShardedRows
from ..solvers.gaussian.system import solve
from ..tables.data import RowSource
from ..tables.tasks import task_folds
from .given import OTHER_ROWS

N_FOLDS = 5


class Downdate:
    """Subtracts each task's term from the shared system, which it rebuilds from the rows."""

    def __init__(self, model: AdditiveModel, given: RowSource, survey: Survey) -> None:
        codes = model.schema.tasks.codes(survey.tasks.labels.to_series(), warn=False)
        weighting = model.weighting
        counts = np.bincount(codes + 1, survey.observations(weighting.kind), len(model.counts) + 1)
        if not np.allclose(counts, np.r_[0, model.counts], rtol=1e-9, atol=0):
            raise ValueError(OTHER_ROWS)
        survey = survey._replace(tasks=model.schema.tasks, sizes=survey.sizes[np.argsort(codes)])
        self.design, self.codes = model.design, codes  # the model may order the tasks otherwise
        self.data = observe(given, survey, model.schema.encoding, model.target, weighting).kept()
        rows = ShardedRows.merged(self.data, keep=False)
        self.fit = solve(Problem(model.design, rows, model.noise[:-1]), model.variances)
        n_rows, evidence = rows.counts.sum(), self.fit.shared.log_evidence
        evidence += log_precision(self.data) - n_rows * np.log(model.target.scale)
        if not abs(evidence - model.log_evidence) < 1e-3 * n_rows:
            raise ValueError(OTHER_ROWS)

    def explained(self) -> tuple[float, np.ndarray]:
        ev, without = explained_without(self.fit)
        return ev, without[self.codes]

    def tests(self, random_state: Any) -> dict[str, np.ndarray]:
        """Each task's harm, over folds within tasks, and the p-values of its being alike."""
        folds = self.data.map(partial(_folds, as_seed(random_state)))
        gain, se = harm(self.fit, self.data, folds, N_FOLDS)
        linear = self.design.without_smooth(), self.design.n_random_linear
        tested = compare_tasks(self.fit, self.data, *linear)._asdict()
        columns = {"harm": gain, "harm_se": se, **tested}
        return {name: values[self.codes] for name, values in columns.items()}


def as_seed(random_state: Any) -> int:
    """Threads must not share a generator, so anything but a seed is turned into one."""
    if isinstance(random_state, int):
        return random_state
    return check_random_state(random_state).randint(2**31 - 1)


def _folds(seed: int, data: Observations) -> np.ndarray:
    return task_folds(data.rows.task[data.row], N_FOLDS, seed).astype(np.int8)
