"""Seasonal terms of dates, and folds that are blocks of time."""

import numpy as np
import pandas as pd
import pytest

from taskwise.tables.data import Data
from taskwise.tables.encoding import Encoding, tally_columns
from taskwise.tables.splits import find_time, make_splits
from taskwise.tables.tallies import Tally


def encode(dates):
    frame = pd.DataFrame({"t": dates})
    encoding = Encoding.learn(frame, ["t"], np.ones(len(frame)), seasonal=True)
    return pd.DataFrame(encoding.transform(frame), columns=[t.name for t in encoding.terms])


@pytest.mark.parametrize(
    ("step", "n", "counts"),
    [
        ("h", 20, (0, 0, 0)),
        ("h", 100, (0, 8, 0)),
        ("D", 300, (7, 0, 0)),
        ("B", 600, (5, 0, 6)),
        ("W", 200, (0, 0, 6)),
        ("ME", 36, (0, 0, 6)),
        ("YS", 30, (0, 0, 0)),
    ],
)
def test_dates_get_the_cycles_that_they_span(step, n, counts):
    terms = encode(pd.date_range("2020-01-01", periods=n, freq=step))
    assert tuple(terms.columns.str.contains(key).sum() for key in ("day]", "daily", "yearly")) == (
        counts
    )
    np.testing.assert_allclose(terms.mean(), 0, atol=1e-9)


def test_weekdays_go_by_the_local_clock_across_its_changes():
    dates = pd.date_range("2024-03-01", periods=90, tz="Europe/Berlin")
    terms = encode(dates.insert(0, pd.NaT))[1:]
    np.testing.assert_array_equal(terms["t[Sunday]"] > 0, dates.day_of_week == 6)
    assert not terms.columns.str.contains("daily").any()


def test_parts_of_the_rows_give_the_encoding_of_all():
    frame = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=3000, freq="7h")})
    parts = [
        tally_columns(frame[at : at + 1000], ["t"], np.ones(1000), None) for at in (0, 1000, 2000)
    ]
    merged = Encoding.from_tallies([Tally.merge([part[0] for part in parts])], seasonal=True)
    np.testing.assert_allclose(merged.transform(frame), encode(frame["t"]), atol=1e-9)


def test_auto_folds_are_blocks_of_the_latest_date_and_keep_groups_whole():
    random = np.random.default_rng(0)
    days = pd.to_timedelta(random.integers(100, size=(2, 500)).ravel(), unit="D")
    frame = pd.DataFrame(
        {"born": pd.Timestamp("1980") + days[:500], "seen": pd.Timestamp("2020") + days[500:]}
    )
    y, strata, groups = random.random(500), np.zeros(500, int), random.integers(40, size=500)
    assert find_time(frame) == "seen"
    blocks = [
        frame["seen"][test] for _, test in make_splits("auto", Data.read(frame, y), strata, 0)
    ]
    assert len(blocks) == 5
    assert all(blocks[at].max() < blocks[at + 1].min() for at in range(4))
    for train, test in make_splits("auto", Data.read(frame, y, groups=groups), strata, 0):
        assert not set(groups[train]) & set(groups[test])
