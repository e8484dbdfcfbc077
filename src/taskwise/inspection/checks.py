"""How new rows differ from those that a model was fitted on.

A difference is a problem if it passes both a margin and what chance allows, added in squares, so
neither a small batch nor a huge one raises false alarms. Shares are compared on the arcsine scale
(Cohen's h), where a change in a rare event counts as much as it should and the variance is 1 / n.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtri
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..tables.clustering import design_effect
from ..tables.data import Data
from ..tables.encoding import column_name
from ..tables.fitted_columns import schema_with_tasks
from ..tables.profile import ColumnProfile, HeldOut, Profile, correlate, effective_rows
from ..tables.schema import Schema
from ..tables.tasks import TaskIndex
from ..warnings import UNSEEN, DataWarning, expecting
from ..wording import count, number, percent, printable, printable_table, quote
from .scores import COVERAGE, RowScores, score_rows
from .unfamiliar import advise_on_far, say_far, spell_values

_FALSE_ALARMS = 0.01  # for each kind of test, over all columns
_SHARE_MARGIN = 0.15  # in Cohen's h: 50% to 57%, or 1% to 3%
_CORRELATION_MARGIN = 0.2  # in Fisher's z
_ATOM = 0.3  # the share of the rows from which one value would hide a change in the others
_FEWEST_ROWS = 30  # a constant that is fitted to fewer has too much the better of any model
_LEAST_VARIATION = 0.75  # that of a normal error's size; a few rows may vary less by chance
_LOSS_RATIO = 1.2
_COVERAGE_MARGIN = 0.03
_SHARES = ["missing", "unseen", "out_of_range", "shift"]


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The result of `check`.

    Attributes
    ----------
    columns : DataFrame
        For each column, the shares of the rows that are ``missing``, in an ``unseen`` category or
        task, and ``out_of_range``. ``shift`` is the largest change in the share of the rows below
        any value, or in any category. Beside each, ``training_missing`` and so on give what a
        sample of this size from the training rows' population can be expected to show.
    scores : DataFrame or None
        With ``y``: the ``loss`` and the ``coverage`` of 90% intervals, ``new`` and ``held_out`` in
        fit, each with its standard error.
    problems : list of str
        Empty when all is well.
    n_rows : int
    """

    columns: pd.DataFrame
    scores: pd.DataFrame | None
    problems: list[str]
    n_rows: int

    def __repr__(self) -> str:
        verdict = f"{count(len(self.problems), 'problem')} in {count(self.n_rows, 'row')}"
        tables = [each for each in (self.columns[_SHARES], self.scores) if each is not None]
        said = "\n".join([verdict, *(f"- {printable(each)}" for each in self.problems)])
        return "\n\n".join([said, *(printable_table(each.round(3)).to_string() for each in tables)])


class _Test(NamedTuple):
    """Compares shares of the new rows with those of the training rows."""

    n_new: float
    n_old: float
    level: float  # of one column's test

    def excess(self, new: Any, old: Any) -> np.ndarray:
        """Return by how much each change passes the margin and chance together."""
        change = 2 * (
            np.arcsin(np.sqrt(np.clip(new, 0, 1))) - np.arcsin(np.sqrt(np.clip(old, 0, 1)))
        )
        error = np.sqrt(1 / self.n_new + 1 / self.n_old)
        return np.abs(change) - np.hypot(
            _SHARE_MARGIN, ndtri(self.level / 2 / max(np.size(new), 1)) * error
        )

    def has_risen(self, new: float, old: float) -> bool:
        """What never happened in fit needs no margin: it may have had one row in as many."""
        if not old and new:
            rows = round(new * self.n_new)
            return bool(
                bdtrc(rows - 1, int(np.ceil(self.n_new)), 1 / (self.n_old + 1)) < self.level / 5
            )
        return bool(new > old and self.excess(new, old) > 0)


def check(model: BaseEstimator, X: Any, y: Any = None, *, sample_weight: Any = None) -> Check:
    """Compare new rows with those that ``model`` was fitted on.

    It finds changed units, emptied or swapped columns, new categories and, with ``y``, a loss or a
    coverage that is worse than it was on held-out rows. It needs no training rows.

    Parameters
    ----------
    model : fitted estimator
        Any of taskwise's, or a pipeline or a search that ends in one.
    X, y, sample_weight
        The new rows and, if they are known, their targets.

    Returns
    -------
    Check
        With ``columns``, ``scores`` and ``problems``.
    """
    if hasattr(model, "best_estimator_"):
        return check(model.best_estimator_, X, y, sample_weight=sample_weight)
    if isinstance(model, Pipeline):
        prepared = model[:-1].transform(X) if len(model) > 1 else X
        return check(model[-1], prepared, y, sample_weight=sample_weight)
    rows = read_new_rows(model, X, y, sample_weight)
    return check_rows(model, rows, None if y is None else rows)


