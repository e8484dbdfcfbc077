"""Columns made of a series' earlier targets, from those that have arrived by each row's time."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from math import isclose
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...io.durations import Duration, Length
from ...tables.calendars import TimeAxis
from ...tables.encoding import column_name
from ...tables.tasks import TaskIndex
from ...wording import quote
from ..core.model import require_rows
from .family import Window
from .history import History, find_series_columns, identities

MOST_INDICATORS = 100  # with more series, a series' own past stands in for its indicator
_RECENT = 8  # targets
_PERIODS = 5  # of a lag, whose median a holiday or two cannot move
_JITTER = 0.005  # of a delay: a time stamp that is so little late is on time


class Targets(NamedTuple):
    """The mean target of each series at each of its times. Series 0 is all the rows together."""

    times: np.ndarray  # the distinct ones
    keys: np.ndarray  # sorted: the series × len(times) + the position of the time
    values: np.ndarray

    @classmethod
    def of(cls, rows: History, codes: np.ndarray | None) -> Self:
        times, keys = np.unique(rows.times, return_inverse=True)
        if codes is not None:
            keys = np.append(keys, (codes + 1) * len(times) + keys)
        keys, place = np.unique(keys, return_inverse=True)
        weights, y = np.resize(rows.weights, len(place)), np.resize(rows.y, len(place))
        return cls(times, keys, np.bincount(place, weights * y) / np.bincount(place, weights))


class Past(NamedTuple):
    """For some rows, the entries ``first`` to ``last`` of the targets: what each knows."""

    targets: Targets
    axis: TimeAxis
    times: np.ndarray
    first: np.ndarray
    last: np.ndarray

    def latest(self) -> np.ndarray:
        return self.targets.values[self.last]

    def mean(self, most: int | None = None) -> np.ndarray:
        """The mean of all the known targets, or of the latest ``most``."""
        first = self.first if most is None else np.maximum(self.first, self.last + 1 - most)
        times, keys, values = self.targets
        # Summed within each series, so that no other's later targets enter even the rounding.
        totals = pd.Series(values - values[0]).groupby(keys // len(times)).cumsum().to_numpy()
        total = totals[self.last] - totals[first] + (values[first] - values[0])
        return total / (self.last + 1 - first) + values[0]

    def change(self, lag: Duration) -> np.ndarray:
        """The latest target, less the one so long before it."""
        times, keys, _ = self.targets
        return self.latest() - self._replace(times=times[keys[self.last] % len(times)]).at(lag)

    def at(self, lag: Duration, *, nearest: bool = True) -> np.ndarray:
        """The target nearest to so long before or, if not ``nearest``, the last one up to then."""
        times, keys, values = self.targets
        wanted = self.axis.shift(self.times, lag.times(-1), month_ends=False)
        rounding = 4 * np.spacing(np.abs(self.times) + lag.nominal_days)
        start = keys[self.first] // len(times) * len(times)
        after = np.searchsorted(keys, start + np.searchsorted(times, wanted + rounding, "right"))
        before, after = (np.clip(each, self.first, self.last) for each in (after - 1, after))
        early, late = (times[keys[each] - start] for each in (before, after))
        is_later = nearest & (late - wanted < wanted - early - 2 * rounding)
        return values[np.where(is_later, after, before)]


@dataclass(frozen=True, eq=False)
class Lags:
    """The columns that a drift model adds to the user's.

    Each lag gives the target of so long before. With ``series``, each also gives the median of its
    latest multiples, and very many series give their levels: the mean, the recent mean and the
    latest of their targets, and its change over each lag.
    """

    names: tuple[str, ...] = ()
    lengths: tuple[Duration, ...] = ()
    series: TaskIndex | None = None
    targets: Targets | None = None  # None if no column needs them
    nearest: bool = True  # whether a lag may take a row that is a little late, or just arriving

    @classmethod
    def read(cls, given: Length | Iterable[Length] | None, axis: TimeAxis) -> Self:
        listed = [] if given is None else np.ravel(np.array(given, dtype=object)).tolist()
        listed = list(given) if isinstance(given, np.ndarray) and given.ndim else listed
        lengths = tuple(dict.fromkeys(axis.duration("lags", each) for each in listed))
        if Duration() in lengths:
            raise ValueError("lags must be above zero: a lag of 0 is the target itself.")
        return cls(tuple(f"lag {axis.spell(length)}" for length in lengths), lengths)

    @property
    def task(self) -> Hashable | None:
        return None if self.series is None else self.series.labels.name

    @property
    def has_levels(self) -> bool:
        return self.series is not None and len(self.series) > MOST_INDICATORS

    @property
    def columns(self) -> list[str]:
        medians = [f"median {name}" for name in self.names] * (self.series is not None)
        levels = [f"{kind} of {column_name(self.task)}" for kind in ("mean", "recent", "latest")]
        levels += [f"change over {name}" for name in self.names]
        return [*self.names, *medians, *levels * self.has_levels]

    def leeway(self, delay: Duration) -> float:
        """A lag equal to the delay asks for the target that arrives at that very moment."""
        is_asked = any(isclose(lag.nominal_days, delay.nominal_days) for lag in self.lengths)
        return _JITTER * delay.nominal_days if is_asked and self.nearest else 0.0

    def first_arrived(self, lag: Duration, delay: Duration) -> int:
        """Return the least multiple of the lag whose target has arrived."""
        multiples = delay.nominal_days / lag.nominal_days
        return int(multiples + (-1e-9 if self.leeway(delay) else 1e-9)) + 1

    def learn(self, rows: History, task: Hashable | None) -> Self:
        """Take the series and the targets from ``rows``, and keep any targets from before them."""
        series = None if task is None else TaskIndex.learn(rows.frame[task])
        lags = replace(self, series=series)
        for at, name in enumerate(lags.columns):
            if name in rows.frame.columns or name in lags.columns[:at]:
                raise ValueError(f"Two columns would be called {name!r}. Rename or drop one.")
        if not lags.columns:
            return lags
        targets = Targets.of(
            rows, None if series is None else series.training_codes(rows.frame[task])
        )
        if self.targets and (n := int(np.searchsorted(self.targets.times, rows.times[0]))):
            times = np.append(self.targets.times[:n], targets.times)
            values = np.append(self.targets.values[:n], targets.values)
            targets = Targets(times, np.arange(len(times)), values)
        return replace(lags, targets=targets)

    def past(self, frame: pd.DataFrame, times: np.ndarray, window: Window) -> Past:
        """Find what each row knows. A series with no target yet takes those of all the rows."""
        targets = require_rows(self.targets, "A model with lags")
        series = 0 if self.series is None else self.series.read(frame, warn=False) + 1
        n_known = np.searchsorted(window.arrivals(targets.times), times + self.leeway(window.delay))
        start = series * np.full(len(times), len(targets.times))
        first, stop = np.searchsorted(targets.keys, [start, start + n_known])
        # Until any has arrived the first stands in, and no slope is fitted.
        last = np.where(stop > first, stop, np.maximum(n_known, 1)) - 1
        return Past(targets, window.axis, times, np.where(stop > first, first, 0), last)

    def add(self, frame: pd.DataFrame, times: np.ndarray, window: Window) -> pd.DataFrame:
        """Return the frame with the ``columns`` added."""
        if not self.columns:
            return frame
        past = self.past(frame, times, window)
        values = [past.at(lag, nearest=self.nearest) for lag in self.lengths]
        for lag in self.lengths if self.series else ():
            multiples = self.first_arrived(lag, window.delay) + np.arange(_PERIODS)
            values.append(np.median([past.at(lag.times(k)) for k in multiples.tolist()], axis=0))
        if self.has_levels:
            values += [past.mean(), past.mean(_RECENT), past.latest()]
            values += [past.change(lag) for lag in self.lengths]
        return frame.assign(**dict(zip(self.columns, values, strict=True)))


def refuse_repeated_times(rows: History, time: Hashable) -> None:
    """A lag needs one series, whose odd rows at one time then give their mean."""
    if not has_repeated_times(rows, time):
        return
    likely = find_series_columns(rows, [label for label in rows.frame if label != time])
    if len(likely) == 1:
        remedy = f"It looks like {likely[0]!r}: give task={likely[0]!r}, or --task {likely[0]}."
    elif likely:
        remedy = f"It looks like {quote(likely)} together: join them in one column, as the task."
    else:
        remedy = "Give it as task, or --task. With a constant one, a lag is its time's mean target."
    raise ValueError(
        f"Several rows share a time in {time!r}, so lags need the column that tells the series "
        f"apart. {remedy}"
    )


def has_repeated_times(rows: History, time: Hashable) -> bool:
    """Whether, in some quarter of the rows, most share their time with a different row."""
    if not (np.diff(rows.times) == 0).any():
        return False
    step = identities(rows, [])
    distinct = identities(rows, [label for label in rows.frame if label != time], rows.y)
    is_shared = (np.bincount(step[np.unique(distinct, return_index=True)[1]]) > 1)[step]
    return any(2 * part.sum() > len(part) for part in np.array_split(is_shared, 4))
