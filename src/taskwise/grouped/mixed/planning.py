"""The parts that the default starts from, those that it may add, and the rows that judge them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...solvers.gaussian import rows as gaussian
from ...solvers.mixed.rows import Rows, Shard, split_rows
from ...solvers.shards import Shards
from ...tables.bases import RBFBasis
from ..design import TASK_CURVE_RANK, TASK_KERNEL_RANK, Design, Part, plan_design
from ..formula import Formula
from ..options import Roles
from .features import NO_TERMS, Census, Structure
from .plain import linear_terms, slope_parts
from .reading import Surveyed

# Parts are chosen on about this many rows, from at least this many of the outermost levels.
_SAMPLE_ROWS, _MIN_SAMPLE_LEVELS = 40_000, 100


class Candidate(NamedTuple):
    grouping: int
    part: Part


class Plan(NamedTuple):
    structure: Structure
    curves: list[Part]  # shared ones that join only if the data ask
    candidates: list[Candidate]


def sample_rows(shards: Shards[Shard], census: Census) -> Shards[Shard]:
    """Whole outermost levels, spread evenly over the sizes, thinned if they are few and long."""
    lengths, outers = zip(*shards.collect(_length_and_outer), strict=True)
    share = _SAMPLE_ROWS / sum(lengths)
    if share > 0.7:
        return shards if shards.is_local else split_rows(_collect(shards, outers[0], None, 1.0))
    # A shard with one level of each grouping cannot tell which is outermost, but fewest have it.
    outer = min(outers, key=lambda g: len(census.counts[g]))
    counts = census.counts[outer]
    of_levels = min(max(share, _MIN_SAMPLE_LEVELS / len(counts)), 1.0)
    # Ties are broken by the levels' contents, so that their labels play no part.
    order = np.lexsort((census.totals[outer].round(6), counts))
    chosen = np.zeros(len(counts), dtype=bool)
    chosen[order[np.arange(0.5 / of_levels, len(order), 1 / of_levels).astype(int)]] = True
    return split_rows(_collect(shards, outer, chosen, min(2 * share / of_levels, 1.0)))


def _length_and_outer(shard: Shard) -> tuple[int, int]:
    return len(shard.rows.y), shard.nesting.order[shard.nesting.n_nested - 1]


def _collect(shards: Shards[Shard], outer: int, chosen: np.ndarray | None, share: float) -> Rows:
    return Rows.concatenate(shards.collect(partial(_thin, outer, chosen, share)))


def _thin(outer: int, chosen: np.ndarray | None, share: float, shard: Shard) -> Rows:
    rows = shard.rows if chosen is None else shard.rows.take(chosen[shard.rows.levels[:, outer]])
    # A plain stride could keep to the same place in each of many levels of equal length.
    return rows.take(np.arange(len(rows.y)) * (np.sqrt(5) - 1) / 2 % 1 < share)


def plan_parts(
    formula: Formula, given: Surveyed, sample: Shards[Shard], census: Census, standardize: bool
) -> Plan:
    rows, terms = _collect(sample, 0, None, 1.0), given.reader.schema.encoding.terms
    # The shared parts are laid out as in the Gaussian model, for rows of a single task.
    zeros = np.zeros(len(rows.y))
    pooled = gaussian.Rows(rows.x, zeros.astype(int), rows.weight, rows.weight, zeros, zeros)
    roles = Roles(formula.roles.linear, formula.roles.smooth, [])
    single = gaussian.ShardedRows.of(Shards([pooled], [np.arange(1)]))
    shared = plan_design(single, terms, roles, standardize=standardize)
    linear = replace(NO_TERMS, terms=linear_terms(terms, given.moving, formula))
    is_smooth = np.array([term.column in roles.smooth for term in terms], dtype=bool)

    designs, candidates = [], []
    for g, (columns, is_named) in enumerate(formula.varying):
        design = replace(shared.design, linear=linear) if g == 0 else Design(NO_TERMS)
        first = np.empty(len(census.counts[g]), dtype=np.intp)
        first[rows.levels[:, g]] = np.arange(len(rows.y))
        within = np.any(np.abs(rows.x - rows.x[first[rows.levels[:, g]]]) > 1e-9, axis=0)
        within &= np.array([term.column in columns for term in terms], dtype=bool)
        within &= len(first) > 1
        slopes = slope_parts(terms, given.moving, columns)
        designs.append(replace(design, random_slopes=tuple(slopes) if is_named else ()))
        parts = [] if is_named else [part for part in slopes if within[part.terms].any()]
        parts += [
            replace(part.trimmed(np.ones(TASK_CURVE_RANK)), name=f"task {part.name}")
            for part in (*shared.design.curves, *shared.curves)
            if within[part.terms[0]]
        ]
        if len(chosen := np.flatnonzero(within & is_smooth)):
            stretch = np.array([1.0 if standardize else terms[at].scale for at in chosen])
            basis = RBFBasis.learn(rows.x[:, chosen] * stretch, rows.weight, rank=64)
            parts.append(
                Part("task kernel", "kernel", chosen, basis.first(TASK_KERNEL_RANK), stretch)
            )
        candidates += [Candidate(g, part) for part in parts]
    return Plan(Structure(tuple(designs), (False,) * len(designs), True), shared.curves, candidates)
