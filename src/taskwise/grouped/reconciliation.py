"""The groups' effects of the fit that predicts, beside the shared part of the fit for inference.

Where the first has shrunk or dropped a term that is nearly constant within groups, their effects
hold it. The second has that term in full, so their sum would count it twice.
"""

import numpy as np
import pandas as pd

from .model import GroupedModel

_MAX_STEPS, _TOL = 20, 1e-4


def effect_shifts(
    model: GroupedModel, frame: pd.DataFrame, x: np.ndarray, shared: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """What each row's effects would change by, if they were fitted beside this ``shared`` part.

    An effect that is known exactly moves until its level has the same total as predicted, and any
    other by the share of its prior variance that its rows have removed.
    """
    levels = model.reader.levels(frame)
    predicted = model.predict(frame)

    def matched(shift: np.ndarray, groupings: np.ndarray) -> np.ndarray:
        """Newton's method, for one grouping's levels at a time."""
        for codes in groupings:
            for _ in range(_MAX_STEPS):
                mean, derivative = model.expected(frame, x, levels, shared + shift)
                gap, slope = (
                    np.bincount(codes, weights * a) for a in (predicted - mean, derivative)
                )
                step = np.clip(gap, -slope, slope) / np.maximum(slope, 1e-300)
                shift = shift + step[codes]
                if np.abs(step).max() < _TOL:
                    break
        return shift

    posterior, prior = (
        model.predictor(x, codes, variances=1).effect_variance
        for codes in (levels, np.full_like(levels, -1))
    )
    reliability = np.clip(1 - posterior / np.maximum(prior, 1e-300), 0.0, 1.0) * (prior > 0)
    shift = reliability * matched(np.zeros(len(x)), levels.T)
    return matched(shift, np.zeros((1, len(x)), dtype=int))  # as an intercept would
