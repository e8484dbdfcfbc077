"""Findings for a drift path: a backtest on the latest rows, and how the effects have moved."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from ..estimator import model_of
from ..paths.drift.backtest import Backtest, rival_names, run_backtest
from ..plots.backtest import mean_by_period
from ..progress import track
from ..tables.data import Data
from ..tables.encoding import column_name
from ..tables.readings import reading_of
from ..wording import count
from . import baselines, paths
from .findings import Findings, Table, label, listed, number, percent

_PERIODS = 5
_MOMENTS = 4
_SHOWN_WAITING = 10


def drift_findings(model: Any, rows: Data, seed: int) -> Findings:
    time = model_of(model).schema.time
    name, classifies = column_name(time), is_classifier(model)
    backtest = run_backtest(model, rows)
    rows, first = backtest.rows, backtest.holdout.first
    times, delay = _clock(rows.frame[time], model.delay)
    periods = np.array_split(np.arange(first, len(rows)), min(_PERIODS, len(rows) - first))
    static = [_static(backtest, period) for period in track(periods, "Fitting the baseline")]
    backtest.forecasts["static"] = np.concatenate(static)
    names = rival_names(classifies)
    errors, weights = backtest.errors()[list(names)], rows.weights[first:]

    measure, spell = ("accuracy", percent) if classifies else ("mean_absolute_error", number)
    words, by_row = measure.replace("_", " "), 1 - errors if classifies else errors
    scores = dict(zip(names, np.average(by_row, 0, weights), strict=True))
    by_period = pd.DataFrame(
        [np.average(by_row.iloc[each - first], 0, rows.weights[each]) for each in periods],
        columns=by_row.columns,
    )
    by_period.insert(0, "from", [times[period[0]] for period in periods])
    over_time = mean_by_period(errors, times[first:], weights).rename_axis("at").reset_index()

    waiting = f"after a delay of {_span(delay)}" if delay else "at once"
    rivals = listed(f"{spell(scores[key])} for {names[key]}" for key in list(names)[1:])
    sentences = [
        f"Predicting the latest quarter of the rows from the past, with each target known "
        f"{waiting}, the {words} is {spell(scores['taskwise'])}, against {rivals}."
    ]
    best = list(names)[int(np.argmin(np.average(errors, 0, weights)))]
    if spell(scores[best]) != spell(scores["taskwise"]):
        hint = " Try lags of the target." * (best == "last_known" and not model.model_.lags.names)
        sentences.append(f"So {names[best]} does better on this data.{hint}")
    sentences += _window_sentences(model, backtest.estimator, times, first)
    shared = paths.shared_tables(model, "all times")
    sentences += paths.leading_columns(shared, "The predictions depend")
    if model.model_.windows is None:
        sentences.append(paths.certificate(model))

    tables = {
        "held_out": Table(
            "Held-out score, forward in time",
            pd.DataFrame({"model": list(names.values()), measure: list(scores.values())}),
            f"On the latest {count(len(errors), 'row')}, from {name} {label(times[first])}, each "
            f"predicted from earlier rows alone. Plain {names['static']} is refitted on all the "
            f"past {count(len(periods), 'time')}, and the sliding one has an adaptive window."
            + " The effects are from a refit on all rows."
            * (backtest.estimator is not model),
            percent=("accuracy",),
        ),
        "by_period": Table(
            f"The {words} in each held-out period",
            by_period,
            "Each period has as many rows.",
            {"from": f"from {name}", "static": names["static"], "sliding": names["sliding"]},
            percent=tuple(names) if classifies else (),
            labels=("from",),
            brief=by_period.head(0),
        ),
        "errors": Table(
            "The error over time",
            over_time,
            "In shorter periods, each named by its middle.",
            {"at": name, "static": names["static"], "sliding": names["sliding"]},
            percent=tuple(names) if classifies else (),
            labels=("at",),
            brief=over_time.head(0),
        ),
        "effects": _effects(model, times, rows.target),
        **shared,
    }
    facts = {
        "time": name,
        "delay": delay,
        **_window_facts(model),
        "scored_window": backtest.estimator.window_,
        **paths.solver_facts(model),
    }
    title = f"{rows.target} over {name}: {count(len(rows), 'row')}"
    return Findings("drift", title, sentences, tables, facts, model)


def update_findings(model: Any, new: Data) -> Findings:
    """Describe a model that has just taken in the ``new`` rows."""
    value, classifies = model_of(model), is_classifier(model)
    name, end = column_name(value.schema.time), label(model.time_range_[1]).removesuffix(".0")
    sentences = [f"The model now reaches {name} {end}."]
    facts: dict[str, Any] = {}
    if value.family.window.past_only:
        made = model.predict(new.frame)
        score = new.mean(made == new.y if classifies else np.abs(made - new.y))
        measure, spell = ("accuracy", percent) if classifies else ("mean_absolute_error", number)
        facts[measure] = score
        sentences.append(
            f"On the new rows, each predicted from earlier ones alone, the "
            f"{measure.replace('_', ' ')} is {spell(score)}."
        )
    sentences.append(f"The window is {'now ' * (value.windows is not None)}{_span(model.window_)}.")
    common = {"model": type(model).__name__, "target": new.target, "rows": len(new), "time": name}
    title = f"{new.target} over {name}: {count(len(new), 'new row')}"
    facts = common | _window_facts(model) | facts
    return Findings("update", title, sentences, {}, facts, model)


def with_waiting(findings: Findings, frame: pd.DataFrame) -> Findings:
    """Add predictions for rows that have no target yet, indexed by their place in the file."""
    model, name = findings.model, findings.facts["time"]
    times = _clock(frame[model_of(model).schema.time], 0)[0]
    table = pd.DataFrame({"row": frame.index, "at": times, "prediction": model.predict(frame)})
    headings = {"at": name}
    if is_classifier(model):
        table["probability"] = model.predict_proba(frame)[:, 1]
        headings["probability"] = f"chance of {label(model.classes_[1])}"
    table = table.sort_values("at", kind="stable").reset_index(drop=True)
    waiting = Table(
        f"Predictions for {count(len(table), 'row')} with no target yet",
        table,
        "'taskwise predict' writes such rows to a file.",
        headings,
        percent=("probability",),
        labels=("row", "at", *["prediction"] * is_classifier(model)),
        brief=table.head(_SHOWN_WAITING),
    )
    return replace(findings, tables=findings.tables | {"waiting": waiting})


def _window_facts(model: Any) -> dict[str, Any]:
    value = model_of(model)
    lags = [value.family.axis.show(length) for length in value.lags.lengths]
    return {"window": model.window_, "adaptive": value.windows is not None, "lags": lags}


def _window_sentences(model: Any, scored: Any, times: pd.Series, first: int) -> list[str]:
    window, length = model.window_, times.iloc[-1] - times.iloc[0]
    if model.model_.windows is not None:
        recent = model.windows_.iloc[times[:first].nunique() :]
        usual = recent.sort_values().iloc[len(recent) // 2]
        usually, now = (
            _span(each) if each <= length else "all the past" for each in (usual, window)
        )
        return [
            f"The window follows the recent errors. In that quarter it was typically {usually}, "
            f"and it is now {now}. The score is that of the very model described here."
        ]
    sentences = [
        f"The model learns from rows whose {column_name(times.name)} is within {_span(window)} of "
        "the time predicted."
        if window <= length
        else f"The model forgets no row: its window of {_span(window)} is longer than the data."
    ]
    if scored is not model:
        sentences.append(
            "That model has seen the held-out rows, so the score is that of a copy which looks "
            f"only back, with a window of {_span(scored.window_)}. With past_only=True and "
            'window="adaptive", the two are one.'
        )
    return sentences


def _effects(model: Any, times: pd.Series, target: str) -> Table:
    moments = times[np.linspace(0, len(times) - 1, _MOMENTS).astype(int)]
    outcome = f"the score for {label(model.classes_[1])}" if is_classifier(model) else target
    at = {label(moment): moment for moment in moments}
    table = paths.effects_table(model, at, f"Effects at each {column_name(times.name)}", outcome)
    if not model_of(model).family.window.past_only:
        return table
    return replace(table, shown=("term", *list(at)[1:]))  # at first, nothing was known yet


def _clock(column: pd.Series, delay: Any) -> tuple[pd.Series, Any]:
    """The times and the delay, in types that can be subtracted."""
    if reading_of(column) == "number":
        times = pd.to_numeric(column)
        is_whole = ((times % 1 == 0) & (times.abs() < 2**53)).all()
        return times.astype(int) if is_whole else times, delay
    times = pd.to_datetime(column) if reading_of(column) == "date" else pd.to_timedelta(column)
    return times, pd.Timedelta(days=delay) if pd.api.types.is_number(delay) else pd.Timedelta(delay)


def _static(backtest: Backtest, period: np.ndarray) -> np.ndarray:
    """Forecast a period by a model that takes all the past as alike."""
    model, rows = backtest.estimator, backtest.rows
    past = rows.take(np.arange(backtest.holdout.n_known[period[0]]))
    known, new = baselines.encode(
        past, rows.take(period), model.categorical, exclude=model.model_.schema.time
    )
    if not is_classifier(model):
        return baselines.linear_regression(known, past.y, past.weights).predict(new)
    return baselines.logistic_regression(known, past.y > 0, past.weights, new) - 0.5


def _span(span: Any) -> str:
    if pd.api.types.is_number(span):
        return f"{span:,.4g}" if span < 1000 else number(span)
    seconds = pd.Timedelta(span).total_seconds()
    units = [("days", 86400), ("hours", 3600), ("minutes", 60)]
    unit, length = next((each for each in units if seconds >= 2 * each[1]), ("seconds", 1))
    return f"{round(seconds / length, 1):,g} {unit}"
