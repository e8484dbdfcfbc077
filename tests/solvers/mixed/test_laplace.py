"""The sparse solver against Laplace's approximation written out with dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from taskwise.solvers.families import FAMILIES
from taskwise.solvers.mixed import rows as sharding
from taskwise.solvers.mixed.climb import climb
from taskwise.solvers.mixed.fit import evaluate
from taskwise.solvers.mixed.grouping import Grouping
from taskwise.solvers.mixed.posterior import effect_variance, effects_of, shared_variance
from taskwise.solvers.mixed.problem import Problem, Shared, Variances
from taskwise.solvers.mixed.rows import Rows, split_rows
from taskwise.solvers.mixed.screening import screen
from taskwise.solvers.mixed.slopes import slopes_of

N = 240
LAYOUTS = {"one": [0], "nested": [1, 0, 2], "crossed": [0, 3, 4], "both": [3, 1, 0]}
CASES = [("binomial", layout) for layout in LAYOUTS] + [
    ("gaussian", "both"),
    ("poisson", "nested"),
    ("negative_binomial", "crossed"),
    ("gamma", "both"),
]


def line(x):
    return np.column_stack([np.ones(len(x)), x[:, 0]])


def everything(x):
    return np.column_stack([np.ones(len(x)), x])


def make(family, layout, **options):
    rng = np.random.default_rng(0)
    inner = rng.permutation(N) % 24
    levels = np.column_stack(
        [inner, inner // 3, inner // 6, *rng.integers([[7], [4]], size=(2, N))]
    )
    levels, x = levels[:, LAYOUTS[layout]], rng.normal(size=(N, 2))
    size = rng.integers(1, 5, N).astype(float)
    eta = 0.4 * x[:, 1] + sum(np.vecdot(rng.normal(0, 0.5, (24, 2))[g], line(x)) for g in levels.T)
    mean = FAMILIES[family].mean(size, eta)
    y = {
        "gaussian": lambda: rng.normal(mean, size**-0.5),
        "binomial": lambda: rng.binomial(size.astype(int), mean / size),
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.negative_binomial(3, 3 / (3 + mean)),
        "gamma": lambda: rng.gamma(3, mean / 3),
    }[family]().astype(float)
    rows = Rows(x, levels, y, rng.integers(0, 3, N).astype(float), size)
    groupings = [Grouping(line, np.arange(2), 2 * (g % 2 == 0)) for g in range(levels.shape[1])]
    shared = Shared(everything, np.zeros(3, int), np.array([False]))
    options.setdefault("restricted", family == "gaussian")
    problem = Problem(split_rows(rows), shared, groupings, FAMILIES[family], **options)
    random = [
        np.array([[0.5, 0.1 * each.n_correlated], [0.1 * each.n_correlated, 0.3]])
        for each in groupings
    ]
    return rows, problem, Variances(np.array([9.0]), tuple(random), 0.7)


def dense(rows, problem, variances, theta):
    """The log evidence, and the posterior mean and variance of each row's η."""
    family, shared = problem.likelihood.with_dispersion(variances.dispersion), everything(rows.x)
    blocks = [np.eye(g.max() + 1)[g][:, :, None] * line(rows.x)[:, None] for g in rows.levels.T]
    priors = [
        G for G, g in zip(variances.random, rows.levels.T, strict=True) for _ in range(g.max() + 1)
    ]
    z = np.hstack([block.reshape(N, -1) for block in blocks]) @ np.linalg.cholesky(
        block_diag(*priors)
    )
    joint = np.hstack([z, 3 * shared])
    z, offset = (joint, 0.0) if problem.is_gaussian else (z, shared @ theta)
    v = np.zeros(z.shape[1])
    for _ in range(25):
        terms = family.derivatives(rows.y, rows.size, offset + z @ v)
        precision = np.eye(len(v)) + z.T * (rows.weight * terms.precision) @ z
        step = np.linalg.solve(precision, z.T @ (rows.weight * terms.score) - v)
        v += step / max(1, np.abs(z @ step).max())
    value = rows.weight @ family.log_density(rows.y, rows.size, offset + z @ v) - v @ v / 2
    value -= np.linalg.slogdet(precision)[1] / 2 + (not problem.is_gaussian) * theta @ theta / 18
    precision = np.eye(joint.shape[1]) + joint.T * (rows.weight * terms.precision) @ joint
    return value, offset + z @ v, np.vecdot(joint @ np.linalg.inv(precision), joint)


