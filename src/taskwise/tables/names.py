"""What a column's name suggests."""

import re
from collections.abc import Hashable

TIME_WORDS = re.compile(
    "time|date|year|yr|quarter|month|week|day|hour|period|wave|visit|occasion|session"
)


def words_of(column: Hashable) -> list[str]:
    """``townID`` is "town" and "id"."""
    return [word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(column))]


def names_time(column: Hashable) -> bool:
    """Whether it may be a time. Names such as "hours" or "age" may be mere quantities too."""
    return any(
        TIME_WORDS.fullmatch(word.removesuffix("s")) or word in ("age", "t")
        for word in words_of(column)
    )
