"""Read the cells of a CSV, TSV, xlsx or Parquet table. ``cells`` settles what they mean."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from ..warnings import warn
from .cells import Notation, tidy_text
from .headers import HEADER_ROWS, Header, check_distinct, find_header, holds
from .parquet import ParquetTable, read_parts
from .workbooks import read_sheets, unpacked_size

MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
MAX_BYTES = 1_000_000_000
MAX_WORKBOOK_BYTES = 200_000_000  # unpacked; workbooks are read far more slowly than text

# The comma is last, so that a single column of decimal commas is not split.
_MARKS = (";", "\t", ",")
_BATCH_ROWS = 10_000
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".zip", ".gz", ".sav", ".dta"}


def read_cells(
    path: Path, wanted: Sequence[str], notation: Notation, *, corner: str = ""
) -> pd.DataFrame:
    """The table whose header holds the ``wanted`` names, indexed by row number in the file.

    Cells of text files and workbooks come back as text, an empty cell as ``""``. Parquet columns
    keep their types. Empty rows, and columns without a name, are left out; but a first column
    without one is called ``corner``, if that is given.
    """
    suffix = path.suffix.lower()
    if path.is_dir():
        return _with_rows(_read_parquet(path, wanted))
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise ValueError(f"'{path}' {problem}. Give a CSV, TSV, xlsx or Parquet file.")
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"Cannot read {suffix} files. Save it as CSV, TSV, xlsx or Parquet.")
    if path.stat().st_size == 0:
        raise ValueError("The file is empty.")
    _check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    if is_parquet(path):
        cells = _read_parquet(path, wanted)
    elif suffix in {".xlsx", ".xlsm"}:
        cells = _read_workbook(path, wanted, notation.decimal_mark, corner)
    else:
        cells = _read_text(path, wanted, notation.encoding, corner)
    return _with_rows(cells)


def is_parquet(path: Path) -> bool:
    """A folder is taken for the files of one Parquet table."""
    return path.is_dir() or (path.is_file() and path.suffix.lower() in {".parquet", ".pq"})


def _with_rows(cells: pd.DataFrame) -> pd.DataFrame:
    if cells.empty:
        raise ValueError("The file has a header but no rows of data.")
    return cells


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise ValueError(
            f"The file has {count:,} {unit}, and the limit is {limit:,}. "
            "Use a part of it, call taskwise from Python, or give 'fit groups' a Parquet folder "
            "and --scheduler."
        )


def _check_shape(n_rows: int, n_columns: int) -> None:
    _check_limit(n_columns, MAX_COLUMNS, "columns")
    _check_limit(n_rows, MAX_ROWS, "rows")
    _check_limit(n_rows * n_columns, MAX_CELLS, "cells")


def _read_text(path: Path, wanted: Sequence[str], encoding: str, corner: str) -> pd.DataFrame:
    csv.field_size_limit(MAX_BYTES)
    try:
        heads = {mark: list(islice(_split(path, encoding, mark), HEADER_ROWS)) for mark in _MARKS}
        header = find_header(heads, wanted).with_corner(corner)
        return _table(_closed(_split(path, encoding, header.reading)), header, is_sheet=False)
    except LookupError:
        raise ValueError(f"Unknown --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    except UnicodeError:
        raise ValueError(
            f"The file is not {encoding} text. Name its encoding with --encoding "
            "(Excel on Windows writes cp1252 or utf-16), or save it as UTF-8."
        ) from None


def _split(path: Path, encoding: str, separator: str) -> Iterator[list[str]]:
    """The file's rows, and then an empty one, unless an open quote swallows it."""
    with open(path, encoding=encoding, newline="") as file:
        first = file.readline().removeprefix("\ufeff")
        if "\0" in first:
            raise UnicodeError  # UTF-16 without a byte-order mark passes for UTF-8
        lines = chain([first], file, ["\n"])
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _closed(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    for number, (row, following) in enumerate(pairwise(chain(rows, [None])), 1):
        if row and following is None:
            raise ValueError(f"Row {number} opens a quote that is never closed. Correct it.")
        yield row or []


def _read_workbook(path: Path, wanted: Sequence[str], decimal: str, corner: str) -> pd.DataFrame:
    _check_limit(unpacked_size(path), MAX_WORKBOOK_BYTES, "bytes when unpacked")
    heads = read_sheets(path, decimal, n_rows=HEADER_ROWS)
    header = find_header(heads, wanted).with_corner(corner)
    if sum(any(holds(row, wanted) for row in head) for head in heads.values()) > 1:
        warn(f"Several sheets hold these columns; only {header.reading!r} was read.")
    rows = read_sheets(path, decimal, only=header.reading)[header.reading]
    return _table(rows, header, is_sheet=True)


def _table(rows: Iterable[list[str]], header: Header, *, is_sheet: bool) -> pd.DataFrame:
    """The non-empty rows under the header, numbered from 1 as a spreadsheet shows them."""
    check_distinct(header.names)
    width = max(position for position, name in enumerate(header.names, 1) if name)
    body = _of_width(rows, header.row + 1, width, is_sheet)
    batches: list[pyarrow.Table] = []
    while batch := list(islice(body, _BATCH_ROWS)):
        _check_shape(len(batches) * _BATCH_ROWS + len(batch), width)
        batches.append(pyarrow.table([*map(pyarrow.array, zip(*batch, strict=True))], [""] * width))
    columns = pyarrow.concat_tables(batches).columns if batches else []
    named = {}
    for position, (name, column) in enumerate(zip(header.names, columns, strict=False), 1):
        text = tidy_text(pd.Series(pd.arrays.ArrowStringArray(column)))
        if name:
            named[name] = text
        elif text.ne("").any():
            warn(f"Column {position} has no name, and was left out.")
    cells = pd.DataFrame(named)
    return cells.set_axis(cells.index + header.row + 2)[cells.ne("").any(axis=1).to_numpy(bool)]


def _of_width(rows: Iterable[list[str]], skip: int, width: int, is_sheet: bool) -> Iterator[Any]:
    """Pad or trim each row. In a text file, a row of another length may have slipped."""
    odd = []
    for number, row in islice(enumerate(rows, 1), skip, None):
        if len(row) != width:
            overflows = any(map(str.strip, row[width:]))
            if overflows and not is_sheet:
                raise ValueError(
                    f"Row {number} has more cells than the header has names. Name every column, "
                    "and put quotes around cells that hold the separator, such as numbers with a "
                    "comma (see --decimal)."
                )
            if overflows or (not is_sheet and len(row) < width and any(map(str.strip, row))):
                odd.append(number)
            row = row[:width] + [""] * (width - len(row))
        yield row
    if odd and is_sheet:
        warn(f"A column after the last has no name, and was left out (first: row {odd[0]}).")
    elif odd:
        warn(
            f"Rows with fewer cells than the header: {len(odd):,}, first row {odd[0]}. "
            "Their last cells count as empty."
        )


def _read_parquet(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    table = ParquetTable.open(path, wanted)
    _check_shape(sum(part.n_rows for part in table.parts), len(table.schema))
    return read_parts(table.parts, table.schema)
