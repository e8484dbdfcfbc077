import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression

from taskwise import DriftPathClassifier, DriftPathRegressor
from tests.oracles import objective_at, optimum_at


def turning(n, seed=0):
    """A signal whose direction turns once round the plane."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "noise"]).assign(t=np.arange(n))
    angle = 2 * np.pi * X["t"] / n
    return X, (np.cos(angle) * X["a"] + np.sin(angle) * X["b"] + rng.normal(size=n) / 3).to_numpy()


def target_for(kind, y):
    return np.where(y > 0, 1, -1) if kind is DriftPathClassifier else y


def fitted(model, X):
    return getattr(model, "decision_function", model.predict)(X)


both = pytest.mark.parametrize("kind", [DriftPathClassifier, DriftPathRegressor])


@both
@pytest.mark.parametrize(("past_only", "delay"), [(False, 0), (True, 0), (True, 3)])
def test_the_model_at_each_time_is_optimal_through_ties_gaps_and_one_class(kind, past_only, delay):
    X, y = turning(90)
    times = np.r_[np.arange(40) // 2, 60 + np.arange(50)].astype(float)
    y = target_for(kind, np.where((times > 70) & (times < 90), np.abs(y), y))
    model = kind(
        "t", window=6, past_only=past_only, delay=delay, alpha=0.3, share=None, standardize=False
    ).fit(X.assign(t=times), y)
    slopes = (np.minimum(y, 0), np.maximum(y, 0)) if kind is DriftPathClassifier else (-1, 1)
    for t in [0, 5, 19, 40, 60, 63, 82, 109, *np.random.default_rng(0).uniform(0, 109, 8)]:
        age = t - delay - times
        weight = np.maximum(1 - np.abs(age) / 6, 0) * ((age > 0) | (not past_only))
        arguments = (X.iloc[:, :3].to_numpy(), y, slopes[0] * weight, slopes[1] * weight, 0.3)
        best = optimum_at(*arguments)
        assert objective_at(model.path_(t), *arguments) - best <= 1e-7 * (best + 1)


@both
def test_drift_clearly_beats_a_static_fit(kind):
    X, y = turning(900)
    new, truth = turning(900, seed=1)
    model = kind("t").fit(X, target_for(kind, y))
    static = LogisticRegression() if kind is DriftPathClassifier else LinearRegression()
    static.fit(X, target_for(kind, y))
    truth = target_for(kind, truth)
    assert model.score(new, truth) > max(static.score(new, truth) + 0.25, 0.8)
    assert model.column_shares_["noise"] < 0.15
    assert model.gap_ <= 1e-3


@both
def test_later_labels_change_no_earlier_prediction(kind):
    X, y = turning(500)
    changed = np.where(X["t"] >= 300, 40 - 9 * y[::-1] ** 3 * 20, y)
    first, second = (
        fitted(kind("t", past_only=True, delay=5, tune_until=200).fit(X, target_for(kind, z)), X)
        for z in (y, changed)
    )
    assert_allclose(first[:306], second[:306], atol=1e-9)
    assert np.abs(first[306:] - second[306:]).max() > 0.1


def test_a_label_is_not_used_at_the_moment_it_arrives():
    hours = pd.date_range("2031-03-01", periods=200, freq="h")
    model = DriftPathRegressor("t", window="30min", past_only=True, delay="1h", alpha=1.0)
    model.fit(pd.DataFrame({"t": hours}), np.arange(200.0))
    assert_allclose(model.predict(pd.DataFrame({"t": hours[2:]})), np.arange(198), atol=1e-6)


def test_dates_equal_numbers_and_rows_may_come_in_any_order():
    X, y = turning(120)
    dated = X.assign(t=pd.Timestamp("2030-01-01", tz="Asia/Tokyo") + pd.to_timedelta(X["t"], "D"))
    order = np.random.default_rng(0).permutation(120)
    options = {"alpha": 1.0, "share": None, "past_only": True}
    by_number = DriftPathRegressor("t", window=20, tune_until=59, **options).fit(X, y)
    by_date = DriftPathRegressor("t", window="20D", tune_until="2030-03-01", **options)
    by_date.fit(dated.iloc[order], y[order])
    assert by_date.window_ == pd.Timedelta(days=20)
    assert_allclose(by_date.predict(dated), by_number.predict(X), atol=1e-6)
    assert_allclose(
        by_date.effects("2030-02-01")["estimate"], by_number.effects(31)["estimate"], atol=1e-6
    )


@pytest.mark.parametrize("past_only", [False, True])
def test_times_past_the_data_use_the_model_just_after_the_last_row(past_only):
    X, y = turning(60)
    options = {"window": 15, "alpha": 1.0, "share": None}
    model = DriftPathRegressor("t", past_only=past_only, **options).fit(X, y)
    assert_array_equal(model.predict(X.assign(t=60)), model.predict(X.assign(t=1e9)))
    at_last_row = DriftPathRegressor("t", **options).fit(X, y).predict(X.assign(t=59))
    assert_allclose(model.predict(X.assign(t=60)), at_last_row, atol=1e-6)


def test_a_column_that_wakes_late_leaves_the_path_bounded():
    X, y = turning(400)
    X["late"] = np.where(X["t"] < 300, 7.0, 1e4 * X["noise"])
    model = DriftPathRegressor("t", window=40, past_only=True, tune_until=200).fit(X, y)
    assert np.abs(model.predict(X)).max() < 10


def test_effects_follow_the_turn_with_bands():
    model = DriftPathRegressor("t", window=60, alpha=0.3).fit(*turning(600))
    effects = model.effects([150, 300], coverage=0.99).set_index(["term", "at"])
    for key, truth in {("a", 300): -1, ("b", 150): 1, ("b", 300): 0}.items():
        assert truth - 0.4 < effects.loc[key, "lower"] < truth < effects.loc[key, "upper"]


@pytest.mark.parametrize(
    ("time", "options", "message"),
    [
        ([0, 1, np.nan, np.inf], {}, "'t' is missing.* in 2 rows"),
        (list("wxyz"), {}, "'t' must hold numbers or dates"),
        (range(4), {"window": "2D"}, "window must be a number"),
        (range(4), {"window": 0}, "window=0 is too short"),
        (range(4), {"delay": -1}, "delay must be a number of zero or more"),
        (range(4), {"tune_until": -5}, "before the first row"),
        (range(4), {"tune_until": "2030-01-01"}, "tune_until must be a number"),
    ],
)
def test_bad_times(time, options, message):
    with pytest.raises(ValueError, match=message):
        DriftPathRegressor("t", **options).fit(pd.DataFrame({"t": time, "x": 1.0}), range(4))


@pytest.mark.parametrize("times", [[5], [5, 5, 5], [1, 2]])
def test_tuning_survives_very_few_times(times):
    X = pd.DataFrame({"t": times, "x": range(len(times))})
    assert np.isfinite(DriftPathRegressor("t").fit(X, X["x"] ** 2).predict(X)).all()