@pytest.mark.parametrize(("family", "layout"), CASES)
def test_evidence_gradient_and_posterior_equal_the_dense_ones(family, layout):
    rows, problem, variances = make(family, layout)
    theta = np.array([0.2, -0.1, 0.3])
    fit = evaluate(problem, variances, theta, tol=1e-16)
    value, eta, variance = dense(rows, problem, variances, theta)
    assert fit.log_evidence == pytest.approx(value, abs=1e-7)

    slopes, rng = slopes_of(fit), np.random.default_rng(1)
    current, shift = problem.parameters(variances), rng.normal(size=3) * (family != "gaussian")
    move = rng.normal(size=len(current))
    low, high = (
        dense(
            rows,
            problem,
            problem.variances(variances.shared, current + h * move),
            theta + h * shift,
        )[0]
        for h in (-1e-5, 1e-5)
    )
    expected = slopes.gradient @ move + (fit.sums.score - theta / 9) @ shift
    assert (high - low) / 2e-5 == pytest.approx(expected, rel=1e-5)

    effects, z = (
        effects_of(fit, fit.shared.root, slopes.dof),
        [line(rows.x)] * len(problem.groupings),
    )
    modes = [each.random_mean[g] for each, g in zip(effects.groupings, rows.levels.T, strict=True)]
    assert_allclose(everything(rows.x) @ fit.mean + np.vecdot(sum(modes), z[0]), eta, atol=1e-7)
    found = shared_variance(effects, everything(rows.x), z, rows.levels)
    assert_allclose(found + effect_variance(effects, z, rows.levels), variance, rtol=1e-6)


@pytest.mark.parametrize(("family", "layout"), CASES)
def test_the_climb_ends_where_no_feasible_change_gains(family, layout):
    """Several of these optima are singular, so the condition is that of the semidefinite cone."""
    _, problem, start = make(family, layout)
    fit, slopes, _, converged = climb(problem, start)
    assert converged
    assert_allclose(fit.shared.mean, fit.mean, atol=1e-4)
    for grouping, at, G in zip(
        problem.groupings, problem.slices, fit.variances.random, strict=True
    ):
        gradient = grouping.covariance(slopes.gradient[at] / grouping.multiplicity.sum(axis=0))
        assert np.linalg.eigvalsh(G).min() > -1e-12
        assert np.linalg.eigvalsh(gradient).max() < 0.01
        assert_allclose(gradient @ G, 0, atol=0.003)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_shards_change_nothing(family, monkeypatch):
    whole = climb(*make(family, "nested")[1:]).fit
    monkeypatch.setattr(sharding, "_ROWS_TO_SPLIT", 10)
    monkeypatch.setattr("taskwise.solvers.shards._SHARD_ROWS", 100)
    _, problem, start = make(family, "nested")
    assert len(problem.shards.tasks) > 2
    assert climb(problem, start).fit.log_evidence == pytest.approx(whole.log_evidence, abs=1e-7)


def test_screening_finds_the_slope_that_varies():
    _, problem, _ = make("poisson", "one")
    level = Grouping(lambda x: np.ones((len(x), 1)), np.zeros(1, int))
    without = Problem(problem.shards, problem.shared, [level], problem.likelihood)
    fit = climb(without, Variances(np.array([9.0]), (np.eye(1),))).fit
    varying, fixed = screen(fit, [(0, lambda x: x[:, :1]), (0, lambda x: x[:, 1:])])
    assert varying > 10 > fixed
