"""A few runs of the study in benchmarks/groups_coefficients.py."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.groups_coefficients import DESIGNS, estimates
from taskwise import AdditiveRegressor


@pytest.mark.parametrize("design", DESIGNS)
def test_the_defaults_coefficient_is_unbiased_and_its_interval_covers(design):
    found = estimates(design, 20)
    assert abs(found["error"].mean()) < 0.7 * found["se"].mean()
    assert found["covers"].sum() >= 16


def test_a_column_between_groups_has_the_groups_degrees_of_freedom():
    """Its error grows much with those of the variances, since it predicts the groups' slopes."""
    rng, (g, time) = np.random.default_rng(0), np.indices((16, 10)).reshape(2, -1)
    X = pd.DataFrame({"g": g, "time": time, "arm": g % 2})
    level = rng.normal(size=16)
    slope = 0.3 * level + rng.normal(0, 0.3, 16) + np.arange(16) % 2
    y = rng.normal(level[g] + slope[g] * time, 0.2)
    assert 12 < AdditiveRegressor("g").fit(X, y).summary().coefficients.loc["arm", "df"] < 16
