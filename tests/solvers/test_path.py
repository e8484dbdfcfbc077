import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from taskwise.solvers.path import Bounds, Problem, preparation, solve, solve_path
from taskwise.solvers.threads import using_threads
from tests.oracles import objective_at, optimum_at
from tests.solvers.path_problems import DESIGNS, FAMILIES, make_problem, make_visits


def assert_optimal(problem, alpha, dense, path, thetas):
    for theta in thetas:
        arguments = (problem.X, problem.target, *dense(theta), alpha)
        best = optimum_at(*arguments)
        assert objective_at(path(theta), *arguments) - best <= 1e-7 * (best + problem.spread)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("family", FAMILIES)
def test_path_is_as_good_as_clarabel(family, design):
    for seed in range(6):
        problem, alpha, dense = make_problem(family, design, seed)
        thetas = np.random.default_rng(seed).uniform(*problem.span, 3)
        assert_optimal(problem, alpha, dense, solve_path(problem, alpha).path, thetas)


@pytest.mark.parametrize("design", ["plain", "discrete", "scaled"])
@pytest.mark.parametrize("family", FAMILIES)
def test_nested_working_sets_and_pieces_lose_nothing(family, design):
    problem, alpha, dense = make_problem(family, design, seed=1, n=2500)
    assert_optimal(problem, alpha, dense, solve_path(problem, alpha).path, [0.2345, 0.5001, 0.91])


@pytest.mark.parametrize("design", DESIGNS)
def test_the_ends_and_the_median_are_optimal(design):
    problem, alpha, dense = make_problem("quantile", design, seed=7)
    assert_optimal(problem, alpha, dense, solve_path(problem, alpha).path, [0.0, 0.5, 1.0])


@pytest.mark.parametrize("family", FAMILIES)
def test_integrals_match_quadrature(family):
    problem, _, dense = make_problem(family, "plain", seed=3, n=60)
    factor = np.random.default_rng(0).normal(size=(problem.X.shape[1], 2))
    fit = solve_path(problem, 2.0, factor, with_gradients=True)
    thetas = np.interp((np.arange(4000) + 0.5) / 4000, (0, 1), problem.span)
    step, path = np.ptp(problem.span) / 4000, fit.path(thetas)
    moment = step * path[:, 1:].T @ path[:, 1:]
    loss = sum(
        objective_at(point, problem.X, problem.target, *dense(theta), 0)
        for theta, point in zip(thetas, path, strict=True)
    )
    D = factor @ factor.T
    penalty = 2.0 * np.trace(np.linalg.pinv(D) @ moment)
    assert fit.objective == pytest.approx(step * loss + penalty, rel=2e-3)
    assert_allclose(fit.moment, moment, atol=5e-3 * moment.max())
    assert_allclose(D @ fit.gradient_moment @ D / 16, fit.moment, atol=1e-7 * moment.max())


def test_an_interval_of_medians_gives_its_midpoint():
    ends = np.array([[0.0], [1.0]]) * np.ones(4)
    bounds = Bounds.linear((0, 1), ends - 1, ends)
    problem = Problem(np.zeros((4, 1)), np.array([0.0, 1, 3, 7]), bounds, (0.0, 1.0), 2.0, 1.0)
    assert_allclose(solve_path(problem, 1.0).path([0, 0.4, 0.5, 1])[:, 0], [0, 1, 2, 7], atol=1e-8)


def test_threads_do_not_change_the_path():
    problem, alpha, _ = make_problem("quantile", "plain", seed=0, n=5000)
    paths = []
    for n_jobs in (1, 2):
        with using_threads(n_jobs):
            paths.append(solve_path(problem, alpha).path(np.linspace(0, 1, 21)))
    assert_array_equal(*paths)


@pytest.mark.parametrize("family", ["quantile", "cost"])
def test_rows_sorted_for_the_cache_keep_their_own_bounds(family, monkeypatch):
    monkeypatch.setattr(preparation, "_ROWS_TO_SORT", 1)
    monkeypatch.setattr(preparation, "_BLOCK_ROWS", 16)
    for seed in range(4):
        problem, alpha, dense = make_problem(family, "plain", seed)
        assert_optimal(problem, alpha, dense, solve_path(problem, alpha).path, [0.21, 0.77])


def test_a_wrong_walk_is_caught_and_never_returned(monkeypatch):
    follow_events = solve.follow_events

    def astray(design, breaks, rows, active, near, motion, knots, cursor):
        follow_events(design, breaks, rows, active, near, motion, knots, cursor)
        knots.state[:, len(motion.fit) - 1] += 0.1  # the intercept, on a scale of 100

    monkeypatch.setattr(solve, "follow_events", astray)
    problem, alpha, _ = make_problem("quantile", "plain", seed=0)
    with pytest.raises(RuntimeError, match="could not be followed"):
        solve_path(problem, alpha)


@pytest.mark.parametrize("seed", [0, 1, 921])  # the last one cycled at its start
def test_near_copies_with_mixed_labels_need_no_second_attempt(seed, monkeypatch):
    monkeypatch.setattr(solve, "_JITTERS", (2e-11,))
    problem, alpha, dense = make_visits(seed)
    assert_optimal(problem, alpha, dense, solve_path(problem, alpha).path, [0.05, 0.3])


@pytest.mark.parametrize("design", ["cells", "discrete", "plain"])
def test_a_walk_does_not_start_at_a_tie_among_several_rows(design, monkeypatch):
    begin, n_tied = solve.begin, []

    def counting(rows, guess, start, stop):
        n_tied.append(np.sum(np.abs(rows.target - rows.features @ guess) < 1e-14))
        return begin(rows, guess, start, stop)

    monkeypatch.setattr(solve, "begin", counting)
    for seed in range(5):
        solve_path(*make_problem("cost", design, seed, n=420)[:2])
    assert max(n_tied) <= 1
