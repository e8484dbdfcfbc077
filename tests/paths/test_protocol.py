"""scikit-learn's own checks, on every estimator with a shared representation."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from taskwise import (
    CostPathClassifier,
    DriftPathClassifier,
    DriftPathRegressor,
    ParametricTaskModel,
    QuantilePathRegressor,
    SharedFeatureClassifier,
    SharedFeatureRegressor,
)

ESTIMATORS = [
    QuantilePathRegressor(alpha=1.0, basis="linear"),
    QuantilePathRegressor(task=0, alpha=1.0, basis="linear"),
    CostPathClassifier(alpha=1.0, basis="linear"),
    DriftPathClassifier(0, window=3.0, alpha=0.1),
    DriftPathRegressor(0, window=3.0, alpha=0.1),
    ParametricTaskModel(alpha=1.0, basis="linear"),
    SharedFeatureRegressor(0, alpha=1.0),
    SharedFeatureClassifier(0, alpha=1.0),
]


def expected_failures(estimator):
    failures = {}
    if getattr(estimator, "task", None) is not None or hasattr(estimator, "time"):
        failures["check_estimators_pickle"] = "puts NaN in the task or time column"
    if is_classifier(estimator) and sklearn.__version__.startswith("1.6."):
        reason = "makes two classes by the first row's label, which differs between its two fits"
        failures["check_sample_weight_equivalence_on_dense_data"] = reason
    return failures


@pytest.mark.filterwarnings("ignore:.*not seen in fit")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_columns", [3, 30])
def test_weights_repeat_rows_for_quantiles_by_task(n_columns):
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((15, n_columns)), rng.random(15), rng.integers(1, 5, 15)
    X[:, 0] = np.arange(15) % 3
    model = QuantilePathRegressor(task=0, alpha=1.0, basis="linear")
    repeated = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict(X)
    assert_allclose(model.fit(X, y, weights).predict(X), repeated, atol=1e-6)
