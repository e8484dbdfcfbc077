"""Scores computed from predictions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import mean_pinball_loss, r2_score
from sklearn.utils import check_consistent_length, column_or_1d

from .alignment import warn_unless_aligned

QUANTILES = tuple(round(0.05 * step, 2) for step in range(1, 20))
COSTS = tuple(round(0.1 * step, 1) for step in range(1, 10))


def explained_variance(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return 1 − MSE / variance of ``y_true``, as a fraction.

    This is the EV of Miller and Zhang, and scikit-learn's ``r2_score``. Unlike scikit-learn's
    ``explained_variance_score``, it counts a constant bias as error.
    """
    warn_unless_aligned(y_true, "y_true", y_pred=y_pred, sample_weight=sample_weight)
    return float(r2_score(y_true, y_pred, sample_weight=sample_weight))


def pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    quantiles: ArrayLike = QUANTILES,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean of ``max(θ r, (θ − 1) r)``, r = y − prediction, over rows and levels θ.

    ``y_pred`` has one column for each of ``quantiles``, by default 0.05, 0.10, ..., 0.95.
    """
    warn_unless_aligned(y_true, "y_true", y_pred=y_pred, sample_weight=sample_weight)
    levels, columns = _by_level(quantiles, y_pred, "quantiles")
    losses = [
        mean_pinball_loss(y_true, column, alpha=level, sample_weight=sample_weight)
        for level, column in zip(levels, columns.T, strict=True)
    ]
    return float(np.mean(losses))


def total_cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    costs: ArrayLike = COSTS,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the sum over costs θ of θ × false positives + (1 − θ) × false negatives.

    ``y_pred`` holds labels, in one column for each of ``costs``, by default 0.1, 0.2, ..., 0.9.
    ``pos_label`` defaults to the later of the two labels in sorted order.
    """
    warn_unless_aligned(y_true, "y_true", y_pred=y_pred, sample_weight=sample_weight)
    levels, columns = _by_level(costs, y_pred, "costs")
    truth = column_or_1d(np.asarray(y_true))
    check_consistent_length(truth, columns, sample_weight)
    labels = set(truth.tolist()) | set(columns.ravel().tolist())
    if len(labels if pos_label is None else labels | {pos_label}) > 2:
        raise ValueError(
            f"total_cost needs two classes, but got the labels {sorted(labels, key=str)[:5]} "
            f"with pos_label={pos_label!r}. Pass predicted labels, not scores."
        )
    positive = truth == (max(labels) if pos_label is None else pos_label)
    price = np.where(positive[:, None], 1 - levels, levels)
    by_row = (price * (columns != truth[:, None])).sum(axis=1)
    return float(by_row.sum() if sample_weight is None else by_row @ np.asarray(sample_weight))


def _by_level(levels: ArrayLike, y_pred: ArrayLike, name: str) -> tuple[np.ndarray, np.ndarray]:
    values = np.atleast_1d(np.asarray(levels, dtype=float))
    if not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"{name} must lie between 0 and 1, got {values.tolist()}.")
    columns = np.asarray(y_pred)
    if columns.ndim == 1:
        columns = columns[:, None]
    if columns.shape[1:] != values.shape:
        raise ValueError(
            f"y_pred has shape {np.shape(y_pred)}, but needs one column for each of the "
            f"{len(values)} {name}."
        )
    return values, columns
