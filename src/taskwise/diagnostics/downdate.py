"""Deviance explained without each level, harm and outlier tests, for any family and grouping."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..grouped.model import GroupedModel
from ..grouped.noise import noise_by_level
from ..grouped.replicates import cell_order, in_cells
from ..solvers.linearised.deletion import explained_without, harm, null_deviances
from ..solvers.linearised.outliers import compare_levels
from ..solvers.mixed.expansion import Expansion
from ..solvers.mixed.fit import evaluate
from ..solvers.mixed.row_posterior import RowPosterior, Solution
from ..solvers.mixed.rows import Shard
from ..solvers.mixed.table import Table
from ..tables.data import Data, RowSource
from ..tables.schema import Schema
from ..tables.tasks import task_folds
from .given import OTHER_ROWS

N_FOLDS = 5
# So many rows of each shard are fitted again and compared with the model, to this accuracy in η.
_CHECKED_ROWS, _AGREEMENT = 1_000, 0.02


class Downdate:
    """Rebuilds the fit from the rows, and leaves out the levels of the grouping at position g."""

    def __init__(self, model: GroupedModel, given: RowSource, g: int) -> None:
        if any(given.collect(partial(_has_new_levels, model.schema))):
            raise ValueError(OTHER_ROWS)
        self.shards = model.shards(given)
        self.fit, self.g = model.restore(self.shards.map(in_cells)), g
        self.n_effects = model.structure.designs[g].n_random_linear
        problem = self.fit.problem
        counts = problem.tables.sum(partial(_counts, g, problem.n_levels[g]))
        if not np.allclose(counts * model.reader.copies, model.level_counts[g], 1e-9, 0):
            raise ValueError(OTHER_ROWS)
        if self.is_constant:
            return  # which has a message of its own
        work = partial(_some_rows, Solution.of(self.fit))
        pieces = problem.tables.collect(work, self.fit.expansions)
        x, levels, mode = map(np.concatenate, zip(*pieces, strict=True))
        eta = model.predictor(x, levels, variances=0)
        error = np.abs(eta.mode - mode).max()
        if not error < _AGREEMENT or (not problem.is_gaussian and self.fit.shared.gain > 1):
            raise ValueError(OTHER_ROWS)

    @property
    def is_constant(self) -> bool:
        """Whether one rate fits every row."""
        return not null_deviances(self.fit, self.g).sum() > 1e-12 * self.fit.problem.mass

    def explained(self) -> tuple[float, np.ndarray]:
        return explained_without(self.fit, self.g)

    def tests(self, random_state: Any) -> dict[str, np.ndarray]:
        """Each level's harm, over folds within levels, and the p-values of its being alike."""
        folds = self.shards.map(partial(_folds, as_seed(random_state)))
        gain, se = harm(self.fit, self.g, folds, N_FOLDS)
        fit, problem = self.fit, self.fit.problem
        if problem.is_gaussian and not problem.noise.by_level:
            # Under pooled noise, a noisy level would seem to have odd effects.
            noise = noise_by_level(fit, problem.n_levels, insist=True)
            fit = evaluate(problem.with_noise(noise), fit.variances)
        tested = compare_levels(fit, self.g, self.n_effects)._asdict()
        return {"harm": gain, "harm_se": se, **tested}


def as_seed(random_state: Any) -> int:
    """Threads must not share a generator, so anything but a seed is turned into one."""
    if isinstance(random_state, int):
        return random_state
    return check_random_state(random_state).randint(2**31 - 1)


def _has_new_levels(schema: Schema, data: Data) -> bool:
    return bool((schema.levels(data.frame, warn=False) < 0).any())


def _counts(g: int, m: int, table: Table) -> np.ndarray:
    return np.bincount(table.rows.levels[:, g], table.rows.weight, m)


def _some_rows(solution: Solution, table: Table, expansion: Expansion) -> tuple[np.ndarray, ...]:
    at = slice(None, None, len(table.rows.y) // _CHECKED_ROWS + 1)
    return (
        table.rows.x[at],
        table.rows.levels[at],
        RowPosterior(solution, table, expansion).mode[at],
    )


def _folds(seed: int, shard: Shard) -> np.ndarray:
    """Within the finest grouping that has rows to share out.

    A level that was held out whole would have errors in common, which the standard error ignores.
    """
    sizes = np.array(shard.nesting.n_levels)
    finest = np.argmax(sizes * (sizes <= 0.75 * len(shard.rows.y)))
    return task_folds(shard.nesting.pairs[finest].code, N_FOLDS, seed)[cell_order(shard)]
