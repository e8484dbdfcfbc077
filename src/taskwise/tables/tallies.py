"""Summaries of a column that can be taken of each part of the rows, and then merged."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .levels import factorize, find_levels, is_ordinary, match_levels, require_found
from .readings import Reading, read_finite, reading_of
from .seasons import Coverage


class Spread(NamedTuple):
    """The weighted mean and standard deviation of the values that are present."""

    mass: float = 0.0
    mean: float = 0.0
    sd: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        values = np.ascontiguousarray(values)  # a column of a table is read several times
        if (missing := np.isnan(values)).any():
            values, weights = values[~missing], weights[~missing]
        if not len(values):
            return cls()
        if values.min() == values.max():  # a rounded mean would leave noise to be scaled up
            return cls(float(weights.sum()), float(values[0]))
        mass = weights.sum()
        mean = (values * weights).sum() / mass
        squares = values - mean
        squares *= squares
        squares *= weights
        sd = np.sqrt(squares.sum() / mass)
        return cls(float(mass), float(mean), float(sd))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if part.mass]
        if len(parts) < 2:
            return parts[0] if parts else cls()
        masses, means, sds = np.array(parts).T
        between = cls.of(means, masses)
        within = np.average(sds**2, weights=masses)
        return between._replace(sd=float(np.sqrt(between.sd**2 + within)))


class Labels(NamedTuple):
    """The distinct values, in no order, with the rows and the weight that each has."""

    values: pd.Series
    sizes: np.ndarray
    masses: np.ndarray

    @classmethod
    def of(cls, column: pd.Series, weights: np.ndarray, sizes: np.ndarray | None = None) -> Self:
        codes, values = factorize(column)
        sums = (np.bincount(codes + 1, each, len(values) + 1)[1:] for each in (sizes, weights))
        return cls(pd.Series(values.array, name=column.name, dtype=values.dtype, copy=False), *sums)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1 and is_ordinary(parts[0].values):
            return parts[0]
        values, sizes, masses = zip(*parts, strict=True)
        # By way of objects: pandas would join int64 and uint64, say, as floats.
        joined = pd.concat([each.astype(object) for each in values if len(each)] or values[:1])
        if all(isinstance(each.dtype, pd.CategoricalDtype) for each in values):
            order = dict.fromkeys(
                level for each in values for level in each.cat.categories.tolist()
            )
            joined = joined.astype(pd.CategoricalDtype(_exactly(pd.Index(order, dtype=object))))
        else:
            joined = _exactly(joined)
        return cls.of(joined, np.concatenate(masses), np.concatenate(sizes))

    def in_order(self) -> tuple[pd.Index, np.ndarray, np.ndarray]:
        """Return the levels, as ``find_levels`` orders them, with their sizes and masses."""
        if is_ordinary(self.values):
            order = self.values.array.argsort()
            levels = pd.Index(self.values.array.take(order), dtype=self.values.dtype)
            return levels, self.sizes[order].astype(int), self.masses[order]
        levels = find_levels(self.values)
        codes, unseen = match_levels(levels, self.values)
        require_found(unseen, self.values.name)
        sizes, masses = (
            np.bincount(codes, each, len(levels)) for each in (self.sizes, self.masses)
        )
        return levels, sizes.astype(int), masses


def _exactly(objects: Any) -> Any:
    """The objects in a type of their own, unless that would change one of them."""
    typed = objects.infer_objects()
    return typed if typed.tolist() == objects.tolist() else objects


class Tally(NamedTuple):
    """All that an encoding needs to know of one column."""

    column: Hashable
    reading: Reading
    content: Spread | Labels
    gaps: Spread  # of the flag that marks a missing value
    declared: bool  # whether the user named it as a category
    coverage: Coverage | None = None  # of dates

    @property
    def n_levels(self) -> int:
        """Of a category; 0 for any other column."""
        return len(self.content.values) if isinstance(self.content, Labels) else 0

    @property
    def n_labelled(self) -> int:
        """The rows that have one of those levels."""
        return int(self.content.sizes.sum()) if isinstance(self.content, Labels) else 0

    @classmethod
    def of(cls, column: pd.Series, weights: np.ndarray, *, declared: bool) -> Self:
        reading: Reading = "category" if declared else reading_of(column)
        missing = np.asarray(column.array.isna())
        gaps = (
            Spread.of(missing.astype(float), weights)
            if missing.any()
            else Spread(float(weights.sum()))
        )
        if reading == "category":
            return cls(column.name, reading, Labels.of(column, weights), gaps, declared)
        values = read_finite(column, reading)
        coverage = Coverage.of(column, values, weights) if reading == "date" else None
        return cls(column.name, reading, Spread.of(values, weights), gaps, declared, coverage)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        # A part with nothing but gaps says nothing about what the column holds.
        filled = [part for part in parts if part.gaps.mean < 1] or parts[:1]
        column, reading, content, _, declared, coverage = filled[0]
        if other := next((part.reading for part in filled if part.reading != reading), None):
            raise ValueError(
                f"Column {column!r} is a {reading} in one partition and a {other} in another. "
                "Give it one type with astype."
            )
        contents: list = [part.content for part in filled]
        gaps = Spread.merge([part.gaps for part in parts])
        coverage = coverage and Coverage.merge([part.coverage for part in filled if part.coverage])
        return cls(column, reading, type(content).merge(contents), gaps, declared, coverage)
