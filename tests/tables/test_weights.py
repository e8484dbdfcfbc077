"""Weights, copies and groups mean the same to every estimator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold

import taskwise as tw
from taskwise.tables.copies import find_copies
from taskwise.tables.data import Data
from taskwise.tables.splits import make_splits
from tests.store.examples import examples, make_rows

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"g": np.arange(120) % 12, "x": RANDOM.normal(size=120)})
Y = 2 * X["x"].to_numpy() + RANDOM.normal(size=12)[X["g"]] + RANDOM.normal(size=120)
REPEATED = RANDOM.permutation(np.repeat(np.arange(120), 5))


@pytest.mark.parametrize("y", [Y, Y > 0])
def test_copies_stay_on_one_side_of_every_split(y):
    data = Data.read(X.iloc[REPEATED], y[REPEATED])
    splits = make_splits(4, data, data.frame["g"].to_numpy(), 0)
    sides = [tuple(map(data.take, split)) for split in splits] + [data.holdout(0, "g")]
    for train, test in sides:
        assert not set(train.frame["x"]) & set(test.frame["x"])
        assert 100 <= len(test) <= 150


@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_rows_equal_by_chance_are_not_copies(rate):
    generator = np.random.default_rng(1)
    cells = pd.DataFrame(generator.integers(4, size=(3000, 3)))
    assert find_copies(cells, generator.random(3000) < rate * (1 + cells[0]) / 3) is None
    assert find_copies(cells, generator.poisson(20 + 3 * cells[0])) is None


@pytest.mark.parametrize("name", examples())
def test_the_scale_of_precisions_is_immaterial(name):
    (rows, y), model = make_rows(), examples()[name].set_params(weight_kind="precision")
    y = y > 0.3 if hasattr(model, "decision_function") else y
    weights = np.resize([1.0, 2.0, 5.0], len(y))
    fits = [clone(model).fit(rows, y, sample_weight=scale * weights) for scale in (2**-9, 2**7)]
    assert_allclose(*(getattr(fit, "decision_function", fit.predict)(rows) for fit in fits))


@pytest.mark.parametrize("weights", [np.full(120, 1 / 120), RANDOM.integers(50, 300, 120)])
def test_frequencies_that_are_no_counts_get_one_warning(weights):
    members = [tw.AdditiveRegressor("g", smooth=[], varying=[])] * 2
    with pytest.warns(tw.TaskwiseWarning) as caught:
        tw.BlendRegressor(members, "g", cv=2).fit(X, Y, sample_weight=weights)
    (message,) = (str(each.message) for each in caught if each.category is tw.WeightWarning)
    assert "weight_kind='precision'" in message


@pytest.mark.filterwarnings("error::taskwise.warnings.WeightWarning")
def test_counts_get_no_warning_and_an_unknown_kind_is_refused():
    model = examples()["general"]
    model.fit(X, Y, sample_weight=np.resize([0, 1, 400], 120))
    with pytest.raises(ValueError, match="weight_kind must be one of"):
        model.set_params(weight_kind="survey").fit(X, Y)


class Watched(GroupKFold):
    def split(self, X, y=None, groups=None):
        Watched.groups = groups
        return super().split(X, y, groups)


@pytest.mark.parametrize(
    "model",
    [
        tw.MultiTaskSVR("g", coupling=0.1, gamma=0.1, epsilon=0.1),
        tw.BackfitRegressor("g", smooth=[], stop="ev"),
        tw.BlendRegressor([tw.BackfitRegressor("g", smooth=[])], "g"),
        tw.SharedFeatureRegressor("g"),
        tw.QuantilePathRegressor(task="g", basis="linear"),
    ],
)
def test_a_grouped_splitter_gets_the_task(model):
    Watched.groups = None
    clone(model).set_params(cv=Watched(3)).fit(X, Y)
    assert Watched.groups.tolist() == X["g"].tolist()


def test_without_a_task_a_grouped_splitter_gets_groups_or_an_error():
    model, groups = tw.CostPathClassifier(basis="linear", cv=Watched(3)), np.arange(120) // 20
    with pytest.raises(ValueError, match=r"fit\(X, y, groups="):
        model.fit(X, Y > 0)
    model.fit(X, Y > 0, groups=groups)
    assert Watched.groups.tolist() == groups.tolist()


def test_given_groups_stay_whole_in_a_number_of_folds_and_other_splitters_ignore_them():
    data = Data.read(X, Y, groups=X["g"])
    for train, test in make_splits(3, data, np.zeros(120, dtype=int), 0):
        assert not set(X["g"][train]) & set(X["g"][test])
    assert len(make_splits(KFold(4), data, np.zeros(120, dtype=int), 0)) == 4
