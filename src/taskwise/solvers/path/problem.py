"""The one problem that quantiles, costs, drift and finite tasks all reduce to.

At each θ, minimise over an intercept b0 and coefficients β

    Σ_i max(low_i(θ) r_i, high_i(θ) r_i) + α βᵀD⁻¹β,    r_i = target_i − b0 − x_i·β,

where low_i ≤ 0 ≤ high_i are piecewise linear in θ and may jump.
"""

from typing import Literal, NamedTuple, Self

import numpy as np


class Bounds(NamedTuple):
    """Linear pieces of ``low`` and ``high``, sorted by row and then θ. Elsewhere both are zero."""

    row: np.ndarray  # (n_pieces,)
    span: np.ndarray  # (2, n_pieces): the θ at which a piece starts and stops
    low: np.ndarray  # (2, n_pieces): the value at those two ends
    high: np.ndarray

    @classmethod
    def linear(cls, span: tuple[float, float], low: np.ndarray, high: np.ndarray) -> Self:
        """Give each row one piece, over the whole span."""
        ends = np.broadcast_to(np.array(span, dtype=float)[:, None], low.shape)
        return cls(np.arange(low.shape[1]), ends, low, high)

    def select(self, keep: np.ndarray) -> Self:
        """Keep the pieces that the mask marks."""
        if keep.all():
            return self
        return type(self)(*(field[..., keep] for field in self))

    def at(self, theta: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows that count just after ``theta``, with their ``low`` and ``high``."""
        row, span, low, high = self.select((self.span[0] <= theta) & (theta < self.span[1]))
        part = (theta - span[0]) / (span[1] - span[0])
        return row, low[0] + part * (low[1] - low[0]), high[0] + part * (high[1] - high[0])


class Problem(NamedTuple):
    """Everything but α and D."""

    X: np.ndarray  # (n_rows, n_columns)
    target: np.ndarray
    bounds: Bounds
    span: tuple[float, float]
    center: float  # a typical target and
    spread: float  # a typical distance from it, which sets the size of the jitter that breaks ties
    at_jump: Literal["before", "after"] = "after"  # which bounds hold at the θ of a jump
    constant: float = 0.0  # added to the integrated objective


def center_and_spread(target: np.ndarray) -> tuple[float, float]:
    """Return the median, and the median of the deviations from it that are not zero, or 1."""
    center = float(np.median(target))
    deviations = np.abs(target[target != center] - center)
    return center, float(np.median(deviations)) if len(deviations) else 1.0


def best_intercept(residuals: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """Return the shift of the fit that minimises the loss.

    The best shifts often form an interval: this is its midpoint, or the end of a half-line.
    """
    counts = high > low
    if not counts.any():
        return 0.0
    order = np.argsort(residuals[counts])
    passed = np.cumsum((high - low)[counts][order])
    margin = 1e-12 * passed[-1]
    ends = np.searchsorted(passed, [high.sum() - margin, high.sum() + margin])
    return float(residuals[counts][order][np.minimum(ends, len(order) - 1)].mean())


class Breaks(NamedTuple):
    """Changes of course in the bounds, sorted by θ. Pairs are (low, high)."""

    theta: np.ndarray
    row: np.ndarray
    width: np.ndarray  # high − low, just after the break
    slope: np.ndarray  # (2, n_breaks), from the break on
    jump: np.ndarray  # (2, n_breaks)


def find_breaks(bounds: Bounds, start: float, stop: float) -> Breaks:
    """List the breaks from ``start``, where all bounds jump from zero, to just before ``stop``."""
    row, span, low, high = bounds.select(
        (bounds.span[1] > start) & (bounds.span[0] <= max(start, np.nextafter(stop, -np.inf)))
    )
    last = np.array([low[1], high[1]])
    first = np.array([low[0], high[0]])
    slope = (last - first) / (span[1] - span[0])
    opens = np.maximum(span[0], start)
    first += (opens - span[0]) * slope
    width = first[1] - first[0]
    closes = span[1] < stop
    if not closes.any() and (opens == start).all():
        return Breaks(opens, np.ascontiguousarray(row), width, slope, first)

    joined = np.flatnonzero((row[1:] == row[:-1]) & (span[0, 1:] == span[1, :-1]))
    first[:, joined + 1] -= last[:, joined]
    closes[joined] = False
    zeros = np.zeros((2, closes.sum()))
    opening = Breaks(opens, row, width, slope, first)
    closing = Breaks(span[1, closes], row[closes], zeros[0], zeros, -last[:, closes])
    fields = [np.concatenate(pair, axis=-1) for pair in zip(opening, closing, strict=True)]
    order = np.argsort(fields[0], kind="stable")
    return Breaks(*(field.take(order, axis=-1) for field in fields))


def find_jumps(bounds: Bounds, start: float, stop: float) -> np.ndarray:
    """Return the θ strictly inside the span at which some bound jumps."""
    if not ((bounds.span > start) & (bounds.span < stop)).any():
        return np.empty(0)
    breaks = find_breaks(bounds, start, stop)
    return np.unique(breaks.theta[breaks.jump.any(axis=0) & (breaks.theta > start)])
