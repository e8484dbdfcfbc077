"""Means and the differences between them as tables, with intervals and tests."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..tables.encoding import column_name
from ..tables.levels import match_levels
from ..wording import quote, spell
from .multiplicity import holm, t_critical, t_p_value, tukey_critical, tukey_p_value

MAX_CONTRASTS = 20_000


class Comparisons(NamedTuple):
    names: list[str]
    weights: np.ndarray  # (comparisons, levels)
    kind: str  # "pairs", "differences" for only some pairs, or "weights"


def read_comparisons(column: Hashable, levels: pd.Index, against: Any) -> Comparisons:
    if isinstance(against, Mapping):
        return _weighted(column, levels, against)
    size = len(levels)
    if isinstance(against, str) and against == "pairs":
        if size * (size - 1) / 2 > MAX_CONTRASTS:
            raise ValueError(
                f"The {size:,} levels of {column!r} make more than {MAX_CONTRASTS:,} pairs. "
                "Compare them with one level, by `against`, or name some of them in `at`."
            )
        later, earlier = np.tril_indices(size, -1)
    elif isinstance(against, str) and against == "previous":
        later, earlier = np.arange(1, size), np.arange(size - 1)
    else:
        hint = "against must be 'pairs', 'previous', a dict of weights or a level"
        (reference,) = find_levels(column, levels, [against], hint)
        later, earlier = np.delete(np.arange(size), reference), np.full(size - 1, reference)
    names = [
        f"{_text(levels[b])} - {_text(levels[a])}" for b, a in zip(later, earlier, strict=True)
    ]
    kind = "pairs" if isinstance(against, str) and against == "pairs" else "differences"
    return Comparisons(names, np.eye(size)[later] - np.eye(size)[earlier], kind)


def find_levels(column: Hashable, levels: pd.Index, values: list[Any], problem: str) -> np.ndarray:
    """The positions of ``values`` among a category's levels."""
    codes = match_levels(levels, pd.Series(values, dtype=object))[0]
    if unknown := [value for value, code in zip(values, codes, strict=True) if code < 0]:
        raise ValueError(
            f"{problem}. {quote(unknown)} is not a level of {column_name(column)!r}, which has "
            f"{quote(levels, 12)}."
        )
    return codes


def _weighted(column: Hashable, levels: pd.Index, against: Mapping[Any, Any]) -> Comparisons:
    """One contrast as ``{level: weight}``, or several by name, each such a dict or a list."""
    is_one = all(isinstance(weight, Real) for weight in against.values())
    named = {"": against} if is_one else against
    matrix = np.zeros((len(named), len(levels)))
    for row, (name, weights) in zip(matrix, named.items(), strict=True):
        values = np.asarray(list(weights.values()) if isinstance(weights, Mapping) else weights)
        places = np.arange(len(levels))
        if isinstance(weights, Mapping):
            places = find_levels(column, levels, list(weights), "against has a wrong key")
        is_valid = values.shape == places.shape and values.dtype.kind in "iuf"
        if not (is_valid and np.isfinite(values).all() and values.any()):
            raise ValueError(
                f"against needs weights that are not all zero, as a dict by level or a list of "
                f"{len(levels)} numbers, for {quote(levels, 12)}; got {weights!r}"
                f"{f' for {name!r}' * (not is_one)}."
            )
        row[places] = values
    names = [_spelt(levels, matrix[0])] if is_one else list(map(str, named))
    return Comparisons(names, matrix, "weights")


def _spelt(levels: pd.Index, weights: np.ndarray) -> str:
    """Such as "0.5 b + 0.5 c - a"."""
    parts = []
    for at in [*np.flatnonzero(weights > 0), *np.flatnonzero(weights < 0)]:
        size = "" if abs(weights[at]) == 1 else f"{abs(weights[at]):.3g} "
        parts.append(f"{'-' if weights[at] < 0 else '+'} {size}{_text(levels[at])}")
    return " ".join(parts).removeprefix("+ ")


def _text(level: Any) -> str:
    return f"{level:.12g}" if isinstance(level, float) else spell(level)


def with_intervals(table: pd.DataFrame, coverage: float) -> pd.DataFrame:
    """Add ``lower`` and ``upper`` to a table of ``estimate``, ``se`` and ``df``."""
    reach = table["se"] * t_critical(coverage, table["df"].to_numpy())
    return table.assign(lower=table["estimate"] - reach, upper=table["estimate"] + reach)


def with_tests(
    table: pd.DataFrame, comparisons: Comparisons, adjust: str | None, coverage: float
) -> pd.DataFrame:
    """Add limits and ``p_value``. The table repeats the comparisons, each time as one family.

    Limits hold jointly within a family: Tukey's, or beside Holm's tests Bonferroni's. A comparison
    that has no estimate does not count.
    """
    if adjust == "auto":
        adjust = "tukey" if comparisons.kind == "pairs" else "holm"
    if adjust == "tukey" and comparisons.kind == "weights":
        raise ValueError("Tukey's adjustment is for differences of two levels. Use adjust='holm'.")
    estimate, se, df = (table[key].to_numpy() for key in ("estimate", "se", "df"))
    statistic = np.divide(np.abs(estimate), se, out=np.zeros(len(se)), where=se > 0)
    p_value, critical = np.full((2, len(table)), np.nan)
    for family in np.arange(len(table)).reshape(-1, len(comparisons.names)):
        is_estimable = ~np.isnan(estimate[family])
        rows, n_means = family[is_estimable], int(comparisons.weights[is_estimable].any(0).sum())
        if adjust == "tukey" and n_means > 2:
            p_value[rows] = tukey_p_value(statistic[rows], n_means, df[rows])
            distinct, back = np.unique(df[rows], return_inverse=True)
            critical[rows] = tukey_critical(coverage, n_means, distinct)[back]
        elif adjust is None:
            p_value[rows] = t_p_value(statistic[rows], df[rows])
            critical[rows] = t_critical(coverage, df[rows])
        elif len(rows):
            p_value[rows] = holm(t_p_value(statistic[rows], df[rows]))
            critical[rows] = t_critical(1 - (1 - coverage) / len(rows), df[rows])
    reach = critical * se
    return table.assign(lower=estimate - reach, upper=estimate + reach, p_value=p_value)
