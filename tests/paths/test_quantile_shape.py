"""The shape of the noise may follow any column, and a task never does harm."""

import numpy as np
import pandas as pd
import pytest

import taskwise as tw
from taskwise.metrics import pinball_loss
from taskwise.metrics.scores import QUANTILES
from taskwise.warnings import UNSEEN, expecting


@pytest.mark.parametrize("levels", ["pq", "pqrs"])
def test_a_column_that_flips_the_skew_gets_its_own_tails(levels, tmp_path):
    rng, n_rows = np.random.default_rng(0), 2000 * len(levels)
    X = pd.DataFrame(
        {"x": rng.normal(size=6 * n_rows), "kind": rng.choice(list(levels), 6 * n_rows)}
    )
    y = X["x"] + np.where(X["kind"] == "p", 1, -1) * (rng.gamma(2, size=len(X)) - 2)
    tw.save(tw.QuantilePathRegressor().fit(X[:n_rows], y[:n_rows]), tmp_path / "model")
    below = y.to_numpy()[:, None] < tw.load(tmp_path / "model").predict(X, [0.05, 0.95])
    shares = pd.DataFrame(below)[n_rows:].groupby(X["kind"]).mean()
    assert np.abs(shares - [0.05, 0.95]).max(axis=None) < 0.015


def losses_with_and_without(X, y, task):
    found = []
    for table, option in (X, task), (X.drop(columns=task), None):
        model = tw.QuantilePathRegressor(task=option).fit(table[::2], y[::2])
        with expecting(*UNSEEN):
            found.append(pinball_loss(y[1::2], model.predict(table[1::2], QUANTILES)))
    return found


def test_an_idle_task_under_a_long_tail_does_no_harm():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=6000), "id": rng.integers(700, size=6000)})
    ours, plain = losses_with_and_without(X, X["x"] + rng.lognormal(0, 1.3, 6000), "id")
    assert ours < 1.005 * plain


def test_a_task_has_its_own_spread_where_the_rows_show_one():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2400), "id": np.arange(2400) % 60})
    spreads = np.where(X["id"] % 2, 3.0, 1.0)
    model = tw.QuantilePathRegressor(task="id").fit(X, X["x"] + spreads * rng.normal(size=2400))
    widths = np.diff(model.predict_interval(X))[:, 0] / (2 * 1.645 * spreads)
    assert pd.Series(widths).groupby(spreads).mean().tolist() == pytest.approx([1, 1], abs=0.12)


def test_a_column_of_the_group_does_not_give_away_a_rows_own_target():
    """With it, trees could read the target from the group's mean without the row."""
    rng, shop = np.random.default_rng(4), np.arange(6900) % 15
    X = pd.DataFrame({"size": np.sin(3.0 * shop), "shop": shop})
    y = 5 * np.cos(7.0 * shop) + rng.exponential(size=6900)
    model = tw.QuantilePathRegressor(task="shop").fit(X[:900], y[:900])
    in_use = pinball_loss(y[900:], model.predict(X[900:], QUANTILES))
    best = pinball_loss(
        y[900:], (5 * np.cos(7.0 * shop[900:]))[:, None] - np.log1p(-np.array(QUANTILES))
    )
    assert in_use < 1.02 * best
    assert model.profile_.held_out.loss == pytest.approx(in_use, rel=0.07)


@pytest.mark.parametrize("seed", [11, 13])
def test_a_new_group_does_not_get_the_shape_of_the_few_noisiest_rows(seed):
    random = np.random.default_rng(seed)

    def shops(n_shops, first):
        shop = np.repeat(np.arange(n_shops), 8)
        X = pd.DataFrame(random.normal(size=(n_shops, 3))[shop], columns=list("abc"))
        X = X.assign(r=random.normal(size=len(shop)), shop=first + shop)
        return X, random.gamma(2, 1, n_shops)[shop] + random.normal(size=len(shop)) / 4

    X, y = shops(200, 0)
    new, truth = shops(800, 200)
    with expecting(*UNSEEN):
        quantiles = tw.QuantilePathRegressor(task="shop").fit(X, y).predict(new, QUANTILES)
    constant = np.tile(np.quantile(y, QUANTILES), (len(new), 1))
    ours, theirs = (pinball_loss(truth, each, QUANTILES) for each in (quantiles, constant))
    assert ours < 1.1 * theirs
