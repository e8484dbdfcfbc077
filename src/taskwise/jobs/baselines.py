"""The plain models that a user would otherwise reach for. Each is tuned on training rows alone."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss

from ..tables.data import Data
from ..tables.encoding import MANY_LEVELS, Encoding, find_categories
from ..tables.inputs import find_columns
from ..tables.levels import find_levels, match_levels
from ..tables.tasks import held_out, task_folds

PENALTIES = np.logspace(-3, 4, 15)
_MOST_INDICATORS, _MOST_FOR_TREES = 50, 10  # of one column
_ROUNDS = 3


def encode(
    train: Data,
    test: Data,
    categorical: Any,
    tasks: Sequence[Hashable] = (),
    y: np.ndarray | None = None,
    *,
    exclude: Hashable | None = None,
    for_trees: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return standardised features for both sets of rows, from all that the model is given.

    A column of a few ``tasks`` is a category. One of many, or a feature of many categories, gives
    one feature: each level's effect on ``y``, which by default is the target; or one for each row
    of ``y``. ``for_trees``, which are slow on indicators and do no better with them, so does any
    category of more than a few levels.
    """
    declared = [*find_columns(train.frame, categorical, "categorical"), *tasks]
    others = [label for label in train.frame if label not in (*tasks, exclude)]
    most = dict.fromkeys(tasks, _MOST_INDICATORS)
    most |= dict.fromkeys(find_categories(train.frame, others, categorical), MANY_LEVELS)
    many = [
        label
        for label, size in most.items()
        if train.frame[label].nunique() > (_MOST_FOR_TREES if for_trees else size)
    ]
    columns = [label for label in train.frame.columns if label not in (*many, exclude)]
    encoding = Encoding.learn(
        train.frame, columns, train.weights, categorical=declared, seasonal=True
    )
    known, new = (
        encoding.transform(rows.frame, warn=False) if encoding.terms else np.zeros((len(rows), 1))
        for rows in (train, test)
    )
    targets = np.atleast_2d(np.asarray(train.y if y is None else y, float))
    for label in many:
        for own, later in [level_effects(train, test, label, known, each) for each in targets]:
            known, new = np.column_stack([known, own]), np.column_stack([new, later])
    return known, new


def level_effects(
    train: Data, test: Data, label: Hashable, features: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a category as one number for both sets of rows: its effect beside the ``features``."""
    levels = find_levels(train.frame[label])
    codes, later = (match_levels(levels, rows.frame[label])[0] for rows in (train, test))
    if (codes < 0).any():  # gaps are one more level
        codes, later = (
            np.where(rows.frame[label].isna(), len(levels), each)
            for rows, each in ((train, codes), (test, later))
        )
    own, effects = _task_effects(features, y, train.weights, codes)
    scale = own.std() or 1.0
    return own / scale, effects[later] / scale


def _task_effects(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return random intercepts beside a line: each row's out of fold, and each task's, then 0."""
    table, weights = np.column_stack([np.ones(len(y)), features, y]), weights / weights.mean()
    sizes, prior = np.bincount(codes, weights), 1.0
    centres = np.column_stack([np.bincount(codes, weights * each) / sizes for each in table.T])
    for _ in range(_ROUNDS):  # of generalised least squares, by taking out part of each task's mean
        partial = table - ((1 - np.sqrt(prior / (prior + sizes)))[:, None] * centres)[codes]
        gram = partial.T * weights @ partial
        residuals = y - table[:, :-1] @ np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1])[0]
        means = np.bincount(codes, weights * residuals) / sizes
        within = weights @ (residuals - means[codes]) ** 2 / max(len(y) - len(sizes), 1)
        between = (sizes @ means**2 - within * len(sizes)) / sizes.sum()
        prior = (within + 1e-300) / max(between, 1e-3 * within + 1e-300)  # in rows
    folds, own = task_folds(codes, 10, 0), np.empty(len(y))
    for fold in np.unique(folds):
        others = weights * (folds != fold)
        without = np.bincount(codes, others * residuals) / (np.bincount(codes, others) + prior)
        own[folds == fold] = without[codes[folds == fold]]
    return own, np.append(means * sizes / (sizes + prior), 0.0)


def linear_regression(features: np.ndarray, y: np.ndarray, weights: np.ndarray) -> RidgeCV:
    """Least squares, with as much of a ridge penalty as leaving one row out calls for."""
    return RidgeCV(alphas=PENALTIES).fit(features, y, sample_weight=weights)


def logistic_regression(
    features: np.ndarray, positive: np.ndarray, weights: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Return the probability that each of the ``new`` rows is positive."""
    if len(np.unique(positive)) == 1:
        return np.full(len(new), float(positive[0]))
    return class_probabilities(features, positive, weights, new)[:, 1]


def class_probabilities(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Return a column for each class of ``y``, with the penalty chosen on a quarter held out."""

    def fit(rows: Any, strength: float) -> LogisticRegression:
        model = LogisticRegression(C=strength, max_iter=5000)
        return model.fit(features[rows], y[rows], sample_weight=weights[rows])

    def loss(strength: float) -> float:
        chances = fit(~check, strength).predict_proba(features[check])
        return log_loss(y[check], chances, sample_weight=weights[check], labels=np.unique(y))

    check = held_out(len(y), 0, y)
    strength = min([0.01, 0.1, 1.0, 10.0], key=loss) if check.any() else 1.0
    return fit(slice(None), strength).predict_proba(new)
