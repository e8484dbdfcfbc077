"""The best step on a quadratic model that keeps every covariance positive semidefinite."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyevd
from scipy.optimize import nnls

_MAX_STEPS = 300


class Triangle(NamedTuple):
    """An unstructured covariance among the parameters."""

    at: slice  # its lower triangle, row by row
    entries: np.ndarray  # their rows and columns
    metric: np.ndarray  # a matrix C such that the information on G is near tr(C dG C dG)

    def matrix(self, values: np.ndarray) -> np.ndarray:
        result, (a, b) = np.empty(self.metric.shape), self.entries.T
        result[a, b] = result[b, a] = values
        return result


def best_step(
    current: np.ndarray,
    gradient: np.ndarray,
    information: np.ndarray,
    lowest: np.ndarray,
    triangles: Sequence[Triangle],
    flattest: float = 1e-4,
) -> np.ndarray:
    """Maximise gradient·d − dᵀ information d / 2, with current + d in the cone, above lowest.

    No eigenvalue of the information's correlations is taken as less than ``flattest``.
    """
    unit = np.sqrt(information.diagonal())
    sizes, axes, _ = dsyevd(information / unit / unit[:, None])
    sizes = np.maximum(sizes, flattest)
    step = axes @ ((gradient / unit) @ axes / sizes) / unit
    moved = current + step
    is_definite = all(
        dsyevd(triangle.matrix(moved[triangle.at]))[0][0] >= 0 for triangle in triangles
    )
    if is_definite and (moved >= lowest).all():
        return step
    root = np.sqrt(sizes)[:, None] * axes.T
    if triangles:
        return _split_step(current, gradient, root * unit, lowest, triangles)
    above = nnls(root, root @ ((moved - lowest) * unit), maxiter=30 * len(unit))[0]
    return above / unit + lowest - current


def _split_step(
    current: np.ndarray,
    gradient: np.ndarray,
    root: np.ndarray,
    lowest: np.ndarray,
    triangles: Sequence[Triangle],
) -> np.ndarray:
    """ADMM, in coordinates that leave the cone as it is and make the information near I."""
    unit = np.linalg.norm(root, axis=0)
    back, floor = np.diag(1 / unit), lowest * unit
    norms = [np.where(np.equal(*triangle.entries.T), 1.0, np.sqrt(2)) for triangle in triangles]
    for triangle, norm in zip(triangles, norms, strict=True):
        sizes, axes, _ = dsyevd(triangle.metric)
        half = axes / np.sqrt(np.maximum(sizes, 1e-6 * sizes[-1]))
        a, b = triangle.entries.T
        change = (half[a][:, a] * half[b][:, b] + half[a][:, b] * half[b][:, a]) * norm / 2
        typical = np.linalg.norm(root[:, triangle.at] @ change) / np.sqrt(len(a))
        back[triangle.at, triangle.at], floor[triangle.at] = change / typical, -np.inf

    def project(point: np.ndarray) -> np.ndarray:
        point = np.maximum(point, floor)
        for triangle, norm in zip(triangles, norms, strict=True):
            sizes, axes, _ = dsyevd(triangle.matrix(point[triangle.at] / norm))
            point[triangle.at] = ((axes * np.maximum(sizes, 0.0)) @ axes.T)[
                *triangle.entries.T
            ] * norm
        return point

    scaled, pull, start = root @ back, gradient @ back, np.linalg.solve(back, current)
    inverse = np.linalg.inv(scaled.T @ scaled + np.eye(len(start)))
    # At the optimum the multipliers equal the gradient, so near it this start is nearly exact.
    point = project(start + pull)
    dual = start + pull - point
    for _ in range(_MAX_STEPS):
        free = start + inverse @ (pull + point - dual - start)
        target = 1.6 * free - 0.6 * point + dual
        before, point = point, project(target)
        dual = target - point
        error = np.abs(free - point).max() + np.abs(point - before).max()
        if error < 1e-2 * np.abs(point - start).max() + 1e-9:
            break
    return back @ point - current
