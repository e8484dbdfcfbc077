"""Diagnostics of large crossed groupings cover the most influential levels, and say so."""

import numpy as np
import pandas as pd
import pytest

from taskwise import AdditiveRegressor, task_influence
from taskwise.diagnostics import budget
from taskwise.jobs.dispatch import findings_for


@pytest.fixture(scope="module", params=["gaussian", "poisson"])
def fitted(request):
    """User 7 is far from the rest."""
    random = np.random.default_rng(0)
    user, item = random.integers(120, size=2_400), random.integers(60, size=2_400)
    X = pd.DataFrame({"user": user, "item": item, "x": random.normal(size=2_400)})
    eta = random.normal(0, 0.3, 120)[user] + random.normal(0, 0.3, 60)[item] + 0.3 * X["x"]
    eta += 2.5 * (user == 7)
    y = random.poisson(np.exp(eta)) if request.param == "poisson" else random.normal(eta)
    model = AdditiveRegressor(["user", "item"], smooth=[], varying=[], family=request.param)
    return model.fit(X, y), X, y


@pytest.fixture
def small_budget(monkeypatch):
    for name, value in {"_AFFORDABLE": 1_000, "_ROWS": 100, "_TESTED_ROWS": 800}.items():
        monkeypatch.setattr(budget, name, value)


def test_the_levels_that_are_covered_get_their_usual_figures(fitted, small_budget):
    whole, part = task_influence(*fitted), task_influence(*fitted, thorough=False)
    assert whole.is_complete
    covered = part.table.dropna()
    assert len(covered) == 20
    np.testing.assert_allclose(covered["ev_drop"], whole.table["ev_drop"][covered.index], 1e-6)
    assert part.outliers() == whole.outliers() == [7]
    assert whole.table["p_effects"].drop(covered.index).min() > 0.05
    with pytest.raises(ValueError, match="needs every task"):
        part.outliers("t")


def test_small_groupings_are_covered_in_full(fitted):
    assert task_influence(*fitted, tests=False, thorough=False).is_complete


def test_the_findings_say_what_was_covered(fitted, small_budget):
    findings = findings_for(*fitted, holdout="rows")
    assert "20 of the 120 levels of user and 20 of the 60" in " ".join(findings.sentences)
    assert findings.facts["outliers"] == [7]
    assert "uses a sample" in findings.tables["tests"].note
    assert findings.tables["tests"].frame["needed"].eq("yes").all()
