"""What repeated rows, and the lack of them, mean for a model of any family and groupings."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..solvers.mixed.rows import Shard
from ..tables.bases import distinct_rows
from ..tables.copies import Ties, count_ties
from ..warnings import DesignWarning, warn
from .cautions import unreplicated
from .census import Census
from .hypotheses import effect_of
from .reading import Surveyed
from .specification import Specification


def count_copies_once(given: Surveyed, *, insist: bool = False) -> Surveyed:
    """Bring equal rows together and, if they are copies, make each set of them one observation.

    Ten copies of each row say that there is no noise, and the evidence would then have every curve
    pass through every row. So a model that tunes its curves counts them as one observation of
    greater weight, as it does weights that are no counts at all. Rows that are equal by chance, as
    those of a table of counts are, stay separate observations.
    """
    shards = given.shards.map(in_cells)
    mass, n_fractional, *counts = shards.sum(_tie_sums)
    ties = Ties(*counts)
    if not insist and not n_fractional and not (ties.are_copies and ties.are_common):
        return given._replace(shards=shards)
    copies = float(mass / ties.n_distinct)
    reader = replace(given.reader, copies=copies)
    return given._replace(reader=reader, shards=shards.map(partial(_merged, copies)))


def copies_notes(mean_weight: float, n_distinct: float) -> list[str]:
    """What a summary should say of copies, if there are more than a few."""
    if abs(mean_weight - 1) < 0.05:
        return []
    return [
        "A row and its exact copies count as one observation of greater weight, so the "
        f"variances, tests and intervals rest on {n_distinct:,.0f} distinct rows."
    ]


def without_unreplicated(
    spec: Specification, given: Surveyed, census: Census
) -> tuple[Specification, list[str]]:
    """Take from each grouping's varying columns those that would stand in for the noise."""
    family, schema = spec.family, given.reader.schema
    if not schema.groupings:
        return spec, []
    varying = []
    notes: list[str] = []
    for g, (each, index) in enumerate(zip(spec.varying, schema.groupings, strict=True)):
        rows, left_out = (census.counts[g], given.shards, partial(_cells, g)), []
        # Other families can identify such a slope, if barely, so one that is named stays.
        if family.is_gaussian or not each.is_named:
            left_out = unreplicated(each.columns, schema.encoding.terms, *rows)
        outcome = "It was left out of varying, and keeps its shared effect."
        varying.append(each._replace(columns=[c for c in each.columns if c not in left_out]))
        if given.coding is not None and family.is_gaussian:  # a formula is fitted as it is written
            slopes = [
                at for block in given.coding.blocks[g] if block.size > 1 for at in block.slopes
            ]
            effects = dict.fromkeys(effect_of(schema.encoding, at) for at in slopes)
            left_out = unreplicated(
                [e[0] for e in effects if len(e) == 1], schema.encoding.terms, *rows
            )
            outcome = (
                "The coefficients and their tests hold, but of those variances only the sums do."
            )
        notes += [
            f"{column!r} has about one row for each of its levels in each group of "
            f"{index.labels.name!r}, so an effect that varies by group cannot be told from noise. "
            + outcome
            for column in left_out
            if each.is_named
        ]
    for note in notes:
        warn(note, DesignWarning)
    return spec._replace(varying=tuple(varying)), notes


def in_cells(shard: Shard) -> Shard:
    return Shard.of(shard.rows.take(cell_order(shard)), pooled=True)


def cell_order(shard: Shard) -> np.ndarray:
    """The rows by level, and within it in an order that depends on their values alone."""
    x, levels, y, _, size = shard.rows
    cell = distinct_rows(np.column_stack([x, levels[:, 1:]]), levels[:, 0])[1]
    return np.argsort(cell) if cell.max() + 1 == len(y) else np.lexsort((y, size, cell))


def _starts(*columns: np.ndarray) -> np.ndarray:
    """For each row, whether it differs from the one before."""
    changes = [
        (each[1:] != each[:-1]).reshape(-1, each[0].size or 1) for each in columns if each.size
    ]
    return np.r_[True, np.any([each.any(axis=1) for each in changes], axis=0)]


def _tie_sums(shard: Shard) -> np.ndarray:
    x, levels, y, weight, size = shard.rows
    ties = count_ties(np.cumsum(_starts(x, levels, size)) - 1, y, weight)
    return np.array([weight.sum(), np.sum(~np.isclose(weight, weight.round(), 1e-9, 0)), *ties])


def _merged(mean_weight: float, shard: Shard) -> Shard:
    x, levels, y, weight, size = shard.rows
    starts = np.flatnonzero(_starts(x, levels, size, y))
    total = np.add.reduceat(weight, starts) / mean_weight
    return Shard.of(shard.rows.take(starts)._replace(weight=total), pooled=True)


def _cells(g: int, shard: Shard) -> tuple[np.ndarray, np.ndarray]:
    return shard.rows.x, shard.rows.levels[:, g]
