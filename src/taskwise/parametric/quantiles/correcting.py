"""Standard errors for what is read from a flexible model of quantiles.

Trees and penalties shrink an effect towards zero, so the fit's own variability would understate
its error. But a linear quantile regression of the held-out residuals on the columns estimates what
was lost. The corrected effect then has, to first order, the error of that regression, whatever the
model was.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from .probing import HeldOut

_STEPS = 4
_BLUR = 0.01  # of the width of a row's 80% interval


class Correction(NamedTuple):
    """For each level and each contrast of the regression's coefficients."""

    shifts: np.ndarray  # (n_levels, n_contrasts): to add to the model's own estimates
    # (n_levels, n_rows) and (n_contrasts, n_rows): a row's indicator of lying below a quantile
    # moves the estimate by the product of these.
    sparsities: np.ndarray
    leverages: np.ndarray


def correct(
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

    shifts, sparsities = [], []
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
    return Correction(np.array(shifts), np.array(sparsities), contrasts @ solver * np.sqrt(weights))


def _sparsity(residuals: np.ndarray, weights: np.ndarray, level: float) -> float:
    """Return 1 / density at a quantile: a difference quotient, with Hall and Sheather's step."""
    z = norm.ppf(np.clip(level, 1e-3, 1 - 1e-3))
    step = (1.96**2 * 1.5 * norm.pdf(z) ** 2 / (2 * z**2 + 1) / len(residuals)) ** (1 / 3)
    ends = np.clip([level - step, level + step], 0, 1)
    values = np.quantile(residuals, ends, weights=weights, method="inverted_cdf")
    return float(np.ptp(values) / np.ptp(ends))
