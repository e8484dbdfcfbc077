"""From a file and the roles of its columns to the arguments of ``fit`` and ``predict``."""

import dataclasses
import warnings
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from .cells import Notation, is_empty, is_missing, is_text, point_at, to_dates, to_numbers
from .columns import match_labels, to_feature, to_labels, to_times, warn_of_missing_words
from .encoding import Source
from .files import read_cells
from .headers import match_name
from .inputs import count
from .tasks import TaskIndex

TargetKind = Literal["numbers", "labels", "either"]


class Roles(NamedTuple):
    """The columns as the user named them."""

    target: str
    task: str | None = None
    time: str | None = None
    weight: str | None = None
    features: Sequence[str] = ()  # empty means all the others
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()

    def special(self) -> list[str]:
        names = (self.target, self.task, self.time, self.weight)
        return [name for name in names if name is not None]

    def named(self) -> list[str]:
        """Every column that the table must have."""
        if self.features and self.drop:
            raise ValueError("Give --features or --drop, not both.")
        return [*self.special(), *self.features, *self.drop, *self.categorical]


class Dataset(NamedTuple):
    """A file's rows, ready for ``fit``. ``roles`` has the names as the file spells them."""

    X: pd.DataFrame
    y: pd.Series
    weights: pd.Series | None
    roles: Roles


def read_for_fit(
    path: Path, roles: Roles, notation: Notation, target_kind: TargetKind = "numbers"
) -> Dataset:
    """Read the training rows. Those without a target are left out, with a warning."""
    cells = read_cells(path, roles.named(), notation)
    roles = resolve(roles, list(cells.columns))

    y = _read_target(cells[roles.target], notation, target_kind)
    cells = cells.loc[y.index]
    _refuse_totals(cells, y)
    columns = {}
    for name, column in cells.items():
        if name == roles.task:
            columns[name] = _complete(to_labels(column), "task")
        elif name == roles.time:
            columns[name] = _complete(to_times(column, notation), "time")
        elif name not in roles.features:
            continue
        elif is_empty(column).all():
            warnings.warn(f"Column {name!r} is empty, and was left out.", stacklevel=2)
        elif name in roles.categorical:
            columns[name] = to_labels(column)
        else:
            columns[name] = to_feature(column, notation)
    if not columns:
        raise ValueError(f"There is no column to predict {roles.target!r} from.")
    weights = None
    if roles.weight is not None:
        weights = _complete(to_numbers(cells[roles.weight], notation), "weight")
    roles = roles._replace(categorical=[name for name in roles.categorical if name in columns])
    return Dataset(pd.DataFrame(columns), y, weights, roles)


def resolve(roles: Roles, columns: list[str]) -> Roles:
    """Spell each name as the file does, and list the features in full."""

    def respell(names: Any) -> Any:
        if isinstance(names, str):
            return match_name(names, columns)
        return names and [match_name(name, columns) for name in names]

    roles = Roles(*map(respell, roles))
    special = roles.special()
    for name in special:
        if special.count(name) > 1 or name in roles.drop:
            raise ValueError(f"Column {name!r} is named in two options. Give it one role.")
    if roles.target in roles.features:
        raise ValueError(f"The target {roles.target!r} cannot be one of the --features.")
    others = [name for name in columns if name not in special and name not in roles.drop]
    features = [name for name in others if name in roles.features or not roles.features]
    categorical = [name for name in roles.categorical if name in features]
    return roles._replace(features=features, categorical=categorical)


def _read_target(column: pd.Series, notation: Notation, kind: TargetKind) -> pd.Series:
    # NA is one of two classes, such as NA and EU, but beside two others it marks a gap.
    named = column[~is_missing(column)].nunique()
    if kind == "labels" or (kind == "either" and named <= 2):
        gaps = is_missing(column) if named == 2 else is_empty(column)
        y = to_labels(column[~gaps])
    else:
        remedy = "Correct it, or remove the units. For a target of two classes, use 'fit costs'."
        if kind == "either":
            remedy = "The target must hold numbers, or exactly two classes."
        y = to_numbers(column, notation, remedy).dropna()
    if y.empty:
        raise ValueError(f"The target {column.name!r} is empty in every row.")
    if len(left_out := column.index.difference(y.index)):
        warnings.warn(
            f"Left out {count(len(left_out), 'row')} with an empty target {column.name!r} "
            f"(first: row {left_out[0]}).",
            stacklevel=2,
        )
    return y


