"""scikit-learn's own checks, on every estimator with a shared representation."""

import pytest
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
    if getattr(estimator, "task", None) is None and not hasattr(estimator, "time"):
        return {}
    return {"check_estimators_pickle": "puts NaN in the task or time column"}


@pytest.mark.filterwarnings("ignore:.*not seen in fit")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)
