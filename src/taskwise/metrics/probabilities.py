"""How good predicted probabilities are: whether they come true, and how well they rank."""

import numpy as np
import pandas as pd

_Z = 1.6448536269514722  # for intervals of 90%
_SHARES = np.linspace(0, 1, 101)


def calibration_table(
    positive: np.ndarray, probability: np.ndarray, weights: np.ndarray, n_bins: int = 10
) -> pd.DataFrame:
    """Bin the rows by probability: ``predicted``, ``observed``, its ``lower`` and ``upper``, ``n``.

    Bins of equal size would nearly all fall on the many rows that are plainly negative, so a row
    counts by the standard deviation of its outcome. The limits are Wilson's, at 90%.
    """
    values, mass, events = _by_value(positive, probability, weights)
    rarer = min(events.sum(), mass.sum() - events.sum())
    n_bins = int(np.clip(rarer // 5, min(3, n_bins), n_bins))
    room = mass * np.sqrt(values * (1 - values) + 1e-4)
    bins = (n_bins * (np.cumsum(room) - room / 2) / room.sum()).astype(int)
    bins = np.unique(bins, return_inverse=True)[1]
    n = np.bincount(bins, mass)
    observed = np.bincount(bins, events) / n
    center = (n * observed + _Z**2 / 2) / (n + _Z**2)
    half = _Z * np.sqrt(np.maximum(n * observed * (1 - observed), 0) + _Z**2 / 4) / (n + _Z**2)
    return pd.DataFrame(
        {
            "predicted": np.bincount(bins, mass * values) / n,
            "observed": observed,
            "lower": np.clip(center - half, 0, observed),
            "upper": np.clip(center + half, observed, 1),
            "n": n,
        }
    )


def gains(positive: np.ndarray, probability: np.ndarray, weights: np.ndarray) -> pd.Series:
    """Return the share of the positive rows among the most probable 0%, 1%, ... of all rows.

    Rows of equal probability are taken in random order, on average.
    """
    _, mass, events = _by_value(positive, -probability, weights)
    if not events.any():
        raise ValueError("None of these rows is positive, so there is nothing to catch.")
    flagged, caught = (np.append(0, np.cumsum(each)) / each.sum() for each in (mass, events))
    return pd.Series(
        np.interp(_SHARES, flagged, caught), pd.Index(_SHARES.round(2), name="flagged")
    )


def _by_value(
    positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct scores in order, each with its weight of rows and of positive rows."""
    kept = weights > 0
    values, place = np.unique(scores[kept], return_inverse=True)
    return values, np.bincount(place, weights[kept]), np.bincount(place, (weights * positive)[kept])
