"""ParametricTaskModel against Clarabel, and its refusals of what Theorem 1 does not cover."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from taskwise import ParametricTaskModel, QuantilePathRegressor, SharedFeatureClassifier
from tests.oracles import minimise

SPAN = (-1.0, 2.0)
ABSOLUTE = ((-1, 0, 1), (1, 0, 1))
HINGE = ((-1, 0, 1), (0, 0, 1))
TUBE = ((-2, -0.5, 0.3, 1), (3, 0, 0, 0.7))
RAISED = ((-2, -1, 0.2, 0.9, 2), (4, 1.5, 0.5, 0.8, 3))  # four pieces, and never zero
PINBALL = ((-1, 0, 1), ((1, 0, 0), (0, 0, 1)))
SLIDING = ((-2, -0.5, 0.5, 2), ((3, 0, 0, 0.3), (2, 1.2, 1, 4)))  # three pieces that all turn


class Case(NamedTuple):
    """A problem, and its objective written from the definition."""

    x: np.ndarray
    y: np.ndarray
    counts: np.ndarray
    knots: np.ndarray
    values: np.ndarray
    loss: tuple
    residual: str
    weights: str
    alpha: float

    def fit(self, **options):
        model = ParametricTaskModel(
            loss_knots=self.loss[0],
            loss_values=self.loss[1],
            residual=self.residual,
            weights=self.weights,
            theta_range=SPAN,
            alpha=self.alpha,
            basis="linear",
            standardize=False,
            **{"share": None} | options,
        )
        return model.fit(
            self.x, self.y, self.counts, weight_knots=self.knots, weight_values=self.values
        )

    def weights_at(self, theta):
        rows = zip(self.knots, self.values, strict=True)
        if self.weights == "linear":
            return self.counts * [np.interp(theta, k, v, left=0, right=0) for k, v in rows]
        return self.counts * [np.pad(v, 1)[np.searchsorted(k, theta)] for k, v in rows]

    def pieces_at(self, theta, fits):
        """The lines whose maximum is each row's loss."""
        knots, ends = np.array(self.loss[0]), np.broadcast_to(self.loss[1], (2, len(self.loss[0])))
        values = ends[0] + (theta - SPAN[0]) / (SPAN[1] - SPAN[0]) * (ends[1] - ends[0])
        r = 1 - np.diag(self.y) @ fits if self.residual == "margin" else self.y - fits
        lines = zip(knots, values, np.diff(values) / np.diff(knots), strict=False)
        return [value + slope * (r - knot) for knot, value, slope in lines]

    def objective_at(self, theta, intercept, slopes, factor):
        """With D = factor @ factor.T."""
        losses = np.max(self.pieces_at(theta, intercept + self.x @ slopes), axis=0)
        whitened = np.linalg.lstsq(factor, slopes)[0]
        return self.weights_at(theta) @ losses + self.alpha * whitened @ whitened

    def optimum_at(self, theta, factor):
        intercept, whitened = cp.Variable(), cp.Variable(factor.shape[1])
        losses = cp.maximum(*self.pieces_at(theta, intercept + self.x @ factor @ whitened))
        minimise(self.weights_at(theta) @ losses + self.alpha * cp.sum_squares(whitened))
        return self.objective_at(theta, intercept.value, factor @ whitened.value, factor)


def make_case(seed, loss, residual, weights, shape, n=24, d=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d))
    y = x[:, :3] @ [1, -0.5, 0] + rng.normal(size=n)
    knots = np.sort(rng.uniform(SPAN[0] - 0.5, SPAN[1] + 0.5, (n, 5)), axis=1)
    if shape == "ties":  # few distinct rows and targets, whose weights all jump together
        x, y, knots = np.sign(x), np.clip(np.round(y), -1, 1), np.round(2 * knots) / 2
    elif shape == "jumps":
        knots[:, 2] = knots[:, 1]
    elif shape == "empty":  # no rows at either end nor in the middle, and some rows alone
        knots = rng.choice([-0.7, 0.9], (n, 1)) + np.sort(rng.uniform(0, 0.8, (n, 5)), axis=1)
    values = rng.random((n, 5 - (weights == "constant")))
    values *= rng.random(values.shape) < 0.8
    y = np.where(y > 0, 1.0, -1.0) if residual == "margin" else y
    counts, alpha = rng.choice([0, 1, 1, 3], n), 10 ** rng.uniform(-2, 1)
    return Case(x, y, counts, knots, values, loss, residual, weights, alpha)


def assert_optimal(case, model, thetas):
    sizes, axes = np.linalg.eigh(model.representation_)
    factor = axes[:, sizes > 1e-12] * np.sqrt(sizes[sizes > 1e-12])
    for theta in thetas:
        intercept, *slopes = model.effects(theta)["estimate"]
        assert_allclose(model.predict(case.x, theta), intercept + case.x @ slopes, atol=1e-9)
        least = case.optimum_at(theta, factor)
        assert abs(case.objective_at(theta, intercept, slopes, factor) - least) < 1e-7 * (1 + least)


