"""Each term's effect on the quantiles, the location's part included."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from ...grouped.regressor import AdditiveRegressor
from ...solvers.path.problem import center_and_spread
from ...tables.options import check_fraction
from ...warnings import DataWarning, warn
from ..core.differences import (
    term_differences,
    unidentified_terms,
    warn_unidentified,
    with_model_errors,
)
from ..core.effects import bootstrap_errors, effects_frame, find_contrasts
from ..core.model import require_rows
from .debiasing import debias
from .held_out import hold_out
from .prediction import Model, base_of, ensembles_of

_ROWS_IN_TAIL = 3


def quantile_effects(
    model: Model, levels: np.ndarray, coverage: float | None, random_state: Any
) -> pd.DataFrame:
    if coverage is not None:
        check_fraction("coverage", coverage)
        check_rows_for_bands(model, levels)
    scale = model.family.scale
    if ensembles_of(model) or (scale and scale.is_widened):
        frame = _by_differences(model, levels, coverage, random_state)
    else:
        frame = _from_coefficients(model, levels, coverage, random_state)
    lost = unidentified_terms(model)
    warn_unidentified(lost)
    if coverage is not None:
        frame.loc[frame["term"].isin(lost), ["lower", "upper"]] = np.nan
    return frame


def check_rows_for_bands(model: Model, levels: np.ndarray) -> None:
    """Warn where hardly a row lies beyond a quantile, since its error cannot be told then."""
    tails = np.minimum(levels, 1 - levels)
    level, needed = levels[tails.argmin()], max(_ROWS_IN_TAIL / max(tails.min(), 1e-9), 20)
    if model.family.n_spare < needed - 1e-6:
        warn(
            f"Limits for an effect on the {level:g} quantile need at least {needed:,.0f} rows "
            f"beyond those spent on the columns, and this model had {model.family.n_spare:,.0f}. "
            "They are too narrow.",
            DataWarning,
        )


def _from_coefficients(
    model: Model, levels: np.ndarray, coverage: float | None, random_state: Any
) -> pd.DataFrame:
    stage, errors = base_of(model), None
    names, contrasts = find_contrasts(model.features, model.sample)
    if coverage is not None:
        if model.sample and (stage or model.family.least_squares):
            # The location is barely penalised, so the replicates must not be held back either.
            learned, light = model.representation, 0.05 / center_and_spread(model.sample.target)[1]
            model = replace(model, representation=replace(learned, alpha=min(learned.alpha, light)))
        errors = bootstrap_errors(model, contrasts, levels, random_state)
        if stage and isinstance(stage.model, AdditiveRegressor):  # it knows that rows come in tasks
            least = stage.model.summary().coefficients["se"]
            errors = np.fmax(errors, least.reindex(names).to_numpy())
        if model.family.n_spare < 20:  # so few rows may all lie on the fit, whatever their weights
            errors = np.where(errors > 1e-6 * np.abs(model.offset).max(), errors, np.nan)
    coefficients = model.coefficients(levels) + (stage.projection if stage else 0.0)
    return effects_frame(names, pd.Index(levels), coefficients @ contrasts.T, errors, coverage)


def _by_differences(
    model: Model, levels: np.ndarray, coverage: float | None, random_state: Any
) -> pd.DataFrame:
    """Read the effects from predictions for altered rows, and their limits from the residuals."""
    require_rows(model.stored_rows(), "An effect under a first stage")
    held_out = hold_out(model, random_state, in_logs=True)
    probe, terms = held_out.probe(levels), model.schema.encoding.terms
    shown = [at for at, term in enumerate(terms) if not term.is_reference]
    names = [terms[at].name for at in shown]
    estimates = term_differences(probe, shown, len(levels))
    frame = effects_frame(names, pd.Index(levels), estimates, None, None)
    if coverage is None or not shown:
        return frame if coverage is None else frame.assign(lower=np.nan, upper=np.nan)

    per_unit = np.diag([1 / terms[at].scale for at in shown])
    shifts, sparsities, leverages, scores = debias(
        held_out, levels, model.family.span, probe.table[:, shown], per_unit
    )
    errors = np.sqrt((levels * (1 - levels))[:, None] * sparsities**2 @ leverages.T**2)
    regress = leverages * np.sqrt(probe.weights)
    errors = np.array(
        [
            held_out.widened(each, regress * score)
            for each, score in zip(errors, scores, strict=True)
        ]
    )
    if held_out.stored:
        errors = with_model_errors(errors, probe, shown, held_out.stored.folds, regress)
    base = base_of(model)
    if base and isinstance(base.model, AdditiveRegressor):  # it knows that rows come in tasks
        errors = np.fmax(errors, base.model.summary().coefficients["se"].reindex(names).to_numpy())
    # The limits are about the corrected effect, and are widened to hold the model's own.
    margins = norm.ppf((1 + coverage) / 2) * errors
    lower = estimates + np.minimum(shifts - margins, 0)
    upper = estimates + np.maximum(shifts + margins, 0)
    return frame.assign(lower=lower.T.ravel(), upper=upper.T.ravel())
