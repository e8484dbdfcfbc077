"""The columns that say how rows scatter about their effects: the time, and those of the noise.

They follow the terms in the solver's x: first the noise's features, and last the time.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..tables.data import Data, RowSource
from ..tables.encoding import Encoding, Source, Term, tally_columns
from ..tables.readings import Reading, read_finite, reading_of
from ..tables.schema import NO_FEATURES
from ..tables.tallies import Tally
from ..wording import count, quote


class ResidualColumns(NamedTuple):
    noise: Encoding = NO_FEATURES
    time_source: Source | None = None

    @classmethod
    def learn(
        cls, source: RowSource, noise: Sequence[Hashable], categories: Any, time: Hashable | None
    ) -> Self:
        """``categories`` are those of the ``noise`` columns that are codes."""
        if not noise and time is None:
            return cls()
        parts = source.collect(partial(_survey, noise, categories, time))
        readings, tallies = zip(*parts, strict=True)
        encoding = Encoding.from_tallies([Tally.merge(each) for each in zip(*tallies, strict=True)])
        _check_noise(encoding, sum(source.collect(len)))
        reading: Reading = next(filter(None, readings), "number")
        return cls(encoding, None if time is None else Source(time, reading, None, False))

    @property
    def time(self) -> Hashable | None:
        return self.time_source.column if self.time_source else None

    @property
    def inputs(self) -> list[Hashable]:
        return [*(each.column for each in self.noise.sources), *[self.time] * self.has_time]

    @property
    def has_time(self) -> bool:
        return self.time is not None

    @property
    def noise_terms(self) -> list[Term]:
        """Those that have a coefficient."""
        return [term for term in self.noise.terms if not term.is_reference]

    @property
    def width(self) -> int:
        return len(self.noise_terms) + self.has_time

    def appended(self, x: np.ndarray, frame: pd.DataFrame) -> np.ndarray:
        """The terms ``x`` of the frame's rows, and these columns after them."""
        if not self.width:
            return x
        is_free = [not term.is_reference for term in self.noise.terms]
        columns = [x, self.noise.transform(frame, warn=False)[:, is_free]]
        if source := self.time_source:
            columns.append(read_finite(_uncoded(frame[source.column]), source.reading)[:, None])
        return np.hstack(columns)


def _uncoded(column: pd.Series) -> pd.Series:
    """Visits may be a category to the linear part, and numbers to the process."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.to_numpy(), column.index, name=column.name)
    if reading_of(column) != "category":
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column


def _survey(
    noise: Sequence[Hashable], categories: Any, time: Hashable | None, data: Data
) -> tuple[Reading | None, list[Tally]]:
    tallies = tally_columns(data.frame, noise, np.ones(len(data)), categories)
    if time is None or not len(data):
        return None, tallies
    if isinstance(data.frame[time].dtype, pd.PeriodDtype):
        raise ValueError(f"The time column {time!r} holds periods. Give its .dt.to_timestamp().")
    column = _uncoded(data.frame[time])
    if gaps := int(column.isna().sum()):
        raise ValueError(
            f"The time column {time!r} is missing in {count(gaps, 'row')}. Fill those in, or "
            "leave them out with missing='drop' (--missing drop)."
        )
    if (reading := reading_of(column)) == "category":
        raise ValueError(
            f"The time column {time!r} must hold numbers or dates, but has "
            f"{quote(column.unique(), 3)}. Convert it, with pd.to_datetime or pd.to_numeric."
        )
    return reading, tallies


def _check_noise(encoding: Encoding, n_rows: int) -> None:
    for source in encoding.sources:
        if source.levels is None:
            continue
        shares = [t.mean for t in encoding.terms if (t.column, t.kind) == (source.column, "level")]
        shares = [1 - shares[0], *shares] if len(source.levels) == 2 else shares
        if (lone := np.multiply(shares, n_rows) < 1.5).any():
            raise ValueError(
                f"noise names {source.column!r}, which has only one row with "
                f"{quote(source.levels[lone], 3)}, and one row has no variance. Merge rare levels "
                "or, for a grouping, use noise='per_task', which pools them."
            )
