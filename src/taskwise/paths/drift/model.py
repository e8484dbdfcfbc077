"""A fitted drift model: a path through time, and what it needs in order to go on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from ...solvers.online import FIRST_INFORMATION, FIRST_SLOPE, track_odds
from ...solvers.path import Path
from ...solvers.threads import map_threads
from ...warnings import DataWarning, warn
from ...wording import quote
from ..core.family import Sample
from ..core.features import evaluate_each
from ..core.model import PathModel
from .inputs import Lags, Ranges, encode_raw, raw_terms
from .times import Drift

_CHUNK = 4_096  # rows predicted at once


@dataclass(frozen=True, eq=False, repr=False)
class SplicedPath:
    """A path that updates have extended. Nothing is copied, so each costs the same."""

    pieces: tuple[Path, ...]
    cuts: np.ndarray  # a piece holds up to its cut, inclusive, and the last one to its end

    @classmethod
    def join(cls, path: "Path | SplicedPath", cut: float, later: Path) -> Self:
        if isinstance(path, Path):
            return cls((path, later), np.array([cut]))
        n_kept = int(np.searchsorted(path.cuts, cut))
        return cls((*path.pieces[: n_kept + 1], later), np.append(path.cuts[:n_kept], cut))

    @property
    def edges(self) -> np.ndarray:
        return np.array([self.pieces[0].edges[0], self.pieces[-1].edges[-1]])

    @cached_property
    def knots(self) -> np.ndarray:
        ends = [-np.inf, *self.cuts, np.inf]
        inside = [
            piece.knots[(piece.knots > start) & (piece.knots <= stop)]
            for piece, start, stop in zip(self.pieces, ends, ends[1:], strict=False)
        ]
        return np.concatenate(inside)

    def __repr__(self) -> str:
        return f"<Path in {len(self.pieces):,} pieces from {self.edges[0]:g} to {self.edges[1]:g}>"

    def __call__(self, theta: ArrayLike) -> np.ndarray:
        at, (start, stop) = np.asarray(theta, dtype=float), self.edges
        if not ((at >= start) & (at <= stop)).all():
            raise ValueError(f"The path is defined from {start:g} to {stop:g} only.")
        owner = np.searchsorted(self.cuts, at)
        coefficients = np.empty((*at.shape, self.pieces[0].to_coefficients.shape[1]))
        for piece in np.unique(owner):
            coefficients[owner == piece] = self.pieces[piece](at[owner == piece], stop - start)
        return coefficients


class Odds(NamedTuple):
    """The log odds are a slope times asinh(margin), learned from forecasts that have come true."""

    arrivals: np.ndarray  # the time after which each state holds
    states: np.ndarray  # (n_arrivals, 2): the slope, and the information behind it

    @classmethod
    def constant(cls, slope: float = FIRST_SLOPE) -> Self:
        return cls(np.array([-np.inf]), np.array([[slope, FIRST_INFORMATION]]))

    def learning(self, margins: np.ndarray, rows: Sample, arrivals: np.ndarray) -> Self:
        """Replace all that was learned from the first of these rows' ``arrivals`` on."""
        distinct, starts = np.unique(arrivals, return_index=True)
        n_kept = int(np.searchsorted(self.arrivals, distinct[0]))
        states = np.concatenate([self.states[:n_kept], np.empty((len(distinct), 2))])
        edges = np.append(starts, len(margins))
        track_odds(np.arcsinh(margins), rows.target, rows.weights, edges, states[n_kept - 1 :])
        return type(self)(np.append(self.arrivals[:n_kept], distinct), states)

    def chances(self, margins: np.ndarray, times: np.ndarray) -> np.ndarray:
        slopes = self.states[np.searchsorted(self.arrivals, times) - 1, 0]
        return expit(slopes * np.arcsinh(margins))


@dataclass(frozen=True, eq=False)
class DriftModel(PathModel[Drift]):
    """``features`` encodes the user's columns and then the ``lags``; ``schema`` only the former.

    The defaults are for files of the first release.
    """

    target: str | None = None  # its name, by which the command line finds it in later files
    weight_unit: float | None = None  # what the weights were divided by, if there were any
    lags: Lags = field(default_factory=Lags)
    ranges: Ranges | None = None
    odds: Odds | None = None
    windows: pd.Series | None = None  # of an adaptive model
    # What an update starts from: the latest rows, or an adaptive model's `Stream`. None in a file
    # saved without rows.
    resume: Any = None

    def theta(self, times: np.ndarray) -> np.ndarray:
        return np.clip(times, *self.path.edges[[0, -1]])

    def forecast(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's value or margin under the model at its own time."""
        times = self.family.axis.read(frame[self.schema.time])
        frame = self.lags.add(frame, times, self.family.window.delay)
        raw = raw_terms(self.features.encoding, frame, warn=True)
        if self.ranges is not None:
            self._warn_of_leaps(self.ranges, raw, times)
        return self.evaluate(raw, times)

    def evaluate(self, raw: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the forecasts for rows that `raw_terms` has read."""

        def chunk(at: slice) -> np.ndarray:
            tamed = raw[at] if self.ranges is None else self.ranges.tame(raw[at], times[at])
            design = self.features.expand(encode_raw(self.features.encoding, tamed))
            return evaluate_each(design, self.path(self.theta(times[at])))

        chunks = [slice(start, start + _CHUNK) for start in range(0, len(raw), _CHUNK)]
        return np.concatenate(map_threads(chunk, chunks))

    def _warn_of_leaps(self, ranges: Ranges, raw: np.ndarray, times: np.ndarray) -> None:
        """Only for rows past the data: in a backtest, any range starts from nothing."""
        new = times > self.family.last_time
        tamed = np.abs(ranges.tame(raw[new], times[new]) - raw[new]) > 0
        moved = ranges.limits[-1, 1] > ranges.limits[-1, 0]  # a constant has no slope to mislead
        terms = self.features.encoding.terms
        if names := [terms[at].name for at in np.flatnonzero(tamed.any(axis=0) & moved)]:
            warn(
                f"{quote(names)} is far outside all that the model has seen of it, and is taken as "
                "the nearest value seen. Check its units; if they are right, update the model.",
                DataWarning,
            )
