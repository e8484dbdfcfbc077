"""Columns that predict the outcome perfectly, for which the likelihood has no finite maximum."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from ..solvers.families import Family
from ..solvers.mixed.rows import Shard
from ..solvers.shards import Shards
from ..tables.encoding import Term, column_name
from ..wording import quote

# The prior variance of such a column's coefficients: a standardised effect within about ±5.
SEPARATED_VARIANCE = 2.5**2
SEPARATION = "Separation:"  # opens the note of it


def separated_columns(
    shards: Shards[Shard],
    family: Family,
    terms: Sequence[Term],
    linear: np.ndarray,
    direction: np.ndarray | None = None,
) -> list[Hashable]:
    """The columns with one of the ``linear`` terms that separates by itself.

    Failing that, the columns that weigh most in ``direction``, if those coefficients separate.
    """
    if not family.has_zeros or not len(linear):
        return []
    ends = np.array(shards.collect(partial(_ends, family, linear, direction)))
    (low_event, low_other), (high_event, high_other) = ends[:, 0].min(0), ends[:, 1].max(0)
    moves = np.maximum(high_event, high_other) > np.minimum(low_event, low_other)
    apart = moves & ((high_other <= low_event) | (high_event <= low_other))
    found = apart[: len(linear)]
    if direction is not None and apart[-1] and not found.any():
        found = np.abs(direction) > 0.25 * np.abs(direction).max()
    return list(dict.fromkeys(subject(terms[at]) for at in linear[found]))


def subject(term: Term) -> Hashable:
    """What a term's separation is blamed on: its column, but a flag of gaps stands by itself."""
    return term.name if term.kind == "missing" else term.column


def _ends(
    family: Family, linear: np.ndarray, direction: np.ndarray | None, shard: Shard
) -> np.ndarray:
    """The least and greatest of each term, where a lower η would lose, and where a higher would."""
    rows, x = shard.rows, shard.rows.x.T[linear]
    x = x if direction is None else np.vstack([x, direction @ x])
    sides = family.sides(rows.y, rows.size)
    chosen = [np.compress(side, x, axis=1) for side in sides]
    lows = [each.min(axis=1, initial=np.inf) for each in chosen]
    return np.array([lows, [each.max(axis=1, initial=-np.inf) for each in chosen]])


def separation_note(columns: Sequence[Hashable]) -> str:
    names = [":".join(map(column_name, c)) if isinstance(c, tuple) else c for c in columns]
    return (
        f"{SEPARATION} the outcome is predicted perfectly for some values of {quote(names)}. A "
        "weak prior keeps the coefficients finite, so read their signs and not their sizes. Merge "
        "rare levels or drop the column if it gives the outcome away."
    )
