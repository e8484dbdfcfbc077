"""Correlations among a level's effects, under a prior that shrinks them to independence."""

from functools import partial

import numpy as np

from .expansion import Expansion, mode_after
from .fit import Fit
from .gradient import score_covariances
from .grouping import MAX_CORRELATED
from .table import Table

_WIDTHS = np.linspace(0, 0.8, 33) ** 2  # of the prior: the variances that the evidence picks among


def correlate(fit: Fit, g: int, allowed: np.ndarray) -> tuple[np.ndarray, float]:
    """G for a grouping whose effects are independent in ``fit``, and its gain in log evidence.

    Estimating a full covariance outright overfits. Here its entries among the ``allowed`` effects,
    in units of the diagonal fit, get a Gaussian prior about that fit. The prior's width is itself
    set by the evidence, under a quadratic model.
    """
    covariance = fit.variances.random[g]
    variance = covariance.diagonal() * allowed
    chosen = np.argsort(-variance)[: min(np.count_nonzero(variance), MAX_CORRELATED)]
    if len(chosen) < 2:
        return covariance, 0.0
    scale, size = np.sqrt(variance[chosen]), len(chosen)
    work = partial(_pair_sums, g, chosen, fit.mean - fit.origin, fit.shared.root)
    excess, products = fit.problem.tables.sum(work, fit.expansions)

    # Orthonormal coordinates for symmetric matrices: one for each entry on or above the diagonal.
    j, k = np.triu_indices(size)
    norm = np.where(j == k, 1.0, np.sqrt(2))
    pairs = products.reshape((size,) * 4)
    rows, columns = j[:, None], k[:, None]
    information = (pairs[rows, j, columns, k] + pairs[rows, k, columns, j]) * np.outer(norm, norm)
    sizes, axes = np.linalg.eigh(information / 4)
    slope, known = (norm * excess[j, k] / 2) @ axes, _WIDTHS[:, None] * np.maximum(sizes, 0)
    shrunk = _WIDTHS[:, None] / (1 + known)
    gains = (shrunk @ slope**2 - np.log1p(known).sum(axis=1)) / 2
    if gains.max() <= 0:
        return covariance, 0.0

    relative = np.eye(size)
    relative[j, k] += axes @ (shrunk[gains.argmax()] * slope) / norm
    sizes, axes = np.linalg.eigh(relative, UPLO="U")
    root = scale[:, None] * axes * np.sqrt(np.maximum(sizes, 0.05))
    covariance = covariance.copy()
    covariance[np.ix_(chosen, chosen)] = root @ root.T
    return covariance, float(gains.max())


def _pair_sums(
    g: int,
    chosen: np.ndarray,
    shift: np.ndarray,
    shared_root: np.ndarray,
    table: Table,
    expansion: Expansion,
) -> tuple[np.ndarray, np.ndarray]:
    """While G is diagonal, v is the score of each level's effects in the units of G."""
    score = table.layout.split(mode_after(expansion, shift) + expansion.skew)[g][:, chosen, 0]
    expected = score_covariances(shared_root, table, expansion)[1][g][:, chosen][:, :, chosen]
    flat = expected.reshape(len(score), -1)
    return score.T @ score - expected.sum(axis=0), flat.T @ flat
