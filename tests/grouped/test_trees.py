"""Boosted trees in the grouped default: what they gain, and what they must leave alone."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit

import taskwise as tw
from taskwise import AdditiveClassifier, AdditiveRegressor
from taskwise.grouped.budget import Budget
from taskwise.grouped.census import Census
from taskwise.grouped.terms import NO_TERMS, Design, Part, Structure
from taskwise.tables.data import Data


def steps(n_rows, seed, n_groups=300):
    """Rows, and their η: a line, a group's level, and steps that no curve follows."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99).normal(0, 0.6, n_groups)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=list("abcdef"))
    X = X.assign(kind=rng.choice(list("pqr"), n_rows), group=rng.integers(n_groups, size=n_rows))
    rule = (X.a > 0) * (X.b > 0) * 1.5 - (X.c > 0.3) * (X.kind == "q") * (X.d < 0.5) * 1.5
    return X, (0.3 * X.e + rule + effects[X.group]).to_numpy()


def noisy(n_rows, seed):
    X, eta = steps(n_rows, seed)
    return X, 10 + eta + 0.3 * np.random.default_rng(seed + 1).normal(size=n_rows)


@cache
def fitted(trees="auto"):
    return AdditiveRegressor("group", trees=trees).fit(*noisy(3000, 0))


def test_trees_lower_the_error_by_what_the_summary_says_and_intervals_still_cover():
    new, y = noisy(6000, 5)
    errors = [np.mean((fitted(each).predict(new) - y) ** 2) for each in ("auto", False)]
    assert (fitted().trees_, fitted(False).trees_) == (True, False)
    assert errors[0] < 0.8 * errors[1]
    gain = fitted().model_.trees.gain
    assert gain == pytest.approx(1 - errors[0] / errors[1], abs=0.1)
    assert f"Boosted trees lower the held-out deviance by {gain:.1%}" in repr(fitted().summary())
    lower, upper = fitted().predict_interval(new).T
    assert 0.88 < np.mean((lower <= y) & (y <= upper)) < 0.93


def test_the_other_terms_their_tests_and_their_influence_do_not_depend_on_the_trees():
    with_trees, without = fitted(), fitted(False)
    assert_frame_equal(with_trees.summary().coefficients, without.summary().coefficients)
    assert_frame_equal(with_trees.task_effects(), without.task_effects())
    assert_allclose(with_trees.contrasts("e")["estimate"], without.contrasts("e")["estimate"])
    rows = noisy(3000, 0)
    assert_frame_equal(
        *(tw.task_influence(m, *rows, tests=False).table for m in (with_trees, without))
    )


def test_parts_and_explanations_sum_to_the_prediction_and_a_file_keeps_it(tmp_path):
    model, new = fitted(), noisy(400, 5)[0]
    parts, reasons = model.decompose(new), model.explain(new)
    assert parts["trees"].std() > 0.1
    assert not fitted(False).decompose(new)["trees"].any()
    assert_allclose(parts.sum(axis=1), model.predict(new))
    assert_allclose(reasons.sum(axis=1), model.predict(new))
    # The sum would hold whatever the trees' part went to, so the idle column must get none.
    assert reasons["f"].abs().mean() < 0.04 < 0.2 < reasons["a"].abs().mean()
    assert abs(reasons["group"] - parts["task"]).mean() < 0.15
    tw.save(model, tmp_path / "model", rows=False)
    assert_array_equal(
        tw.load(tmp_path / "model").predict_interval(new), model.predict_interval(new)
    )


def test_left_out_errors_are_those_of_new_rows():
    (X, y), (new, truth) = noisy(3000, 0), noisy(6000, 5)
    model = fitted().model_
    left_out = model.leave_one_out(Data(model.schema.read(X), y, np.ones(len(y))))
    assert 0.95 < np.mean(left_out**2) / np.mean((fitted().predict(new) - truth) ** 2) < 1.25


