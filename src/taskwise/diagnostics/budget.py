"""Which levels a diagnostic covers, where all of them would take far longer than the fit.

That is so if groupings cross, since leaving out one level then moves many others. The sizes alone
decide, so the same rows always give the same result.
"""

import numpy as np

from ..grouped.model import GroupedModel
from ..solvers.mixed.layout import find_chain
from ..tables.data import Data

_AFFORDABLE = 20_000_000  # rows times crossed levels
_ROWS, _FEWEST_LEVELS = 2_000, 20  # of the levels that are left out
_TESTED_ROWS = 4_000


def is_costly(levels: np.ndarray) -> bool:
    """``levels`` has each row's code in each grouping."""
    chain = find_chain(np.ascontiguousarray(levels.T))
    return len(levels) * np.delete(levels.max(axis=0) + 1, chain).sum() > _AFFORDABLE


def most_influential(model: GroupedModel, g: int, sizes: np.ndarray) -> np.ndarray | None:
    """Mark the levels whose effects are the largest for their errors; ``None`` if that is all.

    ``sizes`` are the levels' rows. A fitted effect has the prior's variance less the posterior's.
    """
    posterior = model.effects.groupings[g]
    variances = posterior.random_covariance.diagonal(axis1=1, axis2=2)
    spread = np.maximum(variances[-1] - variances[:-1], 1e-3 * variances[-1] + 1e-300)
    order = np.argsort(-np.max(posterior.random_mean[:-1] ** 2 / spread, axis=1), kind="stable")
    n_levels = max(int(np.searchsorted(np.cumsum(sizes[order]), _ROWS)), _FEWEST_LEVELS)
    return np.isin(np.arange(len(order)), order[:n_levels]) if n_levels < len(order) else None


def rows_to_test(data: Data, codes: np.ndarray) -> Data:
    """Some evenly spaced levels, whole unless they are long."""
    present = np.unique(codes)
    n_levels = min(max(_TESTED_ROWS * len(present) // len(codes), _FEWEST_LEVELS), len(present))
    chosen = present[np.arange(n_levels) * len(present) // n_levels]
    return data.take(np.isin(codes, chosen)).sample(2 * _TESTED_ROWS)
