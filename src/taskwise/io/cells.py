"""Turn a column of cells into numbers or dates, or say which cell stands in the way.

Columns are named and indexed by row number, as ``files.read_cells`` gives them, so that every
message can point at a cell.
"""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..warnings import warn
from .headers import tidy

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "<na>", "nat")

_SPACES = " \u00a0\u202f"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
    r"|[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{4}|[0-9]{2})"
    rf"|[0-9]{{1,2}}[- ]{_MONTH}[- ][0-9]{{2,4}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}})"
    r"(?:[ T,].*)?"
)


@dataclass(frozen=True)
class Notation:
    """How a file spells its text, numbers and dates; one field for each command-line option."""

    encoding: str = "utf-8"
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.thousands not in (None, *".,'’_", *_SPACES):
            raise ValueError(
                f"--thousands must be a comma, point, space or apostrophe, not {self.thousands!r}."
            )
        if self.thousands == self.decimal_mark:
            raise ValueError("--decimal and --thousands must differ.")

    @property
    def decimal_mark(self) -> str:
        return self.decimal or ("," if self.thousands == "." else ".")


def tidy_text(column: pd.Series) -> pd.Series:
    """Text without spaces around it and with accents coded one way; ``""`` where it is missing."""
    text = column.astype("string[pyarrow]").fillna("").str.strip("\0")  # fixed-width exports pad so
    text = text.str.strip()
    # Normalising goes cell by cell in Python, so it is kept for the few cells that can need it.
    if (accented := text.str.contains(r"[^\x00-\x7f]").astype(bool)).any():
        text[accented] = [tidy(cell) for cell in text[accented]]
    return text


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def is_empty(column: pd.Series) -> pd.Series:
    return (column == "" if is_text(column) else column.isna()).astype(bool)


def is_missing(column: pd.Series) -> pd.Series:
    """Empty cells, and those with a word such as NA. For numbers and dates: NA can be a label."""
    if not is_text(column):
        return column.isna()
    return column.str.lower().isin(("", *MISSING_WORDS)).astype(bool)


def point_at(column: pd.Series, chosen: pd.Series) -> str:
    """The start of a message about the first of the ``chosen`` cells."""
    row = chosen.idxmax()
    return f"Column {column.name!r}, row {row}: {str(column[row])[:60]!r}"


def is_number(text: pd.Series, notation: Notation) -> pd.Series:
    point = re.escape(notation.decimal_mark)
    whole = "[0-9]+"
    if notation.thousands:
        # Groups of two before the last are the Indian way, as in 12,34,567.
        mark = _thousands_pattern(notation)
        whole = f"(?:[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}|[0-9]+)"
    pattern = f"[+−-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    return text.str.fullmatch(pattern).astype(bool)


def _thousands_pattern(notation: Notation) -> str:
    return f"[{_SPACES if notation.thousands in tuple(_SPACES) else notation.thousands}]"


def to_numbers(column: pd.Series, notation: Notation, remedy: str = "Correct it.") -> pd.Series:
    """The column as floats, NaN where a value is missing."""
    if column.dtype.kind in "biuf":
        numbers = column.astype(float)
    else:
        text = tidy_text(column)
        valid = is_number(text, notation)
        stray = ~valid & ~is_missing(text)
        if stray.any():
            advice = _number_advice(text[stray], notation) or remedy
            raise ValueError(f"{point_at(text, stray)} is not a number. {advice}")
        _warn_of_thousands_points(text[valid], notation)
        digits = text[valid].str.replace("−", "-")
        if notation.thousands:
            digits = digits.str.replace(_thousands_pattern(notation), "", regex=True)
        numbers = digits.str.replace(",", ".").astype(float).reindex(column.index)
    if (infinite := np.isinf(numbers)).any():
        raise ValueError(f"{point_at(column, infinite)} is not a finite number. Correct it.")
    return numbers


