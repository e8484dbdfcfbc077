"""What a drift model's columns do: their effects at each time, and the rows to rank them on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.drivers import Probe, refit_folds
from ..core.effects import find_contrasts, path_effects
from ..core.features import evaluate_each
from ..core.model import require_rows
from .model import DriftModel
from .ranges import term_scales

_FEWEST_ROWS = 100  # around a time that is asked for


def drift_effects(
    model: DriftModel, moments: pd.Series, coverage: float | None, random_state: Any
) -> pd.DataFrame:
    """Tabulate the effects, each with the limits of the window that was in force at its time."""
    theta = model.theta(model.family.axis.read(moments))
    if coverage is None:
        return path_effects(model, moments, theta, None, random_state)
    table = _as_if_independent(model, moments, theta, coverage, random_state)
    margin = (table["upper"] - table["estimate"]) * np.repeat(
        _design_effects(model), len(theta)
    ) ** 0.5
    return table.assign(lower=table["estimate"] - margin, upper=table["estimate"] + margin)


def _design_effects(model: DriftModel) -> np.ndarray:
    """Return how much each effect's variance grows because rows near in time err alike.

    That is the long-run variance of the rows' influences on it, over their plain variance.
    """
    rows = require_rows(model.sample, "An interval for an effect")
    design, times = model.features.expand(rows.x), rows.extra[0]
    made = evaluate_each(design, model.path(model.theta(times)))
    slopes = np.sign(rows.target - made)  # of the loss
    if model.family.classes is not None:
        slopes = rows.target * (rows.target * made < 1)
    design = np.insert(design, 0, 1.0, axis=1)
    gram = design.T * rows.weights @ design
    contrasts = find_contrasts(model.features, rows).matrix
    influences = design @ (np.linalg.pinv(gram, hermitian=True) @ contrasts.T)
    influences *= (rows.weights * slopes)[:, None]
    influences -= influences.mean(axis=0)
    by_time = np.add.reduceat(influences, np.unique(times, return_index=True)[1])
    spectrum = np.abs(np.fft.rfft(by_time, 2 * len(by_time), axis=0)) ** 2
    covariances = np.fft.irfft(spectrum, axis=0)
    # Geyer's initial positive sequence: sum pairs of autocovariances until one is negative.
    pairs = covariances[: len(by_time) // 2 * 2].reshape(-1, 2, len(contrasts)).sum(axis=1)
    long_run = 2 * np.sum(pairs * np.cumprod(pairs > 0, axis=0), axis=0) - covariances[0]
    return np.maximum(long_run / np.maximum(np.sum(influences**2, axis=0), 1e-300), 1.0)


def _as_if_independent(
    model: DriftModel, moments: pd.Series, theta: np.ndarray, coverage: float, random_state: Any
) -> pd.DataFrame:
    family = model.family
    if len(model.windows) == 1:
        return path_effects(model, moments, theta, coverage, random_state)
    widths = model.windows.to_numpy()[np.searchsorted(model.path.edges[2:-1], theta)]
    tables = []
    for width in np.unique(widths):
        then = replace(model, family=replace(family, window=family.window.of_width(width)))
        same = np.flatnonzero(widths == width)
        table = path_effects(then, moments.iloc[same], theta[same], coverage, random_state)
        term = np.arange(len(table)) // len(same)
        tables.append(table.set_axis(term * len(theta) + np.resize(same, len(table))))
    return pd.concat(tables).sort_index().reset_index(drop=True)


def drift_probe(model: DriftModel, at: np.ndarray | None, random_state: Any) -> Probe:
    """Probe the rows near the times ``at``, or all, each under a model that has not seen it.

    Classes are judged by Brier's score.
    """
    rows = require_rows(model.sample, "Reading a model's drivers")
    family, encoding = model.family, model.features.encoding
    if family.window.past_only:
        rows = rows.take(np.arange(len(rows.x) // 10, len(rows.x)))  # at first, little is known
        coefficients = model.path(model.theta(rows.extra[0]))
    else:
        rows, folds, paths = refit_folds(model, rows, random_state)
        coefficients = np.empty((len(folds), len(model.offset)))
        for fold, (path, _) in enumerate(paths):
            times = np.clip(rows.extra[0][folds == fold], *path.edges[[0, -1]])
            coefficients[folds == fold] = path(times)
    if at is not None:
        distances = np.abs(rows.extra[0][:, None] - model.theta(at)).min(axis=1)
        reach = max(family.window.width / 2, np.sort(distances)[:_FEWEST_ROWS][-1])
        near = np.flatnonzero(distances <= reach)
        rows, coefficients = rows.take(near), coefficients[near]
    calibration, (_, center, scale) = model.calibration, term_scales(encoding)

    def predict(table: np.ndarray, which: np.ndarray) -> np.ndarray:
        times = rows.extra[0][which]
        table = model.encode(table * scale + center, times)
        made = evaluate_each(model.features.expand(table), coefficients[which])
        return (made if calibration is None else calibration.probabilities(made, times))[:, None]

    def losses(predictions: np.ndarray, which: np.ndarray) -> np.ndarray:
        made, target = predictions[:, 0], rows.target[which]
        return np.abs(made - target) if calibration is None else (made - (target > 0)) ** 2

    return Probe(encoding, rows.x, rows.weights, predict, losses)
