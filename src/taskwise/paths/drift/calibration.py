"""What a drift classifier's margins are worth as probabilities."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from ...solvers.online import FIRST_INFORMATION, FIRST_SLOPE, track_slope
from ..core.family import Sample


class Calibration(NamedTuple):
    """The log odds are a slope times asinh(margin), learned from forecasts that have come true."""

    arrivals: np.ndarray  # the time after which each state holds
    states: np.ndarray  # (n_arrivals, 2): the slope, and the information behind it

    @classmethod
    def constant(cls, slope: float = FIRST_SLOPE) -> Self:
        return cls(np.array([-np.inf]), np.array([[slope, FIRST_INFORMATION]]))

    def update(self, margins: np.ndarray, rows: Sample, arrivals: np.ndarray) -> Self:
        """Take in rows in time order, in place of all that arrived with the first or later."""
        distinct, starts = np.unique(arrivals, return_index=True)
        n_kept = int(np.searchsorted(self.arrivals, distinct[0]))
        states = np.concatenate([self.states[:n_kept], np.empty((len(distinct), 2))])
        edges = np.append(starts, len(margins))
        track_slope(np.arcsinh(margins), rows.target, rows.weights, edges, states[n_kept - 1 :])
        return type(self)(np.append(self.arrivals[:n_kept], distinct), states)

    def since(self, time: float) -> Self:
        """Return only what holds from ``time`` on."""
        first = int(np.searchsorted(self.arrivals, time)) - 1
        return type(self)(np.append(-np.inf, self.arrivals[first + 1 :]), self.states[first:])

    def log_odds(self, margins: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.states[np.searchsorted(self.arrivals, times) - 1, 0] * np.arcsinh(margins)

    def probabilities(self, margins: np.ndarray, times: np.ndarray) -> np.ndarray:
        return expit(self.log_odds(margins, times))
