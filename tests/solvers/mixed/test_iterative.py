"""The iterative solver for crossed groupings, against dense matrices and the dense solver."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from taskwise import AdditiveRegressor, task_influence
from taskwise.solvers.linearised.effects import Absorbed, Effects
from taskwise.solvers.mixed import krylov

LAYOUT = "taskwise.solvers.mixed.layout"
ITERATION = "solved by iteration"


def iterate(monkeypatch, square=15):
    for name, value in {"_ALWAYS_DENSE": 0, "_CUBE_PER_ROW": 0, "_SMALL_SQUARE": square}.items():
        monkeypatch.setattr(f"{LAYOUT}.{name}", value)


def ids(rng, size, n):
    frequency = rng.lognormal(size=size)
    return np.unique(rng.choice(size, n, p=frequency / frequency.sum()), return_inverse=True)[1]


DESIGNS = {
    "two": lambda user, item, day: [(user, 1), (item, 1)],
    "slopes and a small grouping": lambda user, item, day: [(day, 1), (user, 2), (item, 2)],
    "both sides nested": lambda user, item, day: [
        (user, 1),
        (user % 9, 2),
        (item, 2),
        (item % 30, 1),
        (item % 30 % 5, 2),
    ],
}


@pytest.mark.parametrize("design", DESIGNS)
def test_solves_determinant_and_covariances_equal_the_dense_ones(design, monkeypatch):
    iterate(monkeypatch)
    rng, n = np.random.default_rng(0), 3000
    features = 0.6 * np.column_stack([np.ones(n), rng.normal(size=n)])
    levels = DESIGNS[design](ids(rng, 300, n), ids(rng, 120, n), ids(rng, 7, n))
    groupings = [Effects(codes, features[:, :width]) for codes, width in levels]
    precision = rng.uniform(0.5, 2, n)
    effects = Absorbed.of(groupings, precision)
    factor, layout = effects.factor, effects.z.layout
    assert layout.iterated
    z = np.hstack([groupings[g].matrix().toarray() for g in layout.nesting.order])
    whole = np.eye(layout.size) + z.T * precision @ z
    inverse, rhs = np.linalg.inv(whole), rng.normal(size=(layout.size, 40))

    assert_allclose(factor.solve(rhs.copy()), inverse @ rhs, atol=1e-5)
    assert_allclose(factor.gram(factor.forward(rhs.copy())), rhs.T @ inverse @ rhs, atol=1e-8)
    assert factor.log_det == pytest.approx(np.linalg.slogdet(whole)[1], abs=0.3)
    covariances = factor.covariances(precise=True)
    for own, exact in zip(covariances, layout.split(inverse.diagonal()[:, None]), strict=False):
        assert_allclose(np.einsum("ljj->lj", own) ** 0.5, exact[:, :, 0] ** 0.5, rtol=0.03)
    rows = (effects.z.forms(covariances) / np.vecdot(z @ inverse, z)) ** 0.5
    assert_allclose(rows, 1, atol=0.03)
    assert rows.mean() == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize("kept", [0, 2**24])
def test_lanczos_gives_the_inverse_root_and_the_logarithm(kept, monkeypatch):
    monkeypatch.setattr(krylov, "_KEPT_SIZE", kept)
    rng = np.random.default_rng(0)
    sizes, z = np.geomspace(0.01, 2, 60)[:, None], rng.normal(size=(60, 3)) * [1, 0, 5]
    root, log = krylov.inverse_root_and_log(lambda x: sizes * x, np.copy, z, 1e-9)
    assert_allclose(root, z / np.sqrt(sizes), atol=1e-6)
    assert log == pytest.approx(np.sum(z**2 * np.log(sizes)))


def test_iteration_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(krylov, "_MAX_STEPS", 3)
    sizes = np.geomspace(0.01, 2, 60)[:, None]
    with pytest.raises(np.linalg.LinAlgError, match="had not converged after 3 steps"):
        krylov.solve(lambda x: sizes * x, np.copy, np.ones((60, 1)), 1e-9)


def ratings(n=4000, n_users=400, n_items=150, family="gaussian", slope=0.0):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"user": ids(rng, n_users, n), "item": ids(rng, n_items, n)})
    quality, taste = rng.normal(0, 0.5, (2, n_items))[:, X["item"]]
    X["price"] = rng.exponential(size=n) + quality
    eta = rng.normal(0, 0.6, n_users)[X["user"]] + quality + (slope * taste - 0.3) * X["price"]
    if family == "gaussian":
        return X, eta + rng.normal(size=n)
    return X, rng.poisson(np.exp(eta))


def plain(family="gaussian"):
    return AdditiveRegressor(["user", "item"], smooth=[], varying=[], family=family)


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
def test_a_fit_agrees_with_the_dense_one_and_repeats(family, monkeypatch):
    X, y = ratings(family=family)
    y = y + (family != "gaussian") * (np.arange(len(y)) % 9 == 0) * y
    exact = plain(family).fit(X, y)
    iterate(monkeypatch)
    found, again = plain(family).fit(X, y), plain(family).fit(X, y)

    ours, theirs = found.summary(), exact.summary()
    assert [ITERATION in repr(each) for each in (ours, theirs)] == [True, False]
    assert_allclose(ours.components["variance"], theirs.components["variance"], rtol=0.01)
    columns = ["estimate", "se"]
    assert_allclose(ours.coefficients[columns], theirs.coefficients[columns], rtol=0.005)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=0.2)
    errors = [each.task_effects(grouping="item")["se"].sort_index() for each in (found, exact)]
    assert_allclose(*errors, rtol=0.02)
    assert_array_equal(found.predict_interval(X[:50]), again.predict_interval(X[:50]))


@pytest.mark.parametrize(("grouping", "most_met"), [("user", 500), ("item", 500), ("user", 25)])
def test_deletions_are_close_to_the_exact_ones(grouping, most_met, monkeypatch):
    monkeypatch.setattr("taskwise.solvers.linearised.loading._MAX_MET", most_met)
    X, y = ratings(1500, 150, 80)
    model = plain().fit(X, y)
    exact = task_influence(model, X, y, grouping=grouping).table.sort_index()
    iterate(monkeypatch)
    found = task_influence(model, X, y, grouping=grouping).table.sort_index()
    assert 0 < (found["ev_drop"] - exact["ev_drop"]).abs().max() < 0.1 * exact["ev_drop"].std()
    assert (found["harm"] - exact["harm"]).std() < 0.2 * exact["harm"].std()
    assert_allclose(found["p_value"], exact["p_value"], atol=0.05)


def test_too_many_crossed_effects_are_refused_before_any_fitting(monkeypatch):
    monkeypatch.setattr("taskwise.grouped.census.MAX_PRODUCTS", 5000)
    X, y = ratings()
    assert AdditiveRegressor(["user", "item"], smooth=[], varying=[]).fit(X, y).n_iter_
    monkeypatch.setattr("taskwise.solvers.mixed.table.Table.__init__", None)
    with pytest.raises(ValueError, match=r"2 × 1 effects a level .* limit is 5,000"):
        AdditiveRegressor(["user", "item"], varying=["price"]).fit(X, y)


def test_the_default_finds_a_slope_of_thousands_of_crossed_levels():
    X, y = ratings(15_000, 3000, 2600, slope=0.8)
    summary = AdditiveRegressor(["user", "item"]).fit(X, y).summary()
    sd = summary.components.set_index(["grouping", "term"])["sd"]
    assert sd["item", "price"] == pytest.approx(0.4, abs=0.05)
    assert ITERATION in repr(summary)
