"""The plain models that a user would otherwise reach for. Each is tuned on training rows alone."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss

from ..tables.encoding import Encoding
from ..tables.tasks import rows_by_task
from .holdout import Rows, held_out

_PENALTIES = np.logspace(-3, 4, 15)


def encode(
    model: Any, train: Rows, test: Rows, exclude: Hashable | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return standardised features for both sets of rows, with the categories of ``model``."""
    columns = [label for label in train.X.columns if label != exclude]
    categorical = getattr(model, "categorical", None)
    encoding = Encoding.learn(train.X, columns, train.weights, categorical=categorical)
    if not encoding.terms:
        return np.zeros((len(train.y), 1)), np.zeros((len(test.y), 1))
    return encoding.transform(train.X), encoding.transform(test.X, warn=False)


def linear_regression(features: np.ndarray, y: np.ndarray, weights: np.ndarray) -> RidgeCV:
    """Least squares, with as much of a ridge penalty as leaving one row out calls for."""
    return RidgeCV(alphas=_PENALTIES).fit(features, y, sample_weight=weights)


def logistic_regression(
    features: np.ndarray, positive: np.ndarray, weights: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Return the probabilities for ``new`` rows, with the penalty chosen on a quarter held out."""
    if len(np.unique(positive)) == 1:
        return np.full(len(new), float(positive[0]))

    def fit(rows: Any, strength: float) -> LogisticRegression:
        model = LogisticRegression(C=strength, max_iter=5000)
        return model.fit(features[rows], positive[rows], sample_weight=weights[rows])

    def loss(strength: float) -> float:
        chances = fit(~check, strength).predict_proba(features[check])
        return log_loss(positive[check], chances, sample_weight=weights[check], labels=[0, 1])

    check = held_out(len(positive), 0, positive)
    strength = min([0.01, 0.1, 1.0, 10.0], key=loss) if check.any() else 1.0
    return fit(slice(None), strength).predict_proba(new)[:, 1]


def separate_regressions(
    features: np.ndarray, y: np.ndarray, all_weights: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Return, for each task code, the intercept and slopes of a ridge regression on its own rows.

    Plain least squares would be a straw man on small tasks. One penalty serves all tasks: that
    with the least leave-one-out error, which each task's SVD gives for every penalty at once.
    """
    errors, fits = np.zeros(len(_PENALTIES)), []
    for own in rows_by_task(codes):
        weights = all_weights[own]
        root = np.sqrt(weights)
        center, level = weights @ features[own] / weights.sum(), weights @ y[own] / weights.sum()
        left, singular, right = np.linalg.svd(
            root[:, None] * (features[own] - center), full_matrices=False
        )
        target = root * (y[own] - level)
        gain = singular[:, None] / (singular[:, None] ** 2 + _PENALTIES)
        loadings = gain * (left.T @ target)[:, None]
        fits.append((center, level, right, loadings))
        if len(own) > 1:
            residuals = target[:, None] - (left * singular) @ loadings
            leverage = (weights / weights.sum())[:, None] + (left**2 * singular) @ gain
            errors += ((residuals / np.maximum(1 - leverage, 1e-12)) ** 2).sum(axis=0)

    coefficients = np.empty((len(fits), 1 + features.shape[1]))
    for row, (center, level, right, loadings) in zip(coefficients, fits, strict=True):
        row[1:] = loadings[:, errors.argmin()] @ right
        row[0] = level - center @ row[1:]
    return coefficients


def along_lines(coefficients: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Predict each row by its own row of ``coefficients``, or all by the same."""
    return coefficients[..., 0] + np.vecdot(coefficients[..., 1:], features)
