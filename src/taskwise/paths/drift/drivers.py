"""A drift model's stored rows, each under a model of its own time that has not seen it."""

from typing import Any

import numpy as np

from ..core.drivers import Probe, refit_folds
from ..core.features import evaluate_each
from ..core.model import require_rows
from .inputs import encode_raw, term_scales
from .model import DriftModel

_FEWEST_ROWS = 100  # around a time that is asked for


def drift_probe(model: DriftModel, at: np.ndarray | None, random_state: Any) -> Probe:
    """Probe the rows near the times ``at``, or all. Classes are judged by Brier's score."""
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
    odds, (_, center, scale) = model.odds, term_scales(encoding)

    def predict(table: np.ndarray, which: np.ndarray) -> np.ndarray:
        times = rows.extra[0][which]
        if model.ranges is not None:
            table = encode_raw(encoding, model.ranges.tame(table * scale + center, times))
        made = evaluate_each(model.features.expand(table), coefficients[which])
        return (made if odds is None else odds.chances(made, times))[:, None]

    def losses(predictions: np.ndarray, which: np.ndarray) -> np.ndarray:
        made, target = predictions[:, 0], rows.target[which]
        return np.abs(made - target) if odds is None else (made - (target > 0)) ** 2

    return Probe(encoding, rows.x, rows.weights, predict, losses)
