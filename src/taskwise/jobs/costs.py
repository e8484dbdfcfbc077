"""Findings for a cost model: what its decisions cost on held-out rows, and what drives them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

from ..metrics.money import losses
from ..metrics.probabilities import calibration_table, gains
from ..metrics.scores import COSTS
from ..paths.costs.classifier import CostPathClassifier
from ..tables.clustering import standard_error
from ..tables.data import Data
from ..tables.encoding import column_name
from ..tables.inputs import task_columns
from ..warnings import UNSEEN, expecting
from ..wording import count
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
from .money import MODELS, Stakes, matrix_findings, money_findings
from .uses import Use, task_of

_FEW_OF_A_CLASS = 200  # a quarter of them would give too rough a score
_STAGES = {
    "logistic": "logistic regression; trees added nothing",
    "trees": "boosted trees",
    "blend": "a blend of logistic regression and boosted trees",
}
_BASELINES = {
    "boosted": "those of boosted trees",
    "logistic": "those of logistic regression",
    "constant": "giving every row the same answer",
}


class Scores(NamedTuple):
    """How the model and its baselines did on one holdout. Each dictionary is by ``MODELS``."""

    holdout: Holdout[Data]
    costs: np.ndarray
    chances: dict[str, np.ndarray]
    flagged: np.ndarray  # the model's decisions, (n_rows, n_costs)
    row_costs: dict[str, np.ndarray]
    table: Table
    comparison: str
    warnings: list[str]


def cost_findings(
    model: CostPathClassifier,
    rows: Data,
    seed: int,
    uses: Sequence[Use],
    stakes: Stakes | None = None,
) -> Findings:
    positive = model.pos_label_
    name = f"{rows.target} = {label(positive)}"
    n_rarer = int(min(np.sum(rows.y == positive), np.sum(rows.y != positive)))
    if n_rarer < 2:
        raise ValueError(
            f"One class of {rows.target} has a single row, so it cannot be both learned and held "
            "out. At least 2 are needed."
        )

    def score(use: Use, is_leading: bool) -> Scores:
        in_turn = n_rarer < _FEW_OF_A_CLASS or None if is_leading else False
        holdout = hold_out(rows, use, seed, rows.y, "each class", in_turn=in_turn)
        return _scores(holdout, positive, *_predictions(model, holdout, is_leading))

    (scores, *others), notes = score_uses(uses, score)
    test, costs, chances = scores.holdout.test, scores.costs, scores.chances
    truth = test.y == positive
    if stakes and stakes.matrix is None:
        money, in_money = money_findings(stakes, chances, truth, test, rows)
    else:
        is_positive = model.classes_ == positive
        both = {
            key: np.where(is_positive, p[:, None], 1 - p[:, None]) for key, p in chances.items()
        }
        money, in_money = matrix_findings(
            stakes.matrix if stakes else None, model.classes_, both, test
        )
    reading: CostPathClassifier = model if model.model_.stored_rows() else fit_afresh(model, rows)
    drivers, leaders = paths.drivers_findings(
        reading.drivers(), "cost per row", f"the probability of {name}", in_points=True
    )
    calibration, calibrated = calibration_findings(chances["taskwise"], truth, test)
    caught, catching = _gains(chances, truth, test, name)

    rate = rows.mean(rows.y == positive)
    sentences = [
        f"The positive class is {name}, in {percent(rate)} of rows."
        + " --positive (pos_label) can name the rarer one."
        * (rate > 2 / 3 and model.pos_label is None),
        *in_money,
        scores.comparison,
        *scores.warnings,
        *(other.comparison for other in others),
        *notes,
        *[f"That is rough: the rarer class has {count(n_rarer, 'row')}."] * (n_rarer < 30),
        *leaders,
        *catching * (not stakes or stakes.budget is None),
        calibrated,
        *stage_sentences(model),
    ]
    tables = {
        "held_out": scores.table,
        **money,
        "drivers": drivers,
        "by_cost": _by_cost(scores.row_costs, scores.flagged, truth, test, costs, name),
        "calibration": calibration,
        **caught,
    }
    if model.first_stage_kind_ is None:
        shown = costs[np.unique(np.arange(1, 4) * len(costs) // 4)]
        effects = paths.effects_table(
            reading,
            {f"cost {cost:.3g}": cost for cost in shown},
            "Effects, from cheap false positives to dear ones",
            f"the score for {name}",
        )
        shared = paths.shared_tables(model, "the classifiers")
        tables |= paths.beside_drivers(model, {"effects": effects, **shared})
    for other in others:
        tables |= further_table(other.holdout, other.table)
    facts = holdout_facts([each.holdout for each in [scores, *others]])
    facts["lost_to_baseline"] = bool(scores.warnings)
    facts |= {"positive": positive, "positive_rate": rate, "first_stage": model.first_stage_kind_}
    by_task, task_facts = task_findings(model, rows)
    facts |= task_facts
    title = f"Decisions on {rows.target}{by_task}, for every cost: {count(len(rows), 'row')}"
    return Findings("costs", title, sentences, tables, facts | paths.solver_facts(model), model)


def stage_sentences(model: CostPathClassifier) -> list[str]:
    if model.first_stage_kind_ is None:
        return [paths.certificate(model)]
    if model.first_stage_kind_ in _STAGES and model.first_stage == "auto":
        return [f"The model came to {_STAGES[model.first_stage_kind_]}."]
    return []


def task_findings(model: CostPathClassifier, rows: Data) -> tuple[str, dict[str, str]]:
    """Return the words for a title, and the facts, that name the model's task."""
    names = [column_name(task) for task in task_columns(rows.frame, task_of(model))]
    return (f" by {listed(names)}", {"task": names[0]}) if names else ("", {})


