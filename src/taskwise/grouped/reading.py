"""From training rows, in memory or in Dask partitions, to the solver's shards."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..solvers.families import Family
from ..solvers.mixed.layout import find_chain, is_nested
from ..solvers.mixed.rows import Rows, Shard, shard_of_each_level, split_rows
from ..solvers.shards import DaskShards, Shards
from ..tables.data import Data, RowSource
from ..tables.expressions import Expression
from ..tables.formulas.coding import Coding
from ..tables.inputs import require_complete, to_numbers
from ..tables.levels import factorizing_once
from ..tables.schema import Schema
from ..tables.tallies import Labels, Spread, Tally
from ..tables.tasks import TaskIndex
from ..wording import count, quote
from .logarithm import describe
from .outcomes import remedy, robust_scale, with_zero_terms
from .pooling import pooled_features
from .residual_columns import ResidualColumns
from .specification import Specification
from .values import TargetScale


@dataclass(frozen=True, eq=False)
class Reader:
    """How a frame and its target become the solver's rows."""

    schema: Schema
    target: TargetScale
    family: Family
    size_column: Hashable | None  # of exposure or trials
    mean_precision: float | None  # of the training rows, if their weights are precisions
    copies: float = 1.0  # so much weight counts as one observation
    size_expression: Expression | None = None  # if ``size_column`` only names what it derives
    offset_expression: Expression | None = None  # of a Gaussian model, in the target's units
    residual: ResidualColumns = field(default_factory=ResidualColumns)

    @property
    def rows_are_observations(self) -> bool:
        """Whether a row is one observation whatever its weight, and not so many of them."""
        return self.copies != 1 or self.mean_precision is not None

    def size(self, frame: pd.DataFrame) -> np.ndarray:
        return read_size(frame, self.size_column, self.size_expression, self.family)

    def family_of(self, frame: pd.DataFrame) -> Family:
        """The family, ``given`` these rows."""
        if not self.family.terms:
            return self.family
        return self.family.given(self.schema.encoding.transform(frame, warn=False))

    def offset(self, frame: pd.DataFrame) -> np.ndarray:
        return read_offset(frame, self.offset_expression)

    @property
    def size_inputs(self) -> list[Hashable]:
        """The columns that the size and the offset are read from."""
        is_column = self.size_column is not None and self.size_expression is None
        expressions = filter(None, [self.size_expression, self.offset_expression])
        return [*[self.size_column] * is_column, *(c for each in expressions for c in each.columns)]

    @property
    def n_levels(self) -> list[int]:
        return list(map(len, self.schema.groupings)) or [1]

    def x(self, frame: pd.DataFrame, *, warn: bool = True) -> np.ndarray:
        """Each row's terms, and then its ``residual`` columns."""
        return self.residual.appended(self.schema.encoding.transform(frame, warn=warn), frame)

    def levels(self, frame: pd.DataFrame, *, warn: bool = True) -> np.ndarray:
        """The solver sees a model without groups as one of a single level, with no effect."""
        return _codes(self.schema.groupings, frame, warn=warn)

    def rows(self, data: Data, levels: np.ndarray | None = None) -> Rows:
        frame, y, weight = data.arguments
        size = self.size(frame)
        if self.mean_precision is not None:
            # Other families have no variance to divide, so there a precision weighs the density.
            weight = weight / self.mean_precision
            weight, size = (size, weight) if self.family.is_gaussian else (weight, size)
        levels = self.levels(frame) if levels is None else levels
        y = (y - self.offset(frame) - self.target.center) / self.target.scale
        return Rows(self.x(frame), levels, y, weight / self.copies, size)

    def shards(self, source: RowSource) -> Shards[Shard]:
        """Rows whose levels were all seen in fit."""
        if source.is_local:
            return split_rows(source.collect(self.rows)[0])
        cells = _merge_cells(source.collect(partial(_cells, self.schema.groupings)))
        return self.distribute(source, *cells)

    def distribute(self, source: RowSource, levels: np.ndarray, sizes: np.ndarray) -> Shards[Shard]:
        """Bring each outermost level's rows together, given the rows in each cell of ``levels``."""
        chain = find_chain(np.ascontiguousarray(levels.T))
        names = [index.labels.name for index in self.schema.groupings]
        n_tasks = len(self.schema.task_groupings)
        of_tasks = find_chain(np.ascontiguousarray(levels.T[:n_tasks])) if n_tasks else []
        if crossing := [name for g, name in enumerate(names[:n_tasks]) if g not in of_tasks]:
            chain = of_tasks
            raise ValueError(
                f"The groupings {names[chain[0]]!r} and {crossing[0]!r} are crossed, so their rows "
                "cannot be split among Dask's workers; only nested groupings can. Bring the frame "
                "into memory with X.compute(). If labels of one are reused within the other, as in "
                f"class 1 of every school, nest them with {(crossing[0], names[chain[0]])} in task."
            )
        lengths = np.bincount(levels[:, chain[-1]], sizes).astype(int)
        shard = shard_of_each_level(lengths)
        if len(chain) < len(names):  # a pooled feature ties all the rows together
            shard[:] = 0
        width = 4 + levels.shape[1] + len(self.schema.encoding.terms) + self.residual.width
        groups = source.regroup(partial(self._table, chain[-1], shard), width, int(shard.max()) + 1)
        return DaskShards(groups).map(partial(_shard, levels.shape[1]))

    def _table(self, outer: int, shard: np.ndarray, data: Data) -> np.ndarray:
        x, levels, *rest = self.rows(data)
        return np.column_stack([shard[levels[:, outer]], *rest, levels, x])


