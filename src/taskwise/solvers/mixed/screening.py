"""Which further features the residuals of a fit ask for: score tests of a variance at zero."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from . import kernels
from .expansion import Expansion
from .fit import Fit
from .row_posterior import RowPosterior, Solution
from .table import Features, Table


def screen(fit: Fit, candidates: Sequence[tuple[int, Features]]) -> np.ndarray:
    """The score of each candidate, a grouping with further features, in standard deviations."""
    work = partial(_score_sums, Solution.of(fit), candidates)
    seen, due, variance, n_levels = fit.problem.tables.sum(work, fit.expansions)
    # Fitting θ takes out the levels' mean.
    return (seen - due * (1 - 1 / n_levels)) / np.sqrt(np.maximum(variance, np.finfo(float).tiny))


def _score_sums(
    solution: Solution,
    candidates: Sequence[tuple[int, Features]],
    table: Table,
    expansion: Expansion,
) -> np.ndarray:
    rows = RowPosterior(solution, table, expansion)
    precision, pull = table.pool(rows.precision), table.pool(rows.pull)
    ones, result = np.ones((len(pull), 1)), np.zeros((4, len(candidates)))
    whitened = [z @ root.factor for z, root in zip(table.z.random, solution.roots, strict=True)]
    absorbing = {g: _absorbing(g, table, expansion, whitened) for g in dict(candidates)}
    for at, (g, features) in enumerate(candidates):
        z, code, m = (
            np.ascontiguousarray(features(table.x)),
            table.pairs[g].code,
            len(table.labels[g]),
        )
        weight, weighed = precision, z
        if (smoother := rows.smoother) and g in smoother.series.steady:
            weight, weighed = ones[:, 0], smoother.weigh(z.copy())
        elif smoother:  # whose levels seldom meet a series twice, so W̃'s diagonal will do
            weight = precision * (1 - precision * smoother.variance)
        information = _products(code, m, weight, weighed, z)
        for each in absorbing[g]:
            cross = _products(each.code, len(each.level), weight, weighed, each.features)
            each.take_from(information, cross)
        score = _products(code, m, pull, z, ones)
        due = np.einsum("ljj->", information)
        result[:, at] = np.vdot(score, score), due, 2 * np.vdot(information, information), m
    return result


class _Absorbing(NamedTuple):
    """Independent effects in the fit, each of which takes up part of one level's score."""

    code: np.ndarray  # each cell's effect
    features: np.ndarray
    covariance: np.ndarray  # of each effect
    level: np.ndarray  # that each effect bears on

    def take_from(self, information: np.ndarray, cross: np.ndarray) -> None:
        """Subtract cross @ covariance @ crossᵀ for each effect from its level's block."""
        left, minus = cross @ self.covariance, np.full(len(cross), -1.0)
        if len(cross) == len(information) and cross.shape[2] > 4:
            information[self.level] -= left @ cross.mT
            return
        for j in range(cross.shape[2]):
            pair = (np.ascontiguousarray(each[:, :, j]) for each in (left, cross))
            kernels.add_products(self.level, minus, *pair, information)


def _absorbing(
    g: int, table: Table, expansion: Expansion, whitened: Sequence[np.ndarray]
) -> list[_Absorbing]:
    """A level's own effects, and those of the levels that it meets, given its own.

    The latter are taken as independent, which is exact for one grouping within another.
    """
    own, features, result = expansion.covariances[g], whitened[g].copy(), []
    for (first, second, code, met), blocks in zip(table.pairs, expansion.covariances, strict=True):
        if first != second and g in (first, second):
            h, cross, (theirs, mine) = first, blocks, met
            if first == g:
                h, cross, (mine, theirs) = second, blocks.mT, met
            regression = np.ascontiguousarray(cross @ np.linalg.pinv(own, hermitian=True)[mine])
            kernels.add_effects(code, whitened[h], regression, features)
            rest = expansion.covariances[h][theirs] - regression @ cross.mT
            result.append(_Absorbing(code, whitened[h], rest, mine))
    return [_Absorbing(table.pairs[g].code, features, own, np.arange(len(own))), *result]


def _products(
    code: np.ndarray, size: int, weight: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    blocks = np.zeros((size, left.shape[1], right.shape[1]))
    kernels.add_products(code, weight, left, right, blocks)
    return blocks


def screen_shared(fit: Fit) -> np.ndarray:
    """The same test for each block of shared features, valid for those with no variance yet."""
    blocks, size = fit.problem.shared.blocks, len(fit.variances.shared)
    information = fit.sums.information
    score = fit.sums.score - information @ (fit.shared.mean - fit.origin)
    overlap = information @ fit.shared.root
    covariance = (information - overlap @ overlap.T) * (blocks[:, None] == blocks)
    excess = np.bincount(blocks, score**2 - covariance.diagonal(), size)
    variance = 2 * np.bincount(blocks, np.sum(covariance**2, axis=1), size)
    return excess / np.sqrt(np.maximum(variance, np.finfo(float).tiny))
