"""Tests of the parts of an additive model: Miller and Zhang, section 2.3."""

from typing import Any

import numpy as np
import pandas as pd

from ..backfitting.backfit import BackfitRegressor
from ..backfitting.backfit_model import BackfitModel
from ..estimator import model_of
from ..grouped.classifier import AdditiveClassifier
from ..grouped.model import on_fitted_scale
from ..grouped.regressor import AdditiveRegressor
from ..solvers.linearised.components import Test
from ..solvers.threads import using_threads
from ..tables.data import Data
from ..tables.options import check_choice
from ..tables.tasks import TaskIndex
from ..warnings import warn
from .given import read_given
from .layouts import backfit_layout
from .parts import AdditiveStudy
from .study import BackfitStudy

MAX_ROWS = 50_000


def component_tests(
    model: Any,
    X: Any,
    y: Any,
    *,
    grouping: Any = None,
    sample_weight: Any = None,
    per: str = "component",
) -> pd.DataFrame:
    """Test whether each part of a fitted additive model or ``BackfitRegressor`` is needed.

    With a Gaussian target and one grouping, every test allows each task its own noise variance.
    Other families are tested on the scale of their link. A column that is both linear and smooth
    has its straight line counted as linear. An SVR smoother is stood in for by kernel ridge on
    its kernel. Above 50,000 rows the tests use a sample of that many, with a warning.

    Parameters
    ----------
    model : fitted AdditiveRegressor, AdditiveClassifier or BackfitRegressor
    X, y, sample_weight
        The rows that it was fitted on.
    grouping : str or tuple, optional
        For a model with several groupings, the one that the row ``tasks`` is about; by default
        the first. The others stay in the model.
    per : "component" or "coefficient"

    Returns
    -------
    DataFrame
        By component, the rows are ``linear`` (β = 0 but for the intercept), ``smooth`` (f = 0) and
        ``tasks`` (all have one level and the same slopes), and the columns an F ``statistic``, its
        ``p_value``, ``delta_aic`` and ``delta_bic``. The last two are the criterion without the
        part less that with it, so positive values favour keeping it. The criteria are the
        deviance of the fitted values, plus 2 or log n for each degree of freedom of the smoother
        matrix, at the model's variances. A part that the model lacks has NaN.

        By coefficient, the columns are the partially linear ``estimate`` of Eq. 7, its sandwich
        ``se``, the t ``statistic`` and its ``p_value``, with NaN for what cannot be identified.
        Task means are given as differences from their average.
    """
    check_choice("per", per, ("component", "coefficient"))
    if not isinstance(model, AdditiveRegressor | AdditiveClassifier | BackfitRegressor):
        raise ValueError(
            "component_tests needs a model with a linear and a smooth part: an AdditiveRegressor, "
            f"an AdditiveClassifier or a BackfitRegressor, not a {type(model).__name__}."
        )
    given = read_given(model, X, y, sample_weight, grouping=grouping)
    if (n_rows := sum(given.rows.collect(len))) > MAX_ROWS:
        warn(f"The tests use {MAX_ROWS:,} of the {n_rows:,} rows.")
    fitted, data = on_fitted_scale(model_of(model), given.rows.sample(MAX_ROWS))
    if np.all(data.y == data.y[0]):
        raise ValueError("The target is constant, so there is nothing to test.")
    with using_threads(getattr(model, "n_jobs", None)):
        study = _study(fitted, data, given.grouping or 0)
        if per == "coefficient":
            return study.coefficients()
        tests = {
            name: (*test, *_criteria(study, name, test)) for name, test in study.tests().items()
        }
    columns = ["statistic", "p_value", "delta_aic", "delta_bic"]
    return pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="component"), columns)


def _criteria(study: AdditiveStudy | BackfitStudy, part: str, test: Test) -> np.ndarray:
    if np.isnan(test.statistic):
        return np.full(2, np.nan)
    without, within = study.fitness(part)
    return without.criteria(study.n_rows) - within.criteria(study.n_rows)


def _study(model: Any, data: Data, grouping: int) -> AdditiveStudy | BackfitStudy:
    if not isinstance(model, BackfitModel):
        return AdditiveStudy(model, data, grouping)
    tasks = TaskIndex.learn(column := data.frame[model.schema.task_column])
    layout = backfit_layout(model, data)
    return BackfitStudy(layout, data.y, data.weights, tasks.codes(column), tasks.labels)
