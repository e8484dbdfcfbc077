"""A Parquet folder, read part by part on a Dask cluster, for the command line."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow

from ..warnings import warn
from ..wording import count
from .cells import Notation, is_empty, is_missing, is_text, to_numbers
from .columns import translate
from .headers import tidy
from .parquet import ParquetTable, read_parts
from .roles import Dataset, Roles, TargetKind, complete, read_column, resolve, with_values

MAX_TEXTS = 100_000  # different ones in a feature; they are all gathered on one machine


class _Survey(NamedTuple):
    """What one part holds, in its rows that have a target."""

    no_rows: pd.DataFrame  # for the types
    n_left_out: int
    texts: dict[str, pd.Series]  # each text column's different cells
    filled: set[str]  # the columns that have a value


def delayed_cells(path: Path, wanted: Sequence[str]) -> list[Any]:
    """Return the delayed cells of each part."""
    return _delayed(ParquetTable.open(path, wanted), path)


def read_for_cluster(
    path: Path, roles: Roles, notation: Notation, target_kind: TargetKind = "numbers"
) -> Dataset:
    """Like ``read_for_fit``, and with the same types and order, but as Dask collections."""
    table = ParquetTable.open(path, roles.named())
    roles = resolve(roles, [tidy(name) for name in table.schema.names])
    used = {*roles.features, *roles.special()}
    schema = pyarrow.schema(field for field in table.schema if tidy(field.name) in used)
    cells = _delayed(table._replace(schema=schema), path)
    has_labels = target_kind == "labels"
    if target_kind == "either":
        some = dask.compute(*(dask.delayed(_few_values)(part[roles.target]) for part in cells))
        has_labels = len(set().union(*some)) <= 2
    parts = [
        dask.delayed(partial(_with_target, roles, notation, has_labels))(part) for part in cells
    ]
    surveys = dask.compute(*map(dask.delayed(partial(_survey, roles)), cells, parts))

    if n_left_out := sum(each.n_left_out for each in surveys):
        warn(f"Left out {count(n_left_out, 'row')} with an empty target {roles.target!r}.")
    roles = with_values(roles, {name for each in surveys for name in each.filled})
    # What a text means is settled once for all parts, which could each suggest something else.
    meanings = {
        name: _meanings(pd.concat([each.texts[name] for each in surveys]), roles, notation)
        for name in surveys[0].texts
        if name in roles.features or name in roles.special()
    }
    convert = partial(_convert, roles, notation, meanings)
    shipped = dask.delayed(convert, traverse=False)
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_delayed(
            [shipped(part) for part in parts], meta=convert(surveys[0].no_rows), verify_meta=False
        )
    X = frame[[name for name in frame.columns if name not in (roles.target, roles.weight)]]
    return Dataset(X, frame[roles.target], roles.weight and frame[roles.weight], roles)


def _delayed(table: ParquetTable, path: Path) -> list[Any]:
    if not (parts := [part for part in table.parts if part.n_rows]):
        raise ValueError(f"'{path}' has columns but no rows of data.")
    return [dask.delayed(partial(read_parts, [part], table.schema))() for part in parts]


def _few_values(column: pd.Series) -> list[Any]:
    return column[~is_missing(column)].unique()[:3].tolist()


def _with_target(
    roles: Roles, notation: Notation, has_labels: bool, cells: pd.DataFrame
) -> pd.DataFrame:
    if has_labels:
        rows = cells[~is_missing(cells[roles.target])]
    else:
        rows = cells.assign(**{roles.target: to_numbers(cells[roles.target], notation)})
        rows = rows[rows[roles.target].notna()]
    if roles.weight:
        weights = complete(to_numbers(rows[roles.weight], notation), "weight")
        rows = rows.assign(**{roles.weight: weights})
    return rows


def _survey(roles: Roles, cells: pd.DataFrame, rows: pd.DataFrame) -> _Survey:
    texts = {name: column.drop_duplicates() for name, column in rows.items() if is_text(column)}
    return _Survey(
        rows.head(0).copy(),
        len(cells) - len(rows),
        {
            name: text[: MAX_TEXTS + 1] if name in roles.features else text
            for name, text in texts.items()
        },
        {name for name, column in rows.items() if not is_empty(column).all()},
    )


def _meanings(text: pd.Series, roles: Roles, notation: Notation) -> dict[str, Any]:
    text = text.drop_duplicates()
    if text.name in roles.features and len(text) > MAX_TEXTS:
        raise ValueError(
            f"Column {text.name!r} is stored as text, with over {MAX_TEXTS:,} different values. "
            "Store it as numbers or dates, or leave it out with --drop."
        )
    return dict(zip(text.tolist(), read_column(text, roles, notation).tolist(), strict=True))


def _convert(
    roles: Roles, notation: Notation, meanings: dict[str, dict[str, Any]], rows: pd.DataFrame
) -> pd.DataFrame:
    columns = {}
    for name, column in rows.items():
        if name in meanings:
            columns[name] = translate(column, meanings[name])
        elif name in (roles.target, roles.weight):
            columns[name] = column
        elif name in roles.features or name in roles.special():
            columns[name] = read_column(column, roles, notation)
    return pd.DataFrame(columns)
