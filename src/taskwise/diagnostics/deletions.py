"""Explained variance without each task, for models that have no closed form for it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from ..additive.refit import predict_quietly, refit
from ..additive.svr import MultiTaskSVR, warn_if_unconverged
from ..metrics.influence import deleted_explained_variance
from ..progress import track
from ..tables.inputs import as_frame, read_features, read_weights


def ev_without(
    model: Any,
    X: Any,
    y: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    n_jobs: int | None = None,
) -> np.ndarray:
    """For each task code, the EV on all rows of ``model`` refitted without that task."""
    frame, weights = as_frame(X), read_weights(weights, len(y))
    used = weights > 0
    frame, y, codes, weights = frame[used], y[used], codes[used], weights[used]
    tasks = range(codes.max() + 1)
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, MultiTaskSVR):
        scores = _warm_starts(model, frame, y, codes, weights)
    else:
        scores = Parallel(n_jobs=n_jobs, return_as="generator")(
            delayed(_refit_without)(model, frame, y, weights, codes != task) for task in tasks
        )
    return np.array(list(track(scores, "Leaving out each task", len(tasks))))


def _warm_starts(
    model: MultiTaskSVR, frame: pd.DataFrame, y: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> Iterator[float]:
    """Every deletion starts from the full solution, and all share one kernel cache."""
    solver = model._solver(read_features(model, frame, reset=False))
    full = solver.solve(y, weights, model._loss)
    for task in range(codes.max() + 1):
        solution = solver.solve(y, weights * (codes != task), model._loss, full)
        warn_if_unconverged(solution)
        yield deleted_explained_variance(y, solver.fitted(solution), sample_weight=weights)


def _refit_without(
    model: Any, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray, others: np.ndarray
) -> float:
    reduced = refit(model, frame[others], y[others], weights[others])
    return deleted_explained_variance(y, predict_quietly(reduced, frame), sample_weight=weights)
