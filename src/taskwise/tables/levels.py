"""The distinct values of a column of labels, be they tasks or categories."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pandas as pd

# By the id of a column's array: that array, so that the id stays its own, and its factors.
_known: ContextVar[dict[int, tuple] | None] = ContextVar("known", default=None)


@contextmanager
def factorizing_once() -> Iterator[None]:
    """Hash each column of text only once in this block, within which no frame may change."""
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's code (-1 if it is missing) and the distinct values, in no order."""
    known = _known.get()
    if known is None or isinstance(column.dtype, np.dtype):
        return _factorize(column)
    if id(array := column.array) not in known:
        known[id(array)] = array, _factorize(column)
    return known[id(array)][1]


def _factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"Column {column.name!r} holds a list, a dict or the like. "
            "A cell passed as an argument must be a string, a number, a boolean or a date."
        ) from error
    if isinstance(values.dtype, pd.ArrowDtype):
        # An Arrow dictionary may list values that no row has, and Arrow's types compare oddly.
        used = np.flatnonzero(np.bincount(codes + 1, minlength=len(values) + 1)[1:])
        codes = np.where(codes < 0, -1, np.searchsorted(used, codes))
        values = pd.Index(values[used].tolist(), tupleize_cols=False)
    return codes, values


def is_ordinary(values: pd.Series | pd.Index) -> bool:
    """Whether the values are all numbers of one type, or all text, and so compare as they look."""
    if isinstance(values.dtype, np.dtype):
        kind = values.dtype.kind
        return kind in "biuf" or (kind == "O" and pd.api.types.infer_dtype(values) == "string")
    return isinstance(values.dtype, pd.StringDtype)


def find_levels(column: pd.Series) -> pd.Index:
    """Return the values that occur, sorted, or in the order of a categorical's levels."""
    _, values = factorize(column)
    if is_ordinary(values):
        return values.take(values.argsort())
    if isinstance(values, pd.CategoricalIndex):
        levels = values.sort_values().astype(values.categories.dtype)
    else:
        try:
            levels = values.sort_values()
        except TypeError:  # such as 1 beside "1", which stay apart
            levels = pd.Index(sorted(values, key=lambda each: (type(each).__name__, str(each))))
    levels = levels[~_keys(levels).duplicated()]  # a date and its midnight are one level
    require_found(values[_keys(levels).get_indexer(_keys(values)) < 0].tolist(), column.name)
    return levels


def match_levels(levels: pd.Index, column: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Return each row's position in ``levels`` (-1 if none), and the values that are not there."""
    codes, values = factorize(column)
    if levels.dtype == values.dtype and is_ordinary(levels) and is_ordinary(values):
        place = dict(zip(levels.tolist(), range(len(levels)), strict=True))
        positions = np.array([place.get(value, -1) for value in values.tolist()], dtype=np.intp)
    else:
        positions = _keys(levels).get_indexer(_keys(values))
    unseen = values[positions < 0].tolist() if (positions < 0).any() else []
    # A missing value has code -1, and so reads the -1 appended here.
    return np.append(positions, -1)[codes], unseen


def require_found(unseen: list[object], column: object) -> None:
    """Levels are learned from the training rows, so a miss among those is a fault of ours."""
    if unseen:
        raise RuntimeError(
            f"Internal error: {unseen[0]!r} is in the training rows of column {column!r}, but not "
            "among the levels learned from them. Please report this; converting the column to "
            "text avoids it."
        )


def _keys(values: pd.Index) -> pd.Index:
    """The values as Python's own objects, which compare exactly, with a date as its midnight."""
    keys = values.astype(object)
    if pd.api.types.infer_dtype(keys) not in ("date", "mixed", "mixed-integer"):
        return keys
    moments = [pd.Timestamp(key) if type(key) is datetime.date else key for key in keys]
    return pd.Index(moments, dtype=object, tupleize_cols=False)
