"""The uses that a table lets a model be scored for: more rows, new groups and later dates."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import BaseEstimator

from ..io.headers import MissingColumnError, match_name
from ..io.roles import LeftOut
from ..tables.clustering import intraclass_correlation
from ..tables.data import Data, RowSource
from ..tables.encoding import column_name
from ..tables.levels import factorize
from ..tables.readings import read_finite, reading_of
from ..tables.splits import find_time, time_blocks

_SURVEYED_ROWS = 100_000
_FEWEST_LEVELS = 24  # of a left-out column that may be a group
_FEWEST_TASKS = 8  # a quarter of fewer would give a score of one group
_LEAST_CORRELATION = 0.1  # of the target within a level
_TUNING_BLOCKS = 5


class Use(NamedTuple):
    """What a holdout imitates."""

    kind: Literal["rows", "groups", "last"]
    column: Hashable | None = None
    values: pd.Series | None = None  # of a column that X lacks, for each row given
    is_task: bool = False
    is_named: bool = False  # by the user, rather than found

    @property
    def option(self) -> str:
        """As ``--holdout`` spells it."""
        is_bare = self.column is None or self.is_task
        return self.kind if is_bare else f"{self.kind}:{column_name(self.column)}"

    def read(self, rows: Data) -> pd.Series:
        """The column, for all the rows or, if it is one of theirs, for a part of them."""
        return rows.frame[self.column] if self.values is None else self.values[rows.mask]


def task_of(model: BaseEstimator) -> Any:
    """Return a model's ``task`` option or, if it has none, that of its first stage."""
    owners = [model, getattr(model, "location", None), getattr(model, "first_stage", None)]
    options = [getattr(owner, "task", None) for owner in owners]
    return next((task for task in options if task is not None), None)


def check_holdout(holdout: str) -> None:
    kind, colon, column = holdout.partition(":")
    if not (column and kind in ("groups", "last") if colon else kind in ("auto", "rows", "groups")):
        raise ValueError(
            f"--holdout must be auto, rows, groups, groups:COL or last:COL; got {holdout!r}."
        )


def find_uses(
    rows: RowSource,
    holdout: str = "auto",
    tasks: Sequence[Hashable] = (),
    left_out: LeftOut | None = None,
    groups: pd.Series | None = None,
) -> list[Use]:
    """Return the uses that ``holdout`` asks for, the leading one first.

    ``left_out`` has the table's columns that are not in X, and ``groups`` those given to ``fit``.
    """
    check_holdout(holdout)
    (kind, _, name), task = holdout.partition(":"), next(iter(tasks), None)
    if kind == "rows":
        return [Use("rows", is_named=True)]
    if name:
        return [_named_use(rows, kind == "last", name, task, left_out)]
    found = _find_group(rows, left_out) if groups is None else groups
    new_groups = [] if found is None else [Use("groups", found.name, found)]
    new_tasks = [] if task is None else [Use("groups", task, is_task=True)]
    if kind == "groups":
        if not new_tasks + new_groups:
            raise ValueError("--holdout groups needs a column of groups. Name it, as groups:COL.")
        return [(new_tasks + new_groups)[0]._replace(is_named=True)]
    sample = rows.sample(_SURVEYED_ROWS).frame
    time = find_time(sample.drop(columns=list(tasks)))
    if new_groups or (new_tasks and sample[task].nunique() < _FEWEST_TASKS):
        new_tasks = []
    return [*[Use("last", time)] * (time is not None), *new_groups, Use("rows"), *new_tasks]


def tuning_groups(use: Use, rows: Data) -> np.ndarray | None:
    """Return, for each row given, the ``groups`` that make a model's own folds match the use."""
    if use.kind == "rows" or use.is_task:
        return None
    if use.kind == "last" and use.column == find_time(rows.frame):  # cv="auto" does that
        return None
    codes = np.zeros(len(rows.mask), int)
    if use.kind == "groups":
        codes[rows.mask] = group_codes(use.read(rows))
    else:
        codes[rows.mask] = time_blocks(read_times(use.read(rows)), rows.weights, _TUNING_BLOCKS)
    return codes if len(np.unique(codes[rows.mask])) > 2 else None


def group_codes(column: pd.Series) -> np.ndarray:
    """Number the groups from 0. A row with no label is a group of its own."""
    codes = factorize(column)[0].copy()
    codes[codes < 0] = codes.max() + 1 + np.arange(np.sum(codes < 0))
    return codes


def read_times(column: pd.Series) -> np.ndarray:
    return read_finite(column, reading_of(column))


def _find_group(rows: RowSource, left_out: LeftOut | None) -> pd.Series | None:
    """Return the left-out column of many levels within which the target is most alike."""
    if left_out is None or left_out.cells.empty or not isinstance(rows, Data):
        return None
    is_number = rows.y.dtype.kind == "f"
    target = rankdata(rows.y)[:, None] if is_number else pd.get_dummies(rows.y).to_numpy(float)
    best, highest = None, _LEAST_CORRELATION

    def alikeness(values: np.ndarray, column: pd.Series) -> float:
        codes = group_codes(column[rows.mask])
        correlation, p_value = intraclass_correlation(values, codes)
        return correlation * (p_value < 0.001 and codes.max() + 1 >= _FEWEST_LEVELS)

    for name, cells in left_out.cells.items():
        if alikeness(target, cells.astype(str)) <= _LEAST_CORRELATION:  # without reading it
            continue
        column = left_out.read(name)
        if column.dtype.kind == "f" and (column.dropna() % 1).any():  # a measurement
            continue
        values = _without_trend(target, column[rows.mask]) if column.dtype.kind in "iuf" else target
        if (correlation := alikeness(values, column)) > highest:
            best, highest = column, correlation
    return best


def _without_trend(target: np.ndarray, column: pd.Series) -> np.ndarray:
    """Take out what follows the order of the numbers, as a count's levels do and an id's do not."""
    powers = np.vander(column.rank(pct=True).fillna(0.5).to_numpy(float), 4)
    return target - powers @ np.linalg.lstsq(powers, target)[0]


def _named_use(
    rows: RowSource, is_time: bool, name: str, task: Hashable | None, left_out: LeftOut | None
) -> Use:
    labels = {
        column_name(label): label for label in [*rows.frame, *(left_out.cells if left_out else [])]
    }
    try:
        label = labels[match_name(name, list(labels))]
    except MissingColumnError as error:
        raise ValueError(f"--holdout needs a column of the table. {error}") from None
    values = left_out.read(label) if left_out and label not in rows.frame else None
    if is_time and reading_of(rows.frame[label] if values is None else values) == "category":
        raise ValueError(
            f"--holdout last: needs numbers or dates, but {label!r} holds labels, whose order is "
            "not known."
        )
    return Use("last" if is_time else "groups", label, values, label == task, is_named=True)
