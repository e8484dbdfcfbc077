"""Quasi-Newton steps on the factor L of D."""

from collections import deque
from collections.abc import Generator, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from .tasks import Point, Search, spectrum

NEW_DIRECTIONS = 12  # that one step may add to D, at least
_MEMORY = 60
_PATIENCE = 12  # steps before a reserve is tried
_RESERVE_RANK = 256
_LEAST_SLACK = 0.1  # of the multiplier: the floor of the curvature outside D's own directions


class _Iterate(NamedTuple):
    core: np.ndarray  # L, of unit length
    point: Point  # at D = (1 − reserve) LLᵀ + the reserve, spread evenly
    multiplier: float  # Lagrange's, of tr D = 1: tr(Lᵀ αN L)
    gradient: np.ndarray  # in L, along the unit sphere


def quasi_newton(search: Search, point: Point, inverse_curvature: np.ndarray) -> Iterator[Point]:
    """Run L-BFGS on L for ever, adding the directions that it lacks.

    At a small α, f has kinks where D is singular, since the multipliers are not unique there. So
    if the gap does not close soon, part of D is set aside as a reserve on the directions that L
    leaves out, and is taken back as the gap closes.
    """
    core, reserve, n_steps = point.factor, 0.0, 0
    while True:
        kept, eigenvalues, lacking = _missing(search, core, point)
        n_spare = min(
            np.sum(eigenvalues > 0.5 * point.penalty) + 2, max(NEW_DIRECTIONS, len(kept.T))
        )
        # Zero is a saddle for a column of L, so the spare ones start away from it.
        size = min(0.03, 0.3 * np.sqrt(reserve or 1.0))
        core = np.column_stack([kept, size * lacking[:, :n_spare]])
        limit = np.inf if reserve else _PATIENCE - n_steps
        last, taken = yield from _run(search, core, point, reserve, limit, inverse_curvature)
        core, point, n_steps = last.core, last.point, n_steps + taken + 1
        if reserve:
            reserve = max(reserve / (1.5 if _lacks_direction(search, last) else 10), 1e-12)
        elif n_steps >= _PATIENCE:
            reserve = float(np.clip(0.3 * point.gap / (point.penalty or 1.0), 1e-3, 0.025))
            if point.gap > point.objective and len(core) <= _RESERVE_RANK:
                # The fit is all but exact. Turning a thin L would find its few directions as
                # slowly as gradient descent, while one solve with D = I gives them outright.
                core = search.best_factor(search.tasks.solve(search.alpha, None).moment)
                core = core[:, : None if search.diagonal else NEW_DIRECTIONS]
                core /= np.linalg.norm(core) or 1.0


def _run(
    search: Search,
    core: np.ndarray,
    start: Point,
    reserve: float,
    limit: float,
    inverse_curvature: np.ndarray,
) -> Generator[Point, None, tuple[_Iterate, int]]:
    """Descend until L needs another direction, or the reserve is what keeps the gap open."""
    padding = search.spectrum(start.descent)[1][:, : _RESERVE_RANK if reserve else 0]
    padding = padding * np.sqrt(reserve / max(len(padding.T), 1))
    give = padding @ padding.T + 2 * search.alpha * inverse_curvature

    def evaluate(core: np.ndarray) -> _Iterate:
        core = core / np.linalg.norm(core)
        point = search.evaluate(np.column_stack([np.sqrt(1 - reserve) * core, padding]))
        product = point.descent @ core
        multiplier = float(np.vdot(core, product))
        gradient = 2 * (1 - reserve) * (multiplier * core - product)
        return _Iterate(
            core, point, multiplier, gradient * (core != 0) if search.diagonal else gradient
        )

    current = evaluate(core)
    yield current.point
    pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    for n_steps in count():
        excess = current.point.gap + current.point.penalty - current.multiplier
        if n_steps >= limit or current.multiplier <= 0 or excess < reserve * current.multiplier:
            break
        if n_steps % 8 == 0 and (n_steps or not reserve) and _lacks_direction(search, current):
            break
        direction = _newton_direction(search, current, pairs, give)
        slope = np.vdot(current.gradient, direction)
        step = 0.5 / max(float(np.linalg.norm(direction)), 0.5)
        for _ in range(6):
            trial = evaluate(current.core - step * direction)
            yield trial.point
            rise = trial.point.objective - current.point.objective
            if rise < -1e-4 * step * slope:
                break
            step *= np.clip(step * slope / (2 * (rise + step * slope) or 1.0), 0.1, 0.5)
        else:
            break
        move, turn = trial.core - current.core, trial.gradient - current.gradient
        if np.vdot(move, turn) > 0:
            pairs.append((move, turn))
        current = trial
    return current, n_steps


def _missing(
    search: Search, core: np.ndarray, point: Point
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return L without negligible columns, and the eigenpairs of the directions that it lacks."""
    weights, axes = search.spectrum(core @ core.T)
    rank = int(np.sum(weights > 1e-6))
    kept, outside = axes[:, :rank] * np.sqrt(weights[:rank]), axes[:, rank:]
    eigenvalues, turned = search.spectrum(outside.T @ point.descent @ outside)
    return kept, eigenvalues, outside @ turned


def _lacks_direction(search: Search, at: _Iterate) -> bool:
    """Whether the gap is mostly due to a direction that L does not have."""
    strongest = _missing(search, at.core, at.point)[1].max(initial=0)
    return bool(strongest - at.point.penalty > 0.8 * at.point.gap)


def _newton_direction(
    search: Search, at: _Iterate, pairs: deque[tuple[np.ndarray, np.ndarray]], give: np.ndarray
) -> np.ndarray:
    """Apply the L-BFGS inverse Hessian, built on the one that a quadratic loss would have.

    Turning a heavy column of L towards a direction that D lacks and the data pin down is far
    stiffer than any other move, and plain L-BFGS spends most of its steps finding that out. The
    softest moves are towards directions that are product almost as hard as those which D has.
    """
    freedom = at.core @ at.core.T + give
    if search.diagonal:
        ease, left = spectrum(freedom)
    else:  # one basis makes both curvatures diagonal
        eigenvalues, axes = spectrum(at.point.descent / at.multiplier)
        slack = np.sqrt(np.abs(1 - eigenvalues) + _LEAST_SLACK)
        ease, turn = spectrum((axes * slack).T @ freedom @ (axes * slack))
        left = axes / slack @ turn
    weights, right = spectrum(at.core.T @ at.core)
    hessian = 2 * at.multiplier * (1 + weights / np.maximum(ease, 1e-12)[:, None])

    def precondition(matrix: np.ndarray) -> np.ndarray:
        result = left @ (left.T @ matrix @ right / hessian) @ right.T
        return result * (at.core != 0) if search.diagonal else result

    direction, shares = at.gradient.copy(), []
    for move, turn in reversed(pairs):
        shares.append(np.vdot(move, direction) / np.vdot(move, turn))
        direction -= shares[-1] * turn
    direction = precondition(direction)
    if pairs:
        move, turn = pairs[-1]
        direction *= np.vdot(move, turn) / np.vdot(turn, precondition(turn))
    for (move, turn), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - np.vdot(turn, direction) / np.vdot(move, turn)) * move
    return direction
