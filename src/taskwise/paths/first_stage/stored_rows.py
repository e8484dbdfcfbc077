"""Encoding rows apart from their task columns, and keeping some of them with a first stage."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from ...grouped.cautions import warn_of_thin_groups
from ...tables.data import Data
from ...tables.encoding import find_many
from ...tables.inputs import require_complete
from ...tables.readings import read_finite
from ...tables.splits import find_time, time_blocks
from ..core.fitting import Encoded, encode_rows, members
from ..core.options import Options
from ..core.stage import StoredRows
from ..core.tuning import thin

_STORED_ROWS = 4_000
_TIME_BLOCKS = 20


def check_tasks(data: Data, tasks: list[Hashable]) -> None:
    """Refuse a task column with gaps, and warn of one whose groups are too small or too few."""
    for column in tasks:
        require_complete(data.frame[column], f"The task column {column!r}")
        sizes = pd.Series(data.weights).clip(lower=1).groupby(data.frame[column], observed=True)
        warn_of_thin_groups(column, sizes.sum().to_numpy())


def encode_apart(
    data: Data, options: Options, tasks: list[Hashable], *, may_pool: bool = False
) -> Encoded:
    """Encode all but the task columns and, if a grouped base ``may_pool`` them, the features of
    many categories. Rows that differ in those are not merged."""
    features = [label for label in data.frame.columns if label not in tasks]
    pooled = tuple(find_many(data.frame, features, options.categorical)) if may_pool else ()
    apart, by = [*tasks, *(source.column for source in pooled)], None
    if apart:  # numbered by name, so that the order of the rows does not matter
        by = data.frame.groupby(apart, observed=True, sort=False, dropna=False).ngroup().to_numpy()
        first = data.frame[apart].astype(str).iloc[np.unique(by, return_index=True)[1]]
        by = np.argsort(np.lexsort(first.to_numpy(dtype=str).T))[by - by.min()]
    encoded = encode_rows(data, options, exclude=apart, by=by)
    encoding = replace(encoded.schema.encoding, pooled=pooled)
    return encoded._replace(schema=replace(encoded.schema, encoding=encoding))


def pooled_columns(encoded: Encoded) -> list[Hashable]:
    return [source.column for source in encoded.schema.encoding.pooled]


def store_rows(
    encoded: Encoded,
    tasks: list[Hashable],
    rows: np.ndarray,
    folds: np.ndarray,
    self_influence: np.ndarray,
) -> StoredRows:
    """Keep some of the merged ``rows``, among which one whose copies were parted comes again.

    ``folds`` and ``self_influence`` are of those ``rows``.
    """
    few = thin(len(rows), _STORED_ROWS)
    x, y, weights, *_ = encoded.rows
    weights, rows = weights[rows[few]] / np.bincount(rows)[rows[few]], rows[few]
    given = members(encoded)[rows]
    apart = [*tasks, *pooled_columns(encoded)]
    coded = [pd.factorize(encoded.data.frame[label].iloc[given]) for label in apart]
    groupings = tuple(pd.Index(each[1], name=name) for name, each in zip(apart, coded, strict=True))
    table = np.column_stack([x[rows], *(codes for codes, _ in coded)])
    return StoredRows(
        table,
        groupings,
        y[rows],
        weights,
        folds[few],
        self_influence[..., few],
        _clusters(encoded.data, tasks, given),
    )


def _clusters(data: Data, tasks: list[Hashable], rows: np.ndarray) -> np.ndarray | None:
    """Number the independent units of some rows: their groups, tasks or blocks of time."""
    if data.groups is not None:
        return pd.factorize(data.groups[rows])[0]
    if tasks:
        return pd.factorize(data.frame[tasks[0]].iloc[rows])[0]
    if (time := find_time(data.frame)) is None:
        return None
    times = read_finite(data.frame[time].iloc[rows], "date")
    return pd.factorize(time_blocks(times, data.weights[rows], _TIME_BLOCKS))[0]
