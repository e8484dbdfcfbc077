"""Each term's effect along a continuum of tasks: quantiles, costs, time or any θ."""

import math
import textwrap
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..paths.core.base import PathEstimator
from ..paths.core.model import require_rows
from ..paths.costs.family import Costs
from ..paths.drift.family import Drift
from ..paths.general import General
from ..paths.quantiles.family import Quantiles
from ..tables.options import is_auto
from ..wording import quote
from ._base import Display, require_model
from ._style import (
    BLUE,
    INK,
    LITERAL,
    MUTED,
    NORMAL,
    divide,
    inches,
    letters,
    name_of,
    place_along_x,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TERMS = 9
# The axis's name, the share left out at each end (extreme quantiles are mostly noise), its points.
_AXES: dict[type, tuple[str, float, int]] = {
    Quantiles: ("quantile", 0.05, 37),
    Costs: ("cost of a false positive", 0.0, 91),
}
_LEAST_REACH = 0.2  # of a panel on each side of zero, beside the largest effect per spread


@dataclass(eq=False, repr=False)
class EffectPathDisplay(Display):
    """Coefficients against the quantile, the cost or the time, one panel a term.

    Several panels divide the room of ``ax`` between them.

    Parameters
    ----------
    effects : DataFrame
        As a model's ``effects`` returns it: ``term``, ``at``, ``estimate`` and, for bands,
        ``lower`` and ``upper``. With ``spread``, each term's standard deviation, the panels are
        scaled so that an effect that is slight beside the others looks slight.
    at_name, target_name : str, optional
        What to call the x axis, and what the effects are on.

    Attributes
    ----------
    axes_ : list of Axes
        The panels, in the order of the terms.
    """

    effects: pd.DataFrame
    _: KW_ONLY
    at_name: str | None = None
    target_name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        model: PathEstimator,
        *,
        terms: Any = None,
        at: Any = None,
        coverage: Any = "auto",
        target_name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the ``effects`` of a fitted model of quantiles, costs, drift or the general form.

        ``terms`` are by default the nine whose effect is largest for a standard deviation of the
        term, and ``at`` spans the fitted range. ``coverage`` is that of the bootstrap bands, which
        take a hundred refits; ``"auto"`` gives 90% bands for quantiles, and none otherwise.
        """
        effects, at_name = find_effects(model, terms, at, coverage)
        return cls(effects, at_name=at_name, target_name=outcome(model, target_name)).plot(ax)

    def _shape(self, width: float) -> tuple[int, int]:
        n_terms = self.effects["term"].nunique()
        columns = min(n_terms, max(round(width / 2.25), 1), 2 if n_terms == 4 else n_terms)
        return math.ceil(n_terms / columns), columns

    def height(self, width: float) -> float:
        rows, columns = self._shape(width)
        return 0.6 + rows * (1.2 + 0.24 * width / columns)

    def _draw(self, ax: "Axes") -> None:
        effects = self.effects.reset_index(drop=True)
        by_term = effects.groupby("term", sort=False)
        spreads = effects.get("spread", pd.Series(0.0, effects.index))
        least = _LEAST_REACH * (effects["estimate"].abs() * spreads).max()
        width = inches(ax)[0]
        rows, columns = self._shape(width)
        self.axes_ = [ax] if len(by_term) == 1 else divide(ax, rows, columns, len(by_term))
        room = letters(width / columns - 0.7)
        style = {"color": INK, "fontsize": NORMAL, **LITERAL}
        for at, (panel, (term, path)) in enumerate(zip(self.axes_, by_term, strict=True)):
            path = path.sort_values("at")
            panel.locator_params(nbins=6 if columns == 1 else 4, steps=[1, 2, 2.5, 5, 10])
            if width / columns < 2:
                panel.locator_params(axis="x", nbins=3)
            x = place_along_x(panel, path["at"], n_ticks=round(1.3 * width / columns))
            if "lower" in path:
                panel.fill_between(x, path["lower"], path["upper"], color=BLUE, alpha=0.18, lw=0)
            panel.plot(x, path["estimate"], color=BLUE, linewidth=1.8 if len(x) < 100 else 1.2)
            # With zero in view, a flat effect looks flat.
            panel.axhline(0, color=MUTED, linewidth=0.8)
            if (spread := spreads[path.index[0]]) > 0:
                panel.update_datalim([(x[0], -least / spread), (x[0], least / spread)])
            panel.margins(x=0.02, y=0.1)
            panel.set_title(shorten(term, room), loc="left", **style)
            if at // columns == rows - 1:
                label = name_of(self.at_name, "θ")
                panel.set_xlabel(textwrap.fill(label, room), **style)
        middle = self.axes_[(rows - 1) // 2 * columns]
        label = shorten(f"effect on {self.target_name or 'the target'}")
        label = textwrap.fill(label, letters(0.6 * inches(ax)[1]))
        middle.set_ylabel(label, **style)


def outcome(model: PathEstimator, target_name: str | None) -> str:
    """What the effects of this model are effects on."""
    if hasattr(model, "classes_"):
        return f"the score for {shorten(getattr(model, 'pos_label_', model.classes_[1]))}"
    return "log " * getattr(model, "log_target", False) + (target_name or "the target")


def find_effects(
    model: PathEstimator, terms: Any, at: Any, coverage: Any
) -> tuple[pd.DataFrame, str]:
    """Return the effects of the terms to draw, and the name of what they run along."""
    require_model(model, PathEstimator, "a model of quantiles, costs, drift or the general form")
    name, points = _range(model.model_.family)
    at = points if at is None else at
    if is_auto(coverage):
        coverage = 0.9 if isinstance(model.model_.family, Quantiles) else None
    effects = model.effects(at)
    known = effects["term"].unique().tolist()
    spreads = _spreads(model)
    if terms is None:
        sizes = (effects["estimate"].abs() * effects["term"].map(spreads)).groupby(effects["term"])
        moving = sizes.mean().loc[lambda size: size > 0]  # a constant column has nothing to show
        terms = moving.nlargest(_MOST_TERMS).index.tolist() or ["intercept"]
    terms = [terms] if isinstance(terms, str) else list(terms)
    if not terms or (unknown := [term for term in terms if term not in known]):
        wrong = f"holds {quote(unknown)}" if terms else "is empty"
        raise ValueError(f"terms {wrong}; the model's terms are {quote(known, 12)}.")
    if coverage is not None:
        effects = model.effects(at, coverage)
    effects = effects.set_index("term").loc[terms].reset_index()
    return effects.assign(spread=effects["term"].map(spreads)), name


def _range(family: Quantiles | Costs | General | Drift) -> tuple[str, Any]:
    """What the family's tasks run along, and the points of it to draw."""
    if not isinstance(family, Drift):
        name, margin, n_points = _AXES.get(type(family), ("θ", 0.0, 91))
        return name, np.interp(np.linspace(margin, 1 - margin, n_points), (0, 1), family.span)
    axis, (first, last) = family.axis, family.time_range
    kind = {"number": float, "date": pd.Timestamp, "duration": pd.Timedelta}[axis.reading]
    first, span = kind(first), kind(last) - kind(first)
    # A model that looks only back knows too little at first to have effects worth drawing.
    parts = np.linspace(0.03 * family.window.past_only, 1, 400)
    times = pd.Index([first + span * part for part in parts])
    return name_of(axis.column, "time"), times


def _spreads(model: PathEstimator) -> dict[str, float]:
    """Each term's standard deviation, in its own units."""
    x, _ = require_rows(model.model_.stored_rows(), "A picture of the effects")
    # Rounding would give a constant a tiny one.
    terms, deviations = model.model_.column_terms(), x.std(axis=0) * (np.ptp(x, axis=0) > 0)
    return {term.name: term.scale * sd for term, sd in zip(terms, deviations, strict=True)}