def _shard(n_groupings: int, table: np.ndarray) -> Shard:
    levels, x = table[:, 3 : 3 + n_groupings].astype(np.intp), table[:, 3 + n_groupings :]
    return Shard.of(Rows(np.ascontiguousarray(x), levels, *table[:, :3].T.copy()))


class Surveyed(NamedTuple):
    reader: Reader
    shards: Shards[Shard]
    moving: np.ndarray  # for each term, whether it takes more than one value
    coding: Coding | None = None  # of a formula


def read_offset(frame: pd.DataFrame, expression: Expression | None) -> np.ndarray:
    if expression is None:
        return np.zeros(len(frame))
    offset = to_numbers(expression.evaluate(frame, "The offset"), "The offset")
    require_complete(offset, "The offset")
    return offset


def read_size(
    frame: pd.DataFrame, column: Hashable | None, expression: Expression | None, family: Family
) -> np.ndarray:
    if column is None:
        return np.full(len(frame), family.default_size)
    name = f"The {family.size_role} column {column!r}"
    size = to_numbers(expression.evaluate(frame, column) if expression else frame[column], name)
    require_complete(size, name)
    is_trials = family.size_role == "trials"
    if (bad := (size <= 0) | (is_trials & (size != np.floor(size)))).any():
        raise ValueError(
            f"{name} must hold {'whole ' * is_trials}numbers above 0, but has "
            f"{quote(np.unique(size[bad]).tolist())} in {count(int(bad.sum()), 'row')}. Correct "
            "or drop those rows."
        )
    return size


@factorizing_once()
def survey(spec: Specification, source: RowSource, categorical: Any, precision: bool) -> Surveyed:
    """Check the rows, learn their labels and encoding, and shard them."""
    names = list(dict.fromkeys(label for columns in spec.groupings for label in columns))
    work = partial(_survey_part, spec, names, categorical, precision)
    labels, targets, weights, sizes, tallies = zip(*source.collect(work), strict=True)
    target, merged = Spread.merge(targets), [Tally.merge(c) for c in zip(*tallies, strict=True)]
    family, scale = spec.family, TargetScale(0.0, 1.0)
    if family.is_location:
        scale = TargetScale(target.mean, target.sd or 1.0)
        if not family.is_gaussian:
            scale = robust_scale(source, partial(read_offset, expression=spec.offset), scale)
        if spec.formula and not spec.formula.fixed.has_intercept:
            scale = TargetScale(0.0, max(scale.scale, abs(scale.center) / 100))
    elif target.mean == 0 or (
        family.is_bounded and target.mean * target.mass >= sum(sizes) * (1 - 1e-14)
    ):
        outcome = "0" if target.mean == 0 else "a success"
        raise ValueError(
            f"In every row {describe(source.target)} is {outcome}, so there is no rate to model."
        )

    parts = [
        TaskIndex(Labels.merge(each).in_order()[0].rename(name))
        for name, each in zip(names, zip(*labels, strict=True), strict=True)
    ]
    pooled = pooled_features(spec, merged, is_local=source.is_local)
    parts += map(TaskIndex.of_feature, pooled)
    merged = [each for each in merged if all(each.column != other.column for other in pooled)]
    if source.is_local:
        codes = _codes(parts, source.frame)
    else:
        codes, lengths = _merge_cells(source.collect(partial(_cells, parts)))
    groupings, columns = [], []
    for members in ([names.index(label) for label in each] for each in spec.groupings):
        index, column = parts[members[0]], codes[:, members[0]]
        if len(members) > 1:
            index = TaskIndex.combine([parts[at] for at in members], codes[:, members])
            column = index.locate(codes[:, members])
        groupings.append(index)
        columns.append(column)
    _check_groupings(groupings, columns)

    kept = []
    for feature, index, column in zip(
        pooled, parts[len(names) :], codes.T[len(names) :], strict=False
    ):
        if len(index) > 1 and not any(_splits_alike(column, other) for other in columns):
            kept.append(feature)
            groupings.append(index)
            columns.append(column)

    encoding, coding = spec.encode(merged)
    encoding = replace(encoding, pooled=tuple(kept))
    schema = Schema(spec.columns, encoding, tuple(groupings), response=spec.response)
    still = {
        each.column for each in merged if isinstance(each.content, Spread) and not each.content.sd
    }
    moves = [
        term.column not in still
        if term.kind == "numeric"
        else term.kind == "product" or 0 < term.mean < 1
        for term in encoding.terms
    ]
    moving = np.array(moves, dtype=bool)
    family = with_zero_terms(family, spec.zero_columns, encoding.terms, moving)
    mean_precision = sum(weights) / target.mass if precision else None
    reader = Reader(
        schema, scale, family, spec.size, mean_precision, 1.0, spec.size_expression, spec.offset
    )
    categories = spec.noise_categories(source.frame, categorical)
    residual = ResidualColumns.learn(source, spec.noise_columns, categories, spec.time)
    reader = replace(reader, residual=residual)
    levels = np.column_stack(columns) if columns else np.zeros((len(codes), 1), np.intp)
    if source.is_local:
        shards = split_rows(source.collect(partial(reader.rows, levels=levels))[0])
    else:
        shards = reader.distribute(source, levels, lengths)
    return Surveyed(reader, shards, moving, coding)


