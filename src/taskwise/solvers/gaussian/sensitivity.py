"""How the information on θ would change, were the fitted variances off by their own errors."""

from functools import partial

import numpy as np

from .evidence import variance_gradient
from .problem import Compressed, pooled_square
from .system import Fit


def information_slopes(fit: Fit, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope of the information on θ[kept] in each block's variance and last in the noise,
    and Fisher's information on those variances."""
    blocks, variances = fit.problem.features.task_blocks, fit.variances
    work = partial(_products, blocks, len(variances.random), kept, fit.random_covariance)
    by_block, whole = fit.problem.compressed.sum(work, fit.system.solved)
    # Scaling every variance at once divides the information, which gives the noise's term.
    noise = (fit.system.information[np.ix_(kept, kept)] - whole) / variances.noise
    return -np.concatenate([by_block, noise[None]]), variance_gradient(fit).information


def _products(
    blocks: np.ndarray,
    n_blocks: int,
    kept: np.ndarray,
    covariance: np.ndarray,
    compressed: list[Compressed],
    solved: list[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """With A = Zᵀ V⁻¹ Φ for a task, the sums of Aᵀ A over each block's rows, and of Aᵀ G A."""
    by_block = np.zeros((n_blocks, len(kept), len(kept)))
    whole = np.zeros_like(by_block[0])
    for batch, each in zip(compressed, solved, strict=True):
        overlap = each.mT @ batch.data[:, :, kept]
        whole += np.tensordot(overlap, covariance @ overlap, ([0, 1], [0, 1]))
        for block in np.unique(blocks):
            by_block[block] += pooled_square(overlap[:, blocks == block])
    return by_block, whole
