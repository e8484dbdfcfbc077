"""The fans of a forecast."""

import numpy as np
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
