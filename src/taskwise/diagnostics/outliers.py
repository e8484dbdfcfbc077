"""Tests of whether each task is like the others, in its effects and in its noise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri, stdtr
from scipy.stats import false_discovery_control

from ..additive.design import Design
from ..additive.regressor import Observations
from ..additive.training import problem_of
from ..progress import stage
from ..solvers.gaussian.evidence import correlate, tune
from ..solvers.gaussian.noise import NoisePrior, task_noise
from ..solvers.gaussian.posterior import moments, posterior_of
from ..solvers.gaussian.problem import Problem
from ..solvers.gaussian.system import Fit, eliminate_tasks, solve, task_terms

_MAX_ROUNDS = 4
# Tasks stay out of the reference group while they are significant at this false discovery rate.
_SUSPICION = 0.05


class TaskTests(NamedTuple):
    p_effects: np.ndarray
    p_noise: np.ndarray
    p_value: np.ndarray


class _Residuals(NamedTuple):
    """What is left once each task's level and slopes are fitted by plain least squares.

    Unlike the model's residuals, these stay small in a task whose effects are unusual.
    """

    task: np.ndarray  # for each observation with some freedom left: its task,
    value: np.ndarray  # its residual, scaled to the variance of the noise,
    freedom: np.ndarray  # and its weight times one less its leverage
    axes: np.ndarray  # (m, q, q): orthonormalises a task's features; zero beyond their rank
    concentration: np.ndarray  # (m,): the sum of squared leverages

    def per_task(self, values: np.ndarray | float) -> np.ndarray:
        return np.bincount(self.task, self.freedom * values, len(self.axes))


def compare_tasks(design: Design, fit: Fit, data: Observations) -> TaskTests:
    """Test each task against a reference group: all tasks that do not look like outliers.

    Outliers inflate the very variances that they are judged by, and can hide each other. So the
    most extreme tasks are first set aside (a tenth, or more where there are few), and those that
    then prove ordinary return.
    """
    fit, smooth = _without_shared_curves(design, fit)
    residuals = _least_squares_residuals(fit, design.n_own_linear, data, smooth)
    m = len(fit.problem.counts)
    reference = np.ones(m, dtype=bool)
    tests = _against(fit, residuals, reference)
    if m < 4:
        return tests

    known = {reference.tobytes(): tests}
    reference = tests.p_value > np.sort(tests.p_value)[min(m // 4, max(5, m // 10)) - 1]
    with stage("Testing each task against the others") as advance:
        for _ in range(_MAX_ROUNDS):
            # Outliers are a minority by definition.
            reference |= tests.p_value >= np.sort(tests.p_value)[m // 3]
            if reference.tobytes() in known:
                return known[reference.tobytes()]
            refit = _learn_from(fit, reference, design.n_own_linear)
            tests = known[reference.tobytes()] = _against(refit, residuals, reference)
            reference = false_discovery_control(tests.p_value) > _SUSPICION
            advance()
    return tests


def _without_shared_curves(design: Design, fit: Fit) -> tuple[Fit, np.ndarray]:
    """Take the smooth shared part out of y once, which makes every later refit small."""
    rows, posterior = fit.problem.rows, posterior_of(fit)
    curved = np.arange(len(posterior.mean)) >= design.n_linear
    only_curves = posterior._replace(mean=posterior.mean * curved)
    smooth = moments(fit.problem.table, only_curves, variance=False).shared
    linear = replace(design, shared=design.shared[:2])
    problem = problem_of(linear, rows._replace(y=rows.y - smooth), fit.problem.ratios)
    fit = solve(problem, fit.variances._replace(shared=fit.variances.shared[:2]))
    if np.ptp(problem.ratios) == 0:
        # The model pooled its noise, under which a noisy task would seem to have odd effects.
        problem = Problem(problem.table, problem.rows, task_noise(fit))
        fit = solve(problem, fit.variances._replace(noise=1.0))
    return fit, smooth


def _learn_from(fit: Fit, reference: np.ndarray, n_effects: int) -> Fit:
    """A fit of all tasks in which θ and the variances come from the reference group alone."""
    problem, inside = fit.problem, reference[fit.problem.rows.task]
    rows = problem.rows._replace(
        weight=problem.rows.weight * inside, scatter=problem.rows.scatter * inside
    )
    learned = tune(Problem(problem.table, rows, problem.ratios), fit.variances).fit
    learned = correlate(learned, n_effects)
    system = eliminate_tasks(problem, learned.variances)
    return Fit(problem, learned.variances, system, learned.shared)


def _against(fit: Fit, residuals: _Residuals, reference: np.ndarray) -> TaskTests:
    effects, noise = _effects_test(fit, residuals, reference), _noise_test(residuals, reference)
    has_noise_test = residuals.per_task(1.0) > 0
    return TaskTests(effects, noise, np.where(has_noise_test, _either(effects, noise), effects))


def _either(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Šidák's p-value for the smaller of two."""
    smaller = np.minimum(one, other)
    return smaller * (2 - smaller)


