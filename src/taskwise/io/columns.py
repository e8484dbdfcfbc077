"""Settle what a file's column holds: labels, numbers, dates or categories."""

import re
import unicodedata
from collections.abc import Hashable
from typing import Any

import pandas as pd

from ..warnings import warn
from ..wording import count, quote
from .cells import (
    Notation,
    is_empty,
    is_missing,
    is_number,
    is_text,
    point_at,
    refuse_errors,
    tidy_text,
    to_numbers,
)
from .dates import in_own_zone, looks_like_dates, to_dates
from .headers import tidy

_TRUTH = {"true": True, "false": False}
_FIGURE = r"[+−-]?[.,]?[0-9](?:[0-9.,'’ \x{a0}\x{202f}]*[0-9])?(?:[eE][+-]?[0-9]+)?"
# A figure with a unit or a currency, such as "12 kg", "$12" or "(12.50)"; not a code such as "y1".
_AMOUNT = rf"(?:[+−-]?[^\pL\pN]{{1,2}}|[A-Z]{{3}} |[A-Z]{{1,2}}\$ ?)?{_FIGURE}[^0-9]{{0,12}}"
_FEW_AMOUNTS = 12


def to_labels(column: pd.Series) -> pd.Series:
    """The column as labels, kept as typed; an empty cell is missing, but NA is a label.

    Labels become numbers or booleans, as they would be in Python, only if every one of them is
    then still spelt as typed. So 7 is a number, and 007 is text.
    """
    if column.dtype.kind in "iu":  # with gaps, codes must not pass through floats
        return translate(column, {code: code for code in column.dropna().unique().tolist()})
    if not is_text(column):
        return column
    refuse_errors(column)
    typed = column[~is_empty(column)].unique().tolist()
    _warn_of_lookalikes(column.name, typed)
    for convert in (int, float, lambda label: label == "True"):
        try:
            values = {label: convert(label) for label in typed}
        except ValueError:
            continue
        # Past 2**53, and for "nan" and "-0.0", distinct labels could merge or go missing.
        if len(set(values.values())) == len(typed) and all(
            str(value) == label and abs(value) < 2**53 for label, value in values.items()
        ):
            return translate(column, values)
    return translate(column, {label: label for label in typed})


