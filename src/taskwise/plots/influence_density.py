"""The density of the tasks' influence, with the cutoffs."""

from typing import TYPE_CHECKING

import numpy as np

from ..diagnostics.cutoffs import density, kde_cutoff, nrd0
from ._influence import InfluenceDisplay
from ._style import BLUE, GREEN, ORANGE, in_per_cent, label_axes, legend_below, name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class InfluenceDensityDisplay(InfluenceDisplay):
    """The kernel density of ``ev_drop``, with its lower tail shaded and a tick for each task.

    The parameters are those of ``TaskInfluenceDisplay``.
    """

    def height(self, width: float) -> float:
        return 3.4

    def _draw(self, ax: "Axes") -> None:
        flagged, meaning = self._flagged()
        tasks = self.influence.table["ev_drop"]
        drop = tasks.to_numpy()
        reach, cutoff = 3 * nrd0(drop), kde_cutoff(drop, self.significance, self.kernel)
        even = np.linspace(drop.min() - reach, drop.max() + reach, 300)
        # One far task would leave an even grid only a few points for all the others.
        near = np.quantile(drop, np.linspace(0, 1, 40))[:, None] + np.linspace(-reach, reach, 7)
        at = np.unique([*even, *near.ravel(), max(cutoff, even[0])])
        height = density(drop, at, self.kernel)
        ax.fill_between(at, height, where=at >= cutoff, color=BLUE, alpha=0.12, linewidth=0)
        ax.fill_between(at, height, where=at <= cutoff, color=GREEN, alpha=0.35, linewidth=0)
        ax.plot(at, height, color=BLUE, linewidth=1.6)

        floor = -0.05 * height.max()
        faint = float(np.clip(8 / np.sqrt(len(drop)), 0.15, 0.9))
        rug = np.full(len(drop), floor)
        ax.plot(drop, rug, "|", color=BLUE, ms=8, alpha=faint, rasterized=len(drop) > 500)
        (marked,) = ax.plot(drop[flagged], rug[flagged], "|", color=ORANGE, ms=8, mew=1.4)
        ax.set_ylim(bottom=2 * floor)
        ax.set_yticks([])
        in_per_cent(ax.xaxis)
        task = name_of(tasks.index.name, "task")
        label_axes(ax, f"drop in {self.influence.measure} without each {task}", "density")
        entries = self._draw_cutoffs(ax.axvline)
        legend_below(ax, entries + [(marked, meaning)] * bool(len(flagged)))
