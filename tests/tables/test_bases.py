import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from taskwise.tables.bases import RBFBasis, SplineBasis, distinct_rows


def test_spline_features_are_orthogonal_and_their_ridge_penalty_is_roughness():
    x = np.random.default_rng(0).uniform(2, 7, 500)
    basis = SplineBasis.learn(x, np.ones(500), rank=8)
    features = basis.transform(x)
    gram = features.T @ features / 500
    assert_allclose(gram, np.diag(np.sort(np.diag(gram))[::-1]), atol=1e-10)
    assert np.trace(gram) == pytest.approx(1)
    assert_allclose(np.vander(x, 2).T @ features, 0, atol=1e-8)

    bends = np.diff(basis.transform(np.linspace(x.min(), x.max(), 5000)), 2, axis=0)
    roughness = bends.T @ bends
    assert_allclose(roughness / roughness[0, 0], np.eye(8), atol=1e-3)


@pytest.mark.parametrize(("n_values", "rank"), [(1, 0), (2, 0), (3, 1), (6, 4), (50, 10)])
def test_spline_rank_follows_the_number_of_values(n_values, rank):
    x = np.repeat(np.arange(n_values, dtype=float), 3)
    assert SplineBasis.learn(x, np.ones(len(x))).transform(x).shape == (len(x), rank)


def test_spline_is_level_outside_the_data_and_survives_a_far_outlier():
    x = np.r_[np.random.default_rng(0).normal(size=400), 1e5]
    basis = SplineBasis.learn(x, np.ones(401))
    assert_allclose(basis.transform(np.array([-1e9])), basis.transform(x.min(keepdims=True) - 0.3))
    features = np.c_[np.ones(401), x, basis.transform(x)]
    target = np.sin(2 * x)
    assert np.std(target - features @ np.linalg.lstsq(features, target)[0]) < 0.05


@pytest.mark.parametrize(("n", "rank", "error"), [(60, 60, 1e-4), (3000, 150, 2e-3)])
def test_rbf_features_reproduce_the_kernel(n, rank, error):
    X = np.random.default_rng(0).normal(size=(n, 3)) + 1e4
    features = RBFBasis.learn(X, np.ones(n), rank=rank, gamma=0.2).transform(X[:60])
    assert np.abs(features @ features.T - rbf_kernel(X[:60] - 1e4, gamma=0.2)).mean() < error


@pytest.mark.parametrize("n", [30, 4000])
def test_weights_are_frequencies_and_row_order_is_irrelevant(n):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(n, 2)), rng.integers(1, 4, n)
    repeated = rng.permutation(np.repeat(X, weights, axis=0))
    for kind, part in [(SplineBasis, np.s_[:, 0]), (RBFBasis, np.s_[:, :])]:
        one = kind.learn(X[part], weights.astype(float), rank=12).transform(X[:20][part])
        other = kind.learn(repeated[part], np.ones(len(repeated)), rank=12).transform(X[:20][part])
        assert_allclose(one @ one.T, other @ other.T, atol=1e-9)


@pytest.mark.parametrize(("n", "n_columns"), [(5, 1), (60, 1), (60, 4), (900, 4)])
def test_a_basis_holds_no_training_row(n, n_columns):
    X = np.random.default_rng(0).normal(size=(n, n_columns))
    landmarks = RBFBasis.learn(X, np.full(n, 1.0 if n < 9 else 50.0), rank=60).landmarks
    assert not np.isin(landmarks.round(9), X.round(9)).any()
    low, high = SplineBasis.learn(X[:, 0], np.ones(n)).knots[[0, -1]]
    assert 0 < X[:, 0].min() - low < 0.25
    assert 0 < high - X[:, 0].max() < 0.25


def test_a_kernel_on_a_few_cells_of_many_rows_is_exact():
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    features = RBFBasis.learn(X, np.full(4, 9.0), gamma=1.0).transform(X)
    assert_allclose(features @ features.T, rbf_kernel(X, gamma=1.0))


def test_distinct_rows_keeps_groups_apart():
    X = np.array([[1.0, 2], [0, 1], [1, 2], [1, 2]])
    first, inverse = distinct_rows(X, np.array([0, 0, 0, 1]))
    assert len(first) == 3
    assert inverse[0] == inverse[2] != inverse[3]
    assert_allclose(X[first][inverse], X)
