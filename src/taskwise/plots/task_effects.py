"""Each task's effect, ranked, with its interval."""

from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ._base import Display, effects_of, find_tasks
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
    highlight_name : str, optional
        What to call those in the legend.
    term : optional
        The term whose slopes these are, if they are not levels.
    target_name : str, optional
        What to call y.
    """

    def __init__(
        self,
        effects: pd.DataFrame,
        *,
        coverage: float = 0.9,
        highlight: Any = None,
        highlight_name: str | None = None,
        term: Any = None,
        target_name: str | None = None,
    ) -> None:
        self.effects = effects
        self.coverage = coverage
        self.highlight = highlight
        self.highlight_name = highlight_name
        self.term = term
        self.target_name = target_name

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        *,
        coverage: float = 0.9,
        grouping: Any = None,
        term: Any = None,
        highlight: Any = None,
        target_name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the ``task_effects`` of a fitted ``AdditiveRegressor`` or ``AdditiveClassifier``."""
        effects, name = effects_of(model, coverage, grouping, term, highlight, target_name)
        return cls(
            effects, coverage=coverage, highlight=highlight, term=term, target_name=name
        ).plot(ax)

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


def effect_label(term: Any, target_name: str | None) -> str:
    if term is None:
        return f"effect on {name_of(target_name, 'the target', 48)}"
    shared = "intercept" if term == "intercept" else f"slope of {shorten(term)}"
    return f"departure from the shared {shared}"


def highlight_entry(tasks: pd.Index, meaning: str | None) -> str:
    """What the legend says of the highlighted tasks: their names, if those are short."""
    names = ", ".join(shorten(task) for task in tasks)
    if len(tasks) > 1 and len(names) > 32:
        return f"{meaning or 'highlighted'} ({len(tasks):,})"
    return f"{meaning}: {names}" if meaning else names
