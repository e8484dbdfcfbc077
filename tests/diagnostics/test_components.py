import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsRegressor

from benchmarks.components import MODELS, simulate
from taskwise import (
    AdditiveClassifier,
    AdditiveRegressor,
    BackfitRegressor,
    MultiTaskSVR,
    component_tests,
)
from taskwise.diagnostics.quadratic import Noise, by_task, f_test, projection


def test_with_one_task_the_linear_test_is_the_general_linear_f_test():
    X, y = simulate(0, "linear", unequal=False)
    X["task"], n = 0, len(y)
    model = BackfitRegressor("task", linear=["x1", "x2"], smooth=[]).fit(X, y)
    full = np.linalg.lstsq(np.column_stack([np.ones(n), X[["x1", "x2"]]]), y)[1][0]
    reduced = n * y.var()
    statistic = (reduced - full) / 2 / (full / (n - 3))
    misfit = n * np.log(reduced / full)
    expected = [statistic, stats.f.sf(statistic, 2, n - 3), misfit - 4, misfit - 2 * np.log(n)]
    table = component_tests(model, X, y)
    assert_allclose(table.loc["linear"], expected)
    assert table.loc[["smooth", "tasks"]].isna().all(axis=None)


def test_coefficients_are_equation_7_with_a_sandwich_covariance():
    X, y = simulate(0, "tasks", unequal=False)
    X["task"], n = 0, len(y)
    smoother = KernelRidge(kernel="rbf", gamma=0.5, alpha=2.0)
    model = BackfitRegressor(
        "task", linear=["x1", "x2"], smooth=["z"], smoother=smoother, standardize=False
    ).fit(X, y)
    centring = np.eye(n) - 1 / n
    kernel = centring @ rbf_kernel(X[["z"]], gamma=0.5) @ centring
    leave = centring - kernel @ np.linalg.inv(kernel + 2.0 * np.eye(n))
    loadings = np.linalg.pinv(leave @ X[["x1", "x2"]].to_numpy()) @ leave
    table = component_tests(model, X, y, per="coefficient")
    assert_allclose(table["estimate"], loadings @ y, rtol=1e-5)
    x = X[["x1", "x2"]].to_numpy()
    residual = leave - leave @ x @ np.linalg.solve(x.T @ leave @ x, x.T @ leave)
    sd = np.linalg.norm(residual @ y) / np.linalg.norm(residual)
    assert_allclose(table["se"], sd * np.linalg.norm(loadings, axis=1), rtol=1e-5)


def test_the_statistic_has_the_moments_of_a_dense_calculation():
    random = np.random.default_rng(0)
    codes, y = np.repeat(np.arange(5), 8), random.normal(size=40)
    smoother = projection(random.normal(size=(40, 3)))._replace(shares=np.array([1, 0.6, 0.2]))
    directions = by_task(random.normal(size=(40, 2)), codes, 5)
    noise = Noise(codes, random.uniform(0.2, 3, 5), np.full(5, 1e9))
    left = smoother.leave(directions.toarray())
    covariance = left.T @ (noise.variances[codes, None] * left)
    statistic = np.sum((y @ left) ** 2) / np.trace(covariance)
    dof = np.trace(covariance) ** 2 / np.sum(covariance**2)
    expected = statistic, stats.chi2.sf(statistic * dof, dof)
    assert_allclose(f_test(directions, smoother, y, noise)[:2], expected, rtol=1e-5)


@pytest.mark.parametrize("absent", ["linear", "smooth", "tasks"])
def test_size_and_power_with_unequal_variances(absent):
    # These tests read only the smoother's kernel from the model, so one fit serves every seed.
    model = clone(MODELS["Backfit, kernel ridge"]).fit(*simulate(0, None, unequal=True))
    tables = [component_tests(model, *simulate(seed, absent, unequal=True)) for seed in range(200)]
    rates = sum(table["p_value"] < 0.05 for table in tables) / len(tables)
    assert 0.02 <= rates[absent] <= 0.08
    assert rates.drop(absent).min() > 0.9


