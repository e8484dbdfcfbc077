"""Tests of whether each task is like the others, in its effects and in its noise."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtr
from scipy.stats import false_discovery_control

from ...progress import stage
from ..shards import Shards
from .evidence import correlate, tune
from .noise import NoisePrior, task_noise
from .problem import Problem, times
from .residuals import Residuals, ShardResiduals
from .rows import Observations, Rows, ShardedRows
from .system import Fit, ShardFit, eliminate_tasks, solve
from .table import Features, Table

_MAX_ROUNDS = 4
# Tasks stay out of the reference group while they are significant at this false discovery rate.
_SUSPICION = 0.05


class TaskTests(NamedTuple):
    p_effects: np.ndarray
    p_noise: np.ndarray
    p_value: np.ndarray


def compare_tasks(
    fit: Fit, data: Shards[Observations], linear: Features, n_effects: int
) -> TaskTests:
    """Test each task against those that do not look like outliers.

    ``linear`` is the fit's design with only its first shared blocks, and the first ``n_effects``
    task features are the level and the slopes.
    """
    fit, smooth = _without_shared_curves(fit, linear)
    residuals = Residuals.of(fit, n_effects, data, smooth)

    def against(reference: np.ndarray) -> TaskTests:
        learned = _learn_from(fit, reference, n_effects)
        effects = _effects_test(learned, residuals, reference)
        noise = compare_noise(residuals.rank_scores(reference), residuals.dof, reference)
        return TaskTests(
            effects, noise, np.where(residuals.dof > 0, either(effects, noise), effects)
        )

    return search_reference(against, len(fit.problem.counts))


def search_reference(
    against: Callable[[np.ndarray], TaskTests], m: int, ordinary: float = 1.0
) -> TaskTests:
    """The tests ``against`` a mask of reference tasks: all that do not look like outliers.

    Outliers inflate the very variances that they are judged by, and can hide each other. So the
    most extreme tasks are first set aside (a tenth, or more where there are few, but none with a
    p-value above ``ordinary``), and those that then prove ordinary return.
    """
    reference = np.ones(m, dtype=bool)
    tests = against(reference)
    if m < 4:
        return tests
    known = {reference.tobytes(): tests}
    reference = tests.p_value > min(
        np.sort(tests.p_value)[min(m // 4, max(5, m // 10)) - 1], ordinary
    )
    with stage("Testing each task against the others") as advance:
        for _ in range(_MAX_ROUNDS):
            # Outliers are a minority by definition.
            reference |= tests.p_value >= np.sort(tests.p_value)[m // 3]
            if reference.tobytes() in known:
                return known[reference.tobytes()]
            tests = known[reference.tobytes()] = against(reference)
            reference = false_discovery_control(tests.p_value) > _SUSPICION
            advance()
    return tests


def _without_shared_curves(fit: Fit, linear: Features) -> tuple[Fit, Shards[np.ndarray]]:
    """Take the smooth shared part out of y once, which makes every later refit small."""
    curved = np.arange(len(fit.shared.mean)) >= len(linear.shared_blocks)
    smooth = fit.problem.tables.map(partial(_shared_part, fit.shared.mean * curved))
    rows = ShardedRows.of(fit.problem.rows.shards.map(_subtract, smooth, keep=False))
    problem = Problem(linear, rows, fit.problem.ratios)
    shared = fit.variances.shared[: linear.shared_blocks.max() + 1]
    fit = solve(problem, fit.variances._replace(shared=shared))
    # The model may have pooled its noise, under which a noisy task would seem to have odd effects.
    return solve(problem.with_noise(task_noise(fit)), fit.variances._replace(noise=1.0)), smooth


def _shared_part(coefficients: np.ndarray, table: Table) -> np.ndarray:
    values = np.empty(len(table.x))
    for batch in table.batches:
        for slab in table.slabs(batch):
            slab.put(values, times(slab.shared, coefficients))
    return values


def _subtract(rows: Rows, values: np.ndarray) -> Rows:
    return rows._replace(y=rows.y - values)


def _only(rows: Rows, chosen: np.ndarray) -> Rows:
    inside = chosen[rows.task]
    return rows._replace(
        frequency=rows.frequency * inside,
        precision=rows.precision * inside,
        scatter=rows.scatter * inside,
    )


def _learn_from(fit: Fit, reference: np.ndarray, n_effects: int) -> Fit:
    """A fit of all tasks in which θ and the variances come from the reference group alone."""
    problem = fit.problem
    inside = problem.with_rows(problem.rows.shards.map(_only, reference, keep=False))
    effects = np.arange(len(fit.random_covariance)) < n_effects
    learned = correlate(tune(inside, fit.variances).fit, effects)
    system = eliminate_tasks(problem, learned.variances)
    return Fit(problem, learned.variances, system, learned.shared)


def either(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Šidák's p-value for the smaller of two."""
    smaller = np.minimum(one, other)
    return smaller * (2 - smaller)


