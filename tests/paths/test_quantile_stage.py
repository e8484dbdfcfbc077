"""The default first stage, what is read from it, and targets and weights that are awkward."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold

import taskwise
from taskwise import ParametricTaskModel, QuantilePathRegressor
from taskwise.metrics import pinball_loss
from taskwise.metrics.scores import QUANTILES
from taskwise.paths.first_stage.transform import Scale, Warp
from taskwise.warnings import DataWarning, DesignWarning, WeightWarning, expecting

FIXED = {"alpha": 1.0, "basis": "linear"}


def crossed(n, seed=0):
    """`a` and `b` act only together, `kind` shifts, and `width` alone sets the spread."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 4)), columns=["a", "b", "width", "idle"])
    X["kind"] = rng.choice(["p", "q", "r"], n)
    mean = 4 * (X["a"] > 0) * (X["b"] > 0) + 2 * (X["kind"] == "q") - (X["kind"] == "r")
    return X, mean + (1 + 0.8 * X["width"]) * rng.normal(size=n)


def grouped(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n), "shop": np.arange(n) % 20})
    return X, 2 * X["x"] + np.sin(X["shop"] ** 2) + rng.normal(size=n)


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


def loss(model, X, y):
    return pinball_loss(y, model.predict(X, QUANTILES))


@pytest.fixture(scope="module")
def model():
    return QuantilePathRegressor().fit(*crossed(1600))


def test_trees_are_chosen_where_they_win_and_the_result_is_near_the_truth(model):
    X, y = crossed(4000, seed=1)
    mean = 4 * (X["a"] > 0) * (X["b"] > 0) + 2 * (X["kind"] == "q") - (X["kind"] == "r")
    truth = mean.to_numpy()[:, None] + np.outer(1 + 0.8 * X["width"], norm.ppf(QUANTILES))
    assert model.location_kind_ in ("trees", "blend")
    assert loss(model, X, y) < 1.1 * pinball_loss(y, truth)
    assert covered(model, X, y) == pytest.approx(0.9, abs=0.025)
    assert model.column_shares_.idxmax() == "width"
    assert_allclose(model.cdf(X[:50], model.predict(X[:50], 0.3123)), 0.3123, atol=1e-5)
    far = X[:4].assign(a=[-1e6, 0, 1e3, np.nan], width=[1e6, -1e6, 0, 0])
    assert (np.diff(model.predict(far, np.linspace(0, 1, 101))) >= 0).all()


def test_a_straight_line_needs_no_trees_unless_they_are_asked_for():
    X, y = grouped(300)
    assert QuantilePathRegressor().fit(X[["x"]], y).location_kind_ == "least_squares"
    assert QuantilePathRegressor(location="trees").fit(X[["x"]], y).location_kind_ == "trees"


@pytest.mark.parametrize(
    "option", [{"alpha": 2.0}, {"basis": "linear"}, {"share": None}, {"noncrossing": False}]
)
def test_an_option_of_the_path_keeps_the_papers_model(option):
    X, y = grouped(24)
    auto, named = (
        QuantilePathRegressor(location=location, cv=2, **option).fit(X[["x"]], y).predict(X[["x"]])
        for location in ("auto", "least_squares")
    )
    assert_array_equal(auto, named)


def test_the_order_of_rows_and_the_threads_do_not_matter():
    X, y = crossed(200)
    one = QuantilePathRegressor(n_jobs=1).fit(X, y).predict(X)
    assert_array_equal(QuantilePathRegressor(n_jobs=2).fit(X[::-1], y[::-1]).predict(X), one)


def test_drivers_put_the_true_columns_first_with_their_changes(model):
    drivers = model.drivers()
    assert set(drivers.index[:3]) == {"a", "b", "kind"}
    assert drivers.index[-1] == "idle"
    assert abs(drivers.loc["idle", "importance"]) < 0.01 < drivers.loc["width", "importance"]
    assert drivers.loc["kind", ["low", "high"]].tolist() == ["r", "q"]
    assert drivers.loc["a", ["low", "high"]].tolist() == pytest.approx([-0.8, 0.8], abs=0.06)
    assert_allclose(drivers.loc[["a", "kind", "width"], "change"], [2, 3, 0], atol=0.3)
    assert model.drivers(0.9).loc["width", "change"] == pytest.approx(1.28 * 1.28, abs=0.4)


def test_only_the_column_of_the_spread_acts_differently_in_the_tail(model):
    table = model.compare_quantiles(0.1, 0.9, coverage=0.99)
    assert table.index[table["p_value"] < 0.01].tolist() == ["width"]
    difference, lower, upper, _ = table.loc["width"]
    assert difference == pytest.approx(2 * 1.28 * 1.28, abs=0.6)
    assert upper - lower == pytest.approx(2 * 2.576 * 0.2, rel=0.25)  # 0.2: its s.d. over seeds
    with pytest.raises(ValueError, match="low must be below high"):
        model.compare_quantiles(0.9, 0.5)


