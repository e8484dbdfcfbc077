"""Fitting a fitted model again on other rows, with its tuning held fixed."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..estimator import Estimator, holding, model_of
from ..tables.data import Data
from ..tables.inputs import as_frame
from ..tables.options import is_auto
from ..warnings import UNSEEN, expecting
from .protocols import Learner
from .weighting import fit_weighted


def refit(model: Learner, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray) -> Any:
    """Return a new model fitted to these rows, whose weights are positive.

    The SVR, backfitting and blending also keep their encoding and their number of tasks, and a
    pipeline keeps its fitted transformers.
    """
    if hasattr(model, "best_estimator_"):
        return refit(model.best_estimator_, frame, y, weights)
    if isinstance(model, Pipeline):
        rows = model[:-1].transform(table_for(model, frame)) if len(model) > 1 else frame
        name, last = model.steps[-1]
        rows = rows if hasattr(rows, "toarray") else as_frame(rows)
        return Pipeline([*model.steps[:-1], (name, refit(last, rows, y, weights))])
    if isinstance(model, Estimator) and hasattr(value := model_of(model), "refit"):
        return holding(model, value.refit(Data(value.schema.read(frame), y, weights)))
    tuned = {
        name: getattr(model, f"{name}_")
        for name, value in model.get_params(deep=False).items()
        if is_auto(value) and np.isscalar(getattr(model, f"{name}_", None))
    }
    return fit_weighted(clone(model).set_params(**tuned), table_for(model, frame), y, weights)


def table_for(model: Learner, frame: Any) -> Any:
    """``frame`` as ``model`` expects it: a model fitted on an array objects to column names."""
    unnamed = isinstance(frame, pd.DataFrame) and not any(isinstance(c, str) for c in frame.columns)
    ours = hasattr(model, "task")
    return frame.to_numpy() if unnamed and not ours else frame


def predict_quietly(model: Learner, frame: pd.DataFrame) -> np.ndarray:
    """Folds and deletions leave tasks and categories out on purpose, which is no news."""
    with expecting(*UNSEEN):
        return np.asarray(model.predict(table_for(model, frame)), dtype=float).reshape(len(frame))
