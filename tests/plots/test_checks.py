"""The funnel and the residuals show what is in the fit, and only that."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

from taskwise import AdditiveClassifier, AdditiveRegressor
from taskwise.plots import FunnelDisplay, ResidualDisplay, TaskCurvesDisplay, TaskEffectsDisplay

PLAIN = {"smooth": [], "varying": []}


@pytest.fixture(scope="module")
def rows():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"clinic": np.repeat(np.arange(30), np.arange(5, 65, 2))})
    X["age"] = generator.normal(size=len(X))
    eta = 0.5 * generator.normal(size=30)[X["clinic"]] + 0.5 * X["age"]
    return X, eta, generator


def test_the_funnel_colours_just_those_whose_interval_excludes_zero(rows):
    X, eta, generator = rows
    model = AdditiveRegressor("clinic", **PLAIN).fit(X, eta + generator.normal(size=len(X)))
    display = FunnelDisplay.from_estimator(model, coverage=0.8, highlight=3)
    effects = model.task_effects(0.8).query("lower > 0 or upper < 0")
    outside, inside, ring = (line for line in display.ax_.lines if line.get_marker() == "o")
    np.testing.assert_allclose(outside.get_xydata().T, [effects["se"] ** -2, effects["effect"]])
    assert (len(inside.get_xdata()), len(ring.get_xdata())) == (30 - len(effects), 1)
    legend = [text.get_text() for text in display.ax_.get_legend().get_texts()]
    assert legend == [
        "differs from the average",
        "may be average",
        "3",
        "80% limits",
        "99.8% limits",
    ]


def test_the_funnel_of_equal_groups_says_so():
    X = pd.DataFrame({"clinic": np.arange(80) % 8})
    model = AdditiveRegressor("clinic", **PLAIN).fit(X, np.arange(80) // 8)
    assert "estimated at zero" in FunnelDisplay.from_estimator(model).ax_.texts[0].get_text()


@pytest.mark.parametrize(("family", "is_right"), [("poisson", True), ("gaussian", False)])
def test_residuals_of_counts_are_normal_only_under_the_right_family(rows, family, is_right):
    X, eta, _ = rows
    y = np.random.default_rng(1).poisson(np.exp(eta))
    model = AdditiveRegressor("clinic", family=family, **PLAIN).fit(X, y)
    display = ResidualDisplay.from_estimator(model, X, y)
    assert (kstest(display.residuals["residual"], "norm").pvalue > 0.01) == is_right
    np.testing.assert_allclose(display.residuals["fitted"], model.predict(X))
    ordered = display.axes_[1].lines[-1].get_ydata()
    np.testing.assert_allclose(ordered, np.sort(display.residuals["residual"]))


def test_a_classifier_with_two_groupings_is_drawn_on_its_own_scales(rows):
    X, eta, _ = rows
    X, y = (
        X.assign(rater=np.arange(len(X)) % 7),
        eta + np.random.default_rng(2).logistic(size=len(X)) > 0,
    )
    model = AdditiveClassifier(["clinic", "rater"], **PLAIN).fit(X, y)
    ax = TaskEffectsDisplay.from_estimator(model, grouping="rater", target_name="cure").ax_
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("effect on the log odds of cure", "rater")
    shared = TaskCurvesDisplay.from_estimator(model, X).shared
    assert shared.index.name == "age"
    assert shared.between(0, 1).all()
    assert shared.is_monotonic_increasing
