"""Drift on real calendars, over several series, and through late and corrected rows."""

import io
import zipfile
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone

import taskwise as tw
from taskwise import DriftPathClassifier, DriftPathRegressor
from taskwise.jobs.drift import update_findings
from taskwise.paths.drift.backtest import hold_out_latest, slide, timeline_of
from taskwise.paths.drift.estimators import apply_update
from taskwise.solvers.online import Regrets, aggregate
from tests.paths.test_drift import both, fitted, target_for
from tests.release import format2_cases

ADAPTIVE = {"window": "adaptive", "past_only": True}
FIXED = {"window": "20d", "past_only": True, "alpha": 0.1, "share": None}
WEEKLY = np.array([0, 30, -20, 10, 50, -40, 5])
DAYS = pd.Series(pd.date_range("2023-02-01", "2023-11-20"))
ZONED = DAYS.dt.tz_localize("Europe/Berlin")


def lag_column(times, y, **options):
    model = DriftPathRegressor("t", **FIXED | options).fit(pd.DataFrame({"t": times}), y).model_
    return model.stream("This").with_lags().frame.iloc[:, -1].to_numpy()


@pytest.mark.parametrize(
    "times",
    [
        ZONED,
        ZONED.astype(pd.ArrowDtype(pa.timestamp("s", "Europe/Berlin"))),
        ZONED.astype(object),
        ZONED.dt.tz_convert("dateutil/Europe/Berlin"),
    ],
    ids=["numpy", "arrow", "objects", "dateutil"],
)
def test_changes_of_the_clocks_change_no_forecast(times, tmp_path):
    y = WEEKLY[DAYS.dt.day_of_week] + np.random.default_rng(0).normal(size=len(DAYS))
    model, naive = DriftPathRegressor("t", delay="2d", lags="1w", **ADAPTIVE), DAYS.to_frame("t")
    expected = model.fit(naive, y).predict(naive)
    tw.save(model.fit(times[:200].to_frame("t"), y[:200]), tmp_path / "model")
    model = tw.load(tmp_path / "model").update(times.to_frame("t"), y)
    for rows in (times.to_frame("t"), naive):
        assert_allclose(model.predict(rows), expected, atol=1e-6)


def test_a_lag_takes_the_row_nearest_its_time():
    order = np.arange(len(DAYS), dtype=float)
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-60, 60, len(DAYS)), unit="s")
    for times in (DAYS + jitter, ZONED.dt.tz_convert(None)):
        assert_array_equal(lag_column(times, order, lags="7d")[7:], order[:-7])
    for times in (DAYS + jitter, ZONED):
        assert_array_equal(lag_column(times, order, lags="7d", delay="1w")[7:], order[:-7])


@pytest.mark.parametrize("step", ["MS", "ME"])
def test_months_and_years_go_by_the_calendar(step):
    months, order = pd.date_range("2019-01-01", periods=60, freq=step), np.arange(60.0)
    assert_array_equal(lag_column(months, order, lags="1y", window="3y")[12:], order[:-12])
    # A target is known at the end of its delay and no sooner, however long the month.
    assert_array_equal(lag_column(months, order, lags="1mo", delay="P1M")[1:], order[:-1])
    assert_array_equal(lag_column(months, order, lags="1d", delay="P1M")[2:], order[:-2])
    # Two months on, a row has just left the window: only the row before has any weight.
    model = DriftPathRegressor("t", **FIXED | {"window": "2mo"})
    X, weights = pd.DataFrame({"t": months}), np.resize([1, 500], 60)
    assert_allclose(model.fit(X, order, weights).predict(X)[1:], order[:-1], atol=1e-5)


def shops(n_shops=4, n_days=70):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": np.repeat(DAYS[:n_days], n_shops)}).reset_index(drop=True)
    X["shop"], X["price"] = np.resize(np.arange(n_shops), len(X)), rng.normal(size=len(X))
    level, swing = rng.normal(size=(2, n_shops))[:, X["shop"]]
    y = 30 * level + swing * WEEKLY[X["t"].dt.day_of_week] + X["price"] + rng.normal(size=len(X))
    return X, y.to_numpy()


