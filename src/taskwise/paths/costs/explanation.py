"""Each row's log odds of a class, as a baseline plus a part for each column."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp, softmax

from ...grouped.explanation import explain_grouped
from ...inspection.explanations import Parts, background_terms, positions_of, sampled_parts, settle
from ...inspection.unfamiliar import average_probabilities
from ...solvers.shapley import quadrature
from ...tables.fitted_columns import schema_with_tasks
from ...tables.profile import Profile
from ...tables.schema import Schema
from ...warnings import UNSEEN, expecting
from ..core.model import PathModel
from ..first_stage.ensemble import Ensemble
from ..first_stage.grouped import GroupedLogOdds
from ..first_stage.shapley import explain_ensemble, with_codes
from .family import Costs
from .many import ManyClassModel
from .prediction import probability, probability_from
from .stack import Stack

_LEAST = 1e-15  # probability


def explain_two(model: PathModel[Costs], frame: pd.DataFrame, profile: Profile | None) -> Parts:
    """Explain the log odds of the positive class."""

    def log_odds(chances: np.ndarray) -> np.ndarray:
        return _log_odds(np.column_stack([1 - chances, chances]), 1)

    def own(rows: pd.DataFrame) -> np.ndarray:
        return probability(model, rows)

    total, stage = log_odds(average_probabilities(profile, frame, own)), model.first_stage
    with expecting(*UNSEEN):  # predicting has warned of them
        if stage is None or stage.ensembles is None:
            parts = sampled_parts(
                lambda rows: log_odds(own(rows)), frame, schema_with_tasks(model), profile
            )
        else:
            (parts,) = _scores(stage.ensembles, stage.base, model.schema, frame, profile)
            ends = log_odds(
                probability_from(model, np.append(np.mean(parts.baseline), parts.total))
            )
            parts = parts.rescaled(ends[0], ends[1:])
    return settle(parts, total, model.schema, frame, profile)


def explain_many(
    model: ManyClassModel, frame: pd.DataFrame, profile: Profile | None, label: int | None
) -> Parts:
    """Explain the log odds of the class at position ``label``, or of each row's likeliest."""
    chances, stage = average_probabilities(profile, frame, model.probabilities), model.first_stage
    chosen = chances.argmax(axis=1) if label is None else np.full(len(frame), label)

    def own(at: int, rows: pd.DataFrame) -> np.ndarray:
        return _log_odds(model.probabilities(rows), at)

    with expecting(*UNSEEN):
        if stage.ensembles is not None:
            scores = _scores(stage.ensembles, stage.base, model.schema, frame, profile)
            parts = _against_the_rest(scores, chosen)
        else:
            baseline = np.empty(len(frame))
            parts = Parts(baseline, np.empty(frame.shape))
            for at in np.unique(chosen):
                baseline[chosen == at], parts.values[chosen == at] = sampled_parts(
                    partial(own, at),
                    frame[chosen == at].reset_index(drop=True),
                    schema_with_tasks(model),
                    profile,
                )
    return settle(parts, _log_odds(chances, chosen), model.schema, frame, profile)


def _log_odds(chances: np.ndarray, chosen: int | np.ndarray) -> np.ndarray:
    own = chances[np.arange(len(chances)), chosen].clip(_LEAST, 1 - _LEAST)
    return np.log(own) - np.log1p(-own)


def _scores(
    stack: Stack,
    base: GroupedLogOdds | None,
    schema: Schema,
    frame: pd.DataFrame,
    profile: Profile | None,
) -> list[Parts]:
    """Explain each of the first stage's scores."""
    x, background = schema.encoding.transform(frame), background_terms(schema.encoding, profile)
    owners, width = positions_of([t.column for t in schema.encoding.terms], schema), frame.shape[1]

    def explain(
        ensemble: Ensemble, rows: np.ndarray, typical: np.ndarray, players: np.ndarray
    ) -> list[Parts]:
        classes = [ensemble]
        if ensemble.coefficients.ndim > 2:
            classes = [ensemble.of_class(at) for at in range(ensemble.coefficients.shape[1])]
        return [explain_ensemble(each, rows, typical, players, width) for each in classes]

    if base is None or stack.population is None:
        return explain(stack.model, x, background, owners)
    inputs = with_codes(x, background, owners, base.models[0].model_.schema, frame)
    scores = explain(stack.model, *inputs)
    for at, estimator in enumerate(base.models):
        own = explain_grouped(estimator.model_, frame, profile)
        own = own.spread_over(estimator.model_.schema, schema)
        if len(base.models) > 1:  # each class's score is then its log probability
            own = own.rescaled(log_expit(own.baseline), log_expit(own.total))
        scores[at] = scores[at].plus(own.times(stack.model.base_weight))
    if (is_new := (inputs[0][:, len(owners) :] < 0).all(axis=1)).any():
        population, task = (
            explain(stack.population, x[is_new], background, owners),
            inputs[2][len(owners)],
        )
        for parts, new in zip(scores, population, strict=True):
            parts.values[is_new] = new.values
            parts.values[is_new, task] = new.baseline - np.mean(parts.baseline)
    return scores


def _against_the_rest(scores: list[Parts], chosen: np.ndarray) -> Parts:
    """Turn each class's score into the log odds of the ``chosen`` against all the others.

    A rival's parts count by its mean share among the rivals, on the way from baseline to row.
    """
    start = np.array([np.mean(each.baseline) for each in scores])
    moves = np.column_stack([each.total for each in scores]) - start
    is_own = chosen[:, None] == np.arange(len(scores))
    rivals = np.where(is_own, -np.inf, start)
    rule = zip(*quadrature(8), strict=True)
    signs = is_own - sum(weight * softmax(rivals + node * moves, axis=1) for node, weight in rule)
    values = sum(sign[:, None] * each.values for sign, each in zip(signs.T, scores, strict=True))
    return Parts(start[chosen] - logsumexp(rivals, axis=1), np.asarray(values))