def _predictions(
    model: CostPathClassifier, holdout: Holdout[Data], is_leading: bool
) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Return the costs to score at, each model's held-out probabilities, and our decisions.

    A use that does not lead has only the baseline that takes no time.
    """
    positive, parts, flagged = model.pos_label_, [], []
    with expecting(*UNSEEN):
        trials = [fit_afresh(model, train) for train, _ in holdout.splits]
        costs = _costs(model, *trials)
        for trial, (train, test) in zip(trials, holdout.splits, strict=True):
            flagged.append(trial.predict(test.frame, cost=costs) == positive)
            column, events = trial.classes_.tolist().index(positive), train.y == positive
            part = {
                "taskwise": trial.predict_proba(test.frame)[:, column],
                "constant": np.full(len(test), train.mean(events)),
            }
            if is_leading:
                tasks = task_columns(train.frame, task_of(model))
                known, new = baselines.encode(train, test, model.categorical, tasks, events)
                part["logistic"] = baselines.logistic_regression(known, events, train.weights, new)
                known, new = baselines.encode(
                    train, test, model.categorical, tasks, events, for_trees=True
                )
                part["boosted"] = boosted.boosted_probability(known, events, train.weights, new)
            parts.append(part)
    chances = {key: np.hstack([part[key] for part in parts]) for key in MODELS if key in parts[0]}
    return costs, chances, np.vstack(flagged)


def _costs(*models: CostPathClassifier) -> np.ndarray:
    """The usual costs and, for a rare class, more extreme ones, as far as the models reach."""
    low = max(model.cost_range_[0] for model in models)
    high = min(model.cost_range_[1] for model in models)
    extremes = np.array([0.002, 0.005, 0.01, 0.02])
    costs = np.sort([*extremes, *COSTS, *(1 - extremes)])
    costs = costs[(low <= costs) & (costs <= high)]
    return costs if len(costs) > 2 else np.linspace(low, high, 5)


def _scores(
    holdout: Holdout[Data],
    positive: object,
    costs: np.ndarray,
    chances: dict[str, np.ndarray],
    flagged: np.ndarray,
) -> Scores:
    test, truth, records, surprises = holdout.test, holdout.test.y == positive, [], {}
    decisions = {key: each[:, None] > costs for key, each in chances.items()} | {
        "taskwise": flagged
    }
    row_costs = {
        key: losses(truth[:, None], each, costs, 1 - costs) for key, each in decisions.items()
    }
    mean_costs = {key: each.mean(axis=1) for key, each in row_costs.items()}
    for key, chance in chances.items():
        surprises[key] = surprise = -np.log(np.maximum(np.where(truth, chance, 1 - chance), 1e-15))
        # Each fold has its own constant, which ranks nothing.
        ranked = np.zeros(len(truth)) if key == "constant" else chance
        auc = roc_auc_score(truth, ranked, sample_weight=test.weights) if truth.std() else np.nan
        records.append(
            {
                "model": MODELS[key],
                "mean_cost": test.mean(mean_costs[key]),
                "se": standard_error(mean_costs[key], test),
                "log_loss": test.mean(surprise),
                "log_loss_se": standard_error(surprise, test),
                "auc": auc,
            }
        )
    table = Table(
        "Held-out score",
        pd.DataFrame(records),
        f"{holdout.note(len(test))} The cost per row is averaged over all costs. Each loss has its "
        "standard error; lower is better. The drivers are from a refit on all rows.",
        {"mean_cost": "cost per row", "se": "±", "log_loss_se": "±", "auc": "AUC"},
    )
    versus = against_each(mean_costs, _BASELINES, test)
    comparison = f"Predicting {holdout.question}, the held-out decisions cost {versus}"
    auc = records[0]["auc"]
    comparison += ", over all costs." + f" The AUC is {auc:.2f}." * bool(np.isfinite(auc))
    warnings = defeat(surprises["taskwise"], surprises["constant"], holdout)
    return Scores(holdout, costs, chances, flagged, row_costs, table, comparison, warnings)


def _by_cost(
    row_costs: dict[str, np.ndarray],
    flagged: np.ndarray,
    truth: np.ndarray,
    test: Data,
    costs: np.ndarray,
    positive: str,
) -> Table:
    hits = pd.Series((test.weights * truth) @ flagged)
    frame = pd.DataFrame(
        {
            "cost": costs,
            "ratio": [
                f"1:{(1 - cost) / cost:.3g}" if cost <= 0.5 else f"{cost / (1 - cost):.3g}:1"
                for cost in costs
            ],
            "recall": hits / (test.weights @ truth),
            "precision": hits / (test.weights @ flagged),
        }
        | {key: np.average(each, 0, test.weights) for key, each in row_costs.items()}
    )
    return Table(
        "Cost per held-out row, at each cost",
        frame,
        "A false positive costs the first column and a false negative 1 minus it. Recall is the "
        f"share of the rows with {positive} that taskwise flags, and precision the share of its "
        "flags that are right.",
        {"ratio": "FP:FN", "constant": "one answer"},
        percent=("recall", "precision"),
        labels=("cost",),
        brief=frame.drop(columns="constant"),
    )


def calibration_findings(
    chance: np.ndarray, truth: np.ndarray, test: Data, event: str = "positive"
) -> tuple[Table, str]:
    bins = calibration_table(truth, chance, test.weights / test.weights.mean())
    errors = bins["observed"] - bins["predicted"]
    misfits = bins["n"] * errors**2 / (bins["predicted"] * (1 - bins["predicted"]) + 1 / bins["n"])
    sentence = "The probabilities agree with the held-out outcomes, to within chance."
    if chi2.sf(misfits.sum() / _design_effect(truth - chance, test), len(bins)) < 0.01:
        worst = bins.loc[misfits.idxmax()]
        sentence = (
            f"The probabilities are off: held-out rows given about {percent(worst['predicted'])} "
            f"are {event} {percent(worst['observed'])} of the time."
        )
    table = Table(
        "Calibration",
        bins.assign(n=bins["n"].round().astype(int)),
        f"Held-out rows in bins of their predicted probability, with the share that is {event} "
        "and its 90% limits.",
        {"n": "rows"},
        percent=("predicted", "observed", "lower", "upper"),
        brief=bins.head(0),
    )
    return table, sentence


def _design_effect(residuals: np.ndarray, test: Data) -> float:
    """How many times the variance of a mean grows, because the rows of a group are alike."""
    apart = standard_error(residuals, replace(test, groups=None))
    return max(standard_error(residuals, test) / apart, 1.0) ** 2 if apart else 1.0


def _gains(
    chances: dict[str, np.ndarray], truth: np.ndarray, test: Data, positive: str
) -> tuple[dict[str, Table], list[str]]:
    if not truth.any():
        return {}, []
    curves = {key: gains(truth, chances[key], test.weights) for key in MODELS if key != "constant"}
    note = f"The share of the rows with {positive} that the most probable held-out rows hold."
    frame = pd.DataFrame(curves).reset_index()
    table = Table("Gains", frame, note, percent=tuple(frame), is_for_people=False)
    sentence = (
        f"The most probable tenth of the held-out rows holds {percent(curves['taskwise'][0.1])} "
        f"of the rows with {positive}."
    )
    return {"gains": table}, [sentence] * (test.mean(truth) < 0.3)
