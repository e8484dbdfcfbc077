"""Read a file's cells for ``predict``, each column as the model read it in ``fit``."""

import dataclasses
from collections.abc import Hashable, Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..io.cells import Notation, is_missing, point_at, to_numbers
from ..io.columns import match_labels, to_times, warn_of_missing_words
from ..io.dates import to_dates
from ..io.durations import read_elapsed
from ..io.headers import MissingColumnError, match_name
from ..io.roles import complete
from ..wording import count, quote
from .encoding import Encoding, Source
from .schema import Schema
from .tasks import TaskIndex


class HasSchema(Protocol):
    @property
    def schema(self) -> Schema: ...


def needed_columns(schema: Schema) -> list[str]:
    """The columns that a file must name; none if the model takes them by position."""
    needed = [str(label) for label in schema.columns if label not in schema.optional]
    return needed if schema.is_named else []


def read_for_predict(cells: pd.DataFrame, model: HasSchema, notation: Notation) -> pd.DataFrame:
    """Return ``X``, with each column of the ``cells`` read as it was in fit."""
    schema: Schema = model.schema
    labels, by_name = schema.columns, schema.is_named
    if not by_name and cells.shape[1] != len(labels):
        raise ValueError(
            f"The model was fitted on {count(len(labels), 'column')} without names, and the file "
            f"has {cells.shape[1]}. Give exactly those columns, in order, under a header."
        )
    if by_name:
        labels = tuple(each for each in labels if each not in schema.optional or _has(cells, each))
    names = [match_name(str(label), list(cells)) for label in labels] if by_name else list(cells)

    readings, columns = column_readings(model), {}
    # A column that only combines with others into a grouping has its labels there.
    combined = (each for each in readings.values() if isinstance(each, TaskIndex))
    parts = {part.labels.name: part for each in combined for part in each.parts}
    readings = {label: part for label, part in parts.items() if label != schema.time} | readings
    for label, name in zip(labels, names, strict=True):
        reading, column = readings.get(label), cells[name]
        if isinstance(reading, TaskIndex):
            matched = match_labels(column, reading.labels, notation, is_task=True)
            columns[label] = complete(matched, "task")
        elif reading is not None:
            columns[label] = _read_as(reading, column, notation)
        elif label == schema.time:
            columns[label] = complete(to_times(column, notation), "time")
        else:
            columns[label] = column
    return pd.DataFrame(columns)


def read_known_targets(
    column: pd.Series, classes: np.ndarray | None, notation: Notation
) -> pd.Series:
    """Return the targets that have arrived: numbers, or labels among the ``classes``."""
    if classes is None:
        return to_numbers(column, notation, "The model was fitted on numbers; correct it.").dropna()
    labels = match_labels(column, pd.Index(classes), notation, is_task=True)
    known = labels.isin(classes)
    if (stray := ~known & ~is_missing(column)).any():
        raise ValueError(f"{point_at(column, stray)} is not one of the classes {quote(classes)}.")
    return labels[known].infer_objects()


def column_readings(model: object) -> dict[Hashable, Source | TaskIndex]:
    """How a fitted model, or any model nested in it, reads each column that it uses."""
    readings: dict[Hashable, Source | TaskIndex] = {}
    for part in _column_records(model):
        if isinstance(part, TaskIndex):
            readings[part.labels.name] = part
        else:
            readings.setdefault(part.column, part)
    return readings


def schema_with_tasks(model: HasSchema) -> Schema:
    """A model's schema with the tasks' groupings alone: its own, or else its first stage's."""
    if (schema := model.schema).groupings:
        return dataclasses.replace(schema, groupings=schema.task_groupings)
    nested = (each for each in column_readings(model).values() if isinstance(each, TaskIndex))
    found = tuple(each for each in nested if set(each.columns) <= set(schema.columns))
    return dataclasses.replace(schema, groupings=found)


def _has(cells: pd.DataFrame, label: Hashable) -> bool:
    try:
        return bool(match_name(str(label), list(cells)))
    except MissingColumnError:
        return False


def _read_as(source: Source, column: pd.Series, notation: Notation) -> pd.Series:
    if source.levels is not None:
        return match_labels(column, source.levels, notation, is_task=False)
    warn_of_missing_words(column)
    if source.reading == "number":
        return to_numbers(column, notation, "The model was fitted on numbers there; correct it.")
    if source.reading == "date":
        return to_dates(column, notation)
    if column.dtype.kind == "m":
        return column
    cells = column[~is_missing(column)].astype(str)
    spans = {cell: read_elapsed(cell) for cell in cells.unique()}
    durations = pd.to_timedelta(cells.map(spans)).reindex(column.index)
    if (stray := durations.isna() & ~is_missing(column)).any():
        raise ValueError(f"{point_at(column, stray)} is not a duration such as '3 days 04:00:00'.")
    return durations


def _column_records(state: Any) -> Iterator[Source | TaskIndex]:
    """What a fitted model, and any model nested in it, recorded about its columns."""
    if isinstance(state, Source):
        yield state
    elif isinstance(state, TaskIndex):
        yield from [] if state.is_feature else [state]  # the encoding has a feature's source
    elif isinstance(state, Encoding):
        yield from (*state.sources, *state.pooled)
    elif isinstance(state, BaseEstimator) or dataclasses.is_dataclass(state):
        yield from _column_records(vars(state))
    elif isinstance(state, dict | list | tuple):
        for part in state.values() if isinstance(state, dict) else state:
            yield from _column_records(part)