def require_profile(model: BaseEstimator) -> Profile:
    if not hasattr(model, "profile_"):
        raise TypeError(f"This needs a taskwise model, not a {type(model).__name__}.")
    check_is_fitted(model, "model_")
    if model.profile_ is None:
        raise ValueError(
            "This model was saved by an earlier release, which kept no summary of the training "
            "rows to check against. Fit it again."
        )
    return model.profile_


def read_new_rows(model: BaseEstimator, X: Any, y: Any = None, sample_weight: Any = None) -> Data:
    """Check the arguments as ``fit`` would. Without ``y``, every target is 0."""
    require_profile(model)
    schema: Schema = model.model_.schema
    if y is None:
        schema, y = replace(schema, response=None), np.zeros(len(schema.read(X)))
    return Data.read(X, y, sample_weight, schema=schema, labels=is_classifier(model))


def check_rows(model: BaseEstimator, rows: Data, scored: Data | None) -> Check:
    """Check the columns of the ``rows``, and the predictions for those that can be ``scored``."""
    profile, schema = require_profile(model), schema_with_tasks(model.model_)
    columns, problems = _check_columns(profile, schema, rows)
    if scored is not None:  # a row without its task has no prediction
        scored = scored.take(_has_tasks(schema.groupings, scored))
    if not scored:
        return Check(columns, None, problems, len(rows))
    usual, scored = profile.held_out, replace(scored, groups=_new_tasks(schema, scored))
    with expecting(*UNSEEN, DataWarning):  # the problems say it
        if hasattr(model, "score_later_rows"):  # a forecast is scored from its origin
            scores = model.score_later_rows(scored)
        else:
            scores = score_rows(model, scored, usual.measure if usual else None)
    if scores is None:
        return Check(columns, None, problems, len(rows))
    problems += score_problems(scores, usual)
    return Check(columns, _scores_table(scores.summary(), usual), problems, len(rows))


def _has_tasks(groupings: Sequence[TaskIndex], rows: Data) -> np.ndarray:
    columns = [label for each in groupings for label in each.columns]
    return rows.frame[columns].notna().all(axis=1).to_numpy()


def _new_tasks(schema: Schema, rows: Data) -> np.ndarray | None:
    """Number the independent units: a task not seen in fit is one, and so is any other row."""
    if not schema.groupings or not _has_tasks(schema.groupings, rows).all():
        return None
    if not (is_new := schema.codes(rows.frame, warn=False) < 0).any():
        return None
    tasks = rows.frame.groupby(list(schema.tasks.columns), observed=True).ngroup().to_numpy()
    return np.where(is_new, tasks, tasks.max() + 1 + np.arange(len(rows)))


def _check_columns(profile: Profile, schema: Schema, rows: Data) -> tuple[pd.DataFrame, list[str]]:
    level = _FALSE_ALARMS / max(len(profile.columns) + len(schema.groupings), 1)
    test, units = (
        _Test(effective_rows(rows.weights), profile.n_rows, level),
        _new_tasks(schema, rows),
    )
    records, found, effects = {}, {}, []
    for grouping, usual in zip(schema.groupings, profile.new_tasks, strict=True):
        name = column_name(grouping.labels.name)
        records[name], found[name] = _check_tasks(grouping, usual, rows, test)
    for column in profile.columns:
        values, effect = column.read(rows.frame), column.design_effect
        if units is not None and (known := ~np.isnan(values)).any():
            effect = max(effect, design_effect(column.ranks(values[known]), units[known]))
        own = test._replace(n_new=test.n_new / effect, n_old=test.n_old / column.design_effect)
        name = column_name(column.column)
        # A cell that goes wrong from some time on is no matter of chance, however alike its rows.
        faults = own if schema.time is None else test
        records[name], found[name] = _check_column(column, values, rows, own, faults)
        if column.column in schema.optional and np.isnan(values).all():
            found[name] = None
        effects.append(1 / own.n_new + 1 / own.n_old)
    faulty = [each for each in profile.columns if found[column_name(each.column)]]
    problems = [*filter(None, found.values()), *_swaps(faulty, rows, test)]
    problems += _changed_correlation(profile, rows, faulty, np.array(effects))
    keys = [key for share in _SHARES for key in (share, f"training_{share}")]
    table = pd.DataFrame(
        list(records.values()), pd.Index(records, name="column"), keys, dtype=float
    )
    return table.assign(problem=[bool(each) for each in found.values()]), problems


