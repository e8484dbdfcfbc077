"""The effect of leaving out each task in turn, without refitting.

Write θ = mean + root @ e. A task adds one term to the shared system, so the best e without it
takes one small solve. The other tasks' random effects follow e linearly, which makes their
squared error a quadratic in e, and one quadratic serves every deletion.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ...progress import track
from ..shards import Shards
from .problem import pooled_square, times
from .rows import Observations, Rows
from .system import Fit, ShardFit, TaskTerms, solve
from .table import Batch, Slab, Table


class Downdates(NamedTuple):
    """Sums of squared errors on the scored rows; arrays have one entry for each task left out."""

    error: float  # with no task left out
    others_gain: np.ndarray  # the fall in the other tasks' error
    gain_variance: np.ndarray  # its sampling variance, over independent rows
    task_loss: np.ndarray  # the rise in the task's own error, once it is predicted as a new task


class _Response(NamedTuple):
    """A slab's predictions and their derivatives in e."""

    slab: Slab
    shared: np.ndarray  # (b, n)
    fitted: np.ndarray  # (b, n), with the task's own part
    shared_slope: np.ndarray  # (b, n, p)
    fitted_slope: np.ndarray  # (b, n, p)


class _PerTask(NamedTuple):
    """For each task of a shard: the move of e when it is left out, and what its own rows feel."""

    shifts: np.ndarray  # (m, p)
    gain: np.ndarray
    variance: np.ndarray
    loss: np.ndarray


def explained_without(fit: Fit) -> tuple[float, np.ndarray]:
    """The explained variance on all training rows, with every task and without each one."""
    deleted = delete_each_task(fit, fit.problem.rows.shards)
    total = _sums_of_squares(fit)[0]
    without = deleted.error - deleted.others_gain + deleted.task_loss
    return float(1 - deleted.error / total), 1 - without / total


def harm(
    fit: Fit, data: Shards[Observations], folds: Shards[np.ndarray], n_folds: int
) -> tuple[np.ndarray, np.ndarray]:
    """The explained variance that the other tasks' held-out rows gain when a task is left out.

    ``folds`` has each observation's fold. The second result is the standard error.
    """
    gain, variance = np.zeros((2, len(fit.problem.counts)))
    for fold in track(range(n_folds), "Measuring each task's harm"):
        training, held_out = (
            data.map(partial(_fold_rows, fold, inside), folds, keep=data.is_local)
            for inside in (False, True)
        )
        deleted = delete_each_task(solve(fit.problem.with_rows(training), fit.variances), held_out)
        gain += deleted.others_gain
        variance += deleted.gain_variance
    total, others = _sums_of_squares(fit)
    # Where the other tasks' targets are all equal, they have no variance to explain.
    others = np.where(others > 1e-12 * total, others, np.inf)
    return gain / others, np.sqrt(variance) / others


def _fold_rows(fold: int, inside: bool, data: Observations, folds: np.ndarray) -> Rows:
    return data.only((folds == fold) == inside)


def _sums_of_squares(fit: Fit) -> tuple[float, np.ndarray]:
    """Of y about its mean: over all tasks, and over all but each one."""
    each = np.vstack([fit.problem.rows.shards.by_task(_moments).T, fit.problem.rows.sums])
    mass, squares, sums = each.sum(axis=1, keepdims=True) - np.c_[np.zeros(3), each]
    centred = squares - sums**2 / mass
    return centred[0], centred[1:]


def _moments(rows: Rows) -> np.ndarray:
    return np.column_stack([rows.per_task(rows.precision), rows.per_task(rows.squared_error(0.0))])


def delete_each_task(fit: Fit, scored: Shards[Rows]) -> Downdates:
    """``scored`` has the ``x`` and ``task`` of the fitted rows, but any weights and targets."""
    passed = fit.shards.map(_pass_over, fit.problem.tables, fit.problem.rows.shards, scored)
    error, *quadratic = passed.sum(itemgetter(0))
    each = passed.map(itemgetter(1), keep=False)
    return Downdates(float(error), *each.by_task(partial(_evaluate, *quadratic)).T)


def _evaluate(
    pull: np.ndarray, curvature: np.ndarray, spread: np.ndarray, each: _PerTask
) -> np.ndarray:
    """Read the quadratic of all rows at each task's shift, and take out the task's own part."""
    shifts = each.shifts
    gain = 2 * shifts @ pull - np.vecdot(shifts @ curvature, shifts) - each.gain
    variance = 4 * np.maximum(np.vecdot(shifts @ spread, shifts) - each.variance, 0.0)
    return np.column_stack([gain, variance, each.loss])


def _pass_over(
    fit: ShardFit, table: Table, rows: Rows, scored: Rows
) -> tuple[tuple[float, np.ndarray, np.ndarray, np.ndarray], _PerTask]:
    m, p = len(fit.task_noise), len(fit.shared.mean)
    shifts = np.zeros((m, p))
    task_gain, task_variance, task_loss = np.zeros((3, m))
    error, pull, curvature, spread = 0.0, np.zeros(p), np.zeros((p, p)), np.zeros((p, p))
    precision = rows.precision / fit.task_noise[rows.task]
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
            weight, y = slab.take(scored.precision), scored.y[slab.rows]
            residual = y - fitted
            squares = weight * residual**2 + slab.take(scored.scatter)
            error += squares.sum()
            pull += np.tensordot(weight * residual, slope)
            used = weight > 0
            curvature += pooled_square(np.sqrt(weight[used])[:, None] * slope[used])
            spread += pooled_square(np.sqrt(squares[used])[:, None] * slope[used])

            move = np.vecdot(slope, shifts[tasks, None])
            as_new = y - shared - np.vecdot(shared_slope, shifts[tasks, None])
            task_gain[tasks] += np.sum(weight * move * (2 * residual - move), axis=1)
            task_variance[tasks] += np.sum(squares * move**2, axis=1)
            task_loss[tasks] += np.sum(weight * (as_new**2 - residual**2), axis=1)

    return (error, pull, curvature, spread), _PerTask(shifts, task_gain, task_variance, task_loss)


def _responses(fit: ShardFit, table: Table, batch: Batch, terms: TaskTerms) -> Iterator[_Response]:
    random_mean, coupling = (
        terms.score @ fit.random_covariance,
        fit.random_covariance @ terms.overlap,
    )
    for slab in table.slabs(batch):
        shared, slope = times(slab.shared, fit.shared.mean), times(slab.shared, fit.shared.root)
        fitted = shared + np.vecdot(slab.random, random_mean[:, None])
        yield _Response(slab, shared, fitted, slope, slope - slab.random @ coupling)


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
