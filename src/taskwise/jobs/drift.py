"""Findings for a drift path: a backtest on the latest rows, and how the effects have moved."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from ..inspection.checks import check_rows, score_problems
from ..io.durations import Duration
from ..paths.drift.backtest import Backtest, run_backtest
from ..paths.drift.estimators import DriftEstimator
from ..paths.drift.fitting import Update
from ..paths.drift.history import History
from ..paths.drift.inspection import score_forecasts, score_latest
from ..paths.drift.model import DriftModel
from ..plots.backtest import mean_by_period
from ..progress import track
from ..tables.calendars import TimeAxis
from ..tables.data import Data
from ..tables.encoding import column_name
from ..warnings import UNSEEN, DataWarning, expecting
from ..wording import count
from . import baselines, paths
from .findings import Findings, Table, label, listed, number, percent

_PERIODS = 5
_MOMENTS = 4
_SHOWN_WAITING = 10
_JUMP, _JUMP_TIMES = 4, 10  # a jump is so many usual errors, and lasts so many times or to the end


def drift_findings(model: DriftEstimator, data: Data, seed: int) -> Findings:
    value: DriftModel = model.model_
    axis, delay = value.family.axis, value.family.window.delay
    name, classifies = column_name(axis.column), value.family.classes is not None
    backtest = run_backtest(model, data)
    rows, first = backtest.stream.with_lags(), backtest.holdout.first
    times = _moments(axis, rows.frame)
    periods = np.array_split(np.arange(first, len(rows)), min(_PERIODS, len(rows) - first))
    static = [_static(backtest, rows, period) for period in track(periods, "Fitting the baseline")]
    backtest.forecasts["static"] = np.concatenate(static)
    plain = f"{'logistic' if classifies else 'linear'} regression"
    names = {"taskwise": "taskwise", "static": plain} | backtest.names
    errors, weights = backtest.errors()[list(names)], rows.weights[first:]

    measure, spell = _measure(value)
    words, by_row = measure.replace("_", " "), 1 - errors if classifies else errors
    scores = dict(zip(names, np.average(by_row, 0, weights), strict=True))
    by_period = pd.DataFrame(
        [np.average(by_row.iloc[each - first], 0, rows.weights[each]) for each in periods],
        columns=by_row.columns,
    )
    by_period.insert(0, "from", [times[period[0]] for period in periods])
    over_time = mean_by_period(errors, times[first:], weights).rename_axis("at").reset_index()

    length = count(delay.months, "month") if delay.months else _span(axis.show(delay))
    waiting = f"after a delay of {length}" if any(delay) else "at once"
    rivals = listed(f"{spell(scores[key])} for {names[key]}" for key in list(names)[1:])
    sentences = [
        f"Predicting the latest quarter of the rows from the past, with each target known "
        f"{waiting}, the {words} is {spell(scores['taskwise'])}, against {rivals}."
    ]
    best = list(names)[int(np.argmin(np.average(errors, 0, weights)))]
    if spell(scores[best]) != spell(scores["taskwise"]):
        hint = " Try lags of the target." * (best == "last_known" and not value.lags.names)
        sentences.append(f"So {names[best]} does better on this data.{hint}")
    sentences += _lag_sentences(value)
    sentences += _window_sentences(model, backtest.estimator, times, first)
    shared = paths.shared_tables(model, "all times")
    sentences += paths.leading_columns(shared, "The predictions depend")
    if not value.tracker.is_adaptive:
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
            {"from": f"from {name}", **names},
            percent=tuple(names) if classifies else (),
            labels=("from",),
            brief=by_period.head(0),
        ),
        "errors": Table(
            "The error over time",
            over_time,
            "In shorter periods, each named by its middle.",
            {"at": name, **names},
            percent=tuple(names) if classifies else (),
            labels=("at",),
            brief=over_time.head(0),
        ),
        "effects": _effects(model, times, data.target),
        **shared,
    }
    facts = {
        "time": name,
        "delay": _fact(axis, delay),
        **_window_facts(value),
        "scored_window": _fact(axis, backtest.stream.family.window.length),
        **paths.solver_facts(model),
    }
    title = f"{data.target} over {name}: {count(len(rows), 'row')}"
    return Findings("drift", title, sentences, tables, facts, model)


def update_findings(model: DriftEstimator, update: Update, before: DriftEstimator) -> Findings:
    """Describe a model that has just been updated from ``before``."""
    value, new, target = update.model, update.learned, update.model.target or Data.target
    name, end = column_name(value.schema.time), label(value.family.time_range[1]).removesuffix(".0")
    sentences = [f"The model now reaches {name} {end}."]
    revised = {"late": update.n_late, "corrected": update.n_corrected}
    if kinds := [count(n, f"{kind} row") for kind, n in revised.items() if n]:
        sentences.append(f"It has learned {listed(kinds)}.")
    facts: dict[str, Any] = {**revised, "skipped": update.n_skipped}
    problems = []
    if before.profile_ is not None:
        problems = check_rows(before, Data(new.frame, new.y, new.weights), None).problems
    # The earliest rows were forecast from next to nothing, so a corrected one is not scored.
    times = before.model_.stream("An update").history.times
    scored = new.since(times[len(times) // 4])
    if value.family.window.past_only and len(scored):
        scores, earlier = score_forecasts(value, scored), score_latest(before.model_)
        usual, (measure, spell) = earlier and earlier.summary(), _measure(value)
        shown = (lambda loss: 1 - loss) if measure == "accuracy" else float
        facts[measure], against = shown(scores.summary().loss), ""
        if usual:
            facts[f"usual_{measure}"] = shown(usual.loss)
            against = f", against {spell(shown(usual.loss))} on the latest rows before them"
            problems += _restatement(value, before.model_, update.n_corrected, usual.loss)
            problems += _jump(value, scored, scores.losses, usual.loss) or score_problems(
                scores, usual
            )
        sentences.append(
            f"On the new rows, each predicted from earlier ones alone, the "
            f"{measure.replace('_', ' ')} is {spell(facts[measure])}{against}."
        )
    sentences += problems
    sentences.append(f"The window is {'now ' * value.tracker.is_adaptive}{_span(model.window_)}.")
    common = {"model": type(model).__name__, "target": target, "rows": len(new), "time": name}
    facts = common | _window_facts(value) | facts | {"problems": problems}
    title = f"{target} over {name}: {count(len(new), 'new row')}"
    return Findings("update", title, sentences, {}, facts, model)


def _measure(model: DriftModel) -> tuple[str, Callable[[float], str]]:
    is_number = model.family.classes is None
    return ("mean_absolute_error", number) if is_number else ("accuracy", percent)


def _restatement(
    model: DriftModel, before: DriftModel, n_corrected: int, usual: float
) -> list[str]:
    """Name a large change to most past targets. Learned again, they show no error at all."""
    old, new = (each.stream("An update").history for each in (before, model))
    if model.family.classes is not None or 2 * n_corrected <= len(old):
        return []
    were, are = (
        np.quantile(y, [0.1, 0.5, 0.9]) for y in (old.y, new.y[new.times <= old.times[-1]])
    )
    if np.abs(are - were).max() <= min(_JUMP * usual, (were[2] - were[0]) / 2):
        return []
    return [
        f"Most past targets have changed: they run from about {number(are[0])} to "
        f"{number(are[2])}, and ran from {number(were[0])} to {number(were[2])}. Check their units."
    ]


def _jump(model: DriftModel, new: History, errors: np.ndarray, usual: float) -> list[str]:
    """Name a lasting change of level. The window follows it so soon that a mean hides it."""
    if model.family.classes is not None:
        return []
    time, limit = model.family.axis.column, _JUMP * usual + 1e-6 * model.family.scale[1]
    by_time = pd.Series(errors).groupby(new.times).median()
    for onset in by_time[by_time > limit].nlargest(_JUMP_TIMES).sort_index().index:
        rows = new.since(onset)
        rows = rows.take(rows.times <= np.unique(rows.times)[:_JUMP_TIMES][-1])
        frame, moment = rows.frame.copy(), rows.frame[time][0]
        frame[time] = moment
        with expecting(*UNSEEN, DataWarning):
            expected = model.forecast(frame)
        if np.quantile(np.abs(expected - rows.y), 0.25, method="lower") > limit:
            return [
                f"From {column_name(time)} {label(moment)} the target is about "
                f"{number(np.median(rows.y))}, where {number(np.median(expected))} was expected. "
                "Check its units."
            ]
    return []


def with_waiting(findings: Findings, frame: pd.DataFrame) -> Findings:
    """Add predictions for rows that have no target yet, indexed by their place in the file."""
    model, name = findings.model, findings.facts["time"]
    times = _moments(model.model_.family.axis, frame)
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


def _window_facts(model: DriftModel) -> dict[str, Any]:
    axis, task = model.family.axis, model.lags.task
    return {
        **({} if task is None else {"task": column_name(task)}),
        "window": _fact(axis, model.family.window.length),
        "adaptive": model.tracker.is_adaptive,
        "lags": [_fact(axis, length) for length in model.lags.lengths],
    }


def _fact(axis: TimeAxis, duration: Duration) -> float | pd.Timedelta | str:
    """JSON has lengths in ISO 8601, and a timedelta cannot hold months."""
    if not duration.months:
        return axis.show(duration)
    rest = pd.Timedelta(days=duration.days, seconds=duration.seconds)
    return f"P{duration.months}M{rest.isoformat()[1:]}"


def _lag_sentences(model: DriftModel) -> list[str]:
    axis, delay = model.family.axis, model.family.window.delay
    return [
        f"The target of {axis.spell(lag)} before has not arrived yet after that delay, so {name} "
        "holds the latest that has."
        for name, lag in zip(model.lags.names, model.lags.lengths, strict=True)
        if model.lags.first_arrived(lag, delay) > 1
    ]


def _window_sentences(
    model: DriftEstimator, scored: DriftEstimator, times: pd.Series, first: int
) -> list[str]:
    window, length = model.window_, times.iloc[-1] - times.iloc[0]
    if model.model_.tracker.is_adaptive:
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


def _effects(model: DriftEstimator, times: pd.Series, target: str) -> Table:
    moments = times[np.linspace(0, len(times) - 1, _MOMENTS).astype(int)]
    outcome = f"the score for {label(model.classes_[1])}" if is_classifier(model) else target
    at = {label(moment): moment for moment in moments}
    table = paths.effects_table(model, at, f"Effects at each {column_name(times.name)}", outcome)
    if not model.model_.family.window.past_only:
        return table
    return replace(table, shown=("term", *list(at)[1:]))  # at first, nothing was known yet


def _moments(axis: TimeAxis, frame: pd.DataFrame) -> pd.Series:
    """The rows' times, as they are best shown."""
    times = axis.normalize(frame[axis.column])
    is_whole = axis.reading == "number" and ((times % 1 == 0) & (times.abs() < 2**53)).all()
    return times.astype(int) if is_whole else times


def _static(backtest: Backtest, rows: Data, period: np.ndarray) -> np.ndarray:
    """Forecast a period by a model that takes all the past as alike."""
    model, stream = backtest.estimator, backtest.stream
    past = rows.take(np.arange(backtest.holdout.n_known[period[0]]))
    tasks = [] if stream.lags.series is None else [stream.lags.task]
    known, new = baselines.encode(
        past, rows.take(period), model.categorical, tasks, exclude=stream.family.axis.column
    )
    if not is_classifier(model):
        return baselines.linear_regression(known, past.y, past.weights).predict(new)
    return baselines.logistic_regression(known, past.y > 0, past.weights, new) - 0.5


def _span(span: float | pd.Timedelta) -> str:
    if pd.api.types.is_number(span):
        return f"{span:,.4g}" if span < 1000 else number(span)
    seconds = pd.Timedelta(span).total_seconds()
    units = [("days", 86400), ("hours", 3600), ("minutes", 60)]
    unit, length = next((each for each in units if seconds >= 2 * each[1]), ("seconds", 1))
    return f"{round(seconds / length, 1):,g} {unit}"
