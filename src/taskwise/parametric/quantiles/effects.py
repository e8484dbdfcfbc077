"""Each term's effect on the quantiles, the location's part included."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from ...additive.regressor import AdditiveRegressor
from ...progress import track
from ...solvers.path.problem import center_and_spread
from ...tables.options import check_fraction
from ...warnings import DataWarning, warn
from ...wording import quote
from ..drivers import Probe
from ..effects import bootstrap_errors, effects_frame, find_contrasts
from ..model import require_rows
from ..tuning import thin
from .correcting import correct, unidentified
from .predicting import Model, base_of
from .probing import hold_out
from .staged import Staged

_MOVED_CELLS = 30_000  # rows times terms
_ROWS_IN_TAIL = 3


def quantile_effects(
    model: Model, levels: np.ndarray, coverage: float | None, random_state: Any
) -> pd.DataFrame:
    if coverage is not None:
        check_fraction("coverage", coverage)
        check_rows_for_bands(model, levels)
    scale = model.family.scale
    if isinstance(model.first_stage, Staged) or (scale and scale.is_widened):
        frame = _by_differences(model, levels, coverage, random_state)
    else:
        frame = _from_coefficients(model, levels, coverage, random_state)
    lost = unidentified_terms(model)
    warn_unidentified(lost)
    if coverage is not None:
        frame.loc[frame["term"].isin(lost), ["lower", "upper"]] = np.nan
    return frame


def unidentified_terms(model: Model) -> list[str]:
    """Name the terms that are constant, or a combination of others, in the stored rows."""
    terms, rows = model.schema.encoding.terms, model.stored_rows()
    shown = [at for at, term in enumerate(terms) if not term.is_reference]
    if rows is None or not shown:
        return []
    lost = unidentified(rows[0][:, shown], rows[1], np.eye(len(shown)))
    return [terms[at].name for at, is_lost in zip(shown, lost, strict=True) if is_lost]


def warn_unidentified(names: list[str]) -> None:
    if names:
        warn(
            f"Not identified: {quote(names)}. Each is constant or a combination of other columns, "
            "so the rows cannot tell its effect from theirs. Drop all but one of such columns.",
            DataWarning,
        )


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
    stage, errors = model.first_stage, None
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
    x, _ = require_rows(model.stored_rows(), "An effect under a first stage")
    held_out = hold_out(model, random_state, in_logs=True)
    probe, terms = held_out.probe(levels), model.schema.encoding.terms
    shown = [at for at, term in enumerate(terms) if not term.is_reference]
    names = [terms[at].name for at in shown]
    rows = thin(len(x), int(np.clip(_MOVED_CELLS // max(len(shown), 1), 200, 1_000)))
    differences = [_difference(probe, rows, at) for at in track(shown, "Moving each term")]
    estimates = np.reshape(differences, (len(shown), len(levels))).T
    frame = effects_frame(names, pd.Index(levels), estimates, None, None)
    if coverage is None or not shown:
        return frame if coverage is None else frame.assign(lower=np.nan, upper=np.nan)

    per_unit = np.diag([1 / terms[at].scale for at in shown])
    shifts, sparsities, leverages = correct(
        held_out, levels, model.family.span, probe.table[:, shown], per_unit
    )
    errors = np.sqrt((levels * (1 - levels))[:, None] * sparsities**2 @ leverages.T**2)
    base = base_of(model)
    if base and isinstance(base.model, AdditiveRegressor):  # it knows that rows come in tasks
        errors = np.fmax(errors, base.model.summary().coefficients["se"].reindex(names).to_numpy())
    # The limits are about the corrected effect, and are widened to hold the model's own.
    margins = norm.ppf((1 + coverage) / 2) * errors
    lower = estimates + np.minimum(shifts - margins, 0)
    upper = estimates + np.maximum(shifts + margins, 0)
    return frame.assign(lower=lower.T.ravel(), upper=upper.T.ravel())


def _difference(probe: Probe, rows: np.ndarray, at: int) -> np.ndarray:
    """Return one term's slope over about a standard deviation, or its step from the reference."""
    terms, weights = probe.encoding.terms, probe.weights[rows]
    term, lower, upper, step = terms[at], probe.table[rows], probe.table[rows], 1.0
    if term.kind == "numeric":
        values = np.unique(probe.table[:, at])
        # Trees know nothing between the values that they saw, so a step ends on one of those.
        half = max(probe.table[:, at].std() / 2, 1e-9)
        below = np.searchsorted(values, lower[:, at] - half, "right") - 1
        above = np.searchsorted(values, lower[:, at] + half)
        lower[:, at], upper[:, at] = (
            values.take(below, mode="clip"),
            values.take(above, mode="clip"),
        )
        step = term.scale * np.average(upper[:, at] - lower[:, at], weights=weights) or np.inf
    else:
        for index, other in enumerate(terms):
            if other.column == term.column and term.kind in (other.kind, "level"):
                lower[:, index] = other.is_reference - other.center
                upper[:, index] = (index == at) - other.center
    after, before = np.split(probe.predict(np.vstack([upper, lower]), np.tile(rows, 2)), 2)
    return np.average(after - before, 0, weights) / step
