import joblib
import pandas as pd
import pytest
from distributed import get_task_stream
from sklearn.linear_model import Ridge

from taskwise import (
    DriftPathRegressor,
    QuantilePathRegressor,
    SharedFeatureRegressor,
    task_influence,
)
from tests.grouped.dense import mixed_tasks

pytestmark = pytest.mark.xdist_group("cluster")

X, y = mixed_tasks()
X = X.drop(columns="kind")
QUANTILES = QuantilePathRegressor(alpha=1.0, basis="linear")

JOBS = {
    "refits": lambda: task_influence(Ridge().fit(X, y), X, y, task="task", tests=False).table,
    "folds": lambda: QuantilePathRegressor(basis="linear", cv=2).fit(X, y).predict(X),
    "windows": lambda: DriftPathRegressor("t").fit(X.assign(t=X.index), y).predict(X.assign(t=9)),
    "bootstrap": lambda: QUANTILES.fit(X, y).effects([0.5], coverage=0.9),
    "finite": lambda: SharedFeatureRegressor("task", cv=2).fit(X, y).effects([3], coverage=0.9),
}


@pytest.mark.parametrize("job", JOBS)
def test_jobs_run_on_the_cluster_with_the_same_result(client, job):
    here = JOBS[job]()
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        there = JOBS[job]()
    assert stream.data
    pd.testing.assert_frame_equal(pd.DataFrame(there), pd.DataFrame(here), rtol=1e-6)
