"""A few runs of the study in benchmarks/groups_coefficients.py."""

import pytest

from benchmarks.groups_coefficients import DESIGNS, estimates


@pytest.mark.parametrize("design", DESIGNS)
def test_the_defaults_coefficient_is_unbiased_and_its_interval_covers(design):
    found = estimates(design, 20)
    assert abs(found["error"].mean()) < 0.7 * found["se"].mean()
    assert found["covers"].sum() >= 16
