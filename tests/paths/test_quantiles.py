import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from taskwise import QuantilePathRegressor
from taskwise.metrics import pinball_loss, pinball_scorer
from taskwise.metrics.scores import QUANTILES
from taskwise.tables.tasks import held_out

FIXED = {"alpha": 1.0, "basis": "linear"}


def spreading(n, seed=0):
    """The θ quantile is 1 + 2x + [b] + (1 + x/2) z_θ."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(0, 4, n), "kind": rng.choice(["a", "b", "c"], n)})
    return X, 1 + 2 * X["x"] + (X["kind"] == "b") + (1 + X["x"] / 2) * rng.normal(size=n)


def coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.fixture(scope="module")
def model():
    return QuantilePathRegressor(location="least_squares").fit(*spreading(1500))


def test_the_least_squares_fit_is_certified_and_calibrated(model):
    X, y = spreading(5000, seed=1)
    assert model.gap_ <= 1e-3
    assert model.basis_ == "linear"
    assert model.column_shares_["x"] > 0.6
    assert coverage(model, X, y) == pytest.approx(0.9, abs=0.02)
    assert_allclose(np.quantile(model.cdf(X, y), [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.03)


def test_cdf_inverts_predict(model):
    X, _ = spreading(50, seed=1)
    assert_allclose(model.cdf(X, model.predict(X, 0.3123)), 0.3123, atol=1e-5)
    assert model.cdf(X, -1e6).max() == 0
    assert model.cdf(X, 1e6).min() == 1


def test_quantiles_never_cross_even_far_away(model):
    X = pd.DataFrame({"x": [-1e4, -9.0, 2.0, 1e6], "kind": "a"})
    levels = np.sort(np.random.default_rng(0).random(500))
    quantiles = model.predict(X, levels)
    assert (np.diff(quantiles) >= 0).all()
    assert_array_equal(model.predict(X, levels[17]), quantiles[:, 17])


def test_one_row_reordered_columns_and_polars_agree(model):
    X, _ = spreading(5, seed=1)
    assert_allclose(model.predict(X[["kind", "x"]][2:3]), model.predict(X)[2:3])
    assert_allclose(model.predict(pl.from_pandas(X)), model.predict(X))
    with pytest.warns(UserWarning, match="'z' in column 'kind'") as caught:
        model.predict(X.assign(kind="z"))
    assert len(caught) == 1


def test_small_alpha_is_independent_quantile_regression_and_large_is_parallel():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, size=(101, 2))
    y = X[:, 0] + (1 + X[:, 1]) * rng.normal(size=101)
    levels = [0.13, 0.5, 0.87]
    loose = QuantilePathRegressor(alpha=1e-7, basis="linear", noncrossing=False).fit(X, y)
    apart = [QuantileRegressor(quantile=level, alpha=0).fit(X, y).predict(X) for level in levels]
    assert_allclose(loose.predict(X, levels), np.transpose(apart), atol=1e-6)
    tight = QuantilePathRegressor(alpha=1e8, basis="linear").fit(X, y)
    shifts = tight.predict(X, levels) - LinearRegression().fit(X, y).predict(X)[:, None]
    assert np.ptp(shifts, axis=0).max() < 1e-5


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_default_predictions_follow_the_target(scale, shift):
    X, y = spreading(150)
    plain = QuantilePathRegressor().fit(X, y).predict(X, [0.1, 0.9])
    moved = QuantilePathRegressor().fit(X, y * scale + shift).predict(X, [0.1, 0.9])
    assert_allclose((moved - shift) / scale, plain, atol=1e-4)


@pytest.mark.parametrize("basis", ["linear", "spline", "rbf"])
def test_weights_equal_dropping_and_repeating_rows(basis):
    X, y = spreading(90)
    weights = np.random.default_rng(0).choice([0, 1, 3], 90)
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(90), weights))
    weighted = QuantilePathRegressor(alpha=1.0, basis=basis).fit(X, y, weights)
    repeated = QuantilePathRegressor(alpha=1.0, basis=basis).fit(X.iloc[rows], y.iloc[rows])
    assert_allclose(weighted.predict(X, QUANTILES), repeated.predict(X, QUANTILES), atol=1e-9)


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (3, 2), (12, 30)])
def test_tiny_wide_and_degenerate_tables_give_finite_quantiles(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    X = np.column_stack([X, X[:, 0], np.ones(len(X))])
    model = QuantilePathRegressor().fit(X, rng.normal(size=len(X)))
    assert np.isfinite(model.predict(X + 1, QUANTILES)).all()


@pytest.mark.parametrize("location", ["least_squares", None])
def test_constant_and_discrete_targets(location):
    X, y = spreading(300)
    constant = QuantilePathRegressor(location=location).fit(X, np.full(300, 3e-7))
    assert_allclose(constant.predict(X, [0, 0.5, 1]), 3e-7, rtol=1e-12)
    assert constant.gap_ == 0
    grades = np.digitize(y, [4, 7])
    discrete = QuantilePathRegressor(location=location, basis="linear").fit(X, grades)
    assert discrete.gap_ <= 1e-3
    flat = np.tile(np.quantile(grades, QUANTILES), (300, 1))
    assert pinball_loss(grades, discrete.predict(X, QUANTILES)) < 0.8 * pinball_loss(grades, flat)


def test_effects_are_in_the_users_units(model):
    effects = model.effects([0.1, 0.9]).set_index(["term", "at"])["estimate"]
    assert effects.index.unique("term").tolist() == ["intercept", "x", "kind[b]", "kind[c]"]
    assert_allclose(effects["x"], 2 + norm.ppf([0.1, 0.9]) / 2, atol=0.2)
    origin = pd.DataFrame({"x": [0.0, 0.0], "kind": ["a", "b"]})
    exact = QuantilePathRegressor(noncrossing=False, **FIXED).fit(*spreading(200))
    table = exact.effects(0.3).set_index("term")["estimate"]
    assert_allclose(
        exact.predict(origin, 0.3), table["intercept"] + [0, 1] * table[["kind[b]"]].values
    )


@pytest.mark.parametrize("basis", ["linear", "spline"])
def test_bootstrap_errors_match_the_spread_over_data_sets(basis):
    fits = [
        QuantilePathRegressor(alpha=0.1, basis=basis).fit(*spreading(300, s)) for s in range(30)
    ]
    spread = np.std([fit.effects([0.25, 0.8])["estimate"] for fit in fits], axis=0, ddof=1)
    bands = [fit.effects([0.25, 0.8], coverage=0.9) for fit in fits[:2]]
    errors = np.mean([band["upper"] - band["estimate"] for band in bands], axis=0) / norm.ppf(0.95)
    assert 0.85 < np.exp(np.mean(np.log(errors / spread))) < 1.4


def test_a_flexible_location_does_not_narrow_the_intervals():
    forest = ExtraTreesRegressor(20, random_state=0)  # it fits its training rows exactly
    model = QuantilePathRegressor(location=forest, **FIXED).fit(*spreading(800))
    assert coverage(model, *spreading(4000, seed=1)) == pytest.approx(0.9, abs=0.035)


def test_tasks_shift_the_quantiles_and_an_unseen_one_is_wider():
    rng = np.random.default_rng(0)
    X, y = spreading(900)
    X["store"] = rng.integers(30, size=900)
    y = y + 3 * rng.normal(size=30)[X["store"]]
    model = QuantilePathRegressor(task="store", **FIXED).fit(X[:600], y[:600])
    assert coverage(model, X[600:], y[600:]) == pytest.approx(0.9, abs=0.05)
    assert "store" not in model.column_shares_
    with pytest.warns(UserWarning, match="1 task not seen") as caught:
        unseen = model.predict_interval(X.assign(store=99))
    assert len(caught) == 1
    assert np.diff(unseen).mean() > 1.3 * np.diff(model.predict_interval(X)).mean()


def test_log_target_predicts_in_the_targets_units():
    X, y = spreading(100)
    logged = QuantilePathRegressor(log_target=True, **FIXED).fit(X, np.exp(y))
    plain = QuantilePathRegressor(**FIXED).fit(X, y)
    assert_allclose(np.log(logged.predict(X, 0.2)), plain.predict(X, 0.2), atol=1e-6)
    assert_allclose(logged.cdf(X, np.exp(y + 0.1)), plain.cdf(X, y + 0.1), atol=1e-5)
    with pytest.raises(ValueError, match="zero or negative in 1 row"):
        logged.fit(X[:3], [1, 0, 2])


def test_a_transformer_as_the_basis_inside_a_search():
    x = np.random.default_rng(0).uniform(-3, 3, size=(200, 1))
    y = np.sin(2 * x[:, 0]) + np.random.default_rng(1).normal(size=200) / 5
    pipeline = make_pipeline(StandardScaler(), QuantilePathRegressor(alpha=1.0))
    grid = {"quantilepathregressor__basis": ["linear", SplineTransformer(8)]}
    search = GridSearchCV(pipeline, grid, scoring=pinball_scorer, cv=2).fit(x, y)
    assert search.best_index_ == 1
    assert search.best_estimator_[-1].column_shares_ is None


def test_stopping_early_warns_with_the_gap():
    with pytest.warns(ConvergenceWarning, match=r"After 1 iterations .* tol=0\.001"):
        model = QuantilePathRegressor(max_iter=1, alpha=3.0, basis="linear").fit(*spreading(100))
    assert model.gap_ > 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "alpha must be 'auto' or a number above zero, not 0"),
        ({"share": "all"}, "share must be one of"),
        ({"basis": "poly"}, "basis must be one of"),
        ({"quantile_range": (0.9, 0.1)}, "quantile_range must be an increasing pair"),
        ({"location": "ols"}, "location.* must be one of"),
        ({"task": "kind", "location": None}, "location=None would ignore it"),
        ({"task": "knd"}, "Did you mean 'kind'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        QuantilePathRegressor(**options).fit(*spreading(20))


def test_a_level_outside_the_range_is_an_error():
    X, y = spreading(50)
    model = QuantilePathRegressor(quantile_range=(0.05, 0.95), **FIXED).fit(X, y)
    assert model.predict_interval(X, 0.9).shape == (50, 2)
    with pytest.raises(ValueError, match=r"quantile 0\.99 is outside .* wider quantile_range"):
        model.predict(X, [0.5, 0.99])


def test_school_intervals_are_calibrated_and_beat_ignoring_the_school(read_data):
    X = read_data("school")
    y = X.pop("score")
    test = held_out(len(y), 0, X["school"])
    model = QuantilePathRegressor(task="school", basis="linear").fit(X[~test], y[~test])
    pooled = X.drop(columns="school")
    blind = QuantilePathRegressor(basis="linear").fit(pooled[~test], y[~test])
    assert 0.88 <= coverage(model, X[test], y[test]) <= 0.92
    assert pinball_scorer(model, X[test], y[test]) > pinball_scorer(blind, pooled[test], y[test])