def _survey_part(
    spec: Specification, names: Sequence[Hashable], categorical: Any, precision: bool, data: Data
) -> tuple[list[Labels], Spread, float, float, list[Tally]]:
    frame, y, given = data.arguments
    weights, family = np.ones(len(y)) if precision else given, spec.family
    labels = []
    for column in (frame[name] for name in names):
        require_complete(column, f"The task column {column.name!r}")
        labels.append(Labels.of(column, weights))
    size = read_size(frame, spec.size, spec.size_expression, family)
    if (bad := ~family.is_valid(y, size)).any():
        hint = remedy(family, y[bad])
        if family.size_role == "trials" and spec.size is None:
            naming = "as in cbind(k, n - k) ~" if spec.formula else "with `trials`"
            hint = f"Name the column of trials {naming}; without it each row is one trial."
        raise ValueError(
            f"With family={family.name!r}, {describe(data.target)} must hold "
            f"{family.requirement}, but has {quote(np.unique(y[bad]).tolist())} in "
            f"{count(int(bad.sum()), 'row')}. {hint}"
        )
    tallies, target = spec.tally(data, weights, categorical), y - read_offset(frame, spec.offset)
    return labels, Spread.of(target, weights), float(given.sum()), float(weights @ size), tallies


def _codes(groupings: Sequence[TaskIndex], frame: pd.DataFrame, *, warn: bool = True) -> np.ndarray:
    codes = [index.read(frame, warn=warn) for index in groupings]
    return np.column_stack(codes or [np.zeros(len(frame), dtype=np.intp)])


def _cells(groupings: Sequence[TaskIndex], data: Data) -> tuple[np.ndarray, np.ndarray]:
    codes = _codes(groupings, data.frame)
    return _merge_cells([(codes, np.ones(len(codes)))])


def _merge_cells(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of codes, and the sum of the sizes of each."""
    codes, sizes = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort(codes.T)
    starts = np.flatnonzero(np.r_[True, np.diff(codes[order], axis=0).any(axis=1)])
    return codes[order[starts]], np.add.reduceat(sizes[order], starts)


def _splits_alike(first: np.ndarray, second: np.ndarray) -> bool:
    return first.max() == second.max() and is_nested(first, second)


def _check_groupings(groupings: Sequence[TaskIndex], codes: Sequence[np.ndarray]) -> None:
    for index in groupings[1:]:
        if len(index) == 1:
            raise ValueError(
                f"The grouping {index.labels.name!r} has only one level, {quote(index.labels)}, so "
                "it has no variance to estimate. Drop it from task."
            )
    for g, h in combinations(range(len(groupings)), 2):
        if _splits_alike(codes[g], codes[h]):
            raise ValueError(
                f"The grouping {groupings[h].labels.name!r} repeats {groupings[g].labels.name!r}: "
                "they split the rows alike, so their variances cannot be told apart. Drop one "
                "from task."
            )
