"""Encoding rows apart from their task columns, and keeping some of them with a first stage."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...tables.data import Data
from ...tables.inputs import find_column
from ..core.fitting import Encoded, encode_rows
from ..core.options import Options
from ..core.tuning import thin

_KEPT_ROWS = 4_000


class Kept(NamedTuple):
    """Some training rows, for questions that are answered out of fold."""

    table: np.ndarray  # the encoded terms, then the code of each of the ``groupings``
    groupings: tuple[pd.Index, ...]  # the labels of each task column, named after it
    y: np.ndarray  # logged, if the model is
    weights: np.ndarray
    folds: np.ndarray
    pull: np.ndarray  # of each row on its own fitted value, in an additive location


def task_columns(frame: pd.DataFrame, task: Any) -> list[Hashable]:
    """Return the columns of a ``task`` option, which may list groupings of several columns each."""
    if not isinstance(task, list | tuple):
        return [] if task is None else [find_column(frame, task, "task")]
    return list(dict.fromkeys(label for each in task for label in task_columns(frame, each)))


def encode_apart(data: Data, options: Options, tasks: list[Hashable]) -> Encoded:
    """Encode all but the task columns. Rows of different tasks are not merged."""
    by = data.frame.groupby(tasks, observed=True, sort=False).ngroup().to_numpy() if tasks else None
    if by is not None:  # numbered by name, so that the order of the rows does not matter
        first = data.frame[tasks].astype(str).iloc[np.unique(by, return_index=True)[1]]
        by = np.argsort(np.lexsort(first.to_numpy(dtype=str).T))[by - by.min()]
    return encode_rows(data, options, exclude=tasks, by=by)


def members(encoded: Encoded) -> np.ndarray:
    """Return for each merged row the position of one of the rows given that it stands for."""
    member = np.empty(len(encoded.rows.x), dtype=np.intp)
    member[encoded.place] = np.arange(len(encoded.place))
    return member


def keep_rows(
    encoded: Encoded, tasks: list[Hashable], rows: np.ndarray, folds: np.ndarray, pull: np.ndarray
) -> Kept:
    """Keep some of the merged ``rows``, among which one whose copies were parted comes again."""
    few = thin(len(rows), _KEPT_ROWS)
    x, y, weights, *_ = encoded.rows
    weights, rows = weights[rows[few]] / np.bincount(rows)[rows[few]], rows[few]
    given = members(encoded)[rows]
    coded = [pd.factorize(encoded.data.frame[task].iloc[given]) for task in tasks]
    groupings = tuple(pd.Index(each[1], name=task) for task, each in zip(tasks, coded, strict=True))
    table = np.column_stack([x[rows], *(codes for codes, _ in coded)])
    return Kept(table, groupings, y[rows], weights, folds[few], pull[given])
