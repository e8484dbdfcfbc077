"""Findings for a set of tasks: how well it predicts, what matters, and which tasks stand out."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..additive.backfit_model import BackfitModel
from ..additive.regressor import AdditiveRegressor
from ..diagnostics.components import component_tests
from ..diagnostics.influence import task_influence
from ..diagnostics.pruning import prune_tasks
from ..estimator import holding, model_of
from ..progress import stage
from ..tables.data import Data, RowSource
from ..tables.encoding import column_name
from ..tables.tallies import Spread
from ..warnings import UNSEEN, expecting
from ..wording import count
from . import baselines
from .findings import Findings, Table, label, listed, number, percent, reference_levels
from .holdout import fit_afresh

_MOST_TERMS = 25
_EXTREMES = 3
_SIGNIFICANCE = 0.05


def group_findings(
    model: Any, rows: RowSource, seed: int, outliers: Any = "test", prune: bool = False
) -> Findings:
    """``outliers`` names the method that flags tasks and, with ``prune``, drops them."""
    task = model_of(model).schema.task_column
    name, (X, y, weights) = column_name(task), rows.arguments
    scores, sentence = score(model, *rows.holdout(seed, task), task)
    sentences, tables = [sentence], {"held_out": scores}

    # Only the additive model has standard errors, so it speaks for the others where they are due.
    additive, credit = model, ""
    if not hasattr(model_of(model), "task_effects"):
        credit = " From the additive model, on the same columns."
        with stage("Fitting the additive model, for intervals"):
            additive = AdditiveRegressor(
                task, categorical=getattr(model, "categorical", None), random_state=seed
            ).fit(X, y, weights)
    n_tasks = len(additive.tasks_)
    facts: dict[str, Any] = {"task": name, "tasks": n_tasks, "outlier_method": outliers}
    tables["coefficients"] = _coefficients(additive, rows.target, credit)
    tested, tested_credit = (
        (model, "") if isinstance(model_of(model), BackfitModel) else (additive, credit)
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
            influence = task_influence(judged, X, y, sample_weight=weights)
        facts["outliers"] = influence.outliers(outliers, _SIGNIFICANCE)
        facts["harmful"] = influence.outliers("harm", _SIGNIFICANCE)
        tables["tasks"] = _tasks(additive, influence, facts, rows.target, credit)
        sentences += [_ranking(tables["tasks"].frame, name, rows.target), *_verdicts(facts)]
        if prune:
            pruning = prune_tasks(
                model, X, y, method=outliers, sample_weight=weights, random_state=seed
            )
            facts["pruning"] = {
                "dropped": pruning.dropped,
                "gain": pruning.gain,
                "gain_se": pruning.gain_se,
            }
            sentences.append(str(pruning))

    title = (
        f"{rows.target} by {name}: {count(sum(rows.collect(len)), 'row')}, {count(n_tasks, 'task')}"
    )
    if model is not additive:
        title += f" ({type(model).__name__})"
    return Findings("groups", title, sentences, tables, facts, model, influence, pruning)


def score(model: Any, train: RowSource, test: RowSource, task: Hashable) -> tuple[Table, str]:
    """Score a fresh fit on ``train``, and two baselines, on ``test``."""
    trial = fit_afresh(model, train)
    if not train.is_local:
        trial = holding(trial, model_of(trial).for_means())
    with stage("Fitting the baselines"):
        lines = baselines.Lines.fit(train, task, getattr(model, "categorical", None))
        sizes, spreads, sums = zip(*test.collect(partial(_errors, trial, lines)), strict=True)
    spread, name, target = Spread.merge(spreads), column_name(task), train.target
    errors, variance = np.sum(sums, axis=0) / spread.mass, spread.sd**2
    part = f"each {name}" if train.is_local else "all, drawn at random"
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
        f"On {count(sum(sizes), 'row')} held out, a quarter of {part}. "
        "All else is from a refit on all rows.",
        headings={"rmse": "typical error (RMSE)"},
        percent=("explained_variance",),
    )
    sentence = (
        f"On held-out rows the model explains {percent(scores[0])} of the variance of "
        f"{target}, against {percent(scores[1])} for one pooled linear model and "
        f"{percent(scores[2])} for a linear model per {name}."
    )
    return table, sentence


def _errors(trial: Any, lines: baselines.Lines, rows: Data) -> tuple[int, Spread, np.ndarray]:
    with expecting(*UNSEEN):  # a rare category may fall wholly among the held-out rows
        predictions = np.array([trial.predict(rows.frame), *lines.predict(rows.frame)])
    return len(rows), Spread.of(rows.y, rows.weights), (predictions - rows.y) ** 2 @ rows.weights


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


def _tests(model: Any, rows: RowSource, credit: str) -> Table:
    if not rows.is_local:
        raise ValueError("That needs all rows on one machine.")
    with stage("Testing each part of the model"):
        frame = component_tests(model, *rows.arguments[:2], sample_weight=rows.arguments[2])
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
