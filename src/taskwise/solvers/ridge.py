"""A ridge model under a smooth loss, with a penalty for each block of features, fold by fold."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.lapack import dpotri

from .evidence import mackay_update
from .losses import Loss

_UPDATES = 6
_POOLING = 2.0  # in degrees of freedom: how far a block's penalty is drawn to that of its family


def fit_ridge(
    design: np.ndarray,
    blocks: np.ndarray,
    families: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    loss: Loss,
) -> np.ndarray:
    """Return for each fold the coefficients fitted without it, with shape (n_folds, n_features).

    The first feature is the constant 1, which is not penalised. ``blocks`` numbers the block of
    each feature, and ``families`` the family of each block. The penalties maximise the evidence
    of all rows, by MacKay's updates. Pooling them within a family keeps a block from being
    switched on by chance, which would make the fit optimistic out of fold.
    """
    masks = [folds == fold for fold in range(folds.max() + 1)]
    coefficients = np.zeros(design.shape[1])
    coefficients[0] = loss.constant(target, weights)
    residuals, hessian = loss.derivatives(target, design @ coefficients)
    parts = _grams(design, weights * hessian, masks)
    information = np.bincount(blocks, np.diag(sum(parts)), len(families)) + 1e-8 * weights.sum()
    # At first each family of blocks is expected to move the score by about 1.
    by_block = np.bincount(families)[families] * information / (weights @ hessian)

    for update in range(_UPDATES):
        if update and (loss.kind == "logistic" or (loss.kind, update) == ("huber", 2)):
            parts = _grams(design, weights * hessian, masks)
        gram = sum(parts)
        penalty = np.append(1e-9, by_block[blocks[1:]])
        factor = cho_factor(gram + np.diag(penalty), lower=True, check_finite=False)
        coefficients = _newton_steps(
            design, target, weights, loss, penalty, factor, coefficients, 2
        )
        residuals, hessian = loss.derivatives(target, design @ coefficients)
        if update == _UPDATES - 1:
            break
        determined = 1 - penalty * np.diag(dpotri(factor[0], lower=True)[0])
        noise = 1.0
        if loss.kind != "logistic":
            noise = weights @ residuals**2 / max(weights @ hessian - determined.sum(), 1.0) + 1e-12
        dof = np.bincount(blocks[1:], np.maximum(determined[1:], 0), len(families))
        squares = np.bincount(blocks[1:], coefficients[1:] ** 2, len(families)) / noise
        by_block = pooled_penalties(squares, dof, families, information)

    fitted = []
    for mask, part in zip(masks, parts, strict=True):
        factor = cho_factor(gram - part + np.diag(penalty), lower=True, check_finite=False)
        fitted.append(
            _newton_steps(design, target, weights * ~mask, loss, penalty, factor, coefficients, 12)
        )
    return np.array(fitted)


def pooled_penalties(
    squares: np.ndarray, dof: np.ndarray, families: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """Return each block's penalty after MacKay's update, drawn towards that of its family."""
    pooled = (np.bincount(families, squares) / (np.bincount(families, dof) + 1e-12))[families]
    limits = 1e-4 / information, 1e8 / information
    return 1 / mackay_update(squares + _POOLING * pooled, dof + _POOLING, *limits)


def _grams(design: np.ndarray, weights: np.ndarray, masks: list[np.ndarray]) -> list[np.ndarray]:
    scaled = (design[mask] * np.sqrt(weights[mask])[:, None] for mask in masks)
    return [rows.T @ rows for rows in scaled]


def _newton_steps(
    design: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    loss: Loss,
    penalty: np.ndarray,
    factor: tuple[np.ndarray, bool],
    coefficients: np.ndarray,
    n_steps: int,
) -> np.ndarray:
    """Take Newton steps with one factored Hessian, each halved until the objective falls."""

    def objective(coefficients: np.ndarray, scores: np.ndarray) -> float:
        return weights @ loss.values(target, scores) + penalty @ coefficients**2 / 2

    scores = design @ coefficients
    value = objective(coefficients, scores)
    for _ in range(n_steps):
        gradient = (weights * loss.derivatives(target, scores)[0]) @ design + penalty * coefficients
        step = cho_solve(factor, gradient, check_finite=False)
        if step @ gradient <= 0.01 * value / weights.sum():  # a hundredth of one row's loss
            break
        move = design @ step
        for length in 0.5 ** np.arange(12):
            tried = coefficients - length * step, scores - length * move
            if (lower := objective(*tried)) < value:
                (coefficients, scores), value = tried, lower
                break
        else:
            break
    return coefficients
