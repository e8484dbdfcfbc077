"""Which further features the residuals of a fit ask for: score tests of a variance at zero."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..families import Likelihood
from . import kernels
from .fit import Fit
from .grouping import Root
from .laplace import Expansion, eta_at_mode
from .problem import Table

Features = Callable[[np.ndarray], np.ndarray]

# What the other groupings absorb has no closed form, so residuals are drawn from the model.
_DRAWS = 40


def row_terms(
    likelihood: Likelihood,
    roots: Sequence[Root],
    mean: np.ndarray,
    origin: np.ndarray,
    table: Table,
    expansion: Expansion,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one copy of each row: η at the mode, and the score and the precision there."""
    eta = eta_at_mode(roots, mean, origin, table, expansion)
    terms = likelihood.derivatives(table.rows.y, table.rows.size, eta)
    return eta, terms.score, terms.precision


def screen(
    fit: Fit, candidates: Sequence[tuple[int, Features]], overdispersion: float = 1.0
) -> np.ndarray:
    """The score of each candidate, a grouping with further features, in standard deviations.

    The rows are taken to scatter ``overdispersion`` times as much as the likelihood says.
    """
    terms = partial(row_terms, fit.likelihood, fit.roots, fit.mean, fit.origin)
    work = partial(_score_sums, terms, fit.roots, candidates)
    seen, due, variance = fit.problem.tables.sum(work, fit.expansions)
    return (seen / overdispersion - due) / np.sqrt(np.maximum(variance, np.finfo(float).tiny))


def _score_sums(
    terms: Callable[..., tuple[np.ndarray, ...]],
    roots: Sequence[Root],
    candidates: Sequence[tuple[int, Features]],
    table: Table,
    expansion: Expansion,
) -> tuple[np.ndarray, ...]:
    rows, generator = table.rows, np.random.default_rng(0)
    _, score, precision = terms(table, expansion)
    precision, ones = rows.weight * precision, np.ones(len(rows.y))
    # Scores at the true effects, less what fitting the effects takes out of them.
    draws = np.sqrt(precision)[:, None] * generator.standard_normal((len(rows.y), 1 + _DRAWS))
    pull = table.transform([root.transposed for root in roots], table.gather(ones, draws))
    fitted = expansion.factor.solve(pull + generator.standard_normal(pull.shape))
    draws -= precision[:, None] * table.spread(table.transform([r.factor for r in roots], fitted))
    draws[:, 0] = rows.weight * score

    seen, due, variance = np.zeros((3, len(candidates)))
    for at, (g, features) in enumerate(candidates):
        z = np.ascontiguousarray(features(rows.x))
        sums = np.zeros((len(table.labels[g]), z.shape[1], 1 + _DRAWS))
        kernels.add_products(table.pairs[g].code, ones, z, draws, sums)
        squares = np.einsum("lqd,lqd->ld", sums, sums)
        seen[at], due[at] = squares[:, 0].sum(), squares[:, 1:].sum() / _DRAWS
        variance[at] = squares[:, 1:].var(axis=1, ddof=1).sum() * (1 + 1 / _DRAWS)
    return seen, due, variance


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