FORMS = {
    "a-absolute": (ABSOLUTE, "difference", "linear"),
    "a-tube": (TUBE, "difference", "linear"),
    "a-raised": (RAISED, "difference", "constant"),
    "a-hinge": (HINGE, "margin", "linear"),
    "a-raised-margin": (RAISED, "margin", "linear"),
    "b-pinball": (PINBALL, "difference", "constant"),
    "b-sliding": (SLIDING, "difference", "constant"),
    "b-sliding-margin": (SLIDING, "margin", "constant"),
}


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(["plain", "jumps", "empty", "ties"])))
@pytest.mark.parametrize("form", FORMS)
def test_path_is_optimal_at_random_theta(form, seed, shape):
    case = make_case(seed, *FORMS[form], shape)
    thetas = np.linspace(*SPAN, 6, endpoint=False) + np.random.default_rng(seed).uniform(0, 0.5, 6)
    assert any(not case.weights_at(theta).any() for theta in thetas) == (shape == "empty")
    assert_optimal(case, case.fit(), thetas)


@pytest.mark.parametrize("share", ["subspace", "variables"])
@pytest.mark.parametrize("form", ["a-tube", "b-sliding-margin"])
def test_path_is_optimal_for_the_learned_representation(form, share):
    case = make_case(5, *FORMS[form], "jumps", d=5)._replace(alpha=0.5)
    model = case.fit(share=share)
    assert np.trace(model.representation_) == pytest.approx(1)
    assert_optimal(case, model, np.random.default_rng(0).uniform(*SPAN, 4))


def test_path_is_optimal_with_degenerate_columns_and_more_columns_than_rows():
    case = make_case(6, *FORMS["a-tube"], "jumps", n=10, d=12)
    case.x[:, 3:6] = np.column_stack([np.ones(10), case.x[:, 0], case.x[:, 0] - case.x[:, 1]])
    assert_optimal(case, case.fit(), np.random.default_rng(0).uniform(*SPAN, 4))


@pytest.mark.parametrize("shape", ["jumps", "empty"])
@pytest.mark.parametrize("form", ["a-raised-margin", "b-sliding"])
def test_objective_is_the_integral_along_the_path(form, shape):
    case = make_case(7, *FORMS[form], shape, n=12)
    model = case.fit()
    edges = np.unique(np.clip(np.append(model.path_.knots, case.knots), *SPAN))
    halves = np.diff(edges) / 2
    # The objective is quadratic between edges, where two Gauss points are exact.
    thetas = np.concatenate([edges[:-1] + halves * (1 + side / np.sqrt(3)) for side in (-1, 1)])
    heights = [
        case.objective_at(theta, fit[0], fit[1:], np.eye(3))
        for theta, fit in zip(thetas, model.path_(thetas), strict=True)
    ]
    assert model.objective_ == pytest.approx(np.tile(halves, 2) @ heights, rel=1e-7)


def test_pinball_loss_gives_the_quantile_path():
    x, y = make_case(0, *FORMS["b-pinball"], "plain")[:2]
    options = {"alpha": 1.0, "basis": "linear"}
    general = ParametricTaskModel(loss_values=PINBALL[1], **options).fit(x, y)
    quantiles = QuantilePathRegressor(location=None, noncrossing=False, **options).fit(x, y)
    assert_allclose(general.predict(x, [0.2, 0.7]), quantiles.predict(x, [0.2, 0.7]), atol=1e-6)


def test_steps_of_unit_length_are_finitely_many_tasks():
    case = make_case(0, HINGE, "margin", "constant", "plain")
    uses = case.values[:, :3]
    general = case._replace(knots=[-1, 0, 1, 2], values=uses, alpha=0.5).fit(share="subspace")
    finite = SharedFeatureClassifier(alpha=3 * 0.5, standardize=False)
    finite.fit(case.x, case.y, case.counts, task_weights=uses)
    assert general.objective_ == pytest.approx(finite.objective_, rel=1e-3)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": 10 + rng.normal(size=40), "kind": rng.choice(["x", "y", "z"], 40)})
    return X, X["price"] + (X["kind"] == "y") + 0.3 * rng.normal(size=40)


FADING = {"weight_values": np.column_stack([np.linspace(0, 1, 40), np.linspace(1, 0, 40)])}


