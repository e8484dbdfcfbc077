"""The values of the columns at which means are taken, and the reference grid of the others."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..tables.encoding import MAX_LEVELS, column_name
from ..tables.inputs import find_column
from ..tables.readings import read_finite
from ..tables.schema import Schema
from ..wording import quote
from .contrasts import find_levels
from .population import Population

Values = dict[Hashable, pd.Index]  # for each of some columns

_CURVE_POINTS = 50
_MOST_SETTINGS = 10_000


class Settings:
    """Resolves the arguments of ``means`` and ``contrasts`` against a model's columns."""

    def __init__(self, schema: Schema, population: Population, at: Any) -> None:
        self.schema, self.levels, self.extents = schema, population.levels, population.extents
        self.derived = {source.column for source in population.derived_from}  # as x is in log(x)
        self.pooled = {i.labels.name: g for g, i in enumerate(schema.groupings) if i.is_feature}
        if not isinstance(at, Mapping | None):
            raise ValueError(f"at must be a dict, such as {{'age': [30, 50]}}, not {at!r}.")
        self.at: Values = {}
        for key, given in (at or {}).items():
            label = self.find(key, "at")
            self.at[label] = self._read(label, given)

    def find(self, key: Any, role: str) -> Hashable:
        names = {column_name(label): label for label in (*self.levels, *self.extents)}
        if isinstance(key, str) and key in names:
            return names[key]
        used = quote(names, 12) or "none"
        if not isinstance(key, str) or key in self.schema.columns:
            key = find_column(pd.DataFrame(columns=list(self.schema.columns)), key, role)
        if key in names.values():
            return key
        if any(key in grouping.columns for grouping in self.schema.groupings):
            raise ValueError(
                f"{role} names the grouping {key!r}, whose levels task_effects compares. The "
                f"model's other columns are {used}."
            )
        raise ValueError(f"{role} names {key!r}, but the columns in the model are {used}.")

    def find_all(self, keys: Any, role: str) -> list[Hashable]:
        listed = [] if keys is None else list(keys) if pd.api.types.is_list_like(keys) else [keys]
        return [self.find(key, role) for key in listed]

    def values(self, label: Hashable) -> pd.Index:
        """Those in ``at``; else a category's levels, a number's few values, or its range."""
        if label in self.at or label in self.levels:
            return (self.levels | self.at)[label]
        extent = self.extents[label]
        along = np.linspace(extent.values[0], extent.values[-1], _CURVE_POINTS)
        return extent.typed(extent.values if extent.is_discrete else along)

    def table(self, labels: Sequence[Hashable]) -> pd.DataFrame:
        """Every combination of these columns' values. The last changes fastest."""
        if len(set(labels)) < len(labels):
            raise ValueError(f"A column is named twice among {quote(labels)}. Name each once.")
        values = {label: self.values(label) for label in labels}
        for label, each in (values | self.at).items():
            if label in self.pooled and len(each) > MAX_LEVELS:
                raise ValueError(
                    f"Means take up to {MAX_LEVELS:,} categories of {label!r} at once, not "
                    f"{len(each):,}. Name some in `at`; task_effects(grouping={label!r}) has all."
                )
        if (size := math.prod(map(len, (values | self.at).values()))) > _MOST_SETTINGS:
            raise ValueError(
                f"The values of {quote(values | self.at)} make {size:,} combinations, and the "
                f"limit is {_MOST_SETTINGS:,}. Name fewer values in `at`."
            )
        return crossed(values)

    def reference(self, fixed: Sequence[Hashable]) -> Values:
        """What emmeans averages the other columns over: each level, or a number's mean.

        As there, a number that takes only two values counts as a category.
        """
        values = {label: each for label, each in self.levels.items() if label not in self.pooled}
        for label, extent in self.extents.items():
            values[label] = extent.typed(extent.values if extent.is_binary else [extent.mean])
        return {label: each for label, each in (values | self.at).items() if label not in fixed}

    def _read(self, label: Hashable, given: Any) -> pd.Index:
        listed = list(given) if pd.api.types.is_list_like(given) else [given]
        if not listed:
            raise ValueError(f"at gives no value for {label!r}.")
        if label in self.levels:
            codes = find_levels(label, self.levels[label], listed, "at has a wrong value")
            return self.levels[label][pd.unique(codes)]
        extent = self.extents[label]
        column = pd.Series(listed, name=label)
        if extent.reading != "number":
            column = (pd.to_datetime if extent.reading == "date" else pd.to_timedelta)(column)
        numbers = read_finite(column, extent.reading)
        if np.isnan(numbers).any():
            raise ValueError(f"at has a missing value for {label!r}.")
        return extent.typed(pd.unique(numbers))


def crossed(values: Values) -> pd.DataFrame:
    sizes = [len(each) for each in values.values()]
    codes = np.array(list(itertools.product(*map(range, sizes))), dtype=int).T
    columns = {label: each[at] for (label, each), at in zip(values.items(), codes, strict=True)}
    return pd.DataFrame(columns, index=range(math.prod(sizes)))