def _check_tasks(
    grouping: TaskIndex, usual: float, rows: Data, test: _Test
) -> tuple[dict[str, float], str | None]:
    known, is_new = _has_tasks([grouping], rows), np.zeros(len(rows), bool)
    is_new[known] = grouping.read(rows.frame[known], warn=False) < 0
    gaps, share, problem = rows.mean(~known), rows.mean(is_new), None
    if gaps:
        problem = (
            f"Column {grouping.labels.name!r} is empty in {percent(gaps)} of the rows, which "
            "cannot be predicted without their group."
        )
    elif share > usual and test.excess(share, usual) > 0:
        labels = rows.frame.loc[is_new, list(grouping.columns)].drop_duplicates().astype(str)
        problem = (
            f"Column {grouping.labels.name!r} holds groups not seen in fit in {percent(share)} of "
            f"the rows: {quote(map(':'.join, labels.to_numpy()), 3)}. "
            "They get the prediction that all groups share."
        )
    record = {"missing": gaps, "training_missing": 0.0, "unseen": share, "training_unseen": usual}
    return record, problem


def _check_column(
    column: ColumnProfile, values: np.ndarray, rows: Data, test: _Test, faults: _Test
) -> tuple[dict[str, float], str | None]:
    """Return a column's line of the table, and its gravest problem.

    ``faults`` tests for gaps, new categories and far values, and ``test`` for a shift.
    """
    is_number, gaps = column.levels is None, rows.mean(np.isnan(values))
    unseen = 0.0 if is_number else rows.mean(values < 0)
    outside = rows.mean((values < column.low) | (values > column.high)) if is_number else 0.0
    shares, present = _shares(column, values, rows.weights)
    on_present = test._replace(n_new=max(test.n_new * present, 1e-9))
    changes = np.abs(shares - column.shares)
    chance = np.sqrt(
        (1 / on_present.n_new + 1 / test.n_old) * column.shares * (1 - column.shares).clip(0)
    )
    record = {
        "missing": gaps,
        "training_missing": column.missing,
        "unseen": unseen,
        "training_unseen": column.unseen,
        "out_of_range": outside,
        "training_out_of_range": 0.0,
        "shift": changes.max(initial=0) if present else np.nan,
        "training_shift": 1.5 * chance.max(initial=0) if present else np.nan,
    }
    name, far = f"Column {column.column!r}", rows.mean(column.is_far(values))
    if faults.has_risen(gaps, column.missing):
        before = percent(column.missing) if column.missing else "none"
        return record, f"{name} is empty in {percent(gaps)} of the rows, against {before} in fit."
    if faults.has_risen(unseen, column.unseen):
        labels = quote(rows.frame[column.column][values < 0].unique(), 3)
        return (
            record,
            f"{name} has categories not seen in fit in {percent(unseen)} of the rows: {labels}.",
        )
    if faults.has_risen(far, 0.0):
        said = f"{say_far(column)}, in {percent(far)} of the rows. {_medians(column, values)}"
        return record, f"{said} {advise_on_far(column)}"
    excess = on_present.excess(shares, column.shares)
    if is_number and present:
        excess = np.maximum(excess, _excess_off_the_atom(shares, column.shares, on_present))
    if column.reading == "date" or not present or excess.max(initial=0) <= 0:  # time moves on
        return record, None
    at = int(excess.argmax())
    (point,) = spell_values(column, column.points[[at]] if is_number else np.array([at]))
    return record, (
        f"{name} has shifted: {percent(shares[at])} of its values are "
        f"{f'at most {point}' if is_number else repr(point)}, against {percent(column.shares[at])} "
        f"in fit.{f' {_medians(column, values)}' if is_number else ''}"
    )


def _excess_off_the_atom(new: np.ndarray, old: np.ndarray, test: _Test) -> np.ndarray | float:
    """Where one value, such as zero, fills many rows, compare the distributions of the others."""
    masses = np.diff([new, old], prepend=0)
    if masses[1].max(initial=0) < _ATOM:
        return -np.inf
    at = masses[1].argmax()
    rest = np.maximum(1 - masses[:, [at]], 1e-9)
    new, old = ([new, old] - masses[:, [at]] * (np.arange(len(old)) >= at)) / rest
    return _Test(test.n_new * rest[0, 0], test.n_old * rest[1, 0], test.level).excess(new, old)


