"""The one place where ``X``, ``y`` and ``sample_weight`` are checked."""

import difflib
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d

from ..wording import count, quote


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


def as_frame(X: Any) -> pd.DataFrame:
    """View any table as a pandas frame indexed 0, 1, ...; an array's columns are 0, 1, ... too."""
    if is_dask(X):
        raise ValueError(
            "X is a Dask collection, which only the additive estimators and their diagnostics "
            "take, and only as a frame. Call X.compute() to bring it into memory."
        )
    if isinstance(X, pd.DataFrame):
        frame = X.reset_index(drop=True)
    elif isinstance(table := nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise ValueError(f"X is a lazy {type(X).__name__}. Collect it first, as in X.collect().")
    elif isinstance(table, nw.DataFrame):
        frame = _frame_from_table(table)
    else:
        frame = _frame_from_array(X)
    if 0 in frame.shape:
        raise ValueError(f"X has {len(frame)} rows and {frame.shape[1]} columns; it needs both.")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"X has several columns named {quote(repeated)}. Rename them.")
    return frame


def _frame_from_table(table: nw.DataFrame[Any]) -> pd.DataFrame:
    # Unlike an Enum, a polars Categorical has no order of its own for its levels.
    loose = [name for name, dtype in table.schema.items() if dtype == nw.Categorical]
    frame = table.with_columns(nw.col(name).cast(nw.String) for name in loose).to_pandas()
    for name, dtype in table.schema.items():
        # With a gap pandas makes floats of whole numbers, and long codes would merge.
        if (
            dtype.is_integer()
            and frame[name].dtype.kind == "f"
            and frame[name].abs().max() >= 2**53
        ):
            frame[name] = pd.Series(table[name].to_list(), dtype=object)
    return frame


def _frame_from_array(X: Any) -> pd.DataFrame:
    dtype = object if isinstance(X, list | tuple) else None  # keeps numbers beside text as numbers
    array = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
    if array.dtype.kind in "US":
        raise ValueError(
            "X is an array of text, so its numbers cannot be told from categories. "
            "Pass a data frame, or an array with dtype=object."
        )
    return pd.DataFrame(array, copy=False).infer_objects()


def read_columns(X: Any, columns: list[Hashable], reader: str) -> pd.DataFrame:
    """Return ``X`` as a frame with the ``columns`` that ``reader`` was fitted on.

    Named columns may come in any order and others are ignored; an array's count by position.
    """
    frame = as_frame(X)
    named = any(isinstance(label, str) for label in frame.columns)
    if named and (not columns or any(isinstance(label, str) for label in columns)):
        if absent := [label for label in columns if label not in frame.columns]:
            raise ValueError(
                f"X lacks {count(len(absent), 'column')} seen in fit: {quote(absent)}. "
                "Give the same columns as in fit."
            )
        return frame[columns]
    if frame.shape[1] != len(columns):
        raise ValueError(
            f"X has {frame.shape[1]} features, but {reader} is expecting "
            f"{len(columns)} features as input."
        )
    if isinstance(X, pd.DataFrame) and set(frame.columns) == set(columns):
        return frame[columns]
    return frame.set_axis(columns, axis="columns")


def read_target(y: Any, n_rows: int, *, labels: bool = False, as_given: bool = False) -> np.ndarray:
    """Check one target value a row. ``as_given`` allows any values, and gaps."""
    name = _describe(y, "The target")
    values = _one_per_row(y, n_rows, name)
    if as_given:
        return values
    if not labels:
        values = to_numbers(pd.Series(values), name)
    require_complete(values, name)
    return values


