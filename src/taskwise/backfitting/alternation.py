"""The backfitting loop: two parts take turns to fit what the other leaves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..solvers.svr.dual import spread_of
from .parts import Fit, SVRFitter

# How many earlier loops the extrapolation looks back on.
MEMORY = 10


class State(NamedTuple):
    """Both parts after a half step. The smooth part's values are in the units of y."""

    part: str  # the one just fitted
    linear: Fit
    smooth: Fit
    change: float  # the most that the linear part moved at its last fit, relative to y's spread


class Problem(NamedTuple):
    y: np.ndarray
    frequencies: np.ndarray
    linear: Any  # fitters; the smooth one is None when that part has no columns
    smooth: Any
    scale: np.ndarray  # the smoother works on the residuals divided by this


def half_steps(problem: Problem, first: str, extrapolate: bool) -> Iterator[State]:
    """Alternate without end, from the part named ``first``.

    Where the parts overlap, plain alternation creeps. With ``extrapolate``, the smoother sees the
    residuals of a combination of the last few linear parts (Anderson acceleration), which has the
    same fixed point.
    """
    y, frequencies, _, _, scale = problem
    spread, root = spread_of(y, frequencies), np.sqrt(frequencies)
    linear = smooth = Fit(None, np.zeros(len(y)))
    given, part, change = linear.values, first, np.inf
    outputs: list[np.ndarray] = []
    moves: list[np.ndarray] = []
    while True:
        if part == "smooth":
            fit = problem.smooth.fit((y - given) / scale)
            smooth = fit._replace(values=fit.values * scale)
        else:
            earlier, linear = linear, problem.linear.fit(y - smooth.values)
            move = linear.values - given
            if isinstance(problem.smooth, SVRFitter):
                # Both parts have a free intercept, and their losses disagree on its value. A
                # constant would pass between them for ever, and never alter their sum.
                move = move - scale * np.average(move / scale, weights=frequencies)
            given = linear.values
            if earlier.model is not None:
                change = float(np.abs(move).max() / spread)
                if extrapolate:
                    outputs = [*outputs[-MEMORY:], given]
                    moves = [*moves[-MEMORY:], root * move]
                    given = _extrapolate(outputs, moves)
        yield State(part, linear, smooth, change)
        part = "linear" if part == "smooth" else "smooth"


def _extrapolate(outputs: list[np.ndarray], moves: list[np.ndarray]) -> np.ndarray:
    """The affine combination of ``outputs`` for which the same one of ``moves`` is shortest."""
    if len(moves) < 2:
        return outputs[-1]
    mix = np.linalg.lstsq(np.diff(moves, axis=0).T, moves[-1], rcond=1e-8)[0]
    return outputs[-1] - mix @ np.diff(outputs, axis=0)
