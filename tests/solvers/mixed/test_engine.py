"""The sparse solver against the same models written out with dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.special import logsumexp
from scipy.stats import norm

from taskwise.solvers.families import FAMILIES
from taskwise.solvers.families.ordinal import Ordinal
from taskwise.solvers.families.zeros import ExcessZeros
from taskwise.solvers.mixed import rows as sharding
from taskwise.solvers.mixed.correlation import correlate
from taskwise.solvers.mixed.fit import evaluate
from taskwise.solvers.mixed.gradient import gradient_of
from taskwise.solvers.mixed.grouping import Grouping
from taskwise.solvers.mixed.optimizer import optimize
from taskwise.solvers.mixed.posterior import effect_variance, effects_of, shared_variance
from taskwise.solvers.mixed.problem import Problem, Shared, Variances
from taskwise.solvers.mixed.row_posterior import RowPosterior, Solution
from taskwise.solvers.mixed.rows import Rows, split_rows
from taskwise.solvers.mixed.screening import screen
from taskwise.solvers.mixed.table import Noise

N = 240
LAYOUTS = {"one": [0], "nested": [1, 0, 2], "crossed": [0, 3, 4], "both": [3, 1, 0]}
CASES = [("binomial", layout) for layout in LAYOUTS] + [
    ("gaussian", "both"),
    ("poisson", "nested"),
    ("negative_binomial", "crossed"),
    ("gamma", "both"),
    ("beta", "nested"),
    ("beta_binomial", "one"),
    ("tweedie", "crossed"),
    ("student_t", "one"),
    ("ordinal", "both"),
    ("inflated", "nested"),
    ("hurdle", "crossed"),
]
CONCAVE = ("binomial", "poisson", "negative_binomial", "gamma", "tweedie", "ordinal")
OTHERS = {
    "ordinal": Ordinal((0.8, 1.1)),
    "inflated": ExcessZeros(FAMILIES["negative_binomial"], False, (1,), (-1.0, 0.5)),
    "hurdle": ExcessZeros(FAMILIES["negative_binomial"], True, (1,), (-1.0, 0.5)),
}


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
    kind = (FAMILIES | OTHERS)[family]
    size = size if kind.size_role or kind.is_gaussian else np.full(N, kind.default_size)
    mean = kind.given(x).mean(size, eta)
    y = {
        "gaussian": lambda: rng.normal(mean, size**-0.5),
        "binomial": lambda: rng.binomial(size.astype(int), mean / size),
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.negative_binomial(3, 3 / (3 + mean)),
        "gamma": lambda: rng.gamma(3, mean / 3),
    }.get(family, lambda: kind.with_dispersion(0.7).given(x).sample(size, mean, rng))() * 1.0
    rows = Rows(x, levels, y, rng.integers(0, 3, N).astype(float), size)
    groupings = [Grouping(line, np.arange(2), 2 * (g % 2 == 0)) for g in range(levels.shape[1])]
    shared = Shared(everything, np.zeros(3, int), np.array([False]))
    options.setdefault("restricted", family == "gaussian")
    problem = Problem(split_rows(rows), shared, groupings, kind, **options)
    random = [
        np.array([[0.5, 0.1 * each.n_correlated], [0.1 * each.n_correlated, 0.3]])
        for each in groupings
    ]
    return rows, problem, Variances(np.array([9.0]), tuple(random), 0.7)


def dense(rows, problem, variances, theta):
    """The log evidence, and the posterior mean and variance of each row's η."""
    family, shared = problem.family_at(variances).given(rows.x), everything(rows.x)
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
    value -= np.sum(family.parameters[np.isinf(family.least)] ** 2) / 2e5
    working = family.working_precision(rows.y, rows.size, offset + z @ v)
    precision = np.eye(joint.shape[1]) + joint.T * (rows.weight * working) @ joint
    return value, offset + z @ v, np.vecdot(joint @ np.linalg.inv(precision), joint)


