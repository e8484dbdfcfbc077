"""Tests of the parts of an additive model: Miller and Zhang, section 2.3."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..additive.backfit import BackfitRegressor
from ..additive.regressor import AdditiveRegressor
from ..tables.inputs import find_column, read_features, read_target, read_weights
from ..tables.options import check_choice
from ..tables.tasks import TaskIndex
from .layouts import additive_layout, backfit_layout
from .study import Study

MAX_ROWS = 50_000


def component_tests(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, per: str = "component"
) -> pd.DataFrame:
    """Test whether each part of a fitted ``AdditiveRegressor`` or ``BackfitRegressor`` is needed.

    Every test allows each task its own noise variance. A column that is both linear and smooth
    has its straight line counted as linear. An SVR smoother is stood in for by kernel ridge on
    its kernel. Above 50,000 rows the tests use a sample of that many, with a warning.

    Parameters
    ----------
    model : fitted AdditiveRegressor or BackfitRegressor
    X, y, sample_weight
        The rows that it was fitted on.
    per : "component" or "coefficient"

    Returns
    -------
    DataFrame
        By component, the rows are ``linear`` (β = 0 but for the intercept), ``smooth`` (f = 0) and
        ``tasks`` (all have one level and the same slopes), and the columns an F ``statistic``, its
        ``p_value``, ``delta_aic`` and ``delta_bic``. The last two are the criterion without the
        part less that with it, so positive values favour keeping it. A part that the model lacks
        has NaN.

        By coefficient, the columns are the partially linear ``estimate`` of Eq. 7, its sandwich
        ``se``, the t ``statistic`` and its ``p_value``, with NaN for what cannot be identified.
        Task means are given as differences from their average.
    """
    check_choice("per", per, ("component", "coefficient"))
    if not isinstance(model, AdditiveRegressor | BackfitRegressor):
        raise ValueError(
            "component_tests needs a model with a linear and a smooth part: an AdditiveRegressor "
            f"or a BackfitRegressor, not a {type(model).__name__}."
        )
    check_is_fitted(model)
    frame = read_features(model, X, reset=False)
    target, weights = read_target(y, len(frame)), read_weights(sample_weight, len(frame))
    rows = np.flatnonzero(weights)
    if len(rows) > MAX_ROWS:
        warnings.warn(f"The tests use {MAX_ROWS:,} of the {len(rows):,} rows.", stacklevel=2)
        rows = np.sort(np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False))
    frame, target, weights = frame.iloc[rows], target[rows], weights[rows]
    if np.ptp(target) == 0:
        raise ValueError("The target is constant, so there is nothing to test.")
    if isinstance(model, AdditiveRegressor):
        layout = additive_layout(model.model_, frame, target, weights)
    else:
        layout = backfit_layout(model, frame)
    column = frame[find_column(frame, model.task, "task")]
    tasks = TaskIndex.learn(column)
    study = Study(layout, target, weights, tasks.codes(column))
    if per == "coefficient":
        return study.coefficients(tasks.labels)
    tests = {"linear": study.linear(), "smooth": study.smooth(), "tasks": study.tasks()}
    columns = ["statistic", "p_value", "delta_aic", "delta_bic"]
    return pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="component"), columns)
