"""Findings for a quantile path: held-out loss and coverage, and what drives each level."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..inspection.scores import scored_levels
from ..paths.core.drivers import find_changes, tabulate
from ..paths.quantiles import held_out
from ..paths.quantiles.comparison import compare_changes
from ..paths.quantiles.effects import unidentified_terms
from ..paths.quantiles.family import pinball
from ..paths.quantiles.prediction import ensembles_of, rows_needed
from ..paths.quantiles.regressor import QuantilePathRegressor
from ..tables.clustering import standard_error
from ..tables.data import Data
from ..tables.encoding import column_name
from ..tables.inputs import task_columns
from ..warnings import UNSEEN, DataWarning, expecting
from ..wording import count, number
from . import baselines, boosted, paths
from .findings import Findings, Table, label, listed, percent
from .holdout import (
    Holdout,
    against_each,
    defeat,
    fit_afresh,
    further_table,
    hold_out,
    holdout_facts,
    score_uses,
)
from .uses import Use, task_of

_SHOWN_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)
_LINEAR, _FLAT = "linear model, one spread", "ignoring the columns"
_BASELINES = {
    boosted.NAME: f"that of {boosted.NAME}",
    _LINEAR: "that of a linear model with one spread for all rows",
    _FLAT: f"that of {_FLAT}",
}


class Scores(NamedTuple):
    holdout: Holdout[Data]
    quantiles: np.ndarray  # the model's, for the held-out rows
    table: Table
    comparison: str
    covering: str
    warnings: list[str]


def quantile_findings(
    model: QuantilePathRegressor, rows: Data, seed: int, uses: Sequence[Use]
) -> Findings:
    tasks = task_columns(rows.frame, task_of(model))
    levels = scored_levels(model.quantile_range)
    within, each = (
        (rows.frame[tasks[0]], f"each {column_name(tasks[0])}") if tasks else (None, "them")
    )

    def score(use: Use, is_leading: bool) -> Scores:
        holdout = hold_out(rows, use, seed, within, each, in_turn=None if is_leading else False)
        with expecting(*UNSEEN):
            folds = [_predictions(model, *two, tasks, levels, is_leading) for two in holdout.splits]
        predictions = {name: np.vstack([fold[name] for fold in folds]) for name in folds[0]}
        return _scores(predictions, holdout, levels, model.log_target)

    (scores, *others), notes = score_uses(uses, score)

    shown = scored_levels(model.quantile_range, _SHOWN_LEVELS)
    drivers, tails = _read_columns(model, rows, levels, shown)
    outcome = f"the predicted {rows.target}"
    driving, leaders = paths.drivers_findings(drivers, "pinball loss", outcome)
    sample = rows.frame.iloc[:: max(1, len(rows.frame) // 5000)]
    ends = model.predict(sample, quantiles=levels[[0, -1]])
    sentences = [
        scores.comparison,
        *scores.warnings,
        scores.covering,
        *_spread(ends, tails),
        *(f"{other.comparison} {other.covering}" for other in others),
        *notes,
        *leaders,
        *_cautions(model, rows, ends, levels),
    ]
    if model.model_.sample is not None:  # under a first stage, the path is only the last step
        sentences.append(paths.certificate(model))

    tables = {
        "held_out": scores.table,
        "drivers": _by_level(driving, shown),
        "tails": _tails_table(tails, shown),
        "calibration": _calibration(scores.quantiles, scores.holdout.test, levels),
    }
    if ensembles_of(model.model_) is None:
        scale = f"log {rows.target}" if model.log_target else rows.target
        with expecting(DataWarning):  # the sentences name what is not identified
            effects = paths.effects_table(
                model,
                {_level(level): level for level in shown},
                "Effects, from low quantiles to high",
                f"that quantile of {scale}",
            )
        shared = paths.shared_tables(model, "the quantiles")
        tables |= paths.beside_drivers(model, {"effects": effects, **shared})
    for other in others:
        tables |= further_table(other.holdout, other.table)
    facts = {
        **holdout_facts([each.holdout for each in [scores, *others]]),
        "lost_to_baseline": bool(scores.warnings),
        "log_target": model.log_target,
        "location": model.location_kind_,
        **paths.solver_facts(model),
    }
    title = f"Quantiles of {rows.target}"
    if tasks:
        facts["task"] = column_name(tasks[0])
        title += f" by {listed(map(column_name, tasks))}"
        tables["tasks"] = _tasks(model, rows, tasks[0])
    title += f": {count(len(rows), 'row')}"
    return Findings("quantiles", title, sentences, tables, facts, model)


def _level(level: float) -> str:
    return f"{100 * level:.4g}%"


def _predictions(
    model: QuantilePathRegressor,
    train: Data,
    test: Data,
    tasks: list[Hashable],
    levels: np.ndarray,
    is_leading: bool,
) -> dict[str, np.ndarray]:
    """Return the quantiles of the test rows, by a fresh fit of the model and by each baseline.

    A use that does not lead has only the baseline that takes no time.
    """

    def quantiles_of(values: np.ndarray) -> np.ndarray:
        return np.quantile(values, levels, weights=train.weights, method="inverted_cdf")

    ours = fit_afresh(model, train).predict(test.frame, quantiles=levels)
    flat = np.tile(quantiles_of(train.y), (len(test), 1))
    if not is_leading:
        return {"taskwise": ours, _FLAT: flat}
    y, unlog = (np.log(train.y), np.exp) if model.log_target else (train.y, np.asarray)
    known, new = baselines.encode(train, test, model.categorical, tasks, y)
    known_to_trees, new_to_trees = baselines.encode(
        train, test, model.categorical, tasks, y, for_trees=True
    )
    line = baselines.linear_regression(known, y, train.weights)
    return {
        "taskwise": ours,
        _LINEAR: unlog(line.predict(new)[:, None] + quantiles_of(y - line.predict(known))),
        _FLAT: flat,
        boosted.NAME: unlog(
            boosted.boosted_quantiles(known_to_trees, y, train.weights, new_to_trees, levels)
        ),
    }


def _scores(
    predictions: dict[str, np.ndarray], holdout: Holdout[Data], levels: np.ndarray, logged: bool
) -> Scores:
    test, records = holdout.test, []
    losses = {name: pinball(test.y, each, levels) for name, each in predictions.items()}
    covered = {name: (q[:, 0] <= test.y) & (test.y <= q[:, -1]) for name, q in predictions.items()}
    for name, each in predictions.items():
        record: dict[str, Any] = {"model": name, "pinball_loss": test.mean(losses[name])}
        record["se"] = standard_error(losses[name], test)
        if logged:
            record["log_pinball_loss"] = test.mean(pinball(np.log(test.y), np.log(each), levels))
        record["coverage"] = test.mean(covered[name])
        record["width"] = test.mean(each[:, -1] - each[:, 0])
        records.append(record)
    aim = _level(levels[-1] - levels[0])
    table = Table(
        "Held-out score",
        pd.DataFrame(records),
        f"{holdout.note(len(test))} The loss is the mean over {len(levels)} levels, with its "
        "standard error; lower is better. All else is from a refit on all rows.",
        {"se": "±", "log_pinball_loss": "in logs", "coverage": f"{aim} covers"},
        percent=("coverage",),
    )
    versus = against_each(losses, _BASELINES, test)
    comparison = (
        f"Predicting {holdout.question}, the held-out pinball loss is "
        f"{number(records[0]['pinball_loss'])}, which is {versus}."
    )
    error = standard_error(covered["taskwise"], test)
    covering = (
        f"The interval from the {_level(levels[0])} to the {_level(levels[-1])} quantile covers "
        f"{percent(records[0]['coverage'])} (± {percent(error)}) of those rows; "
        f"it aims at {aim}."
    )
    on_limit = test.mean((predictions["taskwise"][:, [0, -1]] == test.y[:, None]).any(axis=1))
    if on_limit >= 0.02 and records[0]["coverage"] > levels[-1] - levels[0]:
        covering += f" It covers more because {percent(on_limit)} lie exactly on a limit."
    warnings = defeat(losses["taskwise"], losses[_FLAT], holdout)
    return Scores(holdout, predictions["taskwise"], table, comparison, covering, warnings)


def _read_columns(
    model: QuantilePathRegressor, rows: Data, levels: np.ndarray, shown: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the drivers with their changes at the levels ``shown``, and those ends compared."""
    value = model.model_
    if not held_out.has_stored_rows(value):
        value = fit_afresh(model, rows).model_
    stored = held_out.hold_out(value, model.random_state)
    changes = find_changes(stored.probe(np.append(shown, levels)))
    overall = [each._replace(change=each.change[len(shown) :]) for each in changes]
    drivers = tabulate(stored.probe(levels), overall, model.random_state)
    by_level = pd.DataFrame(
        [each.change[: len(shown)] for each in changes],
        [each.column.name for each in changes],
        [_level(level) for level in shown],
    )
    ends = [each._replace(change=each.change[[0, len(shown) - 1]]) for each in changes]
    tails = compare_changes(stored, ends, shown[[0, -1]], value.family.span, 0.9)
    return drivers.join(by_level), tails


