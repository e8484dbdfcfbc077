"""Equal rows as one row with a weight, in an order that depends only on their values.

A model fitted on the result cannot tell shuffled, repeated and weighted rows apart.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .levels import find_levels, match_levels


class Merged(NamedTuple):
    frame: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray
    place: np.ndarray  # for each row given, the row here that it is part of


def merge_rows(
    frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray, *, by: np.ndarray | None = None
) -> Merged:
    """Sort the rows by the numbers ``by``, then ``y``, then each column, and merge equal ones."""
    place, n_distinct = np.zeros(len(y), dtype=np.intp), 1
    for key in _keys(frame, y, by):
        if n_distinct == len(y):
            break
        values, rank = np.unique(key, return_inverse=True)
        if n_distinct > 1:
            values, rank = np.unique(place * len(values) + rank, return_inverse=True)
        place, n_distinct = rank, len(values)
    member = np.empty(n_distinct, dtype=np.intp)
    member[place] = np.arange(len(y))
    return Merged(
        frame.take(member).reset_index(drop=True), y[member], np.bincount(place, weights), place
    )


def _keys(frame: pd.DataFrame, y: np.ndarray, by: np.ndarray | None) -> Iterator[np.ndarray]:
    if by is not None:
        yield by
    yield y
    for _, column in frame.items():
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            yield column.to_numpy()
        else:
            yield match_levels(find_levels(column), column)[0]