def _shares(
    column: ColumnProfile, values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the counterpart of the column's ``shares``, and the share of rows with a value."""
    known, size = ~np.isnan(values) if column.levels is None else values >= 0, len(column.shares)
    mass = np.bincount(column.ranks(values[known]).astype(int), weights[known], size)
    shares = mass / (mass.sum() or 1.0)
    return (np.cumsum(shares) if column.levels is None else shares)[
        :size
    ], mass.sum() / weights.sum()


def _medians(column: ColumnProfile, values: np.ndarray) -> str:
    now, before = spell_values(column, np.array([np.nanmedian(values), column.median]))
    return f"Its median is {now}, and was about {before}."


def _swaps(faulty: list[ColumnProfile], rows: Data, test: _Test) -> list[str]:
    """Name the pairs of faulty columns of which each would pass for the other."""

    def passes(column: ColumnProfile, other: ColumnProfile) -> bool:
        values = column._replace(column=other.column).read(rows.frame)
        return _check_column(column, values, rows, test, test)[1] is None

    return [
        f"Columns {first.column!r} and {second.column!r} look swapped."
        for at, first in enumerate(faulty[:20])
        for second in faulty[at + 1 : 20]
        if first.reading == second.reading and passes(first, second) and passes(second, first)
    ]


def _changed_correlation(
    profile: Profile, rows: Data, faulty: list[ColumnProfile], variances: np.ndarray
) -> list[str]:
    """Name the pair whose correlation has changed most, as when two alike columns are swapped."""
    old = profile.correlations
    columns, left_out = profile.columns[: len(old)], [each.column for each in faulty]
    new = correlate([each.ranks(each.read(rows.frame)) for each in columns], rows.weights)
    # Rare values, or few of a pair's rows without gaps, make a correlation too unsteady to test.
    steady = [
        each.column not in left_out and each.reading != "date" and _spread(each) * len(rows) >= 30
        for each in columns
    ]
    tested = np.triu(np.outer(steady, steady), 1)
    if not tested.any():
        return []
    # Ranks with many ties vary about a fifth more than normal values would.
    errors = 1.2 * np.sqrt(np.maximum.outer(*[variances[: len(old)]] * 2))
    change = np.abs(np.arctanh(0.97 * new) - np.arctanh(0.97 * old))
    excess = tested * (
        change - np.hypot(_CORRELATION_MARGIN, ndtri(_FALSE_ALARMS / 2 / tested.sum()) * errors)
    )
    if excess.max() <= 0:
        return []
    pair = np.unravel_index(excess.argmax(), excess.shape)
    return [
        f"Columns {columns[pair[0]].column!r} and {columns[pair[1]].column!r} have a rank "
        f"correlation of {new[pair]:.2f}, against {old[pair]:.2f} in fit. One may be swapped with "
        "another column, or joined to the wrong rows."
    ]


def _spread(column: ColumnProfile) -> float:
    """Return the share of the rows that have neither a gap nor the commonest value."""
    masses = column.shares if column.levels is not None else np.diff(column.shares, prepend=0)
    return (1 - column.missing) * (1 - masses.max(initial=0))


def score_problems(scores: RowScores, usual: HeldOut | None) -> list[str]:
    new, problems = scores.summary(), []
    if usual is None and len(scores.rows) >= _FEWEST_ROWS and (defeat := scores.defeat()):
        problems.append(f"On the new rows {defeat}.")
    usual = usual or HeldOut(new.measure, np.nan, np.nan)
    limit = -ndtri(_FALSE_ALARMS)
    if new.loss > usual.loss:
        # On the log scale one wild row raises the error with the loss, and so gives no alarm.
        before = max(usual.loss, 1e-12 * new.loss)
        relative = max(new.loss_se / new.loss, _LEAST_VARIATION / np.sqrt(len(scores.rows)))
        error = np.hypot(relative, usual.loss_se / before)
        if np.log(new.loss / before) > np.hypot(np.log(_LOSS_RATIO), limit * error):
            problems.append(
                f"The {new.measure} is {number(new.loss)} (± {number(new.loss_se)}), against "
                f"{number(usual.loss)} on held-out rows in fit."
            )
    aim = np.fmin(usual.coverage, COVERAGE)
    n_rows = effective_rows(scores.rows.weights)
    error = max(new.coverage_se, np.sqrt(aim * (1 - aim) / n_rows))
    # With a correction for continuity, without which one missed row of one would be a problem.
    shortfall = aim - _COVERAGE_MARGIN - new.coverage - 0.5 / n_rows
    if shortfall > limit * np.hypot(error, np.nan_to_num(usual.coverage_se)):
        then = "" if np.isnan(usual.coverage) else f", against {percent(usual.coverage)} in fit"
        problems.append(f"The 90% intervals cover only {percent(new.coverage)} of the rows{then}.")
    return problems


def _scores_table(new: HeldOut, usual: HeldOut | None) -> pd.DataFrame:
    old = usual or HeldOut(new.measure, np.nan, np.nan)
    lines = {"loss": (new.measure, new.loss, new.loss_se, old.loss, old.loss_se)}
    if not np.isnan(new.coverage):
        lines["coverage"] = (
            "90% interval",
            new.coverage,
            new.coverage_se,
            old.coverage,
            old.coverage_se,
        )
    keys = ["measure", "new", "new_se", "held_out", "held_out_se"]
    return pd.DataFrame(list(lines.values()), pd.Index(lines, name="score"), keys)
