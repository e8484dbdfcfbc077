"""The step of a column of times, against pandas' own ranges."""

import numpy as np
import pandas as pd
import pytest

from taskwise.tables.calendars import TimeAxis
from taskwise.tables.grids import Grid


def learn(times, **options):
    column = pd.Series(times, name="when")
    axis = TimeAxis.learn(column)
    return Grid.learn(axis, np.unique(axis.read(column)), **options)


@pytest.mark.parametrize("zone", [None, "Europe/London"])
@pytest.mark.parametrize(
    ("frequency", "name", "periods"),
    [
        ("15min", "15 minutes", (96, 672, 34_944)),
        ("h", "1 hour", (24, 168, 8_736)),
        ("D", "1 day", (7, 364)),
        ("B", "1 business day", (5, 260)),
        ("W-WED", "1 week", (52,)),
        ("4W", "4 weeks", (13,)),
        ("MS", "1 month", (12,)),
        ("ME", "1 month", (12,)),
        ("BME", "1 month", (12,)),
        ("BMS", "1 month", (12,)),
        ("QS", "1 quarter", (4,)),
        ("QE", "1 quarter", (4,)),
        ("YS", "1 year", ()),
        ("YE", "1 year", ()),
    ],
)
def test_the_next_times_are_those_of_the_calendar(frequency, name, periods, zone):
    times = pd.date_range("2024-03-29", periods=90, freq=frequency, tz=zone)
    grid = learn(times[:60].delete([3, 4, 20, 41]))
    assert (grid.name(), grid.periods()) == (name, periods)
    assert grid.moments(np.arange(90)).tolist() == times.tolist()


@pytest.mark.parametrize(
    "times",
    [
        np.arange(1990, 2030),
        5 * np.arange(40) + 2,
        np.round(2000 + np.arange(40) / 12, 4),
        0.1 * np.arange(40),
    ],
)
def test_numbers_keep_their_step(times):
    grid = learn(times[:30])
    np.testing.assert_array_equal(grid.positions(times.astype(float)), np.arange(40))
    np.testing.assert_allclose(grid.moments(np.arange(40)), times, atol=2e-4)


def test_hours_run_on_when_clocks_change_and_their_season_follows_the_clock():
    times = pd.date_range("2024-10-26", periods=72, freq="h", tz="Europe/London")
    np.testing.assert_array_equal(learn(times).clock(72) % 24, times.hour)


def test_a_step_of_several_hours_may_go_by_the_clock():
    times = pd.date_range("2024-03-28", periods=30, freq="6h").tz_localize("Europe/London")
    assert learn(times[:20]).moments(np.arange(30)).tolist() == times.tolist()


@pytest.mark.parametrize(
    ("frequency", "length", "steps"),
    [("D", "2w", 14), ("B", "2w", 10), ("h", "2d", 48), ("ME", "1y", 12), ("QS", "1y", 4)],
)
def test_a_duration_counts_steps(frequency, length, steps):
    grid = learn(pd.date_range("2024-03-01", periods=30, freq=frequency, tz="Europe/London"))
    assert grid.count_steps("horizon", length, 29) == steps


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (np.cumsum(np.random.default_rng(0).exponential(size=50)), "no regular step"),
        (np.cumsum(np.random.default_rng(0).integers(1, 12, 80)), "no regular step"),
        (
            pd.date_range("2024-01-01", periods=30, freq="7D").insert(9, "2024-02-28"),
            "1 week apart, but 2024-02-28 is off",
        ),
        ([202311, 202312, 202401, 202402], "look like dates"),
        ([3, 3], "holds one time"),
    ],
)
def test_times_with_no_step_are_refused(times, message):
    with pytest.raises(ValueError, match=message):
        learn(times)


@pytest.mark.parametrize(
    ("frequency", "n_days", "hours", "name", "periods"),
    [
        ("h", 7, range(9, 17), "1 open hour", (8, 56, 2_912)),
        ("30min", 6, [8, 9, 10, 11, 14, 15], "30 open minutes", (12, 72, 3_744)),
        ("h", 5, range(24), "1 open hour", (24, 120, 6_240)),
    ],
)
def test_hours_that_never_occur_are_no_steps(frequency, n_days, hours, name, periods):
    times = pd.date_range("2024-03-01", "2024-05-01", freq=frequency, tz="Europe/London")
    times = times[times.hour.isin(hours) & (times.day_of_week < n_days)]
    grid = learn(times[: -2 * periods[1]].delete([3, 4, 20, 41]))
    assert (grid.name(), grid.periods()) == (name, periods)
    assert grid.moments(np.arange(len(times))).tolist() == times.tolist()
    assert [grid.count_steps("horizon", each, 7) for each in ("1d", "1w")] == list(periods[:2])
    assert learn(times, is_sparse=True).name() == name.replace("open ", "")
    assert [grid.name(round(each)) for each in periods[:2]] == ["1 open day", "1 week"]


def test_steps_within_a_day_are_named_in_the_largest_whole_unit():
    grid = learn(pd.date_range("2024-03-01", periods=99, freq="30min"))
    assert [grid.name(n) for n in (3, 4, 48, 336)] == ["90 minutes", "2 hours", "1 day", "1 week"]
    times = pd.date_range("2024-03-01", periods=240, freq="h")
    assert learn(times[times.hour < 10]).name(24) == "24 open hours"


def test_a_duration_has_as_many_business_days_from_any_weekday():
    grid = learn(pd.bdate_range("2024-03-01", periods=30))
    assert {grid.count_steps("horizon", "2d", origin) for origin in range(5)} == {2}


def test_a_log_may_have_few_of_its_times():
    days = np.cumsum(np.random.default_rng(0).integers(1, 12, 80))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D")
    assert learn(times, is_sparse=True).name() == "1 day"
