import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import taskwise
from taskwise import AdditiveRegressor, QuantilePathRegressor, prune_tasks, task_influence
from taskwise.grouped import training
from tests.grouped.dense import mixed_tasks

# These share one cluster, so they share one test process.
pytestmark = pytest.mark.xdist_group("cluster")


def make_table():
    """Tasks in every partition, with gaps, dates, zero weights and a category that comes late."""
    table, y = mixed_tasks(sizes=(1, 2, 5, 9, 30, 45, 150) * 3)
    rng = np.random.default_rng(0)
    table.loc[:199, "a"] = table["a"].mask(rng.random(len(y)) < 0.1)
    table.loc[600::5, "kind"] = "late"
    return table.assign(
        task="shop " + table["task"].astype(str),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(300, size=len(y)), "D"),
        y=y,
        w=rng.choice([0, 1, 1, 2.5], len(y)),
    )


def arguments(table):
    return {"X": table.drop(columns=["y", "w"]), "y": table["y"], "sample_weight": table["w"]}


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr("taskwise.solvers.shards._SHARD_ROWS", 300)
    monkeypatch.setattr("taskwise.solvers.mixed.rows._ROWS_TO_SPLIT", 300)


@pytest.fixture
def table():
    table = make_table()
    return table[table.groupby("task")["w"].transform("max") > 0].reset_index(drop=True)


@pytest.fixture
def frame(table, tmp_path):
    dd.from_pandas(table, npartitions=5).to_parquet(tmp_path / "rows")
    return dd.read_parquet(tmp_path / "rows")


def test_a_fit_on_the_cluster_equals_the_local_one(client, table, frame, tmp_path):
    here = AdditiveRegressor("task").fit(**arguments(table))
    there = AdditiveRegressor("task").fit(**arguments(frame))
    lazy = [
        there.predict(frame),
        there.predict(frame, return_std=True)[1],
        there.predict_interval(frame, 0.8),
        there.decompose(frame),
    ]
    local = [*here.predict(table, True), here.predict_interval(table, 0.8), here.decompose(table)]
    for computed, expected in zip(dask.compute(*lazy), local, strict=True):
        assert computed.index.equals(table.index)
        assert_allclose(computed, expected, atol=1e-6, rtol=0)
    assert there.tasks_.tolist() == here.tasks_.tolist()
    assert_allclose(there.task_effects(), here.task_effects(), atol=1e-6)
    taskwise.save(there, tmp_path / "model")
    assert_array_equal(taskwise.load(tmp_path / "model").predict(table), there.predict(table))

    influence = task_influence(there, **arguments(frame)).table
    expected = task_influence(here, **arguments(table)).table
    assert_allclose(influence, expected, rtol=1e-4, atol=1e-7)


def test_a_worker_killed_mid_fit_changes_nothing(client, table, frame, monkeypatch):
    monkeypatch.setattr("taskwise.grouped.sampling._SAMPLE_ROWS", 300)
    model = AdditiveRegressor("task", smooth=["a"])
    expected = clone(model).fit(**arguments(table)).predict(table)
    go_on, killed = training.fit_unpenalised, []

    def kill_and_go_on(*given):
        held = client.has_what()
        busiest = max(held, key=lambda worker: len(held[worker]))
        killed.append(len(held[busiest]))
        os.kill(client.run(os.getpid, workers=[busiest])[busiest], signal.SIGKILL)
        return go_on(*given)

    monkeypatch.setattr(training, "fit_unpenalised", kill_and_go_on)
    assert_allclose(model.fit(**arguments(frame)).predict(table), expected, atol=1e-6, rtol=0)
    assert killed[0] > 0
    client.wait_for_workers(2)


def test_sampling_for_large_data_is_the_same_on_both_sides(table, frame, monkeypatch):
    monkeypatch.setattr("taskwise.grouped.sampling._SAMPLE_ROWS", 300)
    monkeypatch.setattr("taskwise.grouped.sampling._MIN_SAMPLE_LEVELS", 12)
    here, there = (AdditiveRegressor("task").fit(**arguments(rows)) for rows in (table, frame))
    assert_allclose(there.predict(table), here.predict(table), atol=1e-6, rtol=0)
    assert here.score(table, table["y"]) > 0.8


def test_empty_partitions_and_a_task_taken_from_folder_names(table, tmp_path):
    table = table[table["task"].isin(["shop 4", "shop 5", "shop 6"])].drop(columns="w")
    table.to_parquet(tmp_path, partition_cols=["task"], index=False)
    frame = dd.read_parquet(tmp_path)
    frame, table = (rows[rows["task"] != "shop 5"] for rows in (frame, table))
    here, there = (
        AdditiveRegressor("task", smooth=[]).fit(rows.drop(columns="y"), rows["y"])
        for rows in (table, frame)
    )
    assert there.tasks_.tolist() == ["shop 4", "shop 6"]
    assert_allclose(there.predict(frame).compute(), here.predict(frame.compute()), atol=1e-6)


def test_bad_input_is_refused_by_name(table, frame):
    model, X = AdditiveRegressor("task", smooth=[]), frame.drop(columns=["y", "w"])
    shuffled = dd.from_pandas(table["y"][::-1], npartitions=5, sort=False)
    for target, cause in [
        (table["y"], "y must be a Dask series"),
        (shuffled, "other rows than those of X"),
        (frame["y"].mask(frame["b"] == 3), "In one partition: The target 'y' is missing"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(X, target)
    with pytest.raises(ValueError, match="none with a weight"):
        model.fit(X, frame["y"], 0 * frame["w"])
    with pytest.raises(ValueError, match=r"X\.compute\(\)"):
        QuantilePathRegressor().fit(X, frame["y"])

    model.fit(X, frame["y"])
    with pytest.raises(ValueError, match="lacks 1 column seen in fit: 'a'"):
        model.predict(X.drop(columns="a"))
    with pytest.raises(ValueError, match="not the rows that the model was fitted on"):
        task_influence(model, X, 2 * frame["y"])
    with pytest.raises(ValueError, match="needs the rows in memory"):
        prune_tasks(model, X, frame["y"])
