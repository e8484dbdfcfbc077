"""Explanations sum to the prediction, and are Shapley values by brute force."""

from copy import copy
from itertools import combinations, product
from math import comb

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import logit

import taskwise as tw
from taskwise.paths.first_stage.shapley import explain_ensemble
from taskwise.plots import ExplanationDisplay, ShiftDisplay
from taskwise.warnings import UNSEEN, expecting
from tests.store.examples import FROZEN, make_rows


def table(n, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "a": random.normal(size=n),
            "b": random.normal(size=n),
            "kind": random.choice(list("pqrs"), n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(90, size=n), "D"),
            "shop": random.integers(12, size=n).astype(str),
            "idle": 1.0,
        },
        index=np.arange(n) + 100,
    )
    signal = X["a"] * X["b"] + 2 * X["a"] + 2 * (X["kind"] == "q") * (X["b"] > 0)
    signal += 2 * (X["day"].dt.day_of_week > 4) + X["shop"].astype(int) / 4
    return X.assign(b=X["b"].mask(random.random(n) < 0.1)), signal + 0.3 * random.normal(size=n)


def brute_force(score, row, background, n_players):
    """Shapley's own sum. ``score(donors)`` takes each player's values from its donor's row."""

    def worth(coalition):
        choices = [[row] if j in coalition else background for j in range(n_players)]
        return score(np.array(list(product(*choices)))).mean()

    values = np.zeros(n_players)
    for j, size in product(range(n_players), range(n_players)):
        for others in combinations(set(range(n_players)) - {j}, size):
            values[j] += (worth({*others, j}) - worth(set(others))) / comb(n_players - 1, size)
    return worth(set()), values / n_players


@pytest.fixture(scope="module")
def quantiles():
    X, y = table(500)
    return tw.QuantilePathRegressor().fit(X, np.exp(y / 3))


def test_an_ensemble_has_the_exact_shapley_values(quantiles):
    ensemble, encoding = (
        quantiles.model_.first_stage.ensembles.location,
        quantiles.model_.schema.encoding,
    )
    assert ensemble.forests
    assert ensemble.basis.kernel is not None
    x = encoding.transform(table(500)[0][:40])
    owners = np.minimum(pd.factorize(np.array([term.column for term in encoding.terms]))[0], 3)
    parts = explain_ensemble(ensemble, x, x[:4], owners, 4)

    def score(donors):
        return ensemble.predict(x[donors[:, owners], np.arange(len(owners))])

    for row in 7, int(table(500)[0]["b"][:40].isna().argmax()):
        baseline, values = brute_force(score, row, range(4), 4)
        assert [parts.baseline, *parts.values[row]] == pytest.approx([baseline, *values], abs=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"log_target": True, "quantile": 0.8},
        {"task": "shop"},
        {"alpha": 1.0, "basis": "spline"},
    ],
    ids=str,
)
def test_parts_sum_to_the_quantile_and_an_unused_column_has_none(options, tmp_path):
    (X, y), (new, _) = table(400), table(50, 1)
    tw.save(tw.QuantilePathRegressor(**options).fit(X, np.exp(y / 3)), tmp_path / "m", rows=False)
    model, new = tw.load(tmp_path / "m"), new.assign(a=new["a"].mask(new.index < 103))
    parts = model.explain(new)
    assert parts.columns.tolist() == ["(baseline)", *X]
    assert parts.index.equals(new.index)
    np.testing.assert_allclose(parts.sum(axis=1), model.predict(new), rtol=1e-10)
    assert not parts["idle"].any()
    assert np.ptp(parts["(baseline)"]) < 1e-10
    assert parts.iloc[:, 1:].abs().mean().idxmax() == "a"
    pd.testing.assert_frame_equal(model.explain(new[7:8]), parts[7:8], atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01, "basis": "linear"}], ids=str)
def test_an_additive_truth_is_recovered_in_the_targets_units(options):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 3))
    y = 10 + 3 * X[:, 0] - X[:, 1] + 0.3 * random.normal(size=1500)
    parts = tw.QuantilePathRegressor(**options).fit(X, y).explain(X[:200])
    truth = np.column_stack([np.full(200, y.mean()), (X[:200] - X.mean(axis=0)) * [3, -1, 0]])
    assert parts.columns.tolist() == ["(baseline)", "x0", "x1", "x2"]
    assert np.abs(parts - truth).mean().max() < 0.08


@pytest.mark.parametrize(
    ("cuts", "options"),
    [
        ([2], {"pos_label": "0"}),
        ([2], {"task": "shop"}),
        ([2], {"alpha": 1.0, "basis": "linear"}),
        ([1, 3], {}),
        ([1, 3], {"task": "shop"}),
    ],
    ids=str,
)
def test_parts_sum_to_the_log_odds_of_any_class(cuts, options):
    (X, y), (new, _) = table(300), table(30, 1)
    model = tw.CostPathClassifier(**options).fit(X, np.digitize(y, cuts).astype(str))
    new.loc[100, "a"], new.loc[101, "shop"] = np.nan, "new"
    with expecting(*UNSEEN):
        log_odds, parts = logit(model.predict_proba(new)), model.explain(new)
        lowest = model.explain(new, label="0")
    usual = log_odds.max(axis=1) if len(cuts) > 1 else log_odds[:, int(model.pos_label_)]
    np.testing.assert_allclose(parts.sum(axis=1), usual, atol=1e-8)
    np.testing.assert_allclose(lowest.sum(axis=1), log_odds[:, 0], atol=1e-8)
    assert not parts["idle"].any()
    assert np.ptp(lowest["(baseline)"]) < 1e-10
    assert lowest["a"].corr(new["a"]) < -0.9
    assert lowest["shop"][2:].corr(new["shop"][2:].astype(int)) < -0.3
    with pytest.raises(ValueError, match="label='high' is not one of the classes"):
        model.explain(new[2:], label="high")


def test_an_older_files_default_model_is_explained_from_the_mean_row(quantiles):
    old, new = copy(quantiles), table(20, 1)[0]
    del old.profile_
    np.testing.assert_allclose(old.explain(new).sum(axis=1), quantiles.predict(new))
    with pytest.raises(ValueError, match="saved by an earlier release"):
        tw.load(FROZEN / "quantiles.model").explain(make_rows()[0])


def test_the_pictures_show_the_parts_and_the_shares(quantiles):
    new = table(200, 1)[0]
    display = ExplanationDisplay.from_estimator(quantiles, new, row=3, max_columns=2)
    names = [each.get_text() for each in display.ax_.get_yticklabels()]
    assert names[::4] == ["baseline", "prediction"]
    assert names[3] == "3 other columns"
    last = display.ax_.patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(quantiles.predict(new)[3])
    with pytest.raises(ValueError, match="row must be a position"):
        ExplanationDisplay.from_estimator(quantiles, new, row=200)
    for column in "b", "kind", "day", "idle":
        shares = ShiftDisplay.from_estimator(quantiles, new, column).shares
        assert shares.sum().tolist() == pytest.approx([1, 1])
        assert (shares["new"] - shares["training"]).abs().max() < 0.1
    pyplot.close("all")
