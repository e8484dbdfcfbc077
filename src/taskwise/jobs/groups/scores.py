"""The model and its baselines on held-out rows, each family by its own loss."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import roc_auc_score

from ...estimator import Estimator, model_of
from ...grouped.model import GroupedModel
from ...metrics.probabilities import calibration_table
from ...progress import stage
from ...tables.clustering import standard_error
from ...tables.data import Data
from ...tables.fitted_columns import HasSchema
from ...tables.tallies import Spread
from ...warnings import UNSEEN, DataWarning, expecting
from ...wording import count
from ..findings import Table, listed, number, percent
from ..holdout import Holdout, fit_afresh
from .baselines import predict_baselines
from .ordered import in_order, ordered_scores, surprise
from .outcome import Outcome

_MOST_ROWS = 250_000  # of those held out on a cluster, to be fetched and scored
_FEW_ROWS = 50
_HEADINGS = {
    "rmse": "typical error (RMSE)",
    "mean_deviance": "deviance",
    "deviance_explained": "explained",
    "auc": "AUC",
}


class Scores(NamedTuple):
    holdout: Holdout
    tables: dict[str, Table]
    sentence: str
    warning: str | None  # if a baseline did better
    test: Data
    trial: Estimator  # the model, as fitted without those rows


def score(model: Estimator, holdout: Holdout, coverage: float = 0.9) -> Scores:
    """Fit a copy of ``model`` and the baselines on the training rows, and score them all."""
    test = holdout.test if isinstance(holdout.test, Data) else holdout.test.sample(_MOST_ROWS)
    # The fit on all rows has given the warnings that are about the data, and not this part of it.
    with expecting(*UNSEEN, DataWarning):
        trial = fit_afresh(model, holdout.splits[0][0])
        value = model_of(trial)
        outcome = Outcome.of(value, test.target)
        if outcome.order:  # which are scored by each one's probability, in place of a mean
            means = {"taskwise": in_order(trial, test.frame, outcome.order)}
        else:
            means = {"taskwise": (trial if outcome.positive is None else value).predict(test.frame)}
        with stage("Fitting the baselines"):
            columns, categorical = _features(value, getattr(model, "categorical", None))
            groups = next(iter(value.schema.task_groupings), None)
            seasonal = any(source.seasons for source in value.schema.encoding.sources)
            means |= predict_baselines(
                holdout, test, outcome, groups, columns, categorical, seasonal
            )
        y, covered = outcome.numbers(test), ""
        if hasattr(trial, "predict_interval") and not is_classifier(trial):
            lower, upper = trial.predict_interval(test.frame, coverage).T
            covered = _coverage((lower <= y) & (y <= upper), coverage, test)

    losses = {name: _losses(outcome, test, mean) for name, mean in means.items()}
    frame, shown = _score_frame(outcome, test, means, losses)
    note = f"{holdout.note(len(test))} All else is from a refit on all rows."
    if not outcome.is_gaussian:
        note = f"A lower {shown[1].replace('_', ' ')} is better. {note}"
    shares = ("explained_variance", "deviance_explained", "accuracy")
    tables = {"held_out": Table("Held-out score", frame, note, _HEADINGS, shares, shown=shown)}
    if outcome.is_chance:
        tables["calibration"] = _calibration(
            y, outcome.sizes(test), means["taskwise"], test.weights
        )

    ours, *theirs = frame[shown[1]]
    spell = percent if outcome.is_gaussian else number
    result = (
        f"explains {percent(ours)} of the variance of {test.target}"
        if outcome.is_gaussian
        else f"has a {shown[1].replace('_', ' ')} of {number(ours)}"
    )
    others = listed(
        f"{spell(each)} for the {name}" for each, name in zip(theirs, list(means)[1:], strict=True)
    )
    sentence = f"Predicting {holdout.question}, the model {result}, against {others}.{covered}"
    if len(test) < _FEW_ROWS:
        sentence += f" With only {count(len(test), 'row')} held out, these figures are rough."
    return Scores(holdout, tables, sentence, _defeat(losses, test), test, trial)


def _coverage(covered: np.ndarray, aim: float, test: Data) -> str:
    found = test.mean(covered)
    is_short = found < aim - 0.02 - 3 * standard_error(covered, test)
    verdict = ", so they are too narrow for this" * bool(is_short)
    return f" Its {100 * aim:g}% intervals cover {percent(found)} of those rows{verdict}."


def _features(model: HasSchema, categorical: Any) -> tuple[list[Hashable], Any]:
    """The columns that the baselines may use, which are the model's own, and its categories."""
    schema = model.schema
    if isinstance(model, GroupedModel) and model.population is not None:
        sources = *schema.encoding.sources, *schema.encoding.pooled
        inputs = (label for source in sources for label in source.inputs)
        return list(dict.fromkeys(inputs)), list(model.population.levels)
    reserved = [column for grouping in schema.groupings for column in grouping.columns]
    return [column for column in schema.columns if column not in reserved], categorical


