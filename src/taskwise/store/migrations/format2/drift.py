"""Until format 3, lengths were elapsed days, and only an adaptive drift model kept its rows."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ....io.durations import DAY, Duration
from ....io.zones import name_in_tzfile
from ....paths.core.drivers import decode
from ....paths.core.family import Sample
from ....paths.core.model import PathModel, require_rows
from ....paths.drift.adaptive import AdaptiveWindow
from ....paths.drift.calibration import Calibration
from ....paths.drift.family import Drift, Window
from ....paths.drift.fixed import FixedWindow, calibrate
from ....paths.drift.history import History
from ....paths.drift.lags import Lags, Targets
from ....paths.drift.model import DriftModel
from ....paths.drift.ranges import Ranges
from ....tables.calendars import TimeAxis
from ....tables.data import Data
from ....tables.readings import Reading


class _Window(NamedTuple):
    width: float
    past_only: bool
    delay: float


class _Lags(NamedTuple):
    names: tuple[str, ...] = ()
    lengths: tuple[float, ...] = ()
    history: np.ndarray | None = None  # times, and the sums of weights and of weighted targets


def axis(column: Any, reading: Reading, zone: str | None) -> TimeAxis:
    """A zone was named by ``str``, which suits only those of zoneinfo and most of pytz."""
    if zone and (offset := re.fullmatch(r"(tzoffset|pytz.FixedOffset)\(.*?(-?\d+)\)", zone)):
        minutes = int(offset[2]) // (60 if offset[1] == "tzoffset" else 1)
        zone = "UTC{}{:02}:{:02}".format("-" if minutes < 0 else "+", *divmod(abs(minutes), 60))
    elif zone and "(" in zone:
        zone = name_in_tzfile(zone) or "UTC"
    return TimeAxis(column, reading, zone)


def _elapsed(days: float, axis: TimeAxis) -> Duration:
    return Duration.of_days(days) if axis.zone is None else Duration(seconds=days * DAY)


def family(axis: TimeAxis, window: _Window, scale: Any, time_range: Any, classes: Any) -> Drift:
    length, delay = _elapsed(window.width, axis), _elapsed(window.delay, axis)
    return Drift(Window(axis, length, window.past_only, delay), scale, time_range, classes)


def _model(
    *,
    lags: _Lags = _Lags(),  # noqa: B008
    ranges: Ranges | None = None,
    odds: Calibration | None = None,
    windows: pd.Series | None = None,
    resume: Sample | dict[str, Any] | None = None,
    target: str | None = None,
    weight_unit: float | None = None,
    **fields: Any,
) -> DriftModel:
    old: PathModel[Drift] = PathModel(**fields)
    window, targets = old.family.window, None
    if lags.names and lags.history is not None:
        times, mass, total = lags.history
        targets = Targets(times, np.arange(len(times)), total / mass)
    lengths = tuple(_elapsed(length, window.axis) for length in lags.lengths)

    history, until = None, -np.inf
    if isinstance(resume, dict):
        history = _history(old, resume["frame"], resume["y"], resume["weights"])
        until = resume["until"]
    elif resume or (old.sample and old.sample.fraction > 1 - 1e-9):  # format 1 kept a sample alone
        history = _decoded(old, require_rows(resume or old.sample, "An update"))
    first = pd.Index(old.family.time_range[:1], name=window.axis.column)
    return DriftModel(
        **fields,
        tracker=FixedWindow(window.length) if windows is None else AdaptiveWindow(),
        history=history,
        lags=Lags(lags.names, lengths, None, targets, nearest=False),
        tuned_until=until,
        ranges=ranges or Ranges.empty(np.inf, len(old.features.encoding.terms)),
        windows=pd.Series(window.width, first, name="window") if windows is None else windows,
        calibration=odds,
        target=target,
        weight_unit=weight_unit,
    )


def _history(old: PathModel[Drift], frame: pd.DataFrame, *rest: np.ndarray) -> History:
    sources = old.schema.encoding.sources
    readings = {source.column: source.reading for source in sources if source.levels is None}
    data = Data(frame[list(old.schema.columns)], *rest)  # type: ignore[arg-type]
    return History.of(data, old.family.axis, readings).in_order()


def _decoded(old: PathModel[Drift], rows: Sample) -> History:
    """A model with one window kept its latest rows, encoded: enough to go on, but not to revise."""
    (times,), axis = rows.extra, old.family.axis
    frame = decode(old.features.encoding, (), rows.x)
    spans = times if axis.reading == "number" else np.round(times * DAY * 1e6).astype(np.int64)
    if axis.reading != "number":
        spans = spans.astype("datetime64[us]" if axis.reading == "date" else "timedelta64[us]")
    frame[axis.column] = pd.to_datetime(spans, utc=True) if axis.reading == "date" else spans
    history = _history(old, frame, rows.target, rows.weights)
    return replace(history, times=times, closed_until=float(times[-1]))


def uncalibrated(old: PathModel[Drift]) -> DriftModel:
    """Complete a model of format 1, which had no probabilities."""
    model = _model(**vars(old))
    return replace(model, calibration=calibrate(model, require_rows(old.sample, "A probability")))


RECORDS: dict[str, Callable[..., Any]] = {
    "drift_axis": axis,
    "drift_family": family,
    "drift_lags": _Lags,
    "drift_model": _model,
    "drift_window": _Window,
    # An adaptive model's state was that of another blend, so its first update replays the stream.
    "drift_checkpoint": dict,
    "drift_standing": dict,
    "drift_stream": dict,
}
