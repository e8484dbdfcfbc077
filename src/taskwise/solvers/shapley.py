"""Exact Shapley values of products, of which leaves, kernels and interactions are made.

A player j has a factor o_j for the row, and its expected value p_j. A coalition S is worth

    Π_{j in S} o_j Π_{j not in S} p_j,

and then φ_j = (o_j − p_j) ∫₀¹ Π_{i ≠ j} (p_i + t (o_i − p_i)) dt. The integrand is a polynomial,
which Gauss-Legendre quadrature integrates exactly.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

_MOST_NODES = 8  # exact up to 16 players; beyond, the integrand is close to an exponential


def quadrature(n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights on (0, 1) that are exact below the degree ``2 * n_nodes``."""
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    return (nodes + 1) / 2, weights / 2


def product_shapley(factors: np.ndarray, means: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Return shape (n_rows, n_players) for a sum of products, each times its height.

    ``factors`` is (n_players, n_rows, n_products), ``means`` (n_players, 1, n_products), and
    ``heights`` (n_products,) or (n_rows, n_products).
    """
    gains, values = factors - means, np.zeros(factors.shape[:2])
    for node, weight in zip(*quadrature(min((len(gains) + 1) // 2, _MOST_NODES)), strict=True):
        mixed = means + node * gains
        mixed[np.abs(mixed) < 1e-30] = 1e-30  # so that a player's own factor can be divided out
        values += np.einsum("jil,il->ji", gains / mixed, weight * heights * mixed.prod(axis=0))
    return values.T


def gaussian_factors(
    points: np.ndarray, centres: np.ndarray, gamma: float, masks: Sequence[np.ndarray]
) -> np.ndarray:
    """Split exp(−γ ‖point − centre‖²) into a factor for each player, whose mask marks its axes."""
    distances = [cdist(points[:, own], centres[:, own], "sqeuclidean") for own in masks]
    return np.exp(-gamma * np.array(distances))