def _number_advice(strays: pd.Series, notation: Notation) -> str | None:
    """The options, if there are any, under which the stray cells are numbers."""
    sample = strays.iloc[:1000]
    readings = [(",", None), (".", ","), (",", "."), (".", " "), (",", " "), (".", "'")]
    options = [
        f"--decimal '{decimal}'" + (f" --thousands {thousands!r}" if thousands else "")
        for decimal, thousands in readings
        if is_number(sample, Notation(decimal=decimal, thousands=thousands)).all()
    ]
    if is_number(sample, Notation()).all():
        return "It has a decimal point, against --decimal or --thousands."
    if not options:
        return None
    if "--decimal '.' --thousands ','" in options[1:]:
        return "Pass --decimal ',' if the comma marks decimals, or --thousands ',' if thousands."
    return f"Pass {options[0]}."


def _warn_of_thousands_points(text: pd.Series, notation: Notation) -> None:
    """987 beside 1.234 and 2.500, and never another number of decimals, suggests thousands."""
    if notation.decimal or notation.thousands:
        return
    pointed = text.str.contains(".", regex=False).astype(bool)
    if 3 <= pointed.sum() < len(text) and text.str.fullmatch(r"-?[0-9]{1,3}(\.[0-9]{3})?").all():
        warn(
            f"{point_at(text, pointed)} was read with a decimal point. If the point marks "
            "thousands, pass --thousands '.'; if not, --decimal '.' silences this."
        )


def looks_like_dates(text: pd.Series, notation: Notation) -> bool:
    """Whether most of these cells, none of them missing, are dates."""
    sample = text.iloc[:: max(1, len(text) // 1000)]
    dates = sample.str.lower().str.replace("t(?=[0-9])", " ", regex=True).str.fullmatch(_DATE)
    if notation.date_format:
        dates = dates | _parse_dates(sample, notation.date_format).notna()
    return bool(dates.mean() > 0.5)


def to_dates(column: pd.Series, notation: Notation) -> pd.Series:
    """The column as dates, NaT where one is missing. Times with an offset are moved to UTC."""
    if column.dtype.kind == "M":
        return column
    text = tidy_text(column)
    text = text[~is_missing(text)]
    if notation.date_format:
        # Workbooks and other columns may hold ISO dates, whatever the format of the typed ones.
        formats = [notation.date_format]
        readings = [_parse_dates(text, formats[0]).fillna(_parse_iso_dates(text))]
    else:
        formats, readings = ["ISO8601"], [_parse_iso_dates(text)]
        if readings[0].isna().any():
            formats += _guess_formats(text)
            readings += [_parse_dates(text, spelling) for spelling in formats[1:]]
    complete = [number for number, dates in enumerate(readings) if dates.notna().all()]
    if not complete:
        unread = min((dates.isna() for dates in readings), key=sum)
        raise ValueError(
            f"{point_at(text, unread)} cannot be read as a date. Correct it, or give the "
            "column's format with --date-format, such as '%d/%m/%Y'."
        )
    first = complete[0]
    for other in complete[1:]:
        if (differs := readings[first] != readings[other]).any():
            raise ValueError(
                f"{point_at(text, differs)} could have the day or the month first. "
                f"Pass --date-format '{formats[first]}' or --date-format '{formats[other]}'."
            )
    return readings[first].reindex(column.index)


def _parse_dates(text: pd.Series, spelling: str) -> pd.Series:
    try:
        dates = pd.to_datetime(text, format=spelling, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise ValueError(f"--date-format {spelling!r} is not a date format: {error}") from None
    return dates.dt.tz_localize(None).dt.as_unit("us")


def _parse_iso_dates(text: pd.Series) -> pd.Series:
    # pandas would take a bare 1234 for a year, and "now" for a date.
    return _parse_dates(text.where(text.str.match("[0-9]{4}[-/.0-9]")), "ISO8601")


def _guess_formats(text: pd.Series) -> list[str]:
    """The formats that a few of the cells suggest, with the day first and with the month first."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas objects when a cell rules out the order asked for
        guesses = {
            guess_datetime_format(cell, dayfirst=day_first)
            for cell in text.iloc[:: max(1, len(text) // 10)]
            for day_first in (True, False)
        }
    # pandas makes no guess at years of two digits. Nobody writes year, day, month.
    short = {f"{a}{mark}{b}{mark}%y" for a, b in [("%d", "%m"), ("%m", "%d")] for mark in "/."}
    known = {guess for guess in guesses if guess and not re.match("%Y.?(%d|$)", guess)}
    return sorted(known | short | {"%d-%b-%y"})
