"""A design for each grouping, as the solver's features. The first holds the shared parts too."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...solvers.families import Likelihood
from ...solvers.mixed.grouping import Grouping
from ...solvers.mixed.problem import Problem, Shared, Variances
from ...solvers.mixed.rows import Shard
from ...solvers.shards import Shards
from ..design import Design, Part

NO_TERMS = Part("linear", "linear", np.array([], dtype=int))
# An unstructured covariance of more effects than this has too many entries to estimate.
MAX_CORRELATED = 24


class Structure(NamedTuple):
    designs: tuple[Design, ...]
    correlated: tuple[bool, ...]  # whether a grouping's level and slopes may be
    restricted: bool  # whether the variances allow for θ being fitted, as in REML

    def problem(
        self, shards: Shards[Shard], likelihood: Likelihood, *, flat: bool = False
    ) -> Problem:
        """With ``flat`` the linear part is unpenalised, and each of its terms has its own prior."""
        design = self.designs[0]
        blocks = np.arange(design.n_linear) if flat else design.shared_blocks
        tuned = np.zeros(len(blocks), bool) if flat else np.arange(len(design.shared_parts)) > 0
        groupings = [
            Grouping(each.task_features, each.task_blocks, each.n_random_linear if is_full else 0)
            for each, is_full in zip(self.designs, self.correlated, strict=True)
        ]
        shared = Shared(design.shared_features, blocks, tuned)
        return Problem(shards, shared, groupings, likelihood, restricted=self.restricted)

    def with_design(self, g: int, design: Design) -> "Structure":
        return self._replace(designs=(*self.designs[:g], design, *self.designs[g + 1 :]))


class Census(NamedTuple):
    """What the rows say before any fit."""

    counts: list[np.ndarray]  # for each grouping, each level's observations
    informative: list[np.ndarray]  # and its rows, or its trials
    totals: list[np.ndarray]  # and its sum of y
    spread: float  # a first guess at the dispersion

    def held(self, problem: Problem) -> np.ndarray:
        """The parameters of groupings whose effects cannot be told from the intercept or noise."""
        hold = np.zeros(problem.slices[-1].stop + problem.likelihood.has_dispersion, dtype=bool)
        # Counts have no noise of their own to estimate, so each row's own level adds to it.
        is_count = problem.likelihood.link == "log" and problem.likelihood.is_discrete
        for at, rows in zip(problem.slices, self.informative, strict=True):
            hold[at] = np.count_nonzero(rows) == 1 or (rows.max() <= 1 and not is_count)
        return hold

    def start(self, problem: Problem, shared: np.ndarray) -> Variances:
        unit = self.spread if problem.likelihood.has_dispersion else 1.0
        unit = max(unit, 0.5) if problem.likelihood.is_discrete else unit
        held, random = self.held(problem), []
        for grouping, at in zip(problem.groupings, problem.slices, strict=True):
            variances = np.where(np.arange(grouping.width) == 0, 0.4, 0.03)
            random.append(np.diag(variances * unit * ~held[at.start]))
        return Variances(shared, tuple(random), self.spread)


def take_census(shards: Shards[Shard], likelihood: Likelihood, sizes: Sequence[int]) -> Census:
    def work(shard: Shard) -> tuple[np.ndarray, ...]:
        _, levels, y, weight, size = shard.rows
        columns = weight, weight * size if likelihood.link == "logit" else weight, weight * y
        by_level = [
            np.array([np.bincount(codes, column, m) for column in columns])
            for codes, m in zip(levels.T, sizes, strict=True)
        ]
        return np.array([weight @ (y / size), weight @ (y / size) ** 2]), *by_level

    (total, squares), *by_level = shards.sum(work)
    counts, informative, totals = map(list, zip(*by_level, strict=True))
    spread = 0.5
    if likelihood.link == "log" and likelihood.has_dispersion:
        spread = float(np.clip((squares * counts[0].sum() / total**2 - 1) / 2, 1e-6, 0.5))
    return Census(counts, informative, totals, spread if likelihood.has_dispersion else 1.0)
