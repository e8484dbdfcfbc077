from itertools import islice

import cvxpy as cp
import numpy as np
import pytest

from taskwise.solvers.path import Bounds, Problem
from taskwise.solvers.sharing import learn_representation, path_tasks
from taskwise.solvers.sharing.steps import alternate
from taskwise.solvers.sharing.tasks import Search
from tests.oracles import minimise
from tests.solvers.path_problems import make_problem


def stepped_quantiles(seed, n=40, d=5, n_levels=6):
    """Levels that are constant on each of a few intervals, so a finite program has the optimum."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = X[:, 0] + (1.5 + X[:, 1]) * rng.normal(size=n)
    levels = (np.arange(n_levels) + 0.5) / n_levels
    edges = np.linspace(0, 1, n_levels + 1)
    high = np.tile(levels, (2, n))
    span = np.array([np.tile(edges[:-1], n), np.tile(edges[1:], n)])
    bounds = Bounds(np.repeat(np.arange(n), n_levels), span, high - 1, high)
    return Problem(X, y, bounds, (0.0, 1.0), 0.0, 1.0), levels


def convex_optimum(problem, levels, alpha, share):
    B, b = cp.Variable((problem.X.shape[1], len(levels))), cp.Variable((1, len(levels)))
    residual = problem.target[:, None] - problem.X @ B - np.ones((len(problem.X), 1)) @ b
    loss = cp.sum(cp.abs(residual)) / 2 + cp.sum(residual @ (levels - 0.5))
    size = cp.normNuc(B) if share == "subspace" else cp.sum(cp.norm(B, 2, axis=1))
    return minimise((loss + alpha * cp.square(size)) / len(levels))


@pytest.mark.parametrize("alpha", [0.02, 1.0, 20.0])
@pytest.mark.parametrize("share", ["subspace", "variables"])
def test_gap_bounds_the_distance_to_the_optimum_at_every_stage(share, alpha):
    problem, levels = stepped_quantiles(0)
    optimum = convex_optimum(problem, levels, alpha, share)
    for solver, max_iter in [("alternate", 50), *(("auto", n) for n in (1, 2, 5, 24, 500))]:
        fit, factor, gap, _ = learn_representation(
            path_tasks(problem), alpha, share, tol=1e-4, max_iter=max_iter, solver=solver
        )
        assert -1e-7 <= 1 - optimum / fit.objective <= gap + 1e-7
        assert np.sum(factor**2) == pytest.approx(1)
        if share == "variables":
            assert np.count_nonzero(factor @ factor.T) <= len(factor)
    assert gap <= 1e-4


def test_the_alternation_never_rises():
    search = Search(path_tasks(make_problem("quantile", "plain", 0)[0]), 1.0, diagonal=False)
    start = search.evaluate(np.eye(search.tasks.n_columns))
    objectives = [point.objective for point in [start, *islice(alternate(search, start), 30)]]
    assert objectives[-1] < objectives[0]
    assert (np.diff(objectives) <= 1e-9 * objectives[0]).all()


@pytest.mark.parametrize("alpha", [1e-6, 1e-2, 3.0])
def test_a_planted_plane_is_recovered(alpha):
    rng = np.random.default_rng(0)
    plane = np.linalg.qr(rng.normal(size=(8, 2)))[0]
    X = rng.uniform(-1, 1, size=(3000, 8))
    y = X @ plane[:, 0] + (3 + X @ plane[:, 1]) * rng.normal(size=3000) / 2
    ends = np.array([[0.0], [1.0]]) * np.ones(3000)
    problem = Problem(X, y, Bounds.linear((0, 1), ends - 1, ends), (0.0, 1.0), 0.0, 1.0)
    learned = learn_representation(path_tasks(problem), alpha, "subspace")
    values, axes = np.linalg.eigh(learned.factor @ learned.factor.T)
    assert np.linalg.svd(plane.T @ axes[:, -2:])[1].min() > 0.95
    assert values[-2:].sum() > 0.75
    assert learned.gap <= 1e-3


def test_the_gap_closes_when_no_column_matters():
    rng = np.random.default_rng(0)
    ends = np.array([[0.3], [0.9]]) * np.ones(200)
    bounds = Bounds.linear((0.3, 0.9), ends - 1, ends)
    target = (rng.random(200) < 0.92).astype(float)
    problem = Problem(rng.normal(size=(200, 40)), target, bounds, (0.3, 0.9), 1.0, 1.0)
    assert learn_representation(path_tasks(problem), 0.1, "subspace", max_iter=20).gap <= 1e-3
