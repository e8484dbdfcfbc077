"""The effect of leaving out each task in turn, without refitting.

Write θ = mean + root @ e. A task adds one term to the shared system, so the best e without it
takes one small solve. The other tasks' own coefficients follow e linearly, which makes their
squared error a quadratic in e, and one quadratic serves every deletion.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .problem import pooled_square, times
from .rows import Rows, Slab
from .system import Fit, TaskTerms, task_terms


class Deletions(NamedTuple):
    """Sums of squared errors on the scored rows; arrays have one entry for each task left out."""

    error: float  # with no task left out
    others_gain: np.ndarray  # the fall in the other tasks' error
    gain_variance: np.ndarray  # its sampling variance, over independent rows
    own_loss: np.ndarray  # the rise in the task's own error, once it is predicted as a new task


class _Response(NamedTuple):
    """A slab's predictions and their derivatives in e."""

    slab: Slab
    shared: np.ndarray  # (b, n)
    fitted: np.ndarray  # (b, n), with the task's own part
    shared_slope: np.ndarray  # (b, n, p)
    fitted_slope: np.ndarray  # (b, n, p)


def delete_each_task(fit: Fit, scored: Rows) -> Deletions:
    """``scored`` has the ``x`` and ``task`` of the fitted rows, but any weights and targets."""
    m, p = len(fit.problem.counts), len(fit.shared.mean)
    shifts = np.zeros((m, p))
    own_gain, own_variance, own_loss = np.zeros((3, m))
    error, pull, curvature, spread = 0.0, np.zeros(p), np.zeros((p, p)), np.zeros((p, p))
    for terms in task_terms(fit):
        tasks = terms.batch.tasks
        if terms.batch.rows.shape[1] < p:
            responses: Iterable[_Response] = (held := list(_responses(fit, terms)))
            shifts[tasks] = _shift_by_rows(fit, tasks, held)
        else:
            shifts[tasks] = _shift_by_features(fit, tasks, _responses(fit, terms))
            responses = _responses(fit, terms)

        for slab, shared, fitted, shared_slope, slope in responses:
            weight, y = slab.take(scored.weight), scored.y[slab.rows]
            residual = y - fitted
            squares = weight * residual**2 + slab.take(scored.scatter)
            error += squares.sum()
            pull += np.tensordot(weight * residual, slope)
            used = weight > 0
            curvature += pooled_square(np.sqrt(weight[used])[:, None] * slope[used])
            spread += pooled_square(np.sqrt(squares[used])[:, None] * slope[used])

            move = np.vecdot(slope, shifts[tasks, None])
            as_new = y - shared - np.vecdot(shared_slope, shifts[tasks, None])
            own_gain[tasks] += np.sum(weight * move * (2 * residual - move), axis=1)
            own_variance[tasks] += np.sum(squares * move**2, axis=1)
            own_loss[tasks] += np.sum(weight * (as_new**2 - residual**2), axis=1)

    gain = 2 * shifts @ pull - np.vecdot(shifts @ curvature, shifts) - own_gain
    variance = 4 * np.maximum(np.vecdot(shifts @ spread, shifts) - own_variance, 0.0)
    return Deletions(float(error), gain, variance, own_loss)


def _responses(fit: Fit, terms: TaskTerms) -> Iterator[_Response]:
    covariance = fit.own_covariance
    own_mean, coupling = terms.score @ covariance, covariance @ terms.overlap
    for slab in fit.problem.table.slabs(terms.batch):
        shared, slope = times(slab.shared, fit.shared.mean), times(slab.shared, fit.shared.root)
        fitted = shared + np.vecdot(slab.own, own_mean[:, None])
        yield _Response(slab, shared, fitted, slope, slope - slab.own @ coupling)


def _weighted(fit: Fit, tasks: np.ndarray, response: _Response) -> np.ndarray:
    """V⁻¹ [Φ root, Φθ − y], with shape (b, n, p + 1)."""
    rows, slab = fit.problem.rows, response.slab
    precision = slab.take(rows.weight) / fit.task_noise[tasks, None]
    excess = response.fitted - rows.y[slab.rows]
    return precision[:, :, None] * np.concatenate([response.fitted_slope, excess[..., None]], 2)


def _shift_by_features(fit: Fit, tasks: np.ndarray, responses: Iterable[_Response]) -> np.ndarray:
    """Take each task's term from the shared system, which in e is the identity."""
    p = len(fit.shared.mean)
    term = np.zeros((len(tasks), p, p + 1))
    for response in responses:
        term += response.shared_slope.mT @ _weighted(fit, tasks, response)
    return np.linalg.solve(np.eye(p) - term[:, :, :p], term[:, :, p:])[:, :, 0]


def _shift_by_rows(fit: Fit, tasks: np.ndarray, responses: list[_Response]) -> np.ndarray:
    """The same solution from an n × n system, for tasks with fewer rows than shared features."""
    slope = np.concatenate([response.shared_slope for response in responses], axis=1)
    weighted = np.concatenate([_weighted(fit, tasks, response) for response in responses], axis=1)
    system = np.eye(slope.shape[1]) - weighted[:, :, :-1] @ slope.mT
    return (slope.mT @ np.linalg.solve(system, weighted[:, :, -1:]))[:, :, 0]
