"""What is left once each task's level and slopes are fitted by plain least squares.

Unlike the model's residuals, these stay small in a task whose effects are unusual.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from ..shards import Shards
from .posterior import moments, shard_posterior
from .rows import Observations, Rows
from .system import Fit, ShardFit
from .table import Table

# Sizes are ranked in bins 0.3% wide, whose counts can be summed over shards. The first bin makes
# ties of residuals that are only floating-point error.
_SMALLEST, _BIN_WIDTH, N_BINS = 1e-9, 0.003, 12_000


class ShardResiduals(NamedTuple):
    task: np.ndarray  # for each observation with some freedom left: its task,
    size: np.ndarray  # the bin of its residual, scaled to the variance of the noise,
    freedom: np.ndarray  # and its weight times one less its leverage
    axes: np.ndarray  # (m, q, q): orthonormalises a task's features; zero beyond their rank
    totals: np.ndarray  # (m, 5): the last fields of ``Residuals``


class Residuals(NamedTuple):
    """The arrays have one entry for each task."""

    shards: Shards[ShardResiduals]
    dof: np.ndarray
    squares: np.ndarray
    fourth_powers: np.ndarray
    concentration: np.ndarray  # the sum of squared leverages
    rank: np.ndarray  # of its level and slopes

    @classmethod
    def of(cls, fit: Fit, q: int, data: Shards[Observations], smooth: Shards[np.ndarray]) -> Self:
        """``fit`` is of the data less ``smooth``; its first ``q`` task features are refitted."""
        rows = fit.problem.rows.shards
        shards = fit.shards.map(partial(_least_squares, q), fit.problem.tables, rows, data, smooth)
        return cls(shards, *shards.by_task(lambda residuals: residuals.totals).T)

    def rank_scores(self, reference: np.ndarray) -> np.ndarray:
        """Each task's sum of the normal scores of its residuals' sizes among the reference's."""
        scores = normal_scores(self.shards.sum(_histogram, reference))
        return self.shards.by_task(partial(_sum_scores, scores))


def size_bins(residuals: np.ndarray) -> np.ndarray:
    size = np.log(np.maximum(np.abs(residuals) / _SMALLEST, 1.0)) / _BIN_WIDTH
    return np.minimum(size, N_BINS - 1).astype(np.int16)


def normal_scores(mass: np.ndarray) -> np.ndarray:
    """Of each bin's middle rank, given the mass in each."""
    return ndtri((np.cumsum(mass) - mass / 2 + 0.5) / (mass.sum() + 1))


def _histogram(residuals: ShardResiduals, chosen: np.ndarray) -> np.ndarray:
    return np.bincount(residuals.size, residuals.freedom * chosen[residuals.task], N_BINS)


def _sum_scores(scores: np.ndarray, residuals: ShardResiduals) -> np.ndarray:
    weighted = residuals.freedom * scores[residuals.size]
    return np.bincount(residuals.task, weighted, len(residuals.axes)).astype(float)


def _least_squares(
    q: int, fit: ShardFit, table: Table, rows: Rows, data: Observations, smooth: np.ndarray
) -> ShardResiduals:
    fitted = moments(table, shard_posterior(fit), variance=False).mean
    left, leverage = rows.y - fitted, np.zeros(len(fitted))
    axes = np.zeros((len(fit.task_noise), q, q))
    for batch in table.batches:
        gram, pull = np.zeros((len(batch.tasks), q, q)), np.zeros((len(batch.tasks), q, 1))
        for slab in table.slabs(batch):
            weighted = slab.random[:, :, :q].mT * slab.take(rows.precision)[:, None]
            gram += weighted @ slab.random[:, :, :q]
            pull += weighted @ left[slab.rows][:, :, None]
        sizes, directions = np.linalg.eigh(gram)
        sizes = np.where(sizes > 1e-8 * sizes[:, -1:], sizes, np.inf)
        axes[batch.tasks] = directions = directions / np.sqrt(sizes)[:, None]
        for slab in table.slabs(batch):
            unit = slab.random[:, :, :q] @ directions
            slab.put(leverage, np.vecdot(unit, unit))
            slab.put(fitted, fitted[slab.rows] + (unit @ (directions.mT @ pull))[:, :, 0])

    observed = leverage[data.row] * data.precision
    freedom = 1 - observed
    free = freedom > 1e-6
    value = ((data.y - (smooth + fitted)[data.row]) * np.sqrt(data.precision))[free]
    value /= np.sqrt(freedom[free])
    task, freedom = rows.task[data.row[free]], (data.frequency * freedom)[free]
    totals = [np.bincount(task, freedom * value**power, len(axes)) for power in (0, 2, 4)]
    totals += [np.bincount(rows.task[data.row], data.frequency * np.minimum(observed, 1.0) ** 2)]
    totals += [axes.any(1).sum(1)]
    return ShardResiduals(task, size_bins(value), freedom, axes, np.column_stack(totals))