@pytest.mark.parametrize("n_shops", [4, 120])
def test_lags_stay_within_a_series_and_look_only_back(n_shops):
    X, y = shops(n_shops)
    X, y = (each[(X["shop"] > 0) | (X["t"] > DAYS[20])] for each in (X, y))  # one opens late
    model = DriftPathRegressor("t", task="shop", delay="1d", lags="7d", **ADAPTIVE)
    made, late = model.fit(X, y).predict(X), X["t"] > DAYS[50]
    week_before = pd.Series(y, X.index).groupby(X["shop"]).shift(7)
    assert np.abs(made - y)[late].mean() < np.abs(week_before - y)[late].mean()
    changed, before = np.where(X["t"] >= DAYS[21], 999, y), X["t"] <= DAYS[22]
    assert_allclose(model.fit(X, changed).predict(X)[before], made[before], atol=1e-6)
    with pytest.warns(tw.UnseenTaskWarning):
        assert np.isfinite(model.predict(X[-1:].assign(shop=-1))).all()


def test_very_many_series_are_each_followed_as_they_wander():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(60, 120)).cumsum(axis=0).ravel()
    X = pd.DataFrame({"t": np.repeat(range(60), 120), "shop": np.tile(range(120), 60)})
    errors = np.abs(DriftPathRegressor("t", task="shop", **ADAPTIVE).fit(X, y).predict(X) - y)
    assert errors[-2_400:].mean() < 1.02 * np.abs(y[120:] - y[:-120])[-2_400:].mean()


