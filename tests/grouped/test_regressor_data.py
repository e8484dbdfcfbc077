"""Awkward data of the kinds that users really have."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from taskwise import AdditiveRegressor
from tests.grouped.dense import mixed_tasks

X, y = mixed_tasks()


def fit(X, y, sample_weight=None, **options):
    return AdditiveRegressor("task", **options).fit(X, y, sample_weight)


@pytest.fixture(scope="module")
def model():
    return fit(X, y)


def test_an_unseen_task_gets_the_shared_model_and_a_wider_interval(model):
    with pytest.warns(UserWarning, match="not seen in fit") as caught:
        mean, std = model.predict(X.assign(task=-5), return_std=True)
    assert len(caught) == 1
    assert_allclose(mean, model.decompose(X)[["linear", "shared"]].sum(axis=1))
    assert np.all(std > model.predict(X.assign(task=11), return_std=True)[1])


def test_one_row_and_other_column_orders_predict_the_same(model):
    batch = model.predict(X)
    assert model.predict(X[7:8]) == pytest.approx(batch[7], abs=1e-10)
    assert_array_equal(model.predict(X[X.columns[::-1]]), batch)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), batch)


def test_an_unknown_category_counts_as_average():
    model = fit(X, y, smooth=[])
    with pytest.warns(UserWarning, match="'z' in column 'kind'") as caught:
        unknown = model.predict(X.assign(kind="z"))
    assert len(caught) == 1
    shares = X["kind"].value_counts(normalize=True)
    assert_allclose(unknown, sum(p * model.predict(X.assign(kind=k)) for k, p in shares.items()))


def test_tiny_tasks_shrink_to_the_shared_model():
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(300), np.tile([1, 2], 150))
    y = rng.normal(0, 0.5, 300)[task] + rng.normal(size=len(task))
    effects = fit(pd.DataFrame({"task": task}), y).task_effects()
    raw = pd.Series(y - y.mean()).groupby(task).mean()
    assert 0.05 < np.polyfit(raw, effects["effect"], 1)[0] < 0.45


@pytest.mark.parametrize("task", ["only", np.arange(len(y))], ids=["one task", "one row each"])
def test_tasks_that_cannot_be_compared_give_a_pooled_fit(task):
    model = fit(X.assign(task=task), y)
    assert (model.decompose(X.assign(task=task))["task"] == 0).all()
    assert model.score(X.assign(task=task), y) > 0.3


def test_tasks_that_do_not_differ_are_pooled():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"task": rng.integers(0, 40, 2000), "x": rng.normal(size=2000)})
    model = fit(X, X["x"] + rng.normal(size=2000))
    assert model.decompose(X)["task"].std() < 0.05
    assert np.ptp(model.model_.noise_sd(X)) < 0.1


def test_summary_names_the_terms_that_it_cannot_identify(model):
    awkward = X.assign(flat=3.0, twin=X["a"], total=X["a"] + 2 * X["b"], same="s")
    redundant = fit(awkward, y)
    assert redundant.summary().unidentified == ["flat", "twin", "total"]
    assert "Not identified" in str(redundant.summary())
    assert np.std(redundant.predict(awkward) - model.predict(X)) < 0.1 * np.std(y)
    assert_array_equal(redundant.predict(awkward.assign(flat=9.0)), redundant.predict(awkward))


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(60, 100))).add_prefix("x").assign(task=np.arange(60) % 3)
    y = wide["x0"] + rng.normal(size=60)
    model = fit(wide[:30], y[:30])
    assert len(model.summary().unidentified) == 101 - 30
    assert model.score(wide[30:], y[30:]) > -0.5


@pytest.mark.parametrize(
    "relabel",
    [
        lambda task: "school " + (20 - task).astype(str),
        lambda task: pd.Categorical(task, categories=range(20, -1, -1)),
        lambda task: task.map(lambda code: code // 2 if code % 2 else str(code // 2)),
        lambda task: pd.Timestamp("2020-01-01") - pd.to_timedelta(task, unit="D"),
    ],
    ids=["text", "unused levels", "1 beside '1'", "dates"],
)
def test_relabelling_tasks_changes_nothing(model, relabel):
    renamed = X.assign(task=relabel(X["task"]))
    other = fit(renamed, y)
    assert_allclose(other.predict(renamed), model.predict(X), atol=1e-7)
    assert set(other.task_effects().index) == set(renamed["task"])


def test_row_order_and_table_type_change_nothing(model):
    order = np.argsort(X["task"])
    assert_allclose(fit(X.iloc[order], y[order]).predict(X), model.predict(X), atol=1e-7)
    table = pl.from_pandas(X)
    assert_array_equal(fit(table, pl.Series(y)).predict(table), model.predict(X))
    array = X.to_numpy(dtype=object)
    assert_array_equal(AdditiveRegressor(1).fit(array, y).predict(array), model.predict(X))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_gaps_in_the_target_task_or_weights_are_refused(bad):
    holed = np.r_[bad, bad, np.ones(len(y) - 2)]
    with pytest.raises(ValueError, match=r"target 'score' is missing.* 2 rows"):
        fit(X, pd.Series(holed, name="score"))
    with pytest.raises(ValueError, match=r"'task' is missing.* 2 rows"):
        fit(X.assign(task=holed), y)
    with pytest.raises(ValueError, match=r"sample_weight is missing.* 2 rows"):
        fit(X, y, holed)


def test_a_missing_feature_is_imputed_and_flagged():
    gap = np.arange(len(y)) % 5 == 0
    model = fit(X.assign(b=X["b"].mask(gap)), y + 4 * gap)
    assert model.summary().coefficients.estimate["b[missing]"] == pytest.approx(4, abs=0.5)


def test_an_id_column_is_refused_unless_it_is_unused():
    with_id = X.assign(name=[f"pupil {at}" for at in range(len(y))])
    with pytest.raises(ValueError, match=r"'name'.*looks like an id"):
        fit(with_id, y)
    assert fit(with_id, y, linear=["a"], smooth=["a"]).score(with_id, y) > 0.5


@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_predictions_follow_the_targets_units(model, factor, shift):
    limits = fit(X.assign(a=X["a"] * factor + shift / 1e3), y * factor + shift).predict_interval(
        X.assign(a=X["a"] * factor + shift / 1e3)
    )
    assert_allclose((limits - shift) / factor, model.predict_interval(X), atol=1e-4)


def test_weights_equal_dropping_and_repeating_rows():
    weights = np.random.default_rng(0).choice([0, 1, 3], len(y))
    repeated = np.repeat(np.arange(len(y)), weights)
    one, other = fit(X, y, weights), fit(X.iloc[repeated], y[repeated])
    seen = X.iloc[repeated]
    assert_allclose(one.predict_interval(seen), other.predict_interval(seen), atol=1e-7)
    pd.testing.assert_frame_equal(one.task_effects(), other.task_effects())
    pd.testing.assert_frame_equal(one.summary().coefficients, other.summary().coefficients)


@pytest.mark.parametrize("weights", [np.full(len(y), 1 / len(y)), np.geomspace(1, 1e8, len(y))])
def test_weights_of_any_size_give_finite_answers(weights):
    assert np.isfinite(fit(X, y, weights).predict_interval(X)).all()


@pytest.mark.parametrize(
    "target",
    [np.full(len(y), 7.0), 2 * X["a"] - X["b"], 3.0 * X["task"] + X["a"]],
    ids=["constant", "linear", "levels"],
)
def test_a_target_without_noise_is_fitted_exactly(target):
    mean, std = fit(X, target).predict(X, return_std=True)
    assert_allclose(mean, target, atol=1e-4)
    assert np.all(std < 1e-2)


def test_a_discrete_target_and_far_rows_give_finite_answers():
    model = fit(X, np.digitize(y, [9.5, 11]))
    far = X.assign(a=1e6 * X["a"])
    assert np.isfinite(model.predict_interval(far)).all()
    # Far out, the curves have stopped, and only the linear trend goes on.
    steps = np.diff([model.predict(X[:1].assign(a=a))[0] for a in (1e2, 2e2, 3e2)])
    assert steps[0] == pytest.approx(steps[1])


def test_number_codes_can_be_categories_and_scales_can_be_kept(model):
    assert "b[2.0]" in fit(X, y, categorical=["b"]).summary().coefficients.index
    stretched = X.assign(b=X["b"] * 1e3)
    raw = fit(stretched, y, standardize=False)
    assert raw.log_evidence_ < model.log_evidence_ - 5  # the kernel no longer sees column a
