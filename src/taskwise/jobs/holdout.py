"""Holding rows out as a use asks, and comparing models on them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..estimator import unfitted
from ..inspection.scores import loses_clearly
from ..progress import stage
from ..tables.clustering import standard_error
from ..tables.data import Data, RowSource
from ..tables.encoding import column_name
from ..tables.splits import make_folds, time_blocks
from ..warnings import OF_THE_ROWS, expecting
from ..wording import count
from .findings import Table, label, listed, percent, versus
from .uses import Use, group_codes, read_times

MIN_ROWS = 8
_ENOUGH_FOR_ONE_SPLIT = 2_000
_SURVEYED_ROWS = 1_000_000  # of a cluster's, to find the groups and the last quarter of the time
_ERROR_BLOCKS = 8  # of time, which count as independent in a standard error

Rows = TypeVar("Rows", bound=RowSource)
Model = TypeVar("Model", bound=BaseEstimator)
Score = TypeVar("Score")


@dataclass(frozen=True, eq=False)
class Holdout(Generic[Rows]):
    """The splits on which a model and its baselines are fitted again and scored."""

    use: Use
    splits: list[tuple[Rows, Rows]]  # training and test rows
    test: Rows  # those of all the splits, end to end; their ``groups`` are the independent units
    question: str  # what is predicted, as in "later dates"
    how: str  # which rows are held out, as in "a quarter of each school"

    def note(self, n_rows: int) -> str:
        rows = count(n_rows, "row")
        if len(self.splits) > 1:
            return f"On all {rows}, held out {self.how} at a time: so it speaks of {self.question}."
        return f"On {rows} held out, {self.how}: so it speaks of {self.question}."


def target_values(rows: RowSource) -> list[Any]:
    """Refuse too few rows, and return some of the target's values: all, if under three."""
    sizes, values = zip(*rows.collect(lambda part: (len(part), pd.unique(part.y)[:3])), strict=True)
    if sum(sizes) < MIN_ROWS:
        raise ValueError(
            f"With {count(sum(sizes), 'row')}, none can be held out to score the model. "
            f"At least {MIN_ROWS} are needed."
        )
    return list({value for part in values for value in part})


def fit_afresh(estimator: Model, rows: RowSource, **changes: Any) -> Model:
    """Fit a copy of ``estimator``, tuning included, so that it knows these rows alone."""
    X, y, weights = rows.arguments
    groups = rows.groups if isinstance(rows, Data) else None
    given = {} if groups is None else {"groups": groups}
    with stage("Fitting without the held-out rows"), expecting(*OF_THE_ROWS):
        return unfitted(estimator).set_params(**changes).fit(X, y, sample_weight=weights, **given)


def hold_out(
    rows: Rows,
    use: Use,
    seed: int,
    within: pd.Series | np.ndarray | None = None,
    each: str = "all",
    *,
    in_turn: bool | None = None,
) -> Holdout[Rows]:
    """Hold out a quarter of the rows, of the groups, or of the time.

    Quarters of the rows are even ``within`` each label, and ``each`` says so, as in "each school".
    With ``in_turn``, every quarter of the rows or groups is held out in turn. By default that is
    done where one would be too few to trust.
    """
    if use.kind == "last":
        return _later(rows, use)
    if use.kind == "groups":
        return _new_groups(rows, use, seed, in_turn)
    question = "more rows like these"
    if not isinstance(rows, Data):
        sides = rows.holdout(seed)
        return Holdout(use, [sides], sides[1], question, "a quarter of all, drawn at random")
    if in_turn or (in_turn is None and len(rows) < _ENOUGH_FOR_ONE_SPLIT):
        strata = np.zeros(len(rows), int) if within is None else pd.factorize(within)[0]
        splits, test = _in_turn(rows, make_folds(4, replace(rows, groups=None), strata, seed), None)
    else:
        train, test = rows.split(seed, within)
        splits, test = [(train, test)], replace(test, groups=None)
    # Quarters are rounded down, which tells in small groups.
    how = f"{'a quarter' if len(test) > len(rows) / 5 else 'up to a quarter'} of {each}"
    return Holdout(use, splits, test, question, how)  # type: ignore[arg-type]


def score_uses(
    uses: Sequence[Use], score: Callable[[Use, bool], Score]
) -> tuple[list[Score], list[str]]:
    """Call ``score(use, is_leading)`` for each use, and note those that the rows are too few for.

    If none can be scored, that is an error.
    """
    scores: list[Score] = []
    notes = []
    for use in uses:
        try:
            scores.append(score(use, not scores))
        except (ValueError, ArithmeticError) as reason:
            if use is uses[-1] and not scores:
                raise
            notes.append(f"The model could not be scored by --holdout {use.option}. {reason}")
    return scores, notes


