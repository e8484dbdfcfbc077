"""Rows by the count of their distinct times, and scales that are learned from the past alone."""

from typing import NamedTuple, Self

import numpy as np

from ...solvers.path.problem import center_and_spread
from ..core.family import Sample
from .family import Drift
from .ranges import Ranges

_RECENT_TIMES = 1_024  # from which the target's scale is taken


class Timeline(NamedTuple):
    """Rows in time order. Those of time j are ``edges[j]:edges[j + 1]``."""

    raw: np.ndarray  # as from raw_terms
    winsorized: np.ndarray  # the same, as they are forecast
    target: np.ndarray
    weights: np.ndarray
    step: np.ndarray  # each row's j
    edges: np.ndarray
    known: np.ndarray  # for each time, the last j whose targets have arrived by then, or −1
    classifies: bool

    @classmethod
    def of(cls, raw: np.ndarray, rows: Sample, family: Drift) -> tuple[Self, Ranges]:
        times = rows.extra[0]
        distinct, starts, step = np.unique(times, return_index=True, return_inverse=True)
        arrivals = family.window.arrivals(distinct)
        ranges = Ranges.empty(-np.inf, raw.shape[1]).update(raw, arrivals[step])
        known, edges = np.searchsorted(arrivals, distinct) - 1, np.append(starts, len(step))
        columns = raw, ranges.winsorize(raw, times), rows.target, rows.weights
        return cls(*columns, step, edges, known, family.classes is not None), ranges

    def delays(self, start: int, stop: int, first: int = 0) -> np.ndarray:
        """Count the earlier times that each still awaits; −1 until the time ``first`` is known."""
        known = self.known[start:stop]
        return np.where(known >= first, np.arange(start, stop) - known - 1, -1)

    def rows(self, start: int, stop: int) -> slice:
        return slice(self.edges[max(start, 0)], self.edges[stop])


class Scaling(NamedTuple):
    """The solver sees (raw − mean) × gain, and a gap as zero."""

    mean: np.ndarray
    gain: np.ndarray
    target: tuple[float, float]  # a typical one, and a typical distance from it

    @classmethod
    def learn(cls, line: Timeline, last: int, scaled: np.ndarray) -> Self:
        """Learn from the times up to ``last``. Only the ``scaled`` terms get unit variance."""
        rows = line.rows(0, last + 1)
        present = ~np.isnan(line.raw)
        first = np.nan_to_num(line.raw[present.argmax(axis=0), np.arange(len(scaled))])
        moves = np.nan_to_num(line.raw - first)
        weights = line.weights[rows, None] * present[rows]
        mass = np.maximum(weights.sum(axis=0), 1e-300)
        mean = np.sum(weights * moves[rows], axis=0) / mass
        spread = np.sqrt(np.sum(weights * (moves[rows] - mean) ** 2, axis=0) / mass)
        # A column that has not moved yet is scaled by its first move. That is no look ahead, since
        # the column has no slope, whatever its scale, until that row is known.
        still = np.flatnonzero(spread == 0)
        spread[still] = np.abs(moves[(moves[:, still] != 0).argmax(axis=0), still])
        gain = 1 / np.where(scaled & (spread > 0), spread, 1.0)
        recent = line.target[line.rows(last - _RECENT_TIMES, last + 1)]
        return cls(first + mean, gain, (0.0, 1.0) if line.classifies else center_and_spread(recent))

    def design(self, raw: np.ndarray) -> np.ndarray:
        return np.nan_to_num((raw - self.mean) * self.gain)
