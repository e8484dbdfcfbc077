import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVR

from taskwise import MultiTaskSVR

FIXED = {"coupling": 0.1, "gamma": 0.2, "C": 2.0, "epsilon": 0.1}


def slopes(seed, spread, n=400):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"task": random.integers(0, 8, n), "x": random.normal(size=n)})
    slope = 1 + spread * np.linspace(-1, 1, 8)
    return X, slope[X["task"]] * X["x"].to_numpy() + 0.3 * random.normal(size=n)


def test_no_coupling_is_an_ordinary_svr():
    X, y = slopes(0, 1.0, n=100)
    model = MultiTaskSVR("task", **{**FIXED, "coupling": 0}, standardize=False).fit(X, y)
    peer = SVR(gamma=0.2, C=2.0, epsilon=0.1, tol=1e-7).fit(X[["x"]], y)
    assert_allclose(model.predict(X), peer.predict(X[["x"]]), atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_tuning_couples_tasks_as_much_as_they_are_alike(kernel):
    alike = MultiTaskSVR("task", kernel=kernel).fit(*slopes(0, 0.0))
    unlike = MultiTaskSVR("task", kernel=kernel).fit(*slopes(0, 1.5))
    assert alike.coupling_ < unlike.coupling_
    assert alike.score(*slopes(1, 0.0)) > 0.88
    assert unlike.score(*slopes(1, 1.5)) > 0.92


def test_given_parameters_are_kept_while_the_rest_are_tuned():
    model = MultiTaskSVR("task", coupling=0.25, epsilon=0.2).fit(*slopes(0, 1.0, n=100))
    assert (model.coupling_, model.epsilon_) == (0.25, 0.2)


def test_tuning_on_a_sample_of_a_large_table(monkeypatch):
    monkeypatch.setattr("taskwise.solvers.svr.tuning.TUNING_POINTS", 150)
    assert MultiTaskSVR("task").fit(*slopes(0, 1.5)).score(*slopes(1, 1.5)) > 0.9


def test_too_many_rows_are_refused():
    with pytest.raises(ValueError, match=r"at most 50,000 rows.*AdditiveRegressor"):
        MultiTaskSVR("task").fit(*slopes(0, 1.0, n=50_001))


def test_running_out_of_steps_is_reported():
    with pytest.warns(ConvergenceWarning, match="stopped after 3 steps"):
        MultiTaskSVR("task", **FIXED, max_iter=3).fit(*slopes(0, 1.0))


@pytest.mark.parametrize(
    "option", [{"coupling": 1.5}, {"kernel": "poly"}, {"C": 0}, {"gamma": "scale"}, {"cv": 1}]
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        MultiTaskSVR("task", **option).fit(*slopes(0, 1.0, n=30))
