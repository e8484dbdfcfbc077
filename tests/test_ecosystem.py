"""The estimators inside scikit-learn's tools, with the task or the time as a column."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GroupKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import taskwise as tw

PATH = {"alpha": 1.0, "basis": "linear"}
SVR = tw.MultiTaskSVR("g", coupling=0.1, gamma=0.1, C=3.0, epsilon=0.1)
ESTIMATORS = [
    tw.AdditiveRegressor("g"),
    SVR,
    tw.BackfitRegressor("g", smoother=SVR),
    tw.BlendRegressor([tw.AdditiveRegressor("g", smooth=[]), SVR], "g", cv=2),
    tw.SharedFeatureRegressor("g", alpha=1.0),
    tw.SharedFeatureClassifier("g", alpha=1.0),
    tw.QuantilePathRegressor(task="g", **PATH),
    tw.CostPathClassifier(**PATH),
    tw.DriftPathClassifier("t", window=60, **PATH),
    tw.DriftPathRegressor("t", window=60, **PATH),
    tw.ParametricTaskModel(**PATH),
]
each = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)


def table(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=160), "g": rng.choice(list("abcd"), 160)})
    X["t"] = rng.permutation(160) / 4
    y = 2 * X["x"] + rng.normal(size=160) / 3
    return X.sort_values("t"), (y > 0 if is_classifier(estimator) else y)[X["t"].argsort()]


@each
def test_polars_pickle_and_feature_names(estimator):
    X, y = table(estimator)
    model = clone(estimator).fit(X, y)
    from_polars = clone(estimator).fit(pl.from_pandas(X), pl.from_pandas(y))
    assert from_polars.feature_names_in_.tolist() == ["x", "g", "t"]
    assert_allclose(from_polars.predict(X), model.predict(pl.from_pandas(X)))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@each
@pytest.mark.filterwarnings("ignore:.*not seen in fit")
def test_pipelines_in_grouped_and_time_series_cross_validation(estimator):
    X, y = table(estimator)
    scale = make_column_transformer(
        (StandardScaler(), ["x"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scale.set_output(transform="pandas"), estimator)
    assert cross_val_score(pipeline, X, y, cv=GroupKFold(2), groups=X["g"]).mean() > 0.3
    assert cross_val_score(pipeline, X, y, cv=TimeSeriesSplit(2, test_size=20)).mean() > 0.6


def test_importing_loads_nothing_heavy():
    code = "import sys, taskwise; print({'numba', 'matplotlib', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
