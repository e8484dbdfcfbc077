"""Tuning the variances of one structure, starting from those of another."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..solvers.families import Family
from ..solvers.mixed.fit import Fit
from ..solvers.mixed.optimizer import Tuned, optimize
from ..solvers.mixed.problem import Integration, Problem, Variances
from ..solvers.mixed.residual import Residual
from ..solvers.mixed.rows import Shard
from ..solvers.mixed.table import Noise
from ..solvers.shards import Shards
from .census import Census
from .terms import Design, Part, Structure

# On the link's scale or for a standardised target, so the intercept is as good as unpenalised.
_INTERCEPT_VARIANCE = 1e4
# In log evidence: while terms are being compared, and for the model that is kept.
ROUGH_TOL, TOL = 0.5, 0.05


class State(NamedTuple):
    structure: Structure
    tuned: Tuned
    noise_power: float = 1.0  # to which any factors of noise by level were raised

    @property
    def fit(self) -> Fit:
        return self.tuned.fit

    @property
    def n_variances(self) -> int:
        """How many were tuned to a value that matters."""
        designs, dofs = self.structure.designs, [self.fit.shared.dof, *self.tuned.gradient.dof]
        blocks = [designs[0].shared_blocks, *(design.task_blocks for design in designs)]
        return int(sum(np.sum(dof > 0.1) for dof in map(np.bincount, blocks, dofs)))

    def as_start(self) -> "State":
        """Without its features and effects, and so good only to start a fit to other rows."""
        problem = copy(self.fit.problem)
        problem.tables = Shards([])
        fit = replace(self.fit, problem=problem, expansions=Shards([]))
        return self._replace(tuned=self.tuned._replace(fit=fit))


class Search(NamedTuple):
    """Some rows, and how any structure is to be fitted to them."""

    shards: Shards[Shard]
    family: Family
    integration: Integration
    census: Census  # of all rows, where these are a sample
    max_iter: int
    advance: Callable[[], None]
    residual: Residual = Residual()

    def __call__(
        self,
        structure: Structure,
        before: State | None,
        tol: float = ROUGH_TOL,
        noise: Noise | None = None,
    ) -> State:
        """The ``noise`` is by default that of the state ``before``."""
        is_same = before and structure is before.structure and noise is None
        is_same = is_same and before and before.fit.problem.residual == self.residual
        if before and is_same and before.tuned.promise < tol:
            return before
        problem = self.problem(structure, before, noise)
        tuned = self.tune(problem, *self.start(problem, structure, before), tol)
        return (
            before._replace(structure=structure, tuned=tuned) if before else State(structure, tuned)
        )

    def without_process(self) -> "Search":
        return self._replace(residual=self.residual._replace(process=None))

    def tune(
        self, problem: Problem, variances: Variances, mean: np.ndarray | None, tol: float
    ) -> Tuned:
        hold, limit = self.census.held(problem), self.max_iter
        return optimize(
            problem, variances, mean, tol=tol, max_iter=limit, hold=hold, advance=self.advance
        )

    def problem(
        self, structure: Structure, before: State | None, noise: Noise | None = None
    ) -> Problem:
        """Whatever features it has in common with the state ``before`` are not computed again."""
        afresh = partial(structure.problem, self.shards, self.family, residual=self.residual)
        if before is None:
            self.census.require_room(structure.widths)
            return afresh(self.integration, noise or Noise())
        old, noise = before.fit.problem, noise or before.fit.problem.noise
        parts = (each.designs[0].shared_parts for each in (before.structure, structure))
        columns, shared = _common_features(*parts)[0], structure.shared()
        is_other = old.shards is not self.shards or old.residual != self.residual
        if is_other or len(columns) < len(shared.blocks):
            return afresh(old.integration, noise)
        if len(columns) < len(old.shared.blocks):
            old = old.with_shared(shared, np.array(columns))
        if not structure.has_effects_of(before.structure):
            old = old.with_groupings(structure.groupings())
        return old.with_priors(shared, structure.groupings()).with_noise(noise)

    def start(
        self, problem: Problem, structure: Structure, before: State | None
    ) -> tuple[Variances, np.ndarray | None]:
        """The variances and θ, carried over from the same parts of the state ``before``."""
        parts = structure.designs[0].shared_parts
        start = self.census.start(problem, np.r_[_INTERCEPT_VARIANCE, [0.1] * (len(parts) - 1)])
        if before is None:
            return start, None
        old, fit = before.structure.designs[0].shared_parts, before.fit
        known = dict(zip((part.name for part in old), fit.variances.shared, strict=True))
        shared = [known.get(part.name, v) for part, v in zip(parts, start.shared, strict=True)]
        mean, (source, target) = np.zeros(len(problem.shared.blocks)), _common_features(old, parts)
        mean[target] = fit.mean[source]
        each = zip(before.structure.designs, structure.designs, fit.variances.random, strict=True)
        random = [carried_covariance(*arguments) for arguments in each]
        carried = fit.variances._replace(shared=np.array(shared), random=tuple(random))
        if len(carried.process) != len(start.process):  # the two differ in having a process
            carried = carried._replace(process=start.process, dispersion=start.dispersion)
        return carried, mean


def carried_covariance(old: Design, new: Design, covariance: np.ndarray) -> np.ndarray:
    """G for the ``new`` task parts: that of the same ``old`` ones, and zero for the rest."""
    source, target = _common_features(old.task_parts, new.task_parts)
    result = np.zeros((len(new.task_blocks),) * 2)
    result[np.ix_(target, target)] = covariance[np.ix_(source, source)]
    return result


def _common_features(old: Sequence[Part], new: Sequence[Part]) -> tuple[list[int], list[int]]:
    """The positions in each of the features that both have."""
    first, second = ([(p.name, j) for p in parts for j in range(p.width)] for parts in (old, new))
    place = {key: at for at, key in enumerate(first)}
    target = [at for at, key in enumerate(second) if key in place]
    return [place[second[at]] for at in target], target