def _effects_test(fit: Fit, residuals: Residuals, reference: np.ndarray) -> np.ndarray:
    """Score tests of a task's level alone, and of its level and slopes together.

    Each would be chi-squared if the noise were Gaussian and the variances known. An F
    distribution of the same spread allows for neither being so.
    """
    noise, counts = fit.task_noise, fit.problem.counts
    # Row 0 is for the level, and row 1 for all effects.
    rank = np.array([np.ones(len(counts)), residuals.rank])
    statistic, noise_share = np.moveaxis(
        fit.shards.by_task(_effect_scores, residuals.shards, reference, counts), 0, -1
    )
    kurtosis, noise_dof = _noise_shape(residuals, reference, noise)
    concentration = np.array([1 / np.maximum(counts, 1), residuals.concentration])
    from_noise = kurtosis * concentration / (2 * rank * (rank + 2)) + 1 / noise_dof
    dof = 1 / (np.clip(noise_share, 0, 1) ** 2 * from_noise + 1 / (reference.sum() - 1))
    level, together = fdtrc(rank, dof, np.maximum(statistic, 0.0) / rank)
    return np.where(rank[1] > 1, either(level, together), level)


def _effect_scores(
    fit: ShardFit, residuals: ShardResiduals, reference: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """For each task, the two statistics and the share of each that is due to noise: (m, 2, 2)."""
    (m, q), noise = residuals.axes.shape[:2], fit.task_noise
    statistic, noise_share = result = np.zeros((2, 2, m))
    for tasks, score, information, overlap, _ in fit.terms:
        axes = residuals.axes[tasks]
        # The error in θ cancels part of the score of a task that helped to fit θ; else it adds.
        sign = np.where(reference[tasks], -1.0, 1.0)[:, None, None]
        covariance = information[:, :q, :q] + sign * (overlap[:, :q] @ overlap[:, :q].mT)
        rounding = 1e-12 / noise[tasks]
        statistic[0, tasks] = score[:, 0] ** 2 / (covariance[:, 0, 0] + rounding * counts[tasks])
        level = information[:, 0]
        noise_share[0, tasks] = 1 - np.vecdot(level @ fit.random_covariance, level) / level[:, 0]

        score, covariance = axes.mT @ score[:, :q, None], axes.mT @ covariance @ axes
        noise_share[1, tasks] = noise[tasks] * np.einsum("bjj->b", covariance) / axes.any(1).sum(1)
        solved = np.linalg.solve(covariance + rounding[:, None, None] * np.eye(q), score)
        statistic[1, tasks] = np.sum(score * solved, axis=(1, 2))
    return np.moveaxis(result, -1, 0)


def _noise_shape(
    residuals: Residuals, reference: np.ndarray, noise: np.ndarray
) -> tuple[float, np.ndarray]:
    """The noise's excess kurtosis, and the degrees of freedom behind each task's variance."""
    dof, squares = residuals.dof, residuals.squares
    if not squares[reference].any():
        return 0.0, dof + 3
    second = np.sum((squares / noise)[reference]) / dof[reference].sum()
    fourth = np.sum((residuals.fourth_powers / noise**2)[reference])
    kurtosis = max(fourth / dof[reference].sum() / second**2 - 3, 0.0)
    squares = squares + 1e-12 * noise * dof
    return kurtosis, dof + NoisePrior.learn(squares[reference], dof[reference]).dof


def compare_noise(rank_scores: np.ndarray, dof: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Compare each task's residual sizes with the others' by rank, which heavy tails cannot sway.

    Real tasks all differ somewhat in noise, so the comparison allows for the spread among them.
    """
    tested = dof > 0
    peers = reference & tested
    if peers.sum() < 2:
        return np.ones(len(dof))
    mean = rank_scores / np.where(tested, dof, 1.0)

    # DerSimonian and Laird's estimate of the variance between tasks.
    weight = dof[peers]
    excess = weight @ (mean[peers] - np.average(mean[peers], weights=weight)) ** 2 - len(weight) + 1
    between = max(excess, 0.0) / (weight.sum() - weight @ weight / weight.sum())
    precision = dof / (1 + between * dof)
    center = np.average(mean[peers], weights=precision[peers])
    share = precision / precision[peers].sum()
    statistic = (mean - center) * np.sqrt(precision / np.where(peers, 1 - share, 1 + share))
    return 2 * stdtr(peers.sum() - 1, -np.abs(statistic))
