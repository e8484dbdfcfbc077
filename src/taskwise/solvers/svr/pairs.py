"""The compiled inner loops of the SVR dual: its piecewise-linear terms, and steps on pairs.

Rows at one point share a kernel row, so only the sum a of their multipliers meets the quadratic
term. The cheapest way to split a among them costs a convex piecewise-linear function of a: a row
with target y and weight w adds two pieces of length Cw, with slopes −y − ε and −y + ε.
"""

from typing import NamedTuple

import numpy as np

from ..compiling import compiled

# A multiplier this close to a knot, relative to the piece's length, is at the knot.
SNAP = 1e-11


class Pieces(NamedTuple):
    """Every point's function, end to end, each between two walls of infinite slope."""

    first: np.ndarray  # (n_points + 1,) index of each point's lower wall
    slopes: np.ndarray
    ends: np.ndarray  # piece p runs from ends[p − 1] to ends[p]


class Position(NamedTuple):
    multipliers: np.ndarray
    below: np.ndarray  # the piece that a decrease would run along
    above: np.ndarray  # and an increase: the same one, unless the multiplier is at a knot


def make_pieces(
    point_of: np.ndarray, y: np.ndarray, bounds: np.ndarray, epsilon: float, n_points: int
) -> Pieces:
    """The functions of all points; one with no rows has its multiplier walled in at zero."""
    points = np.tile(point_of, 2)
    slopes = np.concatenate([-y - epsilon, -y + epsilon])
    order = np.lexsort((slopes, points))
    size = len(order) + 2 * n_points
    pieces = Pieces(np.empty(n_points + 1, dtype=np.int64), np.empty(size), np.empty(size))
    reach = np.bincount(point_of, bounds, n_points).astype(float)
    _lay_out(points[order], slopes[order], np.tile(bounds, 2)[order], reach, pieces)
    return pieces


@compiled(nogil=True)
def _lay_out(
    points: np.ndarray, slopes: np.ndarray, lengths: np.ndarray, reach: np.ndarray, out: Pieces
) -> None:
    source, piece = 0, 0
    for point in range(len(reach)):
        out.first[point] = piece
        end = -reach[point]
        out.slopes[piece], out.ends[piece] = -np.inf, end
        while source < len(points) and points[source] == point:
            end += lengths[source]
            if abs(end) < SNAP * lengths[source]:
                end = 0.0
            if slopes[source] != out.slopes[piece]:
                piece += 1
            out.slopes[piece], out.ends[piece] = slopes[source], end
            source += 1
        out.slopes[piece + 1], out.ends[piece + 1] = np.inf, np.inf
        piece += 2
    out.first[len(reach)] = piece


@compiled(nogil=True)
def locate(pieces: Pieces, position: Position) -> None:
    """Clip each multiplier to its range and find its pieces."""
    first, _, ends = pieces
    for point in range(len(first) - 1):
        piece, last = first[point], first[point + 1] - 2
        value = min(max(position.multipliers[point], ends[piece]), ends[last])
        slack = SNAP * ends[last] / max(1, last - piece)
        while ends[piece] < value - slack:
            piece += 1
        at_knot = ends[piece] <= value + slack
        position.multipliers[point] = ends[piece] if at_knot else value
        position.below[point] = piece
        position.above[point] = piece + 1 if at_knot else piece


@compiled(nogil=True)
def _move_pair(
    pieces: Pieces, position: Position, i: int, j: int, lead: float, curvature: float
) -> float:
    """Raise multiplier i and lower j by the best common step, across knots; return the step.

    ``lead`` is the fitted value of j less that of i.
    """
    _, slopes, ends = pieces
    values, below, above = position
    total = 0.0
    while True:
        up, down = above[i], below[j]
        gain = lead - curvature * total + slopes[down] - slopes[up]
        if not gain > 0.0:
            return total
        room_up, room_down = ends[up] - values[i], values[j] - ends[down - 1]
        step = min(room_up, room_down)
        interior = curvature * step > gain
        if interior:
            step = gain / curvature
        total += step
        values[i] += step
        values[j] -= step
        below[i], above[j] = up, down
        if room_up - step <= SNAP * step:
            values[i], above[i] = ends[up], up + 1
        if room_down - step <= SNAP * step:
            values[j], below[j] = ends[down - 1], down - 1
        if interior:
            return total


@compiled(nogil=True)
def improve_pairs(
    kernel: np.ndarray,
    fitted: np.ndarray,
    pieces: Pieces,
    position: Position,
    tol: float,
    max_steps: int,
) -> int:
    """Sequential minimal optimisation among the points of a working set; returns the steps.

    Raises the multiplier that is cheapest to raise, and lowers the one for which the pair's
    second-order gain is largest (Fan, Chen and Lin 2005), until no pair violates optimality by
    more than ``tol``. ``fitted`` and ``position`` are updated in place.
    """
    n = len(fitted)
    diagonal, rise, fall = np.empty(n), np.empty(n), np.empty(n)
    floor = 1e-300
    for k in range(n):
        diagonal[k] = kernel[k, k]
        floor = max(floor, 1e-12 * diagonal[k])
        rise[k], fall[k] = pieces.slopes[position.above[k]], pieces.slopes[position.below[k]]
    for steps in range(max_steps):
        i, cheapest = 0, np.inf
        for k in range(n):
            if fitted[k] + rise[k] < cheapest:
                i, cheapest = k, fitted[k] + rise[k]
        row_i, own = kernel[i], diagonal[i]
        j, best, violation = -1, 0.0, 0.0
        for k in range(n):
            gain = max(fitted[k] + fall[k] - cheapest, 0.0)
            violation = max(violation, gain)
            curvature = max(own + diagonal[k] - 2.0 * row_i[k], floor)
            if gain * gain > best * curvature:
                j, best = k, gain * gain / curvature
        if violation <= tol or j < 0:
            return steps
        row_j = kernel[j]
        curvature = max(own + diagonal[j] - 2.0 * row_i[j], 0.0)
        step = _move_pair(pieces, position, i, j, fitted[j] - fitted[i], curvature)
        for k in (i, j):
            rise[k], fall[k] = pieces.slopes[position.above[k]], pieces.slopes[position.below[k]]
        for k in range(n):
            fitted[k] += step * (row_i[k] - row_j[k])
    return max_steps
