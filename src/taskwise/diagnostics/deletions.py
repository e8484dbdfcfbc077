"""Leaving out each task in turn, in the cheapest way that a model allows."""

from functools import singledispatch
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..backfitting.svr_model import SVRModel, warn_if_unconverged
from ..metrics import explained_variance
from ..parallel import map_fits
from ..progress import track
from ..tables.data import Data, RowSource
from ..wrappers.refit import predict_quietly, refit
from .survey import Survey

_STAGE = "Leaving out each task"


class Deletions(Protocol):
    def explained(self) -> tuple[float, np.ndarray]:
        """The EV on all training rows: of the model, and of the model without each task."""


class Refit(NamedTuple):
    estimator: Any
    data: Data
    codes: np.ndarray
    n_jobs: int | None

    def explained(self) -> tuple[float, np.ndarray]:
        tasks = range(self.codes.max() + 1)
        scores = map_fits(self._without, tasks, self.n_jobs, _STAGE)
        return self._score(self.estimator), np.array(scores)

    def _without(self, task: int) -> float:
        return self._score(refit(self.estimator, *self.data.take(self.codes != task).arguments))

    def _score(self, estimator: Any) -> float:
        return _explained(self.data, predict_quietly(estimator, self.data.frame))


class WarmStart(NamedTuple):
    """Every deletion starts from the full solution, and all share one kernel cache."""

    model: SVRModel
    data: Data
    codes: np.ndarray

    def explained(self) -> tuple[float, np.ndarray]:
        (frame, y, weights), loss = self.data.arguments, self.model.loss
        solver = self.model.solver(frame)
        full, without = solver.solve(y, weights, loss), []
        for task in track(range(self.codes.max() + 1), _STAGE):
            solution = solver.solve(y, weights * (self.codes != task), loss, full)
            warn_if_unconverged(solution)
            without.append(_explained(self.data, solver.fitted(solution)))
        return _explained(self.data, self.model.predict(frame)), np.array(without)


def _explained(data: Data, fitted: np.ndarray) -> float:
    return explained_variance(data.y, fitted, sample_weight=data.weights)


@singledispatch
def deletions_of(
    model: Any, estimator: Any, given: RowSource, survey: Survey, n_jobs: int | None
) -> Deletions:
    """The deletions of the ``survey``'s tasks from ``model``, the value of ``estimator``."""
    return Refit(estimator, *_in_memory(given, survey), n_jobs)


@deletions_of.register
def _(model: SVRModel, estimator: Any, given: RowSource, survey: Survey, n_jobs: Any) -> Deletions:
    return WarmStart(model, *_in_memory(given, survey))


def _in_memory(given: RowSource, survey: Survey) -> tuple[Data, np.ndarray]:
    if not isinstance(given, Data):
        raise ValueError("On a Dask frame, task must be an AdditiveRegressor's own task column.")
    return given, survey.tasks.codes(given.frame[survey.tasks.labels.name])
