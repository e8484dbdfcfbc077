"""Times as numbers, and arithmetic on them by the calendar and the clocks of their zone."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from ..io.durations import DAY, Duration, Length, read_duration
from ..io.zones import find_zone, offsets_at, zone_of
from ..wording import quote
from .inputs import require_complete
from .readings import Reading, in_utc, read_numbers, reading_of

_ROUNDING = 1e-9  # days; a time this close before midnight is midnight


@dataclass(frozen=True)
class TimeAxis:
    """Reads a time column. Dates and durations are counted in days, dates from 1970 (UTC).

    On an axis of numbers, a `Duration`'s days are the column's units.
    """

    column: Hashable
    reading: Reading
    zone: str | None  # of dates that have one, in which dates without one are then read

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        reading = reading_of(column)
        if reading == "category":
            is_period = isinstance(column.dtype, pd.PeriodDtype)
            remedy = "its .dt.to_timestamp()" if is_period else "pandas.to_datetime"
            raise ValueError(
                f"The time column {column.name!r} must hold numbers or dates, but holds "
                f"{quote(column.dropna()[:1])}. Convert it, for example with {remedy}."
            )
        return cls(column.name, reading, zone_of(column) if reading == "date" else None)

    def read(self, column: pd.Series) -> np.ndarray:
        """Return the times as numbers."""
        return read_numbers(self.normalize(column), self.reading)

    def normalize(self, column: pd.Series) -> pd.Series:
        """Return the times in a type of numpy's, and dates in this zone."""
        require_complete(column, f"The time column {column.name!r}")
        if self.reading != reading_of(column):
            return column  # for `read_numbers` to convert or refuse
        if self.reading != "date":
            if self.reading == "duration":
                return pd.Series(pd.TimedeltaIndex(column), column.index, name=column.name)
            is_plain = isinstance(column.dtype, np.dtype) and column.dtype != object
            return column if is_plain else pd.to_numeric(column.astype(object))
        if column.dtype == object:
            is_aware = np.array([getattr(each, "tzinfo", None) is not None for each in column])
        else:
            is_aware = np.full(len(column), zone_of(column) is not None)
            column = pd.Series(pd.DatetimeIndex(column), column.index, name=column.name)
        utc = in_utc(column)
        if self.zone is None:
            return utc.dt.tz_localize(None)
        if not is_aware.all():
            local = read_numbers(utc, "date")
            offsets = np.round((local - self.from_local(local)) * DAY) * ~is_aware
            utc = utc - offsets.astype(np.int64).astype("timedelta64[s]")
        return utc.dt.tz_convert(find_zone(self.zone))

    def moments(self, name: str, values: object) -> pd.Series:
        """Return an argument's time or times as a column; a date may be given as text."""
        column = pd.Series(values if pd.api.types.is_list_like(values) else [values], name=name)
        if self.reading == "date" and reading_of(column) == "category":
            column = column.map(pd.Timestamp)  # one by one, since their offsets may differ
        elif self.reading == "duration" and reading_of(column) == "category":
            column = column.map(lambda text: self.show(read_duration(text, name)))
        if reading_of(column) != self.reading:
            raise ValueError(
                f"{name} must be a {self.reading}, like the time column {self.column!r}, "
                f"not {values!r}."
            )
        return column

    def duration(self, name: str, value: Length) -> Duration:
        """Read a length of time: a number or, for dates, a duration or a number of days."""
        if self.reading != "number":
            duration = read_duration(value, name)
            if duration.months and self.reading == "duration":
                raise ValueError(f"{name}={value!r} needs dates, and {self.column!r} has none.")
            return duration
        is_number = isinstance(value, Real | str) and not isinstance(value, np.timedelta64)
        length = pd.to_numeric(value, errors="coerce") if is_number else np.nan
        if not 0 <= length < np.inf:
            raise ValueError(
                f"{name} must be a number of zero or more, in the units of {self.column!r}, "
                f"not {value!r}."
            )
        return Duration.of_days(float(length))

    def show(self, duration: Duration) -> float | pd.Timedelta:
        """Return a length in the type of a difference of two times. Months are average ones."""
        days = duration.nominal_days
        return days if self.reading == "number" else pd.Timedelta(days=days).round("us")

    def spell(self, duration: Duration) -> str:
        """Write a length as the command line takes it: "48", "7d" or "30min"."""
        return f"{duration.nominal_days:.10g}" if self.reading == "number" else str(duration)

    def shift(self, times: np.ndarray, by: Duration, *, month_ends: bool = True) -> np.ndarray:
        """Return each time moved ``by`` a duration, which may be negative.

        Months and days keep the time on the clock. A day that the month lacks becomes its last
        and, with ``month_ends``, so does the last day of any month.
        """
        if not by.months and (self.zone is None or not by.days):
            return times + by.nominal_days
        local = self.to_local(times)
        if by.months:
            day = np.floor(local + _ROUNDING)
            local = _add_months(day, by.months, month_ends) + (local - day)
        return self.from_local(local + by.days) + by.seconds / DAY

    def to_local(self, times: np.ndarray) -> np.ndarray:
        """Return the times on the zone's clocks, still as days from 1970."""
        return times + self._offsets(times)

    def from_local(self, local: np.ndarray) -> np.ndarray:
        """Undo `to_local`. A time that clocks repeat is the first; one that they skip moves on."""
        before, after = self._offsets(local - 1), self._offsets(local + 1)
        near = np.flatnonzero(before != after)
        holds_before = self._offsets(local[near] - before[near]) == before[near]
        holds_after = self._offsets(local[near] - after[near]) == after[near]
        changed = near[holds_after & ~holds_before]
        before[changed] = after[changed]
        return local - before

    def _offsets(self, times: np.ndarray) -> np.ndarray:
        return (
            np.zeros(len(times)) if self.zone is None else offsets_at(self.zone, times * DAY) / DAY
        )


def _add_months(days: np.ndarray, n_months: int, month_ends: bool) -> np.ndarray:
    month = days.astype(np.int64).astype("datetime64[D]").astype("datetime64[M]")
    start, end, new_start, new_end = (
        (month + np.timedelta64(step, "M")).astype("datetime64[D]").astype(np.int64)
        for step in (0, 1, n_months, n_months + 1)
    )
    moved = np.minimum(new_start + (days - start), new_end - 1)
    return np.where(month_ends & (days == end - 1), new_end - 1, moved)
