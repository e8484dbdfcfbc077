"""The solution at given variances: eliminate each task's coefficients, then solve for θ."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..shards import Shards
from ..threads import stop_if_cancelled
from .problem import Compressed, Problem, invert_lower, pooled_square, times

_TERMS_SIZE = 2**23  # floats; task terms up to this size are computed once for a fit


class Variances(NamedTuple):
    shared: np.ndarray  # one for each block of shared features
    random: np.ndarray  # one for each block of task features
    noise: float  # σ², which the problem's ratios multiply
    correlated: np.ndarray | None = None  # (q, q): G, where it is not the diagonal of ``random``

    def random_covariance(self, blocks: np.ndarray) -> np.ndarray:
        return np.diag(self.random[blocks]) if self.correlated is None else self.correlated


class SharedSystem(NamedTuple):
    """The likelihood of θ alone. V is the covariance of y given θ: Z G Zᵀ plus noise."""

    information: np.ndarray  # Φᵀ V⁻¹ Φ
    score: np.ndarray  # Φᵀ V⁻¹ y
    deviance: float  # −2 log likelihood at θ = 0
    solved: Shards[list[np.ndarray]]  # V⁻¹ Z for each batch, (b, k, q)
    total: float  # yᵀ V⁻¹ y


class SharedPosterior(NamedTuple):
    mean: np.ndarray  # (p,)
    root: np.ndarray  # (p, p): the covariance is root @ root.T
    dof: np.ndarray  # (p,): the share of each coefficient that the data determine
    energy: np.ndarray  # (p,): mean² / prior variance
    log_evidence: float


class TaskTerms(NamedTuple):
    """What a batch's rows say about its tasks' random effects."""

    tasks: np.ndarray
    score: np.ndarray  # (b, q): Zᵀ V⁻¹ (y − Φθ), so that the posterior mean of u is G @ score
    information: np.ndarray  # (b, q, q): Zᵀ V⁻¹ Z
    overlap: np.ndarray  # (b, q, p): Zᵀ V⁻¹ Φ @ root
    score_covariance: np.ndarray  # (b, q, q): under the model; fitting θ has used up part of it


class ShardFit(NamedTuple):
    """A fit as one shard sees it."""

    shared: SharedPosterior
    random_covariance: np.ndarray
    task_noise: np.ndarray
    terms: Iterable[TaskTerms]  # one for each batch of the shard's table


@dataclass(frozen=True, eq=False)
class Fit:
    problem: Problem
    variances: Variances
    system: SharedSystem
    shared: SharedPosterior

    @property
    def random_covariance(self) -> np.ndarray:
        return self.variances.random_covariance(self.problem.features.task_blocks)

    @property
    def task_noise(self) -> np.ndarray:
        return self.variances.noise * self.problem.ratios

    @cached_property
    def shards(self) -> Shards[ShardFit]:
        compressed, covariance = self.problem.compressed, self.random_covariance
        size = (
            len(self.task_noise) * len(covariance) * (len(self.shared.mean) + 2 * len(covariance))
        )
        keep = compressed.is_local and size <= _TERMS_SIZE
        view = partial(_shard_fit, self.shared, covariance, keep)
        return compressed.map(view, self.system.solved, self.task_noise, keep=keep)


def solve(problem: Problem, variances: Variances) -> Fit:
    system = eliminate_tasks(problem, variances)
    prior = variances.shared[problem.features.shared_blocks]
    return Fit(problem, variances, system, solve_shared(system, prior))


def eliminate_tasks(problem: Problem, variances: Variances) -> SharedSystem:
    covariance = variances.random_covariance(problem.features.task_blocks)
    eliminated = problem.compressed.map(partial(_eliminate, covariance, variances.noise))
    square, log_det = eliminated.sum(itemgetter(0, 1))
    square = square + problem.remainder / variances.noise
    log_det += problem.counts @ np.log(2 * np.pi * variances.noise * problem.ratios)
    total, solved = float(square[-1, -1]), eliminated.map(itemgetter(2), keep=False)
    return SharedSystem(square[:-1, :-1], square[:-1, -1], log_det + total, solved, total)


def _eliminate(
    covariance: np.ndarray, noise: float, compressed: list[Compressed]
) -> tuple[np.ndarray, float, list[np.ndarray]]:
    """Return [Φ y]ᵀ V⁻¹ [Φ y], the log determinant of V / σ², and V⁻¹ Z, for the stand-in rows."""
    width = compressed[0].data.shape[2]
    square, log_det, solved = np.zeros((width, width)), 0.0, []
    for random, data, _ in compressed:
        stop_if_cancelled()
        marginal = times(random, covariance) @ random.mT
        diagonal = np.einsum("bjj->bj", marginal)
        # The second term matters only where the noise is below the product's rounding error.
        diagonal += np.maximum(noise, 1e-14 * diagonal.sum(axis=1, keepdims=True))
        root = np.linalg.cholesky(marginal)
        whiten = invert_lower(root)
        square += pooled_square(whiten @ data)
        log_det += np.log(np.einsum("bjj->bj", root) ** 2 / noise).sum()
        solved.append(whiten.mT @ (whiten @ random))
    return square, log_det, solved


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


def _shard_fit(
    shared: SharedPosterior,
    covariance: np.ndarray,
    keep: bool,
    compressed: list[Compressed],
    solved: list[np.ndarray],
    noise: np.ndarray,
) -> ShardFit:
    terms = _Terms(shared, compressed, solved)
    return ShardFit(shared, covariance, noise, list(terms) if keep else terms)


@dataclass(frozen=True, eq=False)
class _Terms:
    """Task terms, made one batch at a time."""

    shared: SharedPosterior
    compressed: list[Compressed]
    solved: list[np.ndarray]

    def __iter__(self) -> Iterator[TaskTerms]:
        mean, root, p = self.shared.mean, self.shared.root, len(self.shared.mean)
        # One product gives the whitened features and, in its last column, the residuals.
        transform = np.zeros((p + 1, p + 1))
        transform[:p, :p], transform[:p, p], transform[p, p] = root, -mean, 1.0
        for batch, solved in zip(self.compressed, self.solved, strict=True):
            stop_if_cancelled()
            projected = solved.mT @ times(batch.data, transform)
            information, overlap = solved.mT @ batch.random, projected[:, :, :p]
            covariance = information - overlap @ overlap.mT
            yield TaskTerms(batch.tasks, projected[:, :, p], information, overlap, covariance)
