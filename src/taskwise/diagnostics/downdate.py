"""Deviance explained without each level, harm and outlier tests, for any family and grouping."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..grouped.candidates import moves_within, slope_parts
from ..grouped.model import GroupedModel
from ..grouped.noise import noise_by_level
from ..grouped.replicates import cell_order, in_cells
from ..grouped.search import carried_covariance
from ..grouped.terms import MAX_SLOPES
from ..solvers.linearised.deletion import explained_without, harm, null_deviances
from ..solvers.linearised.outliers import compare_levels
from ..solvers.mixed.expansion import Expansion
from ..solvers.mixed.fit import Fit, evaluate
from ..solvers.mixed.optimizer import optimize
from ..solvers.mixed.row_posterior import RowPosterior, Solution
from ..solvers.mixed.rows import Shard
from ..solvers.mixed.table import Table
from ..tables.data import Data, RowSource
from ..tables.schema import Schema
from ..tables.tasks import task_folds
from .budget import is_costly, most_influential
from .given import OTHER_ROWS
from .independent_rows import with_independent_rows

N_FOLDS = 5
_NOTABLE = 0.01  # a p-value
# So many rows of each shard are fitted again and compared with the model, to this accuracy in η.
_CHECKED_ROWS, _AGREEMENT = 1_000, 0.02


class Downdate:
    """Rebuilds the fit from the rows, and leaves out the levels of the grouping at position g."""

    def __init__(
        self, model: GroupedModel, given: RowSource, g: int, *, thorough: bool = True
    ) -> None:
        if any(given.collect(partial(_has_new_levels, model.schema))):
            raise ValueError(OTHER_ROWS)
        self.shards = model.shards(given)
        self.fit, self.g = model.restore(self.shards.map(in_cells)), g
        self.model = model
        problem = self.fit.problem
        counts = problem.tables.sum(partial(_counts, g, problem.n_levels[g]))
        if not np.allclose(counts * model.reader.copies, model.level_counts[g], 1e-9, 0):
            raise ValueError(OTHER_ROWS)
        self.only = None  # or a mask of the levels that are left out
        if not thorough and problem.crossed and any(self.shards.collect(_is_costly)):
            self.only = most_influential(model, g, counts)
        if self.is_constant:
            return  # which has a message of its own
        work = partial(_some_rows, Solution.of(self.fit))
        pieces = problem.tables.collect(work, self.fit.expansions)
        x, levels, mode = map(np.concatenate, zip(*pieces, strict=True))
        eta = model.predictor(x, levels, variances=0)
        errors = np.abs(eta.mode - mode)
        if model.family.is_log_concave:
            is_same = errors.max() < _AGREEMENT and (
                problem.is_gaussian or self.fit.shared.gain <= 1
            )
        else:  # a few effects may settle at another mode, and all may stay put for another target
            is_same = np.quantile(errors, 0.9) < _AGREEMENT and self._has_raw_means()
        if not is_same:
            raise ValueError(OTHER_ROWS)
        if model.states is not None:
            self.model = with_independent_rows(model, problem.shards)
            self.fit = self.model.restore(problem.shards)

    def _has_raw_means(self) -> bool:
        model, problem, g = self.model, self.fit.problem, self.g
        if (averages := model.averages[g]) is None:
            return True
        totals, sizes = problem.tables.sum(partial(_totals, g, problem.n_levels[g]))
        errors = np.abs(model.target.restore(totals / sizes) - averages.raw)
        return not (errors > 1e-6 * (np.abs(averages.raw) + model.target.scale)).any()

    @property
    def is_constant(self) -> bool:
        """Whether one rate fits every row."""
        return not null_deviances(self.fit, self.g).sum() > 1e-12 * self.fit.problem.mass

    def explained(self) -> tuple[float, np.ndarray]:
        explained, without = explained_without(self.fit, self.g, self.only)
        return explained, self._masked(without)

    def _masked(self, values: np.ndarray) -> np.ndarray:
        return values if self.only is None else np.where(self.only, values, np.nan)

    def tests(self, random_state: Any) -> dict[str, np.ndarray]:
        """Each level's harm, over folds within levels, and the p-values of its being alike."""
        folds = self.shards.map(partial(_folds, as_seed(random_state)))
        gain, se = harm(self.fit, self.g, folds, N_FOLDS, self.only)
        fit, n_effects = self._for_tests()
        if fit.problem.is_gaussian and not fit.problem.noise.by_level:
            # Under pooled noise, a noisy level would seem to have odd effects.
            noise = noise_by_level(fit, fit.problem.n_levels, insist=True)
            fit = evaluate(fit.problem.with_noise(noise), fit.variances)
        p_effects, p_noise, p_value = compare_levels(fit, self.g, n_effects, self.only)
        found = {"harm": gain, "harm_se": se, "p_effects": p_effects}
        # Every level's noise is tested, and may flag it whatever its effects are.
        p_value = np.where(p_value < _NOTABLE, p_value, self._masked(p_value))
        masked = {name: self._masked(values) for name, values in found.items()}
        return masked | {"p_noise": p_noise, "p_value": p_value}

    def _for_tests(self) -> tuple[Fit, int]:
        """The fit that judges the levels, and how many of its effects are the level and slopes.

        It has each slope that could vary. One that differs in a level or two is of no use to the
        model, so it was not chosen, but it is just what the tests look for.
        """
        model, fit, problem, g = self.model, self.fit, self.fit.problem, self.g
        design = model.structure.designs[g]
        if model.is_flat:
            return fit, design.n_random_linear
        usable = (
            problem.tables.sum(partial(_moves_within, g))[: len(model.schema.encoding.terms)] > 0
        )
        usable[[at for part in design.random_slopes for at in part.terms]] = False
        wider = design.with_parts(
            slope_parts(model.schema.encoding.terms, usable, model.roles.varying)
        )
        if wider.n_random_linear > 1 + MAX_SLOPES or g in problem.crossed:
            wider = design
        structure, random = model.structure.with_design(g, wider), list(fit.variances.random)
        random[g] = carried_covariance(design, wider, random[g])
        start, shards = fit.variances._replace(random=tuple(random)), problem.shards
        if problem.is_gaussian:
            # Taking the shared curves out of y once makes every later refit small.
            curved = fit.mean * (np.arange(len(fit.mean)) >= model.design.n_linear)
            shards = shards.map(partial(_less_shared, curved), problem.tables)
            linear = replace(structure.designs[0], trends=None, curves=(), kernel=None)
            structure, start = (
                structure.with_design(0, linear),
                start._replace(shared=start.shared[:2]),
            )
        problem = structure.problem(
            shards, problem.family, problem.integration, problem.noise, problem.residual
        )
        mean = fit.mean[: len(problem.shared.blocks)]
        return optimize(problem, start, mean, tol=0.1, max_iter=20).fit, wider.n_random_linear


def as_seed(random_state: Any) -> int:
    """Threads must not share a generator, so anything but a seed is turned into one."""
    if isinstance(random_state, int):
        return random_state
    return check_random_state(random_state).randint(2**31 - 1)


def _is_costly(shard: Shard) -> bool:
    return is_costly(shard.rows.levels)


def _has_new_levels(schema: Schema, data: Data) -> bool:
    return bool((schema.levels(data.frame, warn=False) < 0).any())


def _moves_within(g: int, table: Table) -> np.ndarray:
    return moves_within(table.x, table.pairs[g].code).astype(int)


def _less_shared(mean: np.ndarray, shard: Shard, table: Table) -> Shard:
    return shard._replace(rows=shard.rows._replace(y=shard.rows.y - table.shared_part(mean)))


def _counts(g: int, m: int, table: Table) -> np.ndarray:
    return np.bincount(table.rows.levels[:, g], table.rows.weight, m)


def _totals(g: int, m: int, table: Table) -> np.ndarray:
    _, levels, y, weight, size = table.rows
    return np.array([np.bincount(levels[:, g], weight * each, m) for each in (y, size)])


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
