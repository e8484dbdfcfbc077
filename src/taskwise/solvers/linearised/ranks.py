"""Comparing the size of each level's residuals with the other levels', by rank."""

import numpy as np
from scipy.special import ndtri, stdtr

# Sizes are ranked in bins 0.3% wide, whose counts can be summed over shards. The first bin makes
# ties of residuals that are only floating-point error.
_SMALLEST, _BIN_WIDTH, N_BINS = 1e-9, 0.003, 12_000


def size_bins(residuals: np.ndarray) -> np.ndarray:
    size = np.log(np.maximum(np.abs(residuals) / _SMALLEST, 1.0)) / _BIN_WIDTH
    return np.minimum(size, N_BINS - 1).astype(np.int16)


def normal_scores(mass: np.ndarray) -> np.ndarray:
    """Of each bin's middle rank, given the mass in each."""
    return ndtri((np.cumsum(mass) - mass / 2 + 0.5) / (mass.sum() + 1))


def compare_noise(rank_scores: np.ndarray, dof: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Compare each task's residual sizes with the others' by rank, which heavy tails cannot sway.

    Real tasks all differ somewhat in noise, so the comparison allows for the spread among them.
    """
    tested = dof > 0
    peers = reference & tested
    if peers.sum() < 2:
        return np.ones(len(dof))
    mean = rank_scores / np.where(tested, dof, 1.0)

    # DerSimonian and Laird's estimate of the variance between tasks.
    weight = dof[peers]
    excess = weight @ (mean[peers] - np.average(mean[peers], weights=weight)) ** 2 - len(weight) + 1
    between = max(excess, 0.0) / (weight.sum() - weight @ weight / weight.sum())
    precision = dof / (1 + between * dof)
    center = np.average(mean[peers], weights=precision[peers])
    share = precision / precision[peers].sum()
    statistic = (mean - center) * np.sqrt(precision / np.where(peers, 1 - share, 1 + share))
    return 2 * stdtr(peers.sum() - 1, -np.abs(statistic))
