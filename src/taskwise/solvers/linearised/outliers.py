"""Tests of whether each level of a grouping is like the others, for any family."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri, stdtr
from scipy.stats import false_discovery_control

from ...progress import stage
from ..mixed.expansion import Expansion
from ..mixed.fit import Fit
from ..mixed.optimizer import optimize
from ..mixed.row_posterior import RowPosterior, Solution
from ..mixed.table import Table
from .loading import Levels, Loading
from .ranks import N_BINS, compare_noise, normal_scores, size_bins
from .totals import total_scores

_MAX_ROUNDS = 4
# Levels stay out of the reference group while they are significant at this false discovery rate.
_SUSPICION = 0.05
# Outside the Gaussian family, a level whose p-value is above this is never set aside.
_ORDINARY = 0.1
# A discrete outcome's slopes are tested where the level's rows hold this much information for
# each effect. With less, the normal approximation fails in the tails.
_INFORMATION_PER_EFFECT = 5.0
_SPANS = 4  # a count stands for this many evenly spaced points of its step in the cdf


class TaskTests(NamedTuple):
    p_effects: np.ndarray
    p_noise: np.ndarray
    p_value: np.ndarray


class _Residuals(NamedTuple):
    """A shard's quantile residuals, scaled to the variance of the noise."""

    level: np.ndarray  # (n,)
    value: np.ndarray  # (n, spans)
    freedom: np.ndarray  # (n,): a row's frequency times one less its leverage


def compare_levels(fit: Fit, g: int, n_effects: int, only: np.ndarray | None = None) -> TaskTests:
    """Test each level against those that do not look like outliers.

    The grouping's first ``n_effects`` features are the level and the slopes. With a mask, ``only``
    those levels' effects are tested, and the others' have a p-value of 1.
    """
    tables, m = fit.problem.tables, fit.problem.n_levels[g]
    residuals = tables.map(partial(_residuals, Solution.of(fit), g), fit.expansions)
    dof = residuals.sum(lambda each: np.bincount(each.level, each.freedom, m))

    def against(reference: np.ndarray) -> TaskTests:
        learned = fit
        if not reference.all():
            problem = fit.problem.reweighted(tables.map(partial(_weights, g, reference)))
            learned = optimize(problem, fit.variances, fit.mean, tol=0.1, max_iter=20).fit
        counts, second, fourth = residuals.sum(partial(_moments, reference))
        kurtosis = fit.problem.is_gaussian * max(fourth * counts / max(second**2, 1e-300) - 3, 0.0)
        effects = _effects_test(fit, learned, g, n_effects, reference, kurtosis, only)
        scores = normal_scores(residuals.sum(partial(_histogram, reference)))
        noise = compare_noise(residuals.sum(partial(_sum_scores, scores, m)), dof, reference)
        return TaskTests(effects, noise, np.where(dof > 0, _either(effects, noise), effects))

    ordinary = 1.0 if fit.problem.is_gaussian else _ORDINARY
    # The few levels that are tested among many inflate the variances too little to hide in them.
    return _search_reference(against, m, ordinary if only is None else _SUSPICION / m)


