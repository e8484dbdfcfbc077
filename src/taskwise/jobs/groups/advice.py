"""Remarks on what the user may not have meant: codes as numbers, and time."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ...tables.data import Data
from ...tables.encoding import column_name
from ...tables.names import TIME_WORDS, names_time, words_of
from ...tables.readings import read_numbers
from ...tables.schema import Schema
from ..findings import listed
from ..uses import Use

_CODE_WORDS = re.compile(
    "id|code|zip|zipcode|postcode|key|rownames|unnamed|region|state|county|district|site|location"
    "|school|class|group|category|type|subject|patient|store|shop|item|batch|block|plot"
)
# Such as townid, but not paid or humid: few ordinary words put these letters before "id".
_ENDS_IN_ID = re.compile(
    "[a-z]{3,}(?<![aeiou])(?<!val|sol|rap|lip|hum|cov|mad|rig)(?<!hybr|madr)id"
)
_COUNT_WORDS = re.compile("n|num|number|count|size|total|per|pct|mean|avg|age|score|rate")


def code_like_columns(schema: Schema, rows: Data, n_rows: int) -> list[str]:
    """The columns of whole numbers that were used as numbers, but look like ids or codes."""
    groups = schema.codes(rows.frame) if schema.task_groupings else np.zeros(len(rows), dtype=int)
    found = []
    for column in _numbers(schema):
        values = pd.to_numeric(rows.frame[column]).astype(float)
        is_whole = (values.dropna() % 1 == 0).all() and values.nunique() > 2
        if is_whole and _is_code(words_of(column), values, groups, n_rows):
            found.append(column_name(column))
    return found


def _is_code(words: list[str], values: pd.Series, groups: np.ndarray, n_rows: int) -> bool:
    if words and (words[-1] == "id" or _ENDS_IN_ID.fullmatch(words[-1])):
        return True
    if any(map(_COUNT_WORDS.fullmatch, words)) or any(map(TIME_WORDS.fullmatch, words)):
        return False
    if words and _CODE_WORDS.fullmatch(words[0] if words[0] == "unnamed" else words[-1]):
        return True
    n_values, low, span = values.nunique(), values.min(), values.max() - values.min() + 1
    if n_values == len(values) >= 20 and span <= 1.5 * n_rows:  # it numbers the rows
        return True
    # It numbers the groups, or units that lie within them or hold them.
    is_run = n_values >= 10 and low in (0, 1) and span == n_values
    if is_run and n_values + groups.max() + 1 - len(set(zip(values, groups, strict=True))) == min(
        n_values, groups.max() + 1
    ):
        return True
    # Long numbers of one length that repeat and are not round, such as postcodes.
    is_long = low >= 10_000 and len(f"{low:.0f}") == len(f"{values.max():.0f}")
    return bool(is_long and n_values <= len(values) / 4 and span < low and (values % 10 > 0).any())


def code_sentence(names: list[str], has_formula: bool) -> str:
    what = (
        "looks like an id or a code, but was"
        if len(names) == 1
        else "look like ids or codes, but each was"
    )
    remedy = "leave it out with --drop, or name it in --categorical or as a further --task"
    remedy = "put it in factor(), or make it a grouping" if has_formula else remedy
    return f"{listed(names, 10)} {what} used as a number. If it is one, {remedy}."


def time_sentences(schema: Schema, rows: Data, uses: Sequence[Use]) -> list[str]:
    """Point to the holdout of the next period, if a column looks like time within the groups."""
    if uses[0].kind != "rows" or any(use.kind == "last" for use in uses):
        return []
    groups = schema.codes(rows.frame)
    for source in schema.encoding.sources:
        if source.levels is not None or source.expression:
            continue
        column = rows.frame[source.column]
        visits = column.groupby(groups).nunique()
        if visits.median() < 3:
            continue
        words = words_of(source.column)
        is_named = source.reading != "number" or any(map(TIME_WORDS.fullmatch, words))
        is_hinted = names_time(source.column)  # which the rows must bear out
        steps = pd.Series(read_numbers(column, source.reading)).groupby(groups).diff()
        is_ordered = not steps.lt(0).any()
        is_common = column.nunique() <= 1.5 * visits.max()  # the groups share one set of values
        is_once = visits.sum() == len(rows)
        if is_named or (is_once and sum([is_hinted, is_ordered, is_common]) >= 2):
            name = column_name(source.column)
            return [
                f"The column {name} looks like time within the groups, and to forecast is harder "
                f"than to fill in rows: --holdout last:{name} scores each group's next period."
            ]
    return []


def _numbers(schema: Schema) -> list[Hashable]:
    sources = schema.encoding.sources
    return [each.column for each in sources if each.reading == "number" and not each.expression]
