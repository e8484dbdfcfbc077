"""Turn a column of cells into numbers, or say which cell stands in the way.

Columns are named and indexed by row number, as ``files.read_cells`` gives them, so that every
message can point at a cell.
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..warnings import warn
from .headers import tidy

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "<na>", "nat")
UNCALCULATED = "#UNCALCULATED!"  # stands for a workbook's formula that has no value
_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")

_SPACES = " \u00a0\u202f"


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
    if (accented := text.str.contains(r"[^\x00-\x7f]").to_numpy(dtype=bool)).any():
        cells = text.to_numpy(dtype=object)
        cells[accented] = [tidy(cell) for cell in cells[accented]]
        text = pd.Series(cells, text.index, text.dtype, text.name)
    return text


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def is_empty(column: pd.Series) -> pd.Series:
    """Cells that cannot be a label: empty ones, and a spreadsheet's own mark for no value."""
    return (column.isin(("", "#N/A")) if is_text(column) else column.isna()).astype(bool)


def is_missing(column: pd.Series) -> pd.Series:
    """Empty cells, and those with a word such as NA. For numbers and dates: NA can be a label."""
    if not is_text(column):
        return column.isna()
    return column.str.lower().isin(("", *MISSING_WORDS)).astype(bool)


def point_at(column: pd.Series, chosen: pd.Series) -> str:
    """The start of a message about the first of the ``chosen`` cells."""
    row = chosen.idxmax()
    return f"Column {column.name!r}, row {row}: {str(column[row])[:60]!r}"


def refuse_errors(text: pd.Series) -> None:
    """A spreadsheet's error, in a workbook or exported as text, is neither a value nor a gap."""
    if (errors := text.isin(_ERRORS)).any():
        raise ValueError(f"{point_at(text, errors)} is a spreadsheet error. Correct that cell.")
    if (formulas := text.isin([UNCALCULATED])).any():
        raise ValueError(
            f"Column {text.name!r}, row {formulas.idxmax()} holds a formula that was never "
            "calculated. Open the workbook in a spreadsheet program, recalculate it and save it."
        )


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
            refuse_errors(text)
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
