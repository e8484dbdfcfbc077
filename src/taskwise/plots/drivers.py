"""The columns that a model's predictions rest on, and those that act differently in a tail."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..paths.core.base import PathEstimator
from ..tables.options import check_count
from ..wording import number, spell
from ._base import Display, require_model
from ._style import (
    BLUE,
    INK,
    LITERAL,
    MUTED,
    ROW,
    RULE,
    SMALL,
    inches,
    label_axes,
    label_rows,
    letters,
    room_below,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class DriversDisplay(Display):
    """One line a column: its importance and its change, or its difference between two quantiles.

    Parameters
    ----------
    table : DataFrame
        As ``drivers`` returns it, or as ``compare_quantiles`` does.
    value_name : str, optional
        What to call the x axis.
    """

    table: pd.DataFrame
    _: KW_ONLY
    value_name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        model: PathEstimator,
        *,
        at: Any = None,
        compare: tuple[float, float] | None = None,
        max_columns: int = 15,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the first ``max_columns`` of a fitted path model's ``drivers(at)``.

        With ``compare``, two levels of a model of quantiles, draw their ``compare_quantiles``.
        """
        require_model(
            model, PathEstimator, "a model of quantiles, costs, drift or the general form"
        )
        check_count("max_columns", max_columns)
        if compare is None:
            return cls(model.drivers(at).head(max_columns)).plot(ax)
        if not hasattr(model, "compare_quantiles") or at is not None:
            raise ValueError("compare needs a model of quantiles, and takes the place of at.")
        low, high = compare
        name = f"change in the {100 * high:g}% quantile less that in the {100 * low:g}%"
        table = model.compare_quantiles(low, high).head(max_columns)
        return cls(table, value_name=name).plot(ax)

    def height(self, width: float) -> float:
        return 1.1 + 1.15 * ROW * max(len(self.table), 1)

    def _draw(self, ax: "Axes") -> None:
        label_rows(ax, self.table.index)
        ax.axvline(0, color=MUTED, linewidth=0.8)
        if "difference" in self.table:
            self._draw_differences(ax)
        else:
            self._draw_importances(ax)

    def _draw_importances(self, ax: "Axes") -> None:
        table, rows = self.table, np.arange(len(self.table))
        sizes, margins = table["importance"].to_numpy(float), 2 * table["se"].fillna(0).to_numpy()
        ax.barh(rows, sizes, 0.68, color=[BLUE if clear else RULE for clear in sizes > margins])
        ax.hlines(rows, sizes - margins, sizes + margins, color=INK, linewidth=1)
        label_axes(ax, self.value_name or "rise in held-out loss when the column is shuffled")
        width = inches(ax)[0]
        if not len(table) or width < 5:  # a phone has no room for the changes
            return
        ends = np.maximum(sizes + margins, 0)
        right, beside_names = 1.75 * ends.max() or 1.0, room_below(ax)
        ax.set_xlim(right=right)
        classes = [f" in {shorten(each, 20)}" for each in table.get("label", [])] or [""] * len(
            rows
        )
        for row, (change, low, high) in enumerate(table[["change", "low", "high"]].to_numpy()):
            start = f"{'+' * (change > 0)}{number(change)}{classes[row]} from"
            room = letters(beside_names * (1 - ends[row] / right)) - len(start) - len("  to ")
            first, second = spell(low), spell(high)
            first = shorten(first, max(room - len(second), room // 2, 8))
            ax.annotate(
                f"{start} {first} to {shorten(second, max(room - len(first), 8))}",
                (ends[row], row),
                (6, 0),
                textcoords="offset points",
                va="center",
                color=MUTED,
                fontsize=SMALL,
                **LITERAL,
            )

    def _draw_differences(self, ax: "Axes") -> None:
        table, rows = self.table, np.arange(len(self.table))
        colors = [BLUE if clear else RULE for clear in (table["lower"] > 0) | (table["upper"] < 0)]
        ax.hlines(rows, table["lower"], table["upper"], color=colors, linewidth=2)
        ax.scatter(table["difference"], rows, 28, colors, zorder=3, linewidths=0)
        label_axes(ax, self.value_name or "change in the higher quantile less that in the lower")
