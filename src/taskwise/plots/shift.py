"""One column of new rows, beside its distribution in fit."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..estimator import Estimator, model_of
from ..inspection.checks import require_profile
from ..inspection.unfamiliar import spell_values
from ..tables.inputs import find_column
from ..tables.profile import LEVELS, ColumnProfile
from ._base import Display, require_model
from ._style import BLUE, ROW, RULE, in_per_cent, label_axes, label_rows, legend_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LEVELS = 8


@dataclass(eq=False, repr=False)
class ShiftDisplay(Display):
    """The share of the new rows and of the training rows in each range or category of a column.

    Parameters
    ----------
    shares : DataFrame
        With the columns ``training`` and ``new``, and a label for each line as its index.
    """

    shares: pd.DataFrame

    @classmethod
    def from_estimator(
        cls, model: Estimator, X: Any, column: Any, *, ax: "Axes | None" = None
    ) -> Self:
        """Draw a ``column`` of the new rows ``X``, such as one that ``check`` names."""
        require_model(model, Estimator, "a taskwise model")
        frame = model_of(model).schema.read(X)
        label = find_column(frame, column, "column")
        for profile in require_profile(model).columns:
            if profile.column == label:
                return cls(find_shares(profile, frame)).plot(ax)
        raise ValueError(f"{label!r} is not one of the model's features.")

    def height(self, width: float) -> float:
        return 1.1 + 1.3 * ROW * len(self.shares)

    def _draw(self, ax: "Axes") -> None:
        label_rows(ax, self.shares.index)
        rows = np.arange(len(self.shares))
        before = ax.barh(rows - 0.19, self.shares["training"], 0.36, color=RULE)
        after = ax.barh(rows + 0.19, self.shares["new"], 0.36, color=BLUE)
        in_per_cent(ax.xaxis)
        label_axes(ax, "share of the rows")
        legend_below(ax, [(before, "in fit"), (after, "new")])


def find_shares(column: ColumnProfile, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table of a `ShiftDisplay`, without the lines that are empty on both sides."""
    values = column.read(frame)
    known = values[~np.isnan(values)]
    labels, before, counts = (_ranges if column.levels is None else _categories)(column, known)
    shares = pd.DataFrame(
        {
            "training": np.append(before * (1 - column.missing), column.missing),
            "new": np.append(counts, len(values) - len(known)) / len(values),
        },
        [*labels, "(missing)"],
    )
    return shares[shares.gt(1e-9).any(axis=1)]


def _ranges(column: ColumnProfile, values: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Cut the training range at about its fifths, with one more bin on either side of it."""
    if not len(column.points):
        return ["any value"], np.zeros(1), np.array([len(values)])
    at = np.searchsorted(LEVELS, [0.2, 0.4, 0.6, 0.8])
    cuts, first = np.unique(column.points[at], return_index=True)
    inside = cuts < column.high
    ends = np.r_[column.low, cuts[inside], column.high]
    words = spell_values(column, ends)
    labels = [low if low == high else f"{low} to {high}" for low, high in pairwise(words)]
    bins = np.searchsorted(ends[1:], values) + (values >= column.low)
    before = np.diff(np.r_[0, 0, column.shares[at[first[inside]]], 1, 1])
    return (
        [f"below {words[0]}", *labels, f"above {words[-1]}"],
        before,
        np.bincount(bins, minlength=len(before)),
    )


def _categories(
    column: ColumnProfile, codes: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    counts = np.bincount(codes.astype(int) + 1, minlength=len(column.shares) + 1)
    order = np.argsort(-np.maximum(column.shares, counts[1:] / max(len(codes), 1)), kind="stable")
    shown, rest = order[:_MOST_LEVELS], order[_MOST_LEVELS:]
    return (
        [*spell_values(column, shown), "(others)", "(not seen in fit)"],
        np.r_[column.shares[shown], column.shares[rest].sum(), 0],
        np.r_[counts[1:][shown], counts[1:][rest].sum(), counts[0]],
    )
