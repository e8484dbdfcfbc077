"""Findings for a cost path: what its decisions cost on held-out rows, at each balance of costs."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from ..metrics.scores import COSTS
from ..tables.data import Data
from ..warnings import UNSEEN, expecting
from ..wording import count
from . import baselines, paths
from .findings import Findings, Table, label, percent, versus
from .holdout import fit_afresh

_MODELS = {
    "taskwise": "taskwise",
    "logistic": "logistic regression",
    "constant": "one answer for all",
}


def cost_findings(model: Any, rows: Data, seed: int) -> Findings:
    positive = model.pos_label_
    train, test = rows.split(seed, rows.y)
    known_truth, truth = train.y == positive, test.y == positive
    with expecting(*UNSEEN):
        trial = fit_afresh(model, train)
        costs = _costs(trial, model)
        decisions = {"taskwise": trial.predict(test.frame, cost=costs) == positive}
        ours = trial.predict_proba(test.frame)[:, trial.classes_.tolist().index(positive)]
    known, new = baselines.encode(model, train, test)
    chances = {
        "taskwise": ours,
        "logistic": baselines.logistic_regression(known, known_truth, train.weights, new),
        "constant": np.full(len(truth), train.mean(known_truth)),
    }
    decisions |= {name: chances[name][:, None] > costs for name in ("logistic", "constant")}

    by_cost = _by_cost(decisions, truth, test.weights, costs, label(positive))
    mean_cost = by_cost.frame[list(_MODELS)].mean()
    auc = [
        roc_auc_score(truth, chances[name], sample_weight=test.weights) if truth.std() else np.nan
        for name in _MODELS
    ]
    scores = Table(
        "Held-out score",
        pd.DataFrame({"model": _MODELS.values(), "mean_cost": mean_cost.to_numpy(), "auc": auc}),
        f"On {count(len(truth), 'row')} held out, a quarter of each class. The cost per row is "
        "averaged over the costs below; lower is better. All else is from a refit on all rows.",
        {"mean_cost": "cost per row", "auc": "AUC"},
    )
    shown = costs[np.unique(np.arange(1, 4) * len(costs) // 4)]
    effects = paths.effects_table(
        model,
        {f"cost {cost:.3g}": cost for cost in shown},
        "Effects, from cheap false positives to dear ones",
        f"the score for {label(positive)}",
    )
    shared = paths.shared_tables(model, "the classifiers")
    rate = rows.mean(rows.y == positive)
    sentences = [
        f"The positive class is {rows.target} = {label(positive)}, in {percent(rate)} of rows.",
        f"On held-out rows the decisions cost {versus(*mean_cost[['taskwise', 'logistic']])} "
        f"those of logistic regression, and {versus(*mean_cost[['taskwise', 'constant']])} "
        "giving every row the same answer.",
        *paths.leading_columns(shared, "The decisions depend"),
        paths.certificate(model),
    ]
    if (n_rare := int(min(truth.sum(), (~truth).sum()))) < 10:
        sentences.insert(2, f"That is rough: the rarer class has {count(n_rare, 'held-out row')}.")
    tables = {"held_out": scores, "by_cost": by_cost, "effects": effects, **shared}
    facts = {"positive": positive, "positive_rate": rate, **paths.solver_facts(model)}
    title = f"Decisions on {rows.target}, for every cost: {count(len(rows), 'row')}"
    return Findings("costs", title, sentences, tables, facts, model)


def _costs(*models: Any) -> np.ndarray:
    """The usual costs and, for a rare class, more extreme ones, as far as the models reach."""
    low = max(model.cost_range_[0] for model in models)
    high = min(model.cost_range_[1] for model in models)
    extremes = np.array([0.002, 0.005, 0.01, 0.02])
    costs = np.sort([*extremes, *COSTS, *(1 - extremes)])
    costs = costs[(low <= costs) & (costs <= high)]
    return costs if len(costs) > 2 else np.linspace(low, high, 5)


def _by_cost(
    decisions: dict[str, np.ndarray],
    truth: np.ndarray,
    weights: np.ndarray,
    costs: np.ndarray,
    positive: str,
) -> Table:
    price = np.where(truth[:, None], 1 - costs, costs)
    flagged = decisions["taskwise"]
    hits = pd.Series((weights * truth) @ flagged)
    frame = pd.DataFrame(
        {
            "cost": costs,
            "ratio": [
                f"1:{(1 - cost) / cost:.3g}" if cost <= 0.5 else f"{cost / (1 - cost):.3g}:1"
                for cost in costs
            ],
            "recall": hits / (weights @ truth),
            "precision": hits / (weights @ flagged),
        }
    )
    for name, decided in decisions.items():
        frame[name] = np.average(price * (decided != truth[:, None]), axis=0, weights=weights)
    return Table(
        "Cost per held-out row, at each cost",
        frame,
        "A false positive costs the first column and a false negative 1 minus it. Recall is the "
        f"share of {positive} that taskwise flags, and precision the share of its flags that "
        "are right.",
        {"ratio": "FP:FN", "constant": "one answer"},
        percent=("recall", "precision"),
        labels=("cost",),
    )
