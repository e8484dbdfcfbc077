import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from taskwise import AdditiveRegressor, task_influence
from taskwise.metrics import explained_variance
from taskwise.tables.tasks import task_folds
from tests.grouped.dense import DenseProcess, mixed_tasks

X, y = mixed_tasks()


@pytest.fixture(scope="module")
def model():
    return AdditiveRegressor("task").fit(X, y)


@pytest.fixture(scope="module")
def influence(model):
    return task_influence(model, X, y)


@pytest.mark.parametrize("smooth", ["all", []], ids=["rows' side", "features' side"])
def test_downdating_equals_refitting_at_the_same_variances(smooth):
    model = AdditiveRegressor("task", smooth=smooth).fit(X, y)
    result = task_influence(model, X, y, tests=False)
    refits = [DenseProcess(model).predict(X[X.task != t], y[X.task != t], X) for t in range(12)]
    assert result.table.columns.tolist() == ["n", "ev_without", "ev_drop"]
    assert result.ev == pytest.approx(explained_variance(y, model.predict(X)), abs=1e-10)
    expected = np.array([explained_variance(y, refit) for refit in refits])
    assert_allclose(result.table["ev_without"], expected, atol=1e-8, rtol=0)
    assert_allclose(result.table["ev_drop"], result.ev - expected, atol=1e-8, rtol=0)


@pytest.mark.parametrize("task", [0, 6, 10])
def test_harm_equals_refitting_in_every_fold(model, influence, task):
    dense, others = DenseProcess(model), X["task"].to_numpy() != task
    folds = task_folds(X["task"].to_numpy(), 5, 0)
    before, after = np.zeros((2, len(y)))
    for fold in range(5):
        train, test = folds != fold, folds == fold
        before[test] = dense.predict(X[train], y[train], X[test])
        after[test] = dense.predict(X[train & others], y[train & others], X[test])
    gains = ((y - before) ** 2 - (y - after) ** 2)[others] / y[others].var()
    assert influence.table["harm"][task] == pytest.approx(gains.mean(), abs=1e-8)
    assert influence.table["harm_se"][task] == pytest.approx(gains.std() / len(gains) ** 0.5, 0.3)


def test_a_large_task_that_bends_the_shared_curve_is_harmful():
    rng = np.random.default_rng(0)
    task = np.r_[np.zeros(600, int), np.tile(np.arange(1, 41), 15)]
    x = rng.normal(size=1200)
    y = np.where(task == 0, -x, x) + rng.normal(size=1200)
    X = pd.DataFrame({"task": task, "x": x})
    result = task_influence(AdditiveRegressor("task", varying=[]).fit(X, y), X, y)
    assert result.outliers("harm") == [0]


def test_weights_labels_and_table_type_change_nothing(model, influence):
    weights = np.random.default_rng(0).choice([0, 1, 3], len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = task_influence(clone(model).fit(X, y, weights), X, y, sample_weight=weights)
    repeated = task_influence(clone(model).fit(X.iloc[rows], y[rows]), X.iloc[rows], y[rows])
    unfolded = ["n", "ev_without", "p_effects", "p_noise"]
    pd.testing.assert_frame_equal(weighted.table[unfolded], repeated.table[unfolded], rtol=1e-4)

    renamed = pl.from_pandas(X.assign(task="t" + (30 - X["task"]).astype(str)))
    table = task_influence(clone(model).fit(renamed, y), renamed, y).table
    assert table.index[0] == "t19"
    assert_allclose(table[::-1], influence.table, rtol=1e-4, atol=1e-9)


def test_any_other_model_is_refitted_and_tested_through_the_gaussian_one():
    numbers = X.drop(columns="kind")
    plain = LinearRegression().fit(numbers, y)
    with pytest.raises(ValueError, match="Pass task="):
        task_influence(plain, numbers, y)
    table = task_influence(plain, numbers, y, task="task").table
    refit = LinearRegression().fit(numbers[X.task != 11], y[X.task != 11])
    assert table["ev_without"][11] == pytest.approx(refit.score(numbers, y))
    gaussian = task_influence(AdditiveRegressor("task").fit(numbers, y), numbers, y).table
    assert_allclose(table[["harm", "p_value"]], gaussian[["harm", "p_value"]])


@pytest.mark.parametrize("method", ["t", "kde"])
def test_the_papers_cutoffs_flag_the_lowest_drops(influence, method):
    flagged = influence.outliers(method, significance=0.45)
    assert 0 < len(flagged) < 12
    assert set(flagged) == set(influence.table["ev_drop"].nsmallest(len(flagged)).index)


@pytest.mark.parametrize("sizes", [(30, 30), (1, 1, 40), (1,) * 30, (2,) * 30, (3, 1, 2, 9, 2)])
def test_few_or_tiny_tasks_give_a_complete_table(sizes):
    X, y = mixed_tasks(sizes=sizes)
    table = task_influence(AdditiveRegressor("task").fit(X, y), X, y).table
    assert np.isfinite(table).all(axis=None)
    assert table.filter(like="p_").stack().between(0, 1).all()


def test_what_cannot_be_answered_is_refused(model, influence):
    single = X.assign(task="only")
    with pytest.raises(ValueError, match="single task"):
        task_influence(clone(model).fit(single, y), single, y)
    with pytest.raises(ValueError, match="target is constant"):
        task_influence(model, X, 0 * y)
    for rows, target in [(X[:100], y[:100]), (X, y[::-1])]:
        with pytest.raises(ValueError, match="not the rows that the model was fitted on"):
            task_influence(model, rows, target)
    with pytest.raises(ValueError, match="tests=True"):
        task_influence(model, X, y, tests=False).outliers()
    with pytest.raises(ValueError, match="method must be one of"):
        influence.outliers("cook")
    with pytest.raises(ValueError, match=r"significance must be .*between 0 and 1"):
        influence.outliers(significance=5)
