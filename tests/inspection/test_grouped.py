"""Explanations, held-out scores, widened intervals and seasons of the grouped models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import taskwise as tw
from taskwise.grouped import explanation
from taskwise.warnings import UNSEEN, expecting
from tests.inspection.test_explanations import brute_force


def shops(n, seed=0):
    random, own = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(2, 20))
    X = pd.DataFrame(random.normal(size=(n, 2)), columns=["a", "b"])
    X = X.assign(shop=random.integers(20, size=n), days=random.integers(1, 4, n), idle=1.0)
    X["kind"] = random.choice(list("pqr"), n)
    level, slope = own[:, X["shop"]]
    signal = level + (1 + slope / 2) * X["a"] + np.sin(X["a"] * X["b"]) + 2 * (X["kind"] == "q")
    return X, signal + 0.3 * random.normal(size=n)


@pytest.fixture(scope="module")
def default():
    return tw.AdditiveRegressor("shop", interactions=[("b", "kind")]).fit(*shops(600))


def test_the_parts_are_the_shapley_values_with_the_population_for_an_unknown_group(
    default, monkeypatch
):
    (X, _), model = shops(8, 1), default.model_
    assert model.design.kernel is not None
    assert model.design.random_slopes
    background = model.schema.encoding.transform(X[:3])
    monkeypatch.setattr(explanation, "background_terms", lambda *_: background)
    players, X = ["a", "b", "kind", "days", "shop"], X.assign(shop=X["shop"].mask(X.index < 3, -1))

    @expecting(*UNSEEN)
    def score(donors):
        columns = {name: X[name].to_numpy()[at] for name, at in zip(players, donors.T, strict=True)}
        return default.predict(pd.DataFrame(columns).assign(idle=1.0))

    baseline, values = brute_force(score, 5, range(3), 5)
    found = default.explain(X[5:6]).iloc[0]
    assert found[["(baseline)", *players, "idle"]].tolist() == pytest.approx(
        [baseline, *values, 0], abs=1e-9
    )


PLAIN = {"task": "shop", "linear": ["a", "kind"], "smooth": [], "varying": []}


@pytest.mark.parametrize(
    ("model", "target", "link"),
    [
        (tw.AdditiveRegressor(**PLAIN, log_target=True), np.exp, np.log),
        (
            tw.AdditiveRegressor(**PLAIN, family="poisson", exposure="days"),
            lambda y: np.exp(y / 2).round(),
            np.log,
        ),
        (tw.AdditiveClassifier(**PLAIN, pos_label=False), lambda y: y > 1, logit),
        (
            tw.AdditiveRegressor(formula="y ~ a * kind + I(a^2) + offset(days) + (a | shop)"),
            np.positive,
            np.positive,
        ),
        (tw.AdditiveRegressor(formula="y ~ 0 + kind:a"), np.positive, np.positive),
    ],
)
def test_parts_sum_to_the_link_and_new_rows_score_as_those_left_out(model, target, link):
    (X, y), (new, later) = shops(1500), shops(1500, 1)
    model.fit(X, target(y))
    result = tw.check(model, new, target(later))
    assert result.problems == []
    loss = result.scores.loc["loss"]
    assert abs(loss["new"] - loss["held_out"]) < 3 * np.hypot(loss["new_se"], loss["held_out_se"])
    new = new[:50].assign(shop=new["shop"].mask(new.index < 2, -1))
    with expecting(*UNSEEN):
        parts = model.explain(new)
        means = model.predict_proba(new)[:, 0] if link is logit else model.predict(new)
    np.testing.assert_allclose(parts.sum(axis=1), link(means), atol=1e-9)
    assert not parts.filter(["b", "idle"]).to_numpy().any()


def test_a_doubled_error_is_found_and_intervals_widen_for_an_emptied_column(default):
    X, y = shops(500, 1)
    assert tw.check(default, X, y).scores.loc["coverage", "held_out"] == pytest.approx(
        0.9, abs=0.03
    )
    assert "mean absolute error" in tw.check(default, X, 2 * y - default.predict(X)).problems[0]
    for broken in X.assign(a=np.nan), X.assign(a=100 * X["a"]), X.assign(kind="new"):
        with expecting(*UNSEEN):
            lower, upper = default.predict_interval(broken).T
        assert np.mean((lower <= y) & (y <= upper)) > 0.86


def test_the_default_learns_the_weekday_and_the_plain_model_keeps_one_slope():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2024", periods=70).repeat(5), "shop": [*"abcde"] * 70})
    y = 5.0 * (X["day"].dt.day_of_week == 6) + random.normal(size=350)
    model = tw.AdditiveRegressor("shop").fit(X[:280], y[:280])
    assert (model.predict(X[280:]) - y[280:]).std() < 1.2
    assert model.explain(X).columns.tolist() == ["(baseline)", "day", "shop"]
    plain = tw.AdditiveRegressor("shop", smooth=[], varying=[]).fit(X, y)
    assert plain.summary().coefficients.index.tolist() == ["intercept", "day"]
