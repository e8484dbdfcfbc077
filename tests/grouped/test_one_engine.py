"""The default holds whatever the family and the groupings."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

import taskwise as tw
from benchmarks.groups_guard import STUDIES, deviances, read_study
from benchmarks.groups_panel import folds
from benchmarks.mixed_honesty import null_data
from taskwise import AdditiveClassifier, AdditiveRegressor
from taskwise.grouped.noise import LevelVariances

PLAIN = {"smooth": [], "varying": []}


@pytest.mark.parametrize("task", [["shop", "till"], ["till", "shop"]])
def test_a_grouping_that_means_nothing_changes_nothing(task):
    rng, n = np.random.default_rng(5), 5000
    X = pd.DataFrame({"shop": rng.integers(100, size=n), "till": rng.integers(8, size=n)})
    X["x"] = rng.uniform(-2, 2, n)
    level, bend, log_sd = rng.normal(size=(3, 100))[:, X.shop]
    y = level + bend * np.cos(2 * X.x) + np.exp(0.6 * log_sd) * rng.normal(0, 0.5, n)
    seen, found = X.index < n // 2, []
    for groupings, columns in (("shop", ["shop", "x"]), (task, X.columns)):
        model, new = AdditiveRegressor(groupings).fit(X[seen][columns], y[seen]), X[~seen][columns]
        assert model.noise_ == "per_task"
        inside = y[~seen].between(*model.predict_interval(new).T)[log_sd[~seen] > 0.8]
        found.append((np.mean((y[~seen] - model.predict(new)) ** 2), inside.mean()))
    assert found[1][0] == pytest.approx(found[0][0], rel=0.02)
    assert found[1][1] == pytest.approx(found[0][1], abs=0.02)
    assert found[1][1] > 0.82


@pytest.mark.filterwarnings("ignore::taskwise.UnseenTaskWarning")
@pytest.mark.parametrize("options", [{}, PLAIN], ids=["default", "plain"])
def test_three_binary_rows_a_child_predict_as_exact_integration_does(read_data, options):
    X = read_data("studies/obesity")
    y, test = X.pop("obese") == "yes", next(folds(X["id"]))
    model = AdditiveClassifier("id", **options).fit(X[~test], y[~test])
    chance = model.predict_proba(X[test])[:, 1]
    assert log_loss(y[test], chance) < 1.02 * 0.379  # by adaptive quadrature
    assert chance.mean() == pytest.approx(y[test].mean(), abs=0.01)
    assert "expectation propagation" in repr(model.summary())
    assert model.profile_.held_out.loss == pytest.approx(log_loss(y[test], chance), abs=0.04)


def test_laplace_stays_where_it_is_sound_or_is_asked_for(read_data):
    X = read_data("contraception")
    y = X.pop("use")
    auto, laplace = (
        AdditiveClassifier("district", integration=each, **PLAIN).fit(X, y).summary()
        for each in ("auto", "laplace")
    )
    assert repr(auto) == repr(laplace)
    X = read_data("toenail")[["patient", "month", "outcome"]]
    rough = AdditiveClassifier("patient", integration="laplace", **PLAIN).fit(X, X.pop("outcome"))
    assert "Laplace's approximation is rough" in repr(rough.summary())
    with pytest.raises(ValueError, match="integration must be one of"):
        AdditiveClassifier("patient", integration="exact").fit(X, X["month"] > 3)


@pytest.mark.parametrize("seed", range(3))
def test_rare_events_in_small_groups_do_not_run_away(seed):
    rng, n = np.random.default_rng(seed), 300
    home = rng.integers(100, size=n)
    X = pd.DataFrame({"home": home, "town": home // 3, "month": rng.integers(12, size=n)})
    X["x"] = rng.normal(size=n)
    y = rng.random(n) < expit(X.x / 2 - 4.5 + rng.normal(0, 3, 100)[home])
    model = AdditiveClassifier(["month", "town", "home"]).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.25)
    assert model.summary().components["sd"].max() < 8


@pytest.mark.filterwarnings("ignore::taskwise.DataWarning")
@pytest.mark.parametrize("study", ["seizures", "medical_spending", "rice_farms"])
def test_the_default_keeps_up_with_the_plain_model_under_heavy_tails(data_folder, study):
    case = next(case for case in STUDIES if case.file.endswith(study))
    data = read_study(case, data_folder)
    default, plain = (
        deviances(case, data, partial(case.means, plain=each)) for each in (False, True)
    )
    assert default.mean() < 1.05 * plain.mean()


def test_one_specification_has_one_fit():
    pupils = tw.datasets.load_hsb82()
    auto, common = (
        AdditiveRegressor("school", smooth=[], varying=["ses"], noise=noise)
        .fit(pupils[["school", "ses"]], pupils["m_ach"])
        .summary()
        for noise in ("auto", "common")
    )
    assert repr(auto) == repr(common)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_the_default_names_separation_in_one_cell_of_an_interaction(family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.indices((2, 2, 12)).reshape(3, -1).T, columns=["dose", "late", "bed"])
    X, y = X.assign(n=9), rng.binomial(9, 0.5, 48) * (X.dose + X.late != 1 + (X.dose == 0))
    size = {"trials" if family == "binomial" else "exposure": "n"}
    model = AdditiveRegressor("bed", family=family, interactions=[("dose", "late")], **size)
    with pytest.warns(tw.DataWarning, match="Separation"):
        model.fit(X, y)
    assert model.summary().coefficients["se"].max() < 10


def test_a_category_that_differs_by_group_is_not_said_to_be_pooled():
    rng = np.random.default_rng(3)
    group, kind, _ = np.indices((40, 3, 3)).reshape(3, -1)
    y = rng.normal(0, 2, 40)[group] + rng.normal(size=(40, 3))[group, kind] + rng.normal(size=360)
    X = pd.DataFrame({"group": group, "kind": np.array(list("abc"))[kind]})
    summary = AdditiveRegressor("group").fit(X, y).summary()
    assert not any("pooled" in note for note in summary.notes)
    sd = summary.components.set_index("term")["sd"]
    assert_allclose(sd[["kind[b]", "kind[c]"]], np.sqrt(2), rtol=0.25)


def test_the_summarys_variances_are_those_that_predict():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"g": np.arange(160) % 40, "x": rng.normal(size=160)})
    y = rng.poisson(np.exp(rng.normal(size=40)[X.g] + 0.3 * X.x))
    model = AdditiveRegressor("g", varying=[], noise="common").fit(X, y)
    level, noise = model.summary().components["variance"]
    parts = model.decompose(X)
    left = (y - parts["linear"] - parts["shared"]).groupby(X.g).transform("mean")
    assert_allclose(parts["task"], left * level / (level + noise / 4), atol=1e-8)


def test_a_gamma_of_extreme_skew_has_equal_tails():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"g": np.arange(1500) % 25})
    y = rng.gamma(0.02, 50 * np.exp(rng.normal(0, 0.4, 25))[X.g])
    with tw.warnings.expecting(tw.WildTargetWarning):
        model = AdditiveRegressor("g", family="gamma", **PLAIN).fit(X, y)
    lower, upper = model.predict_interval(X).T
    assert_allclose([np.mean(y < lower), np.mean(y > upper)], 0.05, atol=0.015)


def test_the_prior_of_the_levels_noise_is_recovered():
    rng = np.random.default_rng(0)
    dof = rng.integers(1, 30, 3000).astype(float)
    found = LevelVariances.learn(0, 2.0 * 8 / rng.chisquare(8, 3000) * rng.chisquare(dof), dof)
    assert_allclose([found.prior_dof, found.prior_scale], [8, 2], rtol=0.2)


@pytest.mark.parametrize("seed", [129, 183, 213, 255, 396, 642])
def test_a_slope_that_prediction_does_without_still_widens_its_standard_error(seed):
    """In these the slopes vary, but too little among so few groups to be chosen."""
    X, y = null_data(seed, 0.3)
    default, pooled = (
        AdditiveRegressor("group", **options).fit(X, y).summary().coefficients.loc["within"]
        for options in ({}, PLAIN)
    )
    assert default["df"] < pooled["df"] / 2
    assert default["p_value"] > 0.05
