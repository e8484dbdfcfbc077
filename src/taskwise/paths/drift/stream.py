"""A drift model's rows with their lags, as either way of following them takes them."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...tables.data import Data
from ...tables.encoding import Encoding
from ...tables.inputs import find_columns
from ...tables.schema import Schema
from ..core.fitting import Encoded, encode_rows
from ..core.options import Options
from .family import Drift
from .history import History
from .lags import Lags

STORED_ROWS = 50_000  # only the rows in its window inform a time, so few can be spared


class Stream(NamedTuple):
    family: Drift
    history: History
    lags: Lags
    tuned_until: float  # no later row informs the scales, the window, α or D

    def between(self, start: float, stop: float = np.inf) -> "Stream":
        """Return the rows of these times, both inclusive. Their lags stay as they are."""
        times = self.history.times
        rows = slice(np.searchsorted(times, start), np.searchsorted(times, stop, "right"))
        return self._replace(history=self.history.take(rows))

    def with_lags(self) -> Data:
        rows = self.history
        return Data(self.lags.add(rows.frame, rows.times, self.family.window), rows.y, rows.weights)

    @property
    def excluded(self) -> list[Hashable]:
        """The user's columns that are no features."""
        return [self.family.axis.column, *[self.lags.task] * self.lags.has_levels]

    def categorical(self, given: Any) -> list[Hashable]:
        declared = find_columns(self.history.frame, given, "categorical")
        return [*declared, *[self.lags.task] * (self.lags.series is not None)]

    def encode(self, options: Options, encoding: Encoding | None = None) -> Encoded:
        """Merge and encode the rows, in time order."""
        times = self.history.times
        return encode_rows(
            self.with_lags(),
            replace(options, categorical=self.categorical(options.categorical)),
            exclude=self.excluded,
            by=times,
            extra=[times],
            encoding=encoding,
        )

    def schema(self, encoding: Encoding) -> Schema:
        """Describe the user's own columns, given the encoding of them and of the lags."""
        columns = tuple(self.history.frame.columns.tolist())
        sources = tuple(source for source in encoding.sources if source.column in columns)
        terms = tuple(term for term in encoding.terms if term.column in columns)
        groupings = () if self.lags.series is None else (self.lags.series,)
        return Schema(columns, Encoding(sources, terms), groupings, self.family.axis.column)
