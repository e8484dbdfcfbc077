"""The pure core: a new family of tasks, and models that were saved without their rows."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taskwise as tw
from taskwise.paths.core.family import TaskFamily
from taskwise.paths.core.fitting import encode_rows, fit_path
from taskwise.paths.core.options import Options
from taskwise.solvers.path import Bounds, Problem
from taskwise.tables.data import Data
from tests.store.examples import examples, fit, make_rows


@dataclass(frozen=True)
class Stock(TaskFamily):
    """A unit too many costs 1 and a unit too few θ, so the best stock is quantile θ / (1 + θ)."""

    def pose(self, design, rows):
        ends = np.array([[1.0], [9.0]])
        bounds = Bounds.linear((1, 9), -np.ones((2, 1)) * rows.weights, ends * rows.weights)
        return Problem(design, rows.target, bounds, (1.0, 9.0), 0.0, 1.0)


def test_a_family_that_only_poses_its_problem_is_tuned_and_solved():
    rng = np.random.default_rng(0)
    x = rng.random((400, 1))
    data = Data.read(x, 3 * x[:, 0] + rng.random(400))
    options = Options.of(tw.ParametricTaskModel(basis="linear", cv=2))
    model = fit_path(Stock(), encode_rows(data, options), options)
    stock = model.predict(data.frame, np.array([1.0, 4.0, 9.0]))
    assert_allclose(stock, 3 * x + [0.5, 0.8, 0.9], atol=0.1)


def without_rows(name, folder):
    model = fit(examples()[name])
    tw.save(model, folder / "bare", rows=False)
    return model, tw.load(folder / "bare")


@pytest.mark.parametrize(
    ("name", "at"),
    [("quantiles", 0.3), ("general", 0.3), ("shared_classifier", "7")],
)  # fmt: skip
def test_without_rows_only_intervals_of_linear_effects_are_refused(name, at, tmp_path):
    (whole, bare), (X, y) = without_rows(name, tmp_path), make_rows()
    assert_array_equal(bare.predict(X), whole.predict(X))
    assert bare.effects(at).equals(whole.effects(at))
    if name == "quantiles":
        assert_array_equal(bare.cdf(X, y), whole.cdf(X, y))
    with pytest.raises(ValueError, match="interval for an effect needs the training rows"):
        bare.effects(at, coverage=0.9)


def test_without_rows_effects_on_a_curved_basis_are_refused(tmp_path):
    _, bare = without_rows("task_quantiles", tmp_path)
    with pytest.raises(ValueError, match="curved basis needs the training rows"):
        bare.effects(0.5)
