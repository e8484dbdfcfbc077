"""The training rows that means are averaged over, and the values that each column takes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..tables.data import Data, RowSource
from ..tables.encoding import Source
from ..tables.readings import Reading, read_numbers, reading_of
from ..tables.schema import Schema
from ..tables.tallies import Labels, Spread

# Of more rows or cells than these a random sample is kept.
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 20_000, 2_000_000, 2_000
_FEW_VALUES = 12


class Extent(NamedTuple):
    """A column of numbers, dates or durations, as floats."""

    reading: Reading
    mean: float
    sd: float
    values: np.ndarray  # all of them if they are few, and else the two ends
    is_discrete: bool  # whether they are few

    @property
    def is_binary(self) -> bool:
        return self.is_discrete and len(self.values) == 2

    def without_extremes(self) -> Self:
        """With the ends of the range moved inwards to round values, which no row need have."""
        if self.is_discrete:
            return self
        step = 2 ** np.floor(np.log2(np.ptp(self.values) / 64))
        return self._replace(values=(np.floor(self.values / step) + np.array([1, 0])) * step)

    def typed(self, values: ArrayLike) -> pd.Index:
        """Floats as the column holds them; times are in UTC."""
        if self.reading == "number":
            return pd.Index(values, dtype=float)
        spans = np.round(np.multiply(values, 86_400e6)).astype("timedelta64[us]")
        return pd.Index(spans if self.reading == "duration" else np.datetime64(0, "us") + spans)


@dataclass(frozen=True, eq=False)
class Population:
    levels: dict[Hashable, pd.Index]  # of each column that is a category
    extents: dict[Hashable, Extent]  # of each other column
    derived_from: tuple[Source, ...]  # how to read the columns that the terms only derive from
    share: float  # of the training rows that are in ``rows``
    rows: pd.DataFrame | None = None  # None in a file that was saved without rows
    weights: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        source: RowSource,
        schema: Schema,
        others: Sequence[Hashable],
        carried: Sequence[Hashable],
        *,
        is_weighted: bool,
    ) -> Self:
        """``others`` are read beside the features, as an exposure is, and the ``carried`` columns
        only stay with the rows. Precisions weigh nothing."""
        sources = schema.encoding.sources
        levels = {
            each.inputs[0]: each.levels
            for each in (*sources, *schema.encoding.pooled)
            if each.levels is not None and not (each.expression and each.expression.arguments)
        }
        features = dict.fromkeys([*(label for each in sources for label in each.inputs), *others])
        numbers = {
            label: reading_of(source.frame[label]) for label in features if label not in levels
        }
        for label in [label for label, reading in numbers.items() if reading == "category"]:
            del numbers[label]  # it is only compared, as in I(sex == "F")
            labels = source.collect(partial(_labels, label))
            levels[label] = Labels.merge(labels).in_order()[0]
        lengths, parts = zip(*source.collect(partial(_survey, numbers, is_weighted)), strict=True)
        extents = {
            label: _extent(reading, *zip(*pieces, strict=True))
            for (label, reading), *pieces in zip(numbers.items(), *parts, strict=True)
        }
        columns = list(features | dict.fromkeys(c for g in schema.groupings for c in g.columns))
        columns += [label for label in dict.fromkeys(carried) if label not in columns]
        size = np.clip(_MOST_CELLS // (1 + len(schema.encoding.terms)), _FEWEST_ROWS, _MOST_ROWS)
        sample = source.sample(size)
        weights = sample.weights.copy() if is_weighted else np.ones(len(sample))
        share = len(sample) / sum(lengths)
        inputs = (label for each in sources if each.expression for label in each.inputs)
        derived_from = tuple(
            Source(label, numbers.get(label, "category"), levels.get(label), False)
            for label in dict.fromkeys(inputs)
        )
        return cls(levels, extents, derived_from, share, sample.frame[columns].copy(), weights)


def _labels(label: Hashable, data: Data) -> Labels:
    return Labels.of(data.frame[label], data.weights)


def _survey(
    numbers: dict[Hashable, Reading], is_weighted: bool, data: Data
) -> tuple[int, list[tuple[Spread, np.ndarray]]]:
    weights, found = data.weights if is_weighted else np.ones(len(data)), []
    for label, reading in numbers.items():
        values = read_numbers(data.frame[label], reading)
        present = values[~np.isnan(values)]
        distinct = pd.unique(present[:1000])  # most columns have shown by then that they have many
        distinct = pd.unique(present) if len(distinct) <= _FEW_VALUES else distinct
        ends = [present.min(), present.max()] if len(present) else []
        found.append((Spread.of(values, weights), np.r_[distinct[: _FEW_VALUES + 1], ends]))
    return len(data), found


def _extent(reading: Reading, spreads: Sequence[Spread], values: Sequence[np.ndarray]) -> Extent:
    _, mean, sd = Spread.merge(spreads)
    distinct = np.unique(np.concatenate(values))
    is_discrete = len(distinct) <= _FEW_VALUES
    return Extent(reading, mean, sd, distinct if is_discrete else distinct[[0, -1]], is_discrete)
