"""Finitely many tasks, each with its own intercept."""

from typing import Any, NamedTuple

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


class Pooling(NamedTuple):
    """How the tasks are drawn towards their mean. The paper has neither way."""

    # Each task gets one more row of this weight, whose columns and target are the mean of the
    # tasks' means. Its loss is squared, or beside the hinge absolute.
    levels: float = 0.0
    # Under the squared loss: β_t = β + δ_t, and the penalty is on β once and on each δ_t.
    slopes: bool = False


FREE = Pooling()


def _with_mean_rows(
    X: np.ndarray, entries: Entries, n_tasks: int, pooling: float
) -> tuple[np.ndarray, Entries]:
    """Give every task a use of one new row, the last of X."""
    if not pooling:
        return X, entries
    shares = entries.weight / np.bincount(entries.task, entries.weight)[entries.task]
    mean = np.average(X, 0, np.bincount(entries.row, shares, len(X)))
    target = np.average(entries.target, weights=shares)
    added: list[Any] = [np.arange(n_tasks), len(X), target, pooling]
    places = np.searchsorted(entries.task, added[0], "right")
    fields = (np.insert(old, places, new) for old, new in zip(entries, added, strict=True))
    return np.vstack([X, mean]), Entries(*fields)


class FiniteFit(NamedTuple):
    coefficients: np.ndarray  # (n_tasks, 1 + n_columns), the intercept first
    objective: float
    moment: np.ndarray
    gradient_moment: np.ndarray
    cross: np.ndarray


def squared_tasks(X: np.ndarray, entries: Entries, n_tasks: int, pooling: Pooling = FREE) -> Tasks:
    """Σ_t Σ_i w (y − b_t − x·β_t)² + α Σ_t β_tᵀD⁻¹β_t, solved from each task's cross-products."""
    X, entries = _with_mean_rows(X, entries, n_tasks, pooling.levels)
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
        identity = np.eye(factor.shape[1])
        system = factor.T @ grams @ factor + alpha * identity
        common = np.zeros(d)
        if pooling.slopes:  # eliminate each task's own slopes
            inverses = np.linalg.inv(system)
            total_pull = np.einsum("tij,tj->i", inverses, moments @ factor)
            stiffness = (n_tasks + 1) * identity - alpha * inverses.sum(axis=0)
            common = factor @ np.linalg.solve(stiffness, total_pull)
        rest = (moments - grams @ common) @ factor
        own = np.linalg.solve(system, rest[..., None])[..., 0] @ factor.T
        slopes = common + own
        descent = 2 * (moments - (grams @ slopes[..., None])[..., 0])
        if pooling.slopes:  # to D, the common slopes are one more task
            own, descent = np.vstack([own, common]), np.vstack([descent, descent.sum(axis=0)])
        return FiniteFit(
            np.column_stack([levels - np.sum(origins * slopes, axis=1), slopes]),
            objective=max(total - float(np.vdot(moments, slopes)), 0.0),
            moment=own.T @ own,
            gradient_moment=descent.T @ descent,
            cross=descent.T @ own,
        )

    return Tasks(solve, lambda: 2 * grams.mean(axis=0), d)


def hinge_tasks(X: np.ndarray, entries: Entries, n_tasks: int, pooling: Pooling = FREE) -> Tasks:
    """The same with the hinge loss, as one path on which task t holds from θ = t to t + 1."""
    n_rows = len(X)
    X, entries = _with_mean_rows(X, entries, n_tasks, pooling.levels)
    signs, is_mean = entries.target, entries.row == n_rows
    low = entries.weight * np.where(is_mean, -1, np.minimum(signs, 0))
    high = entries.weight * np.where(is_mean, 1, np.maximum(signs, 0))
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