@pytest.mark.parametrize(("family", "layout"), CASES)
def test_evidence_gradient_and_posterior_equal_the_dense_ones(family, layout):
    rows, problem, variances = make(family, layout)
    theta = np.array([0.2, -0.1, 0.3])
    fit = evaluate(problem, variances, theta, tol=1e-16)
    value, eta, variance = dense(rows, problem, variances, theta)
    assert fit.log_evidence == pytest.approx(value, abs=1e-7)

    slopes, rng = gradient_of(fit), np.random.default_rng(1)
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
    expected = slopes.value @ move + (fit.sums.score - theta / 9) @ shift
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
def test_the_search_ends_where_no_feasible_change_gains(family, layout):
    """Several of these optima are singular, so the condition is that of the semidefinite cone."""
    _, problem, start = make(family, layout)
    fit, slopes, _, converged, _ = optimize(problem, start)
    assert converged
    assert_allclose(fit.shared.mean, fit.mean, atol=1e-4)
    for grouping, at, G in zip(
        problem.groupings, problem.slices, fit.variances.random, strict=True
    ):
        gradient = grouping.covariance(slopes.value[at] / grouping.multiplicity.sum(axis=0))
        assert np.linalg.eigvalsh(G).min() > -1e-12
        assert np.linalg.eigvalsh(gradient).max() < 0.01
        assert_allclose(gradient @ G, 0, atol=0.003)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_shards_change_nothing(family, monkeypatch):
    whole = optimize(*make(family, "nested")[1:]).fit
    monkeypatch.setattr(sharding, "_ROWS_TO_SPLIT", 10)
    monkeypatch.setattr("taskwise.solvers.shards._SHARD_ROWS", 100)
    _, problem, start = make(family, "nested")
    assert len(problem.shards.items) > 2
    assert optimize(problem, start).fit.log_evidence == pytest.approx(whole.log_evidence, abs=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_wide_blocks_are_solved_as_narrow_ones_are(family, monkeypatch):
    def everything():
        _, problem, start = make(family, "one", restricted=True)
        fit, slopes, *_ = optimize(problem, start, max_iter=3)
        return np.hstack([fit.log_evidence, slopes.value, *row_posterior(fit).left_out()])

    narrow = everything()
    monkeypatch.setattr("taskwise.solvers.mixed.factor._WIDE", 2)
    assert_allclose(everything(), narrow, atol=1e-6)


def test_screening_finds_the_slope_that_varies():
    _, problem, _ = make("poisson", "one")
    level = Grouping(lambda x: np.ones((len(x), 1)), np.zeros(1, int))
    without = Problem(problem.shards, problem.shared, [level], problem.family)
    fit = optimize(without, Variances(np.array([9.0]), (np.eye(1),))).fit
    varying, fixed = screen(fit, [(0, lambda x: x[:, :1]), (0, lambda x: x[:, 1:])])
    assert varying > 10 > fixed


def joint_features(rows, variances):
    """Z L, and Φ times its prior's root: η is these times standard normals."""
    blocks = [np.eye(g.max() + 1)[g][:, :, None] * line(rows.x)[:, None] for g in rows.levels.T]
    roots = [np.linalg.cholesky(G) for G in variances.random]
    z = [(block @ root).reshape(N, -1) for block, root in zip(blocks, roots, strict=True)]
    return np.hstack(z), 3 * everything(rows.x)


def row_posterior(fit):
    return RowPosterior(Solution.of(fit), fit.problem.tables.items[0], fit.expansions.items[0])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_left_out_rows_under_noise_by_level_equal_dense_refits(layout):
    rows, problem, variances = make("gaussian", layout)
    factors = np.random.default_rng(0).lognormal(size=25)
    fit = evaluate(problem.with_noise(Noise(((0, factors),))), variances)
    features, left_out = np.hstack(joint_features(rows, variances)), row_posterior(fit).left_out()
    for row in np.flatnonzero(rows.weight)[:6]:
        frequency = rows.weight - (np.arange(N) == row)
        precision = frequency * rows.size / factors[rows.levels[:, 0]] / 0.7
        information = features.T * precision @ features + np.eye(features.shape[1])
        loading = np.linalg.solve(information, features[row])
        assert left_out.mean[row] == pytest.approx(loading @ features.T @ (precision * rows.y))
        assert left_out.variance[row] == pytest.approx(loading @ features[row])


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
def test_pooling_equal_rows_into_cells_changes_nothing(family):
    rows, problem, variances = make(family, "both")
    rows = rows._replace(x=rows.x[::3].repeat(3, 0), levels=rows.levels[::3].repeat(3, 0))
    found = []
    for pooled in (False, True):
        shards = split_rows(rows, pooled=pooled)
        assert (shards.items[0].cells is not None) == pooled
        fit = evaluate(
            Problem(shards, problem.shared, problem.groupings, problem.family), variances
        )
        scores = screen(fit, [(1, lambda x: x[:, 1:])])
        found.append(np.hstack([fit.log_evidence, *row_posterior(fit).left_out(), scores]))
    assert_allclose(*found, rtol=1e-7)


@pytest.mark.parametrize(("columns", "g"), [([0], 0), ([1, 0], 0), ([1, 0], 1)])
def test_scores_of_nested_groupings_are_exact(columns, g, monkeypatch):
    monkeypatch.setitem(LAYOUTS, "these", columns)
    rows, problem, variances = make("gaussian", "these")
    fit, (z, shared) = evaluate(problem, variances), joint_features(rows, variances)
    precision = np.diag(rows.weight * rows.size / 0.7)
    inverse = np.linalg.solve(np.eye(N) + precision @ z @ z.T, precision)
    new = np.eye(m := rows.levels[:, g].max() + 1)[rows.levels[:, g]] * rows.x[:, 1:]
    score = new.T @ inverse @ (rows.y - shared @ fit.mean / 3)
    due = np.diag(new.T @ inverse @ new)
    expected = (score @ score - due.sum() * (1 - 1 / m)) / np.sqrt(2 * due @ due)
    assert screen(fit, [(g, lambda x: x[:, 1:])])[0] == pytest.approx(expected)


@pytest.mark.parametrize("correlation", [0.0, -0.8])
def test_correlation_is_learned_only_where_it_exists(correlation):
    rng, truth = np.random.default_rng(0), [[1, correlation], [correlation, 1]]
    level, x = np.arange(2000)[:, None] % 200, rng.normal(size=(2000, 1))
    effects = rng.multivariate_normal([0, 0], truth, 200)[level[:, 0]]
    y = np.vecdot(line(x), effects) + rng.normal(size=2000)
    shards = split_rows(Rows(x, level, y, *np.ones((2, 2000))))
    shared = Shared(everything, np.zeros(2, int), np.array([False]))
    problem = Problem(shards, shared, [Grouping(line, np.arange(2))], FAMILIES["gaussian"])
    fit = optimize(problem, Variances(np.array([9.0]), (np.eye(2),))).fit
    assert_allclose(correlate(fit, 0, np.ones(2, bool))[0], truth, atol=0.2)


@pytest.mark.parametrize(("family", "layout"), [c for c in CASES if c[0] in CONCAVE][2:])
def test_propagations_gradient_is_that_of_its_evidence(family, layout):
    _, problem, variances = make(family, layout, integration="propagation")
    theta, current = np.array([0.2, -0.1, 0.3]), problem.parameters(variances)
    fit, rng = evaluate(problem, variances, theta, tol=1e-14), np.random.default_rng(1)
    move, shift = rng.normal(size=len(current)), rng.normal(size=3)
    low, high = (
        evaluate(
            problem,
            problem.variances(variances.shared, current + h * move),
            theta + h * shift,
            tol=1e-14,
        ).log_evidence
        for h in (-1e-4, 1e-4)
    )
    expected = gradient_of(fit).value @ move + (fit.sums.score - theta / 9) @ shift
    assert (high - low) / 2e-4 == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("family", "size"), [("binomial", 3), ("poisson", 2)])
