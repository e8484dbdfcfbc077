"""What the tasks share: the columns and directions that the learned representation keeps."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from ..paths.core.base import SharingEstimator
from ..tables.options import check_count
from ._base import Display, require_model
from ._style import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    ROW,
    RULE,
    SMALL,
    in_per_cent,
    label_axes,
    label_rows,
    legend_below,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLORS = (BLUE, ORANGE, GREEN)
_REST = "other directions"


@dataclass(eq=False, repr=False)
class RepresentationDisplay(Display):
    """Each column's share of the learned representation, split by its leading directions.

    On a basis that mixes columns, such as ``"rbf"``, the bars are the directions themselves.

    Parameters
    ----------
    shares : DataFrame
        One row a bar, and one column a part of it.
    """

    shares: pd.DataFrame

    @classmethod
    def from_estimator(
        cls, model: SharingEstimator, *, max_columns: int = 15, ax: "Axes | None" = None
    ) -> Self:
        """Draw what any fitted model with a ``representation_`` shares.

        Columns past the largest ``max_columns`` are summed in a last bar.
        """
        return cls(find_shares(model, max_columns)).plot(ax)

    def height(self, width: float) -> float:
        return 1.2 + 1.15 * ROW * len(self.shares) + 0.3 * (width < 5)

    def _draw(self, ax: "Axes") -> None:
        rows, ends, entries = np.arange(len(self.shares)), np.zeros(len(self.shares)), []
        for at, (name, part) in enumerate(self.shares.items()):
            color = _COLORS[at] if at < len(_COLORS) and name != _REST else RULE
            bars = ax.barh(rows, part, 0.68, ends, color=color, linewidth=0)
            entries.append((bars, f"{shorten(name)} ({part.sum():.0%})"))
            ends = ends + part.to_numpy()
        ax.bar_label(bars, [f"{end:.0%}" for end in ends], padding=4, color=INK, fontsize=SMALL)
        ax.set_xlim(0, 1.15 * ends.max() or 1.0)
        in_per_cent(ax.xaxis)
        label_rows(ax, self.shares.index)
        label_axes(ax, "share of the representation")
        legend_below(ax, entries if len(entries) > 1 else [])


def find_shares(model: SharingEstimator, max_columns: int) -> pd.DataFrame:
    """Return the bars, largest first."""
    require_model(model, SharingEstimator, "a model with a learned representation_")
    check_count("max_columns", max_columns)
    if model.direction_shares_.empty:
        raise ValueError("Every coefficient of this model is zero, so its tasks share nothing.")
    if model.column_shares_ is None:
        shares = model.direction_shares_.rename("direction {}".format).to_frame()
        shares = shares[shares["share"] >= min(0.01, shares["share"].max())].copy()
        if (rest := 1 - shares["share"].sum()) > 0.005:
            shares.loc[_REST] = rest
        return shares

    totals = model.column_shares_.sort_values(ascending=False, kind="stable")
    shares = totals.to_frame()
    # Selected variables are their own directions, and a first stage's outputs are not columns.
    if model.share != "variables" and set(model.model_.features.columns()) == set(totals.index):
        leading = (model.directions_**2 * model.direction_shares_).iloc[:, : len(_COLORS)]
        leading = leading.groupby(np.array(model.model_.features.columns())).sum()
        shares = leading.loc[totals.index].rename(columns="direction {}".format)
        if (rest := (totals - shares.sum(axis=1)).clip(lower=0)).sum() > 0.005:
            shares[_REST] = rest
    if len(others := shares.iloc[max_columns:]) > 1:
        total = others.sum().to_frame(f"{len(others):,} others").T
        shares = pd.concat([shares.iloc[:max_columns], total])
    return shares
