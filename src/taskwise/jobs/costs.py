"""Findings for a cost model: what its decisions cost on held-out rows, and what drives them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

from ..metrics.money import losses
from ..metrics.probabilities import calibration_table, gains
from ..metrics.scores import COSTS
from ..tables.data import Data
from ..warnings import UNSEEN, expecting
from ..wording import count
from . import baselines, boosted, paths
from .findings import Findings, Table, label, percent
from .holdout import Scoring, against, fit_afresh, held_out_splits, standard_error
from .money import MODELS, Stakes, money_findings

_FEW_OF_A_CLASS = 200  # a quarter of them would give too rough a score
_STAGES = {
    "logistic": "logistic regression; trees added nothing",
    "trees": "boosted trees",
    "blend": "a blend of logistic regression and boosted trees",
}


def cost_findings(model: Any, rows: Data, seed: int, stakes: Stakes | None = None) -> Findings:
    positive = model.pos_label_
    name = f"{rows.target} = {label(positive)}"
    n_rarer = int(min(np.sum(rows.y == positive), np.sum(rows.y != positive)))
    if n_rarer < 2:
        raise ValueError(
            f"One class of {rows.target} has a single row, so it cannot be both learned and held "
            "out. At least 2 are needed."
        )
    scoring = held_out_splits(rows, seed, rows.y, "each class", in_turn=n_rarer < _FEW_OF_A_CLASS)
    test, truth = scoring.test, scoring.test.y == positive
    costs, chances, decisions = _try_out(model, scoring)
    row_costs = {
        key: losses(truth[:, None], flagged, costs, 1 - costs) for key, flagged in decisions.items()
    }
    scores, comparison = _scores(chances, row_costs, truth, scoring)
    money, in_money = money_findings(stakes, chances, truth, test, rows) if stakes else ({}, [])
    reading = model if model.model_.stored_rows() else fit_afresh(model, rows)
    drivers, leaders = paths.drivers_findings(
        reading.drivers(), "cost per row", f"the probability of {name}", in_points=True
    )
    calibration, calibrated = _calibration(chances["taskwise"], truth, test)
    caught, catching = _gains(chances, truth, test, name)

    rate = rows.mean(rows.y == positive)
    sentences = [
        f"The positive class is {name}, in {percent(rate)} of rows."
        + " --positive (pos_label) can name the rarer one."
        * (rate > 2 / 3 and model.pos_label is None),
        *in_money,
        comparison,
        *[f"That is rough: the rarer class has {count(n_rarer, 'row')}."] * (n_rarer < 30),
        *leaders,
        *catching * (not stakes or stakes.budget is None),
        calibrated,
    ]
    if model.first_stage_kind_ is None:
        sentences.append(paths.certificate(model))
    elif model.first_stage_kind_ in _STAGES and model.first_stage == "auto":
        sentences.append(f"The model came to {_STAGES[model.first_stage_kind_]}.")

    shown = costs[np.unique(np.arange(1, 4) * len(costs) // 4)]
    effects = paths.effects_table(
        reading,
        {f"cost {cost:.3g}": cost for cost in shown},
        "Effects, from cheap false positives to dear ones",
        f"the {'probability of' if model.first_stage_kind_ else 'score for'} {name}",
    )
    shared = paths.shared_tables(model, "the classifiers")
    tables = {
        "held_out": scores,
        **money,
        "drivers": drivers,
        "by_cost": _by_cost(row_costs, decisions["taskwise"], truth, test, costs, name),
        "calibration": calibration,
        **caught,
        **paths.beside_drivers(model, {"effects": effects, **shared}),
    }
    facts = {"positive": positive, "positive_rate": rate, "first_stage": model.first_stage_kind_}
    title = f"Decisions on {rows.target}, for every cost: {count(len(rows), 'row')}"
    return Findings("costs", title, sentences, tables, facts | paths.solver_facts(model), model)


def _try_out(
    model: Any, scoring: Scoring
) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the costs to score at, and each model's held-out probabilities and decisions."""
    positive, parts, ours = model.pos_label_, [], []
    with expecting(*UNSEEN):
        trials = [fit_afresh(model, train) for train, _ in scoring.splits]
        costs = _costs(model, *trials)
        for trial, (train, test) in zip(trials, scoring.splits, strict=True):
            known, new = baselines.encode(
                model, train, test, getattr(model.first_stage, "task", None)
            )
            arguments = known, train.y == positive, train.weights, new
            ours.append(trial.predict(test.frame, cost=costs) == positive)
            parts.append(
                [
                    trial.predict_proba(test.frame)[:, trial.classes_.tolist().index(positive)],
                    baselines.logistic_regression(*arguments),
                    np.full(len(test), train.mean(train.y == positive)),
                    boosted.boosted_probability(*arguments),
                ]
            )
    chances = dict(zip(MODELS, np.hstack(parts), strict=True))
    decisions = {key: chance[:, None] > costs for key, chance in chances.items()}
    return costs, chances, decisions | {"taskwise": np.vstack(ours)}


def _costs(*models: Any) -> np.ndarray:
    """The usual costs and, for a rare class, more extreme ones, as far as the models reach."""
    low = max(model.cost_range_[0] for model in models)
    high = min(model.cost_range_[1] for model in models)
    extremes = np.array([0.002, 0.005, 0.01, 0.02])
    costs = np.sort([*extremes, *COSTS, *(1 - extremes)])
    costs = costs[(low <= costs) & (costs <= high)]
    return costs if len(costs) > 2 else np.linspace(low, high, 5)


def _scores(
    chances: dict[str, np.ndarray],
    row_costs: dict[str, np.ndarray],
    truth: np.ndarray,
    scoring: Scoring,
) -> tuple[Table, str]:
    test, records = scoring.test, []
    mean_costs = {key: each.mean(axis=1) for key, each in row_costs.items()}
    for key, chance in chances.items():
        surprise = -np.log(np.maximum(np.where(truth, chance, 1 - chance), 1e-15))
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
        f"{scoring.note} The cost per row is averaged over the costs below. Each loss has its "
        "standard error; lower is better. The drivers are from a refit on all rows.",
        {"mean_cost": "cost per row", "se": "±", "log_loss_se": "±", "auc": "AUC"},
    )
    versus = {key: against(mean_costs["taskwise"], each, test) for key, each in mean_costs.items()}
    return table, (
        f"Over all costs, the held-out decisions cost {versus['boosted']} those of boosted trees, "
        f"{versus['logistic']} those of logistic regression, and {versus['constant']} giving "
        "every row the same answer."
    )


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


def _calibration(chance: np.ndarray, truth: np.ndarray, test: Data) -> tuple[Table, str]:
    bins = calibration_table(truth, chance, test.weights / test.weights.mean())
    errors = bins["observed"] - bins["predicted"]
    misfits = bins["n"] * errors**2 / (bins["predicted"] * (1 - bins["predicted"]) + 1 / bins["n"])
    sentence = "The probabilities agree with the held-out outcomes, to within chance."
    if chi2.sf(misfits.sum(), len(bins)) < 0.01:
        worst = bins.loc[misfits.idxmax()]
        sentence = (
            f"The probabilities are off: held-out rows given about {percent(worst['predicted'])} "
            f"are positive {percent(worst['observed'])} of the time."
        )
    table = Table(
        "Calibration",
        bins.assign(n=bins["n"].round().astype(int)),
        "Held-out rows in bins of their predicted probability, with the share that is positive "
        "and its 90% limits.",
        {"n": "rows"},
        percent=("predicted", "observed", "lower", "upper"),
        brief=bins.head(0),
    )
    return table, sentence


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
