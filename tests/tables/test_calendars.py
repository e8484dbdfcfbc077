"""Durations, zones, and arithmetic by the calendar."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz
from numpy.testing import assert_allclose

from taskwise.io.cells import Notation
from taskwise.io.columns import to_times
from taskwise.io.durations import Duration, read_duration, read_elapsed
from taskwise.tables.calendars import TimeAxis

WEEK, MONTH = Duration(days=7), Duration(months=1)


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (WEEK, ["7", 7, "7d", "7D", " 7 days ", "1w", "1W", "P7D", "P1W", pd.Timedelta(days=7)]),
        (WEEK, ["7 days 00:00:00", "7 days, 0:00:00", np.timedelta64(1, "W"), "P7DT0H0M0S"]),
        (MONTH, ["1mo", "P1M", "1 month", np.timedelta64(1, "M")]),
        (Duration(months=18), ["1.5y", "P1Y6M", "6q", "1y 6mo"]),
        (Duration(seconds=43_200), ["12h", "P0.5D", "0.5d", 0.5, "PT12H", "12:00:00", "720min"]),
        (Duration(seconds=60), ["PT1M", "1min", "60s", datetime.timedelta(minutes=1), "60000ms"]),
        (Duration(days=1, seconds=21_600), ["1d6h", "1 days 06:00:00", "P1DT6H"]),
    ],
)
def test_durations_are_read_rightly(expected, spellings):
    for each in [*spellings, str(expected)]:
        assert read_duration(each, "lag") == expected, each


@pytest.mark.parametrize(
    "value",
    ["1,5d", "1 500s", "1m", "1M", "1MS", "0.5mo", "P", "", "-1d", "d", "7dd", "1:30", "5B", "nan",
     "1d 2", -1, np.nan, None, pd.NaT, np.timedelta64(7), pd.Timedelta(days=-1)],
)  # fmt: skip
def test_other_durations_are_refused(value):
    with pytest.raises(ValueError, match=r"^lag"):
        read_duration(value, "lag")


def test_cells_of_durations_may_be_negative_but_need_a_fixed_unit():
    for span in map(pd.Timedelta, ["-1h", "3 days 04:00:00.25", "-2 days"]):
        assert read_elapsed(str(span)) == span
    assert [read_elapsed(cell) for cell in ("7", "P1M", "1,5d", "soon")] == [None] * 4


def from_cells(times):
    return to_times(times.astype(str).astype("string[pyarrow]"), Notation())


BERLIN = pd.Series(pd.date_range("2023-03-20", periods=250, tz="Europe/Berlin"), name="t")


@pytest.mark.parametrize(
    "column",
    [
        BERLIN.astype(pd.ArrowDtype(pa.timestamp("us", "Europe/Berlin"))),
        BERLIN.astype(object),
        pytest.param(
            BERLIN.dt.tz_convert(tz.gettz("Europe/Berlin")),
            marks=pytest.mark.skipif(
                pd.__version__ < "3", reason="pandas 2 itself can fail on dateutil's zones"
            ),
        ),
        BERLIN.map(lambda each: datetime.datetime.fromisoformat(each.isoformat())),
        from_cells(BERLIN),
        from_cells(BERLIN.dt.strftime("%d %b %Y %H:%M %z")),
    ],
    ids=["arrow", "objects", "dateutil", "offsets", "iso cells", "other cells"],
)
def test_every_type_of_column_keeps_its_zone(column):
    axis = TimeAxis.learn(column)
    assert axis.zone == "Europe/Berlin"
    seconds = np.array([each.timestamp() for each in BERLIN])
    for each in (column, BERLIN.dt.tz_localize(None), BERLIN.dt.date, BERLIN.dt.tz_convert("UTC")):
        assert_allclose(axis.read(each) * 86_400, seconds, atol=1e-5, rtol=0)


@pytest.mark.parametrize("zone", ["America/St_Johns", "America/Santiago", "Australia/Lord_Howe"])
def test_days_keep_the_time_on_the_clock_as_in_the_standard_library(zone):
    times = pd.Series(pd.date_range("2022-01-01", "2023-01-01", freq="210min", tz=ZoneInfo(zone)))
    axis = TimeAxis.learn(times)
    moved = [each.to_pydatetime().replace(fold=0) + datetime.timedelta(7) for each in times]
    found = axis.shift(axis.read(times), WEEK) * 86_400
    assert_allclose(found, [each.timestamp() for each in moved], atol=1e-5, rtol=0)
    # The offsets alone lead to the same rules.
    inferred = TimeAxis.learn(from_cells(times))
    assert_allclose(inferred.to_local(axis.read(times)), axis.to_local(axis.read(times)), 0, 1e-9)


def test_months_go_by_the_calendar():
    days = pd.Series(pd.date_range("1968-01-01", periods=900, tz="America/Chicago")) + pd.Timedelta(
        "9h"
    )
    axis = TimeAxis.learn(days)
    found = axis.shift(axis.read(days), MONTH.times(-13), month_ends=False)
    assert_allclose(found, axis.read(days - pd.DateOffset(months=13)), atol=1e-9, rtol=0)
    ends = axis.read(pd.Series(pd.date_range("2023-01-31", periods=20, freq="ME")))
    assert_allclose(axis.shift(ends[:-1], MONTH), ends[1:], atol=1e-9, rtol=0)
