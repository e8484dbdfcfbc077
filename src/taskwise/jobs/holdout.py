"""What a job needs before it can score a model on held-out rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..progress import stage
from ..tables.copies import find_copies
from ..tables.data import Data, RowSource
from ..tables.splits import make_folds
from ..warnings import OF_THE_ROWS, expecting
from ..wording import count
from .findings import percent, versus

MIN_ROWS = 8
_ENOUGH_FOR_ONE_SPLIT = 2_000


def target_values(rows: RowSource) -> list[Any]:
    """Refuse too few rows, and return some of the target's values: all, if under three."""
    sizes, values = zip(*rows.collect(lambda part: (len(part), pd.unique(part.y)[:3])), strict=True)
    if sum(sizes) < MIN_ROWS:
        raise ValueError(
            f"With {count(sum(sizes), 'row')}, none can be held out to score the model. "
            f"At least {MIN_ROWS} are needed."
        )
    return list({value for part in values for value in part})


def fit_afresh(estimator: Any, rows: RowSource, **changes: Any) -> Any:
    """Fit a copy of ``estimator``, tuning included, so that it knows these rows alone."""
    X, y, weights = rows.arguments
    with stage("Fitting without the held-out rows"), expecting(*OF_THE_ROWS):
        return clone(estimator).set_params(**changes).fit(X, y, sample_weight=weights)


class Scoring(NamedTuple):
    """The splits on which a model and its baselines are fitted again and scored."""

    splits: list[tuple[Data, Data]]  # training and test rows
    test: Data  # the test rows of all the splits, end to end
    note: str  # says how they were drawn


def held_out_splits(
    rows: Data,
    seed: int,
    within: pd.Series | np.ndarray | None = None,
    each: str = "all",
    *,
    in_turn: bool = False,
) -> Scoring:
    """Hold out a quarter of the rows or, where that is too few to trust, every quarter in turn.

    The quarters are even ``within`` each label, and ``each`` says so, as in "each school".
    ``in_turn`` asks for every quarter however many the rows, as for a rare class.
    """
    if len(rows) >= _ENOUGH_FOR_ONE_SPLIT and not in_turn:
        train, test = rows.split(seed, within)
        note = f"On {count(len(test), 'row')} held out, a quarter of {each}."
        return Scoring([(train, test)], test, note)
    strata = np.zeros(len(rows), int) if within is None else pd.factorize(within)[0]
    folds = make_folds(4, rows, strata, seed)
    splits = [(rows.take(folds != fold), rows.take(folds == fold)) for fold in np.unique(folds)]
    note = f"On all {count(len(rows), 'row')}, held out a quarter of {each} at a time."
    return Scoring(splits, rows.take(np.argsort(folds, kind="stable")), note)


def standard_error(values: np.ndarray, test: Data) -> float:
    """Return that of the weighted mean of one value a row. A row and its copies count as one."""
    terms = test.weights * (values - test.mean(values)) / test.weights.sum()
    copies = find_copies(test.frame, test.y)
    terms = terms if copies is None else np.bincount(copies, terms)
    return float(np.linalg.norm(terms) * np.sqrt(len(terms) / max(len(terms) - 1, 1)))


def against(losses: np.ndarray, baseline: np.ndarray, test: Data) -> str:
    """Compare two models' losses on the same rows, as in "12.0% (± 3.1%) less than"."""
    ours, theirs = test.mean(losses), test.mean(baseline)
    words = versus(ours, theirs)
    if "%" not in words:
        return words
    error = standard_error(losses - ours / theirs * baseline, test) / theirs
    size, direction = words.split(" ", 1)
    if abs(ours / theirs - 1) < error:
        return f"about the same ({'+' if ours > theirs else '−'}{size} ± {percent(error)}) as"
    return f"{size} (± {percent(error)}) {direction}"
