"""Ways to improve D. Each is a generator of the points that it evaluates."""

from collections.abc import Iterator

import numpy as np

from .newton import NEW_DIRECTIONS, quasi_newton
from .tasks import Point, Search, spectrum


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
    """Take proximal steps, which find the rank of D, while they pay; then quasi-Newton steps."""
    curvature = search.tasks.curvature()
    values, axes = spectrum(curvature)
    values = np.maximum(values, 1e-10 * values[0] or 1.0)
    if start is None:
        start = search.spectrum(curvature)[1][:, : 2 * NEW_DIRECTIONS]
    point = search.evaluate(start)
    yield point
    for _ in range(8):
        trial = search.evaluate(_proximal_factor(search, point, values, axes))
        yield trial
        if trial.objective > point.objective * (1 + 1e-12):
            break
        previous, point = point, trial
        if point.gap > 0.6 * previous.gap and point.factor.size <= previous.factor.size:
            break
    yield from quasi_newton(search, point, (axes / values) @ axes.T)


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
    rest, others = spectrum(fit.gradient_moment - known @ known.T)
    extra = len(rest) if search.diagonal else max(NEW_DIRECTIONS, rank)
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
