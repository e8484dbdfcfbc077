"""The seasonal terms of a column of dates: the weekday, and waves over the day and the year."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_YEAR = 365.2425  # days
_DAILY_WAVES, _YEARLY_WAVES = 8, 6  # a cosine and a sine for each harmonic
_LEAST_CYCLES = 1.5  # over fewer, a cycle cannot be told from the trend


class Seasons(NamedTuple):
    """Which seasonal terms a column has."""

    epoch: pd.Timestamp  # carries the zone by whose clock the dates are read
    weekdays: tuple[int, ...]  # those with an indicator, from Monday as 0
    daily: int  # the number of waves over the day
    yearly: int

    def names(self) -> list[str]:
        return [
            *(WEEKDAYS[day] for day in self.weekdays),
            *(f"daily {_wave_name(at)}" for at in range(self.daily)),
            *(f"yearly {_wave_name(at)}" for at in range(self.yearly)),
        ]

    def transform(self, days: np.ndarray) -> np.ndarray:
        """Return the terms of dates in days from 1970 (UTC), with NaN for a missing date.

        A weekday not seen in fit has NaN for its indicators.
        """
        local = _local_days(days, self.epoch)
        marks = 1.0 * (_weekday(local)[:, None] == np.array(self.weekdays))
        marks[~marks.any(axis=1)] = np.nan
        return np.hstack([marks, _waves(local, self.daily), _waves(local / _YEAR, self.yearly)])


class Coverage(NamedTuple):
    """How some dates cover the calendar. The coverages of several parts can be merged."""

    epoch: pd.Timestamp
    first: float
    last: float
    hours: np.ndarray  # the weight in each
    weekdays: np.ndarray
    days_of_month: np.ndarray
    months: np.ndarray
    daily: np.ndarray  # the weighted sum of each wave
    yearly: np.ndarray

    @classmethod
    def of(cls, column: pd.Series, days: np.ndarray, weights: np.ndarray) -> Self:
        """``days`` are the ``column`` in days from 1970 (UTC)."""
        known = ~np.isnan(days)
        zone = pd.Timestamp(column.iloc[known.argmax()]).tz if known.any() else None
        epoch = pd.Timestamp("1970-01-01", tz=zone)
        local, weights = _local_days(days[known], epoch), weights[known]
        dates = np.floor(local).astype(np.int64).astype("datetime64[D]")
        months = dates.astype("datetime64[M]")
        return cls(
            epoch,
            float(local.min(initial=np.inf)),
            float(local.max(initial=-np.inf)),
            np.bincount(np.round(24 * local).astype(np.int64) % 24, weights, 24),
            np.bincount(_weekday(local).astype(int), weights, 7),
            np.bincount((dates - months).astype(int), weights, 31),
            np.bincount(months.astype(int) % 12, weights, 12),
            weights @ _waves(local, _DAILY_WAVES),
            weights @ _waves(local / _YEAR, _YEARLY_WAVES),
        )

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        epochs, firsts, lasts, *sums = zip(*parts, strict=True)
        return cls(epochs[0], min(firsts), max(lasts), *(np.sum(each, axis=0) for each in sums))

    def seasons(self) -> tuple[Seasons | None, list[float]]:
        """Return the terms that these dates can support, if any, and the mean of each."""
        span = self.last - self.first

        def n_waves(period: float, weights: np.ndarray, most: int) -> int:
            return min(int(np.count_nonzero(weights)) - 1, most) * (span >= _LEAST_CYCLES * period)

        weekdays = np.flatnonzero(self.weekdays)
        # The first or the last day of each month falls on any weekday, which then means nothing.
        is_monthly = np.count_nonzero(self.days_of_month) <= 4
        if is_monthly or len(weekdays) < 2 or span < _LEAST_CYCLES * 7:
            weekdays = weekdays[:0]
        daily = n_waves(1, self.hours, _DAILY_WAVES)
        yearly = n_waves(_YEAR, self.months, _YEARLY_WAVES)
        sums = np.concatenate([self.weekdays[weekdays], self.daily[:daily], self.yearly[:yearly]])
        if not len(sums):
            return None, []
        seasons = Seasons(self.epoch, tuple(weekdays.tolist()), daily, yearly)
        return seasons, (sums / self.weekdays.sum()).tolist()


def _local_days(days: np.ndarray, epoch: pd.Timestamp) -> np.ndarray:
    """Turn days from 1970 in UTC into days by the clock of the ``epoch``'s zone."""
    if epoch.tz is None:
        return days
    seconds = np.round(86_400 * np.nan_to_num(days)).astype(np.int64)
    moments = pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC")
    local = moments.tz_convert(epoch.tz).tz_localize(None).to_numpy("datetime64[s]")
    return np.where(np.isnan(days), np.nan, local.astype(np.int64) / 86_400)


def _weekday(days: np.ndarray) -> np.ndarray:
    return (np.floor(days) + 3) % 7  # 1970 began on a Thursday


def _waves(cycles: np.ndarray, count: int) -> np.ndarray:
    """Return cos 2πt, sin 2πt, cos 4πt and so on, for t in ``cycles``."""
    at = np.arange(count)
    return np.cos(2 * np.pi * (np.outer(cycles % 1, 1 + at // 2) - at % 2 / 4))


def _wave_name(at: int) -> str:
    return f"{'sin' if at % 2 else 'cos'} {1 + at // 2}"