def test_propagation_is_nearer_to_exact_integration_than_laplace(family, size):
    rng, n = np.random.default_rng(0), 200 * size
    level, x, ones = np.arange(n)[:, None] // size, rng.normal(size=(n, 1)), np.ones(n)
    mean = FAMILIES[family].mean(ones, x[:, 0] - 2 + rng.normal(0, 2, 200)[level[:, 0]])
    y = (rng.binomial(1, mean) if family == "binomial" else rng.poisson(mean)).astype(float)
    nodes = np.linspace(-6, 6, 2001)
    terms = FAMILIES[family].log_density(y[:, None], ones[:, None], x - 2 + 2 * nodes)
    exact = logsumexp(terms.reshape(200, size, -1).sum(axis=1), 1, norm.pdf(nodes) * 0.006).sum()

    shards, errors = split_rows(Rows(x, level, y, ones, ones)), []
    shared = Shared(everything, np.zeros(2, int), np.array([False]))
    model = shared, [Grouping(lambda x: np.ones((len(x), 1)), np.zeros(1, int))], FAMILIES[family]
    for integration in ("propagation", "laplace"):
        problem = Problem(shards, *model, integration=integration)
        fit = evaluate(
            problem, Variances(np.array([9.0]), (np.full((1, 1), 4.0),)), np.array([-2.0, 1])
        )
        errors.append(abs(fit.sums.value - exact))
    assert errors[0] < min(0.8 * errors[1], 0.01 * 200)
