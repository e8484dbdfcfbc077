"""Standard errors for what is read from a flexible model of quantiles.

Trees and penalties shrink an effect towards zero, so the fit's own variability would understate
its error. But a linear quantile regression of the held-out residuals on the columns estimates what
was lost. The corrected effect then has, to first order, the error of that regression, whatever the
model was.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from .held_out import HeldOut

_STEPS = 4
_BLUR = 0.01  # of the width of a row's 80% interval


class Correction(NamedTuple):
    """For each level and each contrast of the regression's coefficients."""

    shifts: np.ndarray  # (n_levels, n_contrasts): to add to the model's own estimates
    # (n_levels, n_rows) and (n_contrasts, n_rows): a row's indicator of lying below a quantile
    # moves the estimate by the product of these.
    sparsities: np.ndarray
    leverages: np.ndarray
    scores: np.ndarray  # (n_levels, n_rows): that indicator as it fell, centred, times the sparsity


def debias(
    held_out: HeldOut,
    levels: np.ndarray,
    span: tuple[float, float],
    design: np.ndarray,
    contrasts: np.ndarray,
) -> Correction:
    """Regress the residuals at each level on ``design``, which needs no constant."""
    probe = held_out.probe(np.append(levels, np.interp([0.1, 0.9], (0, 1), span)))
    *quantiles, low, high = probe.predict(probe.table, np.arange(len(design))).T
    weights = probe.weights
    widths = high - low
    widths = np.maximum(widths, 0.05 * np.average(widths, weights=weights) or 1.0)
    centred = design - np.average(design, 0, weights)
    sizes = np.sqrt(weights @ centred**2) + 1e-300
    unit = centred / sizes
    inverse = np.linalg.pinv((unit.T * weights) @ unit, 1e-10, hermitian=True)
    solver = inverse @ unit.T / sizes[:, None]  # times weighted responses, the coefficients

    shifts, sparsities, last_scores = [], [], []
    for level, fitted in zip(levels, quantiles, strict=True):
        residuals = held_out.y - fitted
        sparsity = widths * _sparsity(residuals / widths, weights, level)
        slopes, constant = np.zeros(design.shape[1]), 0.0
        for _ in range(_STEPS):
            # A smoothed indicator lets the steps settle, and counts half of a row on an atom.
            errors = residuals - constant - centred @ slopes
            scores = sparsity * (level - norm.cdf(-errors / (_BLUR * widths)))
            slopes += solver @ (weights * scores)
            constant += np.average(scores, weights=weights)
        shifts.append(contrasts @ slopes)
        sparsities.append(sparsity)
        last_scores.append(scores)
    return Correction(
        np.array(shifts),
        np.array(sparsities),
        contrasts @ solver * np.sqrt(weights),
        np.array(last_scores),
    )


def _sparsity(residuals: np.ndarray, weights: np.ndarray, level: float) -> float:
    """Return 1 / density at a quantile, from the slope of the residuals' normal quantile plot.

    That plot is far straighter than the quantile function, so a wide step has little bias.
    """
    z, reach = norm.ppf(np.clip(level, 1e-3, 1 - 1e-3)), 1.2 * len(residuals) ** -0.2
    steps = np.linspace(-reach, reach, 9)
    values = np.quantile(residuals, norm.cdf(z + steps), weights=weights, method="inverted_cdf")
    return float(steps @ (values - values[0]) / (steps @ steps) / norm.pdf(z))
