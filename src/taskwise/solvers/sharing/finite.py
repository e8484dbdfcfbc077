"""Finitely many tasks, each with its own unpenalised intercept."""

from typing import NamedTuple

import numpy as np

from ..path import Bounds, Problem, best_intercept
from .tasks import Tasks, path_tasks


class Entries(NamedTuple):
    """Each use of a row by a task, sorted by task."""

    task: np.ndarray
    row: np.ndarray
    target: np.ndarray
    weight: np.ndarray

    def by_task(self, n_tasks: int) -> list[slice]:
        edges = np.searchsorted(self.task, np.arange(n_tasks + 1))
        return [slice(*edges[task : task + 2]) for task in range(n_tasks)]


class FiniteFit(NamedTuple):
    coefficients: np.ndarray  # (n_tasks, 1 + n_columns), the intercept first
    objective: float
    moment: np.ndarray
    gradient_moment: np.ndarray
    cross: np.ndarray


def squared_tasks(X: np.ndarray, entries: Entries, n_tasks: int) -> Tasks:
    """Σ_t Σ_i w (y − b_t − x·β_t)² + α Σ_t β_tᵀD⁻¹β_t, solved from each task's cross-products."""
    d = X.shape[1]
    grams, moments = np.zeros((n_tasks, d, d)), np.zeros((n_tasks, d))
    origins, levels, total = np.zeros((n_tasks, d)), np.zeros(n_tasks), 0.0
    for task, part in enumerate(entries.by_task(n_tasks)):
        x, y, weight = X[entries.row[part]], entries.target[part], entries.weight[part]
        if len(y):
            origins[task] = x[0] + np.average(x - x[0], 0, weight)  # exact for a constant column
            levels[task] = y[0] + np.average(y - y[0], weights=weight)
            x, y = x - origins[task], y - levels[task]
            grams[task], moments[task] = (x.T * weight) @ x, (weight * y) @ x
            total += weight @ y**2

    def solve(alpha: float, factor: np.ndarray | None) -> FiniteFit:
        factor = np.eye(d) if factor is None else factor
        system = factor.T @ grams @ factor + alpha * np.eye(factor.shape[1])
        slopes = np.linalg.solve(system, (moments @ factor)[..., None])[..., 0] @ factor.T
        pull = 2 * (moments - (grams @ slopes[..., None])[..., 0])
        return FiniteFit(
            np.column_stack([levels - np.sum(origins * slopes, axis=1), slopes]),
            objective=max(total - float(np.vdot(moments, slopes)), 0.0),
            moment=slopes.T @ slopes,
            gradient_moment=pull.T @ pull,
            cross=pull.T @ slopes,
        )

    return Tasks(solve, lambda: 2 * grams.mean(axis=0), d)


def hinge_tasks(X: np.ndarray, entries: Entries, n_tasks: int) -> Tasks:
    """The same with the hinge loss, as one path on which task t holds from θ = t to t + 1."""
    signs = entries.target
    low, high = entries.weight * np.minimum(signs, 0), entries.weight * np.maximum(signs, 0)
    span = np.array([entries.task, entries.task + 1], dtype=float)
    bounds = Bounds(np.arange(len(signs)), span, np.array([low, low]), np.array([high, high]))
    problem = Problem(X[entries.row], signs, bounds, (0.0, float(n_tasks)), center=0.0, spread=1.0)
    continuum, parts = path_tasks(problem), entries.by_task(n_tasks)

    def solve(alpha: float, factor: np.ndarray | None) -> FiniteFit:
        fit = continuum.solve(alpha, factor)
        coefficients = fit.path(np.arange(n_tasks) + 0.5)
        residuals = signs - np.sum(problem.X * coefficients[entries.task, 1:], axis=1)
        # Of equally good intercepts, the path has whichever the task before it led to.
        coefficients[:, 0] = [best_intercept(residuals[at], low[at], high[at]) for at in parts]
        return FiniteFit(coefficients, fit.objective, fit.moment, fit.gradient_moment, fit.cross)

    return continuum._replace(solve=solve)
