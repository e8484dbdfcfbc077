"""What prediction needs of a fit, and the predictions."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .problem import times
from .system import Fit, ShardFit, TaskTerms
from .table import Table

# In floats. It takes hundreds of tasks to pass this, and by then θ is known so much better than
# any task's random effects that the covariance between the two no longer matters.
_COUPLING_SIZE = 2**23


class Posterior(NamedTuple):
    """θ = mean + root @ e, and u_i = random_mean[i] − coupling[i] @ e + N(0, random_covariance[i]).

    Here e is standard normal. The last entry of each task array is the prior, so that the code
    −1 stands for a new task.
    """

    mean: np.ndarray  # (p,)
    root: np.ndarray  # (p, p)
    random_mean: np.ndarray  # (m + 1, q)
    random_covariance: np.ndarray  # (m + 1, q, q)
    coupling: np.ndarray | None  # (m + 1, q, p)
    random_dof: np.ndarray  # (q,): each task feature's effective degrees of freedom, over all tasks


class Moments(NamedTuple):
    shared: np.ndarray
    random: np.ndarray
    variance: np.ndarray  # of shared + own, without the noise

    @property
    def mean(self) -> np.ndarray:
        return self.shared + self.random


def is_coupled(fit: Fit) -> bool:
    """Whether the posterior has room for the covariance of θ with each task's coefficients."""
    size = len(fit.problem.counts) + 1
    return size < 200 or size * len(fit.random_covariance) * len(fit.shared.mean) <= _COUPLING_SIZE


def posterior_of(fit: Fit) -> Posterior:
    coupled = is_coupled(fit)
    pieces = fit.shards.collect(partial(shard_posterior, coupled=coupled))
    whole = _prior(fit, coupled)
    for tasks, piece in zip(fit.shards.tasks, pieces, strict=True):
        whole.random_mean[tasks] = piece.random_mean[:-1]
        whole.random_covariance[tasks] = piece.random_covariance[:-1]
        whole.random_dof[:] += piece.random_dof
        if whole.coupling is not None and piece.coupling is not None:
            whole.coupling[tasks] = piece.coupling[:-1]
    return whole


def shard_posterior(fit: ShardFit, *, coupled: bool = False) -> Posterior:
    prior, result = fit.random_covariance, _prior(fit, coupled)
    root = _symmetric_root(prior)
    for terms in fit.terms:
        result.random_mean[terms.tasks] = terms.score @ prior
        result.random_covariance[terms.tasks] -= prior @ times(terms.information, prior)
        result.random_dof[:] += _dof(root, terms)
        if result.coupling is not None:
            result.coupling[terms.tasks] = prior @ terms.overlap
    return result


def random_dof(fit: Fit) -> np.ndarray:
    """Each task feature's effective degrees of freedom, over all tasks."""
    return fit.shards.sum(partial(_shard_dof, _symmetric_root(fit.random_covariance)))


def _shard_dof(root: np.ndarray, fit: ShardFit) -> np.ndarray:
    return np.sum([_dof(root, terms) for terms in fit.terms], axis=0)


def _dof(root: np.ndarray, terms: TaskTerms) -> np.ndarray:
    """The diagonal of G½ S G½. That of G S has the same sum, but can be negative."""
    return np.maximum(np.sum(root @ terms.score_covariance.sum(axis=0) * root, axis=1), 0.0)


def _symmetric_root(covariance: np.ndarray) -> np.ndarray:
    sizes, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(sizes, 0.0)) @ axes.T


def _prior(fit: Fit | ShardFit, coupled: bool) -> Posterior:
    """θ as fitted, with every task still at its prior."""
    size, q, p = len(fit.task_noise) + 1, len(fit.random_covariance), len(fit.shared.mean)
    return Posterior(
        fit.shared.mean,
        fit.shared.root,
        random_mean=np.zeros((size, q)),
        random_covariance=np.tile(fit.random_covariance, (size, 1, 1)),
        coupling=np.zeros((size, q, p)) if coupled else None,
        random_dof=np.zeros(q),
    )


def moments(table: Table, posterior: Posterior, *, variance: bool = True) -> Moments:
    """Predict the table's rows. Without ``variance``, that field is left at zero."""
    result = Moments(*np.zeros((3, len(table.x))))
    for batch in table.batches:
        for slab in table.slabs(batch):
            slab.put(result.shared, times(slab.shared, posterior.mean))
            random = np.einsum("bnq,bq->bn", slab.random, posterior.random_mean[batch.tasks])
            slab.put(result.random, random)
            if variance:
                loading = times(slab.shared, posterior.root)
                if posterior.coupling is not None:
                    loading -= slab.random @ posterior.coupling[batch.tasks]
                spread = slab.random @ posterior.random_covariance[batch.tasks]
                total = np.vecdot(loading, loading) + np.vecdot(spread, slab.random)
                slab.put(result.variance, np.maximum(total, 0.0))
    return result


def random_part(posterior: Posterior, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of ``features @ u_i`` for each task that was fitted."""
    variance = features @ posterior.random_covariance @ features
    if posterior.coupling is not None:
        variance += np.sum((features @ posterior.coupling) ** 2, axis=1)
    return posterior.random_mean[:-1] @ features, np.maximum(variance[:-1], 0.0)
