"""The fans of a forecast."""

import numpy as np
import pandas as pd
import pytest

import taskwise as tw
from taskwise.plots import ExplanationDisplay, ForecastDisplay


def test_each_panel_has_a_series_own_values_and_forecasts():
    X, y = tw.datasets.make_sales(8, 40)
    model = tw.ForecastRegressor("day", task="item", horizon=3).fit(X[["day", "item"]], y)
    made, display = model.forecast(), ForecastDisplay.from_estimator(model)
    largest = y[-160:].groupby(X["item"]).sum().nlargest(6).index
    for item, ax in zip(largest, display.axes_, strict=True):
        assert ax.get_title(loc="left") == item
        np.testing.assert_array_equal(ax.lines[0].get_ydata(), y[X["item"] == item][-20:])
        np.testing.assert_array_equal(
            ax.lines[1].get_ydata(), made["prediction"][made["item"] == item]
        )
        assert len(ax.collections) == 3
    assert ForecastDisplay.from_estimator(model, series="item 2").values.shape == (20, 1)
    assert ExplanationDisplay.from_estimator(model, made, row=0).ax_.has_data()
    with pytest.raises(ValueError, match="series holds 'item 9'"):
        ForecastDisplay.from_estimator(model, series=["item 9"])


def test_no_line_or_band_crosses_closed_hours():
    times = pd.date_range("2024-03-01", "2024-03-08 15:00", freq="h", tz="Europe/London")
    X = pd.DataFrame({"t": times[(times.hour >= 9) & (times.hour < 17)]})
    y = np.random.default_rng(0).normal(size=len(X))
    ax = ForecastDisplay.from_estimator(tw.ForecastRegressor("t", horizon=5).fit(X, y)).ax_
    for line in ax.lines:
        is_drawn = np.isfinite(np.diff(line.get_ydata()))
        np.testing.assert_allclose(np.diff(line.get_xdata())[is_drawn], 1 / 24)
    hours = [24 * np.ptp(path.vertices[:, 0]) for path in ax.collections[0].get_paths()]
    np.testing.assert_allclose(hours, [0.6, 3])  # the day's last hour, and the next morning
