"""Findings for a forecast model: its backtest, its worst series, and the forecasts."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from ..inspection.checks import Check
from ..paths.forecasts.backtest import FORECASTERS
from ..paths.forecasts.model import ForecastModel
from ..paths.forecasts.regressor import ForecastRegressor, forecast_rows
from ..paths.forecasts.updating import Update
from ..tables.encoding import column_name
from ..warnings import DataWarning, warn
from ..wording import count
from .findings import Findings, Table, label, listed, number, percent, versus

NAMES = dict(zip(FORECASTERS, ["taskwise", "the last value", "the last season"], strict=True))

_SHOWN_ROWS, _WORST = 10, 3
_MOST_STEPS = 48  # that are scored singly; more are pooled into half as many ranges
_LOW_COVERAGE, _HIGH_COVERAGE = 0.7, 0.85
_LOSS = (
    "The loss is the mean pinball loss at the levels 0.1 to 0.9, each series' over its mean "
    "absolute change from one {0} to the next."
)


def forecast_findings(
    estimator: ForecastRegressor, future: pd.DataFrame | None = None, quantiles: Any = None
) -> Findings:
    """Describe the model. ``future`` has rows to forecast, which its known columns may need."""
    model: ForecastModel = estimator.model_
    history, scores, origins = model.history, model.backtest.scores, model.backtest.origins
    time, horizon = column_name(history.roles.time), model.options.horizon
    shown = [key for key in NAMES if key != "last_season_loss" or model.backtest.season > 1]
    overall = _means(scores, np.zeros(len(scores))).iloc[0]
    loss = _LOSS.format("season" if model.backtest.season > 1 else "step")
    reach = history.grid.name(horizon)
    sentences = _verdict(overall, shown, len(origins), reach)
    if overall["coverage"] > _HIGH_COVERAGE and _ends_explain_excess(model.backtest.forecasts):
        sentences[0] += " An interval of small counts includes its ends, and so covers more."

    width = 1 if horizon <= _MOST_STEPS else ceil(2 * horizon / _MOST_STEPS)
    ranges = (-(-scores["step"] // width) * width).clip(upper=horizon)
    by_step = _means(scores, ranges).reset_index()[["step", *shown, "coverage"]]
    tables = {
        "held_out": Table(
            "Backtest, forward in time",
            pd.DataFrame({"model": [NAMES[key] for key in shown], "loss": overall[shown].array}),
            f"On {count(int(overall['n']), 'forecast')} from {time} {listed(origins, 4)}. The "
            "model learned from the rows up to the first of these, and took in later ones as they "
            f"came. {loss} The rivals' ranges are those of a random walk.",
        ),
        "by_step": Table(
            "Loss by step ahead",
            by_step,
            "Each row pools the steps since the row before. " * (width > 1)
            + "Coverage is that of 80% intervals.",
            {"step": "steps ahead", **NAMES},
            percent=("coverage",),
            labels=("step",),
            brief=by_step.iloc[np.unique(np.linspace(0, len(by_step) - 1, 4).astype(int))],
        ),
    }
    if history.n_series > 1:
        tables["series"], said = _by_series(model, shown)
        sentences += said
    sentences += _describe(model)
    facts = _facts(model) | {
        "rows": model.learner.n_values,
        "loss": overall["loss"],
        "coverage": overall["coverage"],
        "origins": [label(each) for each in origins],
    }
    title = f"{model.target} over {time}: {history.n_series:,} series, {reach} ahead"
    return _with_forecasts(
        Findings("forecast", title, sentences, tables, facts, estimator), future, quantiles
    )


def forecast_update_findings(
    estimator: ForecastRegressor, update: Update, check: Check, future: pd.DataFrame | None
) -> Findings:
    """Describe a model that has just been updated, and the ``check`` of its rows before that."""
    model, history = update.model, update.model.history
    time, facts = column_name(history.roles.time), _facts(model)
    sentences = [f"The model now reaches {time} {history.grid.spell(history.end)}."]
    if update.n_corrected:
        sentences.append(f"It has taken in {count(update.n_corrected, 'corrected row')}.")
    if check.scores is not None:
        loss, coverage = check.scores.loc["loss"], check.scores.loc["coverage", "new"]
        facts |= {"loss": loss["new"], "usual_loss": loss["held_out"]}
        against = (
            ""
            if np.isnan(loss["held_out"])
            else f", against {number(loss['held_out'])} in the backtest"
        )
        sentences.append(
            f"On the later rows, each forecast before it was known, the {loss['measure']} is "
            f"{number(loss['new'])}{against}. The 90% intervals cover {percent(coverage)} of them."
        )
    problems = [*check.problems, *update.problems]
    sentences += problems
    sentences.append(
        "It has learned again from all rows."
        if update.has_refitted
        else "It forecasts from these rows with what it had learned; --refit learns again."
    )
    n_rows = update.n_new + update.n_corrected
    facts |= {"rows": n_rows, "corrected": update.n_corrected, "skipped": update.n_skipped}
    facts |= {"refitted": update.has_refitted, "problems": problems}
    title = f"{model.target} over {time}: {count(n_rows, 'new row')}"
    findings = Findings("update", title, sentences, {}, facts, estimator)
    return findings if future is None or future.empty else _with_forecasts(findings, future, None)


def _means(scores: pd.DataFrame, keys: Any) -> pd.DataFrame:
    """Average over the forecasts, of which each row of ``scores`` has ``n``."""
    figures = scores[[*FORECASTERS, "coverage", "absolute_error"]]
    totals, counts = (
        each.mul(scores["n"], axis=0).groupby(keys, observed=True).sum()
        for each in (figures, figures.notna())
    )
    return (totals / counts).assign(n=counts["coverage"])


def _verdict(overall: pd.Series, shown: list[str], n_origins: int, reach: str) -> list[str]:
    if np.isnan(overall["loss"]):
        return ["No series had changed before the backtest began, so there is no score."]
    rivals = listed(
        f"{versus(overall['loss'], overall[key])} that of {NAMES[key]}" for key in shown[1:]
    )
    sentences = [
        f"Forecasting up to {reach} ahead from {count(n_origins, 'origin')} that the model had not "
        f"seen, the scaled loss is {number(overall['loss'])}: {rivals}. The 80% intervals cover "
        f"{percent(overall['coverage'])} of the values."
    ]
    if (best := min(shown, key=overall.get)) != "loss" and overall[best] < 0.99 * overall["loss"]:
        sentences.append(f"So repeating {NAMES[best]} did better on this data.")
    if overall["coverage"] < _LOW_COVERAGE:
        sentences.append("The intervals were too narrow in the backtest, and may be so again.")
    return sentences


def _ends_explain_excess(made: pd.DataFrame) -> bool:
    """Whether the 80% intervals would cover too little without the values on their ends."""
    actual, _, low, high = made.iloc[:, -4:].to_numpy().T
    return bool(np.mean((low < actual) & (actual < high)) < 0.8 and not (actual % 1).any())


def _by_series(model: ForecastModel, shown: list[str]) -> tuple[Table, list[str]]:
    scores = model.backtest.scores
    table = _means(scores, scores["series"]).reset_index()
    table = table.sort_values("loss", ascending=False, kind="stable", ignore_index=True)
    table = table[["series", *shown, "coverage", "absolute_error"]]
    worst = table.dropna(subset="loss").head(min(_WORST, max(len(table) // 2, 1)))
    beaten = int((table["loss"] > table[shown[1:]].min(axis=1)).sum())
    names = listed(f"{label(each.series)} ({number(each.loss)})" for each in worst.itertuples())
    sentences = [
        f"It forecasts {names} worst, for their size. A plain rival does better on {beaten:,} of "
        f"{len(table):,} series."
    ]
    headings = {"series": column_name(model.history.roles.task), **NAMES}
    note = "The absolute error is the median forecast's, in the target's units."
    shown_table = Table(
        "Each series, the worst first",
        table,
        note,
        headings,
        percent=("coverage",),
        labels=("series",),
        brief=table.head(5),
    )
    return shown_table, sentences * (len(worst) > 0)


def _describe(model: ForecastModel) -> list[str]:
    history, seasons = model.history, model.learner.design.periods.all
    lengths = listed(history.grid.name(each) for each in seasons)
    repeats = f"the {'seasons are' if len(seasons) > 1 else 'season is'} {lengths}"
    sentences = [
        f"The step is {history.grid.name()}, and {repeats if seasons else 'there is no season'}."
    ]
    if known := history.roles.known:
        sentences.append(
            f"It takes {listed(map(column_name, known))} as known in advance. If any is not, the "
            "score flatters the model: name it in --past, or past=."
        )
    ended = int(np.sum(history.last_positions() <= history.end - model.options.horizon))
    if ended and not history.roles.absent_is_zero:
        sentences.append(
            f"{ended:,} series had no value in the last {history.grid.name(model.options.horizon)}."
            " If a missing row means zero, give --absent zero, or absent='zero'."
        )
    return sentences


def _facts(model: ForecastModel) -> dict[str, Any]:
    history, roles = model.history, model.history.roles
    return {
        "model": ForecastRegressor.__name__,
        "target": model.target,
        "time": column_name(roles.time),
        **({} if roles.task is None else {"task": column_name(roles.task)}),
        "series": history.n_series,
        "step": history.grid.name(),
        "horizon": model.options.horizon,
        "seasons": list(model.learner.design.periods.all),
        "origin": history.grid.spell(history.end),
    }


def _with_forecasts(findings: Findings, future: pd.DataFrame | None, quantiles: Any) -> Findings:
    estimator: Any = findings.model
    model: ForecastModel = estimator.model_
    history, varying = model.history, model.varying_columns()
    if future is not None:
        steps = history.locate(future)[1] - history.end
        if n_late := int(np.sum(steps > model.options.horizon)):
            warn(f"Left out {count(n_late, 'row')} beyond the horizon.", DataWarning)
        future = future[(steps > 0) & (steps <= model.options.horizon)]
    rows = None if future is None or future.empty else future
    try:
        if rows is None and varying:
            raise ValueError(
                f"They need the future values of {listed(map(column_name, varying))}. Add rows for "
                "the times to come with an empty target, or give such rows to 'taskwise predict'."
            )
        table = forecast_rows(estimator, rows, quantiles)
    except ValueError as error:  # which is no reason to lose the fit
        findings.facts["no_forecasts"] = reason = f"No forecasts were made. {error}"
        findings.sentences.append(reason)
        return findings
    figures = table.iloc[:, 1 + (history.tasks is not None) :]
    if ((figures % 1 == 0) & (figures.abs() < 2**53)).all(axis=None):
        table = table.astype(dict.fromkeys(figures, int))
    table = table.set_axis([column_name(each) for each in table], axis=1)
    names = [
        column_name(each) for each in (history.roles.task, history.roles.time) if each is not None
    ]
    findings.tables["forecasts"] = Table(
        f"Forecasts from {names[-1]} {history.grid.spell(history.end)}",
        table,
        "The prediction is the median. --output writes them all to a file.",
        {name: name for name in names},
        labels=tuple(names),
        brief=table.head(_SHOWN_ROWS),
    )
    return findings