def read_weights(sample_weight: Any, n_rows: int, *, is_part: bool = False) -> np.ndarray:
    """Check frequency weights; ``None`` gives ones. Only a part of the rows may be all zeros."""
    if sample_weight is None:
        return np.ones(n_rows)
    name = _describe(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    if np.asarray(sample_weight).ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, with one weight a row.")
    weights = to_numbers(pd.Series(_one_per_row(sample_weight, n_rows, name)), name)
    require_complete(weights, name)
    if negative := int((weights < 0).sum()):
        raise ValueError(
            f"{name} is negative in {count(negative, 'row')}. A weight counts how often its row "
            "occurs, so it must be zero or more."
        )
    if not is_part and not weights.any():
        raise ValueError(f"{name} is zero in every row. At least one weight must be above zero.")
    return weights


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Check one group label a row, and return their codes."""
    require_complete(labels := _one_per_row(groups, n_rows, "groups"), "groups")
    return pd.factorize(labels)[0]


def _describe(values: Any, role: str) -> str:
    name = getattr(values, "name", None)
    return f"{role} {name!r}" if isinstance(name, str) and name else role


def _one_per_row(values: Any, n_rows: int, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind == "c":
        array = column_or_1d(array, warn=True)
    array = np.ascontiguousarray(array)
    if len(array) != n_rows:
        raise ValueError(f"{name} has {count(len(array), 'value')}, but X has {n_rows:,} rows.")
    return array


def to_numbers(column: pd.Series, name: str) -> np.ndarray:
    """Return ``column`` as floats, with NaN for what is missing."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column.array, dtype=float)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if column.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, but holds dates or durations. Convert them.")
    if not pd.api.types.is_numeric_dtype(column):
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        if len(stray := column[numbers.isna() & column.notna()]):
            raise ValueError(
                f"{name} must hold numbers, but has other values in {count(len(stray), 'row')}: "
                f"{quote(stray.unique())}. Correct them or drop those rows."
            )
        column = numbers
    return column.to_numpy(dtype=float, na_value=np.nan)


def require_complete(values: np.ndarray | pd.Series, name: str) -> None:
    """Refuse missing and infinite values, saying how many there are."""
    bad = np.asarray(pd.isna(values.array if isinstance(values, pd.Series) else values))
    if values.dtype == float:
        bad = ~np.isfinite(np.asarray(values))
    elif values.dtype.kind in "fO" and not isinstance(values.dtype, pd.StringDtype):
        bad = bad | pd.Series(values).astype(object).isin([np.inf, -np.inf]).to_numpy()
    if bad.any():
        raise ValueError(
            f"{name} is missing (NaN) or infinite in {count(int(bad.sum()), 'row')}. "
            "Fill in or drop those rows."
        )


def find_column(frame: pd.DataFrame, key: Any, role: str) -> Hashable:
    """Return the label of the column that the argument ``role`` gives by name or position."""
    if isinstance(key, list | tuple | set | np.ndarray | pd.Series | pd.Index):
        raise ValueError(
            f"{role} must be the name or position of one column of X, not a {type(key).__name__}."
        )
    if not isinstance(key, bool):
        if key in frame.columns:
            return frame.columns.tolist()[frame.columns.get_loc(key)]
        if isinstance(key, Integral) and -frame.shape[1] <= int(key) < frame.shape[1]:
            return frame.columns.tolist()[int(key)]
    names = {label.lower(): label for label in frame.columns if isinstance(label, str)}
    if not names:
        hint = f"X has no column names, so give a position from 0 to {frame.shape[1] - 1}."
    elif near := difflib.get_close_matches(str(key).lower(), names, n=1):
        hint = f"Did you mean {names[near[0]]!r}?"
    else:
        hint = f"Its columns are {quote(frame.columns, 12)}."
    raise ValueError(f"{role}={key!r} is not a column of X. {hint}")


def task_columns(frame: pd.DataFrame, task: Any) -> list[Hashable]:
    """Return the columns of a ``task`` option, which may list groupings of several columns each."""
    if not isinstance(task, list | tuple):
        return [] if task is None else [find_column(frame, task, "task")]
    return list(dict.fromkeys(label for each in task for label in task_columns(frame, each)))


def find_columns(
    frame: pd.DataFrame, spec: Any, role: str, *, exclude: Iterable[Hashable] = ()
) -> list[Hashable]:
    """Resolve ``"all"``, ``None``, one column or a list of columns, in the frame's order.

    ``exclude`` holds the columns that have another role, such as the task.
    """
    reserved = list(exclude)
    if isinstance(spec, str) and spec == "all":
        return [label for label in frame.columns if label not in reserved]
    keys = [] if spec is None else [spec] if np.isscalar(spec) else list(spec)
    chosen = [find_column(frame, key, role) for key in keys]
    if clash := [label for label in chosen if label in reserved]:
        raise ValueError(
            f"{role} lists {quote(clash)}, which is the task or time column. Leave it out."
        )
    return [label for label in frame.columns if label in chosen]
