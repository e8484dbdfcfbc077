"""Rows with a level in each grouping, in shards that share no level."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..shards import Shards, group_tasks
from .layout import Nesting, find_chain, find_nesting

# Fewer rows than this make one shard: a fit takes many short passes, and threads would idle.
_ROWS_TO_SPLIT = 2**17
_CELLS_A_ROW = 0.75


class Rows(NamedTuple):
    x: np.ndarray  # (n, n_columns)
    levels: np.ndarray  # (n, groupings): codes from 0
    y: np.ndarray
    weight: np.ndarray  # frequencies, never precisions; a row of weight 0 counts for nothing
    size: np.ndarray  # trials, exposure or a Gaussian precision weight; else 1

    def take(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(field[chosen] for field in self))

    @classmethod
    def concatenate(cls, pieces: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


class Shard(NamedTuple):
    """Rows, whose codes are those of all the data, and the shard's own numbering of its levels."""

    rows: Rows
    labels: tuple[np.ndarray, ...]  # for each grouping, the code of each of the shard's levels
    nesting: Nesting  # of the cells
    # A cell is a run of rows with the same features and levels, which are worked on only once.
    # This is each row's cell, or None if each row is its own.
    cells: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Rows, *, pooled: bool = False) -> Self:
        """With ``pooled``, equal neighbours form cells, if there are enough of them to pay."""
        present = [np.bincount(codes) > 0 for codes in rows.levels.T]
        local = np.array([(np.cumsum(at) - 1)[rows.levels[:, g]] for g, at in enumerate(present)])
        cells = None
        if pooled:
            is_new = (rows.x[1:] != rows.x[:-1]).any(axis=1) | np.diff(local).any(axis=0)
            if (is_new := np.r_[True, is_new]).mean() < _CELLS_A_ROW:
                local, cells = np.ascontiguousarray(local[:, is_new]), np.cumsum(is_new) - 1
        return cls(rows, tuple(map(np.flatnonzero, present)), find_nesting(local), cells)


def shard_of_each_level(sizes: np.ndarray) -> np.ndarray:
    """Given each outermost level's number of rows. It is the same in memory and on a cluster."""
    shard = np.zeros(len(sizes), np.uint16)
    if sizes.sum() >= _ROWS_TO_SPLIT:
        for number, members in enumerate(each for each in group_tasks(sizes) if sizes[each].any()):
            shard[members] = number
    return shard


def split_rows(rows: Rows, *, pooled: bool = False) -> Shards[Shard]:
    """Shard rows by their outermost grouping. Crossed groupings cannot be split."""
    if len(rows.y) >= _ROWS_TO_SPLIT:
        chain = find_chain(np.ascontiguousarray(rows.levels.T))
        if len(chain) == rows.levels.shape[1]:
            outer = rows.levels[:, chain[-1]]
            shard = shard_of_each_level(np.bincount(outer))[outer]
            pieces = np.split(np.argsort(shard, kind="stable"), np.cumsum(np.bincount(shard))[:-1])
            return Shards(pieces).map(lambda at: Shard.of(rows.take(at), pooled=pooled))
    return Shards([Shard.of(rows, pooled=pooled)])
