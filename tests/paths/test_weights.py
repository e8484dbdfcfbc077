"""Copies, the scale of the weights and grouped splitters, in models that tune on held-out rows."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

import taskwise as tw

_PATH = {"categorical": ["shop"], "basis": "linear", "share": None, "cv": 3}
MODELS = {
    "shared": partial(tw.SharedFeatureRegressor, "shop"),
    "general": partial(tw.ParametricTaskModel, **_PATH),
    "costs": partial(tw.CostPathClassifier, **_PATH),
}


def shops(name, seed):
    rng, shop = np.random.default_rng(seed), np.repeat(np.arange(20), 10)
    X = pd.DataFrame({"shop": shop, "price": rng.normal(size=200)})
    y = 2 * X["price"] + np.sin(shop) + rng.normal(size=200)
    return X, y > 0 if name == "costs" else y


@pytest.mark.parametrize("name", MODELS)
def test_copies_and_large_weights_do_not_mislead_the_tuning(name):
    (X, y), new = shops(name, 0), shops(name, 1)
    counted = MODELS[name]().fit(X, y, np.full(200, 10))
    repeated = MODELS[name]().fit(pd.concat([X] * 10), np.tile(y, 10))
    assert repeated.alpha_ == pytest.approx(counted.alpha_)
    assert counted.score(*new) > 0.72

    weights = np.random.default_rng(2).uniform(50, 300, 200)
    survey, shares = (
        MODELS[name](weight_kind="precision").fit(X, y, scale * weights) for scale in (1, 1e-5)
    )
    assert survey.alpha_ == pytest.approx(shares.alpha_)
    assert survey.score(*new) > 0.72


@pytest.mark.parametrize("name", MODELS)
def test_a_grouped_splitter_gets_the_task_or_the_groups(name):
    X, y = shops(name, 0)
    model = MODELS[name](cv=GroupKFold(3))
    by_hand = MODELS[name](cv=list(GroupKFold(3).split(X, groups=X["shop"]))).fit(X, y)
    model.fit(X, y, **({} if name == "shared" else {"groups": X["shop"]}))
    assert model.alpha_ == by_hand.alpha_
