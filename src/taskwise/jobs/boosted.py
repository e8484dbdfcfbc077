"""Boosted trees as a baseline: scikit-learn's, so that the comparison is with another library."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline
from scipy.special import ndtri
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from ..progress import track
from ..tables.copies import find_copies, originals

NAME = "boosted trees"
_MOST_ROWS = 100_000


def boosted_quantiles(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray, new: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Return shape (len(new), len(levels)), in order along each row.

    Three levels have a model each. Between and beyond them, the quantiles are spaced as those of
    the median's residuals are.
    """
    features, y, weights = _merged(features, y, weights)
    fitted = np.quantile(levels, [0.06, 0.5, 0.94])
    models = [
        HistGradientBoostingRegressor(loss="quantile", quantile=level, **_options(len(y), len(y)))
        .set_params(learning_rate=0.2, tol=2e-4 * np.abs(y - np.median(y)).mean())
        .fit(features, y, _unless_equal(weights))
        for level in track(fitted, "Boosting a baseline")
    ]
    residuals, at = y - models[1].predict(features), np.append(fitted, levels)
    # The normal scores keep the places apart where many residuals are equal.
    places = np.quantile(residuals, at) + 1e-3 * (residuals.std() or 1.0) * ndtri(at)
    anchors = np.sort([model.predict(new) for model in models], axis=0)
    return make_interp_spline(places[:3], anchors, k=1)(places[3:]).T


def boosted_probability(
    features: np.ndarray, positive: np.ndarray, weights: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Return the probability that each of the ``new`` rows is positive."""
    if len(np.unique(positive)) == 1:
        return np.full(len(new), float(positive[0]))
    return class_probabilities(features, positive, weights, new)[:, 1]


def class_probabilities(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Return a column for each class of ``y``, which holds codes from 0."""
    chances = np.zeros((len(new), int(y.max()) + 1))
    features, y, weights = _merged(features, y.astype(int), weights)
    # Early stopping holds out rows of every class, which a class of one row cannot give.
    twice = np.append(np.arange(len(y)), np.flatnonzero(np.bincount(y)[y] == 1))
    n_rarer = len(y) - np.bincount(y).max()
    options = _options(len(y), 10 * n_rarer if len(y) >= 10 * chances.shape[1] else 0)
    if chances.shape[1] > 2:  # a rare class's leaves would otherwise take huge steps
        options["l2_regularization"] = 1.0
    model = HistGradientBoostingClassifier(**options)
    model.fit(features[twice], y[twice], _unless_equal(weights[twice]))
    chances[:, model.classes_] = model.predict_proba(new)[:, : len(model.classes_)]
    return chances


def _options(n_rows: int, n_telling: int) -> dict[str, Any]:
    """Stop early on a fifth of the rows or, where they would tell nothing, after a few trees."""
    can_stop = n_telling >= 100
    return {
        "max_leaf_nodes": int(np.clip(n_rows // 150, 4, 24)),
        "min_samples_leaf": int(np.clip(n_rows // 20, 2, 20)),
        "learning_rate": 0.15,
        "max_iter": 300 if can_stop else 15,
        "n_iter_no_change": 5,
        "early_stopping": can_stop,
        "validation_fraction": 0.2,
        "random_state": 0,
    }


def _merged(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Make a row and its copies one row, so that early stopping is not judged on copies."""
    copies = find_copies(pd.DataFrame(features, copy=False), y)
    if copies is not None:
        first = originals(copies)
        features, y, weights = features[first], y[first], np.bincount(copies, weights)
    kept = np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS]
    return features[kept], y[kept], weights[kept]


def _unless_equal(weights: np.ndarray) -> np.ndarray | None:
    return weights / weights.mean() if np.ptp(weights) else None  # which is several times faster