def _refuse_totals(cells: pd.DataFrame, y: pd.Series) -> None:
    """A totals row under a table would be fitted as one enormous case."""
    if len(y) < 10:
        return
    is_total = False
    if y.dtype.kind == "f":
        last, others = y.iloc[-1], y.iloc[:-1]
        is_total = last > 2 * others.max() > 0 and bool(np.isclose(last, others.sum(), rtol=1e-4))
    for _, column in cells.items():
        if is_text(column) and column.iloc[-1].lower().rstrip("s:") in {"total", "grand total"}:
            is_total |= (column == column.iloc[-1]).sum() == 1
    if is_total:
        raise ValueError(f"Row {y.index[-1]} looks like a row of totals. Remove it from the file.")


def _complete(column: pd.Series, role: str) -> pd.Series:
    if (gaps := column.isna()).any():
        raise ValueError(
            f"The {role} column {column.name!r} is empty in {count(int(gaps.sum()), 'row')} "
            f"(first: row {gaps.idxmax()}). Fill in or remove those rows."
        )
    return column


def needed_columns(model: Any) -> list[str]:
    """The columns that a file must name for ``model``; none if it takes them by position."""
    return model._columns if all(isinstance(label, str) for label in model._columns) else []


def read_for_predict(cells: pd.DataFrame, model: Any, notation: Notation) -> pd.DataFrame:
    """Return ``X``, with each column of the ``cells`` read as it was in fit."""
    labels, by_name = model._columns, bool(needed_columns(model))
    if not by_name and cells.shape[1] != len(labels):
        raise ValueError(
            f"The model was fitted on {count(len(labels), 'column')} without names, and the file "
            f"has {cells.shape[1]}. Give exactly those columns, in order, under a header."
        )
    names = [match_name(label, list(cells)) for label in labels] if by_name else list(cells)

    readings: dict[Hashable, Source | TaskIndex] = {}
    for part in _column_records(model):
        if isinstance(part, TaskIndex):
            readings[part.labels.name] = part
        else:
            readings.setdefault(part.column, part)
    columns = {}
    for label, name in zip(labels, names, strict=True):
        reading, column = readings.get(label), cells[name]
        if isinstance(reading, TaskIndex):
            matched = match_labels(column, reading.labels, notation, is_task=True)
            columns[label] = _complete(matched, "task")
        elif reading is not None:
            columns[label] = _read_as(reading, column, notation)
        elif _is_time(model, label):
            columns[label] = _complete(to_times(column, notation), "time")
        else:
            columns[label] = column
    return pd.DataFrame(columns)


def _is_time(model: Any, label: Hashable) -> bool:
    time = getattr(model, "time", None)
    return time == label or (isinstance(time, int) and model._columns[time] == label)


def _read_as(source: Source, column: pd.Series, notation: Notation) -> pd.Series:
    if source.levels is not None:
        return match_labels(column, source.levels, notation, is_task=False)
    warn_of_missing_words(column)
    if source.reading == "number":
        return to_numbers(column, notation, "The model was fitted on numbers there; correct it.")
    if source.reading == "date":
        return to_dates(column, notation)
    durations = pd.to_timedelta(column.mask(is_missing(column)), errors="coerce")
    # pandas would take a bare number for nanoseconds.
    bare = pd.to_numeric(column, errors="coerce").notna() if column.dtype.kind != "m" else False
    if (stray := (durations.isna() | bare) & ~is_missing(column)).any():
        raise ValueError(f"{point_at(column, stray)} is not a duration such as '3 days 04:00:00'.")
    return durations


def _column_records(state: Any) -> Iterator[Source | TaskIndex]:
    """What a fitted model, and any model nested in it, recorded about its columns."""
    if isinstance(state, Source | TaskIndex):
        yield state
    elif isinstance(state, BaseEstimator) or dataclasses.is_dataclass(state):
        yield from _column_records(vars(state))
    elif isinstance(state, dict | list | tuple):
        for part in state.values() if isinstance(state, dict) else state:
            yield from _column_records(part)
