"""Ways to improve D. Each is a generator of the points that it evaluates."""

from collections import deque
from collections.abc import Generator, Iterator

import numpy as np

from .tasks import Point, Search, spectrum

_NEW_DIRECTIONS = 12  # that one step may add to D, at least
_MEMORY = 60


def alternate(search: Search, point: Point) -> Iterator[Point]:
    """Repeat the update of Takeuchi et al., D = C^½ / tr(C^½), until it gains nothing.

    It never regains a direction that D has lost, so it can stall well above the optimum.
    """
    while point.fit.moment.any():
        previous, point = point, search.evaluate(search.best_factor(point.fit.moment))
        yield point
        if previous.objective - point.objective <= 1e-7 * point.objective:
            return


def descend(search: Search, start: np.ndarray | None) -> Iterator[Point]:
    """Take proximal steps, which choose the rank of D, and then quasi-Newton steps, in turn."""
    curvature = search.tasks.curvature()
    values, axes = spectrum(curvature)
    values = np.maximum(values, 1e-10 * values[0] or 1.0)
    if start is None:
        start = search.spectrum(curvature)[1][:, : 2 * _NEW_DIRECTIONS]
    point = search.evaluate(start)
    yield point
    caution = 1.0
    while True:
        for _ in range(8):
            trial = search.evaluate(_proximal_factor(search, point, caution * values, axes))
            yield trial
            if trial.objective > point.objective:
                caution = min(4 * caution, 1e3)
                break
            previous, point = point, trial
            if point.gap > 0.6 * previous.gap and point.factor.size <= previous.factor.size:
                break
        point = yield from _quasi_newton(search, point, (axes / values) @ axes.T)


