import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from taskwise import BlendRegressor
from taskwise.backfitting.blend import simplex_minimum


def line_on(column):
    return make_pipeline(make_column_transformer(("passthrough", [column])), LinearRegression())


def data():
    """Even tasks follow column a, and odd ones b. Task 10 has a single row."""
    random = np.random.default_rng(0)
    task = np.r_[np.repeat(np.arange(10), 60), 10]
    a, b, noise = random.normal(size=(3, len(task)))
    return pd.DataFrame({"task": task, "a": a, "b": b}), np.where(task % 2, b, a) + 0.5 * noise


def test_each_task_leans_on_the_model_that_suits_it():
    X, y = data()
    model = BlendRegressor([("a", line_on("a")), ("b", line_on("b"))], "task").fit(X, y)
    weights = model.weights_
    assert weights.loc[[0, 2, 4, 6, 8], "a"].min() > 0.9
    assert weights.loc[[1, 3, 5, 7, 9], "b"].min() > 0.9
    assert_allclose(weights.sum(axis="columns"), 1)
    assert 0.1 < weights.loc[10, "a"] < 0.9
    members = np.column_stack([member.predict(X) for member in model.estimators_])
    assert_allclose(model.predict(X), np.sum(members * weights.loc[X["task"]].to_numpy(), axis=1))


def test_a_model_that_memorises_earns_no_weight_for_it():
    X, _ = data()
    y = X["a"] + np.random.default_rng(1).normal(size=len(X))
    members = [line_on("a"), line_on("b"), DecisionTreeRegressor(random_state=0)]
    model = BlendRegressor(members, "task").fit(X, y)
    assert model.weights_[0].min() > 0.7
    assert model.prior_rows_ >= 100


@pytest.mark.parametrize("seed", range(5))
def test_weights_are_the_minimum_on_the_simplex(seed):
    errors = np.random.default_rng(seed).normal(1, 1, size=(6, 4))
    products = errors.T @ errors
    peer = minimize(
        lambda w: w @ products @ w,
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    assert_allclose(simplex_minimum(products), peer.x, atol=1e-5)


@pytest.mark.parametrize("members", [[], "ridge", [("a", line_on("a")), ("a", line_on("b"))]])
def test_bad_members_are_refused(members):
    with pytest.raises(ValueError, match="estimators"):
        BlendRegressor(members, "task").fit(*data())