@pytest.mark.parametrize(
    ("options", "given", "reason"),
    [
        ({"loss_values": PINBALL[1]}, FADING, "product is quadratic"),
        ({"loss_knots": (-1, 0, 1, 2), "loss_values": (0, 0, 1, 1)}, {}, "not convex.* r = 1"),
        ({"loss_values": ((1, 0, 1), (0, 1, 0))}, {}, "not convex"),
        ({"loss_values": (1, -1, 1)}, {}, "never be negative"),
        ({"loss_values": (0, 1, 3)}, {}, "never be negative"),
        ({"loss_values": (3, 1, 0)}, {}, "never be negative"),
        ({"loss_values": (1, 1, 1)}, {}, "loss is constant"),
        ({"loss_knots": (0, 1), "loss_values": (0, 1)}, {}, "three or more increasing"),
        ({"loss_knots": (0, 0, 1)}, {}, "three or more increasing"),
        ({"loss_values": (1, 0)}, {}, r"loss_values must have shape \(3,\)"),
        ({"loss_values": np.abs}, {}, "loss_values must be an array of finite numbers"),
        ({"loss_knots": (-np.inf, 0, 1)}, {}, "loss_knots must be an array of finite numbers"),
        ({"residual": "squared"}, {}, "residual must be one of"),
        ({"residual": "margin"}, {}, "needs a target of -1 and"),
        ({"weights": "cubic"}, {}, "weights must be one of"),
        ({"theta_range": (1, 0)}, {}, "theta_range must be an increasing pair"),
        ({"theta": 2}, {}, "theta 2 is outside"),
        ({}, {"weight_knots": (0, 1)}, "needs weight_values"),
        ({}, {"weight_values": (1, -1)}, "must not be negative"),
        ({}, {"weight_values": (1, np.nan)}, "weight_values must be an array of finite numbers"),
        ({}, {"weight_values": [[1, 1], [1]]}, "weight_values must be an array of finite numbers"),
        ({}, {"weight_values": np.ones((39, 2))}, r"shape \(39, 2\).* all 40 rows"),
        ({}, {"weight_knots": [0], "weight_values": [1]}, "two or more knots"),
        ({"weights": "constant"}, {"weight_values": (1, 1)}, "each interval between knots"),
        ({}, {"weight_knots": (1, 0), "weight_values": (1, 1)}, "must not decrease"),
        ({}, {"weight_values": (0, 0)}, "Every weight is zero"),
        ({}, {"weight_knots": (2, 3), "weight_values": (1, 1)}, "Every weight is zero"),
        ({}, {"sample_weight": np.full(40, np.nan)}, "sample_weight is missing .* 40 rows"),
    ],
)
def test_refusals_give_the_reason(table, options, given, reason):
    with pytest.raises(ValueError, match=reason):
        ParametricTaskModel(**options).fit(*table, **given)


def test_missing_target_ids_and_theta_out_of_range_are_refused(table):
    X, y = table
    model = ParametricTaskModel(alpha=1, basis="linear")
    with pytest.raises(ValueError, match=r"target 'sold' is missing .* 2 rows"):
        model.fit(X, y.mask(X.index < 2).rename("sold"))
    with pytest.raises(ValueError, match=r"'code' .* looks like an id"):
        model.fit(X.assign(code=[f"row{row}" for row in X.index]), y)
    with pytest.raises(ValueError, match=r"theta 1\.5 is outside the fitted range, 0 to 1"):
        model.fit(X, y).predict(X, 1.5)


def test_one_row_other_column_order_and_unseen_category(table):
    X, y = table
    model = ParametricTaskModel(alpha=0.1, basis="linear", theta=0.3).fit(X, y, **FADING)
    assert_allclose(model.predict(X.iloc[[5], ::-1]), model.predict(X, [0.1, 0.3])[5, 1:])
    shares = X["kind"].value_counts(normalize=True)
    average = sum(share * model.predict(X.assign(kind=kind)) for kind, share in shares.items())
    with pytest.warns(UserWarning, match="count as average") as caught:
        assert_allclose(model.predict(X.assign(kind="w")), average)
    assert len(caught) == 1


def test_weights_drop_and_repeat_rows_in_any_order(table):
    X, y = table
    rng, values = np.random.default_rng(1), FADING["weight_values"]
    counts = rng.choice([0, 1, 3], len(X))
    rows = rng.permutation(np.repeat(X.index, counts))
    model = ParametricTaskModel(alpha=0.1, basis="spline")
    weighted = model.fit(X, y, counts, weight_values=values).predict(X, [0.2, 0.9])
    model.fit(X.loc[rows], y[rows], weight_values=values[rows])
    assert_allclose(model.predict(X, [0.2, 0.9]), weighted, atol=1e-8)


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_default_predictions_follow_the_units_of_the_target(table, scale, shift):
    X, y = table
    moved = ParametricTaskModel(cv=2).fit(X, scale * y + shift, **FADING).predict(X)
    expected = ParametricTaskModel(cv=2).fit(X, y, **FADING).predict(X)
    assert_allclose((moved - shift) / scale, expected, atol=1e-3)


def test_constant_target(table):
    model = ParametricTaskModel().fit(table[0], np.full(40, 3.0), **FADING)
    assert_allclose(model.predict(table[0], [0, 0.5, 1]), 3, atol=1e-7)


def test_tuning_survives_folds_without_any_weight(table):
    X, y = table
    values = np.zeros((40, 2))
    values[0] = 1
    model = ParametricTaskModel().fit(X, y, weight_values=values)
    assert_allclose(model.predict(X), y[0], atol=1e-6)


def test_automatic_basis_bends_when_the_data_do():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (120, 1))
    model = ParametricTaskModel(loss_knots=TUBE[0], loss_values=TUBE[1], cv=2)
    model.fit(x, 3 * np.sin(2 * x[:, 0]) + 0.3 * rng.normal(size=120))
    assert model.score(x, 3 * np.sin(2 * x[:, 0])) > 0.95
