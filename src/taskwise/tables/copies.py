"""Telling repeated rows from rows that are equal by chance.

A row whose copy is among the training rows is not held out, so folds must keep copies together.
But where features and target take few values, equal rows are separate observations. Keeping those
together would hold out every "yes" of a cell and train on its "no"s.
"""

import numpy as np
import pandas as pd

from .levels import factorize

# With fewer distinct rows than this, folds of whole cells would measure only extrapolation.
FEWEST_DISTINCT = 20


def find_copies(frame: pd.DataFrame, y: np.ndarray) -> np.ndarray | None:
    """Number the rows from 0, in order, giving a copy its original's number; None without any.

    Equal rows count as copies when rows with the same features share their target far more often
    than any two rows do.
    """
    n_rows, outcome = len(y), pd.factorize(y)[0]
    if outcome.max() + 1 == n_rows:
        return None
    cell = np.zeros(n_rows, dtype=np.intp)
    for _, column in frame.items():
        cell = _refine(cell, factorize(column)[0] + 1)
        if cell.max() + 1 == n_rows:
            return None
    row = _refine(cell, outcome)
    if not FEWEST_DISTINCT <= row.max() + 1 < n_rows:
        return None
    agreement, chance = _pairs(row) / _pairs(cell), _pairs(outcome) / (n_rows * (n_rows - 1))
    return row if ties_exceed_chance(agreement, chance) else None


def ties_exceed_chance(agreement: float, chance: float) -> bool:
    """Given how often two rows share their target: if their features are equal, and if not."""
    return agreement > min(5 * chance, 0.9 + 0.1 * chance)


def originals(units: np.ndarray) -> np.ndarray:
    """The position of the first row with each number."""
    return np.unique(units, return_index=True)[1]


def _refine(codes: np.ndarray, by: np.ndarray) -> np.ndarray:
    return pd.factorize(codes * (by.max() + 1) + by)[0]


def _pairs(codes: np.ndarray) -> float:
    sizes = np.bincount(codes).astype(float)
    return float(sizes @ (sizes - 1))
