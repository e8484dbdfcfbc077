"""Read the cells of a CSV, TSV, xlsx or Parquet table. ``cells`` settles what they mean."""

import codecs
import csv
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow
import pyarrow.dataset

from ..warnings import warn
from .cells import Notation, tidy_text
from .headers import HEADER_ROWS, Header, find_header, holds, tidy

MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
MAX_BYTES = 1_000_000_000
MAX_WORKBOOK_BYTES = 200_000_000  # unpacked; workbooks are read far more slowly than text

# The comma is last, so that a single column of decimal commas is not split.
_SEPARATORS = (";", "\t", ",")
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".zip", ".gz", ".sav", ".dta"}


def read_cells(path: Path, wanted: Sequence[str], notation: Notation) -> pd.DataFrame:
    """The table whose header holds the ``wanted`` names, indexed by row number in the file.

    Cells of text files and workbooks come back as text, an empty cell as ``""``. Parquet columns
    keep their types. Empty rows, and columns without a name, are left out.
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
        cells = _read_workbook(path, wanted, notation)
    else:
        cells = _read_text(path, wanted, notation.encoding)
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


def _check_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}. Give each its own name.")


def _read_text(path: Path, wanted: Sequence[str], encoding: str) -> pd.DataFrame:
    try:
        codec = codecs.lookup(encoding).name
        "".encode(codec)  # codecs such as hex are not text encodings
    except LookupError:
        raise ValueError(f"Unknown --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    try:
        return _read_delimited(path, wanted, "utf-8-sig" if codec == "utf-8" else codec)
    except UnicodeError:
        raise ValueError(
            f"The file is not {encoding} text. Name its encoding with --encoding "
            "(Excel on Windows writes cp1252 or utf-16), or save it as UTF-8."
        ) from None
    except (csv.Error, pd.errors.ParserError) as error:
        if long_row := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(int(long_row[1])) from None
        raise ValueError(
            f"The file is not valid CSV; look for a quote that is never closed ({error})."
        ) from None


def _read_delimited(path: Path, wanted: Sequence[str], encoding: str) -> pd.DataFrame:
    with open(path, encoding=encoding, newline="") as file:
        lines = list(islice(file, HEADER_ROWS))
    if "\0" in lines[0]:
        raise UnicodeError  # UTF-16 without a byte-order mark passes for UTF-8
    heads = {mark: _split(lines, mark) for mark in _SEPARATORS}
    header = find_header(heads, wanted)
    _check_shape(_count_lines(path) - header.row - 1, len(header.names))
    # One spare column takes the trailing separator that some programs put on data rows only.
    width = max(map(len, heads[header.reading][header.row :])) + 1
    _check_limit(width - 2, MAX_COLUMNS, "columns")
    with open(path, encoding=encoding) as file:
        grid = pd.read_csv(
            file,
            sep=header.reading,
            names=range(width),
            skiprows=header.row,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    grid = _below_header(grid.set_axis(grid.index + header.row), header)
    n_named = max(position for position, name in enumerate(header.names) if name) + 1
    overflows = grid.iloc[:, n_named:].ne("").any(axis=1)
    if overflows.any():
        raise _too_many_cells(overflows.idxmax())
    # pandas pads a short row in silence, and only a row that ends in an empty cell can be one.
    if suspects := set(grid.index[grid[n_named - 1] == ""]):
        with open(path, encoding=encoding) as file:
            rows = enumerate(csv.reader(file, delimiter=header.reading, skipinitialspace=True), 1)
            short = [number for number, row in rows if len(row) < n_named and number in suspects]
        if short:
            warn(
                f"Rows with fewer cells than the header: {len(short):,}, first row {short[0]}. "
                "Their last cells count as empty."
            )
    return _named_columns(grid, header)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """The rows under this separator, as far as they make sense: it may be the wrong one."""
    rows: list[list[str]] = []
    try:
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        if not rows and separator == _SEPARATORS[-1]:
            raise
    return rows


def _count_lines(path: Path) -> int:
    with open(path, "rb") as file:
        blocks = iter(partial(file.read, 1 << 20), b"")
        return sum(block.count(b"\n") or block.count(b"\r") for block in blocks)


def _too_many_cells(row: int) -> ValueError:
    return ValueError(
        f"Row {row} has more cells than the header has names. Name every column, and put quotes "
        "around cells that hold the separator, such as numbers with a comma (see --decimal)."
    )


def _read_workbook(path: Path, wanted: Sequence[str], notation: Notation) -> pd.DataFrame:
    def read_sheet(book: pd.ExcelFile, sheet: str, n_rows: int | None) -> pd.DataFrame:
        grid = pd.read_excel(book, sheet, header=None, nrows=n_rows, dtype=object, na_filter=False)
        return grid.map(partial(_cell_text, decimal=notation.decimal_mark))

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        _check_limit(unpacked, MAX_WORKBOOK_BYTES, "bytes when unpacked")
        with warnings.catch_warnings():
            # openpyxl reports styles and extensions that it skips; the values are unaffected.
            warnings.filterwarnings("ignore", module="openpyxl")
            with pd.ExcelFile(path, engine="openpyxl") as book:
                heads = {
                    sheet: read_sheet(book, sheet, HEADER_ROWS).to_numpy().tolist()
                    for sheet in book.sheet_names
                }
                header = find_header(heads, wanted)
                _check_limit(len(header.names), MAX_COLUMNS, "columns")
                grid = read_sheet(book, header.reading, None)
    except (zipfile.BadZipFile, KeyError, ParseError) as error:
        raise ValueError(f"The file is not an xlsx workbook, or is damaged ({error}).") from None
    if sum(any(holds(row, wanted) for row in head) for head in heads.values()) > 1:
        warn(f"Several sheets hold these columns; only {header.reading!r} was read.")
    return _named_columns(_below_header(grid, header), header)


def _cell_text(value: Any, decimal: str) -> str:
    """Spell a workbook's cell as a text file would, since one column can mix numbers and text."""
    if isinstance(value, float):
        # pandas gives NaN for an error such as #DIV/0!, which must not pass for an empty cell.
        return "#ERROR" if pd.isna(value) else repr(value).replace(".", decimal)
    return str(value).removesuffix(" 00:00:00")


