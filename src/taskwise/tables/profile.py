"""A summary of the training rows, against which new rows are judged. It holds no single row."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .clustering import design_effect
from .data import Data, RowSource
from .encoding import Source
from .levels import factorize, match_levels
from .readings import Reading, read_finite, read_numbers, reading_of
from .schema import Schema
from .tasks import TaskIndex

# The middle of each twentieth, and two more in each tail.
LEVELS = np.r_[0.002, 0.01, np.arange(0.025, 1, 0.05), 0.99, 0.998]

_SAMPLE_ROWS, _PART_ROWS = 5_000, 2_000
_MOST_CORRELATED = 50  # columns
_LEAST_WINDOW = 10  # rows, over whose range a quantile is rounded
_ENOUGH_GAPS = 30  # for a model to learn both the level and the spread of such rows


class ColumnProfile(NamedTuple):
    """The distribution of one column. A value is a number, a count of days or a category's code."""

    column: Hashable
    reading: Reading
    levels: pd.Index | None  # of a category
    points: np.ndarray  # rounded quantiles at ``LEVELS``; none for a category
    shares: np.ndarray  # of the values present: at or below each point, or in each level
    low: float  # the range, rounded outwards
    high: float
    missing: float
    gap_trust: float  # from 0 if fit saw no gap, to 1 if it saw enough to learn what one means
    unseen: float  # the share of new rows that can be expected in new categories
    design_effect: float  # of the groups given to fit
    is_pooled: bool = False  # then the model itself allows for a new category

    @classmethod
    def learn(cls, source: Source, sample: Data, whole: Data) -> tuple[Self, np.ndarray]:
        """Also return the sample's `ranks`.

        The range and the gaps are those of the ``whole``, and all else that of the ``sample``.
        """
        empty = np.empty(0)
        blank = cls(source.column, source.reading, source.levels, empty, empty, 0, 0, 0, 0, 0, 1)
        values = blank.read(sample.frame)
        known = ~np.isnan(values)
        if source.flag_missing or not known.all():
            gaps = whole.frame[source.column].isna().to_numpy()
            share = whole.mean(gaps) or 1 / (len(whole) + 1)  # a cluster's sample may have none
            seen = float(max(gaps.sum(), whole.weights @ gaps))
            blank = blank._replace(missing=share, gap_trust=min(seen / _ENOUGH_GAPS, 1.0))
        if source.levels is not None:  # a drift model's levels may be those of its early rows
            known &= values >= 0
        if not known.any():
            return blank, values
        profile, present, ranks = blank, values[known], values.astype(float)
        weights = sample.weights[known] / sample.weights[known].sum()
        if source.levels is not None:
            codes = present.astype(int)
            shares = np.bincount(codes, weights, len(source.levels))
            # Good and Turing: new levels are about as common as those seen once.
            unseen = float(shares[np.bincount(codes, minlength=len(shares)) == 1].sum())
            profile = profile._replace(shares=shares, unseen=unseen)
        else:
            points = _rounded_quantiles(present, weights)
            ranks[known] = places = np.searchsorted(points, present)
            shares = np.cumsum(np.bincount(places, weights, len(points)))
            low, high = _rounded_range(read_finite(whole.frame[source.column], source.reading))
            profile = profile._replace(points=points, shares=shares[: len(points)])
            profile = profile._replace(low=low, high=high)
        if sample.groups is None:
            return profile, ranks
        effect = design_effect(ranks[known], sample.groups[known])
        return profile._replace(design_effect=effect), ranks

    @property
    def median(self) -> float:
        return float(np.interp(0.5, LEVELS, self.points))

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the column's values, with NaN for a gap and -1 for a category not seen in fit."""
        column = frame[self.column]
        if self.levels is None:
            return read_numbers(column, self.reading)
        codes = match_levels(self.levels, column)[0].astype(float)
        return np.where(column.isna(), np.nan, codes) if (codes < 0).any() else codes

    def write(self, values: np.ndarray) -> pd.Series:
        """The inverse of `read`, with dates in UTC."""
        if self.levels is not None:
            return pd.Series(self.levels).reindex(values).reset_index(drop=True)
        if self.reading == "number":
            return pd.Series(values)
        spans = pd.Series(np.round(86_400 * values).astype("timedelta64[s]"))
        return spans if self.reading == "duration" else np.datetime64(0, "s") + spans

    def ranks(self, values: np.ndarray) -> np.ndarray:
        """Return scores that keep the order of the values but not their tails, and gaps as NaN."""
        if self.levels is not None:
            return values
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.points, values))

    def is_far(self, values: np.ndarray) -> np.ndarray:
        """Mark numbers that are over three times as far from the median as the end of the range."""
        if not len(self.points):
            return np.zeros(len(values), bool)
        least = (self.high - self.low) / 2 or abs(self.low) or 1.0
        below, above = (max(2 * abs(end - self.median), least) for end in (self.low, self.high))
        return (values < self.low - below) | (values > self.high + above)

    def spread(self, size: int) -> np.ndarray:
        """Return ``size`` values in order, evenly spread over the distribution of those present."""
        levels = (np.arange(size) + 0.5) / size
        if not len(self.shares):
            return np.full(size, np.nan)
        if self.levels is None:
            return np.interp(levels, LEVELS, self.points)
        return np.searchsorted(np.cumsum(self.shares), levels).astype(float)


class HeldOut(NamedTuple):
    """Mean scores on rows that a model had not seen, each with its standard error."""

    measure: str  # the name of the loss
    loss: float
    loss_se: float
    coverage: float = np.nan  # of 90% intervals
    coverage_se: float = np.nan


