"""The plain models that a user would otherwise reach for. Each is tuned on training rows alone."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss

from ..tables.data import Data
from ..tables.encoding import Encoding
from ..tables.tasks import held_out

PENALTIES = np.logspace(-3, 4, 15)


def encode(
    model: Any, train: Data, test: Data, exclude: Hashable | list[Hashable] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return standardised features for both sets of rows, with the categories of ``model``."""
    left_out = exclude if isinstance(exclude, list) else [exclude]
    columns = [label for label in train.frame.columns if label not in left_out]
    categorical = getattr(model, "categorical", None)
    encoding = Encoding.learn(train.frame, columns, train.weights, categorical=categorical)
    if not encoding.terms:
        return np.zeros((len(train), 1)), np.zeros((len(test), 1))
    return encoding.transform(train.frame), encoding.transform(test.frame, warn=False)


def linear_regression(features: np.ndarray, y: np.ndarray, weights: np.ndarray) -> RidgeCV:
    """Least squares, with as much of a ridge penalty as leaving one row out calls for."""
    return RidgeCV(alphas=PENALTIES).fit(features, y, sample_weight=weights)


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
