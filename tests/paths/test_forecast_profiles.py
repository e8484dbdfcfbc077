"""Seasons of too many steps for the filters."""

import numpy as np
import pandas as pd
import pytest

import taskwise as tw
from taskwise.paths.forecasts.past import Tasks
from taskwise.paths.forecasts.profiles import take_out_season
from taskwise.paths.forecasts.seasons import Periods

SEASONS = [(1, 200), (48, 336)]


def ahead(origin, n_steps):
    return Tasks(np.zeros(n_steps, int), np.full(n_steps, origin), np.arange(1, n_steps + 1))


def test_days_and_weeks_are_profiled_and_years_are_not():
    assert Periods((), (288, 2016, 104_832)).profiled == [(1, 288), (288, 2016)]
    assert Periods((48,), (336,)).profiled == [(48, 336)]
    for periods in (Periods((7,), (364,)), Periods((24, 168), (8736,)), Periods((24,), (168,))):
        assert periods.profiled == []


def test_a_week_of_half_hours_is_forecast_nearly_as_well_as_its_noise_allows():
    times = pd.date_range("2024-01-01", periods=5 * 336, freq="30min")
    day = np.sin(np.pi * (times.hour + times.minute / 60).to_numpy() / 24) ** 2
    truth = 100 + day * np.array([80, 60, 55, 50, 65, 20, 5])[times.day_of_week]
    y = truth + np.random.default_rng(0).normal(size=len(times))
    model = tw.ForecastRegressor("t", horizon=96).fit(pd.DataFrame({"t": times}), y)
    assert model.backtest_["absolute_error"].mean() < 1.3  # the noise's is 0.8


@pytest.mark.parametrize(("inner", "period"), SEASONS)
def test_no_value_changes_an_earlier_time_or_origin(inner, period):
    random, times = np.random.default_rng(0), np.arange(7 * period)
    clock = times + 12 * (times > period - 5) - 12 * (times > 3 * period + 20)
    values = np.sin(2 * np.pi * clock / period) + random.normal(0, 0.3, (1, len(times)))
    values[0, random.integers(0, len(times), 50)] = np.nan
    for origin in (3, period - 8, period + 2, 2 * period + 9, 3 * period + 25):
        given = clock, inner, period, ahead(origin, 2 * period)
        rest, parts = take_out_season(values, *given)
        early, same = take_out_season(values[:, : origin + 1], *given)
        np.testing.assert_array_equal(rest[:, : origin + 1], early)
        np.testing.assert_array_equal(parts, same)


@pytest.mark.parametrize(("inner", "period"), SEASONS)
def test_noise_and_wild_values_are_not_repeated(inner, period):
    clock, n = np.arange(6 * period), 5 * period
    noise, wave = np.random.default_rng(0).normal(size=(1, n)), np.sin(2 * np.pi * clock / period)
    given = clock, inner, period, ahead(n - 1, period)
    assert take_out_season(noise, *given)[1].std() < 0.15
    values = noise + 10 * wave[:n]
    values[0, period // 2] = 1e6
    assert np.abs(take_out_season(values, *given)[1] - 10 * wave[n:]).mean() < 0.5
