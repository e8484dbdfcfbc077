"""Encoded rows as trees see them: one binned column for each of the user's."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..solvers.trees import Bins
from ..tables.encoding import Term


@dataclass(frozen=True, eq=False)
class Columns:
    """Reads the user's columns back from their encoded terms, and bins them for the trees."""

    spans: np.ndarray  # (n_columns, 2): the terms of a column's value, without its flag for gaps
    flags: np.ndarray  # the term of that flag, or -1
    centers: np.ndarray  # of each term
    bins: Bins

    @classmethod
    def learn(cls, terms: Sequence[Term], x: np.ndarray, weights: np.ndarray) -> Self:
        places: dict[tuple[Hashable, object], list[int]] = {}
        flagged = {}
        for index, term in enumerate(terms):
            if term.kind == "missing":
                flagged[term.column] = index
            else:  # a date's trend, its weekday and each of its waves are a column each
                part = index if term.kind == "wave" else term.kind
                places.setdefault((term.column, part), []).append(index)
        # Any columns after the terms each hold the code of a level.
        places |= {(None, at): [at] for at in range(len(terms), x.shape[1])}
        spans = np.array([[at[0], at[-1] + 1] for at in places.values()], int).reshape(-1, 2)
        flags = np.array([flagged.get(column, -1) for column, _ in places], int)
        centers = np.array([term.center for term in terms])
        is_category = (spans[:, 1] - spans[:, 0] > 1) | (spans[:, 0] >= len(terms))
        unbinned = cls(spans, flags, centers, Bins((), is_category))
        return replace(unbinned, bins=Bins.learn(unbinned.values(x), weights, is_category))

    def values(self, x: np.ndarray) -> np.ndarray:
        """Return a number or a category's code for each column, and NaN for a gap."""
        values = np.empty((len(self.spans), len(x))).T
        for column, (start, stop), flag in zip(values.T, self.spans, self.flags, strict=True):
            column[:] = x[:, start]
            if stop - start > 1:
                marks = x[:, start:stop] + self.centers[start:stop]
                column[:] = np.where(marks.max(axis=1) > 1 - 1e-9, marks.argmax(axis=1), np.nan)
            if flag >= 0:
                column[x[:, flag] + self.centers[flag] > 0.5] = np.nan
        return values

    def binned(self, x: np.ndarray) -> np.ndarray:
        return self.bins.transform(self.values(x))
