"""Columns that predict the outcome perfectly, for which the likelihood has no finite maximum."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from ..solvers.families import Family
from ..solvers.families.ordinal import Ordinal
from ..solvers.mixed.rows import Shard
from ..solvers.shards import Shards
from ..tables.encoding import Term, column_name
from ..wording import quote

# The prior variance of such a column's coefficients: a standardised effect within about ±5.
SEPARATED_VARIANCE = 2.5**2
SEPARATION = "Separation:"  # opens the note of it


def separated_columns(
    shards: Shards[Shard], family: Family, terms: Sequence[Term], linear: np.ndarray
) -> list[Hashable]:
    """The columns with one of the ``linear`` terms that separates by itself.

    Of ordered classes it must do so at every threshold, since the gaps between those grow with it.
    """
    if not family.has_zeros or not len(linear):
        return []
    ends = np.array(shards.collect(partial(_ends, family, linear)))
    lows, highs = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    rises = (np.maximum.accumulate(highs)[:-1] <= lows[1:]).all(axis=0)
    falls = (np.minimum.accumulate(lows)[:-1] >= highs[1:]).all(axis=0)
    found = (highs.max(axis=0) > lows.min(axis=0)) & (rises | falls)
    return list(dict.fromkeys(subject(terms[at]) for at in linear[found]))


def subject(term: Term) -> Hashable:
    """What a term's separation is blamed on: its column, but a flag of gaps stands by itself."""
    return term.name if term.kind == "missing" else term.column


def _ends(family: Family, linear: np.ndarray, shard: Shard) -> np.ndarray:
    """The least and greatest of each term, in each ordered class. Any other family has two: the
    rows where a higher η would lose, and those where a lower would."""
    rows, x = shard.rows, shard.rows.x.T[linear]
    classes: Sequence[np.ndarray] = family.sides(rows.y, rows.size)[::-1]
    if isinstance(family, Ordinal):
        classes = [rows.y == each for each in range(len(family.thresholds) + 1)]
    chosen = [np.compress(each, x, axis=1) for each in classes]
    lows = [each.min(axis=1, initial=np.inf) for each in chosen]
    return np.array([lows, [each.max(axis=1, initial=-np.inf) for each in chosen]])


def separation_note(columns: Sequence[Hashable]) -> str:
    names = [":".join(map(column_name, c)) if isinstance(c, tuple) else c for c in columns]
    return (
        f"{SEPARATION} the outcome is predicted perfectly for some values of {quote(names)}. A "
        "weak prior keeps the coefficients finite, so read their signs and not their sizes. Merge "
        "rare levels or drop the column if it gives the outcome away."
    )
