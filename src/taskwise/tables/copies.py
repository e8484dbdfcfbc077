"""Telling repeated rows from rows that are equal by chance.

A row whose copy is among the training rows is not held out, so folds must keep copies together.
But where features and target take few values, equal rows are separate observations. Keeping those
together would hold out every "yes" of a cell and train on its "no"s.

A cell is the set of rows with the same features.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .levels import factorize

# With fewer distinct rows than this, folds of whole cells would measure only extrapolation.
FEWEST_DISTINCT = 20


class Ties(NamedTuple):
    """Counts of rows and of ordered pairs of them.

    They add up over shards that each hold whole cells: ``Ties(*sum(map(np.array, ties)))``.
    """

    n_distinct: float  # rows, when equal ones count once
    n_single: float  # rows that have no equal
    same_row: float  # pairs with the same features and the same target
    same_cell: float  # pairs with the same features
    same_target: float  # pairs from different cells with the same target
    other_cell: float  # pairs from different cells

    @property
    def are_copies(self) -> bool:
        """Whether rows of one cell share their target far more often than other rows do."""
        if not self.same_row or (self.same_target > 0 and self.n_distinct < FEWEST_DISTINCT):
            return False
        chance = self.same_target / max(self.other_cell, 1e-300)
        return self.same_row / self.same_cell > min(5 * chance, 0.9 + 0.1 * chance)

    @property
    def are_common(self) -> bool:
        """Whether equal rows are the rule, and not a few repeated entries."""
        return self.same_row > self.same_cell / 2 or self.n_single == 0


def count_ties(cell: np.ndarray, y: np.ndarray, frequencies: np.ndarray | None = None) -> Ties:
    """``cell`` numbers the distinct rows of features from 0."""
    outcome = pd.factorize(y)[0]
    counts = np.bincount(_refine(cell, outcome), frequencies)
    same_row, same_cell = _pairs(counts), _pairs(np.bincount(cell, frequencies))
    return Ties(
        len(counts),
        float(np.sum(counts < 1.5)),
        same_row if counts.max() > 1.5 else 0.0,
        same_cell,
        _pairs(np.bincount(outcome, frequencies)) - same_row,
        _pairs(counts.sum(keepdims=True)) - same_cell,
    )


def find_copies(frame: pd.DataFrame, y: np.ndarray) -> np.ndarray | None:
    """Number the rows from 0, in order, giving a copy its original's number; None without any."""
    n_rows, outcome = len(y), pd.factorize(y)[0]
    if outcome.max() + 1 == n_rows:
        return None
    cell = np.zeros(n_rows, dtype=np.intp)
    for _, column in frame.items():
        cell = _refine(cell, factorize(column)[0] + 1)
        if cell.max() + 1 == n_rows:
            return None
    ties = count_ties(cell, outcome)
    can_split = ties.n_distinct >= FEWEST_DISTINCT
    return _refine(cell, outcome) if can_split and ties.are_copies else None


def originals(units: np.ndarray) -> np.ndarray:
    """The position of the first row with each number."""
    return np.unique(units, return_index=True)[1]


def _refine(codes: np.ndarray, by: np.ndarray) -> np.ndarray:
    return pd.factorize(codes * (by.max() + 1) + by)[0]


def _pairs(sizes: np.ndarray) -> float:
    return float(sizes @ (sizes - 1.0))
