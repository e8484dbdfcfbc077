import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from taskwise import AdditiveRegressor, MultiTaskSVR, prune_tasks, task_influence

HARMFUL = [0, 1]


def data(seed, *, planted=True):
    """20 tasks with one slope, but for two larger ones whose slope is reversed."""
    random = np.random.default_rng(seed)
    task = np.r_[np.repeat(HARMFUL, 30), np.repeat(np.arange(2, 20), 10)]
    x, noise = random.normal(size=(2, len(task)))
    slope = np.where(np.isin(task, HARMFUL) & planted, -3.0, 1.0)
    return pd.DataFrame({"task": task, "x": x}), slope * x + 0.7 * noise


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (AdditiveRegressor("task", smooth=[]), "test"),
        (MultiTaskSVR("task", coupling=0.001, kernel="linear", C=1.0, epsilon=0.3), "test"),
        (LinearRegression(), "sequential"),
        (LinearRegression(), "cv"),
    ],
)
def test_pruning_harmful_tasks_helps_the_others(model, method):
    X, y = data(0)
    before = model.fit(X, y).predict(X)
    pruning = prune_tasks(model, X, y, method=method, task="task", cv=3)
    assert set(HARMFUL) <= set(pruning.dropped)
    assert len(pruning.dropped) <= 3
    assert pruning.gain > 0
    fresh, fresh_y = data(1)
    others = ~fresh["task"].isin(pruning.dropped).to_numpy()
    rows = fresh[others], fresh_y[others]
    assert pruning.model.score(*rows) > model.score(*rows)
    assert np.array_equal(model.predict(X), before)


def test_it_says_when_there_is_nothing_to_gain():
    X, y = data(0, planted=False)
    model = AdditiveRegressor("task", smooth=[]).fit(X, y)
    pruning = prune_tasks(model, X, y)
    assert (pruning.dropped, pruning.gain, pruning.model) == ([], 0.0, model)
    assert "gained nothing" in str(pruning)


def test_the_density_cutoff_drops_what_influence_flags_and_gains_nothing_here():
    X, y = data(0, planted=False)
    X["task"] = "t" + X["task"].astype(str)
    model = AdditiveRegressor("task", smooth=[]).fit(X, y)
    pruning = prune_tasks(model, X, y, method="kde", significance=0.3)
    assert pruning.dropped == task_influence(model, X, y).outliers("kde", 0.3) != []
    assert "no clear gain" in str(pruning)


def test_the_papers_order_starts_from_the_lowest_ev_drop():
    X, y = data(0)
    model = LinearRegression().fit(X.to_numpy(), y)
    pruning = prune_tasks(model, X.to_numpy(), y, method="cv", rank_by="ev_drop", task=0)
    # On training rows, the harmful tasks lose the most by being left out, so they come last.
    assert not set(HARMFUL) & set(pruning.dropped)


def test_bad_options_are_named():
    X, y = data(0)
    model = LinearRegression().fit(X, y)
    with pytest.raises(ValueError, match="method must be"):
        prune_tasks(model, X, y, method="all", task="task")
    with pytest.raises(ValueError, match="Pass task="):
        prune_tasks(model, X, y)
