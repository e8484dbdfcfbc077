import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV

from benchmarks.school import read_school, section_4_2_svr
from taskwise import BackfitRegressor, BlendRegressor, MultiTaskSVR, task_influence
from taskwise.diagnostics.cutoffs import KERNELS
from taskwise.metrics.influence import deleted_explained_variance, total_explained_variance
from taskwise.wrappers.refit import predict_quietly, refit

SVR = MultiTaskSVR("task", coupling=0.1, gamma=0.2, C=2.0, epsilon=0.1)


def data():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"task": random.integers(0, 5, 80), "x": random.normal(size=80)})
    return X, (X["x"] * X["task"] + random.normal(size=80)).to_numpy(), random.integers(1, 4, 80)


def by_hand(fit, X, y, weights):
    others = [(X["task"] != task).to_numpy() for task in range(5)]
    models = [fit(X[rows], y[rows], weights[rows]) for rows in others]
    return [r2_score(y, predict_quietly(model, X), sample_weight=weights) for model in models]


def test_warm_starts_equal_cold_refits():
    X, y, weights = data()
    model = clone(SVR).fit(X, y, weights)
    table = task_influence(model, X, y, sample_weight=weights, tests=False).table
    expected = by_hand(lambda *rows: refit(model, *rows), X, y, weights)
    assert_allclose(table["ev_without"], expected, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        Ridge(3.0),
        GridSearchCV(Ridge(), {"alpha": [3.0, 1e6]}),
        BackfitRegressor("task", smoother=KernelRidge(), standardize=False, stop=3),
        BackfitRegressor("task", smoother=KernelRidge(), standardize=False),
    ],
)
def test_other_models_are_refitted_with_their_tuning_fixed(model):
    X, y, _ = data()
    table = task_influence(model.fit(X, y), X, y, task="task", tests=False).table
    plain = getattr(model, "best_estimator_", model)
    expected = by_hand(lambda *rows: clone(plain).fit(*rows), X, y, np.ones(80))
    assert_allclose(table["ev_without"], expected, atol=1e-7)


def test_parallel_refits_of_a_blend_change_nothing():
    X, y, _ = data()
    model = BlendRegressor([SVR, BackfitRegressor("task", smoother=SVR)], "task").fit(X, y)
    with parallel_config(backend="threading"):
        one, two = (task_influence(model, X, y, tests=False, n_jobs=n).table for n in (1, 2))
    assert_allclose(one, two)
    assert one["ev_drop"].idxmax() in (0, 4)  # the two extreme slopes


def test_dev_and_tev_count_a_bias_as_error():
    assert total_explained_variance([0, 2, 4], [1, 3, 5]) == pytest.approx(5 / 8)
    assert deleted_explained_variance([0, 2], [0, 1], sample_weight=[3, 1]) == pytest.approx(2 / 3)


def test_section_4_2_of_the_paper(data_folder):
    X, y = read_school(data_folder)
    model = section_4_2_svr().fit(X, y)
    influence = task_influence(model, X, y, tests=False)
    assert 100 * influence.ev == pytest.approx(52.605, abs=2e-3)
    assert influence.outliers("t") == []
    for kernel in KERNELS:
        assert influence.outliers("kde", 0.05, kernel=kernel) == [94]
        lowest = sorted(influence.outliers("kde", 0.1, kernel=kernel))
        assert lowest == [7, 76, 84, 94, 109, 121, 139]
    for schools, expected in [([99], 52.024), ([14, 78, 83, 99, 109, 119, 138], 50.428)]:
        kept = ~X["school"].isin(schools)
        reduced = refit(model, X[kept], y[kept].to_numpy(float), np.ones(kept.sum()))
        assert 100 * reduced.score(X, y) == pytest.approx(expected, abs=2e-3)
    if not (path := data_folder.parent / "reference" / "school_dev.csv").exists():
        pytest.skip("needs libsvm's refits, in a folder 'reference' beside the data")
    assert_allclose(100 * influence.table["ev_without"], pd.read_csv(path)["dev"], atol=0.002)
