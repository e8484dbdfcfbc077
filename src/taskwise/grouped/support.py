"""What the values of a target that is fitted as an amount say of its range."""

from typing import NamedTuple, Self

import numpy as np

from ..tables.data import Data, RowSource
from ..tables.tallies import Spread

UNBOUNDED = (-np.inf, np.inf)
_FEWEST_ROWS = 30
_MOST_GRADES = 11  # as from 0 to 10
_NEAR_ZERO = 5.0  # standard deviations, within which it is news that no value is negative
_PILE_ROWS, _PILE_SHARE = 5, 0.002  # at an end of the range, to make it a floor or a cap
_FULL = (1.0, 100.0)  # of shares and percentages
_NEARLY_FULL = 0.95


class End(NamedTuple):
    value: float
    n_rows: int  # that have it


class Support(NamedTuple):
    n_rows: int
    spread: Spread
    lowest: End
    highest: End

    @classmethod
    def of(cls, source: RowSource) -> Self:
        lengths, spreads, *ends = zip(*source.collect(_survey), strict=True)
        merged = (
            End(value, sum(end.n_rows for end in each if end.value == value))
            for each, value in zip(ends, (min(ends[0]).value, max(ends[1]).value), strict=True)
        )
        return cls(sum(lengths), Spread.merge(spreads), *merged)

    def bounds(self, copies: float) -> tuple[float, float]:
        """Those that the target plainly has. So many ``copies`` of a row are one observation."""
        (low, n_low), (high, n_high), (mass, mean, sd) = self.lowest, self.highest, self.spread
        copies = max(copies * self.n_rows / mass, 1.0)
        if self.n_rows < _FEWEST_ROWS * copies or low == high:
            return UNBOUNDED
        pile = max(_PILE_ROWS * copies, _PILE_SHARE * self.n_rows)
        floor = 0.0 if low >= 0 and mean < _NEAR_ZERO * sd else -np.inf
        cap = next((end for end in _FULL if low >= 0 and _NEARLY_FULL * end <= high <= end), np.inf)
        return low if n_low >= pile else floor, high if n_high >= pile else cap


def find_grades(source: RowSource) -> list[int]:
    """The target's values if they look like those of a rating, such as 1 to 5; else none."""
    lengths, found = zip(*source.collect(_whole_values), strict=True)
    if sum(lengths) < _FEWEST_ROWS or any(each is None for each in found):
        return []
    values = np.unique(np.concatenate(found)).astype(int).tolist()
    is_scale = len(values) >= 3 and values[-1] - values[0] < min(_MOST_GRADES, len(values) + 2)
    return values if is_scale and values[0] >= -5 and values[-1] <= 10 else []


def _survey(data: Data) -> tuple[int, Spread, End, End]:
    low, high = (
        End(float(end), int(np.sum(data.y == end))) for end in (data.y.min(), data.y.max())
    )
    return len(data), Spread.of(data.y, data.weights), low, high


def _whole_values(data: Data) -> tuple[int, np.ndarray | None]:
    for values in (data.y[:100], data.y):  # the first few rule out most targets
        if (values % 1).any() or np.abs(values).max() > _MOST_GRADES:
            return len(data), None
    return len(data), np.unique(data.y)
