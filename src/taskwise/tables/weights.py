"""What row weights mean: how often a row occurs, or how precise it is."""

import numpy as np

from ..warnings import WeightWarning, warn
from .options import check_choice

# In a table of counts some row is rare. Where none is, the weights are more likely a survey's.
_SMALLEST_OF_COUNTS = 20


def weights_as(kind: str, weights: np.ndarray) -> np.ndarray:
    """Frequencies as they are, and precisions scaled to a mean of 1 over the rows that count."""
    check_choice("weight_kind", kind, ("frequency", "precision"))
    if kind == "frequency":
        return weights
    relative = weights / weights.max()
    return relative / relative[relative > 0].mean()


def warn_unless_counts(weights: np.ndarray) -> None:
    """Warn of positive frequencies that look like survey weights or precisions."""
    if not np.allclose(weights, np.round(weights), rtol=1e-9, atol=0):
        sign = "are not whole numbers"
    elif weights.min() >= _SMALLEST_OF_COUNTS:
        sign = f"are all {weights.min():,.0f} or more"
    else:
        return
    warn(
        f"The weights {sign}, but are taken as counts: these {len(weights):,} rows stand for "
        f"{weights.sum():,.6g} observations. For survey weights or precisions, whose scale is "
        "immaterial, use weight_kind='precision' (--weight-kind precision).",
        WeightWarning,
    )
