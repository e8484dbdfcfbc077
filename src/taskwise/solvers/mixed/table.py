"""A model's features on one shard, and the products with them that a fit needs."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..families import Family
from ..families.family import Constant
from ..threads import stop_if_cancelled
from .effect_matrix import EffectMatrix
from .grouping import Grouping
from .process import Prior, Process, Series
from .rows import Shard

Features = Callable[[np.ndarray], np.ndarray]  # rows of x to (n, width)

_CHUNK_ROWS = 4096
_LOG_RANGE = 50.0  # keeps a factor finite, for a row far outside the training range


class Noise(NamedTuple):
    """Factors on the rows' variance, by which their precisions are divided.

    Outside the Gaussian family that is a quasi-likelihood, with the factor as its overdispersion.
    """

    # For some groupings, by position: each level's factor, and last that of a level not seen.
    by_level: tuple[tuple[int, np.ndarray], ...] = ()
    overall: float = 1.0
    # For some columns of x, by position: the slope of the factor's logarithm.
    by_column: tuple[tuple[int, float], ...] = ()

    def of(self, levels: np.ndarray, x: np.ndarray) -> np.ndarray:
        result = self.overall * self.of_columns(x)
        for g, factors in self.by_level:
            result *= factors[levels[:, g]]
        return result

    def of_columns(self, x: np.ndarray) -> np.ndarray:
        if not self.by_column:
            return np.ones(len(x))
        columns, slopes = map(list, zip(*self.by_column, strict=True))
        return np.exp(np.clip(x[:, columns] @ slopes, -_LOG_RANGE, _LOG_RANGE))

    @property
    def is_unit(self) -> bool:
        return not self.by_level and not self.by_column and self.overall == 1


class Moments(NamedTuple):
    """A shard's cross-products, which are all that the Gaussian family needs of its rows."""

    grams: list[np.ndarray]  # Zᵀ W Z, by pair
    cross: np.ndarray  # Zᵀ W [Φ y], (N, p + 1)
    square: np.ndarray  # [Φ y]ᵀ W [Φ y]
    log_precision: float  # summed over rows


