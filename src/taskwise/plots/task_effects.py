"""Each task's effect, ranked, with its interval."""

from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ..additive.regressor import AdditiveRegressor
from ._base import Display, find_tasks, require_model
from ._ranking import Ranking, ranking_height
from ._style import MUTED, legend_below, name_of, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TaskEffectsDisplay(Display):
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
    target_name : str, optional
        What to call y.
    """

    def __init__(
        self,
        effects: pd.DataFrame,
        *,
        coverage: float = 0.9,
        highlight: Any = None,
        target_name: str | None = None,
    ) -> None:
        self.effects = effects
        self.coverage = coverage
        self.highlight = highlight
        self.target_name = target_name

    @classmethod
    def from_estimator(
        cls,
        model: AdditiveRegressor,
        *,
        coverage: float = 0.9,
        highlight: Any = None,
        target_name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the ``task_effects`` of a fitted ``AdditiveRegressor``."""
        require_model(model, AdditiveRegressor, "an AdditiveRegressor")
        effects = model.task_effects(coverage)
        find_tasks(effects.index, highlight)  # refuse a wrong label before a figure is opened
        display = cls(effects, coverage=coverage, highlight=highlight, target_name=target_name)
        return display.plot(ax)

    def height(self, width: float) -> float:
        return ranking_height(len(self.effects))

    def _draw(self, ax: "Axes") -> None:
        marked = find_tasks(self.effects.index, self.highlight)
        label = f"effect on {name_of(self.target_name, 'the target')}"
        ranking = Ranking(ax, self.effects["effect"], marked, label)
        limits = self.effects["lower"].to_numpy(), self.effects["upper"].to_numpy()
        ranking.level(0, color=MUTED, linewidth=0.8)
        key = ranking.intervals(*limits)
        _, highlighted = ranking.dots()
        ranking.name_ends(*limits)
        entries = [(key, f"{100 * self.coverage:g}% interval")]
        if len(marked):
            names = ", ".join(shorten(task) for task in self.effects.index[marked])
            brief = len(marked) == 1 or len(names) <= 32
            entries.append((highlighted, names if brief else f"highlighted ({len(marked):,})"))
        legend_below(ax, entries)
