"""From a file and the roles of its columns to the arguments of ``fit``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..warnings import DataWarning, EmptyTargetWarning, expecting, warn
from ..wording import count
from .cells import Notation, is_empty, is_missing, is_text, refuse_errors, to_numbers
from .columns import to_feature, to_labels, to_times
from .files import read_cells
from .headers import match_name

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
    groupings: Sequence[Sequence[str]] = ()  # where there are several: the columns of each
    size: str | None = None  # of trials or exposure

    def task_columns(self) -> list[str]:
        names = [self.task, *(name for columns in self.groupings for name in columns)]
        return [name for name in dict.fromkeys(names) if name is not None]

    def task_option(self) -> Any:
        """What to give an estimator as its ``task``."""
        return [each[0] if len(each) == 1 else tuple(each) for each in self.groupings] or self.task

    def special(self) -> list[str]:
        names = (self.target, *self.task_columns(), self.time, self.weight, self.size)
        return [name for name in names if name is not None]

    def named(self) -> list[str]:
        """Every column that the table must have."""
        if self.features and self.drop:
            raise ValueError("Give --features or --drop, not both.")
        return [*self.special(), *self.features, *self.drop, *self.categorical]


class LeftOut(NamedTuple):
    """The columns that have no role, which a holdout may still go by. Few are ever read."""

    cells: pd.DataFrame
    notation: Notation

    def read(self, name: str) -> pd.Series:
        """Such a column may hold anything, so one that is no feature is taken as labels."""
        try:
            with expecting(DataWarning):
                return to_feature(self.cells[name], self.notation)
        except ValueError:
            return self.cells[name].astype(str).mask(is_empty(self.cells[name]))


class Dataset(NamedTuple):
    """A file's rows, ready for ``fit``. ``roles`` has the names as the file spells them."""

    X: pd.DataFrame
    y: pd.Series
    weights: pd.Series | None
    roles: Roles
    weight_kind: str = "frequency"
    cells: pd.DataFrame | None = None  # all rows of a stream, if some have no target yet
    left_out: LeftOut | None = None


def read_for_fit(
    path: Path, roles: Roles, notation: Notation, target_kind: TargetKind = "numbers"
) -> Dataset:
    """Read the training rows. Those without a target are left out, with a warning."""
    cells = read_cells(path, roles.named(), notation)
    roles = resolve(roles, list(cells.columns))

    y = _read_target(cells[roles.target], notation, target_kind)
    whole = cells if roles.time is not None and len(y) < len(cells) else None
    cells = cells.loc[y.index]
    _refuse_totals(cells, y)
    roles = with_values(roles, {name for name in roles.features if not is_empty(cells[name]).all()})
    columns = {
        name: read_column(column, roles, notation)
        for name, column in cells.items()
        if name in (*roles.features, *roles.task_columns(), roles.time, roles.size)
    }
    if not columns:
        raise ValueError(f"There is no column to predict {roles.target!r} from.")
    weights = None
    if roles.weight is not None:
        weights = complete(to_numbers(cells[roles.weight], notation), "weight")
    unused = [name for name in cells if name not in (*columns, *roles.special())]
    left_out = LeftOut(cells[unused], notation)
    return Dataset(pd.DataFrame(columns), y, weights, roles, cells=whole, left_out=left_out)


def read_column(column: pd.Series, roles: Roles, notation: Notation) -> pd.Series:
    """One column of ``X``, as its role asks."""
    if column.name == roles.target:  # one of labels
        return to_labels(column)
    if column.name in roles.task_columns():
        return complete(to_labels(column), "task")
    if column.name == roles.size:
        return complete(to_numbers(column, notation), "trials or exposure")
    if column.name == roles.time:
        return complete(to_times(column, notation), "time")
    return to_labels(column) if column.name in roles.categorical else to_feature(column, notation)


def with_values(roles: Roles, filled: set[str]) -> Roles:
    """Leave out the features that have no value in any row."""
    for name in roles.features:
        if name not in filled:
            warn(f"Column {name!r} is empty, and was left out.")
    return roles._replace(
        features=[name for name in roles.features if name in filled],
        categorical=[name for name in roles.categorical if name in filled],
    )


def resolve(roles: Roles, columns: list[str]) -> Roles:
    """Spell each name as the file does, and list the features in full."""

    def respell(names: Any) -> Any:
        if isinstance(names, str):
            return match_name(names, columns)
        return names and list(map(respell, names))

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
    if is_text(column):
        refuse_errors(column)
    # NA is one of two classes, such as NA and EU, but beside two others it marks a gap.
    named = column[~is_missing(column)].nunique()
    if kind == "labels" or (kind == "either" and named <= 2):
        gaps = is_missing(column) if named == 2 else is_empty(column)
        y = to_labels(column[~gaps])
    else:
        remedy = (
            "Correct it, or remove the units. For two classes, use 'fit costs' or 'fit groups'."
        )
        if kind == "either":
            remedy = "The target must hold numbers, or exactly two classes, or have an --order."
        y = to_numbers(column, notation, remedy).dropna()
    if y.empty:
        raise ValueError(f"The target {column.name!r} is empty in every row.")
    if len(left_out := column.index.difference(y.index)):
        warn(
            f"Left out {count(len(left_out), 'row')} with an empty target {column.name!r} "
            f"(first: row {left_out[0]}).",
            EmptyTargetWarning,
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


def complete(column: pd.Series, role: str) -> pd.Series:
    if (gaps := column.isna()).any():
        raise ValueError(
            f"The {role} column {column.name!r} is empty in {count(int(gaps.sum()), 'row')} "
            f"(first: row {gaps.idxmax()}). Fill in or remove those rows."
        )
    return column
