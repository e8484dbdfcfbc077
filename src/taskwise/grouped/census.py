"""What the rows say before any fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..solvers.families import Family
from ..solvers.families.family import Marginal
from ..solvers.mixed.problem import Problem, Variances
from ..solvers.mixed.rows import Shard
from ..solvers.shards import Shards

# Of the products of two effects whose levels cross. Each takes about 50 bytes during a fit.
MAX_PRODUCTS = 200_000_000


class Census(NamedTuple):
    counts: list[np.ndarray]  # for each grouping, each level's observations
    informative: list[np.ndarray]  # and its rows, or its trials
    totals: list[np.ndarray]  # and its sum of y
    marginal: Marginal
    meetings: np.ndarray  # for each two groupings that cross, how many pairs of levels share a row

    @property
    def n_levels(self) -> list[int]:
        return list(map(len, self.counts))

    def products(self, widths: Sequence[int]) -> int:
        """How many entries crossing gives the effects' precision, with so many effects a level."""
        return int(widths @ self.meetings @ widths)

    def require_room(self, widths: Sequence[int]) -> None:
        if (products := self.products(widths)) > MAX_PRODUCTS:
            raise ValueError(
                f"The crossed groupings have {self.meetings.sum():,} pairs of levels that share a "
                f"row. With {' × '.join(map(str, widths))} effects a level that makes {products:,} "
                f"pairs of effects, and the limit is {MAX_PRODUCTS:,}. Name fewer slopes or "
                "groupings, or fit a sample of the largest grouping's levels."
            )

    def held(self, problem: Problem) -> np.ndarray:
        """The parameters of groupings whose effects cannot be told from the intercept or noise."""
        hold = np.zeros(problem.slices[-1].stop + len(problem.least), dtype=bool)
        for g, at in enumerate(problem.slices):
            hold[at] = self._is_absent(g, problem)
        return hold

    def is_unidentified(self, g: int, family: Family) -> bool:
        # Counts have no noise of their own to estimate, so each row's own level adds to it.
        rows, is_count = self.informative[g], family.is_discrete and not family.is_bounded
        return np.count_nonzero(rows) == 1 or (rows.max() <= 1 and not is_count)

    def _is_absent(self, g: int, problem: Problem) -> bool:
        process = problem.residual.process
        is_bare = process is not None and process.is_alone and process.grouping == g
        return is_bare or self.is_unidentified(g, problem.family)

    def start(self, problem: Problem, shared: np.ndarray) -> Variances:
        family = problem.family.guess(self.marginal)
        unit = 0.5 if family.is_location or family.has_zeros else self.marginal.spread
        unit = unit if family.has_dispersion else 1.0
        random = []
        for g, grouping in enumerate(problem.groupings):
            variances = np.where(np.arange(grouping.width) == 0, 0.4, 0.03)
            random.append(np.diag(variances * unit * (not self._is_absent(g, problem))))
        process = (0.25 * unit, 0.1 * unit)[: problem.residual.n_process]
        noise = (0.0,) * len(problem.residual.noise_columns)
        return Variances(shared, tuple(random), family.dispersion, family.shape, process, noise)


def take_census(shards: Shards[Shard], family: Family, sizes: Sequence[int]) -> Census:
    def work(shard: Shard) -> tuple[np.ndarray, ...]:
        _, levels, y, weight, size = shard.rows
        columns = weight, weight * size if family.size_role == "trials" else weight, weight * y
        by_level = [
            np.array([np.bincount(codes, column, m) for column in columns])
            for codes, m in zip(levels.T, sizes, strict=True)
        ]
        meetings, crossed = np.zeros((len(sizes),) * 2, dtype=int), shard.nesting.crossed
        for first, second, _, met in shard.nesting.pairs:
            meetings[first, second] = met.shape[1] * (first != second and second in crossed)
        return np.array([y / size, (y / size) ** 2, y == 0]) @ weight, meetings, *by_level

    sums, meetings, *by_level = shards.sum(work)
    counts, informative, totals = map(list, zip(*by_level, strict=True))
    mean, square, zeros = (sums / counts[0].sum()).tolist()
    return Census(counts, informative, totals, Marginal(mean, square - mean**2, zeros), meetings)
