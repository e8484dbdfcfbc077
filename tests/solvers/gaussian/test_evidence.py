from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from taskwise.solvers.gaussian.downdate import delete_each_task
from taskwise.solvers.gaussian.evidence import correlate, tune
from taskwise.solvers.gaussian.noise import NoisePrior, task_noise
from taskwise.solvers.gaussian.posterior import moments, posterior_of
from taskwise.solvers.gaussian.problem import Problem, invert_lower
from taskwise.solvers.gaussian.rows import Rows, ShardedRows
from taskwise.solvers.gaussian.screening import screen
from taskwise.solvers.gaussian.system import Variances, solve
from taskwise.solvers.gaussian.table import Table

START = Variances(np.array([10.0, 1.0]), np.array([0.3, 0.2]), 1.0)


class Lines(NamedTuple):
    """All of x is shared; each task has its own coefficients on the first two columns."""

    shared_blocks: np.ndarray = np.array([0, 1, 1, 1])
    task_blocks: np.ndarray = np.array([0, 1])

    def shared_features(self, x):
        return x

    def task_features(self, x):
        return x[:, :2]


def make_problem(sizes, covariance=((1, 0), (0, 0.3)), hidden_slope=0.0):
    rng = np.random.default_rng(0)
    task = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x = np.c_[np.ones(len(task)), rng.normal(size=(len(task), 3))]
    random = rng.multivariate_normal([0, 0], covariance, len(sizes))
    y = x @ [1, 0.5, -1, 0] + np.vecdot(x[:, :2], random[task]) + rng.normal(size=len(task))
    y += x[:, 3] * rng.normal(0, hidden_slope, len(sizes))[task]
    rows = Rows(x, task, *np.ones((2, len(y))), y, np.zeros(len(y)))
    return Problem(Lines(), ShardedRows.split(rows))


def rows_of(problem):
    rows = problem.rows.sample(problem.rows.lengths)
    return rows.take(np.argsort(rows.task, kind="stable"))


def fitted(fit):
    return moments(Table(Lines(), *rows_of(fit.problem)[:2]), posterior_of(fit))


def test_tuning_reaches_the_maximum_of_the_dense_evidence():
    problem = make_problem([1, 2, 2, 3, 5, 8, 9, 10, 15, 25])
    x, task, _, _, y, _ = rows_of(problem)
    same = task[:, None] == task
    kernels = np.array([x[:, 1:] @ x[:, 1:].T, same, same * np.outer(x[:, 1], x[:, 1]), np.eye(80)])

    def loss(logs):
        return -multivariate_normal.logpdf(y, cov=10 + np.tensordot(np.exp(logs), kernels, 1))

    best = minimize(loss, np.zeros(4))
    fit, _, converged = tune(problem, START, tol=1e-7)
    assert converged
    assert fit.shared.log_evidence == pytest.approx(-best.fun, abs=1e-5)
    found = [fit.variances.shared[1], *fit.variances.random, fit.variances.noise]
    assert_allclose(found, np.exp(best.x), rtol=0.01)


@pytest.mark.parametrize("correlation", [0.0, -0.8])
def test_correlation_is_learned_only_where_it_exists(correlation):
    problem = make_problem([10] * 200, [[1, correlation], [correlation, 1]])
    covariance = correlate(
        tune(problem, START).fit, np.arange(len(problem.features.task_blocks)) < 2
    ).random_covariance
    assert_allclose(covariance, [[1, correlation], [correlation, 1]], atol=0.2)


def test_screening_picks_the_slope_that_varies():
    fit = tune(make_problem([20] * 50, hidden_slope=0.4), START).fit
    fixed, varying = screen(fit, [lambda x: x[:, 2:3], lambda x: x[:, 3:]])
    assert abs(fixed) < 3 < varying


def test_results_do_not_depend_on_shards_chunks_or_on_what_is_kept(monkeypatch):
    def everything():
        fit = solve(make_problem([1, 2, 3, 3, 3, 3, 30, 70]), START)
        return np.hstack(
            [
                fit.shared.log_evidence,
                *fitted(fit),
                task_noise(fit),
                *delete_each_task(fit, fit.problem.rows.shards),
                screen(fit, [lambda x: x[:, 2:]]),
            ]
        )

    whole = everything()
    monkeypatch.setattr("taskwise.solvers.gaussian.table._SLAB_SIZE", 128 * 7)
    monkeypatch.setattr("taskwise.solvers.shards._SHARD_ROWS", 60)
    monkeypatch.setattr("taskwise.solvers.shards._FAN_IN", 2)
    monkeypatch.setattr("taskwise.solvers.gaussian.system._TERMS_SIZE", 0)
    monkeypatch.setattr("taskwise.solvers.gaussian.problem.CACHE_SIZE", 0)
    assert_allclose(everything(), whole, atol=1e-9)


def test_with_many_tasks_the_coupling_can_be_dropped(monkeypatch):
    fit = solve(make_problem([10] * 500), START)
    exact = fitted(fit).variance
    monkeypatch.setattr("taskwise.solvers.gaussian.posterior._COUPLING_SIZE", 0)
    assert posterior_of(fit).coupling is None
    assert_allclose(fitted(fit).variance, exact, rtol=0.08)


def test_the_noise_prior_is_recovered():
    rng = np.random.default_rng(0)
    dof = rng.integers(1, 30, 3000).astype(float)
    prior = NoisePrior.learn(2.0 * 8 / rng.chisquare(8, 3000) * rng.chisquare(dof), dof)
    assert_allclose(prior, [8, 2], rtol=0.2)


@pytest.mark.parametrize("shape", [(1, 1), (70, 70), (300, 7, 7), (2, 45, 45)])
def test_invert_lower(shape):
    lower = np.tril(np.random.default_rng(0).normal(size=shape)) + 10 * np.eye(shape[-1])
    assert_allclose(invert_lower(lower), np.linalg.inv(lower), atol=1e-14)