def test_compare_quantiles_holds_its_level():
    p_values = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 8))
        fitted = QuantilePathRegressor(share=None, **FIXED).fit(X, X[:, 0] + rng.normal(size=300))
        p_values += fitted.compare_quantiles()["p_value"].tolist()
    assert np.std(norm.isf(np.array(p_values) / 2) * np.resize([1, -1], 120)) == pytest.approx(
        1, abs=0.15
    )


def test_effects_under_trees_are_finite_differences_with_limits(model):
    effects = model.effects([0.1, 0.9], coverage=0.99).set_index(["term", "at"])
    truth = {("width", 0.1): -1.025, ("width", 0.9): 1.025, ("kind[q]", 0.9): 2, ("idle", 0.1): 0}
    for key, value in truth.items():
        assert effects.loc[key, "estimate"] == pytest.approx(value, abs=0.35)
    clear = effects.index[(effects["lower"] > 0) | (effects["upper"] < 0)].unique("term")
    assert clear.tolist() == ["a", "b", "width", "kind[q]", "kind[r]"]


def test_a_file_predicts_the_same_and_without_rows_refuses_drivers(model, tmp_path):
    X, _ = crossed(20, seed=1)
    taskwise.save(model, tmp_path / "whole")
    taskwise.save(model, tmp_path / "bare", rows=False)
    whole, bare = taskwise.load(tmp_path / "whole"), taskwise.load(tmp_path / "bare")
    assert_array_equal(bare.predict(X, QUANTILES), model.predict(X, QUANTILES))
    pd.testing.assert_frame_equal(whole.compare_quantiles(), model.compare_quantiles())
    for method in (bare.drivers, bare.compare_quantiles):
        with pytest.raises(ValueError, match="saved without them"):
            method()


@pytest.mark.parametrize(
    "estimator",
    [
        QuantilePathRegressor(**FIXED),
        QuantilePathRegressor(location=LinearRegression(), **FIXED),
        QuantilePathRegressor(task="shop"),
        ParametricTaskModel(**FIXED),
    ],
    ids=["least squares", "regressor", "task", "general"],
)
def test_every_model_has_drivers_in_the_users_own_values(estimator):
    X, y = grouped(200)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200) // 2, "D")
    X["shop"] = X["shop"].map("s{}".format)
    X.loc[3, "x"] = np.nan
    drivers = estimator.fit(X, y).drivers()
    assert drivers.index.tolist() == ["x", "shop", "day"]
    assert drivers.loc["x", "change"] == pytest.approx(
        2 * np.ptp(X["x"].quantile([0.1, 0.9])), rel=0.1
    )
    assert drivers.loc["shop", "high"] in set(X["shop"])
    assert abs(drivers.loc["day", "low"] - pd.Timestamp("2024-01-10")) <= pd.Timedelta("1D")


