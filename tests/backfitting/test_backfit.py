import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from taskwise import BackfitRegressor, MultiTaskSVR

RIDGE = KernelRidge(kernel="rbf", gamma=0.5, alpha=0.7)
SVR = MultiTaskSVR("task", coupling=0.02, gamma=0.5, C=1.0, epsilon=0.1)


def data(seed=0, n=150):
    random = np.random.default_rng(seed)
    task, z = random.integers(0, 6, n), random.normal(size=n)
    X = pd.DataFrame({"task": task, "x": 5 + 2 * z + random.normal(size=n), "z": z})
    noise = (0.2 + 0.1 * task) * random.normal(size=n)
    return X, (0.5 * X["x"] + np.sin(2 * z) + 0.2 * task + noise).to_numpy()


@pytest.mark.parametrize("order", ["linear_first", "smooth_first"])
@pytest.mark.parametrize("linear", ["task_means", ["x"]])
def test_converged_backfitting_is_the_joint_solution(linear, order):
    X, y = data()
    model = BackfitRegressor(
        "task", linear=linear, smooth=["z"], smoother=RIDGE, order=order, standardize=False
    ).fit(X, y)
    by_task = linear == "task_means"
    design = np.eye(6)[X["task"]] if by_task else np.column_stack([np.ones(len(y)), X["x"]])
    kernel = rbf_kernel(X[["z"]], gamma=0.5)
    precision = np.linalg.inv(kernel + np.diag(0.7 / model.task_weights_[X["task"]]))
    beta = np.linalg.solve(design.T @ precision @ design, design.T @ precision @ y)
    parts = model.decompose(X)
    assert_allclose(model.coef_ if by_task else [model.intercept_, *model.coef_], beta, atol=1e-6)
    assert_allclose(parts["smooth"], kernel @ precision @ (y - design @ beta), atol=1e-6)
    assert_allclose(parts.sum(axis="columns"), model.predict(X))


def test_noisy_tasks_weigh_less():
    X, y = data(n=3000)
    y = y - np.sin(2 * X["z"].to_numpy()) - 0.2 * X["task"].to_numpy()
    model = BackfitRegressor("task", linear=["x"], smooth=[]).fit(X, y)
    assert_allclose(np.sqrt(model.task_variances_), 0.2 + 0.1 * np.arange(6), rtol=0.1)
    peer = LinearRegression().fit(X[["x"]], y, 1 / model.task_variances_[X["task"]])
    assert_allclose(model.predict(X), peer.predict(X[["x"]]))


def test_two_half_steps_are_the_standardisation_of_the_paper():
    X, y = data()
    model = BackfitRegressor("task", smoother=SVR, task_variance="standardize", stop=2).fit(X, y)
    means = pd.Series(y).groupby(X["task"]).transform("mean").to_numpy()
    sd = np.sqrt(model.task_variances_[X["task"]].to_numpy())
    smooth = MultiTaskSVR(**SVR.get_params()).fit(X, (y - means) / sd).predict(X)
    assert_allclose(model.predict(X), means + sd * smooth, atol=1e-6)
    assert model.history_["part"].tolist() == ["linear", "smooth"]


@pytest.mark.parametrize("smoother", [SVR, RIDGE], ids=["svr", "ridge"])
@pytest.mark.parametrize(
    "stop", ["ev", "mse", "aic", "bic", lambda y, p: -mean_absolute_error(y, p)]
)
def test_algorithm_2_keeps_the_best_half_step(stop, smoother):
    X, y = data()
    model = BackfitRegressor("task", linear=["x"], smooth=["z"], smoother=smoother, stop=stop)
    history = model.set_params(max_iter=1000, tol=1e-3).fit(X, y).history_
    kept = history[history["kept"]]
    best = history["score"].min() if stop in ("mse", "aic", "bic") else history["score"].max()
    assert kept["score"].iloc[-1] == best
    assert model.score(X, y) == pytest.approx(kept["ev"].iloc[-1])


def test_held_out_rows_reject_a_smoother_that_only_memorises():
    X, _ = data()
    y = X["x"] + np.random.default_rng(1).normal(size=len(X))
    tree = DecisionTreeRegressor(random_state=0)
    model = BackfitRegressor("task", linear=["x"], smoother=tree, stop="ev").fit(X, y)
    assert model.history_["kept"].tolist() == [True, False]
    assert model.history_["ev"].iloc[-1] == pytest.approx(1.0)
    assert model.smoother_ is None


def test_any_regressor_can_be_either_part():
    model = BackfitRegressor(
        "task",
        linear=["x"],
        smooth=["z"],
        linear_model=LinearRegression(),
        smoother=KNeighborsRegressor(12),
        stop="ev",
    ).fit(*data())
    assert (model.linear_model_.n_features_in_, model.smoother_.n_features_in_) == (1, 1)
    assert model.score(*data(1)) > 0.7


def test_aic_needs_degrees_of_freedom():
    with pytest.raises(ValueError, match="KNeighborsRegressor has neither a smoother matrix"):
        BackfitRegressor("task", smoother=KNeighborsRegressor(), stop="aic").fit(*data())


def test_running_out_of_loops_is_reported():
    with pytest.warns(ConvergenceWarning, match="after 1 loops"):
        BackfitRegressor("task", linear=["x"], smoother=RIDGE, max_iter=1).fit(*data())


@pytest.mark.parametrize("option", [{"stop": "r2"}, {"order": "both"}, {"task_variance": True}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        BackfitRegressor("task", **option).fit(*data())
