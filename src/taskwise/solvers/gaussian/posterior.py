"""What prediction needs of a fit, and the predictions."""

from typing import NamedTuple

import numpy as np

from .problem import times
from .rows import Table
from .system import Fit, task_terms

# In floats. It takes hundreds of tasks to pass this, and by then θ is known so much better than
# any task's own coefficients that the covariance between the two no longer matters.
_COUPLING_SIZE = 2**23


class Posterior(NamedTuple):
    """θ = mean + root @ e, and u_i = own_mean[i] − coupling[i] @ e + N(0, own_covariance[i]).

    Here e is standard normal. The last entry of each task array is the prior, so that the code
    −1 stands for a new task.
    """

    mean: np.ndarray  # (p,)
    root: np.ndarray  # (p, p)
    own_mean: np.ndarray  # (m + 1, q)
    own_covariance: np.ndarray  # (m + 1, q, q)
    coupling: np.ndarray | None  # (m + 1, q, p)
    own_dof: np.ndarray  # (q,): each task feature's effective degrees of freedom, over all tasks


class Moments(NamedTuple):
    shared: np.ndarray
    own: np.ndarray
    variance: np.ndarray  # of shared + own, without the noise

    @property
    def mean(self) -> np.ndarray:
        return self.shared + self.own


def posterior_of(fit: Fit) -> Posterior:
    prior = fit.own_covariance
    size, q, p = len(fit.problem.counts) + 1, len(prior), len(fit.shared.mean)
    mean, covariance = np.zeros((size, q)), np.tile(prior, (size, 1, 1))
    coupling = np.zeros((size, q, p)) if size * q * p <= _COUPLING_SIZE or size < 200 else None
    dof = np.zeros(q)
    for terms in task_terms(fit):
        tasks = terms.batch.tasks
        mean[tasks] = terms.score @ prior
        covariance[tasks] -= prior @ times(terms.information, prior)
        dof += np.sum(prior * terms.score_covariance.sum(axis=0), axis=1)
        if coupling is not None:
            coupling[tasks] = prior @ terms.overlap
    return Posterior(fit.shared.mean, fit.shared.root, mean, covariance, coupling, dof)


def moments(table: Table, posterior: Posterior, *, variance: bool = True) -> Moments:
    """Predict the table's rows. Without ``variance``, that field is left at zero."""
    result = Moments(*np.zeros((3, len(table.x))))
    for batch in table.batches:
        for slab in table.slabs(batch):
            slab.put(result.shared, times(slab.shared, posterior.mean))
            own = np.einsum("bnq,bq->bn", slab.own, posterior.own_mean[batch.tasks])
            slab.put(result.own, own)
            if variance:
                loading = times(slab.shared, posterior.root)
                if posterior.coupling is not None:
                    loading -= slab.own @ posterior.coupling[batch.tasks]
                spread = slab.own @ posterior.own_covariance[batch.tasks]
                total = np.vecdot(loading, loading) + np.vecdot(spread, slab.own)
                slab.put(result.variance, np.maximum(total, 0.0))
    return result


def own_part(posterior: Posterior, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of ``features @ u_i`` for each task that was fitted."""
    variance = features @ posterior.own_covariance @ features
    if posterior.coupling is not None:
        variance += np.sum((features @ posterior.coupling) ** 2, axis=1)
    return posterior.own_mean[:-1] @ features, np.maximum(variance[:-1], 0.0)
