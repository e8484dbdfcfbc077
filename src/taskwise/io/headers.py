"""Find the header of a table, and match the names that a user typed to its columns."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

HEADER_ROWS = 100  # the header is looked for in this many first rows
_NAMES_SHOWN = 12


class MissingColumnError(ValueError):
    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class Header(NamedTuple):
    reading: str  # the separator, or the sheet, under which it was found
    row: int  # counted from 0
    names: list[str]  # one a cell; empty where a column has no name

    def with_corner(self, name: str) -> "Header":
        return self._replace(names=[self.names[0] or name, *self.names[1:]])


def tidy(name: str) -> str:
    """Remove the differences that a reader cannot see: spaces around, and how accents are coded."""
    return unicodedata.normalize("NFC", name.strip())


def holds(names: Sequence[str], wanted: Sequence[str]) -> bool:
    return {_folded(name) for name in wanted} <= {_folded(name) for name in names}


def find_header(readings: Mapping[str, list[list[str]]], wanted: Sequence[str]) -> Header:
    """The first row that holds the ``wanted`` names, under any reading of the file's first rows."""
    rows = [
        Header(reading, number, names)
        for reading, head in readings.items()
        for number, cells in enumerate(head)
        if any(names := [tidy(cell) for cell in cells])
    ]
    if not rows:
        raise ValueError("The file is empty.")
    found = [row for row in rows if holds(row.names, wanted)]
    if found:
        # A lone cell with the target's name is a title, if a fuller row holds that name too.
        return next((row for row in found if _width(row) > 1), found[0])
    closest = max(rows, key=lambda row: _resemblance(row, wanted))
    absent = next(name for name in wanted if not holds(closest.names, [name]))
    raise MissingColumnError(_no_such_column(absent, closest.names), absent)


def check_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}. Give each its own name.")


def match_name(name: str, columns: Sequence[str]) -> str:
    """The column with this name or, failing that, the only one with it in another letter case."""
    if tidy(name) in columns:
        return tidy(name)
    matches = [column for column in columns if _folded(column) == _folded(name)]
    if len(matches) > 1:
        raise ValueError(
            f"{name!r} could be column {matches[0]!r} or {matches[1]!r}. "
            "Use the exact letter case, or rename one of them."
        )
    if not matches:
        raise MissingColumnError(_no_such_column(name, columns), name)
    return matches[0]


def _folded(name: str) -> str:
    return tidy(name).casefold()


def _width(row: Header) -> int:
    return sum(map(bool, row.names))


def _nearest(name: str, columns: Sequence[str], cutoff: float) -> str | None:
    spelling = {_folded(column): column for column in columns if column}
    close = difflib.get_close_matches(_folded(name), spelling, n=1, cutoff=cutoff)
    return spelling[close[0]] if close else None


def _resemblance(row: Header, wanted: Sequence[str]) -> tuple[int, bool, int]:
    """Rank rows that lack a wanted name by how likely each is to be the header all the same."""
    present = {_folded(name) for name in row.names}
    n_found = sum(_folded(name) in present for name in wanted)
    words = sum(name[:1].isalpha() for name in row.names)
    return n_found, words > 1 and _nearest(wanted[0], row.names, 0.75) is not None, words


def _no_such_column(name: str, columns: Sequence[str]) -> str:
    named = [column for column in columns if column]
    listed = ", ".join(repr(column[:40]) for column in named[:_NAMES_SHOWN])
    if len(named) > _NAMES_SHOWN:
        listed += f" and {len(named) - _NAMES_SHOWN} more"
    nearest = _nearest(name, named, 0.5)
    hint = f" Did you mean {nearest!r}?" if nearest else ""
    return f"The file has no column {name!r}.{hint} Its columns are {listed}."
