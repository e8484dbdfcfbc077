"""What a column holds, going by its type, and its values as floats."""

from typing import Literal

import numpy as np
import pandas as pd

from ..wording import count, quote
from .inputs import to_numbers

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "complex", "empty"}
_DATE_KINDS = {"datetime64", "datetime", "date"}
_DURATION_KINDS = {"timedelta64", "timedelta"}

Reading = Literal["number", "date", "duration", "category"]


def read_numbers(column: pd.Series, reading: Reading) -> np.ndarray:
    """Return a column as floats; dates count days from 1970 (UTC), and durations days."""
    name = f"Column {column.name!r}"
    if reading == "number":
        return to_numbers(column, name)
    if column.isna().all():
        return np.full(len(column), np.nan)
    if reading != reading_of(column):
        raise ValueError(
            f"{name} held {reading}s in fit, but now holds {quote(column.dropna()[:1])}. "
            f"Convert it to {reading}s."
        )
    if reading == "date":
        spans = in_utc(column) - pd.Timestamp(0, unit="s", tz="UTC")
    else:
        spans = pd.to_timedelta(column)
    return (spans / pd.Timedelta(days=1)).to_numpy(dtype=float, na_value=np.nan)


def in_utc(column: pd.Series) -> pd.Series:
    try:
        return pd.to_datetime(column, utc=True)
    except pd.errors.OutOfBoundsDatetime:  # pandas 2 asks for nanoseconds, which end in 2262
        moments = [None if pd.isna(each) else pd.Timestamp(each).asm8 for each in column]
        return pd.Series(np.array(moments, "datetime64[us]")).dt.tz_localize("UTC")


def reading_of(column: pd.Series) -> Reading:
    """Return what a column holds, going by its type alone."""
    kind = pd.api.types.infer_dtype(column)
    if kind in _NUMBER_KINDS:
        return "number"
    return "date" if kind in _DATE_KINDS else "duration" if kind in _DURATION_KINDS else "category"


def read_finite(column: pd.Series, reading: Reading) -> np.ndarray:
    """As ``read_numbers``, but refuse infinite values."""
    values = read_numbers(column, reading)
    if infinite := int(np.isinf(values).sum()):
        raise ValueError(
            f"Column {column.name!r} is infinite in {count(infinite, 'row')}. "
            "Correct those values or make them missing."
        )
    return values
