"""Findings for a set of tasks: how well it predicts, what matters, and which tasks stand out."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ..additive.backfit import BackfitRegressor
from ..additive.regressor import AdditiveRegressor
from ..diagnostics.components import component_tests
from ..diagnostics.influence import task_influence
from ..diagnostics.pruning import prune_tasks
from ..progress import stage
from ..tables.encoding import column_name
from ..tables.inputs import count, find_column
from ..tables.partitions import Partitioned
from ..tables.tallies import Spread
from . import baselines
from .findings import Findings, Table, label, listed, number, percent, reference_levels
from .holdout import Rows, allowing_new_categories, refit, split
from .partitioned import score_partitioned

_MOST_TERMS = 25
_EXTREMES = 3
_SIGNIFICANCE = 0.05


def group_findings(model: Any, rows: Rows, seed: int, outliers: Any, prune: bool) -> Findings:
    """``outliers`` names the method that flags tasks and, with ``prune``, drops them."""
    task = find_column(rows.X, model.task, "task")
    name, n_tasks = column_name(task), rows.X[task].nunique()
    scores, sentence = _score(model, rows, task, seed)
    sentences, tables = [sentence], {"held_out": scores}
    facts: dict[str, Any] = {"task": name, "tasks": n_tasks, "outlier_method": outliers}

    # Only the additive model has standard errors, so it speaks for the others where they are due.
    additive, credit = model, ""
    if not isinstance(model, AdditiveRegressor):
        credit = " From the additive model, on the same columns."
        with stage("Fitting the additive model, for intervals"):
            additive = AdditiveRegressor(
                task, categorical=getattr(model, "categorical", None), random_state=seed
            ).fit(rows.X, rows.y, sample_weight=rows.weights)
    tables["coefficients"] = _coefficients(additive, rows.target, credit)
    tested, tested_credit = (
        (model, "") if isinstance(model, BackfitRegressor) else (additive, credit)
    )
    try:
        tables["tests"] = _tests(tested, rows, tested_credit)
    except ValueError as reason:  # such as more columns than rows, which the fit itself survives
        sentences.append(f"The parts of the model could not be tested. {reason}")

    influence = pruning = None
    if n_tasks == 1:
        sentences.append(f"There is only one {name}, so there are no tasks to compare.")
    else:
        # The paper's cutoffs are about the model's own refits; the tests need none of them.
        judged = model if outliers in {"t", "kde"} else additive
        with stage(f"Leaving out each {name}"):
            influence = task_influence(judged, rows.X, rows.y, sample_weight=rows.weights)
        tables["tasks"], verdicts = _compare(additive, influence, facts, rows.target, credit)
        sentences += verdicts
        if prune:
            pruning = prune_tasks(
                model,
                rows.X,
                rows.y,
                method=outliers,
                sample_weight=rows.weights,
                random_state=seed,
            )
            facts["pruning"] = {
                "dropped": pruning.dropped,
                "gain": pruning.gain,
                "gain_se": pruning.gain_se,
            }
            sentences.append(str(pruning))

    title = _title(rows.target, name, len(rows.y), n_tasks)
    if model is not additive:
        title += f" ({type(model).__name__})"
    return Findings("groups", title, sentences, tables, facts, model, influence, pruning)


def partitioned_findings(
    model: AdditiveRegressor, X: Any, y: Any, sample_weight: Any, seed: int, outliers: Any
) -> Findings:
    """The same for a Dask frame, without the tests of each part, which need all rows at once."""
    name, n_tasks, target = column_name(model.tasks_.name), len(model.tasks_), str(y.name)
    given = Partitioned.read(X, y, sample_weight)
    n_train, n_test, variance, errors = score_partitioned(model, given, seed)
    how = f"{count(n_test, 'row')} held out, a quarter of all, drawn at random"
    scores, sentence = _score_table(errors, variance, name, target, how)
    with stage(f"Leaving out each {name}"):
        influence = task_influence(model, X, y, sample_weight=sample_weight)
    facts: dict[str, Any] = {
        "model": type(model).__name__,
        "target": target,
        "rows": n_train + n_test,
    }
    facts |= {"task": name, "tasks": n_tasks, "outlier_method": outliers}
    tasks, verdicts = _compare(model, influence, facts, target, "")
    tables = {"held_out": scores, "coefficients": _coefficients(model, target, ""), "tasks": tasks}
    title = _title(target, name, n_train + n_test, n_tasks)
    return Findings("groups", title, [sentence, *verdicts], tables, facts, model, influence)


def _title(target: str, name: str, n_rows: int, n_tasks: int) -> str:
    return f"{target} by {name}: {count(n_rows, 'row')}, {count(n_tasks, 'task')}"


def _compare(
    additive: AdditiveRegressor, influence: Any, facts: dict[str, Any], target: str, credit: str
) -> tuple[Table, list[str]]:
    """Add the flagged tasks to ``facts``, and return the table of tasks and what it says."""
    facts["outliers"] = influence.outliers(facts["outlier_method"], _SIGNIFICANCE)
    facts["harmful"] = influence.outliers("harm", _SIGNIFICANCE)
    table = _tasks(additive, influence, facts, target, credit)
    return table, [_ranking(table.frame, facts["task"], target), *_verdicts(facts)]


def _score(model: Any, rows: Rows, task: Hashable, seed: int) -> tuple[Table, str]:
    name = column_name(task)
    train, test = split(rows, seed, rows.X[task])
    known, new = baselines.encode(model, train, test, exclude=task)
    with allowing_new_categories():
        ours = refit(model, train).predict(test.X)
    codes = pd.factorize(pd.concat([train.X[task], test.X[task]]))[0]
    lines = baselines.separate_regressions(known, train.y, train.weights, codes[: len(known)])
    predictions = [
        ours,
        baselines.linear_regression(known, train.y, train.weights).predict(new),
        baselines.along_lines(lines[codes[len(known) :]], new),
    ]
    errors = np.array([test.mean((test.y - each) ** 2) for each in predictions])
    how = f"{count(len(test.y), 'row')} held out, a quarter of each {name}"
    return _score_table(errors, Spread.of(test.y, test.weights).sd ** 2, name, rows.target, how)


def _score_table(
    errors: np.ndarray, variance: float, name: str, target: str, how: str
) -> tuple[Table, str]:
    """``errors`` are the mean squared errors of the model and of the two baselines."""
    scores = 1 - errors / variance if variance else (errors == 0).astype(float)
    table = Table(
        "Held-out score",
        pd.DataFrame(
            {
                "model": ["taskwise", "pooled linear model", f"linear model per {name}"],
                "explained_variance": scores,
                "rmse": np.sqrt(errors),
            }
        ),
        f"On {how}. All else is from a refit on all rows.",
        headings={"rmse": "typical error (RMSE)"},
        percent=("explained_variance",),
    )
    sentence = (
        f"On held-out rows the model explains {percent(scores[0])} of the variance of "
        f"{target}, against {percent(scores[1])} for one pooled linear model and "
        f"{percent(scores[2])} for a linear model per {name}."
    )
    return table, sentence


def _coefficients(additive: AdditiveRegressor, target: str, credit: str) -> Table:
    summary = additive.summary()
    frame = summary.coefficients.rename_axis("term").reset_index()
    brief = frame.dropna(subset="estimate").drop(columns="reference")
    references = reference_levels(additive.model_.schema.encoding)
    note = f"Change in {target} for one unit more{references}{credit}"
    if len(brief) > _MOST_TERMS:
        brief = brief.loc[brief["p_value"].nsmallest(_MOST_TERMS).index].sort_index()
    if summary.unidentified:
        note += f" Constant, or implied by other columns: {listed(summary.unidentified)}."
    headings = {"se": "std. error", "p_value": "p"}
    return Table("Linear effects", frame, note, headings, labels=("reference",), brief=brief)


def _tests(model: Any, rows: Rows, credit: str) -> Table:
    with stage("Testing each part of the model"):
        frame = component_tests(model, rows.X, rows.y, sample_weight=rows.weights)
    return Table(
        "Is each part needed?",
        frame.dropna(how="all").rename_axis("part").reset_index(),
        "Each part is removed in turn. A small p, or a rise in AIC, says that it is needed; "
        "BIC asks for much more." + credit,
        {"p_value": "p", "delta_aic": "change in AIC", "delta_bic": "change in BIC"},
    )


def _tasks(
    additive: AdditiveRegressor, influence: Any, facts: dict[str, Any], target: str, credit: str
) -> Table:
    frame = additive.task_effects().join(influence.table.drop(columns="n"))
    frame = frame[
        ["n", "effect", "se", "lower", "upper", "ev_without", "ev_drop", "harm", "p_value"]
    ]
    frame = frame.assign(
        outlier=frame.index.isin(facts["outliers"]), harmful=frame.index.isin(facts["harmful"])
    )
    frame = frame.sort_values("effect", ascending=False, kind="stable")
    frame = frame.rename_axis("task").reset_index()
    brief = frame[["task", "n", "effect", "lower", "upper"]]
    if len(frame) > 4 * _EXTREMES:
        brief = pd.concat([brief.head(_EXTREMES), brief.tail(_EXTREMES)])
    return Table(
        f"Each {facts['task']}, from highest to lowest",
        frame,
        f"Effect on {target}, other things being equal, with a 90% interval.{credit}",
        {
            "task": facts["task"],
            "n": "rows",
            "se": "std. error",
            "ev_without": "EV without",
            "ev_drop": "EV drop",
            "p_value": "p",
        },
        percent=("ev_without", "ev_drop", "harm"),
        labels=("task",),
        brief=brief,
    )


def _ranking(tasks: pd.DataFrame, name: str, target: str) -> str:
    above, below = int((tasks["lower"] > 0).sum()), int((tasks["upper"] < 0).sum())
    if above + below == 0:
        return f"Other things being equal, no {name} is clearly above or below the average."
    highest, lowest = tasks["task"].iloc[0], tasks["task"].iloc[-1]
    return (
        f"Other things being equal, {target} is highest for {name} {label(highest)} and lowest for "
        f"{name} {label(lowest)}, a gap of {number(np.ptp(tasks['effect']))}. By their 90% "
        f"intervals, {above:,} of {len(tasks):,} lie above the average and {below:,} below."
    )


def _verdicts(facts: dict[str, Any]) -> list[str]:
    name, method = facts["task"], facts["outlier_method"]
    sentences = []
    if method != "harm":
        how = (
            "at a false discovery rate of 5%" if method == "test" else f"by the 5% {method} cutoff"
        )
        sentences.append(
            f"Unlike the others, {how}: {name} {listed(facts['outliers'], 10)}."
            if facts["outliers"]
            else f"No {name} is unlike the others, {how}."
        )
    sentences.append(
        f"Hurting predictions for the others: {name} {listed(facts['harmful'], 10)}."
        if facts["harmful"]
        else f"No {name} clearly hurts predictions for the others."
    )
    return sentences
