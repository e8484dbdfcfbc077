"""The findings of one job as plain data, which the terminal, JSON and the report only format."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..estimator import Estimator
from ..tables.encoding import Encoding, column_name
from ..wording import number, percent


@dataclass(frozen=True, eq=False)
class Table:
    """A frame with what a reader needs beside it. Every string is plain text, never markup."""

    title: str
    frame: pd.DataFrame  # its column names are the keys in JSON; its index means nothing
    note: str = ""
    headings: dict[str, str] = field(default_factory=dict)  # where a key will not do for people
    percent: tuple[str, ...] = ()  # columns of fractions, printed in per cent
    labels: tuple[str, ...] = ()  # columns of numbers that are names, printed as they are
    brief: pd.DataFrame | None = None  # the part of a long frame that fits a terminal
    is_for_people: bool = True  # else it is only in JSON, since another table says it better
    shown: tuple[str, ...] | None = None  # the columns for people, in order; JSON has them all
    decimals: dict[str, int] = field(default_factory=dict)  # where three digits will not line up
    spelling: dict[str, str] = field(default_factory=dict)  # for keys in the cells

    def for_people(self, frame: pd.DataFrame) -> pd.DataFrame:
        """``frame`` or ``brief``, with only the columns that people are shown."""
        if self.shown is not None:
            frame = frame[[key for key in self.shown if key in frame]]
        if self.spelling:
            frame = frame.replace(self.spelling)
        return frame if self.is_for_people else frame[[]]

    def heading(self, column: str) -> str:
        return self.headings.get(column, column.replace("_", " "))

    def is_figure(self, column: str) -> bool:
        is_number = column in self.frame and self.frame[column].dtype.kind in "iuf"
        return is_number and column not in self.labels

    def cell(self, column: str, value: Any) -> str:
        """Spell one value of this column for people."""
        if pd.isna(value):
            return ""
        if not self.is_figure(column):
            return label(value)
        decimals = self.decimals.get(column)
        if column in self.percent:
            return percent(value, decimals - 2 if decimals and decimals > 4 else None)
        if decimals is not None:
            return f"{round(value, decimals) + 0.0:,.{decimals}f}"
        return p_value(value) if column.startswith("p_") else number(value)


@dataclass(frozen=True, eq=False)
class Findings:
    """Everything that is said about one fitted model."""

    job: str  # "groups", "quantiles", "costs" or "drift"
    title: str
    sentences: list[str]  # the answer in words, most important first
    tables: dict[str, Table]  # in reading order; any before "held_out" answer a question asked
    facts: dict[str, Any]  # single values and short lists, for JSON
    model: Estimator  # fitted on all rows
    leagues: Sequence[Any] = ()  # groups: a League for each grouping
    pruning: Any = None  # groups: what prune_tasks gave, if it was asked for
    rows: Any = None  # the RowSource that the model was fitted on
    # Adds slow diagnostics, as further sentences and tables. Until it has run, they are missing.
    diagnosis: Callable[["Findings"], "Findings"] | None = None

    def completed(self) -> "Findings":
        return self if self.diagnosis is None else self.diagnosis(self)


def p_value(value: float) -> str:
    decimals = 4 if 0.0495 <= value < 0.05 else 3  # so that it shows on which side of 5% it is
    return "<0.001" if value < 0.001 else f"{value:.{decimals}f}"


def label(value: Any) -> str:
    """A task, class or time as the user would write it; a time with a zone by its own clock."""
    if isinstance(value, pd.Timestamp | np.datetime64):
        return str(pd.Timestamp(value).tz_localize(None)).removesuffix(" 00:00:00")
    return str(value)


def listed(values: Iterable[Any], most: int = 6) -> str:
    """``listed("abc")`` is "a, b and c"; a long list ends in "and 12 more"."""
    names = [label(value) for value in values]
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def reference_levels(encoding: Encoding) -> str:
    """The end of a note on effects, which says what the levels of each category are set against."""
    dated = [source.column for source in encoding.sources if source.seasons]
    references = [
        f"{column_name(source.column)}[{source.levels[0]}]"
        for source in encoding.sources
        if source.levels is not None and len(source.levels) > 1
    ]
    references += [t.name for t in encoding.terms if t.is_reference and t.column in dated]
    return f"; levels are set against {listed(references, 10)}." if references else "."


def versus(loss: float, baseline: float) -> str:
    """Compare two losses, as in "12.0% less than"."""
    if math.isclose(loss, baseline, rel_tol=1e-3, abs_tol=1e-12):
        return "the same as"
    if baseline <= 0 or loss > 10 * baseline:
        return "far more than"
    return f"{percent(abs(loss / baseline - 1))} {'less' if loss < baseline else 'more'} than"