def _by_level(table: Table, shown: np.ndarray) -> Table:
    """A terminal has room for the changes of the outer two levels, unless the names are long."""
    assert table.brief is not None
    names = table.brief[["column", "low", "high"]].map(len).max().sum() if len(table.brief) else 0
    left_out = shown[1:-1] if names <= 22 else shown
    brief = table.brief.drop(columns=[_level(level) for level in left_out])
    note = f"{table.note} It is the mean over all levels, unless one is named."
    return replace(table, brief=brief, note=note)


def _tails_table(tails: pd.DataFrame, shown: np.ndarray) -> Table:
    frame, low, high = tails.reset_index(), _level(shown[0]), _level(shown[-1])
    return Table(
        f"What acts differently on the {low} and {high} quantiles",
        frame,
        f"A column's change in the {high} quantile less that in the {low}, corrected for the "
        "model's shrinkage, with 90% limits. Above zero, the column widens the range.",
        {"p_value": "p"},
        brief=frame.head(0),
    )


def _calibration(predictions: np.ndarray, test: Data, levels: np.ndarray) -> Table:
    below = [test.mean(test.y <= column) for column in predictions.T]
    frame = pd.DataFrame({"quantile": levels, "below": below})
    return Table(
        "Calibration",
        frame,
        "The share of held-out rows at or below each predicted quantile, which it should equal.",
        {"below": "rows below"},
        percent=("quantile", "below"),
        brief=frame.head(0),
    )