def test_trees_correct_the_additive_model_of_several_groupings():
    def rows(n, seed):
        X, y = crossed(n, seed)
        X = X.assign(shop=np.arange(n) % 20, week=np.arange(n) % 7)
        return X, y + 2 * np.sin(X["shop"] ** 2) + np.cos(X["week"])

    fitted = QuantilePathRegressor(task=["shop", "week"]).fit(*rows(700, 0))
    plain = QuantilePathRegressor(task=["shop", "week"], **FIXED).fit(*rows(700, 0))
    assert loss(fitted, *rows(1000, 1)) < 0.9 * loss(plain, *rows(1000, 1))
    assert covered(fitted, *rows(1000, 1)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("options", [{}, {"task": "shop"}, {"basis": "spline", "cv": 2}], ids=str)
def test_repeated_rows_and_survey_weights_fit_as_well_as_the_rows_alone(options):
    (X, y), new = grouped(200), grouped(2000, seed=1)
    alone = QuantilePathRegressor(**options).fit(X, y)
    again = np.repeat(np.arange(200), 10)
    repeated = QuantilePathRegressor(**options).fit(X.iloc[again], y.iloc[again])
    with expecting(WeightWarning):
        surveyed = QuantilePathRegressor(**options).fit(X, y, np.linspace(50, 300, 200))
    for other in (repeated, surveyed):
        assert loss(other, *new) < 1.04 * loss(alone, *new)
        assert covered(other, *new) > covered(alone, *new) - 0.035


def test_a_grouped_splitter_gets_the_groups():
    X, y = grouped(120)
    fitted = QuantilePathRegressor(cv=GroupKFold(4)).fit(X[["x"]], y, groups=X["shop"])
    kept = fitted.model_.first_stage.stored
    assert pd.Series(kept.folds).groupby(X["shop"].to_numpy()[y.argsort()]).nunique().eq(1).all()


@pytest.mark.parametrize(
    "options", [{}, {"task": "shop"}, FIXED, {"task": "shop", **FIXED}], ids=str
)
def test_a_target_that_is_mostly_zero_has_quantiles_of_exactly_zero(options):
    def rows(n, seed):
        X, y = grouped(n, seed)
        return X, np.exp(3 + y / 3) * (np.random.default_rng(seed + 9).random(n) > 0.8)

    fitted, (X, y) = QuantilePathRegressor(**options).fit(*rows(500, 0)), rows(2000, 1)
    low, median, high = fitted.predict(X, [0.05, 0.5, 0.95]).T
    assert not low.any()
    assert np.mean(median == 0) > 0.98
    assert np.median(high) > 10
    assert covered(fitted, X, y) >= 0.9
    assert fitted.cdf(X, 0).mean() == pytest.approx(0.8, abs=0.07)
    assert not fitted.cdf(X, -1e-9).any()


def test_grades_are_predicted_as_grades_and_a_cap_holds():
    X, y = grouped(300)
    grades = QuantilePathRegressor().fit(X, np.digitize(y, [-2, 0, 2]) / 10)
    assert set(grades.predict(X, QUANTILES).ravel()) == {0, 0.1, 0.2, 0.3}
    capped = QuantilePathRegressor().fit(X, np.minimum(y, 1.7))
    assert capped.predict(X.assign(x=50), [0.5, 1]).tolist() == [[1.7, 1.7]] * 300


def test_the_targets_scale_is_increasing_and_maps_back():
    y = np.append(np.random.default_rng(0).lognormal(size=300), np.repeat([0.0, 1.0], 100))
    scale = Scale.learn(y, np.ones(500), np.array([0.0, 1.0]), Warp(0.0, 2.0, 10.0), 0.0)
    assert (np.diff(scale.forward(np.unique(y))) > 0).all()
    assert_allclose(scale.backward(scale.forward(y, 0.9)), y, rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"task": "shop"}, FIXED, {"basis": "linear"}], ids=str)
def test_one_wild_target_does_not_move_the_median(options):
    X, _ = grouped(300)
    y = 10 + X["x"] + np.random.default_rng(2).normal(size=300)
    y[7] = 9_999_999
    fitted = QuantilePathRegressor(**options).fit(X, y)
    assert np.abs(fitted.predict(X) - 10 - X["x"]).mean() < 0.17
    assert np.diff(fitted.predict_interval(X)).mean() == pytest.approx(3.3, abs=0.5)


@pytest.mark.parametrize("n_rows", [6, 15])
def test_an_interval_from_few_rows_says_how_many_it_needs(n_rows):
    X, y = grouped(n_rows)
    fitted = QuantilePathRegressor().fit(X[["x"]], y)
    with pytest.warns(DataWarning, match="95% interval needs at least 80 rows"):
        fitted.predict_interval(X[["x"]], 0.95)


def test_bands_from_three_rows_warn_and_none_has_zero_width():
    X, y = grouped(3)
    with pytest.warns(DataWarning, match="0.1 quantile need at least 30 rows"):
        bands = QuantilePathRegressor().fit(X[["x"]], y).effects([0.1, 0.5], coverage=0.9)
    assert not (bands["upper"] - bands["lower"] < 1e-4).any()


def test_groups_of_one_row_are_warned_of():
    with pytest.warns(DesignWarning, match="'shop'"):
        QuantilePathRegressor(task="shop", **FIXED).fit(*grouped(20))


@pytest.mark.parametrize("options", [{}, FIXED], ids=str)
def test_columns_that_stand_in_for_each_other_are_named(options):
    X, y = grouped(200)
    fitted = QuantilePathRegressor(**options).fit(X.assign(rest=1 - X["x"]), y)
    with pytest.warns(DataWarning, match="Not identified: 'x', 'rest'"):
        effects = fitted.effects(0.5, coverage=0.9).set_index("term")
    assert effects.index[effects["lower"].isna()].tolist() == ["x", "rest"]
    with pytest.warns(DataWarning, match="Not identified: 'x', 'rest'"):
        assert fitted.compare_quantiles()["p_value"].dropna().index.tolist() == ["shop"]


def test_intervals_cover_under_a_feature_of_many_rare_categories():
    rng = np.random.default_rng(0)
    code, x = rng.integers(1000, size=8000), rng.normal(size=8000)
    X = pd.DataFrame({"x": x, "postcode": [f"P{each}" for each in code]})
    y = x + 3 * rng.normal(size=1000)[code] + rng.normal(size=8000)
    known = np.flatnonzero(np.isin(code, code[:2500]))[2500:]
    model = QuantilePathRegressor().fit(X[:2500], y[:2500])
    lower, upper = model.predict_interval(X.iloc[known]).T
    assert np.mean((lower < y[known]) & (y[known] < upper)) == pytest.approx(0.9, abs=0.02)
