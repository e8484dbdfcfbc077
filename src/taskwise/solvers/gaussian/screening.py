"""Which further features the residuals of a fit ask for."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .posterior import shard_posterior
from .problem import times
from .rows import Rows
from .system import Fit, ShardFit
from .table import Table

Candidates = Sequence[Callable[[np.ndarray], np.ndarray]]


def screen(fit: Fit, candidates: Candidates) -> np.ndarray:
    """The score test of each candidate's variance at zero, in standard deviations.

    A candidate maps rows of x to task features. One pass over the rows tests them all.
    """
    work = partial(_score_sums, candidates)
    excess, variance = fit.shards.sum(work, fit.problem.tables, fit.problem.rows.shards)
    return excess / np.sqrt(np.maximum(variance, np.finfo(float).tiny))


def _score_sums(
    candidates: Candidates, fit: ShardFit, table: Table, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    posterior = shard_posterior(fit)
    root_weight = np.sqrt(rows.precision / fit.task_noise[rows.task])
    excess, variance = np.zeros((2, len(candidates)))
    for batch in table.batches:
        # For each candidate F, the products of F with the residuals, with Z and with itself.
        sums: list[np.ndarray] = []
        for slab in table.slabs(batch):
            residual = rows.y[slab.rows] - times(slab.shared, posterior.mean)
            residual -= np.einsum("bnq,bq->bn", slab.random, posterior.random_mean[batch.tasks])
            root = slab.take(root_weight)[:, :, None]
            known = np.concatenate([residual[:, :, None], slab.random], axis=2) * root
            x = rows.x[slab.rows.ravel()]
            for at, candidate in enumerate(candidates):
                features = candidate(x).reshape(*slab.rows.shape, -1) * root
                products = np.concatenate([features.mT @ known, features.mT @ features], axis=2)
                if at < len(sums):
                    sums[at] += products
                else:
                    sums.append(products)
        covariance = posterior.random_covariance[batch.tasks]
        for at, products in enumerate(sums):
            score, cross, gram = np.split(products, [1, 1 + table.n_random], axis=2)
            information = gram - cross @ covariance @ cross.mT
            excess[at] += np.sum(score**2) - np.einsum("bjj->", information)
            variance[at] += 2 * np.sum(information**2)
    return excess, variance


def screen_shared(fit: Fit) -> np.ndarray:
    """The same test for each block of shared features, valid for those whose variance is zero."""
    blocks, size = fit.problem.features.shared_blocks, len(fit.variances.shared)
    information = fit.system.information
    score, overlap = fit.system.score - information @ fit.shared.mean, information @ fit.shared.root
    covariance = (information - overlap @ overlap.T) * (blocks[:, None] == blocks)
    excess = np.bincount(blocks, score**2 - np.diag(covariance), size)
    variance = 2 * np.bincount(blocks, np.sum(covariance**2, axis=1), size)
    return excess / np.sqrt(np.maximum(variance, np.finfo(float).tiny))
