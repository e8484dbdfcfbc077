"""Improve D until the objective is provably near its least value."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from .steps import alternate, descend
from .tasks import Point, Search, Tasks


class Learned(NamedTuple):
    fit: Any  # what ``Tasks.solve`` gave at the final D
    factor: np.ndarray | None  # of that D; None for the identity
    gap: float  # a bound on the objective's excess over its minimum, relative to the objective
    n_iter: int  # how often all tasks were solved


def learn_representation(
    tasks: Tasks,
    alpha: float,
    share: str | None,
    *,
    tol: float = 1e-3,
    max_iter: int = 1000,
    solver: str = "auto",
    start: np.ndarray | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> Learned:
    """Minimise ∫ loss + α βᵀD⁻¹β dθ over β and over D of trace 1, until the gap is ``tol``.

    ``share`` is ``"subspace"`` for any D, ``"variables"`` for a diagonal one, or ``None`` for
    D = I. ``start`` is a factor of a first D.
    """
    if share is None or not tasks.n_columns:
        return Learned(tasks.solve(alpha, None), None, 0.0, 1)
    search = Search(tasks, alpha, diagonal=share == "variables")
    if solver == "alternate":
        best = search.evaluate(np.eye(tasks.n_columns))
        points: Iterator[Point] = chain([best], alternate(search, best))
    else:
        points = descend(search, start)

    # f is convex, so it lies above its tangent at each point: offset − tr(D · descent).
    tangents: deque[tuple[float, np.ndarray]] = deque(maxlen=24)
    floor = 0.0
    n_iter, trimmed = 0, None
    while n_iter < max_iter and (point := trimmed or next(points, None)) is not None:
        n_iter, trimmed = n_iter + 1, None
        on_step()
        if n_iter == 1 or point.objective <= best.objective:
            best = point
        floor = max(floor, point.objective - point.gap)
        tangents.append((point.objective + point.penalty, point.descent))
        excess = (best.objective - floor) / (tol * best.objective) if best.objective > 0 else 0.0
        if excess > 1 and n_iter % (4 if excess < 3 else 12) == 0:
            floor = max(floor, _blended_floor(search, tangents, tol * best.objective))
        if best.objective - floor <= tol * best.objective:
            break
        # The search keeps a little of D in other directions, which tightens the floor but costs in
        # the objective. Near the end, a D without that is what closes the gap.
        is_near = best.objective - floor < 30 * tol * best.objective
        if solver == "auto" and is_near and n_iter % 12 == 0 and point.fit.moment.any():
            factor = search.best_factor(point.fit.moment)
            shares = np.sum(factor**2, axis=0)
            trimmed = search.evaluate(factor[:, shares > 1e-3 * shares.max()])

    # When α is small the gap closes before D has settled on what the tasks share.
    settling = alternate(search, best)
    for _ in range(min(4, max_iter - n_iter)):
        if _is_settled(search, best) or (point := next(settling, None)) is None:
            break
        n_iter += 1
        if point.objective > best.objective * (1 + 1e-10):
            break
        best = point
    gap = max(1 - floor / best.objective, 0.0) if best.objective > 0 else 0.0
    return Learned(best.fit, best.factor, gap, n_iter)


def explore(
    tasks: Tasks, alpha: float, share: str | None, start: np.ndarray | None, n_solves: int
) -> tuple[Any, np.ndarray | None]:
    """Return the best fit and factor after a few solves: good enough to compare settings by."""
    if share is None or not tasks.n_columns:
        return tasks.solve(alpha, None), None
    best = None
    for point in islice(descend(Search(tasks, alpha, share == "variables"), start), n_solves):
        if best is None or point.objective < best.objective:
            best = point
        if point.gap <= 2e-3 * point.objective:
            break
    assert best is not None
    return best.fit, best.factor


def _is_settled(search: Search, point: Point) -> bool:
    """Whether D is nearly the best one for the coefficients that it led to."""
    least = search.alpha * np.sqrt(search.spectrum(point.fit.moment)[0]).sum() ** 2
    return bool(point.penalty <= 1.01 * least)


def _blended_floor(
    search: Search, tangents: Sequence[tuple[float, np.ndarray]], accuracy: float
) -> float:
    """Return a lower bound on f from the best average of tangents that can be found.

    Near the optimum the gradient is mostly noise that differs from point to point, so an average
    proves much more than any one tangent. Any weights give a valid bound.
    """
    offsets, descents = (np.array(values) for values in zip(*tangents, strict=True))
    axes = search.spectrum(descents.mean(axis=0))[1][:, :40]
    softness = accuracy / 8
    gains, projected = (offsets - offsets.mean()) / softness, axes.T @ descents @ axes / softness
    flat = projected.reshape(len(projected), -1)

    def shortfall(weights: np.ndarray) -> tuple[float, np.ndarray]:
        values, vectors = search.spectrum((weights @ flat).reshape(projected.shape[1:]))
        top = np.logaddexp.reduce(values)
        slopes = flat @ ((vectors * np.exp(values - top)) @ vectors.T).ravel()
        return (top - weights @ gains) / 100, (slopes - gains) / 100

    even = np.full(len(offsets), 1 / len(offsets))
    weights = minimize(
        shortfall,
        even,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(even),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like},
        options={"maxiter": 40, "ftol": 1e-3},
    ).x
    weights = np.maximum(np.nan_to_num(weights), 0) + 1e-15
    weights /= weights.sum()
    return float(weights @ offsets) - search.largest(np.tensordot(weights, descents, 1))