def _losses(outcome: Outcome, test: Data, mean: np.ndarray) -> np.ndarray:
    y = outcome.numbers(test)
    if outcome.is_gaussian:
        return (y - mean) ** 2
    if outcome.family.is_location:  # where a few wild rows would decide the squares
        return np.abs(y - mean)
    if outcome.order:
        return surprise(y, mean)
    return outcome.scoring.deviance(y, outcome.sizes(test), mean)


def _score_frame(
    outcome: Outcome, test: Data, means: dict[str, np.ndarray], losses: dict[str, np.ndarray]
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Also return the columns for people: the model's name, then the family's own score."""
    y, sizes = outcome.numbers(test), outcome.sizes(test)
    if outcome.order:
        return (frame := ordered_scores(y, test, means)), tuple(frame.columns)
    errors = np.array([test.mean((y - mean) ** 2) for mean in means.values()])
    frame = pd.DataFrame({"model": list(means)})
    frame["explained_variance"] = _explained(errors, Spread.of(y, test.weights).sd ** 2)
    frame["rmse"] = np.sqrt(errors)
    if outcome.is_gaussian:
        return frame, tuple(frame.columns)

    deviances = np.array([test.mean(each) for each in losses.values()])
    if outcome.family.is_location:
        return frame.assign(mean_absolute_error=deviances), ("model", "mean_absolute_error", "rmse")
    constant = sizes * max(test.mean(y) / test.mean(sizes), 1e-300)
    frame["mean_deviance"] = deviances
    frame["deviance_explained"] = _explained(deviances, test.mean(_losses(outcome, test, constant)))
    if not outcome.is_chance:
        return frame, ("model", "mean_deviance", "deviance_explained", "rmse")
    events, mass = _as_trials(y, sizes, test.weights)
    for at, mean in enumerate(means.values()):
        chance = np.tile(np.clip(mean / sizes, 1e-15, 1 - 1e-15), 2)
        frame.loc[at, "log_loss"] = -np.average(
            np.log(np.where(events, chance, 1 - chance)), weights=mass
        )
        has_both = mass[events].any() and mass[~events].any()
        frame.loc[at, "auc"] = (
            roc_auc_score(events, chance, sample_weight=mass) if has_both else np.nan
        )
    return frame, ("model", "log_loss", "deviance_explained", "auc")


def _explained(losses: np.ndarray, total: float) -> np.ndarray:
    return 1 - losses / total if total > 1e-200 else (losses == 0).astype(float)


def _as_trials(
    y: np.ndarray, sizes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row twice, as its successes and as its failures, with their weights."""
    return np.arange(2 * len(y)) < len(y), np.concatenate([weights * y, weights * (sizes - y)])


def _calibration(y: np.ndarray, sizes: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> Table:
    events, mass = _as_trials(y, sizes, weights)
    frame = calibration_table(events, np.tile(mean / sizes, 2), mass)
    note = "Held-out rows in bins of predicted probability, and the share observed in each."
    return Table(
        "Calibration",
        frame,
        note,
        percent=("predicted", "observed", "lower", "upper"),
        is_for_people=False,
    )


def _defeat(losses: dict[str, np.ndarray], test: Data) -> str | None:
    best = min(losses, key=lambda name: test.mean(losses[name]))
    excess = losses["taskwise"] - losses[best]
    if test.mean(excess) <= 1e-3 * test.mean(losses[best]):
        return None
    opening = f"Warning: on the held-out rows the model lost to the {best}"
    if test.mean(excess) < 2 * standard_error(excess, test):
        return (
            f"{opening}, though by no more than chance could explain. "
            "Read the ranking below with care."
        )
    return f"{opening}, so it misses something in these data. Do not rely on the ranking below."