def test_a_curve_for_each_task_does_not_make_the_smooth_test_timid():
    smoother = MultiTaskSVR("task", coupling=1.0, gamma=0.5, C=1.0, epsilon=0.1)
    model = clone(MODELS["Backfit, SVR"]).set_params(smoother=smoother)
    model.fit(*simulate(0, None, unequal=True))
    tables = [component_tests(model, *simulate(s, "smooth", unequal=True)) for s in range(100)]
    # A wide level shows in 100 data sets what 0.05 would need a thousand for.
    assert 0.12 <= np.mean([table.loc["smooth", "p_value"] < 0.2 for table in tables]) <= 0.28


@pytest.mark.parametrize("name", ["Additive", "Backfit, SVR"])
@pytest.mark.parametrize("absent", ["linear", "smooth", "tasks"])
def test_the_absent_part_is_told_from_the_others(name, absent):
    X, y = simulate(1, absent, unequal=False)
    table = component_tests(clone(MODELS[name]).fit(X, y), X, y)
    assert table.columns.tolist() == ["statistic", "p_value", "delta_aic", "delta_bic"]
    assert table.loc[absent, "p_value"] > 0.01
    assert table.drop(absent)["p_value"].max() < 1e-3
    assert table.drop(absent)["delta_aic"].min() > max(0, table.loc[absent, "delta_aic"])


@pytest.mark.parametrize("model", [AdditiveRegressor("task"), MODELS["Backfit, kernel ridge"]])
@pytest.mark.parametrize("per", ["component", "coefficient"])
def test_weights_are_frequencies(model, per):
    X, y = simulate(2, None, unequal=True)
    weights = np.random.default_rng(0).choice([0, 1, 3], len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    model = clone(model).fit(X, y, weights)
    weighted = component_tests(model, X, y, sample_weight=weights, per=per)
    assert_allclose(weighted, component_tests(model, X.iloc[rows], y[rows], per=per), rtol=1e-4)


def test_what_cannot_be_identified_is_nan():
    X, y = simulate(0, None, unequal=False)
    X = X.assign(twin=2 * X["x2"], constant=1.0, task=np.minimum(X["task"], X.index))
    model = AdditiveRegressor("task").fit(X, y)
    table = component_tests(model, X, y, per="coefficient")
    assert table.index[table["estimate"].isna()].tolist() == ["x2", "twin", "constant"]
    assert component_tests(model, X, y).notna().all(axis=None)


def test_task_means_are_compared_with_their_average():
    X, y = simulate(0, None, unequal=False)
    model = BackfitRegressor("task", smooth=[]).fit(X, y)
    table = component_tests(model, X, y, per="coefficient")
    assert_allclose(table["estimate"], model.coef_ - model.coef_.mean())


def test_models_without_a_smoother_matrix_are_refused():
    X, y = simulate(0, None, unequal=False)
    neighbours = BackfitRegressor("task", smoother=KNeighborsRegressor(), stop=2).fit(X, y)
    with pytest.raises(ValueError, match="neither a smoother matrix"):
        component_tests(neighbours, X, y)
    with pytest.raises(ValueError, match="not a MultiTaskSVR"):
        component_tests(MultiTaskSVR("task"), X, y)


@pytest.mark.parametrize("kind", [BackfitRegressor, AdditiveRegressor])
@pytest.mark.filterwarnings("ignore:.*single group")
def test_with_one_task_the_criteria_are_those_of_least_squares(kind):
    X, y = simulate(0, "linear", unequal=False)
    X["task"], n = 0, len(y)
    model = kind("task", linear=["x1", "x2"], smooth=[]).fit(X, y)
    full = np.linalg.lstsq(np.column_stack([np.ones(n), X[["x1", "x2"]]]), y)[1][0]
    expected = n * np.log(n * np.var(y) / full) - 2 * np.array([2, np.log(n)])
    assert_allclose(
        component_tests(model, X, y).loc["linear", ["delta_aic", "delta_bic"]], expected
    )


@pytest.mark.filterwarnings("ignore:.*single group")
def test_with_one_task_the_criteria_are_those_of_logistic_regression():
    X, y = simulate(0, "linear", unequal=False)
    X, y = X[["x1", "x2"]].assign(task=0), y > np.median(y)
    peer = LogisticRegression(C=1e9, tol=1e-10).fit(X, y).predict_proba(X)
    expected = 2 * len(y) * (log_loss(y, np.full(len(y), y.mean())) - log_loss(y, peer)) - 4
    found = component_tests(AdditiveClassifier("task", smooth=[]).fit(X, y), X, y)
    assert found["delta_aic"]["linear"] == pytest.approx(expected, abs=0.01)
