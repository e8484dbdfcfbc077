"""What a user would try on grouped rows without a mixed model: ignore the groups, or split them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import GammaRegressor, PoissonRegressor

from ...tables.data import Data, RowSource
from ...tables.encoding import MANY_LEVELS, Encoding, column_name, tally_columns
from ...tables.inputs import find_columns
from ...tables.tallies import Tally
from ...tables.tasks import TaskIndex
from ..baselines import level_effects, logistic_regression
from ..holdout import Holdout
from ..uses import read_times
from .lines import Lines, pooled_line
from .ordered import ordered_baselines
from .outcome import Outcome

_MOST_ROWS = 200_000  # for a pooled model that is not fitted from sums
_MOST_GATHERED = 20_000_000  # rows, where a feature of many categories needs them in one place


def predict_baselines(
    holdout: Holdout,
    test: Data,
    outcome: Outcome,
    groups: TaskIndex | None,
    columns: Sequence[Hashable],
    categorical: Any,
    seasonal: bool,
) -> dict[str, np.ndarray]:
    """Each baseline's means for ``test``, by name. ``groups`` are those of the training rows."""
    (train, _), use, sizes = holdout.splits[0], holdout.use, outcome.sizes(test)
    tallies = _tallies(train, columns, categorical)
    kept = groups.columns if groups else ()
    if many := [t.column for t in tallies if t.n_levels > MANY_LEVELS and t.column not in kept]:
        rest = Encoding.from_tallies([each for each in tallies if each.column not in many])
        train, test = _as_effects(train.sample(_MOST_GATHERED), test, many, rest, outcome)
        declared = find_columns(test.frame, categorical, "categorical")
        tallies = _tallies(train, columns, [label for label in declared if label not in many])
    encoding = Encoding.from_tallies(tallies, seasonal=seasonal)
    if outcome.order:
        return ordered_baselines(train.sample(_MOST_ROWS), test, outcome, groups, encoding)
    if groups is None and outcome.family.is_location:
        return {"linear model": pooled_line(train, encoding, test.frame)}
    if groups is None:
        kind, pooled = _pooled_rates(train.sample(_MOST_ROWS), test, outcome, encoding)
        return {f"{kind} regression": sizes * pooled}
    codes, name = groups.read(test.frame), column_name(groups.labels.name)
    if outcome.family.is_location:
        pooled, separate = Lines.fit(train, groups, encoding).predict(test.frame)
        found = {"pooled linear model": pooled, f"linear model per {name}": separate}
    else:
        sums = np.sum(train.collect(partial(_sums, outcome, groups)), axis=0)
        overall = sums[0].sum() / sums[1].sum()
        # One success, or one count, at the overall rate keeps a small group's rate off zero.
        prior = 1 / (min(overall, 1 - overall) if outcome.is_share else overall)
        if not outcome.family.is_discrete:  # and so does one row of an amount that has zeros
            prior = outcome.family.has_zeros * test.mean(sizes)
        rates = np.append((sums[0] + prior * overall) / (sums[1] + prior), overall)
        kind, pooled = _pooled_rates(train.sample(_MOST_ROWS), test, outcome, encoding)
        found = {
            f"pooled {kind} regression": sizes * pooled,
            f"mean per {name}": sizes * rates[codes],
        }
    if (codes < 0).all():
        found.popitem()
    elif use.kind == "last" and use.values is None and not outcome.is_share:
        found[f"last value per {name}"] = (
            sizes * _last_rates(train, outcome, groups, use.column)[codes]
        )
    return found


def _tallies(rows: RowSource, columns: Sequence[Hashable], categorical: Any) -> list[Tally]:
    parts = rows.collect(lambda part: tally_columns(part.frame, columns, part.weights, categorical))
    return [Tally.merge(each) for each in zip(*parts, strict=True)]


def _as_effects(
    train: Data, test: Data, columns: Sequence[Hashable], others: Encoding, outcome: Outcome
) -> tuple[Data, Data]:
    """Put each level's effect in place of its label, in these columns of many categories."""
    features, rates = others.transform(train.frame), outcome.numbers(train) / outcome.sizes(train)
    known, new = train.frame.copy(), test.frame.copy()
    for label in columns:
        known[label], new[label] = level_effects(train, test, label, features, rates)
        features = np.column_stack([features, known[label]])
    return replace(train, frame=known), replace(test, frame=new)


def _sums(outcome: Outcome, groups: TaskIndex, rows: Data) -> list[np.ndarray]:
    codes, both = groups.read(rows.frame), (outcome.numbers(rows), outcome.sizes(rows))
    return [np.bincount(codes, rows.weights * each, len(groups)) for each in both]


def _pooled_rates(
    train: Data, test: Data, outcome: Outcome, encoding: Encoding
) -> tuple[str, np.ndarray]:
    known, new = (
        encoding.transform(rows.frame) if encoding.terms else np.zeros((len(rows), 1))
        for rows in (train, test)
    )
    y, sizes, weights = outcome.numbers(train), outcome.sizes(train), train.weights
    if outcome.is_share:  # each row as its successes and its failures
        mass = np.concatenate([weights * y, weights * (sizes - y)])
        rows = np.flatnonzero(mass)
        return "logistic", logistic_regression(known[rows % len(y)], rows < len(y), mass[rows], new)
    is_count, level = outcome.family.has_zeros, weights @ y / (weights @ sizes)
    # Rates in units of their mean make the penalty that of about one row, at any scale.
    model = (PoissonRegressor if is_count else GammaRegressor)(alpha=1 / len(y), max_iter=1000)
    model.fit(known, y / sizes / level, weights * sizes if is_count else weights)
    return "Poisson" if is_count else "gamma", level * model.predict(new)


def _last_rates(
    train: RowSource, outcome: Outcome, groups: TaskIndex, time: Hashable
) -> np.ndarray:
    """Each group's mean in its latest period, and then the mean of those for a new group."""

    def latest(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["time"] == table.groupby("group")["time"].transform("max")]

    def read(rows: Data) -> pd.DataFrame:
        sums = {
            "y": rows.weights * outcome.numbers(rows),
            "size": rows.weights * outcome.sizes(rows),
        }
        times = np.nan_to_num(read_times(rows.frame[time]), nan=-np.inf)
        return latest(pd.DataFrame({"group": groups.read(rows.frame), "time": times} | sums))

    sums = latest(pd.concat(train.collect(read), ignore_index=True)).groupby("group").sum()
    # Half a count stands in for none, under which any count at all would be impossible.
    half = 0.5 if outcome.family.is_discrete else sums["y"].mean() / 2
    rates = sums["y"].mask(sums["y"].eq(0) & outcome.family.has_zeros, half) / sums["size"]
    return np.append(rates, rates.mean())
