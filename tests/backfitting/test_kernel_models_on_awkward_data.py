"""What the SVR, backfitting and blending must all get right."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from taskwise import BackfitRegressor, BlendRegressor, MultiTaskSVR


def fixed(task, gamma=0.05):
    svr = MultiTaskSVR(task, coupling=0.001, gamma=gamma, C=3.0, epsilon=0.1)
    linear = clone(svr).set_params(kernel="linear", C=0.1)
    return [svr, BackfitRegressor(task, smoother=svr), BlendRegressor([svr, linear], task, cv=3)]


def name(model):
    return type(model).__name__


every_model = pytest.mark.parametrize("model", fixed("task"), ids=name)
self_tuning = pytest.mark.parametrize(
    "model", [MultiTaskSVR("task"), BackfitRegressor("task")], ids=name
)


def data(n=60):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=n), "kind": random.choice(list("uvw"), n)})
    X["task"] = random.integers(0, 4, n)
    return X, (X["x"] + 0.3 * X["task"] + 0.3 * random.normal(size=n)).to_numpy()


# The checks' first column is continuous, so each of their rows is a task of its own.
@pytest.mark.filterwarnings("ignore:.*not seen in fit")
@parametrize_with_checks(
    fixed(0),
    expected_failed_checks=lambda _: {"check_estimators_pickle": "puts NaN in the task column"},
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@every_model
def test_one_row_other_column_order_and_polars(model):
    X, y = data()
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.predict(X.iloc[[7], ::-1]), expected[[7]])
    table = pl.from_pandas(X)
    assert_allclose(model.fit(table, y).predict(table), expected)


@every_model
@pytest.mark.parametrize(("column", "values"), [("task", [98, 99]), ("kind", ["p", "q"])])
def test_what_is_new_gets_one_warning_and_the_shared_answer(model, column, values):
    X, y = data()
    model.fit(X, y)
    with pytest.warns(UserWarning, match="not seen in fit") as caught:
        first, second = model.predict(X.iloc[[0, 0]].assign(**{column: values}))
    assert len(caught) == 1
    assert first == pytest.approx(second)
    assert abs(first - y[0]) < 1.5


@every_model
def test_relabelling_tasks_changes_nothing(model):
    X, y = data()
    expected = model.fit(X, y).predict(X)
    mixed = X["task"].map({0: "1", 1: 1, 2: "b", 3: "a"})
    unused = pd.Categorical(X["task"], categories=[9, 3, 2, 1, 0])
    for labels in (mixed, unused):
        renamed = X.assign(task=labels)
        assert_allclose(model.fit(renamed, y).predict(renamed), expected, atol=1e-6)


@pytest.mark.parametrize("model", fixed("task")[:2], ids=name)
def test_weights_are_frequencies(model):
    X, y = data()
    weights = np.random.default_rng(1).choice([0, 1, 3], len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = model.fit(X, y, weights).predict(X)
    assert_allclose(weighted, model.fit(X.iloc[rows], y[rows]).predict(X), atol=1e-6)


@self_tuning
def test_predictions_follow_the_scale_of_the_target(model):
    X, y = data()
    expected = model.fit(X, y).predict(X)
    for scale, shift in [(1e6, 0), (1e-6, 0), (1, 1e9)]:
        moved = model.fit(X, scale * y + shift).predict(X)
        assert_allclose((moved - shift) / scale, expected, atol=1e-3)


@self_tuning
@pytest.mark.parametrize("case", ["tiny tasks", "one task", "degenerate", "wide", "gaps"])
def test_awkward_tables_are_still_fitted(model, case):
    X, y = data(40)
    wide = pd.DataFrame(np.outer(X["x"], np.arange(60))).add_prefix("c")
    X = {
        "tiny tasks": X.assign(task=np.arange(40) * 2 // 3),
        "one task": X.assign(task="only"),
        "degenerate": X.assign(constant=7.0, copy=X["x"]),
        "wide": X.join(wide),
        "gaps": X.assign(x=X["x"].mask(X.index < 3)),
    }[case]
    assert model.fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("model", [*fixed("task"), BackfitRegressor("task")], ids=name)
def test_constant_target(model):
    X, y = data()
    assert_allclose(model.fit(X, np.full(len(y), 0.1)).predict(X), 0.1)


@every_model
def test_bad_columns_are_named(model):
    X, y = data()
    with pytest.raises(ValueError, match=r"'task' is missing .* in 2 rows"):
        model.fit(X.assign(task=X["task"].mask(X.index < 2)), y)
    with pytest.raises(ValueError, match=r"target is missing .* in 1 row"):
        model.fit(X, np.r_[np.inf, y[1:]])
    with pytest.raises(ValueError, match=r"'code'.*looks like an id"):
        model.fit(X.assign(code=[f"r{row}" for row in X.index]), y)
    with pytest.raises(ValueError, match="one column of X, not a list"):
        clone(model).set_params(task=["task"]).fit(X, y)
