"""Findings for a cost model of many classes: its held-out loss, and what each decision costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..paths.costs.classifier import CostPathClassifier
from ..tables.clustering import standard_error
from ..tables.data import Data
from ..tables.inputs import task_columns
from ..warnings import UNSEEN, expecting
from ..wording import count
from . import baselines, boosted, paths
from .costs import calibration_findings, stage_sentences, task_findings
from .findings import Findings, Table, label, percent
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
from .money import MODELS, Stakes, matrix_findings
from .uses import Use, task_of

_BASELINES = {
    "boosted": "that of boosted trees",
    "logistic": "that of multinomial logistic regression",
    "constant": "that of the classes' shares alone",
}


class _Scores(NamedTuple):
    holdout: Holdout[Data]
    truth: np.ndarray  # the code of each test row's class
    chances: dict[str, np.ndarray]  # by ``MODELS``, each (n_rows, n_classes)
    table: Table
    comparison: str
    warnings: list[str]


def class_findings(
    model: CostPathClassifier,
    rows: Data,
    seed: int,
    uses: Sequence[Use],
    stakes: Stakes | None = None,
) -> Findings:
    classes = model.classes_

    def score(use: Use, is_leading: bool) -> _Scores:
        in_turn = None if is_leading else False
        holdout = hold_out(rows, use, seed, rows.y, "each class", in_turn=in_turn)
        with expecting(*UNSEEN):
            parts = [_probabilities(model, *split, is_leading) for split in holdout.splits]
        chances = {key: np.vstack([part[key] for part in parts]) for key in parts[0]}
        return _scores(holdout, pd.Index(classes).get_indexer(holdout.test.y), chances)

    (scores, *others), notes = score_uses(uses, score)
    test, truth, ours = scores.holdout.test, scores.truth, scores.chances["taskwise"]
    matrix = stakes.matrix if stakes else None
    money, in_money = matrix_findings(matrix, classes, scores.chances, test)
    reading = model if model.model_.first_stage.stored else fit_afresh(model, rows)
    drivers, leaders = paths.drivers_findings(
        reading.drivers(), "log loss", "the probability of {label}", in_points=True
    )
    calibration, calibrated = calibration_findings(
        ours.max(axis=1), ours.argmax(axis=1) == truth, test, "of their likeliest class"
    )
    tables = {"held_out": scores.table, **money, "drivers": drivers}
    tables |= {"by_class": _by_class(classes, truth, ours, test), "calibration": calibration}
    for other in others:
        tables |= further_table(other.holdout, other.table)
    sentences = [
        *in_money,
        scores.comparison,
        *scores.warnings,
        *(other.comparison for other in others),
        *notes,
        *leaders,
        calibrated,
        *stage_sentences(model),
    ]
    by_task, task_facts = task_findings(model, rows)
    facts = holdout_facts([each.holdout for each in [scores, *others]]) | task_facts
    facts |= {"lost_to_baseline": bool(scores.warnings), "classes": classes.tolist()}
    facts["first_stage"] = model.first_stage_kind_
    title = f"Decisions on {rows.target}{by_task}, of {len(classes)} classes"
    return Findings("costs", f"{title}: {count(len(rows), 'row')}", sentences, tables, facts, model)


def _probabilities(
    model: CostPathClassifier, train: Data, test: Data, is_leading: bool
) -> dict[str, np.ndarray]:
    """A use that does not lead has only the baseline that takes no time."""
    classes = pd.Index(model.classes_)
    seen, codes = np.unique(classes.get_indexer(train.y), return_inverse=True)
    shares = np.bincount(codes, train.weights) / train.weights.sum()
    found = {"taskwise": fit_afresh(model, train).predict_proba(test.frame)}
    found["constant"] = np.tile(shares, (len(test), 1))
    if is_leading:
        tasks = task_columns(train.frame, task_of(model))
        given = train, test, model.categorical, tasks, np.eye(len(seen))[codes].T
        known, new = baselines.encode(*given)
        found["logistic"] = baselines.class_probabilities(known, codes, train.weights, new)
        known, new = baselines.encode(*given, for_trees=True)
        found["boosted"] = boosted.class_probabilities(known, codes, train.weights, new)
    # Every model gives a class that the training rows lack the share of half a row.
    unseen = 0.5 / len(train) * ~np.isin(np.arange(len(classes)), seen)
    placed = np.eye(len(classes))[seen] * (1 - unseen.sum())
    return {key: found[key] @ placed + unseen for key in MODELS if key in found}


def _scores(holdout: Holdout[Data], truth: np.ndarray, chances: dict[str, np.ndarray]) -> _Scores:
    test, at = holdout.test, np.arange(len(truth))
    losses = {key: -np.log(np.maximum(each[at, truth], 1e-15)) for key, each in chances.items()}
    records = [
        {
            "model": MODELS[key],
            "log_loss": test.mean(losses[key]),
            "se": standard_error(losses[key], test),
            "accuracy": test.mean(each.argmax(axis=1) == truth),
        }
        for key, each in chances.items()
    ]
    table = Table(
        "Held-out score",
        pd.DataFrame(records),
        f"{holdout.note(len(test))} The log loss has its standard error; lower is better. Accuracy "
        "is that of the likeliest class. The drivers are from a refit on all rows.",
        {"se": "±"},
        percent=("accuracy",),
    )
    versus = against_each(losses, _BASELINES, test)
    comparison = (
        f"Predicting {holdout.question}, the held-out log loss is {versus}. The likeliest class is "
        f"right for {percent(table.frame['accuracy'][0])} of rows."
    )
    warnings = defeat(losses["taskwise"], losses["constant"], holdout)
    return _Scores(holdout, truth, chances, table, comparison, warnings)


def _by_class(classes: np.ndarray, truth: np.ndarray, chances: np.ndarray, test: Data) -> Table:
    confusion = np.zeros((len(classes), len(classes)))
    np.add.at(confusion, (truth, chances.argmax(axis=1)), test.weights)
    hits, errors = pd.Series(confusion.diagonal()), confusion - np.diag(confusion.diagonal())
    frame = pd.DataFrame(
        {
            "class": classes,
            "share": confusion.sum(axis=1) / confusion.sum(),
            "recall": hits / confusion.sum(axis=1),
            "precision": hits / confusion.sum(axis=0),
            "taken_for": [label(classes[row.argmax()]) if row.any() else None for row in errors],
        }
    )
    return Table(
        "Each class",
        frame,
        "On held-out rows, predicting the likeliest class. Recall is the share of a class's rows "
        "that are predicted so, and precision the share of those predictions that are right.",
        {"taken_for": "most often taken for"},
        percent=("share", "recall", "precision"),
        labels=("class",),
        brief=frame if len(frame) <= 12 else frame.nsmallest(6, "recall"),
    )
