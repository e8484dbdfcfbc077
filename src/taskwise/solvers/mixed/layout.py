"""Where the precision H of a shard's effects is not zero, and the order that keeps it so.

A chain of nested groupings is eliminated from the inside out, which fills in nothing. That leaves
a system in the groupings that cross the chain. A small one is kept whole, as a dense square. Of a
large one only some blocks on the diagonal are kept, and it is solved by iteration.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

# The dense square is exact, so it serves up to this many effects. It also serves while the cube of
# their number is within so many times the rows, which is about where iteration becomes cheaper.
_ALWAYS_DENSE, _CUBE_PER_ROW = 1_500, 20_000
# Under iteration, the smallest groupings still share a square, of at most this many effects.
_SMALL_SQUARE = 600


class Pair(NamedTuple):
    """The levels of two groupings that meet in some row. A grouping pairs with itself too."""

    first: int  # the one eliminated earlier
    second: int
    code: np.ndarray  # (n,): each row's pair of levels
    levels: np.ndarray  # (2, n_pairs), sorted


class Nesting(NamedTuple):
    """How a shard's groupings lie in one another."""

    n_levels: tuple[int, ...]
    order: tuple[int, ...]  # of elimination; after the chain, the most levels first
    n_nested: int  # the first so many form the chain
    pairs: tuple[Pair, ...]  # first each grouping with itself
    is_dense: bool = False  # whether the crossed effects need the dense square, however many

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


def find_nesting(levels: np.ndarray, chain: Sequence[int] = ()) -> Nesting:
    """``levels`` has shape (groupings, n), and every code from 0 to a grouping's last occurs."""
    sizes, chain = (levels.max(axis=1) + 1).tolist(), chain or find_chain(levels)
    order = (*chain, *sorted(set(range(len(levels))) - set(chain), key=lambda g: -sizes[g]))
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
        crossed = {g: nesting.n_levels[g] * widths[g] for g in nesting.crossed}
        self.n_dense = self.n_crossed = sum(crossed.values())
        self.n_sparse = self.size - self.n_crossed
        self.iterated: list[int] = []  # the crossed groupings outside the square
        affordable = max(_ALWAYS_DENSE**3, _CUBE_PER_ROW * len(nesting.pairs[0].code))
        if self.n_dense**3 > affordable and not nesting.is_dense:
            while self.n_dense > _SMALL_SQUARE:
                self.iterated.append(g := nesting.crossed[len(self.iterated)])
                self.n_dense -= crossed[g]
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
        # The crossed system's blocks: where each stack starts, and its m squares' side q.
        self._stacks: list[tuple[int, int, int]] = []
        diagonal, reach = [self.begin], [np.empty(0, dtype=np.intp)]
        stacks = [(nesting.n_levels[g], widths[g], self.starts[g]) for g in self.iterated]
        for m, q, start in [*stacks, (1, self.n_dense, self.size - self.n_dense)]:
            level, place = np.divmod(np.arange(m * q), max(q, 1))
            diagonal.append(used + level * q * q + place * (q + 1))
            reach.append(start + (level + 1) * q)
            self._stacks.append((used, m, q))
            used += m * q * q
        # Each effect's diagonal entry and, for a crossed one, the effect at which its block ends.
        self.diagonal, self.reach = np.concatenate(diagonal), np.concatenate(reach)
        # For each pair, the position of each entry of its blocks: (n_pairs, q, q′).
        self.positions = []
        for at, pair in enumerate(nesting.pairs):
            if pair.first in self.iterated and pair.first != pair.second:  # outside the blocks
                shape = pair.levels.shape[1], widths[pair.first], widths[pair.second]
                self.positions.append(used + np.arange(prod(shape)).reshape(shape))
                used += prod(shape)
            else:
                self.positions.append(self._positions(pair, corners.get(at)))
        self.n_stored = used

    def stacks(self, store: np.ndarray) -> list[np.ndarray]:
        """Views of the crossed system's blocks: (m, q, q) for each iterated grouping, and then the
        square as a stack of one. Only their upper triangles are in use."""
        return [store[at : at + m * q * q].reshape(m, q, q) for at, m, q in self._stacks]

    @cached_property
    def crossed_positions(self) -> sparse.csr_array:
        """The position of each entry of H among the crossed effects, in both triangles."""
        entries = []
        for pair, positions in zip(self.nesting.pairs, self.positions, strict=True):
            if pair.first in self.nesting.crossed:
                rows, columns = np.broadcast_arrays(*self._effects(pair))
                entries.append((positions, rows, columns))
                entries += [(positions, columns, rows)] * (pair.first != pair.second)
        positions, rows, columns = (
            np.concatenate([each.ravel() for each in part]) for part in zip(*entries, strict=True)
        )
        return sparse.csr_array((positions, (rows - self.n_sparse, columns - self.n_sparse)))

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

    def _effects(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """The rows of H in each block, (n_pairs, q, 1), and its columns, (n_pairs, 1, q′)."""
        rows, columns = (
            (self.starts[g] + self.widths[g] * levels)[:, None] + np.arange(self.widths[g])
            for g, levels in zip(pair[:2], pair.levels, strict=True)
        )
        return rows[:, :, None], columns[:, None]

    def _positions(self, pair: Pair, corner: tuple[np.ndarray, np.ndarray] | None) -> np.ndarray:
        rows, columns = self._effects(pair)
        a, b = np.arange(rows.shape[1])[:, None], np.arange(columns.shape[2])
        if pair.first == pair.second:
            a, b = np.minimum(a, b), np.maximum(a, b)
            rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
        if corner is None:
            return self.diagonal[rows] + columns - rows
        positions = corner[0][:, None, None] + corner[1][:, None, None] * a + b
        self.columns[positions] = columns
        return positions
