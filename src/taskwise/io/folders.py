"""A Parquet folder, read part by part on a Dask cluster, for the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd

from ..warnings import warn
from ..wording import count, quote
from .cells import Notation, is_text
from .columns import to_feature
from .files import open_parquet, parquet_cells
from .roles import Dataset, Roles, resolve


def read_parts(path: Path, wanted: Sequence[str]) -> tuple[pd.DataFrame, list[Any]]:
    """Return the cells of the first few rows, and the delayed cells of each part."""
    dataset = open_parquet(path)
    head = parquet_cells(dataset.head(10_000).to_pandas(), wanted)
    if head.empty:
        raise ValueError(f"'{path}' has columns but no rows of data.")
    # Workers have working directories of their own.
    frame = dd.read_parquet(path.resolve(), parquet_file_extension=None)
    return head, [dask.delayed(parquet_cells)(part, []) for part in frame.to_delayed()]


def read_for_cluster(path: Path, roles: Roles, notation: Notation) -> Dataset:
    """Like ``read_for_fit``, but as Dask collections, and with every column of its stored type."""
    head, parts = read_parts(path, roles.named())
    roles = resolve(roles, list(head.columns))
    # Guessing a type from the text could come out differently in each part.
    for name in roles.features:
        if name not in roles.categorical and _is_mistyped(head[name], notation):
            raise ValueError(
                f"Column {name!r} is stored as text, but holds values such as "
                f"{quote(head[name].unique(), 2)}. Store it as numbers, dates or booleans, or name "
                "it in --categorical."
            )

    names = [name for name in head.columns if name in roles.features or name in roles.special()]
    if n_gaps := sum(dask.compute(*(part[roles.target].isna().sum() for part in parts))):
        warn(f"Left out {count(n_gaps, 'row')} with an empty target {roles.target!r}.")
    chosen = [dask.delayed(_choose)(part, names, roles.target) for part in parts]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_delayed(chosen, meta=_choose(head, names, roles.target), verify_meta=False)
    X = frame[[name for name in names if name not in (roles.target, roles.weight)]]
    return Dataset(X, frame[roles.target], roles.weight and frame[roles.weight], roles)


def _is_mistyped(column: pd.Series, notation: Notation) -> bool:
    if not is_text(column):
        return False
    values = to_feature(column, notation).dropna()
    return not values.empty and not isinstance(values.iloc[0], str)


def _choose(cells: pd.DataFrame, names: list[str], target: str) -> pd.DataFrame:
    rows = cells.loc[cells[target].notna(), names]
    texts = {name: column.mask(column == "") for name, column in rows.items() if is_text(column)}
    return rows.assign(**texts)
