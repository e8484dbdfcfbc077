"""Weights, wild targets and thin groups, for every model of the groups' means."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import Ridge

import taskwise as tw
from taskwise.tables.data import Data

SVR = tw.MultiTaskSVR("group", coupling=0.5, gamma=0.1, C=1.0, epsilon=0.1)
FIXED = {
    "additive": tw.AdditiveRegressor("group"),
    "plain": tw.AdditiveRegressor("group", smooth=[], varying=[]),
    "svr": SVR,
    "backfit": tw.BackfitRegressor("group", smoother=Ridge()),
    "blend": tw.BlendRegressor([tw.AdditiveRegressor("group", smooth=[]), SVR], "group", cv=2),
}


def table(seed=0, n=200, curve=lambda x: 2 * x):
    """Training rows, and new rows of the same 20 groups."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"group": np.arange(n + 2000) % 20, "x": rng.normal(size=n + 2000)})
    y = curve(X["x"].to_numpy()) + rng.normal(size=20)[X["group"]] + rng.normal(size=len(X))
    return X[:n], y[:n], X[n:], y[n:]


X, y, X_new, y_new = table()
SURVEY = np.random.default_rng(1).uniform(50, 300, len(y))
WEIGHTS = {
    "ten": np.full(len(y), 10.0),
    "survey": SURVEY,
    "whole survey": SURVEY.round(),
    "sum to one": np.full(len(y), 1 / len(y)),
    "bootstrap": np.random.default_rng(1).poisson(1.0, len(y)) + 1.0,
}


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_weights_do_not_make_the_default_pass_through_its_rows(weights):
    unweighted = tw.AdditiveRegressor("group").fit(X, y).score(X_new, y_new)
    model = tw.AdditiveRegressor("group").fit(X, y, weights)
    assert model.score(X_new, y_new) > unweighted - 0.015
    lower, upper = model.predict_interval(X_new).T
    assert 0.85 < np.mean((lower < y_new) & (y_new < upper)) < 0.95


def test_repeated_rows_still_show_their_curve():
    X, y, X_new, _ = table(curve=lambda x: 2 * np.sin(2 * x))
    once = tw.AdditiveRegressor("group").fit(X, y)
    repeated = tw.AdditiveRegressor("group").fit(X.loc[X.index.repeat(10)], y.repeat(10))
    assert_allclose(repeated.predict_interval(X_new), once.predict_interval(X_new), atol=1e-5)
    assert (repeated.task_effects()["n"] == 100).all()


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (tw.AdditiveClassifier("group"), y > 0),
        (tw.AdditiveRegressor(["group", "block"]), y),
    ],
    ids=["classifier", "two groupings"],
)
def test_ten_copies_of_each_row_are_one_in_any_family_and_groupings(model, target):
    rows, ten = X.assign(block=X.index // 40), np.full(len(y), 10)
    once, repeated = (clone(model).fit(rows, target, weights) for weights in (None, ten))
    assert_allclose(repeated.decompose(rows), once.decompose(rows), atol=1e-6)
    assert (repeated.task_effects()["n"] == 100).all()
    assert "200 distinct rows" in repeated.summary().notes[0]
    assert tw.task_influence(repeated, rows, target, sample_weight=ten, tests=False).ev > 0.3


@pytest.mark.parametrize("name", ["svr", "backfit", "blend"])
def test_what_other_models_choose_on_held_out_rows_is_not_swayed_by_copies(name):
    model = {
        "svr": clone(SVR).set_params(C="auto", gamma="auto"),
        "backfit": tw.BackfitRegressor("group", smoother=clone(SVR).set_params(C="auto")),
        "blend": tw.BlendRegressor([FIXED["plain"], clone(SVR).set_params(gamma=30.0)], "group"),
    }[name]
    once = clone(model).fit(X, y).score(X_new, y_new)
    assert model.fit(X.loc[X.index.repeat(4)], y.repeat(4)).score(X_new, y_new) > once - 0.03


def test_precisions_are_those_of_generalised_least_squares():
    """As lme4's weights are: the covariance is that of the groups plus the noise over each."""
    model = clone(FIXED["plain"]).set_params(weight_kind="precision").fit(X, y, SURVEY)
    summary, lines = model.summary(), np.column_stack([np.ones(len(y)), X["x"]])
    level, noise = summary.components["variance"]
    covariance = level * np.equal.outer(*[X["group"].to_numpy()] * 2)
    precision = np.linalg.inv(covariance + np.diag(noise * SURVEY.mean() / SURVEY))
    errors = np.linalg.inv(lines.T @ precision @ lines)
    assert_allclose(summary.coefficients["estimate"], errors @ lines.T @ precision @ y, rtol=1e-6)
    assert_allclose(summary.coefficients["se"], np.sqrt(np.diag(errors)), rtol=1e-6)
    influence = tw.task_influence(model, X, y, sample_weight=SURVEY, tests=False)
    assert influence.ev == pytest.approx(model.score(X, y, SURVEY), rel=1e-4)


def test_a_table_of_counts_keeps_its_counts():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"group": rng.integers(0, 20, 8000), "x": rng.integers(0, 3, 8000)})
    rows["y"] = rng.binomial(4, 0.3 + 0.1 * rows["x"] + 0.005 * rows["group"])
    cells = rows.value_counts().reset_index()
    model = tw.AdditiveRegressor("group").fit(cells[["group", "x"]], cells["y"], cells["count"])
    assert model.summary().coefficients.se["x"] == pytest.approx(1 / np.sqrt(8000 / 1.5), rel=0.25)


