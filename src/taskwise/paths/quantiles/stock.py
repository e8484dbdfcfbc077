"""The amount with the least expected cost, when too few and too many each have a price."""

import numpy as np

from ...metrics.alignment import require_aligned
from ...metrics.money import read_amounts


def critical_levels(X: object, n_rows: int, under: object, over: object) -> np.ndarray:
    """Return each row's under / (under + over): its best amount is the quantile at that level."""
    if under is None or over is None:
        raise ValueError("Give both under and over: what a unit too few and a unit too many cost.")
    require_aligned(X, under=under, over=over)
    shortage, surplus = read_amounts("under", under, n_rows), read_amounts("over", over, n_rows)
    total = np.broadcast_to(shortage + surplus, n_rows)
    # Where neither costs anything, every amount is as good as the median.
    return np.divide(shortage, total, out=np.full(n_rows, 0.5), where=total > 0)


def is_whole(y: np.ndarray) -> bool:
    """Whether the targets are whole numbers, to within the rounding of a logarithm."""
    return bool(np.allclose(y, np.round(y), rtol=1e-13, atol=1e-9))


def whole_amounts(quantiles: np.ndarray) -> np.ndarray:
    """A fitted distribution spreads the rows at k from k − ½ to k + ½, so the nearest is best."""
    return np.round(quantiles) + 0.0
