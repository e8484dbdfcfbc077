"""Warnings of data that a model of the groups' means cannot do justice to."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..solvers.shards import Shards
from ..tables.bases import distinct_rows
from ..tables.data import Data, RowSource
from ..tables.encoding import Term
from ..warnings import DesignWarning, WildTargetWarning, warn
from ..wording import count

# Targets are wild if they lie so many times as far from the median as any other, and are few.
_WILD_GAP, _WILD_SHARE, _MOST_WILD, _FEWEST_ROWS = 10.0, 0.05, 1000, 8
# Cells whose second and later rows are fewer than this share of all tell nothing of the noise.
_REPLICATES = 0.02


def warn_of_wild_targets(source: RowSource) -> None:
    """Name the rows whose targets are so far from the rest that they decide a mean."""
    sizes, lengths, medians, rows, values = zip(*source.collect(_extremes), strict=True)
    order = np.argsort(medians)
    middle = np.searchsorted(np.cumsum(np.array(sizes)[order]), sum(sizes) / 2)
    starts = np.cumsum(lengths) - lengths
    row = np.concatenate([each + start for each, start in zip(rows, starts, strict=True)])
    value = np.concatenate(values)
    distance = np.abs(value / 2 - medians[order[middle]] / 2)
    farthest = np.argsort(-distance, kind="stable")
    most = min(max(int(_WILD_SHARE * sum(sizes)), 1), _MOST_WILD)
    distance = distance[farthest[: most + 1]]
    gaps = np.flatnonzero((distance[:-1] / _WILD_GAP > distance[1:]) & (distance[1:] > 0))
    if sum(sizes) < _FEWEST_ROWS or not len(gaps):
        return
    wild, rest = np.split(farthest, [gaps[-1] + 1])
    listed = ", ".join(f"row {row[at] + 1:,} has {value[at]:,.10g}" for at in wild[:3])
    more = f", and {count(len(wild) - 3, 'more row')} likewise" if len(wild) > 3 else ""
    warn(
        f"In {source.target}, {listed}{more} (counting rows from 1), while the others lie between "
        f"{value[rest].min():,.4g} and {value[rest].max():,.4g}. So wild a value decides a model "
        "of the mean. Correct it or drop it, or model the median with QuantilePathRegressor.",
        WildTargetWarning,
    )


def _extremes(data: Data) -> tuple[int, int, float, np.ndarray, np.ndarray]:
    """A part's rows used and given, its median, and the rows and targets at each end."""
    at, ends = np.arange(len(data)), _MOST_WILD + 1
    if len(data) > 2 * ends:
        order = np.argpartition(data.y, [ends, len(data) - ends])
        at = np.sort(np.r_[order[:ends], order[-ends:]])
    mask = data.mask
    return len(data), len(mask), float(np.median(data.y)), np.flatnonzero(mask)[at], data.y[at]


def warn_of_thin_groups(column: Hashable, sizes: np.ndarray) -> None:
    """``sizes`` are the numbers of observations in each group of ``column``."""
    if len(sizes) == 1:
        warn(
            f"{column!r} has a single group, so differences between groups cannot be told apart "
            "from noise or from the intercept: its effect is 0 by definition, and an interval "
            "for a new group leaves those differences out. Check that it is the right column.",
            DesignWarning,
        )
    elif sizes.max() < 1.5:
        warn(
            f"Each of the {len(sizes):,} groups of {column!r} has one row, so groups and noise "
            "cannot be told apart, and the groups' effects mean nothing. Use a column whose "
            "labels repeat.",
            DesignWarning,
        )


def warn_of_few_rows(n_rows: float, coverage: float) -> None:
    """With fewer rows than a level needs, not one error has been seen that it should miss."""
    needed = math.ceil(coverage / (1 - coverage) - 1e-9)
    if n_rows < needed - 1e-6:
        warn(
            f"A {100 * coverage:.10g}% interval needs at least {needed:,} training rows, and the "
            f"model had {n_rows:,.0f}. These limits rest on the assumed distribution of the "
            "errors, and may cover less."
        )


def warn_of_data(data: Data) -> None:
    """Both warnings, for a model that holds its rows in memory."""
    warn_of_wild_targets(data)
    if data.tasks is not None:
        warn_of_thin_groups(data.task, np.bincount(data.tasks))


def unreplicated(
    varying: Sequence[Hashable],
    terms: Sequence[Term],
    counts: np.ndarray,
    shards: Shards[Any],
    read: Callable[[Any], tuple[np.ndarray, np.ndarray]],
) -> list[Hashable]:
    """The varying columns with one row for each pair of a group and a level.

    Such a column's effect in each group is one more name for the noise, which it would take over.
    Of numeric columns, only one with two values is a category in this sense. ``counts`` are the
    groups' observations, and ``read`` gives a shard's terms and groups.
    """
    enough, found = (1 - _REPLICATES) * counts.sum(), []
    for column in varying:
        own = [at for at, term in enumerate(terms) if term.column == column]
        if not own or len(counts) == 1 or enough > np.minimum(counts, len(own) + 1).sum():
            continue
        cells, values = np.transpose(shards.collect(partial(_cells, read, own)))
        is_category = values.max() <= 2 or any(terms[at].kind == "level" for at in own)
        if is_category and cells.sum() > len(counts) and cells.sum() >= enough:
            found.append(column)
    return found


def _cells(
    read: Callable[[Any], tuple[np.ndarray, np.ndarray]], terms: list[int], shard: Any
) -> tuple[int, int]:
    x, groups = read(shard)
    return len(distinct_rows(x[:, terms], groups)[0]), len(distinct_rows(x[:, terms])[0])