def further_table(holdout: Holdout, table: Table) -> dict[str, Table]:
    """The scores of a use that does not lead, which a terminal gives only as a sentence."""
    title = f"Held-out score for {holdout.question}"
    return {f"held_out_{holdout.use.kind}": replace(table, title=title, brief=table.frame.head(0))}


def holdout_facts(holdouts: Sequence[Holdout]) -> dict[str, Any]:
    options = [holdout.use.option for holdout in holdouts]
    return {"holdout": options[0], "holdouts": options}


def divide(rows: Rows, is_test: Callable[[Data], np.ndarray]) -> tuple[Rows, Rows]:
    """Return the training and the test rows, as ``is_test`` marks them in each part."""

    def side(wanted: bool, part: Data) -> Data | None:
        chosen = is_test(part) == wanted
        return part.take(chosen) if chosen.any() else None  # as a partition without rows is

    return rows.map(partial(side, False)), rows.map(partial(side, True))  # type: ignore[arg-type]


def _later(rows: Rows, use: Use) -> Holdout[Rows]:
    name = column_name(use.column)
    column = use.read(rows if isinstance(rows, Data) else rows.sample(_SURVEYED_ROWS))
    times = read_times(column)
    known = np.sort(times[~np.isnan(times)])
    if not len(known) or known[0] == known[-1]:
        raise ValueError(f"{name!r} has only one value, so no rows are later than others.")
    start = max(known[3 * len(known) // 4], known[known > known[0]][0])
    train, test = divide(rows, lambda part: read_times(use.read(part)) >= start)
    if isinstance(test, Data):
        blocks = time_blocks(times[times >= start], test.weights, _ERROR_BLOCKS)
        test = replace(test, groups=blocks if len(np.unique(blocks)) > 2 else None)
    first = column.iloc[np.argmax(times == start)]
    question = f"later values of {name}" if column.dtype.kind in "iuf" else "later dates"
    how = f"those with {name} from {label(first).removesuffix('.0')} on"
    return Holdout(use, [(train, test)], test, question, how)


def _new_groups(rows: Rows, use: Use, seed: int, in_turn: bool | None) -> Holdout[Rows]:
    name = column_name(use.column)
    question = "new groups" if use.is_task else f"new groups of {name}"
    if not isinstance(rows, Data):
        found = pd.concat(rows.collect(lambda part: use.read(part).drop_duplicates()))
        labels = found.drop_duplicates().to_numpy()
        drawn = labels[_group_folds(len(labels), name, seed) == 0]
        train, test = divide(rows, lambda part: use.read(part).isin(drawn).to_numpy())
        return Holdout(use, [(train, test)], test, question, _all_of(len(drawn), name))
    codes = group_codes(use.read(rows))
    folds = _group_folds(codes.max() + 1, name, seed)
    if in_turn or (in_turn is None and len(rows) < _ENOUGH_FOR_ONE_SPLIT):
        splits, scored = _in_turn(rows, folds[codes], codes)
        how = f"a quarter of the groups of {name}"
    else:
        held = folds[codes] == 0
        splits = [(rows.take(~held), rows.take(held))]
        scored, how = replace(splits[0][1], groups=codes[held]), _all_of(np.sum(folds == 0), name)
    return Holdout(use, splits, scored, question, how)  # type: ignore[arg-type]


def _group_folds(n_groups: int, name: Hashable, seed: int) -> np.ndarray:
    if n_groups < 3:
        raise ValueError(
            f"To hold out whole groups takes at least 3, but {name!r} has {n_groups}. Use "
            "--holdout rows."
        )
    return np.random.default_rng(seed).permutation(n_groups) % 4


def _all_of(n_groups: int, name: str) -> str:
    return f"all those of {count(int(n_groups), 'group')} of {name}"


def _in_turn(
    rows: Data, folds: np.ndarray, units: np.ndarray | None
) -> tuple[list[tuple[Data, Data]], Data]:
    splits = [(rows.take(folds != fold), rows.take(folds == fold)) for fold in np.unique(folds)]
    return splits, replace(rows, groups=units).take(np.argsort(folds, kind="stable"))


def defeat(losses: np.ndarray, baseline: np.ndarray, holdout: Holdout[Data]) -> list[str]:
    """A warning, if the model is clearly worse than the ``baseline`` that ignores the columns."""
    if not loses_clearly(losses, baseline, holdout.test):
        return []
    return [
        f"Warning: predicting {holdout.question}, the model does worse than ignoring the columns. "
        "Do not rely on it for that."
    ]


def against_each(losses: Mapping[str, np.ndarray], baselines: Mapping[str, str], test: Data) -> str:
    """Compare taskwise with each baseline that has losses. ``baselines`` gives their words."""
    return listed(
        f"{against(losses['taskwise'], losses[key], test)} {words}"
        for key, words in baselines.items()
        if key in losses
    )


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
