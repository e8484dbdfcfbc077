"""The effect of leaving out each task in turn, without refitting.

Write θ = mean + root @ e. A task adds one term to the shared system, so the best e without it
takes one small solve. The other tasks' own coefficients follow e linearly, which makes their
squared error a quadratic in e, and one quadratic serves every deletion.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..shards import Shards
from .problem import pooled_square, times
from .rows import Batch, Rows, Slab, Table
from .system import Fit, ShardFit, TaskTerms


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


class _Own(NamedTuple):
    """For each task of a shard: the move of e when it is left out, and what its own rows feel."""

    shifts: np.ndarray  # (m, p)
    gain: np.ndarray
    variance: np.ndarray
    loss: np.ndarray


def delete_each_task(fit: Fit, scored: Shards[Rows]) -> Deletions:
    """``scored`` has the ``x`` and ``task`` of the fitted rows, but any weights and targets."""
    passed = fit.shards.map(_pass_over, fit.problem.tables, fit.problem.rows.shards, scored)
    error, *quadratic = passed.sum(itemgetter(0))
    own = passed.map(itemgetter(1), keep=False)
    return Deletions(float(error), *own.by_task(partial(_evaluate, *quadratic)).T)


def _evaluate(pull: np.ndarray, curvature: np.ndarray, spread: np.ndarray, own: _Own) -> np.ndarray:
    """Read the quadratic of all rows at each task's shift, and take out the task's own part."""
    shifts = own.shifts
    gain = 2 * shifts @ pull - np.vecdot(shifts @ curvature, shifts) - own.gain
    variance = 4 * np.maximum(np.vecdot(shifts @ spread, shifts) - own.variance, 0.0)
    return np.column_stack([gain, variance, own.loss])


def _pass_over(
    fit: ShardFit, table: Table, rows: Rows, scored: Rows
) -> tuple[tuple[float, np.ndarray, np.ndarray, np.ndarray], _Own]:
    m, p = len(fit.task_noise), len(fit.shared.mean)
    shifts = np.zeros((m, p))
    own_gain, own_variance, own_loss = np.zeros((3, m))
    error, pull, curvature, spread = 0.0, np.zeros(p), np.zeros((p, p)), np.zeros((p, p))
    precision = rows.weight / fit.task_noise[rows.task]
    for batch, terms in zip(table.batches, fit.terms, strict=True):
        tasks = batch.tasks
        respond = partial(_responses, fit, table, batch, terms)
        # A task too long for one slab is not held, but computed twice.
        held = list(respond()) if table.is_one_slab(batch) or batch.rows.shape[1] < p else None
        pairs = (
            (each.shared_slope, _weighted(precision, rows.y, each)) for each in held or respond()
        )
        shifts[tasks] = (_shift_by_rows if batch.rows.shape[1] < p else _shift_by_features)(pairs)

        for slab, shared, fitted, shared_slope, slope in held or respond():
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

    return (error, pull, curvature, spread), _Own(shifts, own_gain, own_variance, own_loss)


def _responses(fit: ShardFit, table: Table, batch: Batch, terms: TaskTerms) -> Iterator[_Response]:
    own_mean, coupling = terms.score @ fit.own_covariance, fit.own_covariance @ terms.overlap
    for slab in table.slabs(batch):
        shared, slope = times(slab.shared, fit.shared.mean), times(slab.shared, fit.shared.root)
        fitted = shared + np.vecdot(slab.own, own_mean[:, None])
        yield _Response(slab, shared, fitted, slope, slope - slab.own @ coupling)


def _weighted(precision: np.ndarray, y: np.ndarray, response: _Response) -> np.ndarray:
    """V⁻¹ [Φ root, Φθ − y], with shape (b, n, p + 1)."""
    excess = response.fitted - y[response.slab.rows]
    result = np.concatenate([response.fitted_slope, excess[..., None]], axis=2)
    result *= response.slab.take(precision)[:, :, None]
    return result


def _shift_by_features(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Take each task's term from the shared system, which in e is the identity."""
    term = np.asarray(sum(slope.mT @ weighted for slope, weighted in pairs))
    return np.linalg.solve(np.eye(term.shape[1]) - term[:, :, :-1], term[:, :, -1:])[:, :, 0]


def _shift_by_rows(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The same solution from an n × n system, for tasks with fewer rows than shared features."""
    slope, weighted = (np.concatenate(part, axis=1) for part in zip(*pairs, strict=True))
    system = np.eye(slope.shape[1]) - weighted[:, :, :-1] @ slope.mT
    return (slope.mT @ np.linalg.solve(system, weighted[:, :, -1:]))[:, :, 0]
