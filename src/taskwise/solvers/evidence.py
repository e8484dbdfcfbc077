"""The prior variances that maximise the marginal likelihood, or evidence, of a linear model."""

import numpy as np


def mackay_update(
    squares: np.ndarray,
    dof: np.ndarray,
    floor: np.ndarray | float,
    ceiling: np.ndarray | float = np.inf,
) -> np.ndarray:
    """Return each block's prior variance after one of MacKay's fixed-point steps.

    ``squares`` is the sum of a block's squared coefficients, and ``dof`` its effective degrees of
    freedom, Σ (1 − posterior variance / prior variance). Adding k·v to the first and k to the
    second puts a prior of k degrees of freedom at the variance v.

    The step multiplies the old variance, so one that reached zero could never return: ``floor``
    must be positive. A thousandth of 1 / (the block's information) changes no fit.
    """
    return np.minimum(np.maximum(squares / np.maximum(dof, 1e-9), floor), ceiling)
