"""Tests of the parts of an additive model: Miller and Zhang, section 2.3."""

from typing import Any

import numpy as np
import pandas as pd

from ..estimator import model_of, weight_kind_of
from ..tables.options import check_choice
from ..tables.partitions import read_rows
from ..tables.tasks import TaskIndex
from ..warnings import warn
from .layouts import layout_of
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
    fitted = model_of(model)
    if type(fitted) not in layout_of.registry:
        raise ValueError(
            "component_tests needs a model with a linear and a smooth part: an AdditiveRegressor "
            f"or a BackfitRegressor, not a {type(model).__name__}."
        )
    given = read_rows(X, y, sample_weight, fitted.schema, weight_kind=weight_kind_of(model))
    if (n_rows := sum(given.collect(len))) > MAX_ROWS:
        warn(f"The tests use {MAX_ROWS:,} of the {n_rows:,} rows.")
    data = given.sample(MAX_ROWS)
    if np.ptp(data.y) == 0:
        raise ValueError("The target is constant, so there is nothing to test.")
    tasks = TaskIndex.learn(column := data.frame[fitted.schema.task_column])
    study = Study(layout_of(fitted, data), data.y, data.weights, tasks.codes(column))
    if per == "coefficient":
        return study.coefficients(tasks.labels)
    tests = {"linear": study.linear(), "smooth": study.smooth(), "tasks": study.tasks()}
    columns = ["statistic", "p_value", "delta_aic", "delta_bic"]
    return pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="component"), columns)
