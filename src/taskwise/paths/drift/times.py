"""Times as numbers, and the weight that each row has at each time (Takeuchi et al., Eq. 6)."""

import datetime
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...solvers.path import Bounds, Problem
from ...tables.inputs import require_complete
from ...tables.readings import Reading, read_numbers, reading_of
from ...wording import quote
from ..core.family import Sample, TaskFamily


@dataclass(frozen=True)
class TimeAxis:
    """Reads a time column. Dates and durations are counted in days, dates from 1970 (UTC)."""

    column: Hashable
    reading: Reading
    zone: str | None  # of dates that have one, in which dates without one are then read

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        reading = reading_of(column)
        if reading == "category":
            raise ValueError(
                f"The time column {column.name!r} must hold numbers or dates, but holds "
                f"{quote(column.dropna()[:1])}. Convert it, for example with pandas.to_datetime."
            )
        zone = getattr(column.dtype, "tz", None)
        return cls(column.name, reading, None if zone is None else str(zone))

    def read(self, column: pd.Series) -> np.ndarray:
        name = f"The time column {column.name!r}"
        require_complete(column, name)
        if self.zone is not None and column.dtype.kind == "M" and column.dt.tz is None:
            column = column.dt.tz_localize(self.zone)
        return read_numbers(column, self.reading)

    def moments(self, name: str, values: Any) -> pd.Series:
        """Return an argument's time or times as a column; a date may be given as text."""
        column = pd.Series(values if np.ndim(values) else [values], name=name)
        if self.reading != "number" and reading_of(column) == "category":
            column = (pd.to_datetime if self.reading == "date" else pd.to_timedelta)(column)
        if reading_of(column) != self.reading:
            raise ValueError(
                f"{name} must be a {self.reading}, like the time column {self.column!r}, "
                f"not {values!r}."
            )
        return column

    def length(self, name: str, value: Any) -> float:
        """Return a length of time: a number or, for dates, a duration or a number of days."""
        length = np.nan
        if isinstance(value, str | datetime.timedelta | np.timedelta64):
            if self.reading != "number":
                length = pd.to_timedelta(value, errors="coerce") / pd.Timedelta(days=1)
        elif isinstance(value, Real):
            length = float(value)
        if not 0 <= length < np.inf:
            kind = "a number" if self.reading == "number" else "days, or a duration such as '6h',"
            raise ValueError(f"{name} must be {kind} of zero or more, not {value!r}.")
        return length

    def show(self, length: float) -> Any:
        return length if self.reading == "number" else pd.Timedelta(days=length).round("us")

    def spell(self, length: float) -> str:
        """Write a length as the command line takes it: "48", "7d" or "30min"."""
        if self.reading == "number":
            return f"{length:.10g}"
        units = {"d": length, "h": 24 * length, "min": 1440 * length, "s": 86400 * length}
        whole = (unit for unit, size in units.items() if f"{size:.10g}".isdigit())
        return f"{units[(unit := next(whole, 's'))]:.10g}{unit}"


class Window(NamedTuple):
    """A triangle of weights around the time of the model, or only its earlier half."""

    width: float
    past_only: bool
    delay: float

    def peaks(self, times: np.ndarray) -> np.ndarray:
        """Return the time at which each row has its full weight."""
        if not (self.past_only and self.delay):
            return times
        # A hair later, so that rounding cannot let a label in at the very moment it arrives.
        return times + self.delay + 4 * np.spacing(np.abs(times) + self.delay)

    def span(self, times: np.ndarray) -> tuple[float, float]:
        """Return the times to solve for: if past-only, from no rows to just after the last."""
        first, last = float(times.min()), float(self.peaks(times).max())
        instant = max(1e-9 * self.width, 16 * float(np.spacing(max(abs(first), abs(last)))))
        if self.past_only or first == last:
            return first - self.past_only * instant, last + instant
        return first, last

    def bounds(self, times: np.ndarray, low: np.ndarray, high: np.ndarray) -> Bounds:
        """Return the bounds of rows whose loss has slopes ``low`` and ``high`` at full weight."""
        peaks = self.peaks(times)
        if self.past_only:
            row, span = np.arange(len(times)), np.array([peaks, peaks + self.width])
            height = np.array([[1.0], [0.0]])
        else:
            row = np.repeat(np.arange(len(times)), 2)
            knots = peaks[:, None] + self.width * np.array([-1.0, 0.0, 1.0])
            span = np.array([knots[:, :2].ravel(), knots[:, 1:].ravel()])
            height = np.tile(np.eye(2)[::-1], len(times))
        return Bounds(row, span, height * low[row], height * high[row])


@dataclass(frozen=True, eq=False)
class Drift(TaskFamily):
    """θ is time. The loss is the hinge for two ``classes``, else the absolute one.

    The ``extra`` of the rows holds their times.
    """

    axis: TimeAxis
    window: Window
    scale: tuple[float, float]  # a typical target, and a typical distance from it
    time_range: tuple[Any, Any]
    classes: np.ndarray | None

    @property
    def last_time(self) -> float:
        return float(self.axis.read(pd.Series([self.time_range[1]]))[0])

    def pose(self, design: np.ndarray, rows: Sample) -> Problem:
        target, (times,) = rows.target, rows.extra
        low, high = (-1, 1) if self.classes is None else (target.clip(max=0), target.clip(min=0))
        bounds = self.window.bounds(times, low * rows.weights, high * rows.weights)
        return Problem(design, target, bounds, self.window.span(times), *self.scale, "before")

    def forecast_loss(self, target: np.ndarray, fits: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return np.abs(target - fits)
        # The error rate, with its step softened so that few rows can still tell settings apart.
        return np.clip(0.5 - 2 * target * fits, 0, 1)
