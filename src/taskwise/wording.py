"""Phrases that many messages share."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def quote(values: Iterable[Any], most: int = 5) -> str:
    """List the first few values for a message."""
    shown = [repr(value.item() if isinstance(value, np.generic) else value) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def count(number: int, noun: str) -> str:
    """``count(2, "row")`` is "2 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
