"""A model's means at the levels of a category, or along a number, with their intervals."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from ..grouped.estimator import GroupedEstimator
from ..tables.encoding import column_name
from ..wording import spell
from ._base import Display, require_model
from ._effects import scale_name
from ._style import PALETTE, label_axes, label_levels, legend_below, name_of, place_along_x, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS, _DASHES = "osD^v", ("solid", (0, (4, 2)), (0, (1, 1.5)))
MOST_SERIES = len(PALETTE) * len(_DASHES)
_MOST_POINTS = 12  # of a number, that are drawn one by one


@dataclass(eq=False, repr=False)
class MeansDisplay(Display):
    """The adjusted means of one column, with a series for each level of any others.

    A category gets points with intervals, and a number a curve with a band.

    Parameters
    ----------
    means : DataFrame
        As ``means`` returns it. Its first column runs along x, and any others before ``estimate``
        tell the series apart.
    coverage : float
        That of the intervals, for the label.
    target_name : str, optional
        What to call the means.
    """

    means: pd.DataFrame
    _: KW_ONLY
    coverage: float = 0.95
    target_name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        model: GroupedEstimator,
        column: Hashable,
        *,
        by: Any = None,
        at: Any = None,
        average: Literal["rows", "grid"] = "rows",
        coverage: float = 0.95,
        target_name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the ``means`` of a fitted ``AdditiveRegressor`` or ``AdditiveClassifier``."""
        require_model(model, GroupedEstimator, "an AdditiveRegressor or an AdditiveClassifier")
        means = model.means(column, by=by, at=at, average=average, coverage=coverage)
        _series(means)  # refuse too many before a figure is opened
        response = model.model_.schema.response
        name = target_name or (response and response.name) or "the target"
        name = scale_name(model, name) if average == "grid" else f"mean of {name}"
        return cls(means, coverage=coverage, target_name=name).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        series, along = _series(self.means), self.means.iloc[:, 0]
        levels = pd.Index(along.unique())
        is_number = along.dtype.kind in "fmM"
        places = place_along_x(ax, levels) if is_number else np.arange(len(levels), dtype=float)
        is_curve = is_number and len(levels) > _MOST_POINTS
        gap = np.diff(np.sort(places)).min() if len(places) > 1 else 1.0
        shifts = (
            (np.arange(len(series)) - (len(series) - 1) / 2) * gap * min(0.1, 0.6 / len(series))
        )
        entries = []
        for at, (name, rows) in enumerate(series.items()):
            x = places[levels.get_indexer(rows.iloc[:, 0])]
            rows, x = rows.iloc[np.argsort(x)], np.sort(x) + shifts[at] * (not is_curve)
            colour, dashes = PALETTE[at % len(PALETTE)], _DASHES[at // len(PALETTE)]
            style: dict[str, Any] = {"color": colour, "linestyle": dashes, "linewidth": 2.0}
            if is_curve:
                ax.fill_between(x, rows["lower"], rows["upper"], color=colour, alpha=0.16, lw=0)
            else:
                ax.vlines(x, rows["lower"], rows["upper"], color=colour, linewidth=1.6)
                # Lines help to follow one series among several; alone they would imply an order.
                style["linewidth"] = 1.0 if is_number or len(series) > 1 else 0.0
                style |= {"marker": _MARKERS[at % len(_MARKERS)], "markersize": 5.5}
            entries.append((ax.plot(x, rows["estimate"], **style)[0], name))
        if not is_number:
            label_levels(ax, levels)
        what = shorten(self.target_name or "mean")
        limits = f"{100 * self.coverage:g}% {'band' if is_curve else 'intervals'}"
        label_axes(ax, name_of(along.name, ""), f"{what}, with {limits}")
        legend_below(ax, entries * bool(entries[0][1]))


def _series(means: pd.DataFrame) -> dict[str, pd.DataFrame]:
    keys = list(means.columns[1 : means.columns.get_loc("estimate")])
    if not keys:
        return {"": means}
    groups = means.groupby(keys, sort=False, observed=True)
    if groups.ngroups > MOST_SERIES:
        raise ValueError(
            f"by gives {groups.ngroups:,} series, and a picture holds {MOST_SERIES}. Name the "
            f"values to draw, as in at={{{keys[0]!r}: [...]}}."
        )
    return {
        ", ".join(f"{column_name(k)} = {spell(v)}" for k, v in zip(keys, values, strict=True)): rows
        for values, rows in groups
    }
