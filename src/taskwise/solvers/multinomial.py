"""Multinomial logistic regression, with a ridge penalty for each block of features, fold by fold.

The whole Hessian has (classes × features)² entries. So L-BFGS does the steps, in coordinates that
whiten each class's own block of it, and those blocks give the degrees of freedom.
"""

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize

from .losses import Loss
from .ridge import pooled_penalties
from .threads import map_threads

_LOSS = Loss("multinomial")
_UPDATES = 6
_NEGLIGIBLE = 1e-3  # of a class's mean curvature: rows below it are left out of its block


def fit_multinomial(
    design: np.ndarray,
    blocks: np.ndarray,
    families: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
) -> np.ndarray:
    """As ``fit_ridge``, for a ``target`` of indicators with shape (n_classes, n_rows).

    The result has shape (n_folds, n_classes, n_features). All classes share the penalties.
    """
    coefficients = np.zeros((len(target), design.shape[1]))
    coefficients[:, 0] = _LOSS.constant(target, weights)
    information = np.bincount(blocks, weights @ design**2, len(families)) + 1e-8 * weights.sum()
    # At first each family of blocks is expected to move the score by about 1.
    by_block = np.bincount(families)[families] * information / weights.sum()
    information /= len(target)

    for update in range(_UPDATES + 1):
        penalty = np.append(1e-3, by_block[blocks[1:]])
        roots = _inverse_roots(design, target, weights, penalty, coefficients)
        if update == _UPDATES:
            break
        coefficients = _minimize(design, target, weights, penalty, roots, coefficients, 0.05)
        # Adding one function to every class's score changes nothing, so one class is not free.
        determined = 1 - penalty * np.sum(roots**2, axis=1)
        determined = np.maximum(determined, 0).mean(axis=0) * (len(target) - 1)
        dof = np.bincount(blocks[1:], determined[1:], len(families))
        squares = np.bincount(blocks[1:], np.sum(coefficients[:, 1:] ** 2, axis=0), len(families))
        by_block = pooled_penalties(squares, dof, families, information)

    def without(fold: int) -> np.ndarray:
        others = weights * (folds != fold)
        return _minimize(design, target, others, penalty, roots, coefficients, 0.01)

    return np.array(map_threads(without, range(folds.max() + 1)))


def _inverse_roots(
    design: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    penalty: np.ndarray,
    coefficients: np.ndarray,
) -> np.ndarray:
    """Return L⁻¹ for each class, where LLᵀ is its block of the Hessian."""

    def of_class(curvature: np.ndarray) -> np.ndarray:
        rows = curvature > _NEGLIGIBLE * curvature.mean()
        scaled = design[rows] * np.sqrt(curvature[rows])[:, None]
        return dtrtri(cholesky(scaled.T @ scaled + np.diag(penalty), lower=True), lower=True)[0]

    curvatures = weights * _LOSS.derivatives(target, coefficients @ design.T)[1]
    return np.array(map_threads(of_class, list(curvatures)))


def _minimize(
    design: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    penalty: np.ndarray,
    roots: np.ndarray,
    start: np.ndarray,
    tol: float,
) -> np.ndarray:
    """``tol`` bounds the whitened gradient, which is about the error in posterior deviations."""

    def moved(step: np.ndarray) -> np.ndarray:
        return start + (step.reshape(len(start), 1, -1) @ roots)[:, 0]

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = moved(step)
        scores = coefficients @ design.T
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        total = odds.sum(axis=0)
        value = weights @ (np.log(total) - np.einsum("kn,kn->n", target, scores))
        gradient = (weights * (odds / total - target)) @ design + penalty * coefficients
        return value + np.sum(penalty * coefficients**2) / 2, (roots @ gradient[..., None]).ravel()

    options = {"gtol": tol, "ftol": 0.0, "maxiter": 200}
    found = minimize(objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    return moved(found.x)
