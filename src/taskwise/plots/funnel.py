"""Each task's effect against its precision, with control limits."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from ._base import find_tasks
from ._effects import EffectsDisplay, effect_label, highlight_entry
from ._style import (
    BLUE,
    INK,
    LITERAL,
    MUTED,
    ORANGE,
    SMALL,
    inches,
    label_axes,
    legend_below,
    letters,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OUTER = 0.998  # three standard errors, as on a control chart
_GREY = "#9aa7b4"


class FunnelDisplay(EffectsDisplay):
    """Which tasks differ from the average by more than their size can explain.

    A task lies outside the inner limits exactly when its interval excludes zero. The funnel
    narrows to the right, where tasks are known better.

    Parameters
    ----------
    effects : DataFrame
        Indexed by task, with ``effect`` and ``se``, as ``task_effects`` returns it.
    coverage : float
        That of the inner limits. The outer ones are at 99.8%.
    highlight, highlight_name, term, target_name
        As for ``TaskEffectsDisplay``.
    """

    def _draw(self, ax: "Axes") -> None:
        effect, se = (self.effects[key].to_numpy(dtype=float) for key in ("effect", "se"))
        label_axes(ax, "precision (1 / standard error²)", effect_label(self.term, self.target_name))
        ax.axhline(0, color=MUTED, linewidth=0.8)
        if not (se > 0).all() or np.ptp(effect) < 0.01 * np.median(se):
            words = "The variance between groups is estimated at zero,\nso every effect is zero."
            ax.text(0.5, 0.6, words, transform=ax.transAxes, ha="center", color=INK, fontsize=SMALL)
            ax.set(xticks=[], ylim=(-1, 1), yticks=[0])
            return

        precision = se**-2.0
        grid = np.geomspace(0.85 * precision.min(), 1.08 * precision.max(), 100)
        limits = []
        for coverage, dashes in {self.coverage: (0, (5, 2.5)), _OUTER: (0, (1.5, 1.5))}.items():
            reach = np.outer(ndtri((1 + coverage) / 2) / np.sqrt(grid), [-1, 1])
            line = ax.plot(grid, reach, color=MUTED, linewidth=1.1, linestyle=dashes)[0]
            limits.append((line, f"{100 * coverage:g}% limits"))

        marked = find_tasks(self.effects.index, self.highlight)
        outside = np.abs(effect) > ndtri((1 + self.coverage) / 2) * se
        size = float(np.clip(55 / np.sqrt(len(se)), 1.8, 5.5))

        def dots(chosen: np.ndarray, **style: Any) -> Any:
            style = {"ms": size, "mew": 0, "zorder": 3, "rasterized": len(se) > 500} | style
            return ax.plot(precision[chosen], effect[chosen], "o", **style)[0]

        kinds = [(outside, BLUE, "differs from the average"), (~outside, _GREY, "may be average")]
        entries = [
            (dots(chosen, color=color), name) for chosen, color, name in kinds if chosen.any()
        ]
        if len(marked):
            rings = dots(marked, ms=size + 4.5, mfc="none", mec=ORANGE, mew=1.3)
            entries.append(
                (rings, highlight_entry(self.effects.index[marked], self.highlight_name))
            )
        ax.set_xlim(grid[0], grid[-1])
        ax.margins(y=0.1)
        for at, rise in ((effect.argmax(), 6), (effect.argmin(), -13)):
            if outside[at]:
                place = (precision[at] - grid[0]) / (grid[-1] - grid[0])
                side = "left" if place < 0.25 else "right" if place > 0.75 else "center"
                style: dict[str, Any] = {
                    "ha": side,
                    "color": INK,
                    "fontsize": SMALL,
                    "textcoords": "offset points",
                }
                name = shorten(self.effects.index[at], letters(0.4 * inches(ax)[0]))
                ax.annotate(name, (precision[at], effect[at]), (0, rise), **style, **LITERAL)
        legend_below(ax, entries + limits)
