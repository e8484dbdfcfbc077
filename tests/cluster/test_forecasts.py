"""Series that stay on a cluster give the forecasts of one machine."""

import dask.dataframe as dd
import pandas as pd

import taskwise as tw
from taskwise.paths.forecasts import history


def test_the_series_stay_on_the_cluster_until_the_model_is_saved(client, monkeypatch, tmp_path):
    X, y = tw.datasets.make_sales(6, 67)
    options = {"task": "item", "horizon": 7}
    local = tw.ForecastRegressor("day", **options).fit(X[:360], y[:360])
    monkeypatch.setattr(history, "_BLOCK_CELLS", 120)
    frame = dd.from_pandas(X.assign(units=y)[:360], npartitions=3)
    model = tw.ForecastRegressor("day", **options).fit(frame[list(X)], frame["units"])
    assert len(model.model_.history.blocks) == 3
    assert not model.model_.history.shards.is_local
    pd.testing.assert_frame_equal(model.backtest_, local.backtest_, check_dtype=False)
    tw.save(model, tmp_path / "model")
    for each in model, tw.load(tmp_path / "model"):
        assert (each.predict(X[360:], [0.2, 0.9]) == local.predict(X[360:], [0.2, 0.9])).all()


def test_the_job_reads_parquet_on_the_cluster(cluster, run):
    X, y = tw.datasets.make_sales(4, 50)
    dd.from_pandas(X[["day", "item"]].assign(units=y), npartitions=2).to_parquet(
        "sales", write_index=False
    )
    command = "fit forecast sales --target units --time day --task item --horizon 3"
    assert run(f"{command} --output here.csv").status == 0
    result = run(
        f"{command} --output there.csv --report r.html --scheduler {cluster.scheduler_address}"
    )
    assert "reads all rows here" not in result.err
    pd.testing.assert_frame_equal(pd.read_csv("there.csv"), pd.read_csv("here.csv"))