@pytest.mark.parametrize("n_groups", [12, 150, 1000])
@pytest.mark.parametrize("kind", ["numbers", "labels"])
def test_trees_cannot_read_a_target_from_its_levels_mean(n_groups, kind):
    """Columns that name the level, and nothing for trees to find: any gain would be a leak."""
    rng = np.random.default_rng(n_groups)
    group = rng.integers(n_groups, size=3000)
    X = pd.DataFrame(rng.normal(size=(n_groups, 2))[group], columns=["a", "b"])
    X = X.assign(flag=rng.integers(2, size=3000), group=group)
    eta = rng.normal(0, 1.5, n_groups)[group] + 0.5 * X.flag
    if kind == "labels":
        model = AdditiveClassifier("group", trees=True).fit(X, rng.random(3000) < expit(eta))
    else:
        model = AdditiveRegressor("group", trees=True).fit(X, eta + rng.normal(size=3000))
    assert model.trees_
    assert abs(model.model_.trees.gain) < 0.005


def test_a_gamma_interval_narrows_with_the_noise_that_trees_remove():
    (X, eta), (new, truth) = steps(2500, 0, 40), steps(4000, 1, 40)
    rng = np.random.default_rng(2)
    y, later = (np.exp(each) * rng.gamma(25, 1 / 25, len(each)) for each in (eta, truth))
    model = AdditiveRegressor("group", family="gamma", varying=[]).fit(X, y)
    lower, upper = model.predict_interval(new).T
    assert model.model_.trees.scatter < 0.8
    assert 0.87 < np.mean((lower <= later) & (later <= upper)) < 0.95


def test_row_order_labels_units_and_repeats_do_not_change_the_trees():
    X, y = noisy(600, 0)
    weights = np.random.default_rng(0).integers(1, 3, len(y))
    order = np.random.default_rng(1).permutation(np.repeat(np.arange(len(y)), weights))
    model = AdditiveRegressor("group", varying="all", trees=True)
    expected = model.fit(X, y, weights).decompose(X)["trees"]
    other = X.assign(group="g" + (X.group * 7 % 300).astype(str), a=X.a * 1000 + 5)
    found = model.fit(other.iloc[order], y[order] * 3).decompose(other)["trees"] / 3
    assert expected.std() > 0.02
    assert_allclose(found, expected, atol=1e-4)


def test_trees_on_dask_learn_from_the_same_sample_as_in_memory(monkeypatch):
    monkeypatch.setattr("taskwise.solvers.shards._SHARD_ROWS", 5000)
    monkeypatch.setattr("taskwise.solvers.mixed.rows._ROWS_TO_SPLIT", 300)
    monkeypatch.setattr("taskwise.grouped.tree_rows.SAMPLE_ROWS", 2000)
    monkeypatch.setattr("taskwise.grouped.sampling._SAMPLE_ROWS", 1500)
    X, y = noisy(3000, 0)
    frame = dd.from_pandas(X.assign(y=y), npartitions=3)
    here = AdditiveRegressor("group").fit(X, y)
    there = AdditiveRegressor("group").fit(frame.drop(columns="y"), frame["y"])
    assert there.trees_
    assert_allclose(there.decompose(frame).compute(), here.decompose(X), atol=1e-5)
    assert_allclose(there.predict_interval(X), here.predict_interval(X), atol=1e-5)


def test_a_column_that_is_not_smooth_stays_linear():
    X, y = noisy(1500, 0)
    model = AdditiveRegressor("group", smooth=list("abcd"), varying=[], trees=True).fit(X, y)
    change = model.predict(X.assign(e=X.e + 1)) - model.predict(X)
    assert_allclose(change, change[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "group", "trees": "yes"}, "trees must be 'auto', True or False"),
        ({"task": "group", "trees": True, "smooth": []}, "no column is in smooth"),
        ({"formula": "~ a + (1 | group)", "trees": True}, "a formula is fitted as written"),
    ],
)
def test_trees_that_cannot_be_had_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(**options).fit(*noisy(50, 0))


def test_a_wide_table_affords_a_slope_of_its_small_grouping_but_not_of_its_large_one():
    counts = [np.full(m, 88_000 / m) for m in (38_000, 1_700)]
    census = Census(counts, counts, counts, None, np.array([[0, 80_000], [0, 0]]))
    wide = Design(Part("linear", "linear", np.arange(500)))
    baseline = Structure((wide, Design(NO_TERMS)), (0, 0), True)
    slope = Part("slope", "linear", np.array([0]))
    allowed = [
        Budget(census, baseline).allows(baseline.with_design(g, own.with_parts([slope])), g, slope)
        for g, own in enumerate(baseline.designs)
    ]
    assert allowed == [False, True]
