"""The one reader of durations, for arguments in Python and on the command line."""

import datetime
import re
from fractions import Fraction
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

DAY = 86_400  # seconds
_MONTH = 365.2425 / 12  # days, on average

# Each unit as a field of `Duration` and a multiple of it.
_UNITS: dict[str, tuple[str, Fraction]] = {
    name: (field, Fraction(size))
    for names, field, size in [
        ("y yr yrs year years", "months", "12"),
        ("q quarter quarters", "months", "3"),
        ("mo mon month months", "months", "1"),
        ("w wk week weeks", "days", "7"),
        ("d day days", "days", "1"),
        ("h hr hrs hour hours", "seconds", "3600"),
        ("min mins minute minutes", "seconds", "60"),
        ("s sec secs second seconds", "seconds", "1"),
        ("ms milli millis millisecond milliseconds", "seconds", "1e-3"),
        ("us µs micro micros microsecond microseconds", "seconds", "1e-6"),
        ("ns nano nanos nanosecond nanoseconds", "seconds", "1e-9"),
    ]
    for name in names.split()
}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?"
_PART = rf"({_NUMBER}) *([a-zA-Zµ]+)"
_CLOCK = re.compile(r"(?<![0-9.])([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)$")
_ISO_UNITS = ("y", "mo", "w", "d", "h", "min", "s")
_ISO = re.compile(
    "P{0}Y)?{0}M)?{0}W)?{0}D)?(?:T{0}H)?{0}M)?{0}S)?)?".format(f"(?:({_NUMBER})"), re.IGNORECASE
)


class Duration(NamedTuple):
    """Months and days, which go by the calendar, and then elapsed seconds."""

    months: int = 0
    days: int = 0
    seconds: float = 0.0

    @classmethod
    def of_days(cls, days: float) -> Self:
        """Whole days go by the calendar; any other length is elapsed time."""
        return cls(days=int(days)) if days % 1 == 0 else cls(seconds=days * DAY)

    @property
    def nominal_days(self) -> float:
        return self.months * _MONTH + self.days + self.seconds / DAY

    def times(self, factor: int) -> Self:
        return type(self)(factor * self.months, factor * self.days, factor * self.seconds)

    def __str__(self) -> str:
        """Such as "7d", "1mo" or "90min", which `read_duration` reads back."""
        years, months = (0, self.months) if self.months % 12 else (self.months // 12, 0)
        unit, size = next(
            (
                (unit, size)
                for unit, size in (("h", 3600), ("min", 60))
                if _is_whole(self.seconds / size)
            ),
            ("s", 1),
        )
        parts = {"y": years, "mo": months, "d": self.days, unit: self.seconds / size}
        return "".join(f"{n:.10g}{name}" for name, n in parts.items() if n) or "0d"


Length = str | float | datetime.timedelta | np.timedelta64


def read_duration(value: Length, name: str) -> Duration:
    """Read text such as "7d", "1mo", "1h 30min" or "P1M", a timedelta, or a number of days.

    ``name`` is what an error calls the value.
    """
    if isinstance(value, str):
        return _read_text(value, name)
    if isinstance(value, np.timedelta64) and not np.isnat(value):
        unit, count = np.datetime_data(value.dtype)[0], int(value.astype(np.int64))
        if unit in ("Y", "M") and count >= 0:
            return Duration(months=int(value / np.timedelta64(1, "M")))
        if unit == "generic":
            raise _unreadable(value, name)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        span = pd.Timedelta(value)
        days = np.nan if span is pd.NaT else span / pd.Timedelta(days=1)
    else:
        days = float(value) if isinstance(value, Real) else np.nan
    if not 0 <= days < np.inf:
        raise _unreadable(value, name)
    return Duration.of_days(days)


def read_elapsed(cell: str) -> pd.Timedelta | None:
    """Read a cell of a column of durations, which needs a fixed unit and may be negative."""
    # The sign is of the whole, but in pandas' "-1 days +23:00:00" of the part before the plus.
    sign, first, rest = re.fullmatch(r"(-?)(.*?)(?: \+(.*))?", cell.strip(), re.DOTALL).groups()  # type: ignore[union-attr]
    try:
        parts = [_read_text(text, "") for text in (first, rest or "0s")]
        head, tail = (pd.Timedelta(days=each.days, seconds=each.seconds) for each in parts)
    except (ValueError, OverflowError):
        return None
    if re.fullmatch(_NUMBER, first) or any(each.months for each in parts):
        return None
    return (-head if sign else head) + tail


def _read_text(given: str, name: str) -> Duration:
    text = _CLOCK.sub(r"\1h \2min \3s", given.strip())  # as in pandas' "1 days 06:00:00"
    if re.fullmatch(_NUMBER, text):
        parts = [(text, "d")]
    elif iso := _ISO.fullmatch(text):
        parts = [(n, unit) for n, unit in zip(iso.groups(), _ISO_UNITS, strict=True) if n]
    else:
        # A comma may part two units, as in Python's "1 day, 6:00:00", but not two digits.
        parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART},? *)+", text) else []
    totals = dict.fromkeys(Duration._fields, Fraction())
    for number, unit in parts:
        if unit in ("m", "M", "MS"):  # to pandas, the last is the start of a month
            shorter = "ms" if unit == "MS" else "min"
            raise ValueError(
                f"{name}={given!r} is ambiguous. Write '{number}{shorter}' or, for months, "
                f"'{number}mo'."
            )
        if unit.lower() not in _UNITS:
            raise _unreadable(given, name)
        field, size = _UNITS[unit.lower()]
        totals[field] += Fraction(number) * size
    if not parts:
        raise _unreadable(given, name)
    months, days, seconds = totals.values()
    if months % 1:
        raise ValueError(f"{name}={given!r} is no whole number of months. Give it in days.")
    if days % 1:
        days, seconds = Fraction(), seconds + days * DAY
    return Duration(int(months), int(days), float(seconds))


def _is_whole(number: float) -> bool:
    return f"{number:.10g}".isdigit()


def _unreadable(value: object, name: str) -> ValueError:
    return ValueError(
        f"{name} must be a duration of zero or more, such as '7d', '1.5h' or '1mo', or a number of "
        f"days, not {value!r}."
    )
