"""Asking a cost model about altered copies of its stored rows: its drivers and its effects."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...inspection.scores import RowScores, score_probabilities
from ...metrics.money import losses
from ...tables.data import RowSource
from ...tables.options import check_fraction
from ..core.differences import (
    term_differences,
    unidentified_terms,
    warn_unidentified,
    with_model_errors,
)
from ..core.drivers import Probe, held_out_scores, refit_folds
from ..core.effects import effects_frame, path_effects
from ..core.model import PathModel, require_rows
from ..first_stage.grouped import GroupedLogOdds
from .family import Costs, find_flips
from .prediction import probability_from


def cost_probe(model: PathModel[Costs], costs: np.ndarray | None, random_state: Any) -> Probe:
    """Probe the probability, judged by the decisions at ``costs`` or else at all costs."""
    stage, encoding, groupings = model.first_stage, model.schema.encoding, ()
    if stage is None:
        refits = refit_folds(model, model.sample, random_state)
        table, signs, weights, *_ = refits.rows
        predict = refits.predictor(
            model, lambda x, path, _: find_flips(x, *model.family.tabulate(path, 41))[:, None]
        )
    else:
        stored = require_rows(stage.stored, "Reading a model's drivers")
        table, groupings, signs, weights, *_ = stored
        scores = held_out_scores(stage, model.schema, stored)

        def predict(altered: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return probability_from(model, scores(altered, rows)[0])[:, None]

    def judge(chances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        positive = signs[rows, None] > 0
        if costs is None:  # the integral of a row's cost over all θ
            return (chances - positive)[:, 0] ** 2 / 2
        return losses(positive, chances > costs, costs, 1 - costs).mean(axis=1)

    return Probe(encoding, table, weights, predict, judge, groupings)


def score_out_of_fold(model: PathModel[Costs], training: RowSource) -> RowScores | None:
    """Score the stored rows, if the first stage has a model for each fold."""
    stage = model.first_stage
    if stage is None or stage.ensembles is None or (stored := stage.stored) is None:
        return None
    chance = cost_probe(model, None, None).predict(stored.table, np.arange(len(stored.y)))[:, 0]
    own = np.where(stored.y > 0, chance, 1 - chance)
    return score_probabilities(stored.as_data(stored.y, training), own)


def cost_effects(
    model: PathModel[Costs], costs: np.ndarray, coverage: float | None, random_state: Any
) -> pd.DataFrame:
    if model.first_stage is None:
        frame = path_effects(model, costs, costs, coverage, random_state)
    else:
        frame = _by_differences(model, costs, coverage)
    if coverage is not None:
        warn_unidentified(lost := unidentified_terms(model))
        frame.loc[frame["term"].isin(lost), ["lower", "upper"]] = np.nan
    return frame


def _by_differences(
    model: PathModel[Costs], costs: np.ndarray, coverage: float | None
) -> pd.DataFrame:
    """Read the effects on the probability from altered rows, and their limits from residuals."""
    assert model.first_stage is not None
    stored = require_rows(model.first_stage.stored, "An effect under a first stage")
    probe, terms = cost_probe(model, None, None), model.schema.encoding.terms
    shown = [at for at, term in enumerate(terms) if not term.is_reference]
    estimates = np.repeat(term_differences(probe, shown, 1), len(costs), axis=0)
    frame = effects_frame([terms[at].name for at in shown], pd.Index(costs), estimates, None, None)
    if coverage is None:
        return frame

    # The model shrinks each effect. Regressing its held-out residuals on the terms gives back what
    # is missing, with a sandwich error; the limits are about that, and hold the model's own too.
    check_fraction("coverage", coverage)
    chance = probe.predict(stored.table, np.arange(len(stored.y)))[:, 0]
    residuals, root = (stored.y > 0) - chance, np.sqrt(stored.weights)
    design = stored.table[:, shown] - np.average(stored.table[:, shown], 0, stored.weights)
    leverages = np.linalg.pinv(design * root[:, None], 1e-7) * root
    leverages /= np.array([terms[at].scale for at in shown])[:, None]
    variances = np.maximum(leverages**2 @ residuals**2, leverages**2 @ (chance * (1 - chance)))
    errors = np.fmax(np.sqrt(variances), stored.clustered_errors(leverages * residuals))
    errors = with_model_errors(errors[None], probe, shown, stored.folds, leverages)[0]
    if isinstance(base := model.first_stage.base, GroupedLogOdds):
        # The residuals have lost their groups' effects, and so hide the error of a group's column.
        least = (
            base.models[0].summary().coefficients["se"].reindex([terms[at].name for at in shown])
        )
        errors = np.fmax(errors, least.to_numpy() * np.average(chance * (1 - chance), 0, root**2))
    shifts, margins = leverages @ residuals, ndtri((1 + coverage) / 2) * errors
    lower = estimates + np.minimum(shifts - margins, 0)
    upper = estimates + np.maximum(shifts + margins, 0)
    return frame.assign(lower=lower.T.ravel(), upper=upper.T.ravel())
