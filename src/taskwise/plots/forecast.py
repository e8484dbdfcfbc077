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
_MOST_DOTS = 120  # in a panel; more would hide the bands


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
        span = max(4 * horizon, 20) if 5 * horizon <= _MOST_DOTS else 2 * horizon
        span = max(span, 2 * model.learner.design.periods.main)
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
        past, future = self.values.index, pd.Index(rows.iloc[:, first - 1])
        is_dense = len(past) + len(future) > _MOST_DOTS
        times = past.append(future).unique().sort_values() if len(rows) else past
        (line,) = ax.plot(
            *_broken(place_along_x(ax, past, 4), self.values[name], _reopenings(past, times)),
            color=INK,
            lw=0.6 if is_dense else 1.0,
            marker="o",
            ms=0.6 if is_dense else 1.6,
            zorder=3,
        )
        if not len(rows):
            return []
        x, breaks = place_along_x(ax, future, 4), _reopenings(future, times)
        (median,) = ax.plot(
            *_broken(x, rows["prediction"], breaks),
            color=BLUE,
            lw=1.2 if is_dense else 1.8,
            marker="o",
            ms=1.2 if is_dense else 2.2,
        )
        # A band needs a width, so a forecast that stands alone is drawn twice, a little apart.
        sizes = np.diff([0, *breaks, len(x)])
        drawn = np.repeat(np.arange(len(x)), 1 + np.repeat(sizes == 1, sizes))
        twins, x = np.flatnonzero(np.diff(drawn) == 0), x[drawn]
        width = 0.3 * np.median(np.diff(place_along_x(ax, times, 4)))
        x[twins], x[twins + 1] = x[twins] - width, x[twins] + width
        breaks = np.searchsorted(drawn, breaks)
        entries: list[tuple[Any, str]] = [(line, "actual"), (median, "median")]
        levels = sorted(
            (float(key.removeprefix("quantile_")), key) for key in rows.columns[first + 1 :]
        )
        n_bands = len(levels) // 2
        for at, ((low, under), (high, over)) in enumerate(
            zip(levels[:n_bands], levels[::-1], strict=False)
        ):
            color = _tint(0.14 + 0.36 * (at + 0.5 * (n_bands == 1)) / max(n_bands - 1, 1))
            (along, bottom), (_, top) = (
                _broken(x, rows[key].iloc[drawn], breaks) for key in (under, over)
            )
            band = ax.fill_between(along, bottom, top, color=color, lw=0, zorder=1)
            entries.append((band, f"{100 * (high - low):.3g}%"))
        return entries


def _reopenings(own: pd.Index, times: pd.Index) -> np.ndarray:
    """Return the positions in ``own`` that follow closed hours, if the ``times`` have hours."""
    if times.dtype.kind != "M" or len(own) < 2:
        return np.zeros(0, int)
    step = (times[1:] - times[:-1]).min()
    return np.flatnonzero((own[1:] - own[:-1] > step) & (step < pd.Timedelta(hours=12))) + 1


def _broken(x: np.ndarray, y: pd.Series, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put a gap before each of the ``breaks``, which no line or band crosses."""
    return np.insert(x, breaks, x[breaks]), np.insert(y.to_numpy(float), breaks, np.nan)


def _tint(strength: float) -> tuple[float, ...]:
    from matplotlib.colors import to_rgb

    return tuple(1 - strength * (1 - each) for each in to_rgb(BLUE))
