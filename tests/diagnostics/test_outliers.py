"""A few seeds of the study in benchmarks/groups_planted.py, and harder cases beside it."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.groups_planted import Scenario, make_tasks
from taskwise import AdditiveRegressor, task_influence


def influence_of(X, y, **options):
    return task_influence(AdditiveRegressor("task", **options).fit(X, y), X, y)


@pytest.mark.parametrize("uneven", [False, True])
def test_planted_tasks_are_found_for_the_right_reasons(uneven):
    result = influence_of(*make_tasks(0, Scenario(uneven, planted=True)))
    assert result.outliers() == [0, 1, 2]
    assert (result.table["p_effects"][:2] < 1e-3).all()
    assert (result.table["p_noise"][:3] < 1e-3).tolist() == [False, False, True]


@pytest.mark.parametrize("heavy_tails", [False, True])
def test_p_values_of_ordinary_tasks_are_near_uniform(heavy_tails):
    scenario = Scenario(uneven=True, planted=False, heavy_tails=heavy_tails)
    results = [influence_of(*make_tasks(seed, scenario), smooth=["x4"]) for seed in range(8)]
    p_values = pd.concat([result.table.filter(like="p_") for result in results])
    assert (p_values < 0.1).mean().between(0.04, 0.14).all()
    assert sum(bool(result.outliers() or result.outliers("harm")) for result in results) <= 2


@pytest.mark.parametrize(("n_tasks", "n_outliers"), [(8, 1), (16, 3), (40, 4)])
def test_gross_outliers_hide_neither_themselves_nor_each_other(n_tasks, n_outliers):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"task": np.tile(np.arange(n_tasks), 30), "x": rng.normal(size=30 * n_tasks)})
    levels = rng.normal(size=n_tasks) + 100 * (np.arange(n_tasks) < n_outliers)
    y = levels[X["task"]] + X["x"] + rng.normal(size=len(X))
    assert influence_of(X, y).outliers() == list(range(n_outliers))
