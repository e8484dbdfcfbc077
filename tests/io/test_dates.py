import datetime

import pandas as pd
import pytest

from taskwise.io.roles import Roles
from tests.io.conftest import column_of

TIME = Roles("sales", time="x")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1/31/2024 1:05:00 PM", "2024-01-31 13:05"),
        ("1/31/2024, 12:05\u202fam", "2024-01-31 00:05"),
        ("31.01.2024 13:05:07,25", "2024-01-31 13:05:07.25"),
        ("2024-01-31 1:05 PM", "2024-01-31 13:05"),
        ("2024-01-31 13:05:00 UTC", "2024-01-31 13:05"),
        ("Wed, 31 Jan 2024 13:05:00 +0100", "2024-01-31 12:05"),
        ("Wed Jan 31 13:05:00 2024", "2024-01-31 13:05"),
        ("January 31st, 2024", "2024-01-31"),
        ("31-JAN-24", "2024-01-31"),
        ("31/01/99", "1999-01-31"),
        ("9999-12-31", "9999-12-31"),
        ("31/12/9999", "9999-12-31"),
    ],
)
@pytest.mark.parametrize("roles", [TIME, Roles("sales")], ids=["time", "feature"])
def test_spellings(read, cell, expected, roles):
    found = read(column_of(cell, cell), roles)["x"][0]
    assert (found.tz_convert(None) if found.tz else found) == datetime.datetime.fromisoformat(
        expected
    )


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1981 Q2", "1981-04-01"),
        ("Q4-2010", "2010-10-01"),
        ("2020-W53", "2020-12-28"),
        ("2013 Jun", "2013-06-01"),
    ],
)
def test_a_period_is_its_first_day(read, cell, expected):
    assert read(column_of(cell, cell), TIME)["x"][0] == pd.Timestamp(expected)
    with pytest.raises(ValueError, match="'2021-W53' cannot be read as a date"):
        read(column_of(cell, cell, "2021-W53"), TIME)


def test_midnight_may_be_left_out_and_so_may_the_time_in_the_format(read):
    times = read(column_of("1/2/2024", "1/2/2024 1:05 PM"), TIME, date_format="%m/%d/%Y")["x"]
    assert times == [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-02 13:05")]


@pytest.mark.parametrize("stray", ["today", "now", "31/01/2024 25:00", "31/01/2024 10:00 EST"])
@pytest.mark.parametrize("notation", [{}, {"date_format": "%d/%m/%Y"}])
def test_what_is_no_date_is_refused(read, stray, notation):
    with pytest.raises(ValueError, match=f"row 3: '{stray}' cannot be read as a date"):
        read(column_of("30/01/2024", stray, "31/01/2024"), TIME, **notation)


def test_a_century_is_not_guessed(read):
    content = column_of("31/01/24", "31/01/55")
    with pytest.raises(ValueError, match=r"row 3: '31/01/55' .* 1955 or 2055.* --date-format"):
        read(content, TIME)
    assert read(content, TIME, date_format="%d/%m/%y")["x"][1].year == 2055


def test_a_short_year_that_may_come_first(read):
    with pytest.raises(ValueError, match=r"year first or last. Pass --date-format '%y/%m/%d'"):
        read(column_of("24/01/15", "24/02/16", "24/03/28"), TIME)


def test_a_time_without_an_offset_takes_none_from_its_neighbour(read):
    times = read(column_of("2024-01-31T10:00+01:00", "2024-01-31T10:00"), TIME)["x"]
    assert [time.hour for time in times] == [9, 10]
