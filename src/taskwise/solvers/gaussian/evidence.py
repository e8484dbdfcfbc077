"""The variances that maximise the marginal likelihood, or evidence."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .problem import Problem, pooled_square
from .system import Fit, ShardFit, SharedSystem, Variances, eliminate_tasks, solve, solve_shared

_MAX_SHARED_STEPS = 30
_MAX_CORRELATED = 24


class Tuned(NamedTuple):
    fit: Fit
    n_iter: int
    converged: bool


class _Gradient(NamedTuple):
    """Of the log evidence, in the task variances followed by the noise."""

    slope: np.ndarray
    information: np.ndarray


def tune(
    problem: Problem,
    start: Variances,
    system: SharedSystem | None = None,
    *,
    tol: float = 0.05,
    max_iter: int = 50,
    advance: Callable[[], None] = lambda: None,
) -> Tuned:
    """Climb until a step gains less than ``tol`` in log evidence, keeping G diagonal.

    A change in the task variances or the noise costs a pass over the tasks, so they move by
    Fisher scoring, which needs few steps and can reach zero exactly. The shared variances cost
    only a p × p solve, and are retuned within each of those steps. ``system`` is that of
    ``start``, if it is at hand.
    """
    fit = _tune_shared(problem, start._replace(correlated=None), tol, system)
    for n_iter in range(1, max_iter + 1):
        advance()
        current = np.r_[fit.variances.random, fit.variances.noise]
        step, promise = _scoring_step(fit, current)
        if promise < tol:
            return Tuned(fit, n_iter, True)
        for length in 0.4 ** np.arange(8):
            moved = np.maximum(current + length * step, 0.0)
            trial = _tune_shared(
                problem, Variances(fit.variances.shared, moved[:-1], float(moved[-1])), tol
            )
            gain = trial.shared.log_evidence - fit.shared.log_evidence
            if gain > 0:
                fit = trial
                break
        if gain < tol:
            return Tuned(fit, n_iter, True)
    return Tuned(fit, max_iter, False)


def _tune_shared(
    problem: Problem, variances: Variances, tol: float, system: SharedSystem | None = None
) -> Fit:
    """MacKay's update: a block's variance is its squared coefficients over its dof."""
    system = system or eliminate_tasks(problem, variances)
    blocks, shared = problem.features.shared_blocks, variances.shared
    information = np.bincount(blocks, np.diag(system.information), len(shared))
    free = (information > 0) & (np.arange(len(shared)) > 0)
    # The update multiplies, so a variance that reached zero could never return.
    floor = 1e-3 / information[free]
    posterior = solve_shared(system, shared[blocks])
    for step in range(_MAX_SHARED_STEPS):
        energy = np.bincount(blocks, posterior.energy, len(shared))[free]
        dof = np.bincount(blocks, posterior.dof, len(shared))[free]
        shared = shared.copy()
        shared[free] = np.maximum(shared[free] * energy / np.maximum(dof, 1e-9), floor)
        before, posterior = posterior, solve_shared(system, shared[blocks])
        if step > 0 and posterior.log_evidence - before.log_evidence < tol / 5:
            break
    return Fit(problem, variances._replace(shared=shared), system, posterior)


def variance_gradient(fit: Fit) -> _Gradient:
    variances, n = fit.variances, fit.problem.counts.sum()
    member = np.eye(len(variances.random))[fit.problem.features.task_blocks]
    observed, expected, products = fit.shards.sum(_score_sums)
    observed, expected = observed @ member, expected @ member
    products = member.T @ products @ member

    # Scaling every variance at once has a known effect, which gives the noise's terms for free.
    dof = n - fit.shared.dof.sum() - variances.random @ expected
    squares = fit.system.total - fit.system.score @ fit.shared.mean
    squares -= fit.shared.energy.sum() + variances.random @ observed
    mixed = expected - products @ variances.random
    alone = max(dof - variances.random @ mixed, 1e-3 * n)
    mixed = mixed[:, None] / variances.noise
    information = np.block([[products, mixed], [mixed.T, alone / variances.noise**2]])
    slope = np.r_[observed - expected, (squares - dof) / variances.noise]
    return _Gradient(slope / 2, information / 2)


def _score_sums(fit: ShardFit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    observed, expected = np.zeros((2, len(fit.random_covariance)))
    products = np.zeros_like(fit.random_covariance)
    for terms in fit.terms:
        observed += np.sum(terms.score**2, axis=0)
        expected += np.einsum("bjj->j", terms.score_covariance)
        # Exact for tasks of equal design; it spares the sum over all pairs of tasks.
        products += np.einsum("bjk,bjk->jk", terms.information, terms.score_covariance)
    return observed, expected, products


def _scoring_step(fit: Fit, current: np.ndarray) -> tuple[np.ndarray, float]:
    """The best step that keeps variances non-negative on a quadratic model, and its gain."""
    slope, information = variance_gradient(fit)
    free = np.diag(information) > 0
    counts = fit.problem.counts
    if np.count_nonzero(counts) == 1 or counts.max() <= 1:
        free[:-1] = False  # task effects cannot be told from the shared model, or from noise
    lowest = np.zeros(len(current))
    lowest[-1] = max(current[-1] / 100, fit.problem.noise_floor / fit.problem.ratios.min())

    unit = np.sqrt(np.diag(information)[free])
    sizes, axes = np.linalg.eigh(information[np.ix_(free, free)] / np.outer(unit, unit))
    sizes = np.sqrt(np.maximum(sizes, 1e-4))
    root, pull = sizes[:, None] * axes.T, (slope[free] / unit) @ axes / sizes
    room = (current - lowest)[free] * unit
    above = nnls(root, pull + root @ room, maxiter=30 * len(room))[0]
    step = np.zeros(len(current))
    step[free] = above / unit - (current - lowest)[free]
    move = root @ (above - room)
    return step, float(pull @ move - move @ move / 2)


def correlate(fit: Fit, allowed: np.ndarray, least_gain: float = 0.0) -> Fit:
    """Let the task coefficients in the mask ``allowed`` be correlated, as far as the data ask.

    Estimating a full covariance outright overfits. Here its entries, in units of the diagonal
    fit, get a Gaussian prior about that fit, with a width that is itself set by the evidence
    under a quadratic model.
    """
    covariance = fit.random_covariance
    variance = np.diag(covariance) * allowed
    chosen = np.argsort(-variance)[: min(np.count_nonzero(variance), _MAX_CORRELATED)]
    if len(chosen) < 2:
        return fit
    scale, size = np.sqrt(variance[chosen]), len(chosen)
    excess, products = fit.shards.sum(partial(_pair_sums, chosen, scale))

    # Orthonormal coordinates for symmetric matrices: one for each entry on or above the diagonal.
    j, k = np.triu_indices(size)
    norm = np.where(j == k, 1.0, np.sqrt(2))
    pairs = products.reshape((size,) * 4)
    rows, columns = j[:, None], k[:, None]
    information = (pairs[rows, j, columns, k] + pairs[rows, k, columns, j]) * np.outer(norm, norm)
    sizes, axes = np.linalg.eigh(information / 4)
    slope = (norm * excess[j, k] / 2) @ axes
    widths = np.linspace(0, 0.8, 33)[:, None] ** 2
    shrunk = widths / (1 + widths * np.maximum(sizes, 0))
    gains = shrunk @ slope**2 - np.log1p(widths * np.maximum(sizes, 0)).sum(axis=1)
    if gains.max() <= least_gain:
        return fit

    relative = np.eye(size)
    relative[j, k] += axes @ (shrunk[gains.argmax()] * slope) / norm
    sizes, axes = np.linalg.eigh(relative, UPLO="U")
    root = scale[:, None] * axes * np.sqrt(np.maximum(sizes, 0.05))
    covariance = covariance.copy()
    covariance[np.ix_(chosen, chosen)] = root @ root.T
    trial = solve(fit.problem, fit.variances._replace(correlated=covariance))
    return trial if trial.shared.log_evidence > fit.shared.log_evidence else fit


def _pair_sums(
    chosen: np.ndarray, scale: np.ndarray, fit: ShardFit
) -> tuple[np.ndarray, np.ndarray]:
    size = len(chosen)
    excess, products = np.zeros((size, size)), np.zeros((size**2, size**2))
    for terms in fit.terms:
        score = terms.score[:, chosen] * scale
        expected = terms.score_covariance[:, chosen][:, :, chosen] * np.outer(scale, scale)
        excess += score.T @ score - expected.sum(axis=0)
        products += pooled_square(expected.reshape(len(score), -1))
    return excess, products
