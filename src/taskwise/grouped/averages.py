"""What a league table needs to know of the training rows, summed in one pass at the end of fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from ..solvers.shards import Shards
from .terms import Design

_BINS = 64
_CHUNK_ROWS = 8192


class LevelRows(NamedTuple):
    """Some training rows, as one grouping sees them."""

    x: np.ndarray  # encoded
    level: np.ndarray  # the code among all the grouping's levels
    weight: np.ndarray
    y: np.ndarray  # in the user's units
    size: np.ndarray | float  # trials or exposure; else 1
    baseline: np.ndarray  # the linear predictor without this grouping's effect
    share: np.ndarray | float = 1.0  # of a row's mean, that any excess zeros leave


@dataclass(frozen=True, eq=False)
class Averages:
    raw: np.ndarray  # each level's mean target, for one trial or unit of exposure
    baseline: np.ndarray  # a histogram of the rows' baselines: the mean of each bin,
    mass: np.ndarray  # and its share of the rows, less their excess zeros
    trends: np.ndarray  # the slope of each curved task feature (column) along each curved term
    # A level of one row has that row's target for its mean. So that a file can do without, it is
    # NaN in ``raw`` and kept here.
    lone_targets: np.ndarray | None

    @property
    def raw_means(self) -> np.ndarray:
        means = self.raw.copy()
        if self.lone_targets is not None:
            means[np.isnan(means)] = self.lone_targets
        return means


class _Sums(NamedTuple):
    levels: np.ndarray
    totals: np.ndarray
    sizes: np.ndarray
    baseline: np.ndarray
    mass: np.ndarray
    weight: np.ndarray  # of all rows, for each shard


def averages_of(
    shards: Shards[Any],
    read: Callable[..., LevelRows],
    design: Design,
    counts: np.ndarray,
) -> Averages:
    """``read`` is called with each shard."""
    parts, products = zip(*shards.collect(partial(_summarise, read, design)), strict=True)
    sums = _Sums(*map(np.concatenate, zip(*parts, strict=True)))
    raw = np.bincount(sums.levels, sums.totals) / np.bincount(sums.levels, sums.sizes)
    baseline, mass = _histogram(sums.baseline, sums.mass)
    total = np.sum(products, axis=0)
    trends = np.linalg.lstsq(total[:, : len(total)], total[:, len(total) :], 1e-10)[0][1:]
    lone = counts <= 1
    mass /= sums.weight.sum()
    return Averages(np.where(lone, np.nan, raw), baseline, mass, trends, raw[lone])


def _summarise(
    read: Callable[..., LevelRows], design: Design, shard: Any
) -> tuple[_Sums, np.ndarray]:
    rows, curved = read(shard), curved_terms(design)
    totals, sizes = (np.bincount(rows.level, rows.weight * each) for each in (rows.y, rows.size))
    levels = np.flatnonzero(sizes)
    histogram = _histogram(rows.baseline, rows.weight * rows.share)
    sums = _Sums(levels, totals[levels], sizes[levels], *histogram, rows.weight.sum(keepdims=True))
    if not len(curved):
        return sums, np.ones((1, len(design.task_blocks) - design.n_random_linear + 1))
    products = []
    for at in gen_batches(len(rows.x), _CHUNK_ROWS):
        lines = np.insert(rows.x[at, curved], 0, 1.0, axis=1)
        features = design.task_features(rows.x[at])[:, design.n_random_linear :]
        products.append((lines.T * rows.weight[at]) @ np.hstack([lines, features]))
    return sums, np.sum(products, axis=0)


def curved_terms(design: Design) -> np.ndarray:
    """The positions of the terms along which a level may have a curve."""
    terms = [at for part in design.task_parts if part.basis is not None for at in part.terms]
    return np.unique(np.array(terms, dtype=int))


def _histogram(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the weight of each bin that has any. It keeps the overall mean exactly."""
    bins = ((values - values.min()) * (_BINS / (np.ptp(values) or 1.0))).astype(int)
    mass = np.bincount(bins, weights)
    return np.bincount(bins, weights * values)[mass > 0] / mass[mass > 0], mass[mass > 0]