def _effects_test(fit: Fit, residuals: _Residuals, reference: np.ndarray) -> np.ndarray:
    """Score tests of a task's level alone, and of its level and slopes together.

    Each would be chi-squared if the noise were Gaussian and the variances known. An F
    distribution of the same spread allows for neither being so.
    """
    m, q = residuals.axes.shape[:2]
    noise, counts = fit.task_noise, fit.problem.counts
    # Row 0 is for the level, and row 1 for all effects.
    statistic, noise_share = np.zeros((2, 2, m))
    rank = np.array([np.ones(m), residuals.axes.any(axis=1).sum(axis=1)])
    for batch, score, information, overlap in task_terms(fit):
        tasks, axes = batch.tasks, residuals.axes[batch.tasks]
        # The error in θ cancels part of the score of a task that helped to fit θ; else it adds.
        sign = np.where(reference[tasks], -1.0, 1.0)[:, None, None]
        covariance = information[:, :q, :q] + sign * (overlap[:, :q] @ overlap[:, :q].mT)
        rounding = 1e-12 / noise[tasks]
        statistic[0, tasks] = score[:, 0] ** 2 / (covariance[:, 0, 0] + rounding * counts[tasks])
        level = information[:, 0]
        noise_share[0, tasks] = 1 - np.vecdot(level @ fit.own_covariance, level) / level[:, 0]

        score, covariance = axes.mT @ score[:, :q, None], axes.mT @ covariance @ axes
        noise_share[1, tasks] = noise[tasks] * np.einsum("bjj->b", covariance) / rank[1, tasks]
        solved = np.linalg.solve(covariance + rounding[:, None, None] * np.eye(q), score)
        statistic[1, tasks] = np.sum(score * solved, axis=(1, 2))

    kurtosis, noise_dof = _noise_shape(residuals, reference, noise)
    concentration = np.array([1 / np.maximum(counts, 1), residuals.concentration])
    from_noise = kurtosis * concentration / (2 * rank * (rank + 2)) + 1 / noise_dof
    dof = 1 / (np.clip(noise_share, 0, 1) ** 2 * from_noise + 1 / (reference.sum() - 1))
    level, together = fdtrc(rank, dof, np.maximum(statistic, 0.0) / rank)
    return np.where(rank[1] > 1, _either(level, together), level)


def _noise_shape(
    residuals: _Residuals, reference: np.ndarray, noise: np.ndarray
) -> tuple[float, np.ndarray]:
    """The noise's excess kurtosis, and the degrees of freedom behind each task's variance."""
    dof, squares = residuals.per_task(1.0), residuals.per_task(residuals.value**2)
    if not squares[reference].any():
        return 0.0, dof + 3
    second = np.sum((squares / noise)[reference]) / dof[reference].sum()
    fourth = np.sum((residuals.per_task(residuals.value**4) / noise**2)[reference])
    kurtosis = max(fourth / dof[reference].sum() / second**2 - 3, 0.0)
    squares = squares + 1e-12 * noise * dof
    return kurtosis, dof + NoisePrior.learn(squares[reference], dof[reference]).dof


def _noise_test(residuals: _Residuals, reference: np.ndarray) -> np.ndarray:
    """Compare each task's residual sizes with the others' by rank, which heavy tails cannot sway.

    Real tasks all differ somewhat in noise, so the comparison allows for the spread among them.
    """
    dof = residuals.per_task(1.0)
    tested = dof > 0
    peers = reference & tested
    if peers.sum() < 2:
        return np.ones(len(dof))
    # Rounding makes ties of residuals that differ only by floating-point error.
    _, size = np.unique(np.abs(residuals.value).round(9), return_inverse=True)
    mass = np.bincount(size, residuals.freedom * reference[residuals.task])
    scores = ndtri((np.cumsum(mass) - mass / 2 + 0.5) / (mass.sum() + 1))[size]
    mean = residuals.per_task(scores) / np.where(tested, dof, 1.0)

    # DerSimonian and Laird's estimate of the variance between tasks.
    weight = dof[peers]
    excess = weight @ (mean[peers] - np.average(mean[peers], weights=weight)) ** 2 - len(weight) + 1
    between = max(excess, 0.0) / (weight.sum() - weight @ weight / weight.sum())
    precision = dof / (1 + between * dof)
    center = np.average(mean[peers], weights=precision[peers])
    own_share = precision / precision[peers].sum()
    statistic = (mean - center) * np.sqrt(precision / np.where(peers, 1 - own_share, 1 + own_share))
    return 2 * stdtr(peers.sum() - 1, -np.abs(statistic))


def _least_squares_residuals(
    fit: Fit, q: int, data: Observations, smooth: np.ndarray
) -> _Residuals:
    table, rows = fit.problem.table, fit.problem.rows
    fitted = moments(table, posterior_of(fit), variance=False).mean
    left, leverage = rows.y - fitted, np.zeros(len(fitted))
    axes = np.zeros((len(fit.problem.counts), q, q))
    for batch in table.batches:
        gram, pull = np.zeros((len(batch.tasks), q, q)), np.zeros((len(batch.tasks), q, 1))
        for slab in table.slabs(batch):
            weighted = slab.own[:, :, :q].mT * slab.take(rows.weight)[:, None]
            gram += weighted @ slab.own[:, :, :q]
            pull += weighted @ left[slab.rows][:, :, None]
        sizes, directions = np.linalg.eigh(gram)
        sizes = np.where(sizes > 1e-8 * sizes[:, -1:], sizes, np.inf)
        axes[batch.tasks] = directions = directions / np.sqrt(sizes)[:, None]
        for slab in table.slabs(batch):
            unit = slab.own[:, :, :q] @ directions
            slab.put(leverage, np.vecdot(unit, unit))
            slab.put(fitted, fitted[slab.rows] + (unit @ (directions.mT @ pull))[:, :, 0])

    freedom = 1 - leverage[data.row]
    free = freedom > 1e-6
    row = data.row[free]
    value = (data.y[free] - smooth[row] - fitted[row]) / np.sqrt(freedom[free])
    concentration = rows.per_task(rows.weight * np.minimum(leverage, 1.0) ** 2)
    return _Residuals(rows.task[row], value, (data.weights * freedom)[free], axes, concentration)
