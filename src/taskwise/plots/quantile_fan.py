"""The predicted quantiles along one column, over the data."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..metrics.alignment import warn_unless_aligned
from ..paths.core.tuning import thin
from ..paths.quantiles.regressor import QuantilePathRegressor
from ..tables.inputs import find_column, read_target, task_columns
from ..tables.options import read_levels
from ._base import Display, require_model, target_name_of
from ._style import BLUE, INK, label_axes, legend_below, name_of
from ._sweep import Sweep, candidates, coordinates, most_telling, read_rows, typical_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVELS = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
_MOST_DOTS = 5_000
_POOLED_ROWS = 1_000
_NEAR = 0.08  # the width of a neighbourhood, as a share of the rows


@dataclass(eq=False, repr=False)
class QuantileFanDisplay(Display):
    """Nested bands between predicted quantiles, over the rows themselves.

    Parameters
    ----------
    quantiles : DataFrame
        Indexed by the values of one column, with one column a level, in rising order. The outer
        two bound the first band, and so on inwards; a level left in the middle is a line.
    data : Series, optional
        The targets of the rows to draw as dots, indexed by their values of that column.
    log_scale : bool
        Whether the y axis is logarithmic.
    target_name : str, optional
        What to call y.
    """

    quantiles: pd.DataFrame
    _: KW_ONLY
    data: pd.Series | None = None
    log_scale: bool = False
    target_name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        model: QuantilePathRegressor,
        X: Any,
        y: Any,
        *,
        feature: Any = None,
        quantiles: Any = None,
        sample_weight: Any = None,
        target_name: str | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the fan of a fitted ``QuantilePathRegressor`` over the rows ``X`` and ``y``.

        ``feature`` is by default the column that moves the quantiles most, and ``quantiles`` give
        the median and the central 50%, 80% and 90%. With several columns, the fan pools the
        predicted distributions of the rows near each value, so that it can be compared with the
        dots. A ``quantile_range`` leaves the tails unknown, so it then averages their quantiles.
        """
        fan, data = find_fan(model, X, y, feature, quantiles, sample_weight)
        name = target_name or target_name_of(y)
        return cls(fan, data=data, log_scale=model.log_target, target_name=name).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        from matplotlib.patches import Patch

        table, levels = self.quantiles.to_numpy(dtype=float).T, self.quantiles.columns
        names = [f"{100 * level:.3g}%" for level in levels]
        in_boxes = self.quantiles.index.dtype == "category"
        x, n_bands = coordinates(ax, self.quantiles.index), len(levels) // 2
        entries: list[tuple[Any, str]] = []
        opacity = 0.5 / max(n_bands, 2)
        for band in range(n_bands):
            low, high = table[band], table[-1 - band]
            style: dict[str, Any] = {"color": BLUE, "alpha": opacity, "linewidth": 0}
            if in_boxes:
                ax.bar(x, high - low, 0.7, low, **style)
            else:
                ax.fill_between(x, low, high, **style)
            key = Patch(color=BLUE, alpha=1 - (1 - opacity) ** (band + 1), linewidth=0)
            entries.insert(0, (key, f"{names[band]} to {names[-1 - band]}"))
        if len(levels) % 2:
            middle, style = table[n_bands], {"color": BLUE, "linewidth": 2.2, "zorder": 3}
            line = (
                ax.hlines(middle, x - 0.35, x + 0.35, **style)
                if in_boxes
                else ax.plot(x, middle, **style)[0]
            )
            entries.insert(0, (line, "median" if levels[n_bands] == 0.5 else names[n_bands]))
        ax.use_sticky_edges = False
        if self.log_scale:
            _use_logarithms(ax, table)
        if self.data is not None:
            entries.append(self._draw_data(ax, self.data, x, table, in_boxes))
        label_axes(ax, name_of(self.quantiles.index.name, ""), name_of(self.target_name, "target"))
        legend_below(ax, entries)

    def _draw_data(
        self, ax: "Axes", data: pd.Series, grid: np.ndarray, table: np.ndarray, in_boxes: bool
    ) -> tuple[Any, str]:
        from matplotlib.lines import Line2D

        x, y = coordinates(ax, data.index), data.to_numpy(dtype=float)
        # Rows far beyond the fan would flatten it, so they are left out, and counted.
        low, high = table.min(), table.max()
        reach = 0.6 * (high - low) or np.inf
        limits = (low / 5, high * 5) if self.log_scale else (low - reach, high + reach)
        margin = 0.02 * np.ptp(grid)
        inside = (grid[0] - margin <= x) & (x <= grid[-1] + margin)
        shown = np.flatnonzero(inside & (limits[0] <= y) & (y <= limits[1]))
        shown = np.random.default_rng(0).permutation(shown)[:_MOST_DOTS]
        distinct = np.unique(x[shown])
        if in_boxes or 1 < len(distinct) < len(shown) / 20:  # tied rows would hide each other
            gap = 1.0 if in_boxes else np.diff(distinct).min()
            x = x + gap * np.random.default_rng(0).uniform(-0.3, 0.3, len(x))
        crowd = np.sqrt(max(len(shown), 1))
        size, faint = np.clip(55 / crowd, 1.8, 4), float(np.clip(11 / crowd, 0.16, 0.6))
        style: dict[str, Any] = {"color": INK, "mew": 0, "marker": "o", "linestyle": ""}
        ax.plot(x[shown], y[shown], ms=size, alpha=faint, rasterized=len(shown) > 500, **style)
        part = f"{len(shown):,} of " if len(shown) < len(y) else ""
        return Line2D([], [], ms=3.5, alpha=0.6, **style), f"{part}{len(y):,} rows"