def _proximal_factor(
    search: Search, point: Point, curvature: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    """Return the best D if the loss were quadratic, with the given eigenvalues of its Hessian H.

    The path and its gradient are matrices B0 and S on an orthonormal set of functions of θ. ADMM
    then solves the small problem  min ½‖B − B0‖²_H − ⟨S, B⟩ + α‖B‖²,  in the trace norm or the
    sum of row lengths. Unlike the paper's update, which is H = ∞, this adds and drops directions.
    """
    fit = point.fit
    sizes, directions = spectrum(fit.moment)
    rank = int(np.sum(sizes > 1e-14 * sizes[0]))
    known = fit.cross @ directions[:, :rank] / np.sqrt(sizes[:rank])
    rest, others = spectrum(fit.pressure - known @ known.T)
    extra = len(rest) if search.diagonal else max(_NEW_DIRECTIONS, rank)
    gradient = np.column_stack([known, others[:, :extra] * np.sqrt(rest[:extra])])
    current = np.zeros_like(gradient)
    current[:, :rank] = directions[:, :rank] * np.sqrt(sizes[:rank])

    coupling = np.sqrt(20 * search.alpha * curvature.mean())
    anchor = curvature[:, None] * (axes.T @ current) + axes.T @ gradient
    dual = np.zeros_like(current) if rank else gradient / coupling
    dual[:, :rank] = known / coupling
    for _ in range(20):
        pulled = anchor + coupling * (axes.T @ (current - dual))
        dual += axes @ (pulled / (curvature[:, None] + coupling))
        current, factor = _shrink(dual, 2 * search.alpha / coupling, search.diagonal)
        dual -= current
    return factor if factor.size else point.factor


def _shrink(matrix: np.ndarray, strength: float, diagonal: bool) -> tuple[np.ndarray, np.ndarray]:
    """Apply the proximal map of ``strength`` / 2 × the squared norm; also factor its best D."""
    if diagonal:
        sizes = np.linalg.norm(matrix, axis=1)
        order = np.argsort(-sizes, kind="stable")
        sizes, axes = sizes[order], np.eye(len(matrix))[:, order]
    else:
        axes, sizes, _ = np.linalg.svd(matrix, full_matrices=False)
    cuts = np.cumsum(sizes) / (1 / strength + np.arange(1, len(sizes) + 1))
    rank = int(np.sum(sizes > cuts))
    axes, shrunk = axes[:, :rank], sizes[:rank] - cuts[rank - 1]
    return (axes * (shrunk / sizes[:rank])) @ (axes.T @ matrix), axes * np.sqrt(shrunk)


def _missing(search: Search, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return L without negligible columns, and the pull and the axis of each direction it lacks."""
    weights, axes = search.spectrum(point.factor @ point.factor.T)
    rank = int(np.sum(weights > 1e-6))
    kept, outside = axes[:, :rank] * np.sqrt(weights[:rank]), axes[:, rank:]
    pulls, turned = search.spectrum(outside.T @ point.descent @ outside)
    return kept, pulls, outside @ turned


def _lacks_direction(search: Search, point: Point) -> bool:
    """Whether the gap is mostly due to a direction that L does not have."""
    return bool(_missing(search, point)[1].max(initial=0) - point.penalty > 0.8 * point.gap)


def _gradient(search: Search, point: Point) -> np.ndarray:
    """Return the gradient of f in L, along the constraint that D has trace 1."""
    gradient = 2 * (point.penalty * point.factor - point.descent @ point.factor)
    return gradient * (point.factor != 0) if search.diagonal else gradient


def _quasi_newton(
    search: Search, point: Point, inverse_curvature: np.ndarray
) -> Generator[Point, None, Point]:
    """Run L-BFGS on L until it stalls or needs a further direction."""
    while True:
        kept, pulls, lacking = _missing(search, point)
        n_spare = min(np.sum(pulls > 0.5 * point.penalty) + 2, max(_NEW_DIRECTIONS, len(kept.T)))
        # Zero is a saddle for a column of L, so the spare ones start away from it.
        point = search.evaluate(np.column_stack([kept, 0.03 * lacking[:, :n_spare]]))
        yield point
        if not _lacks_direction(search, point):
            break
    pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    n_steps = 0
    while point.penalty > 0:
        gradient = _gradient(search, point)
        direction = _newton_direction(search, point, gradient, pairs, inverse_curvature)
        slope = np.vdot(gradient, direction)
        step = 0.5 / max(float(np.linalg.norm(direction)), 0.5)
        for _ in range(6):
            trial = search.evaluate(point.factor - step * direction)
            yield trial
            rise = trial.objective - point.objective
            if rise < -1e-4 * step * slope:
                break
            step *= np.clip(step * slope / (2 * (rise + step * slope) or 1.0), 0.1, 0.5)
        else:
            break
        move, turn = trial.factor - point.factor, _gradient(search, trial) - gradient
        if np.vdot(move, turn) > 0:
            pairs.append((move, turn))
        point, n_steps = trial, n_steps + 1
        if n_steps % 8 == 0 and _lacks_direction(search, point):
            break
    return point


def _newton_direction(
    search: Search,
    point: Point,
    gradient: np.ndarray,
    pairs: deque[tuple[np.ndarray, np.ndarray]],
    inverse_curvature: np.ndarray,
) -> np.ndarray:
    """Apply the L-BFGS inverse Hessian, built on the one that a quadratic loss would give.

    Turning a heavy column of L towards a direction that D lacks and the data pin down is far
    stiffer than any other move, and plain L-BFGS spends most of its steps finding that out.
    """
    factor = point.factor
    give, left = spectrum(factor @ factor.T + 2 * search.alpha * inverse_curvature)
    weights, right = spectrum(factor.T @ factor)
    stiffness = 2 * point.penalty * (1 + weights / np.maximum(give, 1e-12)[:, None])

    def soften(matrix: np.ndarray) -> np.ndarray:
        softened = left @ (left.T @ matrix @ right / stiffness) @ right.T
        return softened * (factor != 0) if search.diagonal else softened

    direction, shares = gradient.copy(), []
    for move, turn in reversed(pairs):
        shares.append(np.vdot(move, direction) / np.vdot(move, turn))
        direction -= shares[-1] * turn
    direction = soften(direction)
    if pairs:
        move, turn = pairs[-1]
        direction *= np.vdot(move, turn) / np.vdot(turn, soften(turn))
    for (move, turn), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - np.vdot(turn, direction) / np.vdot(move, turn)) * move
    return direction
