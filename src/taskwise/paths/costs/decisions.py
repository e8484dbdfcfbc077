"""Which rows to flag, from their probabilities, the costs of the two errors and a budget."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def flag_rows(
    probability: np.ndarray,
    false_positive: np.ndarray | float,
    false_negative: np.ndarray | float,
    budget: Any = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Mark the rows where a flag is expected to save money; within a ``budget``, those saving most.

    Of rows with equal savings the earlier come first. A row uses up its weight of the budget.
    """
    total = np.add(false_positive, false_negative)
    # As a threshold, so that amounts decide exactly as the cost that is their ratio does.
    threshold = np.divide(false_positive, total, out=np.ones_like(total, float), where=total > 0)
    flagged = probability > threshold
    if budget is None:
        return flagged
    weights = np.ones(len(flagged)) if weights is None else weights
    order = np.argsort((threshold - probability) * total, kind="stable")
    flagged[order[np.cumsum(weights[order]) > rows_allowed(budget, weights.sum())]] = False
    return flagged


def rows_allowed(budget: Any, n_rows: float) -> int:
    """Read a share of the rows, from 0 to 1.0, or a count of them."""
    if isinstance(budget, Real) and not isinstance(budget, bool) and 0 <= float(budget) < math.inf:
        size = float(budget)
        if size <= 1 and not isinstance(budget, Integral):
            return math.floor(size * n_rows * (1 + 1e-12))  # 0.29 × 100 is 28.999999999999996
        if size.is_integer():
            return int(size)
    raise ValueError(
        f"budget must be a share of the rows, such as 0.05, or a count of them, not {budget!r}."
    )
