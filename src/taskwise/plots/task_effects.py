"""Each task's effect, ranked, with its interval."""

from typing import TYPE_CHECKING

from ._base import find_tasks
from ._effects import EffectsDisplay, effect_label, highlight_entry
from ._ranking import Ranking, ranking_height
from ._style import MUTED, legend_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TaskEffectsDisplay(EffectsDisplay):
    """Which tasks lie above or below the rest, other things being equal.

    Up to 30 tasks get a named row each. Of more, the three at each end are named.

    Parameters
    ----------
    effects : DataFrame
        Indexed by task, with ``effect``, ``lower`` and ``upper``, as ``task_effects`` returns it.
    coverage : float
        That of the intervals, for the legend.
    highlight : label or list of labels, optional
        Tasks to draw in a second colour.
    highlight_name : str, optional
        What to call those in the legend.
    term : optional
        The term whose slopes these are, if they are not levels.
    target_name : str, optional
        What to call y.
    """

    def height(self, width: float) -> float:
        return ranking_height(len(self.effects))

    def _draw(self, ax: "Axes") -> None:
        marked = find_tasks(self.effects.index, self.highlight)
        label = effect_label(self.term, self.target_name)
        ranking = Ranking(ax, self.effects["effect"], marked, label)
        limits = self.effects["lower"].to_numpy(), self.effects["upper"].to_numpy()
        ranking.level(0, color=MUTED, linewidth=0.8)
        key = ranking.intervals(*limits)
        _, highlighted = ranking.dots()
        ranking.name_ends(*limits)
        entries = [(key, f"{100 * self.coverage:g}% interval")]
        if len(marked):
            entries.append(
                (highlighted, highlight_entry(self.effects.index[marked], self.highlight_name))
            )
        legend_below(ax, entries)