def _spread(ends: np.ndarray, tails: pd.DataFrame) -> list[str]:
    """Whether the rows differ in uncertainty, which a single spread would miss, and by what."""
    narrow, wide = np.quantile(ends[:, 1] - ends[:, 0], [0.05, 0.95])
    if not narrow > 0:
        return []
    if wide < 1.1 * narrow:
        return ["That interval is about equally wide for all rows."]
    sentence = f"It is {wide / narrow:.1f} times as wide for the least certain rows as for the most"
    clear = tails.index[tails["p_value"] < 0.05 / max(len(tails), 1)]  # Bonferroni's bound
    if clear.empty:
        return [f"{sentence}, but no single column clearly accounts for that."]
    return [f"{sentence}, which goes most clearly with {listed(clear[:3])}."]


def _cautions(
    model: QuantilePathRegressor, rows: Data, ends: np.ndarray, levels: np.ndarray
) -> list[str]:
    sentences, coverage = [], levels[-1] - levels[0]
    if model.model_.family.n_spare < rows_needed(coverage):
        sentences.append(
            f"Such an interval needs at least {rows_needed(coverage):,} rows beyond those spent on "
            "the columns, so this one is too narrow."
        )
    if rows.y.min() > 0 and (negative := float(np.mean(ends[:, 0] <= 0))):
        sentences.append(
            f"The target is always positive, but the {_level(levels[0])} quantile is not for "
            f"{percent(negative)} of the rows. --log-target (log_target=True) keeps it positive."
        )
    if lost := unidentified_terms(model.model_):
        sentences.append(
            f"Not identified, being constant or a combination of other columns: {listed(lost)}. "
            "The rows cannot tell their effects apart."
        )
    return sentences


def _tasks(model: QuantilePathRegressor, rows: Data, task: Hashable) -> Table:
    levels = scored_levels(model.quantile_range, _SHOWN_LEVELS)
    levels = levels[[0, len(levels) // 2, -1]]
    names = [_level(level) for level in levels]
    predictions = pd.DataFrame(model.predict(rows.frame, quantiles=levels), columns=names)
    sums = predictions.mul(rows.weights, axis=0).assign(n=rows.weights)
    sums = sums.groupby(rows.frame[task].rename("task"), sort=False, observed=True).sum()
    frame = sums[names].div(sums["n"], axis=0).sort_values(names[1], ascending=False)
    frame.insert(0, "n", rows.frame[task].value_counts())
    frame = frame.reset_index()
    return Table(
        f"Each {label(column_name(task))}, from highest to lowest",
        frame,
        f"The predicted quantiles of {rows.target}, averaged over the group's own rows.",
        {"task": column_name(task), "n": "rows"},
        labels=("task",),
        brief=frame if len(frame) <= 12 else pd.concat([frame.head(3), frame.tail(3)]),
    )
