"""The held-out errors of the additive model and its baselines, for rows that stay with Dask."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from ..additive.model import AdditiveModel
from ..additive.observations import Survey, observe
from ..additive.regressor import AdditiveRegressor
from ..progress import stage
from ..solvers.gaussian.rows import Observations
from ..tables.data import Data
from ..tables.partitions import Partitioned
from ..tables.tallies import Spread
from ..warnings import UNSEEN, expecting
from .baselines import along_lines, separate_regressions


class HeldOut(NamedTuple):
    n_train: int
    n_test: int
    variance: float  # of the held-out targets
    errors: np.ndarray  # mean squared: of the model, one pooled line, and a line for each task


def score_partitioned(model: AdditiveRegressor, given: Partitioned, seed: int) -> HeldOut:
    train, test = given.holdout(seed)
    with stage("Fitting without the held-out rows"):
        fitted = clone(model).fit(train, None).model_
    with stage("Fitting the baselines"):
        survey = Survey.take(train, fitted.schema.task_column)
        known = observe(train, survey, fitted.schema.encoding, fitted.target).kept()
        pooled = np.linalg.lstsq(*known.sum(_normal_equations))[0]
        # The last line is for a task that fell wholly among the held-out rows.
        lines = np.vstack([known.by_task(_lines), pooled])
        parts = test.collect(partial(_squared_errors, fitted.for_means(), lines))
    sizes, spreads, errors = zip(*parts, strict=True)
    spread = Spread.merge(spreads)
    mean_errors = np.sum(errors, axis=0) / spread.mass
    return HeldOut(int(survey.sizes.sum()), sum(sizes), spread.sd**2, mean_errors)


def _normal_equations(data: Observations) -> tuple[np.ndarray, np.ndarray]:
    x = np.column_stack([np.ones(len(data.rows.y)), data.rows.x])
    weighted = x.T * data.rows.precision
    return weighted @ x, weighted @ data.rows.y


def _lines(data: Observations) -> np.ndarray:
    x, task = data.rows.x[data.row], data.rows.task[data.row]
    return separate_regressions(x, data.y, data.frequency, task)


def _squared_errors(
    model: AdditiveModel,
    lines: np.ndarray,
    data: Data,
) -> tuple[int, Spread, np.ndarray]:
    frame, y, weights = data.arguments
    with expecting(*UNSEEN):
        (x, codes), ours = model.encode(frame), model.predict(frame)
    theirs = model.target.restore(np.array([along_lines(lines[at], x) for at in (-1, codes)]))
    errors = (np.vstack([ours, theirs]) - y) ** 2 @ weights
    return len(y), Spread.of(y, weights), errors
