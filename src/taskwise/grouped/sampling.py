"""The rows on which terms are chosen, where all of them would take too long."""

from functools import partial

import numpy as np

from ..solvers.mixed.rows import Rows, Shard, split_rows
from ..solvers.shards import Shards
from .census import Census

# About this many rows, from at least this many of the outermost levels.
_SAMPLE_ROWS, _MIN_SAMPLE_LEVELS = 30_000, 100


def sample_rows(shards: Shards[Shard], census: Census) -> Shards[Shard] | None:
    """Whole outermost levels, spread evenly over the sizes, thinned if they are few and long.

    ``None`` if that would be most of the rows.
    """
    lengths, outers = zip(*shards.collect(_length_and_outer), strict=True)
    if (share := _SAMPLE_ROWS / sum(lengths)) > 0.7:
        return None
    # A shard with one level of each grouping cannot tell which is outermost, but fewest have it.
    outer = min(outers, key=lambda g: len(census.counts[g]))
    counts = census.counts[outer]
    of_levels = min(max(share, _MIN_SAMPLE_LEVELS / len(counts)), 1.0)
    # Ties are broken by the levels' contents, so that their labels play no part.
    order = np.lexsort((census.totals[outer].round(6), counts))
    chosen = np.zeros(len(counts), dtype=bool)
    chosen[order[np.arange(0.5 / of_levels, len(order), 1 / of_levels).astype(int)]] = True
    pieces = shards.collect(partial(_thin, outer, chosen, min(2 * share / of_levels, 1.0)))
    return split_rows(Rows.concatenate(pieces), pooled=True)


def gathered(shards: Shards[Shard]) -> Shards[Shard]:
    """The same rows, held here."""
    return shards if shards.is_local else split_rows(all_rows(shards), pooled=True)


def all_rows(shards: Shards[Shard]) -> Rows:
    pieces = shards.collect(lambda shard: shard.rows)
    return pieces[0] if len(pieces) == 1 else Rows.concatenate(pieces)


def _length_and_outer(shard: Shard) -> tuple[int, int]:
    return len(shard.rows.y), shard.nesting.order[shard.nesting.n_nested - 1]


def _thin(outer: int, chosen: np.ndarray, share: float, shard: Shard) -> Rows:
    rows = shard.rows.take(chosen[shard.rows.levels[:, outer]])
    # A plain stride could keep to the same place in each of many levels of equal length.
    return rows.take(np.arange(len(rows.y)) * (np.sqrt(5) - 1) / 2 % 1 < share)