def translate(column: pd.Series, values: dict[Any, Any]) -> pd.Series:
    """Replace each cell by its value, or by a gap, without turning integers into floats."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    table = pd.Series([values.get(cell) for cell in cells], dtype=object)
    if table.notna().all():
        table = table.infer_objects()
    return table.take(codes).set_axis(column.index).rename(column.name)


def _warn_of_lookalikes(name: Hashable, labels: list[str]) -> None:
    first_spelling: dict[str, str] = {}
    for label in labels:
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if first_spelling.setdefault(plain, label) != label:
            warn(
                f"Column {name!r} holds both {first_spelling[plain]!r} and {label!r}, which count "
                "as different. If they are the same, spell them alike."
            )
            return


def match_labels(
    column: pd.Series, known: pd.Index, notation: Notation, *, is_task: bool
) -> pd.Series:
    """The column in the labels that a model knows, whatever their type. Others stay as typed."""
    text = tidy_text(column)
    refuse_errors(text)
    typed = pd.Series([label for label in text.unique() if label], dtype=text.dtype)
    labels = known.tolist()
    spelt = {tidy(str(label)): label for label in labels if not isinstance(label, str)}
    spelt |= {tidy(label): label for label in labels if isinstance(label, str)}
    spelt |= {label: label for label in labels if isinstance(label, str)}
    values = {label: spelt[label] for label in typed if label in spelt}

    rest = typed[~typed.isin(list(values)) & ~is_empty(typed)]
    if not is_task:
        # A frame from pandas.read_csv had gaps where its file said NA.
        rest = rest[~is_missing(rest)]
    by_value = _by_value(text[text.isin(rest)], known, notation) if len(rest) else {}
    if padded := [label for label in by_value if re.fullmatch("0[0-9]+", label)]:
        warn(
            f"The model's labels for column {column.name!r} are numbers, so {padded[0]!r} was "
            f"read as {by_value[padded[0]]!r}."
        )
    return translate(text, {label: label for label in rest} | by_value | values)


def _by_value(text: pd.Series, known: pd.Index, notation: Notation) -> dict[str, Any]:
    """Match cells such as 7.0, TRUE or 31/01/2024 to labels that are not text."""
    text, labels = text.drop_duplicates(), known.tolist()
    content = pd.api.types.infer_dtype(pd.Series(labels, dtype=object))
    if content == "boolean":
        keys, values = labels, text.str.lower().map(_TRUTH)
    elif content in {"integer", "floating", "mixed-integer-float", "decimal"}:
        # Long ids that differ can round to one float.
        text = text[is_number(text, notation) & (text.str.len() < 16)]
        keys, values = [float(label) for label in labels], to_numbers(text, notation)
    elif content in {"datetime", "datetime64", "date"}:
        keys = pd.to_datetime(labels, utc=True).tz_localize(None).tolist()
        values = to_dates(text, notation)
    else:
        return {}
    label_of = dict(zip(keys, labels, strict=True))
    return {
        cell: label_of[value] for cell, value in zip(text, values, strict=True) if value in label_of
    }


def to_times(column: pd.Series, notation: Notation) -> pd.Series:
    """A time column: numbers, or dates in the zone that their offsets show."""
    if not is_text(column):
        return column
    present = column[~is_missing(column)]
    if present.empty:
        return to_numbers(column, notation)
    if looks_like_dates(present, notation) or not _looks_like_numbers(present, notation):
        return in_own_zone(to_dates(column, notation), column)
    return to_numbers(column, notation)


def to_feature(column: pd.Series, notation: Notation) -> pd.Series:
    """A column with no declared type: numbers, dates, booleans or categories, by its cells."""
    if column.dtype.kind == "f" or (column.dtype.kind in "iu" and column.hasnans):
        return to_numbers(column, notation)
    if not is_text(column):
        if column.dtype == object and not all(map(pd.api.types.is_scalar, column)):
            raise ValueError(f"Column {column.name!r} holds lists or records. Use --drop on it.")
        return column
    refuse_errors(column)
    present = column[~is_missing(column)]
    remedy = (
        "Correct it, or remove the units; if the column holds categories, name it in --categorical."
    )
    if is_number(present, notation).all():
        values = to_numbers(column, notation)
    elif looks_like_dates(present, notation):
        values = to_dates(column, notation)
    elif _looks_like_numbers(present, notation):
        if not _are_few_amounts(present):
            values = to_numbers(column, notation, remedy)
        else:
            warn(
                f"Column {column.name!r} holds {quote(present.unique(), 4)}, which are taken as "
                "categories. For numbers, remove the units."
            )
            values = to_labels(column.mask(is_missing(column), ""))
    elif present.str.lower().isin(list(_TRUTH)).all():
        values = translate(column.str.lower(), _TRUTH)
    else:
        return to_labels(column)
    warn_of_missing_words(column)
    return values


def warn_of_missing_words(column: pd.Series) -> None:
    if is_text(column) and (words := is_missing(column) & column.ne("")).any():
        warn(
            f"{point_at(column, words)} counts as missing "
            f"({count(int(words.sum()), 'cell')} with {quote(column[words].unique(), 3)})."
        )


def _are_few_amounts(text: pd.Series) -> bool:
    """Whether a few figures with units repeat, as the visits 2m, 4m and 6m of a trial do."""
    cells = text.drop_duplicates()
    is_few = len(cells) <= min(_FEW_AMOUNTS, len(text) / 4)
    return bool(is_few and cells.str.fullmatch(f"{_FIGURE} ?\\pL+").all())


def _looks_like_numbers(text: pd.Series, notation: Notation) -> bool:
    """Whether the cells were meant as numbers, though some cannot be read as such."""
    counts = text.value_counts()
    cells = counts.index.to_series().astype(text.dtype)
    figures = (is_number(cells, notation) | cells.str.fullmatch(_FIGURE)).to_numpy(dtype=bool)
    if figures.mean() >= 0.5 or counts[figures].sum() >= 0.5 * len(text):
        return True
    amounts = cells[cells.str.fullmatch(_AMOUNT)]
    if 2 * len(amounts) <= len(cells):
        return False
    # Units repeat from one figure to the next, unlike the letters of 1st, 2nd, 3rd or 1a, 1b, 2a.
    units = amounts.str.replace(f"{_FIGURE}|[+−()-]", "", regex=True)
    return bool(len(amounts) > 1 and units.nunique() <= max(1, len(amounts) / 20))
