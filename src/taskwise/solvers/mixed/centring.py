"""Hierarchical centring of crossed groupings that lie in one another, as items do in categories.

Raising a category and lowering all its items changes almost no row. Iteration converges slowly
along such directions, and probes estimate their variance badly. So the inner effects are measured
from where the outer ones would put them: v_inner = v′_inner − slopes @ v_outer. That change of
basis has a determinant of 1, and H keeps its pattern under it.
"""

from typing import NamedTuple, Self

import numpy as np

from .layout import Layout


class Centring(NamedTuple):
    """``blocks`` are those of a symmetric matrix, by pair. All methods work in place."""

    layout: Layout
    pair: int  # of an inner grouping and an outer one; it has one block for each inner level
    slopes: np.ndarray  # (m, q, q′)

    @classmethod
    def applied(cls, layout: Layout, blocks: list[np.ndarray]) -> list[Self]:
        """Every centring that the iterated groupings allow, in the order in which H took them."""
        result = []
        for at, (inner, outer, _, levels) in enumerate(layout.nesting.pairs):
            is_nested = inner != outer and levels.shape[1] == layout.nesting.n_levels[inner]
            if is_nested and inner in layout.iterated:
                result.append(cls(layout, at, np.linalg.solve(blocks[inner], blocks[at])))
                result[-1].centre(blocks)
        return result

    def centre(self, blocks: list[np.ndarray]) -> None:
        """Change the basis of H."""
        _, outer, _, (_, parent) = self.layout.nesting.pairs[self.pair]
        for with_inner, with_outer, level, place in self._others(blocks):
            np.subtract.at(with_outer, place, with_inner @ self.slopes[level])
        np.subtract.at(blocks[outer], parent, blocks[self.pair].mT @ self.slopes)
        blocks[self.pair][:] = 0.0

    def restore(self, blocks: list[np.ndarray]) -> None:
        """Change the basis of H⁻¹ back."""
        inner, outer, _, (_, parent) = self.layout.nesting.pairs[self.pair]
        for with_inner, with_outer, level, place in self._others(blocks):
            with_inner -= with_outer[place] @ self.slopes[level].mT
        blocks[inner] -= self.slopes @ blocks[self.pair].mT
        blocks[self.pair] -= self.slopes @ blocks[outer][parent]
        blocks[inner] -= blocks[self.pair] @ self.slopes.mT

    def forward(self, rhs: np.ndarray) -> None:
        """Change the basis of a right-hand side."""
        inner, outer, _, (_, parent) = self.layout.nesting.pairs[self.pair]
        parts = self.layout.split(rhs)
        np.subtract.at(parts[outer], parent, self.slopes.mT @ parts[inner])

    def backward(self, solution: np.ndarray) -> None:
        """Change the basis of a solution back."""
        inner, outer, _, (_, parent) = self.layout.nesting.pairs[self.pair]
        parts = self.layout.split(solution)
        parts[inner] -= self.slopes @ parts[outer][parent]

    def _others(self, blocks: list[np.ndarray]) -> list[tuple[np.ndarray, ...]]:
        """For each other grouping: its blocks with the inner grouping and those with the outer,
        and for each of the former its inner level and its place among the latter."""
        pairs = self.layout.nesting.pairs
        result: list[tuple[np.ndarray, ...]] = []
        inner, outer = pairs[self.pair][:2]
        views = {}
        for (first, second, code, levels), own in zip(pairs, blocks, strict=True):
            views[first, second], views[second, first] = (
                (own, code, levels[1]),
                (own.mT, code, levels[0]),
            )
        for g in sorted(set(self.layout.nesting.order) - {inner, outer}):
            (with_inner, code, level), (with_outer, outer_code, _) = (
                views[g, inner],
                views[g, outer],
            )
            place = np.empty(len(level), dtype=np.intp)
            place[code] = outer_code
            result.append((with_inner, with_outer, level, place))
        return result
