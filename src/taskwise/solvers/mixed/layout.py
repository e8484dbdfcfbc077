"""Where the precision H of a shard's effects is not zero, and the order that keeps it so.

A chain of nested groupings is eliminated from the inside out, which fills in nothing. Any
grouping that crosses the chain is left to one dense square.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

# A dense square of this many effects takes 0.5 GB, and some seconds for each step of a fit.
MAX_CROSSED = 8_000


class Pair(NamedTuple):
    """The levels of two groupings that meet in some row. A grouping pairs with itself too."""

    first: int  # the one eliminated earlier
    second: int
    code: np.ndarray  # (n,): each row's pair of levels
    levels: np.ndarray  # (2, n_pairs), sorted


class Nesting(NamedTuple):
    """How a shard's groupings lie in one another."""

    n_levels: tuple[int, ...]
    order: tuple[int, ...]  # of elimination
    n_nested: int  # the first so many form the chain
    pairs: tuple[Pair, ...]  # first each grouping with itself

    @property
    def crossed(self) -> tuple[int, ...]:
        return self.order[self.n_nested :]


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether all the rows of each inner level have one outer level."""
    parent = np.empty(inner.max() + 1, outer.dtype)
    parent[inner] = outer
    return np.array_equal(parent[inner], outer)


def find_chain(levels: np.ndarray) -> list[int]:
    """The groupings to eliminate, innermost first: the nested chain with most levels in all."""
    sizes = levels.max(axis=1) + 1
    chains: list[list[int]] = []
    for outer in np.argsort(-sizes, kind="stable").tolist():
        inside = [chain for chain in chains if is_nested(levels[chain[-1]], levels[outer])]
        chains.append([*max(inside, key=lambda chain: sizes[chain].sum(), default=[]), outer])
    return max(chains, key=lambda chain: sizes[chain].sum())


def find_nesting(levels: np.ndarray) -> Nesting:
    """``levels`` has shape (groupings, n), and every code from 0 to a grouping's last occurs."""
    sizes, chain = (levels.max(axis=1) + 1).tolist(), find_chain(levels)
    order = (*chain, *(g for g in range(len(levels)) if g not in chain))
    pairs = [Pair(g, g, levels[g], np.tile(np.arange(m), (2, 1))) for g, m in enumerate(sizes)]
    for g, h in combinations(order, 2):
        if h in chain:
            met = np.tile(np.arange(sizes[g]), (2, 1))
            met[1, levels[g]] = levels[h]
            pairs.append(Pair(g, h, levels[g], met))
        else:
            keys, code = np.unique(levels[g] * sizes[h] + levels[h], return_inverse=True)
            pairs.append(Pair(g, h, code, np.array(np.divmod(keys, sizes[h]))))
    return Nesting(tuple(sizes), order, len(chain), tuple(pairs))


class Layout:
    """The positions of H's upper triangle in one flat array, as ``kernels`` describes it."""

    def __init__(self, nesting: Nesting, widths: Sequence[int]) -> None:
        self.nesting, self.widths = nesting, widths
        self.starts, self.size = [0] * len(widths), 0
        for g in nesting.order:
            self.starts[g], self.size = self.size, self.size + nesting.n_levels[g] * widths[g]
        self.n_dense = sum(nesting.n_levels[g] * widths[g] for g in nesting.crossed)
        self.n_sparse = self.size - self.n_dense
        shapes = zip(self.starts, nesting.n_levels, widths, strict=True)
        self._shapes = [(slice(start, start + m * q), m, q) for start, m, q in shapes]
        # Each effect's position among the features of all groupings.
        ends = np.cumsum([0, *widths])
        own = [np.tile(np.arange(*ends[g : g + 2]), nesting.n_levels[g]) for g in nesting.order]
        self.features = np.concatenate(own)

        corners: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        begin, end, used = [], [], 0
        for g in nesting.order[: nesting.n_nested]:
            first, length = self._place_panels(g, used, corners)
            rows = first[:, None] + length[:, None] * np.arange(widths[g])
            begin.append((rows + np.arange(widths[g])).ravel())
            end.append((rows + length[:, None]).ravel())
            used = int(end[-1][-1])
        self.begin, self.end = np.concatenate(begin), np.concatenate(end)
        self.columns = np.empty(used, dtype=np.int32)
        # For each pair, the position of each entry of its blocks: (n_pairs, q, q′).
        self.positions = [
            self._positions(pair, corners.get(at)) for at, pair in enumerate(nesting.pairs)
        ]
        square = used + np.arange(self.n_dense) * (self.n_dense + 1)
        self.diagonal = np.concatenate([self.begin, square])

    def split(self, effects: np.ndarray) -> list[np.ndarray]:
        """Views of an (N, k) array, as (m, q, k) for each grouping."""
        k = effects.shape[1]
        return [effects[span].reshape(m, q, k) for span, m, q in self._shapes]

    def _place_panels(
        self, g: int, used: int, corners: dict[int, tuple[np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each level q rows that span its own block and those of the levels that it meets.

        Return where each level's rows start and their length, and note each block's corner.
        """
        m = self.nesting.n_levels[g]
        length, offsets = np.zeros(m, dtype=np.intp), {}
        for at, pair in enumerate(self.nesting.pairs):
            if pair.first == g:
                level, q = pair.levels[0], self.widths[pair.second]
                met = np.bincount(level, minlength=m)
                rank = np.arange(len(level)) - (np.cumsum(met) - met)[level]
                offsets[at] = level, length[level] + rank * q
                length += met * q
        first = used + (np.cumsum(length) - length) * self.widths[g]
        for at, (level, offset) in offsets.items():
            corners[at] = first[level] + offset, length[level]
        return first, length

    def _positions(self, pair: Pair, corner: tuple[np.ndarray, np.ndarray] | None) -> np.ndarray:
        q, other = self.widths[pair.first], self.widths[pair.second]
        a, b = np.arange(q)[:, None], np.arange(other)
        if pair.first == pair.second:
            a, b = np.minimum(a, b), np.maximum(a, b)
        row = (self.starts[pair.first] + q * pair.levels[0])[:, None, None]
        column = (self.starts[pair.second] + other * pair.levels[1])[:, None, None] + b
        if corner is None:
            in_square = (row + a - self.n_sparse) * self.n_dense + column - self.n_sparse
            return len(self.columns) + in_square
        positions = corner[0][:, None, None] + corner[1][:, None, None] * a + b
        self.columns[positions] = column
        return positions
