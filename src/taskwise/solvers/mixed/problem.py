"""A model's features on the rows of each shard, and the sums over rows that a fit needs."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..families import Likelihood
from ..shards import Shards
from ..threads import stop_if_cancelled
from . import kernels
from .grouping import Grouping, Root
from .layout import MAX_CROSSED, Layout
from .rows import Shard

_CHUNK_ROWS = 4096
_CACHE_SIZE = 2**26  # floats; shared features up to this size are computed only once
# As a share of the noise. A variance of zero is solved as this, which changes no result.
_FLOOR = 1e-10


class Shared(NamedTuple):
    """The shared features. Those of one block have one prior variance."""

    features: Callable[[np.ndarray], np.ndarray]  # rows of x to (n, p); the first is the constant
    blocks: np.ndarray  # (p,)
    tuned: np.ndarray  # for each block, whether the evidence sets that variance


class Variances(NamedTuple):
    shared: np.ndarray  # one for each block of shared features
    random: tuple[np.ndarray, ...]  # G for each grouping
    dispersion: float = 1.0


class Moments(NamedTuple):
    """A shard's cross-products, which are all that the Gaussian family needs of its rows."""

    grams: list[np.ndarray]  # Zᵀ W Z, by pair
    cross: np.ndarray  # Zᵀ W [Φ y], (N, p + 1)
    square: np.ndarray  # [Φ y]ᵀ W [Φ y]
    log_precision: float  # summed over rows


class Table:
    """One shard's features. Effects are (N, k) arrays in the order of ``layout``."""

    def __init__(
        self, shared: Shared, groupings: Sequence[Grouping], keep: bool, shard: Shard
    ) -> None:
        self.shared, self.rows, self.labels = shared, shard.rows, shard.labels
        self.pairs, self.mass = shard.nesting.pairs, float(shard.rows.weight.sum())
        crossed = sum(shard.nesting.n_levels[g] * groupings[g].width for g in shard.nesting.crossed)
        if crossed > MAX_CROSSED:
            raise ValueError(
                f"The groupings that cross the largest one have {crossed:,} effects (levels times "
                f"terms), and the limit is {MAX_CROSSED:,}. Drop slopes or merge rare levels."
            )
        self.layout = Layout(shard.nesting, [grouping.width for grouping in groupings])
        self.random = [np.ascontiguousarray(each.features(self.rows.x)) for each in groupings]
        self._kept: list[tuple[slice, np.ndarray]] = []
        self._kept = list(self.chunks()) if keep else []
        self._constants: dict[Likelihood, float] = {}

    def reweighted(self, weight: np.ndarray) -> "Table":
        """The same features, on rows of other frequencies."""
        table = copy(self)
        vars(table).pop("moments", None)
        vars(table).update(rows=self.rows._replace(weight=weight), mass=weight.sum(), _constants={})
        return table

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The shared features Φ, some rows at a time."""
        yield from self._kept
        for start in range(0, 0 if self._kept else len(self.rows.y), _CHUNK_ROWS):
            stop_if_cancelled()
            at = slice(start, start + _CHUNK_ROWS)
            yield at, np.ascontiguousarray(self.shared.features(self.rows.x[at]))

    def grams(self, precision: np.ndarray) -> list[np.ndarray]:
        """Zᵀ W Z for each pair."""
        result = [np.zeros(positions.shape) for positions in self.layout.positions]
        for (first, second, code, _), blocks in zip(self.pairs, result, strict=True):
            kernels.add_products(code, precision, self.random[first], self.random[second], blocks)
        return result

    def gather(
        self,
        weight: np.ndarray,
        columns: np.ndarray,
        at: slice = slice(None),
        total: np.ndarray | None = None,
    ) -> np.ndarray:
        """Zᵀ diag(weight) columns over the rows ``at``, added to any ``total``."""
        total = np.zeros((self.layout.size, columns.shape[1])) if total is None else total
        for g, blocks in enumerate(self.layout.split(total)):
            kernels.add_products(
                self.pairs[g].code[at], weight, self.random[g][at], columns, blocks
            )
        return total

    def spread(self, effects: np.ndarray) -> np.ndarray:
        """Z @ effects."""
        total = np.zeros((len(self.rows.y), effects.shape[1]))
        for g, blocks in enumerate(self.layout.split(effects)):
            kernels.add_effects(self.pairs[g].code, self.random[g], blocks, total)
        return total

    def forms(self, covariances: Sequence[np.ndarray]) -> np.ndarray:
        """The variance of each row's z·u, given the covariance of u by pair."""
        total = np.zeros(len(self.rows.y))
        for (first, second, code, _), blocks in zip(self.pairs, covariances, strict=True):
            both = blocks if first == second else 2 * blocks
            kernels.add_forms(code, self.random[first], self.random[second], both, total)
        return total

    def transform(self, matrices: Sequence[np.ndarray], effects: np.ndarray) -> np.ndarray:
        """Multiply each level's effects by its grouping's matrix."""
        if len(matrices) == 1 and matrices[0].size == 1:
            return effects * matrices[0][0, 0]
        if self.layout.owners is not None:
            return effects * np.concatenate(matrices).take(self.layout.owners, axis=0)
        result = np.zeros(effects.shape)
        split = self.layout.split
        for matrix, blocks, target in zip(matrices, split(effects), split(result), strict=True):
            kernels.multiply(matrix, blocks, target)
        return result

    def constant(self, likelihood: Likelihood) -> float:
        """The part of the rows' log density that is free of η."""
        known = self._constants
        if likelihood not in known:
            terms = likelihood.constant(self.rows.y, self.rows.size)
            self._constants = known = {likelihood: float(self.rows.weight @ terms)}
        return known[likelihood]

    @cached_property
    def moments(self) -> Moments:
        rows, p = self.rows, len(self.shared.blocks)
        precision = rows.weight * rows.size
        cross, square = np.zeros((self.layout.size, p)), np.zeros((p + 1, p + 1))
        is_even = bool((precision == 1).all())
        for at, features in self.chunks():
            root = np.sqrt(precision[at])
            weighted = features if is_even else features * root[:, None]
            self.gather(root, weighted, at, cross)
            square[:p, :p] += weighted.T @ weighted
            square[p, :p] += (root * rows.y[at]) @ weighted
        square[:p, p], square[p, p] = square[p, :p], precision @ rows.y**2
        cross = np.hstack([cross, self.gather(precision, rows.y[:, None])])
        return Moments(self.grams(precision), cross, square, float(rows.weight @ np.log(rows.size)))