@pytest.mark.parametrize("kind", ["frequency", "precision"])
def test_leaving_out_and_influence_read_the_weights_as_the_fit_did(kind):
    model = tw.AdditiveRegressor("group", weight_kind=kind).fit(X, y, SURVEY)
    residuals = model.model_.leave_one_out(Data.read(X, y, SURVEY))
    assert np.std(residuals) == pytest.approx(np.std(y_new - model.predict(X_new)), rel=0.15)
    influence = tw.task_influence(model, X, y, sample_weight=SURVEY, tests=False)
    assert influence.ev == pytest.approx(model.score(X, y, SURVEY))


def test_the_scale_of_precisions_is_immaterial():
    model = tw.AdditiveRegressor("group", weight_kind="precision")
    small, large = (clone(model).fit(X, y, SURVEY * scale) for scale in (1e-6, 1e3))
    assert_allclose(small.predict_interval(X_new), large.predict_interval(X_new), atol=1e-6)
    assert (small.task_effects()["n"] == 10).all()


@pytest.mark.parametrize("model", FIXED.values(), ids=FIXED)
def test_a_wild_target_is_named_once_by_its_row(model):
    wild, weights = y.copy(), np.r_[0.0, np.ones(len(y) - 1)]
    wild[41] = 9_999_999
    with pytest.warns(tw.WildTargetWarning, match="In cost, row 42 has 9,999,999") as caught:
        clone(model).fit(X, pd.Series(wild, name="cost"), weights)
    assert sum(each.category is tw.WildTargetWarning for each in caught) == 1


def test_the_classifier_warns_of_groups_of_one_row():
    with pytest.warns(tw.DesignWarning, match="groups and noise cannot be told apart"):
        tw.AdditiveClassifier("group").fit(X.assign(group=X.index), y > 0)


def test_codes_for_missing_are_named_and_skewed_targets_are_not():
    model, coded = clone(FIXED["plain"]), y.copy()
    coded[[3, 30, 60, 90, 120]] = -999
    with pytest.warns(tw.WildTargetWarning, match="row 4 has -999, .* and 2 more rows"):
        model.fit(X, coded)
    with warnings.catch_warnings(action="error"):
        model.fit(X, np.exp(y / 2))
        model.fit(X, (np.arange(len(y)) < 3) * 1.0)


@pytest.mark.parametrize("model", FIXED.values(), ids=FIXED)
@pytest.mark.parametrize(
    ("groups", "words"),
    [(np.arange(30), "30 groups of 'group' has one row"), (0, "'group' has a single group")],
    ids=["one row each", "one group"],
)
def test_groups_that_cannot_be_told_from_noise_warn(model, groups, words):
    with pytest.warns(tw.DesignWarning, match=f"{words}.*cannot be told apart"):
        clone(model).fit(X[:30].assign(group=groups), y[:30])
