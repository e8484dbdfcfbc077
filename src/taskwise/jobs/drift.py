"""Findings for a drift path: a backtest on the latest rows, and how the effects have moved."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from ..progress import track
from ..tables.data import Data
from ..tables.encoding import column_name
from ..tables.readings import reading_of
from ..warnings import UNSEEN, expecting
from ..wording import count
from . import baselines, paths
from .findings import Findings, Table, label, number, percent
from .holdout import fit_afresh

_PERIODS = 5
_MOMENTS = 4


def drift_findings(model: Any, rows: Data, seed: int) -> Findings:
    time = model.model_.schema.time
    name, classifies = column_name(time), is_classifier(model)
    times, delay = _clock(rows.frame[time], model.delay)
    order = np.argsort(times.to_numpy(), kind="stable")
    rows, times = rows.take(order), times[order].reset_index(drop=True)

    start = times[len(times) * 3 // 4]
    n_past = times.searchsorted(times - delay)  # for each row, how many targets are known by then
    first = int(times.searchsorted(start))
    if times[: n_past[first]].nunique() < 2:
        raise ValueError(
            f"Too little is known before the latest quarter of {name!r} to test the model on it. "
            "Give rows from more times, or a shorter delay."
        )
    with expecting(*UNSEEN):
        backtest = fit_afresh(model, rows, past_only=True, tune_until=times[n_past[first] - 1])
        test = rows.take(np.arange(first, len(times)))
        ours = backtest.predict(test.frame)

    periods = np.array_split(np.arange(first, len(times)), min(_PERIODS, len(test)))
    static = "logistic regression" if classifies else "linear regression"
    last = f"repeating the last known {'label' if classifies else 'value'}"
    predictions = {
        "taskwise": ours,
        "static": np.concatenate(
            [
                _static(model, rows.take(np.arange(n_past[period[0]])), rows.take(period), time)
                for period in track(periods, "Fitting the baseline")
            ]
        ),
        "last_known": rows.y[n_past[first:] - 1],
    }
    measure, spell = ("accuracy", percent) if classifies else ("mean_absolute_error", number)
    by_row = pd.DataFrame(
        {
            key: each == test.y if classifies else abs(each - test.y)
            for key, each in predictions.items()
        }
    )
    scores = [test.mean(by_row[key].to_numpy()) for key in by_row]
    waiting = f"after a delay of {_span(delay)}" if delay else "at once"
    held_out = Table(
        "Held-out score, forward in time",
        pd.DataFrame({"model": ["taskwise", static, last], measure: scores}),
        f"On the latest {count(len(test), 'row')}, from {name} {label(start)}, each predicted "
        f"from earlier rows alone. The {static} is refitted on all the past {len(periods)} times. "
        "The effects are from a refit on all rows.",
        percent=("accuracy",),
    )
    by_period = pd.DataFrame(
        [np.average(by_row.iloc[each - first], 0, rows.weights[each]) for each in periods],
        columns=by_row.columns,
    )
    by_period.insert(0, "from", [times[period[0]] for period in periods])

    sentences = [
        f"Predicting the latest quarter of the rows from the past, with each target known "
        f"{waiting}, the {measure.replace('_', ' ')} is {spell(scores[0])}, against "
        f"{spell(scores[1])} for {static} and {spell(scores[2])} for {last}."
    ]
    best = int(np.argmax(scores) if classifies else np.argmin(scores))
    if best:
        sentences.append(f"So {[static, last][best - 1]} does better on this data.")
    window = model.window_
    sentences.append(
        f"The model learns from rows whose {name} is within {_span(window)} of the time predicted."
        if window <= times.iloc[-1] - times.iloc[0]
        else f"The model forgets no row: its window of {_span(window)} is longer than the data."
    )
    shared = paths.shared_tables(model, "all times")
    sentences += [
        *paths.leading_columns(shared, "The predictions depend"),
        paths.certificate(model),
    ]

    moments = times[np.linspace(0, len(times) - 1, _MOMENTS).astype(int)]
    outcome = f"the score for {label(model.classes_[1])}" if classifies else rows.target
    tables = {
        "held_out": held_out,
        "by_period": Table(
            f"The {measure.replace('_', ' ')} in each held-out period",
            by_period,
            "Each period has as many rows.",
            {"from": f"from {name}", "static": static},
            percent=tuple(by_row) if classifies else (),
            labels=("from",),
            brief=by_period.head(0),
        ),
        "effects": paths.effects_table(
            model,
            {label(moment): moment for moment in moments},
            f"Effects at each {name}",
            outcome,
        ),
        **shared,
    }
    facts = {"time": name, "delay": delay, "window": window, **paths.solver_facts(model)}
    title = f"{rows.target} over {name}: {count(len(rows), 'row')}"
    return Findings("drift", title, sentences, tables, facts, model)


def _clock(column: pd.Series, delay: Any) -> tuple[pd.Series, Any]:
    """The times and the delay, in types that can be subtracted."""
    if reading_of(column) == "number":
        times = pd.to_numeric(column)
        is_whole = ((times % 1 == 0) & (times.abs() < 2**53)).all()
        return times.astype(int) if is_whole else times, delay
    times = pd.to_datetime(column) if reading_of(column) == "date" else pd.to_timedelta(column)
    return times, pd.Timedelta(days=delay) if pd.api.types.is_number(delay) else pd.Timedelta(delay)


def _static(model: Any, past: Data, period: Data, time: Any) -> np.ndarray:
    """Predict a period by a model that takes all the past as alike."""
    known, new = baselines.encode(model, past, period, exclude=time)
    if not is_classifier(model):
        return baselines.linear_regression(known, past.y, past.weights).predict(new)
    chances = baselines.logistic_regression(known, past.y == model.classes_[1], past.weights, new)
    return model.classes_[(chances > 0.5).astype(int)]


def _span(span: Any) -> str:
    if pd.api.types.is_number(span):
        return f"{span:,.4g}" if span < 1000 else number(span)
    seconds = pd.Timedelta(span).total_seconds()
    units = [("days", 86400), ("hours", 3600), ("minutes", 60)]
    unit, length = next((each for each in units if seconds >= 2 * each[1]), ("seconds", 1))
    return f"{round(seconds / length, 1):,g} {unit}"
