"""Solve a whole path: scale the problem, walk its pieces on threads, check and join them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..threads import map_threads, stop_if_cancelled
from .kernel import fold, follow_events
from .piecewise import Path
from .preparation import blocks, prepare
from .problem import Bounds, Problem, best_intercept, find_breaks, find_jumps
from .state import Design, begin

_JITTERS = (2e-11, 1e-10, 1e-9, 1e-9)  # of the targets' size, in the order in which they are tried
_ROWS_TO_DOUBLE_PIECES = (2_000, 16_000, 64_000)


class PathFit(NamedTuple):
    path: Path
    objective: float  # loss plus penalty, integrated over θ
    moment: np.ndarray  # ∫ β βᵀ dθ
    # On request, with s = Σ a_i x_i, which is minus the gradient of the loss:
    gradient_moment: np.ndarray  # ∫ s sᵀ dθ
    cross: np.ndarray  # ∫ s βᵀ dθ
    n_steps: int


class _Piece(NamedTuple):
    knots: list[np.ndarray]  # in chunks
    is_new: list[np.ndarray]  # whether the fit moved since the knot before
    vertices: list[np.ndarray]
    mean: np.ndarray  # the integrals of the solver's state
    moment: np.ndarray  # and of its outer product
    n_steps: int


class _RoundingError(ArithmeticError, RuntimeError):
    """Rounding has led the walk astray."""


def solve_path(
    problem: Problem,
    alpha: float,
    factor: np.ndarray | None = None,
    *,
    with_gradients: bool = False,
) -> PathFit:
    """Solve ``problem`` at every θ, for D = ``factor @ factor.T`` (by default the identity).

    ``factor`` may have few columns: the cost of a step follows their number, not that of X's.
    The result is exact for targets moved by at most 1e-9 of their size, which breaks ties.
    """
    n_columns = problem.X.shape[1]
    factor = np.eye(n_columns) if factor is None else factor
    # A constant target is its own fit, with no trace of the jitter.
    varies = bool((problem.target != problem.center).any())
    mixing = varies * factor / np.sqrt(2 * alpha)
    design, bounds, origin, mixing = prepare(problem, mixing, with_gradients=with_gradients)
    d, pieces = mixing.shape[1], _walk_pieces(problem._replace(bounds=bounds), design)

    to_coefficients = np.zeros((d + 1, n_columns + 1))
    to_coefficients[:d, 1:] = mixing.T
    to_coefficients[:, 0] = np.append(-origin @ mixing, varies)
    start, stop = problem.span
    is_new = np.concatenate([chunk for piece in pieces for chunk in piece.is_new])
    path = Path(
        np.concatenate([chunk for piece in pieces for chunk in piece.knots]),
        np.cumsum(is_new, dtype=np.int32) - 1,
        _stacked([piece.vertices for piece in pieces]),
        to_coefficients,
        problem.center,
        np.concatenate([[start], find_jumps(problem.bounds, start, stop), [stop]]),
        problem.at_jump,
    )
    moment = np.sum([piece.moment for piece in pieces], axis=0)
    dual = sum(piece.mean[d + 1] for piece in pieces) - np.trace(moment[:d, :d]) / 2
    return PathFit(
        path,
        objective=max(float(dual), 0.0) + problem.constant,
        moment=mixing @ moment[:d, :d] @ mixing.T,
        gradient_moment=moment[d + 2 :, d + 2 :],
        cross=moment[d + 2 :, :d] @ mixing.T,
        n_steps=sum(piece.n_steps for piece in pieces),
    )


def _stacked(pieces: list[list[np.ndarray]]) -> np.ndarray:
    """Join the chunks of all pieces on threads, freeing each piece's as it is copied."""
    ends = np.cumsum([0, *(sum(map(len, chunks)) for chunks in pieces)])
    whole = np.empty((ends[-1], pieces[0][0].shape[1]))

    def move(at: int) -> None:
        np.concatenate(pieces[at], out=whole[ends[at] : ends[at + 1]])
        pieces[at].clear()

    map_threads(move, range(len(pieces)))
    return whole


def _walk_pieces(problem: Problem, design: Design) -> list[_Piece]:
    # The pieces depend on the problem alone, so the number of threads cannot change the result.
    n_rows = len(design.target)
    n_pieces = 2 ** int(np.searchsorted(_ROWS_TO_DOUBLE_PIECES, n_rows, "right"))
    edges = np.linspace(*problem.span, n_pieces + 1)
    # A hinge is moved away from the fit, so that its true loss can only be smaller.
    upward = np.bincount(problem.bounds.row, problem.bounds.high.sum(axis=0), n_rows) > 0
    size = np.where(upward, 1, -1) * (problem.spread + np.abs(design.target))

    def jittered(attempt: int) -> Design:
        jitter = _JITTERS[attempt] * size * np.random.default_rng(attempt).random(n_rows)
        return design._replace(target=design.target + jitter)

    usual = jittered(0)

    def walk(span: tuple[float, float]) -> _Piece:
        for attempt in range(len(_JITTERS)):
            try:
                return _walk(jittered(attempt) if attempt else usual, problem.bounds, *span)
            except _RoundingError:
                continue
        raise _RoundingError(
            f"The path could not be followed between {span[0]:g} and {span[1]:g} in floating "
            "point. Standardise the columns, or use a larger alpha."
        )

    return map_threads(walk, list(pairwise(edges)))


