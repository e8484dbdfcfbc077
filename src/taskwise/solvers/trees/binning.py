"""Columns of numbers and category codes as bytes, which is all that a tree looks at."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MOST_BINS = 254  # bin 0 holds the gaps, and the kernel needs one spare value
_SAMPLE_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Bins:
    """For each column, the cuts between its bins or the codes of its commonest categories.

    Bin 0 is for missing values, and for categories that are too rare or were never seen.
    """

    points: tuple[np.ndarray, ...]  # each sorted
    is_category: np.ndarray

    @classmethod
    def learn(cls, values: np.ndarray, weights: np.ndarray, is_category: np.ndarray) -> Self:
        """Learn from ``values`` of shape (n_rows, n_columns), which hold NaN for gaps."""
        step = 1 + len(values) // _SAMPLE_ROWS
        most = int(np.clip(2 * np.sqrt(len(values)), 32, _MOST_BINS))
        points = []
        for column, category in zip(values[::step].T, is_category, strict=True):
            known = ~np.isnan(column)
            distinct, place = np.unique(column[known], return_inverse=True)
            mass = np.bincount(place, weights[::step][known])
            if category:
                points.append(np.sort(distinct[np.argsort(-mass, kind="stable")[:_MOST_BINS]]))
            else:
                points.append(_cuts(distinct, mass, most))
        return cls(tuple(points), np.asarray(is_category, dtype=bool))

    @property
    def sizes(self) -> np.ndarray:
        """How many bins each column has, with that of the gaps."""
        return np.array([len(each) for each in self.points], dtype=np.int64) + 2 - self.is_category

    def joined(self, other: Self) -> Self:
        """For these columns, followed by the ``other``'s."""
        return type(self)(self.points + other.points, np.r_[self.is_category, other.is_category])

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return each value's bin, with shape (n_columns, n_rows)."""
        binned = np.zeros(values.shape[::-1], dtype=np.uint8)
        for index, (column, points) in enumerate(zip(values.T, self.points, strict=True)):
            place = np.searchsorted(points, column)
            if self.is_category[index]:
                known = np.append(points, np.nan)[place] == column
            else:
                known = ~np.isnan(column)
            binned[index] = np.where(known, place + 1, 0)
        return binned


def _cuts(distinct: np.ndarray, mass: np.ndarray, most: int) -> np.ndarray:
    """Return cuts midway between values, for at most ``most`` bins."""
    below = np.arange(max(len(distinct) - 1, 0))
    if len(distinct) > most:
        # Bins of equal mass would lump a long tail together, so a part of the mass is spread
        # evenly over the range. A value that holds many rows still needs only one bin.
        capped = np.minimum(mass, mass.sum() / most)
        share = np.cumsum(capped) / capped.sum()
        along = 0.8 * share + 0.2 * (distinct - distinct[0]) / (distinct[-1] - distinct[0])
        below = np.searchsorted(along, np.arange(1, most) / most)
        below = np.unique(np.minimum(below, len(distinct) - 2))
    # Not exactly midway: a new value on a regular grid would fall on the cut, and rounding would
    # decide its side.
    return distinct[below] + 0.5001 * (distinct[below + 1] - distinct[below])