class Problem:
    """Rows, features and a family: all that a fit is a function of.

    With ``restricted``, θ is integrated out of the evidence that sets the variances, as in REML.
    Without it, the variances are those of maximum likelihood.
    """

    def __init__(
        self,
        shards: Shards[Shard],
        shared: Shared,
        groupings: Sequence[Grouping],
        likelihood: Likelihood,
        *,
        restricted: bool = True,
    ) -> None:
        self.shards, self.shared, self.groupings = shards, shared, tuple(groupings)
        self.likelihood, self.restricted = likelihood, restricted
        self.is_gaussian = likelihood.link == "identity"
        totals, n_levels, crossed = zip(*shards.collect(_totals), strict=True)
        n_rows, self.mass, self.total, self.size = np.array(totals).sum(axis=0).tolist()
        self.n_rows, self.n_levels = int(n_rows), tuple(map(max, zip(*n_levels, strict=True)))
        self.crossed = crossed[0]  # the groupings in the dense square; there is one shard if any
        keep = n_rows * len(shared.blocks) <= _CACHE_SIZE
        self.tables = shards.map(partial(_table, shared, self.groupings, keep, self.is_gaussian))
        ends = np.cumsum([each.member.shape[1] for each in groupings]).tolist()
        # Where each grouping's parameters lie among all; the dispersion, if any, comes last.
        self.slices = [slice(*limits) for limits in zip([0, *ends], ends, strict=False)]

    def reweighted(self, weights: Shards[np.ndarray]) -> "Problem":
        """The same features, on rows of other frequencies: a fold, or a deletion."""
        problem = copy(self)
        problem.tables = self.tables.map(partial(_reweighted, self.is_gaussian), weights)
        problem.shards = self.shards.map(_with_weight, weights, keep=False)
        _, problem.mass, problem.total, problem.size = problem.shards.sum(_row_sums).tolist()
        return problem

    def unrestricted(self) -> "Problem":
        """The same features and rows, under maximum likelihood."""
        problem = copy(self)
        problem.restricted = False
        return problem

    @property
    def least_dispersion(self) -> float:
        """Below this the dispersion is lost in rounding, for a Gaussian y of unit variance."""
        return max(1e-10, 1e-14 * self.mass) if self.is_gaussian else 1e-7

    def parameters(self, variances: Variances) -> np.ndarray:
        random = [
            each.parameters(G) for each, G in zip(self.groupings, variances.random, strict=True)
        ]
        return np.concatenate([*random, [variances.dispersion] * self.likelihood.has_dispersion])

    def variances(self, shared: np.ndarray, parameters: np.ndarray) -> Variances:
        random = zip(self.groupings, self.slices, strict=True)
        dispersion = float(parameters[-1]) if self.likelihood.has_dispersion else 1.0
        return Variances(
            shared, tuple(g.covariance(parameters[at]) for g, at in random), dispersion
        )

    def roots(self, variances: Variances) -> list[Root]:
        noise = variances.dispersion * self.mass / self.size if self.is_gaussian else 1.0
        random = zip(self.groupings, variances.random, strict=True)
        return [grouping.root(covariance, _FLOOR * noise) for grouping, covariance in random]


def _totals(shard: Shard) -> tuple[np.ndarray, list[int], tuple[int, ...]]:
    rows = shard.rows
    sums = [len(rows.y), rows.weight.sum(), rows.weight @ rows.y, rows.weight @ rows.size]
    return np.array(sums), [int(labels[-1]) + 1 for labels in shard.labels], shard.nesting.crossed


def _row_sums(shard: Shard) -> np.ndarray:
    return _totals(shard)[0]


def _with_weight(shard: Shard, weight: np.ndarray) -> Shard:
    return shard._replace(rows=shard.rows._replace(weight=weight))


def _reweighted(is_gaussian: bool, table: Table, weight: np.ndarray) -> Table:
    table = table.reweighted(weight)
    if is_gaussian:
        _ = table.moments
    return table


def _table(
    shared: Shared, groupings: Sequence[Grouping], keep: bool, is_gaussian: bool, shard: Shard
) -> Table:
    table = Table(shared, groupings, keep, shard)
    if is_gaussian:
        _ = table.moments  # now, so that they travel with the table between Dask's workers
    return table