class Table:
    """Methods take and give one value for each row. ``x``, ``z`` and ``chunks`` have one for each
    cell.
    """

    def __init__(
        self,
        shared: Features,
        groupings: Sequence[Grouping],
        keep: bool,
        shard: Shard,
        process: Process | None = None,
    ) -> None:
        self.shared, self.rows, self.labels = shared, shard.rows, shard.labels
        self.nesting, self.pairs, self.cells = shard.nesting, shard.nesting.pairs, shard.cells
        self.x = self.rows.x
        if self.cells is not None:
            self._starts = np.flatnonzero(np.diff(self.cells, prepend=-1))
            self.x = self.x[self._starts]
        self.process, self.series = process, None
        self.prior: Prior | None = None  # of the process, once ``with_process`` has set it
        if process is not None:
            codes = [pair.code for pair in self.pairs[: len(groupings)]]
            self.series = Series.of(process, codes, self.x[:, -1])
            self.nesting = self.series.nested(self.nesting)
            self.pairs = self.nesting.pairs
        self._kept: list[tuple[slice, np.ndarray]] = []
        self._kept = list(self.chunks()) if keep else []
        self._set_groupings(groupings)
        self._set_weight(self.rows.weight, Noise())

    def with_groupings(self, groupings: Sequence[Grouping]) -> Self:
        """The same shared features and weights, beside other features of the groupings."""
        table = copy(self)
        table._set_groupings(groupings)  # noqa: SLF001
        return table

    def with_shared(self, shared: Features, columns: np.ndarray) -> Self:
        """Only some ``columns`` of the shared features, which ``shared`` computes."""
        table, known = copy(self), vars(self).get("moments")
        kept = [(at, features.take(columns, axis=1)) for at, features in self._kept]
        vars(table).update(shared=shared, _kept=kept, _square=None)
        if known:
            columns = np.r_[columns, -1]
            square = known.square[np.ix_(columns, columns)]
            moments = known._replace(cross=known.cross.take(columns, axis=1), square=square)
            vars(table).update(moments=moments, _square=square)
        return table

    def with_process(self, parameters: Sequence[float]) -> Self:
        assert self.series is not None
        table = copy(self)
        table.prior = Prior(self.series, parameters)
        return table

    def reweighted(self, frequency: np.ndarray | None = None, noise: Noise | None = None) -> Self:
        """The same features, on rows of other frequencies or noise."""
        table, frequency = copy(self), self.rows.weight if frequency is None else frequency
        table._set_weight(frequency, self.noise if noise is None else noise)  # noqa: SLF001
        return table

    def _set_groupings(self, groupings: Sequence[Grouping]) -> None:
        self.z = EffectMatrix(self.nesting, [each.features(self.x) for each in groupings])
        self.layout, self.transform = self.z.layout, self.z.transform
        vars(self).pop("moments", None)

    def _set_weight(self, frequency: np.ndarray, noise: Noise) -> None:
        self.rows, self.noise = self.rows._replace(weight=frequency), noise
        self.mass = float(frequency.sum())
        # What multiplies each row's log density.
        x, levels = self.rows.x, self.rows.levels
        self.weight = frequency if noise.is_unit else frequency / noise.of(levels, x)
        self._constants: dict[Family, Constant] = {}
        self._square: np.ndarray | None = None
        vars(self).pop("moments", None)

    def pool(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows' values over each cell."""
        return values if self.cells is None else np.add.reduceat(values, self._starts)

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """Give each row its cell's value."""
        return values if self.cells is None else values[self.cells]

    def per_cell(self, values: np.ndarray) -> np.ndarray:
        """The reverse, for values that are the same throughout a cell."""
        return values if self.cells is None else values[self._starts]

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The shared features Φ, some cells at a time."""
        yield from self._kept
        for start in range(0, 0 if self._kept else len(self.x), _CHUNK_ROWS):
            stop_if_cancelled()
            at = slice(start, start + _CHUNK_ROWS)
            yield at, np.ascontiguousarray(self.shared(self.x[at]))

    def held(self) -> Self:
        """A copy that computes the shared features only once, for as long as it lives."""
        table = copy(self)
        vars(table)["_kept"] = list(self.chunks())
        return table

    def shared_features(self, *beside: np.ndarray) -> np.ndarray:
        """Φ whole, as a new array, with any further columns ``beside`` it."""
        result = np.empty((len(self.x), self._n_shared + len(beside)))
        for at, features in self.chunks():
            result[at, : features.shape[1]] = features
        for j, column in enumerate(beside, result.shape[1] - len(beside)):
            result[:, j] = column
        return result

    @property
    def _n_shared(self) -> int:
        return (self._kept[0][1] if self._kept else self.shared(self.x[:1])).shape[1]

    def shared_part(self, mean: np.ndarray) -> np.ndarray:
        """Φ @ mean."""
        return self.per_row(np.concatenate([features @ mean for _, features in self.chunks()]))

    def shared_products(
        self, pull: np.ndarray, precision: np.ndarray | None, *, square: bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Φᵀ pull and, given the precisions, Φᵀ W Φ and Zᵀ W Φ."""
        p = self._n_shared
        width, pull = 0 if precision is None else p, self.pool(pull)
        score, gram = np.zeros(p), np.zeros((width, width))
        cross = np.zeros((self.layout.size, width))
        precision = None if precision is None else self.pool(precision)
        for at, features in self.chunks():
            score += pull[at] @ features
            if precision is None:
                continue
            self.z.add_products(precision[at], features, at, cross)
            if square:
                is_even = (precision[at] == 1).all()
                weighted = features if is_even else features * np.sqrt(precision[at])[:, None]
                gram += weighted.T @ weighted
        return score, gram, cross

    def grams(self, precision: np.ndarray) -> list[np.ndarray]:
        """Zᵀ W Z for each pair."""
        return self.z.grams(self.pool(precision))

    def gather(self, weight: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Zᵀ (weight × values), as (N, 1)."""
        if self.cells is not None:
            weight, values = np.ones(len(self.x)), self.pool(weight * values)
        total = np.zeros((self.layout.size, 1))
        return self.z.add_products(weight, values[:, None], slice(None), total)

    def gather_columns(self, columns: np.ndarray) -> np.ndarray:
        """Zᵀ columns, for columns over the cells."""
        total = np.zeros((self.layout.size, columns.shape[1]))
        return self.z.add_products(np.ones(len(columns)), columns, slice(None), total)

    def spread(self, effects: np.ndarray) -> np.ndarray:
        """Z @ effects, for a single column of them."""
        total = self.z.add_effects(effects, slice(None), np.zeros((len(self.x), 1)))
        return self.per_row(total[:, 0])

    def forms(self, covariances: Sequence[np.ndarray]) -> np.ndarray:
        """The variance of each row's z·u, given the covariance of u by pair."""
        return self.per_row(self.z.forms(covariances))

    def constant(self, family: Family) -> Constant:
        """The part of the rows' log density that is free of η. Copies share the last result."""
        if (known := self._constants.get(family)) is None:
            known = family.constant_sums(self.rows.y, self.rows.size, self.weight)
            self._constants.clear()
            self._constants[family] = known
        return known

    @cached_property
    def moments(self) -> Moments:
        rows, square = self.rows, self._square
        precision = self.weight * rows.size
        score, gram, cross = self.shared_products(
            precision * rows.y, precision, square=square is None
        )
        if square is None:
            self._square = square = np.empty((len(score) + 1,) * 2)
            square[:-1, :-1], square[-1, -1] = gram, precision @ rows.y**2
            square[-1, :-1] = square[:-1, -1] = score
        cross = np.hstack([cross, self.gather(precision, rows.y)])
        return Moments(self.grams(precision), cross, square, self.log_precision)

    @property
    def log_precision(self) -> float:
        """Of Gaussian rows of unit noise, summed."""
        x, levels, _, frequency, size = self.rows
        size = size if self.noise.is_unit else size / self.noise.of(levels, x)
        return float(frequency @ np.log(size))

    def cell_means(self, precision: np.ndarray) -> np.ndarray:
        """Of y, under these weights."""
        if self.cells is None:
            return self.rows.y
        return self.pool(precision * self.rows.y) / np.maximum(self.pool(precision), 1e-300)
