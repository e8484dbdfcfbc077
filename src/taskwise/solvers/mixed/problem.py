"""Rows, features and a family: all that a fit is a function of."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from operator import attrgetter
from typing import Literal, NamedTuple, Self

import numpy as np

from ..families import Family
from ..shards import Shards
from .grouping import Grouping, Root
from .process import Process
from .residual import Residual
from .rows import Shard
from .table import Features, Noise, Table

# Laplace's approximation, expectation propagation, or the first until it proves unsound.
Integration = Literal["laplace", "propagation", "auto"]

_CACHE_SIZE = 2**26  # floats; shared features up to this size are computed only once
# As a share of the noise. A variance of zero is solved as this, which changes no result.
_FLOOR = 1e-10
# Of the parameters of a process in time, whose correlation is lost where both are zero. The first
# must fall far where only the very closest times are correlated.
_LEAST_PROCESS = (1e-30, 1e-10)


class Shared(NamedTuple):
    """The shared features. Those of one block have one prior variance."""

    features: Features  # the first is the constant
    blocks: np.ndarray  # (p,)
    tuned: np.ndarray  # for each block, whether the evidence sets that variance


class Variances(NamedTuple):
    shared: np.ndarray  # one for each block of shared features
    random: tuple[np.ndarray, ...]  # G for each grouping
    dispersion: float = 1.0
    shape: tuple[float, ...] = ()  # the family's other parameters
    process: tuple[float, ...] = ()  # the two of a process in time
    noise: tuple[float, ...] = ()  # the slopes of the log noise variance in its columns


class Problem:
    """With ``restricted``, θ is integrated out of the evidence that sets the variances, as in
    REML. Without it, the variances are those of maximum likelihood.
    """

    def __init__(
        self,
        shards: Shards[Shard],
        shared: Shared,
        groupings: Sequence[Grouping],
        family: Family,
        *,
        restricted: bool = True,
        integration: Integration = "laplace",
        noise: Noise = Noise(),  # noqa: B008
        residual: Residual = Residual(),  # noqa: B008
    ) -> None:
        self.shards, self.shared, self.groupings = shards, shared, tuple(groupings)
        self.family, self.restricted, self.noise = family, restricted, noise
        self.is_gaussian, self.residual = family.is_gaussian, residual
        # Whether the rows' cross-products stay the same as the variances change.
        self._has_moments = family.is_gaussian and residual.is_plain
        self.integration: Integration = "laplace" if family.is_gaussian else integration
        totals, n_levels, crossed = zip(*shards.collect(_totals), strict=True)
        n_rows, self.mass, self.total, self.size = np.array(totals).sum(axis=0).tolist()
        self.n_rows, self.n_levels = int(n_rows), tuple(map(max, zip(*n_levels, strict=True)))
        self.crossed = crossed[0]  # the groupings that cross the chain; if any, there is one shard
        keep = n_rows * len(shared.blocks) <= _CACHE_SIZE
        make = partial(_table, shared.features, self.groupings, keep, noise, residual.process)
        self.tables = shards.map(partial(_prepared, self._has_moments, make))
        if self.crossed and residual.process:  # whose series must lie in the chain
            self.crossed = self.tables.collect(attrgetter("nesting.crossed"))[0]

    def reweighted(self, weights: Shards[np.ndarray]) -> Self:
        """The same features, on rows of other frequencies: a fold, or a deletion."""
        problem = self._with_tables(Table.reweighted, weights)
        problem.shards = self.shards.map(_with_weight, weights, keep=False)
        _, problem.mass, problem.total, problem.size = problem.shards.sum(_row_sums).tolist()
        return problem

    def with_noise(self, noise: Noise) -> Self:
        if noise is self.noise or (noise.is_unit and self.noise.is_unit):
            return self
        problem = self._with_tables(partial(Table.reweighted, noise=noise))
        problem.noise = noise
        return problem

    def at(self, variances: Variances) -> Self:
        """With the process and the noise by column of these variances."""
        problem = self
        if columns := self.residual.noise_columns:
            by_column = tuple(zip(columns, variances.noise, strict=True))
            problem = problem.with_noise(self.noise._replace(by_column=by_column))
        if self.residual.process:
            change = partial(Table.with_process, parameters=variances.process)
            problem = problem._with_tables(change)  # noqa: SLF001
        return problem

    def with_groupings(self, groupings: Sequence[Grouping]) -> Self:
        """The same shared features, beside other features of the groupings."""
        problem = self._with_tables(partial(Table.with_groupings, groupings=groupings))
        problem.groupings = tuple(groupings)
        return problem

    def with_shared(self, shared: Shared, columns: np.ndarray) -> Self:
        """Only these ``columns`` of the shared features."""
        problem = self._with_tables(
            partial(Table.with_shared, shared=shared.features, columns=columns)
        )
        problem.shared = shared
        return problem

    def with_priors(self, shared: Shared, groupings: Sequence[Grouping]) -> Self:
        """The same features, whose variances are tied together in another way."""
        problem = copy(self)
        problem.shared, problem.groupings = shared, tuple(groupings)
        return problem

    def unrestricted(self) -> Self:
        """The same features and rows, under maximum likelihood."""
        problem = copy(self)
        problem.restricted = False
        return problem

    def integrated_by(self, integration: Integration) -> Self:
        problem = copy(self)
        problem.integration = integration
        return problem

    @property
    def slices(self) -> list[slice]:
        """Where each grouping's parameters lie among all. A process's follow, and the family's."""
        result = [slice(0)]
        for grouping in self.groupings:
            result.append(slice(start := result[-1].stop, start + grouping.member.shape[1]))
        return result[1:]

    @property
    def is_iterative(self) -> bool:
        """Whether the crossed effects are too many to factorise, so the evidence is an estimate."""
        return bool(self.crossed) and any(self.tables.collect(attrgetter("layout.iterated")))

    @property
    def least(self) -> np.ndarray:
        """The bounds of the parameters after the groupings', for a Gaussian y of unit variance.

        Noise by column is measured on the log scale, its constant too, and so has none.
        """
        own = (max(1e-8, 1e-14 * self.mass),) if self.is_gaussian else self.family.least
        if columns := self.residual.noise_columns:
            own = (-np.inf,) * (len(columns) + 1)
        return np.array(_LEAST_PROCESS[: self.residual.n_process] + tuple(own))

    def parameters(self, variances: Variances) -> np.ndarray:
        random = [
            each.parameters(G) for each, G in zip(self.groupings, variances.random, strict=True)
        ]
        own = [*(variances.shape or self.family.shape)]
        own += [variances.dispersion] * self.family.has_dispersion
        if self.residual.noise_columns:
            own = [*variances.noise, np.log(variances.dispersion)]
        return np.concatenate([*random, variances.process, own])

    def variances(self, shared: np.ndarray, parameters: np.ndarray) -> Variances:
        each, n_shape = zip(self.groupings, self.slices, strict=True), len(self.family.shape)
        random = tuple(g.covariance(parameters[at]) for g, at in each)
        rest, n_process = parameters[self.slices[-1].stop :].tolist(), self.residual.n_process
        process, own = tuple(rest[:n_process]), rest[n_process:]
        if self.residual.noise_columns:
            return Variances(shared, random, float(np.exp(own[-1])), (), process, tuple(own[:-1]))
        dispersion = own[-1] if self.family.has_dispersion else 1.0
        return Variances(shared, random, dispersion, tuple(own[:n_shape]), process)

    def family_at(self, variances: Variances) -> Family:
        return self.family.with_parameters(variances.dispersion, variances.shape)

    def roots(self, variances: Variances) -> list[Root]:
        noise = variances.dispersion * self.mass / self.size if self.is_gaussian else 1.0
        noise += sum(variances.process)
        random = zip(variances.random, self.groupings, strict=True)
        return [Root.of(G, _FLOOR * noise, grouping.n_correlated) for G, grouping in random]

    def _with_tables(self, change: Callable[..., Table], *others: Shards) -> Self:
        problem = copy(self)
        problem.tables = self.tables.map(partial(_prepared, self._has_moments, change), *others)
        return problem


def _totals(shard: Shard) -> tuple[np.ndarray, list[int], tuple[int, ...]]:
    rows = shard.rows
    sums = [len(rows.y), rows.weight.sum(), rows.weight @ rows.y, rows.weight @ rows.size]
    return np.array(sums), [int(labels[-1]) + 1 for labels in shard.labels], shard.nesting.crossed


def _row_sums(shard: Shard) -> np.ndarray:
    return _totals(shard)[0]


def _with_weight(shard: Shard, weight: np.ndarray) -> Shard:
    return shard._replace(rows=shard.rows._replace(weight=weight))


def _table(
    shared: Features,
    groupings: Sequence[Grouping],
    keep: bool,
    noise: Noise,
    process: Process | None,
    shard: Shard,
) -> Table:
    table = Table(shared, groupings, keep, shard, process)
    return table if noise.is_unit else table.reweighted(noise=noise)


def _prepared(has_moments: bool, make: Callable[..., Table], *arguments: object) -> Table:
    table = make(*arguments)
    if has_moments:
        _ = table.moments  # now, so that they travel with the table between Dask's workers
    return table