def _guess(design: Design, bounds: Bounds, theta: float) -> np.ndarray:
    """Return a fit near the optimum at ``theta``: the ramp takes a step for each row between."""
    row, low, high = bounds.at(theta)
    if len(row) < 400:
        fit = np.zeros(len(design.metric))
        fit[-1] = best_intercept(design.target[row], low, high)
        return fit
    row, low, high = row[3::6], 6 * low[3::6], 6 * high[3::6]
    # The sample gets a jitter of its own. A fit that passed exactly through several of the rows
    # would start the walk at a tie among them all, where steps of length zero can cycle.
    plain = design.summed[row, :1]
    jitter = (design.target[row] - plain[:, 0]) * np.random.default_rng(0).uniform(2, 3, len(row))
    target = plain[:, 0] + jitter
    sample = Design(design.features[row], target, plain, design.metric, design.reach[row])
    steady = Bounds.linear((0, 1), np.array([low, low]), np.array([high, high]))
    return _walk(sample, steady, 0.0, 0.0).vertices[-1][-1]


def _walk(design: Design, bounds: Bounds, start: float, stop: float) -> _Piece:
    breaks = find_breaks(bounds, start, stop)
    walk = begin(design, _guess(design, bounds, start), start, stop)
    cursor, width = walk.cursor[0], len(design.metric)
    size = walk.knots.state.shape[1]
    piece = _Piece([], [], [], np.zeros(size), np.zeros((size, size)), 0)
    max_steps = 100_000 + 500 * (len(breaks.row) + width) * np.sqrt(width)
    probe = start + 0.987654321 * (stop - start)  # errors persist, so one late look finds them
    reached = None
    while not cursor["done"]:
        stop_if_cancelled()
        kept = int(cursor["n_knots"])
        follow_events(design, breaks, *walk)
        theta, state, is_new = (buffer[: cursor["n_knots"]] for buffer in walk.knots)
        before, reached = reached, (cursor["next_break"], cursor["remaining"], *walk.motion.fit)
        stuck = not cursor["done"] and (before == reached or cursor["n_steps"] > max_steps)
        if stuck or not np.isfinite(reached).all():
            raise _RoundingError
        if len(theta) == kept:
            continue
        if theta[0] <= probe < theta[-1]:
            _check(design, bounds, probe, theta, state)
        _collect(piece, theta, state, is_new, width, kept)
        cursor["n_knots"] = 1
    return piece._replace(n_steps=int(cursor["n_steps"]))


def _collect(
    piece: _Piece, theta: np.ndarray, state: np.ndarray, is_new: np.ndarray, width: int, kept: int
) -> None:
    """Move a buffer of knots to the piece and its integrals, leaving the last one at its head.

    The first ``kept`` were already in the buffer before.
    """
    piece.knots.append(theta[kept:].copy())
    piece.is_new.append(is_new[kept:].copy())
    piece.vertices.append(state[kept:, :width].compress(is_new[kept:], axis=0))

    last = state[-1].copy()
    fold(theta, state, piece.mean)
    piece.moment[:] += state.T @ state
    theta[0], state[0] = theta[-1], last


def _check(
    design: Design, bounds: Bounds, probe: float, theta: np.ndarray, state: np.ndarray
) -> None:
    """Compare the objective, computed from all rows, with the dual value that the walk carried."""
    right = np.searchsorted(theta, probe, "right")
    part = (probe - theta[right - 1]) / (theta[right] - theta[right - 1])
    point = state[right - 1] + part * (state[right] - state[right - 1])
    width = len(design.metric)
    loss, tolerance = 0.0, 1e-8 * abs(point[width])
    for block in blocks(len(bounds.row)):
        row, low, high = Bounds(*(field[..., block] for field in bounds)).at(probe)
        target = design.target[row]
        residual = target - design.features.take(row, axis=0) @ point[:width]
        loss += np.maximum(low * residual, high * residual).sum()
        tolerance += 2 * np.abs(target - design.summed[row, 0]) @ (high - low)
    excess = abs(loss + point[: width - 1] @ point[: width - 1] - point[width])
    if excess <= tolerance:
        return
    # The dual value keeps the rounding of the largest target, even once that has no weight.
    jitter = np.median(np.abs(design.target - design.summed[:, 0]))
    rounding = 20 * jitter + 1e-14 * np.abs(design.target).max()
    if not excess <= tolerance + rounding * bounds.high.max(initial=1):
        raise _RoundingError
