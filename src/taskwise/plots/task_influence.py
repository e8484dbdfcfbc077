"""Each task's influence, ranked, with the cutoffs."""

from typing import TYPE_CHECKING

import numpy as np

from ._influence import InfluenceDisplay
from ._ranking import Ranking, ranking_height
from ._style import in_per_cent, legend_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TaskInfluenceDisplay(InfluenceDisplay):
    """How much explained variance is lost without each task, with Miller and Zhang's two cutoffs.

    Parameters
    ----------
    influence : result of ``task_influence``
    method, significance, kernel
        As in its ``outliers``. The tasks that it flags are drawn in a second colour.
    """

    def height(self, width: float) -> float:
        return ranking_height(len(self.influence.table)) + 0.3

    def _draw(self, ax: "Axes") -> None:
        flagged, meaning = self._flagged()
        drop = self.influence.table["ev_drop"]
        ranking = Ranking(ax, drop, flagged, f"drop in {self.influence.measure} without it")
        in_per_cent(ranking.value_axis)
        _, marked = ranking.dots()
        entries = self._draw_cutoffs(ranking.level)
        # The names keep clear of the cutoffs too.
        lowest = min([np.inf, *(line.get_ydata()[0] for line, _ in entries)])
        ranking.name_ends(np.minimum(drop.to_numpy(), lowest), drop.to_numpy())
        legend_below(ax, entries + [(marked, meaning)] * bool(len(flagged)))
