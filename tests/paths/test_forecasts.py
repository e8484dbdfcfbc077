"""Forecasts of many series: what they must be, on histories as they really come."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import taskwise as tw
from taskwise.datasets import make_sales
from taskwise.metrics import pinball_loss
from taskwise.paths.first_stage.location_scale import Moments
from taskwise.paths.forecasts.features import Anchors
from taskwise.paths.forecasts.shape import Shape

LEVELS = np.arange(1, 10) / 10
MADE = ["prediction", "quantile_0.1", "quantile_0.9"]


def long(values, times=None):
    """Rows of an array with a row for each series, without its gaps."""
    values = np.atleast_2d(values)
    series, at = np.nonzero(~np.isnan(values))
    times = pd.Index(np.arange(values.shape[1]) if times is None else times)
    return pd.DataFrame({"t": times[at], "s": series}), pd.Series(values[series, at], name="y")


def fit(values, times=None, **options):
    return tw.ForecastRegressor("t", task="s", **options).fit(*long(values, times))


def walks(n_series=6, n_times=40, seed=0):
    return 30 + np.random.default_rng(seed).normal(size=(n_series, n_times)).cumsum(axis=1)


@pytest.fixture(scope="module")
def sales():
    """A model, and the rows before and after its origin."""
    X, y = make_sales(40, 228)
    X["visits"] = np.random.default_rng(0).poisson(50, len(X))
    known = X["day"] < X["day"].unique()[200]
    model = tw.ForecastRegressor("day", task="item", horizon="2w", past=["visits"])
    return model.fit(X[known], y[known]), X[known], y[known], X[~known], y[~known]


def test_series_of_any_size_get_nearly_the_true_quantiles():
    random, times = np.random.default_rng(0), np.arange(66)
    sizes = 10 ** random.uniform(-3, 6, (150, 1))
    means = 10 + 2 * np.sin(2 * np.pi * times / 12 + random.uniform(0, 6, (150, 1)))
    values = sizes * (means + 0.5 * random.normal(size=means.shape))
    model = fit(values[:, :60], pd.date_range("2020-01", periods=60, freq="MS"), horizon=6)
    assert (model.step_, model.seasons_) == ("1 month", (12,))
    made = model.forecast(LEVELS).iloc[:, 3:].to_numpy() / sizes.repeat(6)[:, None]
    y = (values / sizes)[:, 60:].ravel()
    best = pinball_loss(y, means[:, 60:].reshape(-1, 1) + 0.5 * norm.ppf(LEVELS), LEVELS)
    assert pinball_loss(y, made, LEVELS) < 1.15 * best
    assert np.mean((made[:, 0] <= y) & (y <= made[:, -1])) == pytest.approx(0.8, abs=0.04)
    assert 0.76 < model.backtest_["coverage"].mean() < 0.88  # learned from under four seasons


def test_counts_get_ordered_whole_numbers_that_follow_promotions(sales):
    model, *_, X, y = sales
    X, y = X[:560].drop(columns="visits"), y[:560]
    made = model.predict(X, np.linspace(0.001, 0.999, 50))
    assert (np.diff(made) >= 0).all()
    assert (made >= 0).all()
    assert (made % 1 == 0).all()
    orders = model.predict(X, under=4, over=1)
    np.testing.assert_array_equal(orders, model.predict(X, 0.8))
    assert np.mean(y < orders) < 0.8 < np.mean(y <= orders)
    usual = X[X["promotion"] == 0]
    promoted = usual.assign(promotion=1, price=0.8 * usual["price"])
    lift = model.predict(promoted, LEVELS).sum() / model.predict(usual, LEVELS).sum()
    assert lift == pytest.approx(np.exp(0.8), rel=0.2)


def test_closed_days_and_offers_are_not_taken_for_a_level():
    random = np.random.default_rng(0)
    days = random.choice(["usual", "closed", "offer"], (6, 94), p=[0.7, 0.15, 0.15])
    days[:, 85:90] = "offer"
    means = 200 * np.select([days == "closed", days == "offer"], [0, 3], 1)
    X, y = long(random.poisson(means).astype(float))
    X["day"], is_past = days.ravel(), X["t"] < 90
    model = tw.ForecastRegressor("t", task="s", horizon=4).fit(X[is_past], y[is_past])
    np.testing.assert_allclose(model.predict(X[~is_past]), means[:, 90:].ravel(), rtol=0.1, atol=5)


def test_a_row_has_its_own_costs_and_does_not_depend_on_the_others(sales):
    model, *_, X, _ = sales
    X, under = X[:60], np.resize([1, 9], 60)
    both = model.predict(X, [0.5, 0.9])
    np.testing.assert_array_equal(
        model.predict(X, under=under, over=1), both[range(60), under // 9]
    )
    np.testing.assert_array_equal(model.predict(X[::-7], [0.5, 0.9]), both[::-7])


@pytest.mark.parametrize("seed", range(4))
def test_changing_any_value_leaves_forecasts_from_earlier_origins_unchanged(seed):
    random = np.random.default_rng(seed)
    X, y = make_sales(5, 60, random_state=seed)
    X["day"] = X["day"] if seed % 2 else X.index // 5  # with numbers, the season is sought
    X = X.assign(rain=random.random(300), shelf=random.choice(["top", "low"], 300))
    kept = (random.random(300) < 0.9) | (X.index >= 290)
    X, y = X[kept], y[kept].astype(float)
    options = {"task": "item", "horizon": 4, "past": ["rain"]}
    before = tw.ForecastRegressor("day", **options).fit(X, y).backtest_forecasts_
    origin = before["origin"].unique()[seed % 2]

    later = X["day"] > origin
    y[later] = random.normal(0, 1e4, later.sum()) + 1e5 * (np.arange(later.sum()) // 5 % 3)
    X.loc[later, "rain"] = -50.0
    beyond = X["day"] > before.loc[before["origin"] == origin, "day"].max()
    X.loc[beyond, ["price", "shelf"]] = [np.nan, "new"]
    after = tw.ForecastRegressor("day", **options).fit(X, y).backtest_forecasts_
    earlier = before["origin"] <= origin
    pd.testing.assert_frame_equal(after[earlier][MADE], before[earlier][MADE], check_exact=True)
    assert (after[~earlier][MADE] != before[~earlier][MADE]).mean().min() > 0.9


def test_the_backtest_is_what_a_fit_and_its_updates_would_have_forecast():
    X, y = long(walks())
    whole = tw.ForecastRegressor("t", task="s", horizon=3).fit(X, y)
    made = whole.backtest_forecasts_
    model = copy(whole).fit(X[X["t"] <= made["origin"].min()], y[X["t"] <= made["origin"].min()])
    for origin, rows in made.groupby("origin"):
        model.update(X[X["t"] <= origin], y[X["t"] <= origin])
        np.testing.assert_allclose(model.forecast()[MADE], rows[MADE], rtol=1e-9)

    values, first = walks(), made[(made["s"] == 2) & (made["step"] == 2)]
    scales = [np.abs(np.diff(values[2, : origin + 1])).mean() for origin in first["origin"]]
    spreads = [np.sqrt(2 * np.mean(np.diff(values[2, : at + 1]) ** 2)) for at in first["origin"]]
    naive = values[2, first["origin"], None] + np.outer(spreads, norm.ppf(LEVELS))
    expected = pinball_loss(first["actual"] / scales, naive / np.c_[scales], LEVELS)
    scores = whole.backtest_.set_index(["s", "step"])
    assert scores.loc[(2, 2), "last_value_loss"] == pytest.approx(expected)


def test_units_and_the_order_of_the_rows_do_not_matter():
    X, y = long(walks())
    model = tw.ForecastRegressor("t", task="s", horizon=3)
    made, order = model.fit(X, y).forecast(), np.random.default_rng(0).permutation(len(y))
    scaled = model.fit(X.iloc[order], y.iloc[order] / 1024).forecast()
    np.testing.assert_allclose(1024 * scaled[MADE], made[MADE], rtol=1e-3)


def test_late_starts_early_ends_gaps_and_constants():
    values = walks(10, 60)
    values[0, :55] = values[1, 40:] = values[2, 10:50:3] = values[3, :59] = np.nan
    values[4], values[5], values[6] = 0, 7.5, values[6] - 30
    made = fit(values, horizon=4).forecast().set_index("s")
    assert len(made) == 40
    assert np.isfinite(made[MADE]).all(axis=None)
    width = (made["quantile_0.9"] - made["quantile_0.1"]).groupby("s").mean()
    assert width[1] > 1.5 * width[[7, 8, 9]].mean()
    assert width[3] > 1
    np.testing.assert_allclose(made.loc[[4, 5], "prediction"], np.repeat([0, 7.5], 4), atol=1e-3)
    assert made.loc[6, "prediction"].iloc[0] == pytest.approx(values[6, -1], abs=1.5)


def test_a_wild_value_is_passed_over_and_a_new_level_is_followed():
    values = 20 + np.random.default_rng(0).normal(size=(8, 80))
    values[0, 74] = 1e6
    values[1, 72:] += 1_000
    made = fit(values, horizon=2).forecast().set_index("s")[MADE]
    np.testing.assert_allclose(made.loc[0], 20, atol=3)
    np.testing.assert_allclose(made.loc[1, "prediction"], 1_020, rtol=0.1)


@pytest.mark.parametrize(("n_times", "horizon"), [(4, 1), (12, 3), (12, 8)])
def test_a_few_points_of_one_series(n_times, horizon):
    y = 10.5 + 2 * np.arange(n_times) + np.random.default_rng(0).normal(0, 0.3, n_times)
    X = pd.DataFrame({"year": 2000 + np.arange(n_times)})
    made = tw.ForecastRegressor("year", horizon=horizon).fit(X, y).forecast()
    assert made["year"].tolist() == list(range(2000 + n_times, 2000 + n_times + horizon))
    assert made["quantile_0.1"][0] < 10.5 + 2 * n_times < made["quantile_0.9"][0]


@pytest.mark.parametrize("period", [5, 24])
def test_the_season_of_numbered_times_is_found(period):
    noise = np.random.default_rng(0).normal(size=(2, 150))
    values = noise + 0.05 * np.arange(150) + 3 * np.sin(2 * np.pi * np.arange(150) / period)
    assert fit(values).seasons_ == (period,)
    assert fit(noise.cumsum(axis=1)).seasons_ == ()


def test_the_hours_of_a_day_follow_the_clock_when_it_changes():
    times = pd.date_range("2024-10-17", "2024-10-28", freq="h", tz="Europe/London")
    y = 10 + 20 * (times.hour == 8) + np.random.default_rng(0).normal(0, 0.1, len(times))
    known = times < "2024-10-26 20:00"
    made = fit(y[known], times[known], horizon=24).forecast()
    assert made["t"].tolist() == times[~known][:24].tolist()
    np.testing.assert_allclose(made["prediction"], y[~known][:24], atol=1.5)


def test_a_log_of_sales_gives_the_forecasts_of_its_zeros():
    values = np.random.default_rng(0).poisson(0.6, (6, 50)).astype(float)
    values[:, 0] = values[0, -1] = 1
    logged = fit(np.where(values > 0, values, np.nan), horizon=3, absent="zero")
    pd.testing.assert_frame_equal(logged.forecast(), fit(values, horizon=3).forecast())


def test_a_new_series_gets_the_range_of_the_others(sales):
    model, *_, X, y = sales
    with pytest.warns(tw.UnseenTaskWarning, match="'new'"):
        low, high = model.predict_interval(X[:200].assign(item="new"), 0.9).T
    assert np.mean((low <= y[:200]) & (y[:200] <= high)) > 0.85
    assert np.median(high - low) > 2 * np.median(np.diff(model.predict_interval(X[:200], 0.9)))


def test_a_past_column_that_leads_is_used_and_is_not_needed_ahead():
    random = np.random.default_rng(0)
    signal = random.normal(size=(8, 82))
    X, y = long(20 + 3 * signal[:, :80] + 0.3 * random.normal(size=(8, 80)))
    X = X.assign(lead=signal[:, 2:].ravel(), region=X["s"] % 2)
    made = tw.ForecastRegressor("t", task="s", horizon=2, past="lead").fit(X, y).forecast()
    assert np.abs(made["prediction"] - 20 - 3 * signal[:, 80:].ravel()).mean() < 1


def test_an_update_has_the_history_of_a_fit_and_learns_again_when_it_should():
    X, y = long(walks(n_times=50))
    X["s"] = X["s"].map(dict(enumerate("fedcba")))
    early = (X["t"] < 40) & (X["s"] != "c") & (X.index != 7)
    whole = tw.ForecastRegressor("t", task="s", horizon=3).fit(X, y)
    model = copy(whole).fit(X[early], y[early].mask(X["t"] == 5, 99))
    learner = model.model_.learner
    model.update(X[X["t"] < 45], y[X["t"] < 45])
    assert (model.origin_, model.model_.learner) == (44, learner)
    pd.testing.assert_frame_equal(copy(model).update(X, y).forecast(), whole.forecast())
    assert model.update(X[:1], y[:1], refit=True).model_.learner.n_values == 6 * 45
    with pytest.raises(ValueError, match="4440 is 4396 from the other times"):
        model.update(X[:1].assign(t=4440), y[:1])


def test_explanations_sum_to_the_median_and_credit_the_promotion(sales):
    model, *_, X, _ = sales
    parts = model.explain(X := X[:560])
    assert list(parts) == ["(baseline)", "day", "item", "price", "promotion", "visits"]
    np.testing.assert_allclose(parts.sum(axis=1), model.predict(X), atol=1e-9)
    offer = (parts["price"] + parts["promotion"]).groupby(X["promotion"]).mean()
    assert offer[0] < 0 < 10 * parts["visits"].abs().mean() < offer[1]


def test_a_check_passes_later_rows_and_names_faults(sales):
    model, earlier, known, X, y = sales
    result = tw.check(model, X, y)
    assert result.problems == tw.check(model, X.drop(columns="visits")).problems == []
    assert result.scores.loc["loss", "new"] == pytest.approx(model.backtest_["loss"].mean(), 0.2)
    assert "scaled pinball loss is" in " ".join(tw.check(model, X, 10 * y).problems)
    assert "'price' is far" in tw.check(model, X.assign(price=100 * X["price"])).problems[0]
    assert "'visits'" in tw.check(model, X.assign(visits=X["visits"] * 3)).problems[0]
    assert tw.check(model, earlier, known).scores is None


def test_a_saved_model_forecasts_and_updates_the_same(sales, tmp_path):
    model, *_, X, y = sales
    tw.save(model, tmp_path / "model")
    loaded = tw.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.backtest_, model.backtest_)
    made = [
        each.update(X[:80], y[:80]).predict(X[80:400], LEVELS) for each in (loaded, copy(model))
    ]
    np.testing.assert_array_equal(*made)
    with pytest.raises(ValueError, match="cannot be saved without its rows"):
        tw.save(model, tmp_path / "bare", rows=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X, "beyond the horizon in 560 rows.* 14 steps, to 2023-08-03"),
        (lambda X: X[:9].assign(day=pd.Timestamp("2023-07-20")), "not in the future in 9 rows"),
        (lambda X: X[:9].assign(day=pd.Timestamp("2023-07-22 06:00")), "06:00:00 is off"),
        (lambda X: X[:9].drop(columns="price"), "lacks 1 column seen in fit: 'price'"),
        (lambda X: X[:9].assign(price=np.nan), "'price' is empty in 9 rows to be forecast"),
    ],
)
def test_rows_that_cannot_be_forecast_are_refused(sales, change, message):
    with pytest.raises(ValueError, match=message):
        sales[0].predict(change(sales[3]))


def test_forecast_names_the_columns_that_it_would_need(sales):
    with pytest.raises(ValueError, match="future values of 'price', 'promotion'"):
        sales[0].forecast()


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, lambda X: X.assign(t=X["t"].replace(7, 8)), "more than one row for s 0 at t 8"),
        ({"task": None}, lambda X: X, "column that tells them apart"),
        ({}, lambda X: X.assign(t=X["t"].mask(X.index == 5, 900)), "900 is 861 from the other"),
        ({"horizon": 30}, lambda X: X, "spans 40. Give more history, or a horizon of at most 27"),
        ({"horizon": 0}, lambda X: X, "horizon must be a whole number"),
        ({"horizon": "2w"}, lambda X: X, "since 't' holds numbers"),
        ({"absent": "0"}, lambda X: X, "absent must be one of"),
        ({"past": ["rain"]}, lambda X: X, "past='rain' is not a column"),
    ],
)
def test_bad_input_is_refused(options, change, message):
    X, y = long(walks())
    with pytest.raises(ValueError, match=message):
        tw.ForecastRegressor("t", **{"task": "s"} | options).fit(change(X), y)


def test_a_few_good_years_of_all_series_are_not_taken_for_a_skew():
    random, n, times = np.random.default_rng(0), 1_200, np.arange(1_200) % 12
    shocks = np.array([-1, -1, -1, 0, 0, 0, 0, 0, 1, 2, 2, 2])
    anchors = Anchors(np.zeros(n), np.ones(n), *np.zeros((2, n), bool), np.zeros(n))
    moments, noise = Moments(anchors.base, anchors.unit), random.normal(size=n)
    medians = []
    for y in (noise + shocks[times], noise + random.permutation(shocks[times])):
        shape = Shape.learn(y, anchors, moments, times, np.ones(n), 1, random)
        medians.append(shape.quantiles(anchors, moments, np.array([0.5]))[0, 0] / np.median(y))
    assert medians[0] < 0.3
    assert medians[1] > 0.7


def test_a_weekday_whose_targets_are_all_empty_is_a_step():
    X, y = long(walks(2, 63), pd.date_range("2024-01-01", periods=63))
    y[(X["t"].dt.day_of_week == 6) | (X["t"] >= "2024-02-25")] = np.nan
    model = tw.ForecastRegressor("t", task="s", horizon=8).fit(X, y)
    assert (model.step_, model.origin_) == ("1 day", pd.Timestamp("2024-02-24"))
    assert np.isfinite(model.predict(X[X["t"] > model.origin_])).all()
    with pytest.raises(ValueError, match="longest spans 1"):
        model.fit(X, y.where(X["t"] == "2024-01-02"))


def test_a_given_season_that_cannot_be_used_is_named():
    with pytest.warns(tw.TaskwiseWarning, match="season of 52 steps is left out.* 60 times"):
        assert fit(walks(), season=[4, 52]).seasons_ == (4,)
