"""A fitted drift model: a path through time, and what it needs in order to go on."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import pandas as pd

from ...solvers.path import Path
from ...solvers.threads import map_threads
from ...warnings import DataWarning, UnseenCategoryWarning, expecting, warn
from ...wording import count, quote
from ..core.features import evaluate_each
from ..core.model import PathModel, require_rows
from ..core.options import Options
from .calibration import Calibration
from .family import Drift
from .history import History
from .lags import Lags
from .ranges import Ranges, raw_terms, standardize
from .splicing import SplicedPath, path_since
from .stream import Stream

_CHUNK = 4_096  # rows predicted at once
_NEARLY = 0.05  # of the targets' standard deviation


class Tracker(Protocol):
    """A way of following a stream, with whatever it keeps from one update to the next."""

    @property
    def is_adaptive(self) -> bool: ...

    def fit(self, stream: Stream, options: Options) -> "DriftModel":
        """Follow the whole stream."""

    def update(
        self, model: "DriftModel", stream: Stream, since: float, options: Options
    ) -> "DriftModel":
        """Return what `fit` would, given the model of a stream that was equal before ``since``."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DriftModel(PathModel[Drift]):
    """``features`` encodes the user's columns and then the ``lags``; ``schema`` only the former."""

    tracker: Tracker
    history: History | None  # None in a file saved without rows
    lags: Lags
    tuned_until: float
    ranges: Ranges
    windows: pd.Series  # the width in force once the targets of each of these times had arrived
    calibration: Calibration | None = None  # of a classifier
    target: str | None = None  # its name, by which the command line finds it in later files
    weight_unit: float | None = None  # what the weights were divided by, if there were any
    earliest: float = -np.inf  # the models of earlier times are not held

    def stream(self, purpose: str) -> Stream:
        return Stream(self.family, require_rows(self.history, purpose), self.lags, self.tuned_until)

    def theta(self, times: np.ndarray) -> np.ndarray:
        if n_early := int(np.sum(times < self.earliest)):
            warn(
                "This model was saved without its rows, and so without its past. The model of its "
                f"last time, {self.family.time_range[1]}, stands in for "
                f"{count(n_early, 'earlier time')}.",
                DataWarning,
            )
        return np.clip(np.maximum(times, self.earliest), *self.path.edges[[0, -1]])

    def read(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' `raw_terms`, lags included, and their times."""
        times, encoding = self.family.axis.read(frame[self.schema.time]), self.features.encoding
        is_new_series = self.lags.series is not None and (self.lags.series.read(frame) < 0).any()
        frame = self.lags.add(frame, times, self.family.window)
        with expecting(*[UnseenCategoryWarning] * bool(is_new_series)):
            raw = raw_terms(encoding, frame, warn=True)
        self._warn_of_far_values(raw, times)
        return raw, times

    def forecast(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's value or margin under the model at its own time."""
        return self.evaluate(*self.read(frame))

    def evaluate(self, raw: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the forecasts for rows that `raw_terms` has read."""
        theta = self.theta(times)

        def chunk(at: slice) -> np.ndarray:
            design = self.features.expand(self.encode(raw[at], times[at]))
            return evaluate_each(design, self.path(theta[at]))

        chunks = [slice(start, start + _CHUNK) for start in range(0, len(raw), _CHUNK)]
        return np.concatenate(map_threads(chunk, chunks))

    def encode(self, raw: np.ndarray, times: np.ndarray) -> np.ndarray:
        return standardize(self.features.encoding, self.ranges.winsorize(raw, times))

    def for_forecasting(self) -> Self:
        """Return the model without its past: a short window's path follows the targets."""
        last = self.family.last_time
        if self.history is not None and self.family.classes is None:
            self._warn_if_revealing(self.history, last)
        path: Path | SplicedPath = path_since(self.path, last)
        return replace(
            self,
            path=path,  # type: ignore[arg-type]
            ranges=self.ranges.rounded() if self.earliest < last else self.ranges,
            windows=self.windows.iloc[-1:],
            calibration=self.calibration and self.calibration.since(last),
            earliest=last,
        )

    def _warn_if_revealing(self, history: History, last: float) -> None:
        rows = history.since(last)
        raw = raw_terms(self.features.encoding, rows.frame)
        errors = self.evaluate(raw, np.full(len(rows), self.path.edges[-1])) - rows.y
        if np.abs(errors).mean() < _NEARLY * history.y.std():
            warn(
                "The file holds no row, but this model's latest forecast is nearly its latest "
                "target, which can therefore be read from it.",
                DataWarning,
            )

    def _warn_of_far_values(self, raw: np.ndarray, times: np.ndarray) -> None:
        """Only for rows past the data: in a backtest, any range starts from nothing."""
        new, (low, high) = times > self.family.last_time, self.ranges.limits[-1]
        is_moved = np.abs(self.ranges.winsorize(raw[new], times[new]) - raw[new]) > 0
        matters = is_moved.any(axis=0) & (high > low)  # a constant has no slope to mislead
        if names := [self.features.encoding.terms[at].name for at in np.flatnonzero(matters)]:
            warn(
                f"{quote(names)} is far outside all that the model has seen of it, and is taken as "
                "the nearest value seen. Check its units; if they are right, update the model.",
                DataWarning,
            )
