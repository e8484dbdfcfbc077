import json
import socket
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose

import taskwise
from taskwise import AdditiveRegressor, DataWarning
from taskwise.io.cells import Notation
from taskwise.io.folders import read_for_cluster
from taskwise.io.roles import Roles, read_for_fit
from taskwise.jobs.groups.holdouts import hold_out_once
from taskwise.jobs.groups.scores import score
from taskwise.jobs.uses import Use
from taskwise.tables.partitions import read_rows
from taskwise.tables.tasks import TaskIndex

pytestmark = pytest.mark.xdist_group("cluster")

FIT = "fit groups rows --target Sales --task shop"


@pytest.fixture
def rows(shops):
    """The shops as a folder of three files, with one target missing."""
    table = shops.assign(sales=shops["sales"].mask(shops.index == 70))
    Path("rows").mkdir()
    for part in range(3):
        table[60 * part : 60 * (part + 1)].to_parquet(f"rows/part.{part}.parquet", index=False)
    return table


@pytest.fixture
def scheduler(cluster):
    return f"--scheduler {cluster.scheduler_address}"


def test_the_cluster_finds_and_predicts_what_one_machine_does(run, rows, scheduler):
    runs = [run(f"{FIT} --json --save here"), run(f"{FIT} --json --save there {scheduler}")]
    assert all("Left out 1 row with an empty target 'sales'" in each.err for each in runs)
    assert [each.status for each in runs] == [0, 0], runs[1].err
    here, there = (json.loads(each.out) for each in runs)
    assert here["rows"] == there["rows"] == 159
    for table in ("coefficients", "tasks"):
        ours, theirs = (pd.DataFrame(result["tables"][table]) for result in (here, there))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4)
    ours, pooled, separate = (row["explained_variance"] for row in there["tables"]["held_out"])
    assert pooled + 0.1 < separate < ours + 0.02 < 1.02

    rows[-40:].assign(shop="new").to_parquet("rows/part.2.parquet", index=False)
    here = run("predict here rows --interval 0.9").csv()
    answer = run(f"predict there rows --interval 0.9 {scheduler}")
    assert "1 task not seen in fit: 'new'" in answer.err
    assert_allclose(answer.csv().select_dtypes("number"), here.select_dtypes("number"), atol=1e-6)


@pytest.mark.parametrize("index", [None, "shop"])
def test_an_index_written_by_dask_is_a_column_only_if_named(run, shops, scheduler, index):
    table = shops.set_index(index) if index else shops
    dd.from_pandas(table, npartitions=2).to_parquet("rows")
    assert run(f"{FIT} --save model {scheduler}").status == 0
    for options in ("", scheduler):
        assert set(run(f"predict model rows {options}").csv()) == {*shops, "prediction"}


def test_both_routes_hold_out_and_score_alike(shops):
    table, groups = shops.assign(day=shops.index // 20), TaskIndex.learn(shops["shop"])
    scores = []
    for rows in (table, dd.from_pandas(table, npartitions=3)):
        source = read_rows(rows.drop(columns="sales"), rows["sales"], None)
        model = AdditiveRegressor("shop", smooth=[], varying=[])
        scores.append(
            score(model, hold_out_once(source, groups, Use("last", "day", is_named=True), 0))
            .tables["held_out"]
            .frame
        )
    pd.testing.assert_frame_equal(*scores, rtol=1e-5)


def test_labels_groupings_and_exposure_are_read_alike_on_both_routes(shops):
    sold = shops["sales"].gt(21).map({True: "y", False: "n"}).mask(shops.index == 5)
    shops.assign(sales=sold, days=shops.index + 1).to_parquet("rows.parquet")
    roles = Roles("sales", "shop", groupings=[["shop"], ["shop", "size"]], size="days")
    with pytest.warns(DataWarning, match="Left out 1 row"):
        here, there = (
            read(Path("rows.parquet"), roles, Notation(), "either")
            for read in (read_for_fit, read_for_cluster)
        )
    assert there.y.compute().tolist() == here.y.tolist() == sold.dropna().tolist()
    assert there.X.compute().to_dict("list") == here.X.to_dict("list")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows[["shop", "sales"]].assign(shop="Elm"), "only one shop"),
        (lambda rows: rows.assign(sales=1.0), "nothing to learn"),
        (lambda rows: rows[:5], "At least 8"),
    ],
)
def test_both_routes_answer_odd_files_alike(run, shops, scheduler, change, words):
    change(shops).to_parquet("rows.parquet")
    for options in ("", scheduler):
        answer = run(f"fit groups rows.parquet --target sales --task shop {options}")
        assert words in answer.out + answer.err


def test_other_jobs_read_the_folder_here_and_say_so(run, rows, scheduler):
    answer = run(f"{FIT} --prune {scheduler}")
    assert answer.status == 0
    assert "reads all rows here" in answer.err


def test_what_cannot_run_there_is_refused(run, rows, scheduler, monkeypatch):
    def refusal(options):
        answer = run(f"{FIT} {options}")
        assert answer.status == 2
        return answer.err

    monkeypatch.setattr("taskwise.cli.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "No Dask scheduler" in refusal(f"--scheduler 127.0.0.1:{unused.getsockname()[1]}")

    for part in range(3):
        rows.astype({"price": str}).to_parquet(f"rows/part.{part}.parquet", index=False)
    monkeypatch.setattr("taskwise.io.folders.MAX_TEXTS", 100)
    assert "Column 'price' is stored as text" in refusal(scheduler)
    rows.drop(columns="size").to_parquet("rows/part.3.parquet", index=False)
    for options in ("", scheduler):
        assert "Column 'size' is in only one of" in refusal(options)
    Path("rows/notes.txt").write_text("not a table")
    assert "notes.txt' is not Parquet" in refusal("")


def test_years_in_folder_names_are_numbers_on_both_routes(run, shops, scheduler):
    table = shops.assign(year=2020 + shops.index // 40)
    table.assign(sales=table["sales"] + 4 * (table["year"] - 2020)).to_parquet(
        "rows", partition_cols=["year"]
    )
    table[:5].assign(year=2024).to_csv("next.csv", index=False)
    predictions = []
    for options in ("", scheduler):
        assert run(f"{FIT} --save model {options}").status == 0
        predictions.append(run("predict model next.csv").csv()["prediction"])
    assert_allclose(*predictions, rtol=1e-4)
    assert_allclose(predictions[0], table["sales"][:5] + 16, atol=2)


def test_a_scheduler_lost_during_the_fit(run, rows, monkeypatch, caplog):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=1, processes=False, protocol="tcp://", **options) as doomed:
        fit = taskwise.AdditiveRegressor.fit

        def fit_without_scheduler(*arguments, **keywords):
            doomed.close()
            return fit(*arguments, **keywords)

        monkeypatch.setattr(taskwise.AdditiveRegressor, "fit", fit_without_scheduler)
        monkeypatch.setattr("taskwise.cli.cluster._CONNECT_SECONDS", 1)
        answer = run(f"{FIT} --scheduler {doomed.scheduler_address}")
    assert answer.status == 2
    assert answer.err.splitlines()[-1].startswith("Error: Lost the connection")
    assert "Traceback" not in answer.err + caplog.text
