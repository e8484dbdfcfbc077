"""The league table: means against their definitions, slopes against predictions, and ranks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import taskwise
from taskwise import AdditiveRegressor


def classes(n_groups=12, size=25):
    generator = np.random.default_rng(0)
    group = np.repeat(np.arange(n_groups), size)
    level, slope = generator.normal(size=(2, n_groups))
    X = pd.DataFrame({"group": group, "x": 50 + 10 * generator.normal(size=len(group)) + group})
    X["kind"] = generator.choice(list("abc"), len(group))
    y = level[group] + (0.2 + slope[group] / 10) * (X["x"] - 55) + generator.normal(size=len(X))
    return X, y + slope[group] * (X["kind"] == "c")


@pytest.fixture(scope="module")
def fitted():
    X, y = classes()
    weights = np.arange(len(y)) % 3 + 1
    return X, y, weights, AdditiveRegressor("group").fit(X, y, weights)


def test_raw_and_adjusted_means_follow_their_definitions(fitted):
    X, y, weights, model = fitted
    table = model.task_effects()
    for group in (0, 7):
        own = X["group"] == group
        everyone = np.average(model.predict(X.assign(group=group)), weights=weights)
        assert table.loc[group, "raw_mean"] == pytest.approx(
            np.average(y[own], weights=weights[own])
        )
        assert table.loc[group, "adjusted_mean"] == pytest.approx(everyone)
    assert table.sort_values("rank")["effect"].is_monotonic_decreasing


def test_a_slope_with_curves_is_the_line_through_the_groups_own_part(fitted):
    X, _, weights, model = fitted
    own = model.decompose(X.assign(group=3))["task"]
    lines = np.column_stack([np.ones(len(X)), X["x"], X["kind"] == "b", X["kind"] == "c"])
    root = np.sqrt(weights)
    expected = np.linalg.lstsq(lines * root[:, None], own * root)[0]
    terms = ["intercept", "x", "kind[b]", "kind[c]"]
    found = [model.task_effects(term=term).loc[3, "effect"] for term in terms]
    assert_allclose(found, expected, atol=1e-6)


def test_a_term_without_slopes_is_refused_with_the_choices(fitted):
    X, y, _, model = fitted
    with pytest.raises(ValueError, match=r"'kind\[b\]', 'kind\[c\]'"):
        model.task_effects(term="kind")
    with pytest.raises(ValueError, match="not one of the model's groupings: 'group'"):
        model.task_effects(grouping="x")
    with pytest.raises(ValueError, match="Name its column in varying"):
        AdditiveRegressor("group", smooth=[], varying=[]).fit(X, y).task_effects(term="x")


def test_rank_intervals_hold_the_true_ranks_and_are_not_trivial():
    held, widths = [], []
    for seed in range(10):
        generator = np.random.default_rng(seed)
        X, level = pd.DataFrame({"group": np.arange(300) % 30}), generator.normal(size=30)
        y = level[X["group"]] + 1.5 * generator.normal(size=300)
        table = AdditiveRegressor("group", smooth=[], varying=[]).fit(X, y).task_effects()
        truth = pd.Series(-level).rank()
        held.append(truth.between(table["rank_lower"], table["rank_upper"]).mean())
        widths.append((table["rank_upper"] - table["rank_lower"]).mean())
    assert 0.87 < np.mean(held) < 0.97
    assert np.mean(widths) < 15


def test_groups_that_do_not_differ_could_have_nearly_any_rank():
    X = pd.DataFrame({"group": np.arange(80) % 8})
    table = AdditiveRegressor("group").fit(X, np.arange(80) // 8).task_effects()
    assert (table["rank_lower"] == 1).all()
    assert (table["rank_upper"] == 8).all()


def test_a_file_without_rows_leaves_out_the_mean_of_a_single_row(tmp_path):
    X, y = classes()
    X.loc[0, "group"] = 99
    model = AdditiveRegressor("group", smooth=[], varying=[]).fit(X, y)
    expected = model.task_effects()
    assert expected.loc[99, "raw_mean"] == pytest.approx(y[0])
    taskwise.save(model, tmp_path / "model", rows=False)
    expected.loc[99, "raw_mean"] = np.nan
    pd.testing.assert_frame_equal(taskwise.load(tmp_path / "model").task_effects(), expected)


def test_intercepts_and_slopes_are_those_of_ranef():
    pupils = taskwise.datasets.load_hsb82()
    options = {
        "smooth": [],
        "varying": ["ses"],
        "noise": "common",
        "interactions": [("ses", "sector")],
    }
    model = AdditiveRegressor("school", linear=["ses", "sector", "minrty"], **options)
    model.fit(pupils.drop(columns="m_ach"), pupils["m_ach"])
    found = [model.task_effects(term=term).loc[2990, "effect"] for term in ("intercept", "ses")]
    # ranef(lmer(m_ach ~ ses * sector + minrty + (1 + ses | school))) for that school
    assert_allclose(found, [3.485769, 0.2767509], rtol=2e-3)


@pytest.mark.parametrize("options", [{}, {"smooth": [], "varying": []}])
def test_limits_of_no_width_come_with_a_warning(options):
    x, noise = np.random.default_rng(0).normal(size=(2, 10, 20))
    X = pd.DataFrame({"g": np.tile(np.arange(20), 10), "x": x.ravel()})
    y = 2 * X["x"] + (noise - noise.mean(axis=0)).ravel()
    model = AdditiveRegressor("g", **options).fit(X, y)
    with pytest.warns(taskwise.DesignWarning, match="cannot tell them apart"):
        model.task_effects()
