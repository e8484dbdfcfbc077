"""What learning D needs to know of a family of tasks, finite or continuous.

Let f(D) be the least value of ∫ loss + α βᵀD⁻¹β dθ, which is convex in D. With s(θ) minus the
gradient of the loss at the solution and N = ∫ s sᵀ dθ / 4α², its gradient is −αN. D is held as a
factor L with D = LLᵀ and trace 1, which has as many columns as D has directions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..path import Problem, solve_path


class Tasks(NamedTuple):
    # Solves every task at (α, L), or at D = I for L = None. The result has ``objective``, and
    # ``moment``, ``gradient_moment`` and ``cross``: the integrals of ββᵀ, ssᵀ and sβᵀ.
    solve: Callable[[float, np.ndarray | None], Any]
    # Gives a rough Hessian of one task's loss, which only affects the speed of convergence.
    curvature: Callable[[], np.ndarray]
    n_columns: int


def path_tasks(problem: Problem) -> Tasks:
    """Describe the continuum of tasks of a path problem."""

    def solve(alpha: float, factor: np.ndarray | None) -> Any:
        return solve_path(problem, alpha, factor, with_gradients=factor is not None)

    def curvature() -> np.ndarray:
        row, span, low, high = problem.bounds
        length = np.diff(np.clip(span, *problem.span), axis=0)[0] / np.ptp(problem.span)
        weights = np.bincount(row, length * (high - low).mean(axis=0), len(problem.X))
        centred = problem.X - weights @ problem.X / (weights.sum() or 1.0)
        # A kink acts like a curvature equal to the density of residuals there, about 0.2 / spread.
        return 0.25 / problem.spread * (centred.T * weights) @ centred

    return Tasks(solve, curvature, problem.X.shape[1])


class Point(NamedTuple):
    """All tasks solved at one D."""

    factor: np.ndarray
    fit: Any
    descent: np.ndarray  # αN, minus the gradient
    penalty: float  # α tr(DN)
    gap: float  # at least f(D) − min f

    @property
    def objective(self) -> float:
        return self.fit.objective


class Search(NamedTuple):
    """One problem of learning D: over all D of trace 1, or over the ``diagonal`` ones."""

    tasks: Tasks
    alpha: float
    diagonal: bool

    def evaluate(self, factor: np.ndarray) -> Point:
        if factor.shape[1] > factor.shape[0]:
            factor = np.linalg.qr(factor.T).R.T
        factor = factor / np.linalg.norm(factor)
        fit = self.tasks.solve(self.alpha, factor)
        descent = fit.gradient_moment / (4 * self.alpha)
        penalty = float(np.trace(fit.cross)) / 2
        return Point(factor, fit, descent, penalty, max(self.largest(descent) - penalty, 0.0))

    def largest(self, matrix: np.ndarray) -> float:
        """Return the largest tr(D · matrix) of any allowed D."""
        return float((np.diag(matrix) if self.diagonal else np.linalg.eigvalsh(matrix)).max())

    def spectrum(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the eigenvalues, largest first, and the axes that an allowed D could have."""
        return spectrum(np.diag(np.diag(matrix)) if self.diagonal else matrix)

    def best_factor(self, moment: np.ndarray) -> np.ndarray:
        """Return a factor of C^½, the best D for fixed coefficients up to its trace."""
        values, axes = self.spectrum(moment)
        kept = values >= 1e-15 * values[0]
        return axes[:, kept] * values[kept] ** 0.25


def spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of a positive semidefinite matrix, largest first, and their axes."""
    if np.count_nonzero(matrix) == np.count_nonzero(np.diag(matrix)):  # keeps the axes exact
        order = np.argsort(-np.diag(matrix), kind="stable")
        return np.maximum(np.diag(matrix)[order], 0), np.eye(len(matrix))[:, order]
    values, axes = np.linalg.eigh(matrix)
    return np.maximum(values[::-1], 0), axes[:, ::-1]
