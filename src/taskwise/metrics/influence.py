"""Miller and Zhang's names for explained variance on the training rows."""

from numpy.typing import ArrayLike

from .scores import explained_variance


def total_explained_variance(
    y_true: ArrayLike, y_fitted: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return TEV (Eq. 19), as a fraction: the EV of a model on the rows it was fitted to."""
    return explained_variance(y_true, y_fitted, sample_weight=sample_weight)


def deleted_explained_variance(
    y_true: ArrayLike, y_deleted: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return DEV (Eq. 9), as a fraction.

    ``y_deleted`` holds the predictions for all training rows, the deleted task's included, of a
    model fitted without one task. ``task_influence`` gives DEV for every task as ``ev_without``.
    """
    return explained_variance(y_true, y_deleted, sample_weight=sample_weight)