def _below_header(grid: pd.DataFrame, header: Header) -> pd.DataFrame:
    """The non-empty rows under the header, numbered from 1 as a spreadsheet shows them."""
    body = grid.loc[header.row + 1 :]
    body = pd.DataFrame({position: tidy_text(column) for position, column in body.items()})
    return body.set_axis(body.index + 1)[body.ne("").any(axis=1).to_numpy()]


def _named_columns(grid: pd.DataFrame, header: Header) -> pd.DataFrame:
    _check_distinct(header.names)
    names = {position: name for position, name in enumerate(header.names) if name}
    for position in grid.columns.difference(list(names)):
        if grid[position].ne("").any():
            warn(f"Column {position + 1} has no name, and was left out.")
    return grid[list(names)].rename(columns=names)


def open_parquet(path: Path) -> pyarrow.dataset.Dataset:
    """Open a Parquet file, or a folder of them with the same columns, without reading any rows."""
    kind = "holds a file that is" if path.is_dir() else "is"
    try:
        dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
        schemas = {part.path: part.physical_schema for part in dataset.get_fragments()}
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"'{path}' {kind} not Parquet, or is damaged ({error}).") from None
    if not schemas:
        raise ValueError(f"The folder '{path}' holds no Parquet files.")
    # pyarrow goes by the first file, and would drop or blank the columns that differ in silence.
    (first, expected), *others = schemas.items()
    for name, schema in others:
        if differing := sorted(set(schema.names) ^ set(expected.names)):
            raise ValueError(
                f"Column {differing[0]!r} is in only one of '{first}' and '{name}'. The files of "
                "a folder must have the same columns."
            )
    return dataset


def _read_parquet(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    dataset = open_parquet(path)
    try:
        _check_shape(dataset.count_rows(), len(dataset.schema))
        frame = dataset.to_table().to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"'{path}' cannot be read as one Parquet table ({error}).") from None
    return parquet_cells(frame, wanted)


def parquet_cells(frame: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Rows from Parquet as cells: numbered from 1, with tidy names and text, and plain types."""
    # An index is a column only if someone named it. Dask stores a placeholder for no name.
    unnamed = (None, "__null_dask_index__", *frame.columns)
    frame = frame.reset_index([name for name in frame.index.names if name not in unnamed])
    frame.columns = [tidy(str(name)) for name in frame.columns]
    _check_distinct(list(frame.columns))
    find_header({"": [list(frame.columns)]}, wanted)
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    for name, column in frame.items():
        content = pd.api.types.infer_dtype(column)
        if content == "string":
            frame[name] = tidy_text(column)
        elif content == "decimal":
            frame[name] = column.astype(float)
        elif content == "date":
            frame[name] = pd.to_datetime(column)
    return frame
