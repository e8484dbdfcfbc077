"""The weight that each row has at each time (Takeuchi et al., Eq. 6)."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ...io.durations import Duration
from ...solvers.path import Bounds, Problem
from ...tables.calendars import TimeAxis
from ..core.family import Sample, TaskFamily

Moment: TypeAlias = float | pd.Timestamp | pd.Timedelta


class Window(NamedTuple):
    """A triangle of weights around the time of the model, or only its earlier half."""

    axis: TimeAxis
    length: Duration  # of one half
    past_only: bool
    delay: Duration

    @property
    def width(self) -> float:
        return self.length.nominal_days

    def of_width(self, width: float) -> "Window":
        return self._replace(length=Duration.of_days(width))

    def arrivals(self, times: np.ndarray) -> np.ndarray:
        """Return the time after which each row's target is known."""
        if not any(self.delay):
            return times
        # The calendar can reorder times, as when 30 and 31 January both lead to 28 February.
        order, arrivals = np.argsort(times, kind="stable"), np.empty(len(times))
        arrivals[order] = np.maximum.accumulate(self.axis.shift(times[order], self.delay))
        # A little later, so that rounding cannot let a target in at the very moment it arrives.
        return arrivals + 4 * np.spacing(np.abs(times) + self.delay.nominal_days)

    def peaks(self, times: np.ndarray) -> np.ndarray:
        """Return the time at which each row has its full weight."""
        return self.arrivals(times) if self.past_only else times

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
        ends = self.axis.shift(peaks, self.length)
        if self.past_only:
            row, span = np.arange(len(times)), np.array([peaks, ends])
            height = np.array([[1.0], [0.0]])
        else:
            row = np.repeat(np.arange(len(times)), 2)
            knots = np.column_stack([self.axis.shift(peaks, self.length.times(-1)), peaks, ends])
            span = np.array([knots[:, :2].ravel(), knots[:, 1:].ravel()])
            height = np.tile(np.eye(2)[::-1], len(times))
        return Bounds(row, span, height * low[row], height * high[row])


@dataclass(frozen=True, eq=False)
class Drift(TaskFamily):
    """θ is time. The loss is the hinge for two ``classes``, else the absolute one.

    The ``extra`` of the rows holds their times.
    """

    window: Window
    scale: tuple[float, float]  # a typical target, and a typical distance from it
    time_range: tuple[Moment, Moment]
    classes: np.ndarray | None

    @property
    def axis(self) -> TimeAxis:
        return self.window.axis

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