def test_the_sliding_baseline_follows_a_best_window_that_keeps_changing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": np.arange(3_000), "x": rng.normal(size=3_000)})
    y = np.sign(X["x"] * np.where(X["t"] // 40 % 2, 1, -1) + 0.2 * rng.normal(size=3_000))
    model = DriftPathClassifier("t", **FIXED | {"window": 9}).fit(X, y).model_
    line = timeline_of(model.stream("This"), None, hold_out_latest(X["t"], 0))

    def refit(window, start):  # two stale rules, each right half of the time
        return np.zeros(1), np.array([[0, 3 if window == 1 else -3]])

    assert np.mean(np.sign(slide(line, 1_000, refit)) == y[1_000:]) > 0.75


def test_rows_stored_in_single_precision_are_still_known():
    X, y = shops()
    single = X.astype({"price": "float32"})
    for first, then in ((X, single), (single, X)):
        model = DriftPathRegressor("t", **ADAPTIVE).fit(first[:200], y[:200])
        assert len(model.update(then, y).model_.history) == len(X)


def test_the_first_repeat_of_a_time_and_task_is_reported():
    X, y = shops()
    model = DriftPathRegressor("t", task="shop", **ADAPTIVE).fit(X[:200], y[:200])
    with pytest.warns(tw.DataWarning, match="alike in 't', 'shop', but the update brings 1 repeat"):
        model.update(X.iloc[[199, 199, 200]], y[[199, 199, 200]] + [0, 9, 0])


def test_an_update_tells_a_change_of_units_from_a_small_correction():
    X, y = shops()
    before = DriftPathRegressor("t", task="shop", **ADAPTIVE).fit(X[:260], 500 + y[:260])

    def problems(n_rows, targets):
        model = copy(before)
        update = apply_update(model, X[:n_rows], targets[:n_rows], None, allow_gap=False)
        return update_findings(model, update, before).facts["problems"]

    assert problems(4, 500.1 + y) == problems(264, 500.1 + y) == []
    assert "Most past targets have changed" in problems(264, (500 + y) / 1_000)[0]


def test_lags_over_several_series_need_their_column():
    X, y = shops()
    X["weather"] = np.random.default_rng(1).choice(list("abcdefghij"), len(X))
    with pytest.raises(ValueError, match="It looks like 'shop': give task='shop'"):
        DriftPathRegressor("t", lags=7).fit(X, y)
    with pytest.raises(ValueError, match="'a', 'b' together"):
        DriftPathRegressor("t", lags=7).fit(X[["t"]].assign(a=X["shop"] % 2, b=X["shop"] // 2), y)


@both
@pytest.mark.parametrize(
    "options",
    [
        ADAPTIVE | {"task": "shop", "lags": "7d", "delay": 1},
        ADAPTIVE,
        FIXED | {"task": "shop", "lags": "7d", "delay": 1},
        FIXED | {"past_only": False},
    ],
    ids=["adaptive series", "adaptive", "fixed series", "both ways"],
)
def test_late_and_corrected_targets_equal_a_refit(kind, options):
    X, y = shops()
    y = target_for(kind, y - np.median(y))
    final = np.where(np.isin(np.arange(len(y)), [3, 241]), -y, y)

    def file_on(day):  # all shops but one report three days late
        return X["t"] <= np.where(X["shop"] > 0, DAYS[day - 3], DAYS[day])

    model = kind("t", **options).fit(X[file_on(56)], y[file_on(56)])
    for day in range(57, 70, 2):
        rows = file_on(day)
        model.update(X[rows][::-1], (final if day > 64 else y)[rows][::-1])
    whole = clone(model).set_params(tune_until=DAYS[56] if "alpha" in options else None)
    whole.fit(X[rows], final[rows])
    assert len(model.model_.history) == rows.sum()
    assert_allclose(fitted(model, X), fitted(whole, X), atol=1e-7)
    if kind is DriftPathClassifier:
        assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-7)
    before = model.model_
    assert model.update(X[rows], final[rows]).model_ is before


def test_rows_that_look_alike_are_neither_lost_nor_doubled():
    X = pd.DataFrame({"t": [0, 1, 2, 2, 2], "x": [0.1, 0.2, np.nan, np.nan, 0.3]})
    model = DriftPathRegressor("t", **ADAPTIVE).fit(X, [1, 2, 3, 4, 5])
    again = X.iloc[[3, 3, 3, 4]].assign(x=lambda rows: np.nextafter(rows["x"], 1))
    model.update(again, [4, 3, 3, 6])  # two are known, one is new, and one is corrected
    assert sorted(model.model_.history.y) == [1, 2, 3, 3, 4, 6]


@pytest.mark.parametrize("year", [2042, 2024, 2003])
def test_a_mistyped_date_is_refused_and_a_real_gap_can_be_allowed(year):
    X, y = shops()
    model = DriftPathRegressor("t", **ADAPTIVE).fit(X[:260], y[:260])
    X.loc[270, "t"] = X.loc[270, "t"].replace(year=year)
    with pytest.raises(ValueError, match=f"Row 270 has 't' {year}-04-09.*allow-gap"):
        model.update(X[260:], y[260:])
    assert len(model.model_.history) == 260
    assert len(model.update(X[260:], y[260:], allow_gap=True).model_.history) == 280


@pytest.mark.parametrize("options", [ADAPTIVE, {"window": 50, "past_only": True}])
@pytest.mark.parametrize("wild", [1e6, 1e12])
def test_a_wild_target_spoils_no_later_forecast(wild, options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": np.arange(600), "x": rng.normal(size=600)})
    y = 2 * X["x"] + rng.normal(size=600) + wild * (X["t"] == 500)
    assert (DriftPathRegressor("t", **options).fit(X, y).predict(X) - y)[501:].abs().mean() < 1


@pytest.mark.parametrize("options", [ADAPTIVE, ADAPTIVE | {"delay": 2}, FIXED | {"window": 1.5}])
def test_a_file_without_rows_forecasts_alike_and_gives_away_no_history(options, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": np.arange(300), "x": rng.normal(size=300)})
    balance = 5_000 + np.cumsum(rng.normal(1, 1, size=300))
    model = DriftPathRegressor("t", **options).fit(X[:280], balance[:280])
    with pytest.warns(tw.DataWarning, match="nearly its latest target"):
        tw.save(model.update(X[280:], balance[280:]), tmp_path / "bare", rows=False)
    bare, future = tw.load(tmp_path / "bare"), X.assign(t=X["t"] + 300)
    assert_allclose(bare.predict(future), model.predict(future), rtol=1e-12)
    with pytest.warns(tw.DataWarning, match="without its past"):
        assert np.median(np.abs(bare.predict(X.assign(t=X["t"] + 1)) - balance)) > 50
    with zipfile.ZipFile(tmp_path / "bare") as archive:
        names = [name for name in archive.namelist() if name.endswith("npy")]
        held = np.concatenate([np.load(io.BytesIO(archive.read(name))).ravel() for name in names])
    assert len(held) < 100
    assert not np.isin(X["x"], held).any()


def test_a_model_with_lags_is_not_saved_without_rows(tmp_path):
    model = DriftPathRegressor("t", task="shop", lags=7, **ADAPTIVE).fit(*shops(2, 10))
    with pytest.raises(ValueError, match="predicts from past targets"):
        tw.save(model, tmp_path / "bare", rows=False)


@pytest.mark.parametrize("name", ["fixed_lags", "fixed_classes", "both_sides", "adaptive_lags"])
def test_a_released_file_can_still_be_updated(name):
    model = tw.load(Path(format2_cases.__file__).parent / "format2" / f"drift_{name}.model")
    _, (X, y) = format2_cases.estimators()[f"drift_{name}"]
    later = X[:30].assign(day=X["day"][:30] + pd.Timedelta(days=100))
    rows, targets = pd.concat([X, later]), pd.concat([y, y[:30]])
    whole = clone(model).set_params(tune_until=None if "adaptive" in name else X["day"].max())
    model.update(later, y[:30])
    # Where hinges tie, a knot is placed only to rounding over the solver's jitter, about 1e-5.
    assert_allclose(fitted(model, rows), fitted(whole.fit(rows, targets), rows), atol=2e-5)


@both
@pytest.mark.parametrize("options", [ADAPTIVE, FIXED, FIXED | {"basis": "spline"}])
def test_explanations_sum_to_the_forecast_and_give_a_constant_nothing(kind, options):
    X, y = shops()
    X["constant"], y = 3.0, target_for(kind, y + 20 * X["price"].to_numpy())
    model = kind("t", task="shop", lags="7d", **options).fit(X, y)
    parts, total = model.explain(X[200:]), model.predict(X[200:])
    if kind is DriftPathClassifier:
        total = np.diff(np.log(model.predict_proba(X[200:])))[:, 0]
    assert list(parts)[:5] == ["(baseline)", *X]
    assert_allclose(parts.sum(axis=1), total, atol=1e-8)
    assert_allclose(parts["constant"], 0, atol=1e-12)
    assert parts["price"].corr(X["price"]) > 0.7


def test_the_limits_of_effects_widen_when_errors_run_on():
    def width(rho):
        x, noise = lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)
        model = DriftPathRegressor("t", **FIXED | {"window": 200})
        effects = model.fit(pd.DataFrame({"t": range(800), "x": x}), x + noise).effects(500, 0.9)
        return (effects["upper"] - effects["lower"]).to_numpy()

    shocks = np.random.default_rng(0).normal(size=(2, 800))
    # For a mean the ratio is √((1 + ρ) / (1 − ρ)) = 3.5, and for a slope, with ρ², 2.5.
    assert (width(0.85) > 1.7 * width(0)).all()


@pytest.mark.parametrize("classifies", [False, True])
def test_the_blend_keeps_up_with_the_best_candidate_of_each_period(classifies):
    rng = np.random.default_rng(0)
    target = np.sign(rng.normal(size=3_000))
    best = np.arange(3_000) // 1_000
    forecasts = target[:, None] + rng.normal(size=(3_000, 4)) * np.where(np.eye(4)[best], 0.7, 4)
    ones, edges = np.ones(3_000), np.arange(3_001)
    _, shares = aggregate(
        Regrets.none(4), forecasts, forecasts, target, ones, edges, 0 * edges[1:], classifies
    )
    made = np.array([np.vecdot(forecasts[1:], shares[:-1]), forecasts[edges[1:-1], best[1:]]])
    ours, oracle = (made * target[1:] < 0 if classifies else np.abs(made - target[1:])).mean(axis=1)
    assert ours < oracle + 0.04
