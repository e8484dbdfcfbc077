"""Which columns act differently on two quantiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.stats import norm

from ..core.differences import unidentified, warn_unidentified
from ..core.drivers import Change, find_changes
from .debiasing import debias
from .effects import check_rows_for_bands
from .held_out import HeldOut, hold_out
from .prediction import Model


def compare_levels(
    model: Model, levels: np.ndarray, coverage: float, random_state: Any
) -> pd.DataFrame:
    """Return the table of ``compare_quantiles``."""
    held_out = hold_out(model, random_state)
    check_rows_for_bands(model, levels)
    changes = find_changes(held_out.probe(levels))
    frame = compare_changes(held_out, changes, levels, model.family.span, coverage)
    warn_unidentified(frame.index[frame["difference"].isna()].tolist())
    return frame


def compare_changes(
    held_out: HeldOut,
    changes: Sequence[Change],
    levels: np.ndarray,
    span: tuple[float, float],
    coverage: float,
) -> pd.DataFrame:
    """Compare ``changes``, which are at the two ``levels``."""
    names = pd.Index([change.column.name for change in changes], name="column")
    if not changes:
        return pd.DataFrame(
            index=names, columns=["difference", "lower", "upper", "p_value"], dtype=float
        )
    regressors, rows = zip(*map(_regressors, changes), strict=True)
    design, contrasts = np.hstack(regressors), block_diag(*rows)
    shifts, (at_low, at_high), leverages, scores = debias(held_out, levels, span, design, contrasts)
    low, high = levels
    variances = (
        low * (1 - low) * at_low**2
        + high * (1 - high) * at_high**2
        - 2 * low * (1 - high) * at_low * at_high
    )
    # The scores as they fell allow for a spread that the model has wrong. But a rare category's
    # few rows may all agree, so their expected variance is a floor.
    observed = leverages**2 @ (scores[1] - scores[0]) ** 2
    errors = np.sqrt(np.maximum(observed, 0.5 * leverages**2 @ variances))
    weights = held_out.probe(levels).weights
    errors = held_out.widened(errors, leverages * (scores[1] - scores[0]) * np.sqrt(weights))
    corrected = np.array([change.change for change in changes]) + shifts.T
    difference = corrected[:, 1] - corrected[:, 0]
    difference[unidentified(design, weights, contrasts)] = np.nan
    margin = norm.ppf((1 + coverage) / 2) * errors
    statistics = np.abs(difference) / np.where(errors > 0, errors, np.inf)
    frame = pd.DataFrame(
        {
            "difference": difference,
            "lower": difference - margin,
            "upper": difference + margin,
            "p_value": 2 * norm.sf(statistics),
        },
        index=names,
    )
    return frame.iloc[np.argsort(-statistics, kind="stable")]


def _regressors(change: Change) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's regressors, and the contrast that takes it from low to high."""
    values, low, high = change.column.values, change.low, change.high
    if change.column.is_category:
        return np.column_stack([values == low, values == high]) * 1.0, np.array([-1.0, 1.0]) * (
            low != high
        )
    if not low < high:
        return np.zeros((len(values), 1)), np.zeros(1)
    # A far value would have most of the say on a slope, though it lies outside the range compared.
    along = np.clip((values - low) / (high - low), -0.5, 1.5)
    return np.nan_to_num(along, nan=np.nanmean(along))[:, None], np.ones(1)
