"""The solution at given variances: eliminate each task's coefficients, then solve for θ."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .problem import Problem, invert_lower, pooled_square, times
from .rows import Batch


class Variances(NamedTuple):
    shared: np.ndarray  # one for each group of shared features
    own: np.ndarray  # one for each group of task features
    noise: float  # σ², which the problem's ratios multiply
    correlated: np.ndarray | None = None  # (q, q): G, where it is not the diagonal of ``own``

    def own_covariance(self, groups: np.ndarray) -> np.ndarray:
        return np.diag(self.own[groups]) if self.correlated is None else self.correlated


class SharedSystem(NamedTuple):
    """The likelihood of θ alone. V is the covariance of y given θ: Z G Zᵀ plus noise."""

    information: np.ndarray  # Φᵀ V⁻¹ Φ
    score: np.ndarray  # Φᵀ V⁻¹ y
    deviance: float  # −2 log likelihood at θ = 0
    solved: list[np.ndarray]  # V⁻¹ Z for each block, (b, k, q)
    total: float  # yᵀ V⁻¹ y


class SharedPosterior(NamedTuple):
    mean: np.ndarray  # (p,)
    root: np.ndarray  # (p, p): the covariance is root @ root.T
    dof: np.ndarray  # (p,): the share of each coefficient that the data determine
    energy: np.ndarray  # (p,): mean² / prior variance
    log_evidence: float


class Fit(NamedTuple):
    problem: Problem
    variances: Variances
    system: SharedSystem
    shared: SharedPosterior

    @property
    def own_covariance(self) -> np.ndarray:
        return self.variances.own_covariance(self.problem.table.features.own_groups)

    @property
    def task_noise(self) -> np.ndarray:
        return self.variances.noise * self.problem.ratios


class TaskTerms(NamedTuple):
    """What a batch's rows say about its tasks' own coefficients."""

    batch: Batch
    score: np.ndarray  # (b, q): Zᵀ V⁻¹ (y − Φθ), so that the posterior mean of u is G @ score
    information: np.ndarray  # (b, q, q): Zᵀ V⁻¹ Z
    overlap: np.ndarray  # (b, q, p): Zᵀ V⁻¹ Φ @ root

    @property
    def score_covariance(self) -> np.ndarray:
        """The variance of ``score`` under the model; fitting θ has used up part of it."""
        return self.information - self.overlap @ self.overlap.mT


def solve(problem: Problem, variances: Variances) -> Fit:
    system = eliminate_tasks(problem, variances)
    prior = variances.shared[problem.table.features.shared_groups]
    return Fit(problem, variances, system, solve_shared(system, prior))


def eliminate_tasks(problem: Problem, variances: Variances) -> SharedSystem:
    covariance = variances.own_covariance(problem.table.features.own_groups)
    square = problem.remainder / variances.noise
    log_det = (problem.counts.sum() - problem.n_stand_ins) * np.log(variances.noise)
    log_det += problem.counts @ np.log(2 * np.pi * problem.ratios)
    solved = []
    for own, data in problem.blocks():
        marginal = times(own, covariance) @ own.mT
        diagonal = np.einsum("bjj->bj", marginal)
        # The second term matters only where the noise is below the product's rounding error.
        diagonal += np.maximum(variances.noise, 1e-14 * diagonal.sum(axis=1, keepdims=True))
        root = np.linalg.cholesky(marginal)
        whiten = invert_lower(root)
        square += pooled_square(whiten @ data)
        log_det += 2 * np.log(np.einsum("bjj->bj", root)).sum()
        solved.append(whiten.mT @ (whiten @ own))
    total = float(square[-1, -1])
    return SharedSystem(square[:-1, :-1], square[:-1, -1], log_det + total, solved, total)


def solve_shared(system: SharedSystem, prior: np.ndarray) -> SharedPosterior:
    """Solve in units of the prior's standard deviations, where a variance of zero is harmless."""
    scale = np.sqrt(prior)
    precision = system.information * np.outer(scale, scale)
    np.einsum("jj->j", precision)[:] += 1
    lower = _cholesky(precision)
    root = invert_lower(lower).T
    whitened = (scale * system.score) @ root
    mean = root @ whitened
    deviance = system.deviance - whitened @ whitened + 2 * np.log(np.diag(lower)).sum()
    dof = np.maximum(1 - np.einsum("ij,ij->i", root, root), 0.0)
    return SharedPosterior(scale * mean, scale[:, None] * root, dof, mean**2, -deviance / 2)


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """Factorise, with the least ridge that undoes rounding. Only near-exact fits need any."""
    for ridge in (0.0, 1e-13, 1e-11, 1e-9, 1e-7, 1e-5):
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(
                matrix + ridge * np.diag(np.diag(matrix)) if ridge else matrix
            )
    raise ValueError(
        "The model's equations are singular to machine precision. Look for extreme weights or "
        "values."
    )


def task_terms(fit: Fit) -> Iterator[TaskTerms]:
    """One pass over the blocks."""
    p = len(fit.shared.mean)
    # One product gives the whitened features and, in its last column, the residuals.
    transform = np.zeros((p + 1, p + 1))
    transform[:p, :p], transform[:p, p], transform[p, p] = fit.shared.root, -fit.shared.mean, 1.0
    batches = fit.problem.table.batches
    for batch, block, solved in zip(batches, fit.problem.blocks(), fit.system.solved, strict=True):
        projected = solved.mT @ times(block.data, transform)
        yield TaskTerms(batch, projected[:, :, p], solved.mT @ block.own, projected[:, :, :p])
