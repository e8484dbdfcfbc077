"""The cells of an xlsx workbook, spelt as a text file would, since a column can mix types."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .cells import UNCALCULATED

Place = tuple[int, int]  # row and column, from 1

_SAVE_AGAIN = (
    "Open it in a spreadsheet program, and save it as an ordinary xlsx workbook or as CSV."
)


def unpacked_size(path: Path) -> int:
    with _explaining_failure(), zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def read_sheets(
    path: Path, decimal: str, *, only: str | None = None, n_rows: int | None = None
) -> dict[str, list[list[str]]]:
    """The rows of every sheet, or of ``only`` one; there, formulas without a value are marked."""
    sheets: dict[str, list[list[str]]] = {}
    doubtful: dict[Place, Any] = {}
    with _worksheets(path, values=True) as worksheets:
        for sheet in (each for each in worksheets if only in (None, each.title)):
            rows = sheets[sheet.title] = []
            for row in sheet.iter_rows(max_row=n_rows):
                rows.append([_spelt(cell.value, decimal) for cell in row])
                # A formula that gave an empty text has another type.
                doubtful |= {
                    (cell.row, cell.column): cell.value
                    for cell in row
                    if only and not cell.value and cell.data_type == "n" and hasattr(cell, "row")
                }
    if not sheets:
        raise ValueError(f"The workbook is in Strict Open XML, or has no sheets. {_SAVE_AGAIN}")
    if only and doubtful:
        for row, column in _uncalculated(path, only, doubtful):
            sheets[only][row - 1][column - 1] = UNCALCULATED
    return sheets


def _uncalculated(path: Path, title: str, values: dict[Place, Any]) -> list[Place]:
    """openpyxl gives a cell's value or its formula, so empty cells and zeros need a second look."""
    with _explaining_failure(), zipfile.ZipFile(path) as archive:
        # Programs that cannot calculate store nothing or a zero, and ask the next one to do it.
        books = [name for name in archive.namelist() if name.endswith("workbook.xml")]
        stale = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in books)
    with _worksheets(path, values=False) as worksheets:
        sheet = next(each for each in worksheets if each.title == title)
        cells = (cell for row in sheet.iter_rows() for cell in row)
        formulas = ((cell.row, cell.column) for cell in cells if cell.data_type == "f")
        return [place for place in formulas if place in values and (stale or values[place] is None)]


@contextmanager
def _worksheets(path: Path, *, values: bool) -> Iterator[list[Any]]:
    import openpyxl  # a tenth of a second that other formats need not pay

    with open(path, "rb") as file, _explaining_failure(), warnings.catch_warnings():
        # openpyxl reports styles and extensions that it skips; the values are unaffected.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state too small a size
        yield book.worksheets


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        raise ValueError(
            "The file is not an xlsx workbook, is damaged or locked by a password, or has styles "
            f"that cannot be read ({error.__cause__ or error}). {_SAVE_AGAIN}"
        ) from None


def _spelt(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value).replace(".", decimal)
    if isinstance(value, str):
        return value
    return "" if value is None else str(value).removesuffix(" 00:00:00")