def _search_reference(
    against: Callable[[np.ndarray], TaskTests], m: int, ordinary: float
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


def _either(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Šidák's p-value for the smaller of two."""
    smaller = np.minimum(one, other)
    return smaller * (2 - smaller)


def _weights(g: int, reference: np.ndarray, table: Table) -> np.ndarray:
    return table.rows.weight * reference[table.rows.levels[:, g]]


def _effects_test(
    fit: Fit,
    learned: Fit,
    g: int,
    n_effects: int,
    reference: np.ndarray,
    kurtosis: float,
    only: np.ndarray | None,
) -> np.ndarray:
    """Compare each level's rows with what the ``learned`` fit predicts of them without it."""
    work = partial(_effect_scores, Solution.of(fit), Solution.of(learned), g, n_effects, only)
    tables = fit.problem.tables, fit.expansions, learned.problem.tables, learned.expansions
    labels, scores = map(np.concatenate, zip(*tables[0].collect(work, *tables[1:]), strict=True))
    level, together, rank, information, noise_share, total = scores[np.argsort(labels)].T
    # A level's variance is known as well as the reference levels of like size can tell it.
    squares, peers = information**2 + 1e-300, np.count_nonzero(reference)
    known = squares[reference].sum() if only is None else peers * squares[only].mean()
    dof = np.maximum(known / np.maximum(squares, 1e-12 * known) * (peers - 1) / peers, 1.0)
    if fit.family.is_gaussian:  # where the noise, which is well known, does not follow the level
        dof = np.maximum(dof, peers - 1)
    dof = 1 / (1 / np.minimum(dof, 10.0 * peers) + noise_share * kurtosis / 6)
    p_level = fdtrc(1, dof, level)
    if not fit.family.is_gaussian:
        # Each test errs only where the other is safe: this one when a level's rows vary among
        # themselves, and the first with rare events.
        p_level = np.maximum(p_level, 2 * stdtr(dof, -np.abs(total)))
    p_together = fdtrc(
        np.maximum(rank, 1), np.minimum(dof, peers - 1), together / np.maximum(rank, 1)
    )
    return np.where(rank > 1, _either(p_level, p_together), p_level)


def _effect_scores(
    full: Solution,
    solution: Solution,
    g: int,
    n_effects: int,
    only: np.ndarray | None,
    table: Table,
    expansion: Expansion,
    learned_table: Table,
    learned_expansion: Expansion,
) -> tuple[np.ndarray, np.ndarray]:
    rows, family = table.rows, solution.family.given(table.rows.x)
    learned, codes = RowPosterior(solution, learned_table, learned_expansion), table.pairs[g].code
    # The rows' own working response comes from the fit that saw them all.
    mode = RowPosterior(full, table, expansion).mode
    score = family.derivatives(rows.y, rows.size, mode).score
    precision = np.maximum(family.working_precision(rows.y, rows.size, mode), 1e-12)
    precision = table.pool(table.weight * precision)
    step = table.pool(table.weight * score) / np.maximum(precision, 1e-300)
    response, size = table.per_cell(mode) + step, table.pool(rows.weight * rows.size)
    loading, pulls = Loading.of(learned), table.pool(learned.pull)
    center, common = table.per_cell(learned.center).copy(), np.zeros(len(codes))
    variance = common if family.is_gaussian else table.per_cell(learned.variance_as_new(g))
    scores = np.zeros((len(table.labels[g]), 6))
    for batch in loading.levels(codes, None if only is None else only[table.labels[g]]):
        lost, weight = batch.take(loading.effects.precision), batch.take(precision)
        predicted = (
            center[batch.rows] - batch.covariance(-lost, batch.take(pulls)[..., None])[..., 0]
        )
        features = table.z.random[g][batch.rows, :n_effects]
        tested = _wald(batch, weight, lost, features, response[batch.rows] - predicted)
        scores[batch.levels, :4] = tested
        scores[batch.levels, 4] = (tested[:, 3] / weight.sum(axis=1)) ** 2
        if not family.is_gaussian:
            # What each cell adds to the level's total, for a step in η.
            if family.is_bounded or family.is_location:
                share = family.expected_precision(batch.take(size), predicted)
            else:
                share = batch.take(size) * family.link.inverse(predicted)
            share = (share / np.maximum(share.sum(axis=1, keepdims=True), 1e-300))[:, :, None]
            shared = np.sum(share * batch.covariance(-lost, share), axis=1)
            batch.put(center, predicted)
            batch.put(common, shared * batch.present)
            batch.put(variance, batch.effect_variance(-lost, variance))
    codes = table.per_row(codes)
    scores[:, 4] /= np.maximum(np.bincount(codes, rows.weight), 1.0)
    if not family.is_gaussian:
        moments = map(table.per_row, (center, variance, common))
        scores[:, 5] = total_scores(family, rows, codes, *moments)
    if family.has_zeros:
        enough = (
            np.bincount(codes, table.weight * family.expected_precision(rows.size, mode))
            >= _INFORMATION_PER_EFFECT * n_effects
        )
        scores[:, 2] *= enough
    return table.labels[g], scores


def _wald(
    batch: Levels, weight: np.ndarray, lost: np.ndarray, features: np.ndarray, error: np.ndarray
) -> np.ndarray:
    """The statistics of the level and of all effects, their rank, and the level's precision."""
    both = np.concatenate([features, error[:, :, None]], axis=2) * weight[:, :, None]
    solved = both - weight[:, :, None] * batch.covariance(weight - lost, both)
    information, score = np.split(features.mT @ solved, [features.shape[2]], axis=2)
    # A level with fewer distinct rows than effects has no information on some of them.
    sizes, axes = np.linalg.eigh(features.mT @ both[:, :, :-1])
    kept = sizes > 1e-8 * sizes[:, -1:]
    axes = axes / np.sqrt(np.where(kept, sizes, np.inf))[:, None]
    inner, projected = axes.mT @ information @ axes, axes.mT @ score
    solution = np.linalg.solve(inner + 1e-12 * np.eye(features.shape[2]), projected)
    level = np.maximum(information[:, 0, 0], 1e-12 * weight.sum(axis=1)) + 1e-300
    together = np.maximum(np.sum(projected * solution, axis=(1, 2)), 0.0)
    return np.column_stack([score[:, 0, 0] ** 2 / level, together, kept.sum(axis=1), level])


def _residuals(solution: Solution, g: int, table: Table, expansion: Expansion) -> _Residuals:
    working, family = RowPosterior(solution, table, expansion), solution.family.given(table.rows.x)
    _, levels, y, weight, size = table.rows
    mean, precision = family.mean(size, working.mode), family.expected_precision(size, working.mode)
    left = 1 - precision / table.noise.of(levels, table.rows.x) * (
        working.variance + working.shared_variance
    )
    # One trial's residual is fixed by its mean and its outcome, so it says nothing of noise.
    left *= (left > 1e-6) & ((size > 1) | (not (family.is_bounded and family.is_discrete)))
    if family.is_gaussian:
        value = ((y - mean) * np.sqrt(precision))[:, None]
    else:
        above = family.cdf(y, size, mean)[:, None]
        if family.has_zeros:
            below = family.cdf_below(y, size, mean)[:, None]
            above = below + (above - below) * (np.arange(_SPANS) + 0.5) / _SPANS
        value = ndtri(np.clip(above, 1e-15, 1 - 1e-15))
    return _Residuals(
        levels[:, g], value / np.sqrt(np.where(left > 0, left, 1.0))[:, None], weight * left
    )


def _moments(reference: np.ndarray, residuals: _Residuals) -> np.ndarray:
    weight = residuals.freedom * reference[residuals.level]
    return np.array([weight @ np.mean(residuals.value**power, axis=1) for power in (0, 2, 4)])


def _histogram(reference: np.ndarray, residuals: _Residuals) -> np.ndarray:
    spans = residuals.value.shape[1]
    weight = np.repeat(residuals.freedom * reference[residuals.level] / spans, spans)
    return np.bincount(size_bins(residuals.value).ravel(), weight, N_BINS)


def _sum_scores(scores: np.ndarray, m: int, residuals: _Residuals) -> np.ndarray:
    weighted = residuals.freedom * scores[size_bins(residuals.value)].mean(axis=1)
    return np.bincount(residuals.level, weighted, m)
