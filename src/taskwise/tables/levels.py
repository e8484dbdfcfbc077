"""The distinct values of a column of labels, be they tasks or categories."""

import numpy as np
import pandas as pd


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's code (-1 if it is missing) and the distinct values, in no order."""
    try:
        return pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Column {column.name!r} holds a list, a dict or the like. "
            "A cell passed as an argument must be a string, a number, a boolean or a date."
        ) from error


def find_levels(column: pd.Series) -> pd.Index:
    """Return the values that occur, sorted, or in the order of a categorical's levels."""
    _, levels = factorize(column)
    if isinstance(levels, pd.CategoricalIndex):
        return levels.sort_values().astype(levels.categories.dtype)
    try:
        return levels.sort_values()
    except TypeError:  # such as 1 beside "1", which stay apart
        return pd.Index(sorted(levels, key=lambda level: (type(level).__name__, str(level))))


def match_levels(levels: pd.Index, column: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Return each row's position in ``levels`` (-1 if none), and the values that are not there."""
    codes, values = factorize(column)
    if levels.dtype.kind == "M" and pd.api.types.infer_dtype(values) == "date":
        values = pd.to_datetime(values)
    positions = levels.astype(object).get_indexer(values.astype(object))
    # A missing value has code -1, and so reads the -1 appended here.
    return np.append(positions, -1)[codes], values[positions < 0].tolist()
