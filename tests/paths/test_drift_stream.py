"""A drift model in use: the adaptive window, updates, lags and probabilities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import taskwise as tw
from taskwise import DriftPathClassifier, DriftPathRegressor
from tests.paths.test_drift import both, fitted, target_for, turning

ADAPTIVE = {"window": "adaptive", "past_only": True}
FIXED = {"window": 25, "alpha": 0.3, "tol": 0.05}


def awkward(kind, n=260):
    """Ties, a gap in time, and a category and a missing value that first come late."""
    X, y = turning(n)
    X["t"] = X["t"] - (X["t"] % 7 == 3) + 60 * (X["t"] > 170)
    X["shop"] = np.resize(["north", "south", "west"], n)
    X.loc[[200, 230], "shop"] = "east"
    X.loc[[150, 240], "b"] = np.nan
    return X, target_for(kind, y)


@both
@pytest.mark.parametrize("delay", [0, 9])
def test_an_adaptive_model_never_looks_ahead(kind, delay):
    X, y = awkward(kind)
    model = kind("t", delay=delay, lags=[1, 12], **ADAPTIVE)

    def backtest(rows, y):
        model.fit(rows, y)
        return np.c_[fitted(model, rows), getattr(model, "predict_proba", model.predict)(rows)]

    whole = backtest(X, y)
    for row in (0, 70, 128):
        changed = y.copy()
        changed[row] = -y[row] if kind is DriftPathClassifier else 1e3
        other, before = backtest(X, changed), X["t"] <= X["t"][row] + delay
        assert_allclose(other[before], whole[before], atol=1e-9)
        assert np.abs(other - whole)[~before][:2].max() > 1e-4
    # Nor do later rows' columns, a new category or a first gap reach back.
    assert_allclose(backtest(X[:140], y[:140]), whole[:140], atol=1e-8)


@both
@pytest.mark.filterwarnings("ignore::taskwise.UnseenCategoryWarning")
@pytest.mark.parametrize(
    "options",
    [ADAPTIVE | {"delay": 3, "lags": 5}, FIXED | {"past_only": True, "delay": 3, "lags": 5}, FIXED],
    ids=["adaptive", "fixed", "both ways"],
)
def test_ten_updates_equal_one_and_equal_a_fit_to_all_rows(kind, options, tmp_path):
    X, y = awkward(kind)
    model = kind("t", **options)
    stepwise = clone(model).fit(X[:100], y[:100])
    for start in range(100, 260, 16):
        stepwise.update(X[start : start + 16], y[start : start + 16])
        if start == 148:
            tw.save(stepwise, tmp_path / "model")
            stepwise = tw.load(tmp_path / "model")
    once = clone(model).fit(X[:100], y[:100]).update(X[100:], y[100:])
    whole = model.set_params(tune_until=None if "alpha" not in options else 99).fit(X, y)
    asked = pd.concat([X, X.assign(t=X["t"] + 0.3), X.assign(t=1e4)])
    for other in (once, whole):
        assert_allclose(fitted(stepwise, asked), fitted(other, asked), atol=1e-8)
        if kind is DriftPathClassifier:
            assert_allclose(stepwise.predict_proba(asked), other.predict_proba(asked), atol=1e-8)
    assert stepwise.time_range_ == whole.time_range_
    assert stepwise.windows_.equals(whole.windows_)
    assert (np.diff(stepwise.path_.knots) >= 0).all()


def test_the_window_shortens_after_a_jump_in_level_and_the_error_recovers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 3))).add_prefix("x").assign(t=np.arange(1000))
    y = X["x0"] - 2 * X["x1"] + rng.normal(size=1000) + 200 * (X["t"] >= 900)
    model = DriftPathRegressor("t", **ADAPTIVE).fit(X, y)
    errors = (model.predict(X) - y).abs()
    assert errors[500:900].mean() < 0.85  # the noise alone gives 0.8
    assert errors[930:950].mean() < 1.5
    assert model.windows_[899] > 200 > 70 > model.windows_[930]
    assert model.window_ == model.windows_.iloc[-1]


def test_a_delay_only_postpones_the_recovery_from_a_jump():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 3))).add_prefix("x").assign(t=np.arange(1000))
    y = X["x0"] - 2 * X["x1"] + rng.normal(size=1000) + 200 * (X["t"] >= 850)
    model = DriftPathRegressor("t", **ADAPTIVE | {"delay": 48}).fit(X, y)
    assert (model.predict(X) - y).abs()[928:948].mean() < 1.5


@both
def test_the_adaptive_window_is_as_good_as_the_best_fixed_one(kind):
    X, y = turning(1200)
    y = target_for(kind, y)
    scores = [
        kind("t", window=window, past_only=True, alpha=0.1, share=None)
        .fit(X, y)
        .score(X[300:], y[300:])
        for window in ("adaptive", 16, 64, 128, 256)
    ]
    assert scores[0] > max(scores[1:]) - 0.015


def test_a_lag_is_the_target_of_that_long_before_or_the_latest_that_has_arrived():
    hours = pd.DataFrame({"t": pd.date_range("2031-03-01", periods=300, freq="h")})
    rng = np.random.default_rng(0)
    daily = np.resize(rng.normal(size=24), 300)
    options = {"window": "3D", "past_only": True, "alpha": 1e-3, "share": None}
    model = DriftPathRegressor("t", delay="2h", lags=["1h", "1D"], **options).fit(hours, daily)
    assert_allclose(model.predict(hours)[150:], daily[150:], atol=1e-4)
    effects = model.effects(hours["t"].iloc[-1]).set_index("term")["estimate"]
    assert_allclose(effects[["lag 1h", "lag 1d"]], [0, 1], atol=1e-4)

    # With a delay of two hours, the latest target is three hours old.
    cycle = np.resize([0.0, 5.0, 1.0], 300)
    model.set_params(lags="1h").fit(hours, cycle)
    assert model.effects(hours["t"].iloc[-1])["estimate"].iloc[-1] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("options", [ADAPTIVE, {"window": 300, "alpha": 1.0, "share": None}])
def test_probabilities_are_near_the_true_ones(options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "t": np.arange(1500)})
    truth = 1 / (1 + np.exp(-2 * X["x"].to_numpy()))
    model = DriftPathClassifier("t", **options).fit(X, rng.random(1500) < truth)
    chances = model.predict_proba(X)[:, 1]
    assert np.abs(chances - truth)[500:].mean() < 0.05
    assert_array_equal(chances > 0.5, model.predict(X))


@pytest.mark.parametrize(
    "options", [ADAPTIVE, {"past_only": True, "tune_until": 200, "window": 80}]
)
def test_a_nearly_constant_column_that_leaps_leaves_the_errors_bounded(options):
    X, y = turning(400)
    X["level"] = 1e-6 * np.random.default_rng(1).normal(size=400) + (X["t"] >= 300)
    model = DriftPathRegressor("t", delay=5, **options).fit(X, y)
    assert np.abs(model.predict(X) - y)[200:].max() < 3
    with pytest.warns(tw.DataWarning, match="'a' is far outside all that the model has seen"):
        assert abs(model.predict(X[-1:].assign(t=400, a=1e6))[0]) < 10


def test_adaptive_forecasts_follow_the_units_and_count_weights_as_copies():
    X, y = turning(150)
    weights = np.resize([1, 3, 0, 1], 150)
    model = DriftPathRegressor("t", **ADAPTIVE)
    expected = model.fit(X, y, weights).predict(X)[1:]
    copies = np.repeat(np.arange(150), weights)
    other = X.assign(a=1e4 * X["a"] + 50, t=pd.to_datetime(X["t"], unit="h"))
    found = model.fit(other.iloc[copies], 1e6 * y[copies] + 1e9).predict(other)[1:]
    assert_allclose((found - 1e9) / 1e6, expected, atol=1e-5)
    assert isinstance(model.windows_.iloc[-1], pd.Timedelta)


def test_an_adaptive_model_has_effects_with_bands_and_finds_the_noise():
    model = DriftPathRegressor("t", **ADAPTIVE).fit(*turning(600))
    effects = model.effects([300, 150], coverage=0.9)
    assert_array_equal(effects[["term", "at"]], model.effects([300, 150])[["term", "at"]])
    assert_allclose(effects["estimate"][[2, 5]], [-1, 1], atol=0.35)
    assert (effects["upper"] - effects["lower"]).between(0.05, 1.5).all()
    assert model.column_shares_.idxmin() == "noise"
    assert np.trace(model.representation_) == pytest.approx(1)


@pytest.mark.parametrize("times", [[5], [5, 5, 5], [1, 2], range(80)])
def test_an_adaptive_model_survives_few_times_no_columns_and_a_constant_target(times):
    X = pd.DataFrame({"t": times})
    model = DriftPathRegressor("t", **ADAPTIVE).fit(X, np.full(len(X), 7.0))
    assert_allclose(model.predict(X.assign(t=99)), 7)


@both
@pytest.mark.parametrize("options", [ADAPTIVE, {"window": 50, "alpha": 1.0, "share": None}])
def test_drivers_follow_the_turn(kind, options):
    X, y = turning(400)
    model = kind("t", **options).fit(X, target_for(kind, y))
    assert model.drivers().index[-1] == "noise"
    for at, column, sign in [(110, "b", 1), (210, "a", -1)]:
        drivers = model.drivers(at)
        assert drivers.index[0] == column
        assert sign * drivers.loc[column, "change"] > 0.4


def test_refusals(tmp_path):
    X, y = turning(40)
    for options, message in [
        ({"window": "adaptive"}, "Set past_only=True"),
        (ADAPTIVE | {"basis": "rbf"}, 'needs basis="linear"'),
        ({"lags": [0]}, "lags must be above zero"),
        ({"lags": ["1D"]}, "lags must be a number"),
    ]:
        with pytest.raises(ValueError, match=message):
            DriftPathRegressor("t", **options).fit(X, y)
    model = DriftPathClassifier("t", **ADAPTIVE).fit(X[:30], y[:30] > 0)
    with pytest.raises(ValueError, match="y holds 'up'"):
        model.update(X[30:], ["up"] * 10)
    tw.save(model, tmp_path / "model", rows=False)
    assert_array_equal(
        tw.load(tmp_path / "model").predict_proba(X[29:]), model.predict_proba(X[29:])
    )
    with pytest.raises(ValueError, match="An update needs the training rows"):
        tw.load(tmp_path / "model").update(X[30:], y[30:] > 0)
