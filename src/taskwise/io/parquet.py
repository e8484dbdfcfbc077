"""A Parquet file, or a folder of them, as one table: the same in memory and on a cluster."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet

from .cells import tidy_text
from .headers import check_distinct, find_header, tidy

# The names under which pandas and Dask store an index that has none.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_PART_BYTES = 256_000_000
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    """One file of the table, or some row groups of a large one."""

    path: Path  # absolute, since workers have working directories of their own
    row_groups: list[int]
    first_row: int  # in the table, from 1
    n_rows: int
    implied: dict[str, str | range | None]  # columns that are not stored: folders, a range index


class ParquetTable(NamedTuple):
    parts: list[Part]  # in the order written: part.2 before part.10
    schema: pa.Schema  # each column with a type that holds the values of every part

    @classmethod
    def open(cls, path: Path, wanted: Sequence[str]) -> Self:
        """Settle the parts and the types, without reading any rows."""
        with _explaining_failure(path):
            files = pyarrow.dataset.dataset(path, pa.schema([]), format="parquet").files
        if not files:
            raise ValueError(f"The folder '{path}' holds no Parquet files.")
        parts: list[Part] = []
        types, first_row = {}, 1
        for file in map(Path, sorted(files, key=_natural_order)):
            with _explaining_failure(file), _open(file) as opened:
                stored, metadata = opened.schema_arrow, opened.metadata
            check_distinct([tidy(name) for name in stored.names])
            implied = _implied(file, path, stored, metadata.num_rows)
            types[file] = {
                field.name: field.type for field in stored if not _UNNAMED_INDEX.match(field.name)
            } | {
                name: pa.int64() if isinstance(value, range) else pa.string()
                for name, value in implied.items()
            }
            parts += _divide(file, metadata, first_row, implied)
            first_row += metadata.num_rows
        schema = _common_schema(types)
        find_header({"": [schema.names]}, wanted)
        return cls(parts, schema)


def read_parts(parts: Sequence[Part], schema: pa.Schema) -> pd.DataFrame:
    """Consecutive parts as cells: with row numbers, tidy names and text, and plain types."""
    table = pa.concat_tables([_read_part(part, schema) for part in parts])
    cells = pd.DataFrame({tidy(name): _to_pandas(table[name]) for name in schema.names})
    return cells.set_axis(cells.index + parts[0].first_row)


def _open(file: Path) -> pyarrow.parquet.ParquetFile:
    # As nanoseconds, the INT96 dates of Spark and Hive would wrap round after the year 2262.
    return pyarrow.parquet.ParquetFile(file, coerce_int96_timestamp_unit="us")


@contextmanager
def _explaining_failure(file: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError | PermissionError):
            raise
        raise ValueError(f"'{file}' is not Parquet, or is damaged ({error}).") from None


def _natural_order(name: str) -> list[Any]:
    pieces = re.split("([0-9]+)", name)
    return [(int(piece), piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def _implied(file: Path, root: Path, stored: pa.Schema, n_rows: int) -> dict[str, Any]:
    """Subfolders such as ``shop=007``, as typed, and a named index that pandas kept as a range."""
    implied: dict[str, Any] = {}
    for folder in file.relative_to(root).parts[:-1]:
        name, equals, value = folder.partition("=")
        if equals:
            implied[unquote(name)] = None if value == _NULL_FOLDER else unquote(value)
    for index in (stored.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None:
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == n_rows and not _UNNAMED_INDEX.match(str(index["name"])):
                implied[str(index["name"])] = values
    return {name: value for name, value in implied.items() if name not in stored.names}


def _divide(file: Path, metadata: Any, first_row: int, implied: dict[str, Any]) -> Iterator[Part]:
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    size = max((group.total_byte_size for group in groups), default=0)
    step, start = max(1, _PART_BYTES // max(size, 1)), 0
    for at in range(0, len(groups) or 1, step):
        stop = start + sum(group.num_rows for group in groups[at : at + step])
        here = {
            name: value[start:stop] if isinstance(value, range) else value
            for name, value in implied.items()
        }
        numbers = list(range(len(groups))[at : at + step])
        yield Part(file.absolute(), numbers, first_row + start, stop - start, here)
        start = stop


def _common_schema(types: dict[Path, dict[str, pa.DataType]]) -> pa.Schema:
    first, expected = next(iter(types.items()))
    for file, found in types.items():
        if differing := sorted(found.keys() ^ expected.keys()):
            raise ValueError(
                f"Column {differing[0]!r} is in only one of '{first}' and '{file}'. The files of "
                "a folder must have the same columns."
            )
    return pa.schema(
        (name, _common_type(name, {found[name]: file for file, found in reversed(types.items())}))
        for name in expected
    )


def _common_type(name: str, files: dict[pa.DataType, Path]) -> pa.DataType:
    """The narrowest type that holds each of these. Numbers widen, but only to other numbers."""

    def unified(*kinds: pa.DataType) -> pa.DataType:
        schemas = [pa.schema({name: _plain(kind)}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]

    for one, other in combinations(files, 2):
        try:
            unified(one, other)
        except pa.ArrowException:
            raise ValueError(
                f"Column {name!r} is {other} in '{files[other]}', but {one} in '{files[one]}'. "
                "Write the files of a folder with the same types."
            ) from None
    common = unified(*files)
    if all(map(pa.types.is_dictionary, files)):  # categories, whose order is the user's
        return pa.dictionary(pa.int32(), common)
    return common


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return kind.value_type
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_decimal128(kind):  # with room for the whole numbers of another part
        return pa.decimal128(38, kind.scale)
    if pa.types.is_floating(kind):  # a narrower one cannot hold the whole numbers of another part
        return pa.float64()
    return pa.timestamp("ms") if pa.types.is_date(kind) else kind


def _read_part(part: Part, schema: pa.Schema) -> pa.Table:
    with _explaining_failure(part.path), _open(part.path) as opened:
        names = [name for name in schema.names if name not in part.implied]
        stored = opened.read_row_groups(part.row_groups, names)
    columns = []
    for name, kind in zip(schema.names, schema.types, strict=True):
        if name not in part.implied:
            column = stored[name]
        elif isinstance(value := part.implied[name], range):
            column = pa.array(value, pa.int64())
        else:
            column = pa.repeat(pa.scalar(value, pa.string()), part.n_rows)
        try:
            columns.append(column.cast(kind))
        except pa.ArrowException as error:
            raise ValueError(
                f"Column {name!r} is {column.type} in '{part.path}', and cannot be read exactly "
                f"as the {kind} that other files need ({error}). Write them with the same types."
            ) from None
    return pa.table(columns, schema=schema)


def _to_pandas(column: pa.ChunkedArray) -> pd.Series:
    """Whole numbers may be ids, and so never pass through floats."""
    if pa.types.is_decimal(column.type):
        # By way of text, each gets the nearest float.
        text = pc.replace_substring_regex(column.cast(pa.string()), r"^(0)\.?E.*|\.0*$", r"\1")
        if not pc.all(pc.match_substring_regex(text, "^-?[0-9]+$")).as_py():
            return text.cast(pa.float64()).to_pandas()
        try:
            column = text.cast(pa.int64())
        except pa.ArrowInvalid:
            return pd.Series([cell and int(cell) for cell in text.to_pylist()], dtype=object)
    if pa.types.is_integer(column.type) and column.null_count:
        nullable = pd.UInt64Dtype() if column.type == pa.uint64() else pd.Int64Dtype()
        return column.to_pandas(types_mapper=lambda _: nullable)
    if pa.types.is_binary(column.type):  # Impala and older Hive store text so
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.string())
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return tidy_text(pd.Series(pd.arrays.ArrowStringArray(column)))
    return column.to_pandas()
