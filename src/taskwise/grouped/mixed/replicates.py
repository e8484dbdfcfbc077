"""What repeated rows, and the lack of them, mean for a model of any family and groupings."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from ...solvers.gaussian.rows import Observations
from ...solvers.mixed.rows import Shard
from ...tables.bases import distinct_rows
from ..cautions import unreplicated
from ..formula import Formula
from ..row_weights import copies_weight, tie_sums
from .features import Census
from .reading import Surveyed


def count_copies_once(given: Surveyed) -> Surveyed:
    """Scale the weights to sum to the number of distinct rows, if equal rows are copies."""
    sums = given.shards.sum(_tie_sums)
    mean_weight = copies_weight(sums, is_discrete=given.reader.likelihood.is_discrete)
    if mean_weight is None:
        return given
    shards = given.shards.map(partial(_divided, mean_weight))
    return given._replace(reader=replace(given.reader, copies=mean_weight), shards=shards)


def without_unreplicated(
    formula: Formula, given: Surveyed, census: Census
) -> tuple[Formula, list[str]]:
    """Take from each grouping's varying columns those that would stand in for the noise."""
    likelihood, schema = formula.likelihood, given.reader.schema
    varying = []
    notes: list[str] = []
    for g, (each, index) in enumerate(zip(formula.varying, schema.groupings, strict=True)):
        left_out: dict[Hashable, str] = {}
        # Other families can identify such a slope, if barely, so one that is named stays.
        if likelihood.link == "identity" or not each.is_named:
            rows = census.counts[g], given.shards, partial(_cells, g)
            left_out = unreplicated(each.columns, schema.encoding.terms, index.labels.name, *rows)
        varying.append(each._replace(columns=[c for c in each.columns if c not in left_out]))
        notes += filter(None, left_out.values())
    return formula._replace(varying=tuple(varying)), notes


def _tie_sums(shard: Shard) -> np.ndarray:
    x, levels, y, weight, size = shard.rows
    first, cell = distinct_rows(np.column_stack([x, levels, size]))
    return tie_sums(Observations.merge(x[first], levels[first, 0], cell, y, weight))


def _divided(mean_weight: float, shard: Shard) -> Shard:
    return shard._replace(rows=shard.rows._replace(weight=shard.rows.weight / mean_weight))


def _cells(g: int, shard: Shard) -> tuple[np.ndarray, np.ndarray]:
    return shard.rows.x, shard.rows.levels[:, g]