@dataclass(frozen=True, eq=False)
class Profile:
    n_rows: float  # the effective number that the shares come from
    columns: tuple[ColumnProfile, ...]  # those that the model uses, but for tasks and time
    correlations: np.ndarray  # between the ranks of the first so many
    new_tasks: tuple[float, ...]  # for each grouping, the share of rows to expect in new ones
    target: str
    held_out: HeldOut | None = None

    @classmethod
    def learn(cls, whole: Data, schema: Schema, readings: Iterable[Source | TaskIndex]) -> Self:
        """Summarise the columns that have ``readings``, as they were given."""
        sample, sources = whole.sample(_SAMPLE_ROWS), _given_columns(schema, readings, whole.frame)
        columns, ranks, new_tasks = [], list[np.ndarray](), []
        for source in sources:
            column, own_ranks = ColumnProfile.learn(source, sample, whole)
            if any(source.column == each.column for each in schema.encoding.pooled):
                # A sample would miss many of its categories.
                column = ColumnProfile.learn(source, whole, whole)[0]._replace(is_pooled=True)
            columns.append(column)
            if len(ranks) < _MOST_CORRELATED:
                ranks.append(own_ranks)
        for grouping in schema.groupings:
            # Without matching the labels, which takes far longer than telling them apart.
            codes = [factorize(whole.frame[label])[0] for label in grouping.columns]
            sizes = np.bincount(reduce(lambda a, b: pd.factorize(a * len(a) + b)[0], codes))
            new_tasks.append(float(np.sum(sizes == 1) / len(whole)))
        n_rows, correlations = effective_rows(sample.weights), correlate(ranks, sample.weights)
        return cls(n_rows, tuple(columns), correlations, tuple(new_tasks), whole.target)

    def trusting_gaps(self, trusted: Mapping[Hashable, bool]) -> Self:
        """With full or no trust in the gaps of these columns."""
        columns = (
            each._replace(gap_trust=float(trusted.get(each.column, each.gap_trust)))
            for each in self.columns
        )
        return replace(self, columns=tuple(columns))

    def typical_rows(self, size: int) -> pd.DataFrame:
        """Return rows in which each column has its own distribution, independently of the rest."""
        random, columns = np.random.default_rng(0), {}
        for each in self.columns:
            n_gaps = round(size * each.missing)
            values = np.append(each.spread(size - n_gaps), np.full(n_gaps, np.nan))
            columns[each.column] = each.write(random.permutation(values))
        return pd.DataFrame(columns, index=range(size))


def effective_rows(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def correlate(columns: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return the matrix of correlations. A gap counts as the column's mean."""
    shares, centred = weights / weights.sum(), np.zeros((len(columns), len(weights)))
    for row, values in zip(centred, columns, strict=True):
        if (known := ~np.isnan(values)).all():
            row[:] = values - values @ shares
        elif known.any():
            row[known] = values[known] - np.average(values[known], weights=shares[known])
    covariance = centred * shares @ centred.T
    sizes = np.sqrt(np.diag(covariance))
    sizes = np.where(sizes > 1e-9, sizes, np.inf)
    return np.round(covariance / sizes / sizes[:, None], 3)


def _given_columns(
    schema: Schema, readings: Iterable[Source | TaskIndex], frame: pd.DataFrame
) -> list[Source]:
    """Leave out tasks and time, and go back from a derived column to the numbers behind it."""
    sources = [each for each in readings if isinstance(each, Source)]
    found = {each.column: each for each in sources if each.expression is None}
    for label in (label for each in sources if each.expression for label in each.inputs):
        if (reading := reading_of(frame[label])) != "category":
            found.setdefault(label, Source(label, reading, None, False))
    reserved = [schema.time, *(label for each in schema.groupings for label in each.columns)]
    return [found[label] for label in schema.columns if label in found and label not in reserved]


def gather(rows: RowSource) -> Data:
    """Fetch some rows of each part, in one pass, with weights that stand for the whole part."""
    if isinstance(rows, Data):
        return rows

    def thin(part: Data) -> Data:
        few = part.sample(_PART_ROWS)
        return replace(few, weights=few.weights * len(part) / len(few))

    frames, y, weights = zip(*(part.arguments for part in rows.collect(thin)), strict=True)
    return Data(
        pd.concat(frames, ignore_index=True),
        np.concatenate(y),
        np.concatenate(weights),
        rows.target,
    )


def _rounded_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Round each quantile to the first digit of the range of the rows around it."""
    order, reach = np.argsort(values), max(0.025, _LEAST_WINDOW / 2 / len(values))
    places = np.searchsorted(np.cumsum(weights[order]), LEVELS + reach * np.c_[[-1, 0, 1]] - 1e-9)
    below, points, above = values[order.take(places, mode="clip")]
    # A value that many rows share is no one row's, and rounding would move all their weight.
    first, last = (np.searchsorted(values[order], points, side) for side in ("left", "right"))
    is_shared = last - first >= _LEAST_WINDOW / 2
    steps = _first_digit(above - below)
    return np.sort(np.where(is_shared | (above == below), points, np.round(points / steps) * steps))


def _rounded_range(values: np.ndarray) -> tuple[float, float]:
    low, high = np.nanmin(values), np.nanmax(values)
    if low == high:
        return float(low), float(high)
    step = _first_digit((high - low) / 2)
    return float(np.floor(low / step) * step), float(np.ceil(high / step) * step)


def _first_digit(sizes: np.ndarray) -> np.ndarray:
    """Return the power of ten at or below each size."""
    return 10.0 ** np.floor(np.log10(np.maximum(sizes, 1e-100)))
