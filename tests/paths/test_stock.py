"""Amounts to stock, given what a unit too few and a unit too many cost."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import poisson

from taskwise import QuantilePathRegressor

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"x": RANDOM.uniform(0, 1, 1500)})


@pytest.mark.parametrize("noncrossing", [True, False])
def test_each_row_gets_the_quantile_of_its_own_costs(noncrossing):
    y = X["x"] + RANDOM.normal(size=len(X))
    model = QuantilePathRegressor(alpha=1.0, basis="linear", noncrossing=noncrossing).fit(X, y)
    assert_allclose(model.predict(X, under=4, over=1), model.predict(X, 0.8))
    expected = np.diag(model.predict(X[:3], [0.25, 0.9, 0.5]))
    assert_allclose(model.predict(X[:3], under=[1, 9, 0], over=[3, 1, 0]), expected)


@pytest.mark.parametrize("most", [4, 40])
def test_counts_get_whole_amounts_that_cost_nearly_the_least_possible(most):
    means = (0.5 + most * X["x"]).to_numpy()
    amounts = QuantilePathRegressor().fit(X, RANDOM.poisson(means)).predict(X, under=4, over=1)
    assert np.array_equal(amounts, amounts.round())

    def expected_cost(stock):
        short = np.arange(120)[:, None] - stock
        return np.sum(poisson.pmf(short + stock, means) * np.maximum(4 * short, -short))

    assert expected_cost(amounts) < 1.02 * expected_cost(poisson.ppf(0.8, means))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"under": 4}, "Give both under and over"),
        ({"under": 4, "over": 1, "quantiles": 0.5}, "not both"),
        ({"under": -4, "over": 1}, "under is -4"),
        ({"under": 99, "over": 1}, r"under / \(under \+ over\).*quantile_range"),
        ({"under": X["x"][::-1], "over": 1}, "index of under"),
    ],
)
def test_costs_that_cannot_be_used_are_refused(options, message):
    model = QuantilePathRegressor(alpha=1.0, basis="linear", quantile_range=(0.1, 0.9))
    with pytest.raises(ValueError, match=message):
        model.fit(X[:50], X["x"][:50] ** 2).predict(X, **options)
