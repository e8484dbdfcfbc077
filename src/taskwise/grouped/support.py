"""What the values of a target that is fitted as an amount say of its range."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..tables.data import Data, RowSource
from ..tables.tallies import Spread

UNBOUNDED = (-np.inf, np.inf)
_FEWEST_ROWS = 30
_MOST_GRADES = 11  # as from 0 to 10
_SCALE = (-5, 10)  # within which the usual scales of ratings lie
_NEAR_ZERO = 5.0  # standard deviations, within which it is news that no value is negative
_PILE_ROWS, _PILE_SHARE = 5, 0.002  # at an end of the range, to make it a floor or a cap
# Rounding ties rows at an end too. A pile has twice the rows of each of so many next values.
_NEXT_VALUES = 10
_NEARLY_FULL = 0.95  # of a share, or of a percentage


class End(NamedTuple):
    """The lowest distinct values, in order."""

    values: np.ndarray
    counts: np.ndarray  # of rows

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray | None = None) -> Self:
        distinct, inverse = np.unique(values, return_inverse=True)
        return cls(distinct[: 1 + _NEXT_VALUES], np.bincount(inverse, counts)[: 1 + _NEXT_VALUES])

    @classmethod
    def merge(cls, parts: Sequence["End"]) -> Self:
        return cls.of(*map(np.concatenate, zip(*parts, strict=True)))

    def is_bound(self, pile: float, *, is_scale: bool) -> bool:
        """Whether rows pile up there, or are tied at the whole number that ends a scale."""
        stands_out = self.counts[0] >= 2 * self.counts[1:].max()
        return self.counts[0] >= pile and (stands_out or (is_scale and self.values[0] % 1 == 0))


class Support(NamedTuple):
    n_rows: int
    spread: Spread
    lowest: End
    highest: End  # of minus the target

    @classmethod
    def of(cls, source: RowSource) -> Self:
        lengths, spreads, *ends = zip(*source.collect(_survey), strict=True)
        return cls(sum(lengths), Spread.merge(spreads), *map(End.merge, ends))

    def bounds(self, copies: float) -> tuple[float, float]:
        """Those that the target plainly has. So many ``copies`` of a row are one observation."""
        low, high = float(self.lowest.values[0]), -float(self.highest.values[0])
        mass, mean, sd = self.spread
        copies = max(copies * self.n_rows / mass, 1.0)
        if self.n_rows < _FEWEST_ROWS * copies or low == high:
            return UNBOUNDED
        pile = max(_PILE_ROWS * copies, _PILE_SHARE * self.n_rows)
        is_scale = _SCALE[0] <= low and high <= _SCALE[1]
        floor, cap = UNBOUNDED
        if self.lowest.is_bound(pile, is_scale=is_scale or low == 0):
            floor = low
        elif low >= 0 and mean < _NEAR_ZERO * sd:
            floor = 0.0
        # An amount that grows may happen to end just under 100, but then in few rows.
        n_nearly_full = self.highest.counts @ (-self.highest.values >= 100 * _NEARLY_FULL)
        if self.highest.is_bound(pile, is_scale=is_scale):
            cap = high
        elif low >= 0 and _NEARLY_FULL <= high <= 1:
            cap = 1.0
        elif low >= 0 and high <= 100 and n_nearly_full >= _PILE_ROWS * copies:
            cap = 100.0
        return floor, cap


def find_grades(source: RowSource) -> list[int]:
    """The target's values if they look like those of a rating, such as 1 to 5; else none."""
    lengths, found = zip(*source.collect(_whole_values), strict=True)
    if sum(lengths) < _FEWEST_ROWS or any(each is None for each in found):
        return []
    values = np.unique(np.concatenate(found)).astype(int).tolist()
    is_scale = len(values) >= 3 and values[-1] - values[0] < min(_MOST_GRADES, len(values) + 2)
    return values if is_scale and _SCALE[0] <= values[0] and values[-1] <= _SCALE[1] else []


def _survey(data: Data) -> tuple[int, Spread, End, End]:
    return len(data), Spread.of(data.y, data.weights), End.of(data.y), End.of(-data.y)


def _whole_values(data: Data) -> tuple[int, np.ndarray | None]:
    for values in (data.y[:100], data.y):  # the first few rule out most targets
        if (values % 1).any() or np.abs(values).max() > _MOST_GRADES:
            return len(data), None
    return len(data), np.unique(data.y)
