"""One value a task, in order: a named row each for a few, and a curve with named ends for many."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ._style import (
    BLUE,
    INK,
    LITERAL,
    ORANGE,
    ROW,
    RULE,
    SMALL,
    inches,
    label_axes,
    label_rows,
    letters,
    name_of,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 30
_NAMED = 3  # at each end
_PALE_BLUE, _PALE_ORANGE = "#a9c4e0", "#f0b48f"


def ranking_height(n_tasks: int) -> float:
    return 1.4 + ROW * n_tasks if n_tasks <= _MOST_ROWS else 4.2


class Ranking:
    """Draws ``values``, indexed by task, with the tasks at the positions ``marked`` in colour."""

    def __init__(self, ax: "Axes", values: pd.Series, marked: np.ndarray, label: str) -> None:
        n_tasks = len(values)
        self.ax, self.in_rows = ax, n_tasks <= min(_MOST_ROWS, inches(ax)[1] / ROW)
        self.order = np.argsort(values.to_numpy(), kind="stable")
        self.values = values.iloc[self.order]
        self.marked = np.isin(self.order, marked)
        self.places = np.arange(n_tasks)[::-1] if self.in_rows else np.arange(1, n_tasks + 1)
        self.value_axis = ax.xaxis if self.in_rows else ax.yaxis
        task = name_of(values.index.name, "task")
        if self.in_rows:
            label_rows(ax, self.values.index[::-1])
            label_axes(ax, label, task)
        else:
            ax.set_xlim(-0.015 * n_tasks, 1.015 * n_tasks + 1)
            ax.xaxis.set_major_formatter("{x:,.0f}")
            ax.locator_params(axis="x", integer=True)
            label_axes(ax, f"{task}, from lowest to highest", label)

    def dots(self) -> tuple[Any, Any]:
        """Return the artists of the plain tasks and of the marked ones."""
        size = 5.5 if self.in_rows else float(np.clip(45 / np.sqrt(len(self.places)), 1.6, 4.5))

        def draw(chosen: np.ndarray, color: str, size: float) -> Any:
            points = self.places[chosen], self.values.to_numpy()[chosen]
            x, y = points[::-1] if self.in_rows else points
            dense = len(x) > 500
            return self.ax.plot(x, y, "o", c=color, ms=size, mew=0, zorder=3, rasterized=dense)[0]

        return draw(~self.marked, BLUE, size), draw(self.marked, ORANGE, max(size, 4.5))

    def intervals(self, lower: np.ndarray, upper: np.ndarray) -> Any:
        """Return a key for the legend, since the lines themselves may be too fine to see there."""
        from matplotlib.lines import Line2D

        lines = self.ax.hlines if self.in_rows else self.ax.vlines
        spacing = 60 * inches(self.ax)[0] / len(self.places)  # points between neighbours

        def draw(chosen: np.ndarray, color: str, width: float) -> Any:
            limits = lower[self.order][chosen], upper[self.order][chosen]
            style = {"color": color, "linewidth": width, "rasterized": chosen.sum() > 500}
            return lines(self.places[chosen], *limits, **style)

        width = float(np.clip(0.55 * spacing, 0.4, 2.2))
        draw(~self.marked, _PALE_BLUE, width)
        draw(self.marked, _PALE_ORANGE, max(width, 0.9))
        return Line2D([], [], color=_PALE_BLUE, linewidth=2.2, marker="o", ms=5, mfc=BLUE, mew=0)

    def level(self, value: float, **style: Any) -> Any:
        """Draw a line across all tasks."""
        return (self.ax.axvline if self.in_rows else self.ax.axhline)(value, zorder=2.5, **style)

    def name_ends(self, lower: np.ndarray, upper: np.ndarray) -> None:
        """Name the lowest and highest tasks, in corners made clear of the others' limits."""
        if self.in_rows:
            return
        ax, n_tasks = self.ax, len(self.places)
        width, height = inches(ax)
        step = 0.17 / max(height - 1.0, 1.5)  # one line of text, as a part of the axes
        corner, margin = step * (_NAMED + 0.7), max(n_tasks // 10, 1)
        bottom, top = ax.get_ylim()
        floor = np.quantile(lower[self.order][margin:], 0.01)
        ceiling = np.quantile(upper[self.order][:-margin], 0.99)
        for _ in range(3):  # making room at one end takes some from the other
            bottom = min(bottom, (floor - corner * top) / (1 - corner))
            top = max(top, (ceiling - corner * bottom) / (1 - corner))
        ax.set_ylim(bottom, top)
        for rank in range(min(_NAMED, n_tasks // 2)):
            rise = step * (rank + 0.8)
            for at, spot, side in ((rank, (0.11, rise), 0), (-1 - rank, (0.89, 1 - rise), 1)):
                ax.annotate(
                    shorten(self.values.index[at], letters(0.5 * width)),
                    (self.places[at], self.values.iloc[at]),
                    spot,
                    textcoords="axes fraction",
                    ha=("left", "right")[side],
                    va="center",
                    fontsize=SMALL,
                    color=ORANGE if self.marked[at] else INK,
                    bbox={"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 0.5},
                    arrowprops={"arrowstyle": "-", "color": RULE, "lw": 0.7, "relpos": (side, 0.5)},
                    **LITERAL,
                )
