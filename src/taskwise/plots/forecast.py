"""Each of a few series' latest values, and the fan of its forecasts."""

import math
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..paths.forecasts.model import ForecastModel
from ..paths.forecasts.regressor import ForecastRegressor, forecast_rows
from ..tables.levels import match_levels
from ..wording import quote
from ._base import Display, require_model
from ._style import (
    BLUE,
    INK,
    LITERAL,
    NORMAL,
    divide,
    inches,
    label_axes,
    legend_below,
    letters,
    name_of,
    place_along_x,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FAN = (0.025, 0.1, 0.25, 0.75, 0.9, 0.975)

_MAIN_SERIES = 6
_PANEL = 1.75  # inches high


@dataclass(eq=False, repr=False)
class ForecastDisplay(Display):
    """A panel for each series: its latest values, its median forecast, and bands of quantiles.

    Parameters
    ----------
    values : DataFrame
        Indexed by the time, with a column for each series to draw.
    forecasts : DataFrame
        As from ``ForecastRegressor.forecast``: the task, if there is one, and the time, and then
        ``prediction`` and any quantiles. These are paired from the outside in.
    target_name : str, optional
    """

    values: pd.DataFrame
    forecasts: pd.DataFrame
    _: KW_ONLY
    target_name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        model: ForecastRegressor,
        X: Any = None,
        *,
        series: Any = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the forecasts of some ``series``, by default the six with the largest latest values.

        ``X`` has the rows to forecast, and is needed only if the model has known columns.
        """
        require_model(model, ForecastRegressor, "a ForecastRegressor")
        return cls.of(model.model_, forecast_rows(model, X, FAN), series).plot(ax)

    @classmethod
    def of(cls, model: ForecastModel, forecasts: pd.DataFrame, series: Any = None) -> Self:
        """Set a table of ``forecasts`` beside the model's own history."""
        history, horizon = model.history, model.options.horizon
        span = max(4 * horizon, 2 * model.learner.design.periods.main, 20)
        codes, labels = np.zeros(1, int), pd.Index([model.target])
        if history.tasks is not None:
            labels = history.tasks.labels
            codes = match_levels(labels, forecasts.iloc[:, 0].drop_duplicates())[0]
            if series is None:
                sizes = history.shards.collect(
                    lambda each: np.nansum(abs(each.values[:, -span:]), 1)
                )
                order = np.argsort(-np.concatenate(sizes), kind="stable")
                codes = order[np.isin(order, codes)][:_MAIN_SERIES]
            else:
                asked = list(series) if pd.api.types.is_list_like(series) else [series]
                codes, unknown = match_levels(labels, pd.Series(asked, dtype=object))
                if unknown:
                    raise ValueError(
                        f"series holds {quote(unknown)}; the series are {quote(labels)}."
                    )
        if not len(codes):
            raise ValueError(
                "There is no series to draw: give rows of one that the model has seen."
            )
        panel, times = history.fetch(codes, history.end), np.arange(history.end + 1)[-span:]
        values = panel.values[np.searchsorted(panel.series, codes), -span:].T
        frame = pd.DataFrame(values, history.grid.moments(times), labels[codes])
        return cls(frame, forecasts, target_name=model.target)

    def height(self, width: float) -> float:
        n_series = self.values.shape[1]
        if n_series == 1:
            return super().height(width)
        return 0.7 + _PANEL * math.ceil(n_series / self._n_columns(width))

    def _n_columns(self, width: float) -> int:
        return 2 if width > 5.5 and self.values.shape[1] > 2 else 1

    def _draw(self, ax: "Axes") -> None:
        n_series, n_columns = self.values.shape[1], self._n_columns(inches(ax)[0])
        n_rows = math.ceil(n_series / n_columns)
        panels = [ax] if n_series == 1 else divide(ax, n_rows, n_columns, n_series)
        self.axes_, entries = panels, list[tuple[Any, str]]()
        for at, (panel, name) in enumerate(zip(panels, self.values, strict=True)):
            entries = self._draw_series(panel, name) or entries
            is_lowest = at >= n_series - n_columns
            time = name_of(self.values.index.name, "time") * is_lowest
            label_axes(panel, time, name_of(self.target_name, "value") * (at % n_columns == 0))
        legend_below(panels[(n_rows - 1) * n_columns], entries)

    def _draw_series(self, ax: "Axes", name: Hashable) -> list[tuple[Any, str]]:
        rows, first = self.forecasts, list(self.forecasts).index("prediction")
        if first > 1:
            rows = rows[rows.iloc[:, 0] == name]
            title = shorten(name, letters(0.8 * inches(ax)[0]))
            ax.set_title(title, loc="left", color=INK, fontsize=NORMAL, **LITERAL)
        rows = rows.sort_values(rows.columns[first - 1])
        past, future = (
            place_along_x(ax, each, 4) for each in (self.values.index, rows.iloc[:, first - 1])
        )
        values = self.values[name].to_numpy()
        (line,) = ax.plot(past, values, color=INK, lw=1.0, marker="o", ms=1.6, zorder=3)
        if not len(rows):
            return []
        (median,) = ax.plot(future, rows["prediction"], color=BLUE, lw=1.8, marker="o", ms=2.2)
        if len(rows) == 1:  # a band needs a width
            future = future + np.array([-0.3, 0.3]) * (past[-1] - past[-2])
        entries: list[tuple[Any, str]] = [(line, "actual"), (median, "median")]
        levels = sorted(
            (float(key.removeprefix("quantile_")), key) for key in rows.columns[first + 1 :]
        )
        n_bands = len(levels) // 2
        for at, ((low, under), (high, over)) in enumerate(
            zip(levels[:n_bands], levels[::-1], strict=False)
        ):
            color = _tint(0.14 + 0.36 * (at + 0.5 * (n_bands == 1)) / max(n_bands - 1, 1))
            bottom, top = (np.resize(rows[key].to_numpy(), len(future)) for key in (under, over))
            band = ax.fill_between(future, bottom, top, color=color, lw=0, zorder=1)
            entries.append((band, f"{100 * (high - low):.3g}%"))
        return entries


def _tint(strength: float) -> tuple[float, ...]:
    from matplotlib.colors import to_rgb

    return tuple(1 - strength * (1 - each) for each in to_rgb(BLUE))