def _use_logarithms(ax: "Axes", table: np.ndarray) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    ax.set_yscale("log")
    if table.max() < 1000 * table.min():
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:,.12g}")
    ax.yaxis.set_minor_formatter(NullFormatter())


def find_fan(
    model: QuantilePathRegressor, X: Any, y: Any, feature: Any, quantiles: Any, sample_weight: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the quantiles along one column, and the targets by that column."""
    require_model(model, QuantilePathRegressor, "a QuantilePathRegressor")
    warn_unless_aligned(X, y=y, sample_weight=sample_weight)
    frame, weights, kept = read_rows(model, X, sample_weight)
    target = read_target(y, len(kept))[kept]
    span = low, high = model.quantile_range
    if quantiles is None:
        quantiles = _LEVELS if low <= 0.05 and high >= 0.95 else low + (high - low) * _LEVELS
    levels = np.unique(read_levels("quantile", quantiles, span, "quantile_range"))

    task = model.task if model.task is not None else getattr(model.location, "task", None)
    tasks = task_columns(frame, task)
    task = tasks[0] if tasks else None
    if feature is None and (sweeps := candidates(model, frame.drop(columns=tasks), weights, task)):
        row = typical_row(frame, weights, model.categorical)
        sweep = most_telling(sweeps, row, lambda rows: model.predict(rows, levels))
    else:
        fallback = frame.columns[0] if task is None else task
        label = find_column(frame, fallback if feature is None else feature, "feature")
        sweep = Sweep.of(model, frame, label, weights)

    steps = np.arange(len(sweep.grid))
    table: np.ndarray | list[np.ndarray]
    if frame.shape[1] == 1:
        table = model.predict(sweep.move(frame.loc[[0] * len(steps)], steps), levels)
    else:
        table = []
        for step, (rows, nearness) in enumerate(_neighbours(sweep)):
            moved = sweep.move(frame.loc[rows], np.full(len(rows), step))
            table.append(_pool(model, moved, nearness * weights[rows], levels))
    fan = pd.DataFrame(table, sweep.grid, pd.Index(levels, name="quantile"))
    return fan, pd.Series(target, sweep.values.rename(sweep.grid.name))


def _neighbours(sweep: Sweep) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each step of the grid, the rows at or near it, and how near they are."""
    steps = np.arange(len(sweep.grid))
    if sweep.is_category:
        members = [np.flatnonzero(sweep.place == step) for step in steps]
        members = [rows[thin(len(rows), _POOLED_ROWS)] for rows in members]
        return [(rows, np.ones(len(rows))) for rows in members]
    # One sample serves all steps, with weights that fade smoothly, so that the fan is smooth too.
    rows = np.flatnonzero(~np.isnan(sweep.place))
    rows = rows[np.argsort(sweep.place[rows], kind="stable")][thin(len(rows), _POOLED_ROWS)]
    places, tied, sizes = np.unique(sweep.place[rows], return_inverse=True, return_counts=True)
    ranks = (sizes.cumsum() - sizes / 2) / len(rows)
    width = max(_NEAR, 25 / len(rows))  # with fewer neighbours, their luck would bend the fan
    distances = np.abs(ranks[tied] - np.interp(steps, places, ranks)[:, None]) / width
    nearness = np.exp((distances.min(axis=1, keepdims=True) ** 2 - distances**2) / 2)
    return [(rows[each > 0.01], each[each > 0.01]) for each in nearness]


def _pool(
    model: QuantilePathRegressor, rows: pd.DataFrame, weights: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """The quantiles of the mixture of the rows' predicted distributions."""
    if tuple(model.quantile_range) != (0, 1):
        return np.average(model.predict(rows, levels), axis=0, weights=weights)
    draws = model.predict(rows, (np.arange(100) + 0.5) / 100)
    return np.quantile(draws.ravel(), levels, weights=weights.repeat(100), method="inverted_cdf")
