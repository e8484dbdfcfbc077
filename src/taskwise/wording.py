"""Phrases that many messages share."""

import math
import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any

# Control characters could move the cursor or recolour the screen, and the rest reorder a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey rather than show."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_table(table: Any) -> Any:
    """A copy of a data frame whose labels and text a terminal will only show."""

    def shown(value: Any) -> Any:
        return printable(value) if isinstance(value, str) else value

    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{name: column.map(shown) for name, column in texts.items()})
    names = [shown(name) for name in table.index.names]
    return table.rename(index=shown, columns=shown).rename_axis(index=names)


def quote(values: Iterable[Any], most: int = 5) -> str:
    """List the first few values for a message."""
    # These are numpy scalars. The command line prints its help without loading numpy.
    shown = [
        repr(value.item() if getattr(value, "shape", None) == () else value) for value in values
    ]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def number(value: float) -> str:
    """Three significant digits, and no exponent for the sizes that people write out."""
    if isinstance(value, Integral):
        return f"{value:,}"
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.2e}"
    rounded = float(f"{value:.3g}")
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def percent(fraction: float, decimals: int | None = None) -> str:
    decimals = decimals or (3 if 0 < abs(fraction) < 0.001 else 1)
    return f"{round(100 * fraction, decimals) + 0.0:,.{decimals}f}%"  # adding 0.0 turns -0 into 0


def spell(value: Any) -> str:
    """A value of a user's column in short: 1995 stays a year, and 0.123456 is rounded."""
    if isinstance(value, float):
        return (
            "missing"
            if math.isnan(value)
            else f"{value:.4g}"
            if abs(value) < 9_999
            else number(value)
        )
    return str(value).removesuffix(" 00:00:00")


def count(number: int, noun: str) -> str:
    """``count(2, "row")`` is "2 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
