"""From the user's rows to a drift model, and from later rows to its update."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...io.durations import Duration, Length
from ...tables.calendars import TimeAxis
from ...tables.data import Data
from ...tables.inputs import find_column, find_columns
from ...tables.levels import match_levels
from ...tables.options import is_auto
from ...tables.readings import Reading, reading_of
from ...warnings import DataWarning, warn
from ...wording import count, quote
from ..core.options import Options
from .adaptive import AdaptiveWindow
from .family import Drift, Moment, Window
from .fixed import FixedWindow
from .history import History, count_repeats, find_revision, find_stray
from .lags import Lags, has_repeated_times, refuse_repeated_times
from .model import DriftModel, Tracker
from .stream import Stream


class TimeOptions(NamedTuple):
    """The options about time, as ``DriftPathClassifier`` describes them."""

    time: Hashable
    window: Length
    past_only: bool
    delay: Length
    tune_until: Moment | str | None
    lags: Length | Iterable[Length] | None


def signs_of(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Return two classes as −1 and 1, and numbers as they are."""
    if classes is None:
        return y
    codes, unknown = match_levels(pd.Index(classes), pd.Series(y))
    if unknown:
        raise ValueError(f"y holds {quote(unknown)}; the classes are {quote(classes)}.")
    return 2.0 * codes - 1


def fit_drift(
    data: Data, classes: np.ndarray | None, timing: TimeOptions, options: Options
) -> DriftModel:
    """Fit every time. The series are those of ``data.task``."""
    axis = TimeAxis.learn(data.frame[find_column(data.frame, timing.time, "time")])
    if data.task == axis.column:
        raise ValueError(f"Column {axis.column!r} is both the time and the task. Give it one role.")
    labels = [axis.column, data.task, *find_columns(data.frame, options.categorical, "categorical")]
    readings = {label: reading_of(data.frame[label]) for label in data.frame if label not in labels}
    history = _history(data, classes, axis, readings).in_order()
    ends = _time_range(history, axis)
    until = np.inf
    if timing.tune_until is not None:
        until = float(axis.read(axis.moments("tune_until", timing.tune_until))[0])
    if until < history.times[0]:
        raise ValueError(
            f"tune_until={timing.tune_until!r} is before the first row, at {ends[0]}, which "
            "leaves nothing to tune on. Choose a later time."
        )
    window = Window(axis, Duration(), bool(timing.past_only), axis.duration("delay", timing.delay))
    lags = Lags.read(timing.lags, axis).learn(history, data.task)
    if lags.lengths and data.task is None:
        refuse_repeated_times(history, axis.column)
    stream = Stream(Drift(window, (0.0, 1.0), ends, classes), history, lags, until)
    model = _tracker(timing, stream, options).fit(stream, options)
    return replace(model, target=None if data.target == Data.target else data.target)


def _tracker(timing: TimeOptions, stream: Stream, options: Options) -> Tracker:
    if is_auto(timing.window):
        return FixedWindow(None)
    if not (isinstance(timing.window, str) and timing.window == "adaptive"):
        length = stream.family.axis.duration("window", timing.window)
        if length.nominal_days <= 1e3 * np.spacing(np.abs(stream.history.times).max()):
            raise ValueError(f"window={timing.window!r} is too short to hold any row. Widen it.")
        return FixedWindow(length)
    if not timing.past_only:
        raise ValueError('window="adaptive" judges windows by their forecasts. Set past_only=True.')
    if not (is_auto(options.basis) or options.basis == "linear"):
        raise ValueError(
            f'window="adaptive" needs basis="linear", not {options.basis!r}: a curved basis is '
            "learned from all rows, which would look ahead. Add curved columns to X yourself."
        )
    return AdaptiveWindow()


def _history(
    data: Data, classes: np.ndarray | None, axis: TimeAxis, readings: dict[Hashable, Reading]
) -> History:
    numeric = {label: reading for label, reading in readings.items() if reading != "category"}
    return History.of(replace(data, y=signs_of(data.y, classes)), axis, numeric)


def _time_range(history: History, axis: TimeAxis) -> tuple[Moment, Moment]:
    column = history.frame[axis.column]
    return column.iloc[0], column.iloc[-1]


class Update(NamedTuple):
    model: DriftModel
    learned: History  # the rows that were new or corrected
    n_corrected: int
    n_late: int  # the others from before the model's last time
    n_skipped: int


def update_drift(
    model: DriftModel, data: Data, names: pd.Index, options: Options, *, allow_gap: bool
) -> Update:
    """Take in new, late and corrected rows. ``names`` are what an error calls them."""
    stream, axis, task = model.stream("An update"), model.family.axis, model.lags.task
    readings = {source.column: source.reading for source in model.schema.encoding.sources}
    old, new = stream.history, _history(data, model.family.classes, axis, readings)
    if n_closed := int(np.sum(new.times <= old.closed_until)):
        warn(
            f"Left out {count(n_closed, 'row')} from times whose rows the model does not hold. If "
            "any is late or corrected, fit the model again.",
            DataWarning,
        )
    is_fresh, replaced = find_revision(old, new, axis.column, task)
    n_late = np.sum(new.times[is_fresh] < old.times[-1]) - np.sum(
        old.times[replaced] < old.times[-1]
    )
    counts = len(replaced), int(n_late), int(np.sum(~is_fresh))
    update = Update(model, new.take(is_fresh).in_order(), *counts)
    if not is_fresh.any():
        return update
    new = new.take(is_fresh)
    if not allow_gap and (stray := find_stray(old.times, new.times)) is not None:
        first, last = model.family.time_range
        raise ValueError(
            f"Row {names[is_fresh][stray]} has {axis.column!r} {new.frame[axis.column][stray]}, "
            f"far from the model's times, {first} to {last}. Correct it or, if the gap is real, "
            "pass --allow-gap (in Python, allow_gap=True)."
        )

    kept = old.take(np.delete(np.arange(len(old)), replaced)) if len(replaced) else old
    history = kept.followed_by(new).in_order()
    if model.lags.lengths and task is None and not has_repeated_times(old, axis.column):
        refuse_repeated_times(history, axis.column)
    n_repeats = count_repeats(history.since(new.times.min()), task)
    if n_repeats and not count_repeats(old, task):
        keys = quote([axis.column] if task is None else [axis.column, task])
        warn(
            f"Until now no two rows were alike in {keys}, but the update brings "
            f"{count(n_repeats, 'repeat')}. Each is learned as a further row. If they are copies "
            "or corrections, drop the others and fit the model again.",
            DataWarning,
        )
    first, last = _time_range(history, axis)
    first = first if history.times[0] < old.times[0] else model.family.time_range[0]
    family = replace(model.family, time_range=(first, last))
    stream = Stream(family, history, model.lags.learn(history, task), model.tuned_until)
    later = model.tracker.update(model, stream, float(new.times.min()), options)
    return update._replace(model=replace(later, target=model.target, weight_unit=model.weight_unit))
