"""Times as whole steps: of numbers, of elapsed time, of days by the clock, or of months."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from ..io.durations import DAY, Duration, Length
from ..io.zones import find_zone
from ..wording import count
from .calendars import TimeAxis

Scale = Literal["elapsed", "clock", "weekdays", "months"]

_ALL_DAYS = "1111111"
_COMMON = 1 / 3  # the least share of the gaps between times that are one step
_SLACK = 1e-3  # of a step: rounding, as in times written as 2024.0833
_WEEKS_TO_TELL = 3  # that a weekday never occurs; and days, that an hour does not


@dataclass(frozen=True)
class Grid:
    """Position p is the time ``start + p × step``, counted on a ``scale``.

    Elapsed time and the clock's count seconds, or the column's own units if it holds numbers.
    """

    axis: TimeAxis
    scale: Scale
    start: float
    step: float
    weekdays: str = _ALL_DAYS  # those that count, from Monday
    day: int = 1  # of the month; 31 is its last. It moves to the nearest weekday within the month
    hours: tuple[float, ...] = (0.0,)  # as parts of the day: one, or those of an open weekday

    @classmethod
    def learn(cls, axis: TimeAxis, times: np.ndarray, *, is_sparse: bool = False) -> Self:
        """Find the step of distinct, sorted ``times``. If ``is_sparse``, most may be absent."""
        if len(times) < 2:
            raise ValueError(f"Column {axis.column!r} holds one time. A forecast needs a history.")
        grids = [
            each.fitted_to(times, is_sparse) for each in cls._candidates(axis, times, is_sparse)
        ]
        fitting = [grid for grid in grids if not grid.is_off(times).any()]
        if not fitting:
            min(grids, key=lambda grid: grid.is_off(times).sum()).positions(times)
        grid = min(fitting, key=lambda grid: grid.positions(times[-1:])[0])
        gaps = np.diff(grid.positions(times))
        if not is_sparse and np.mean(gaps == 1) < _COMMON:
            raise ValueError(
                f"The times in {axis.column!r} have no regular step: the shortest is "
                f"{grid.name()}, and most are further apart. {_ADD_UP} If a missing row means "
                "zero, give absent='zero', or --absent zero."
            )
        return grid

    @classmethod
    def _candidates(cls, axis: TimeAxis, times: np.ndarray, is_sparse: bool) -> list[Self]:
        """Of those that fit the times in as few steps, the first is taken."""
        if axis.reading == "number":
            _refuse_coded_months(axis, times)
        if axis.reading != "date":
            return [cls(axis, "elapsed", 0, 1)]
        days, hours = _days_and_hours(axis.to_local(times))
        hour, grids = (float(np.median(hours)),), []
        if np.median(np.diff(times)) > 27:
            usual = int(np.bincount((days - days.astype("M8[M]")).astype(int)).argmax()) + 1
            latest = int((days - days.astype("M8[M]")).astype(int).max()) + 1
            grids = [cls(axis, "months", 0, 1, day=day, hours=hour) for day in (31, usual, latest)]
            grids += [cls(axis, "months", 0, 1, "1111100", day, hour) for day in (31, 1)]
        # Days and longer steps keep the time on the clock, and hours run on when clocks change.
        scales: list[Scale] = ["clock", "elapsed"]
        grids += [cls(axis, each, 0, 1) for each in scales[:: 1 if np.ptp(hours) == 0 else -1]]
        has_hours = not is_sparse and np.median(np.diff(times)) < 0.5
        open_hours = (_open_hours(hours) if has_hours else ()) or hour
        if (weekdays := _open_weekdays(days)) != _ALL_DAYS or len(open_hours) > 1:
            grids.append(cls(axis, "weekdays", 0, 1, weekdays, hours=open_hours))
        return grids

    def fitted_to(self, times: np.ndarray, is_sparse: bool) -> Self:
        """Take the shortest common gap as the step, and start where most times are on the grid."""
        counts = self._count(times)
        gaps = np.sort(np.diff(counts))
        gaps = gaps[gaps > 0] if gaps.any() else np.ones(1)
        sizes = np.searchsorted(gaps, gaps * (1 + 10 * _SLACK), "right") - np.searchsorted(
            gaps, gaps
        )
        first = int(np.argmax(sizes >= min(sizes.max(), _COMMON * len(gaps))))
        step = float(gaps[first : first + sizes[first]].mean())
        if is_sparse and not (gaps % 1).any():
            step = float(np.gcd.reduce(gaps.astype(np.int64)))
        elif step % 1 and (n_steps := np.round(np.diff(counts) / step).sum()):
            exact = (counts[-1] - counts[0]) / n_steps
            step = float(exact) if abs(exact / step - 1) < _SLACK else step
        anchor = counts[np.abs(np.diff(counts) - step).argmin()]
        start = anchor - step * np.round((anchor - counts[0]) / step)
        return replace(self, start=float(start), step=step)

    def positions(self, times: np.ndarray) -> np.ndarray:
        """Return the positions of times from `TimeAxis.read`, and refuse any between two."""
        place, distinct = pd.factorize(times)
        if (is_off := self.is_off(distinct)).any():
            off = np.sort(distinct[is_off])
            raise ValueError(
                f"The times in {self.axis.column!r} have no regular step: most are "
                f"{self.name()} apart, but {self.spell_time(off[0])} is off that grid"
                + f", like {len(off) - 1:,} more" * (len(off) > 1)
                + f". {_ADD_UP}"
            )
        return self._nearest(distinct)[place]

    def times(self, positions: np.ndarray) -> np.ndarray:
        """The inverse of `positions`."""
        counts = self.start + self.step * np.asarray(positions)
        if self.axis.reading == "number":
            return counts
        if self.scale == "elapsed":
            return counts / DAY
        if self.scale == "clock":
            return self.axis.from_local(counts / DAY)
        whole, slots = np.divmod(np.round(counts).astype(np.int64), len(self.hours))
        if self.scale == "weekdays":
            days = np.busday_offset(_EPOCH, whole, "forward", self.weekdays)
        else:
            first, after = ((whole + k).astype("M8[M]").astype("M8[D]") for k in (0, 1))
            days = np.minimum(first + np.timedelta64(self.day - 1, "D"), after - _ONE_DAY)
            days = np.busday_offset(days, 0, "modifiedfollowing", self.weekdays)
        return self.axis.from_local(days.astype(np.int64) + np.take(self.hours, slots))

    def moments(self, positions: np.ndarray) -> pd.Index:
        """Return the times at these positions as a user writes them."""
        place, distinct = pd.factorize(np.asarray(positions))
        return self._as_moments(self.times(distinct)).take(place)

    def spell(self, position: int) -> str:
        return self.spell_time(self.times(np.array([position]))[0])

    def spell_time(self, time: float) -> str:
        if self.axis.reading == "number":
            return f"{time:.12g}"
        return str(self._as_moments(np.array([time]))[0]).removesuffix(" 00:00:00")

    def clock(self, n_positions: int) -> np.ndarray:
        """Count steps by the clock, which seasons follow: it repeats an hour, or skips one."""
        positions = np.arange(n_positions)
        if self.scale != "elapsed" or self.axis.zone is None or self.step >= DAY:
            return positions + int(np.floor(self.start / self.step + _SLACK))
        local = np.round(self.axis.to_local(self.times(positions)) * DAY)
        return np.floor(local / self.step + _SLACK).astype(np.int64)

    def starting_at(self, position: int) -> Self:
        return replace(self, start=self.start + self.step * position)

    def periods(self) -> tuple[float, ...]:
        """Return the steps in a day, a week and a year, of those that are at least two."""
        if self.axis.reading == "number":
            return ()
        if self.scale == "months":
            lengths = [12.0]
        elif self.scale == "weekdays":
            lengths = [len(self.hours) * days for days in (1, self._n_open, 52 * self._n_open)]
        else:
            lengths = [DAY, 7 * DAY, 364 * DAY]  # a year that keeps the weekday
        return tuple(each / self.step for each in lengths if each >= 2 * self.step)

    def count_steps(self, name: str, value: Length, origin: int) -> int:
        """Read a number of steps, or a duration from the position ``origin``."""
        if isinstance(value, str) and value.strip().isdecimal():
            value = int(value)
        if isinstance(value, int | float | np.integer | np.floating) and not isinstance(
            value, bool | np.timedelta64
        ):
            if not (value >= 1 and value % 1 == 0):
                raise ValueError(f"{name} must be a whole number of steps from 1, not {value!r}.")
            return int(value)
        if self.axis.reading == "number" or isinstance(value, bool):
            raise ValueError(
                f"{name} must be a whole number of steps, since {self.axis.column!r} holds "
                f"{self.axis.reading}s, not {value!r}."
            )
        duration, start = self.axis.duration(name, value), self.times(np.array([origin]))
        if self.scale == "months":
            steps = round(duration.nominal_days / Duration(months=1).nominal_days) / self.step
        elif self.step < DAY and self.scale == "elapsed" and not duration.months:
            steps = duration.nominal_days * DAY / self.step  # the same whenever clocks change
        elif self.scale == "weekdays" and not duration.months:
            # As many as can be open in that time, so that it does not matter when it starts.
            weeks, rest = divmod(round(duration.nominal_days * DAY), 7 * DAY)
            days, seconds = divmod(min(rest, self._n_open * DAY), DAY)
            steps = (weeks * self._n_open + days) * len(self.hours)
            steps = (steps + min(seconds / _spacing(self.hours), len(self.hours))) / self.step
        else:
            steps = (self._count(self.axis.shift(start, duration))[0] - self.start) / self.step
            steps -= origin
        if steps < 1 - _SLACK:
            raise ValueError(f"{name}={value!r} is shorter than the step, which is {self.name()}.")
        return int(steps + _SLACK)

    def name(self, n_steps: int = 1) -> str:
        """Such as "1 day" or "6 months". Steps within a day add up to the largest whole unit."""
        length = n_steps * self.step
        if self.axis.reading == "number":
            return f"{length:.6g}"
        step, kind = self.step, ""
        if self.scale == "weekdays":
            is_business = self.weekdays == "1111100" and len(self.hours) == 1
            step, kind = step * _spacing(self.hours), "business " if is_business else "open "
            if len(self.hours) > 1 and length % len(self.hours) == 0:
                weeks, days = divmod(round(length / len(self.hours)), self._n_open)
                return (
                    count(weeks * self._n_open + days, "open day") if days else count(weeks, "week")
                )
        units = {"year": 12, "quarter": 3, "month": 1} if self.scale == "months" else _SECONDS
        for unit, size in units.items():
            # 24 open hours are no open day.
            adds_up = self.scale != "months" and step < DAY and not (kind and size >= DAY)
            if (n_steps * step if adds_up else step) % size == 0:
                return count(round(n_steps * step / size), kind + unit)
        return f"{length:g} seconds"

    @property
    def _n_open(self) -> int:
        return self.weekdays.count("1")

    def _count(self, times: np.ndarray) -> np.ndarray:
        if self.axis.reading == "number":
            return times
        local = times if self.scale == "elapsed" else self.axis.to_local(times)
        if self.scale in ("elapsed", "clock"):
            return np.round(local * DAY, 3)
        days, hours = _days_and_hours(local)
        if self.scale == "months":
            return days.astype("M8[M]").astype(np.int64).astype(float)
        days = np.busday_offset(days, 0, "backward", self.weekdays)
        slots = np.searchsorted(self.hours[1:], hours, "right")
        return (np.busday_count(_EPOCH, days, self.weekdays) * len(self.hours) + slots) * 1.0

    def _nearest(self, times: np.ndarray) -> np.ndarray:
        return np.round((self._count(times) - self.start) / self.step).astype(np.int64)

    def is_off(self, times: np.ndarray) -> np.ndarray:
        """Mark the times that lie between two positions."""
        slack = 10 * _SLACK * self.step if self.axis.reading == "number" else _SLACK / DAY
        return np.abs(self.times(self._nearest(times)) - times) > slack

    def _as_moments(self, times: np.ndarray) -> pd.Index:
        if self.axis.reading == "number":
            is_whole = self.start % 1 == 0 and self.step % 1 == 0 and not (times % 1).any()
            return pd.Index(times.astype(np.int64) if is_whole else times, name=self.axis.column)
        spans = np.round(times * DAY * 1e3).astype(np.int64).astype("m8[ms]").astype("m8[us]")
        if self.axis.reading == "duration":
            return pd.Index(spans, name=self.axis.column)
        dates = pd.DatetimeIndex(_EPOCH + spans, name=self.axis.column)
        zone = self.axis.zone
        return dates if zone is None else dates.tz_localize("UTC").tz_convert(find_zone(zone))


_EPOCH, _ONE_DAY = np.datetime64(0, "D"), np.timedelta64(1, "D")
_SECONDS = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_ADD_UP = "Correct the times, or round them to one step and add up the rows of each."


def _days_and_hours(local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    days, seconds = np.divmod(np.round(local * DAY).astype(np.int64), DAY)
    return days.astype("M8[D]"), seconds / DAY


def _open_weekdays(days: np.ndarray) -> str:
    """Mark the weekdays that occur, or all if there are too few weeks to tell."""
    seen = np.bincount((np.unique(days).astype(np.int64) + 3) % 7, minlength=7)
    weekdays = "".join("01"[bool(each)] for each in seen)
    needed = _WEEKS_TO_TELL + (-1 if weekdays == "1111100" else 1)
    return weekdays if weekdays.count("1") > 1 and seen[seen > 0].min() >= needed else _ALL_DAYS


def _open_hours(hours: np.ndarray) -> tuple[float, ...]:
    """Return the times of day that recur, if they lie whole steps apart."""
    distinct, counts = np.unique(hours, return_counts=True)
    usual = tuple(distinct[counts > _WEEKS_TO_TELL].tolist())
    return () if (np.round(np.diff(usual) * DAY) % _spacing(usual)).any() else usual


def _spacing(hours: tuple[float, ...]) -> int:
    """The seconds from one of these times of day to the next."""
    return round(np.diff(hours).min(initial=1) * DAY)


def _refuse_coded_months(axis: TimeAxis, times: np.ndarray) -> None:
    """As numbers, December 202312 and January 202401 would be 89 steps apart."""
    for size, most in ((100, 53), (10_000, 1231)):
        years, rest = np.divmod(times, size)
        is_coded = years[0] >= 1900 and years[-1] <= 2200 and years[0] < years[-1]
        if is_coded and rest.min() >= 1 and rest.max() <= most and not (times % 1).any():
            raise ValueError(
                f"Column {axis.column!r} holds numbers such as {times[0]:.0f}, which look like "
                "dates and have no regular step. Write them as dates, such as 2024-01-31."
            )
