"""From a sales file to orders, on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import taskwise as tw

FIT = "--target units --time day --task item --horizon 7"


@pytest.fixture
def sales(run):
    """Ten weeks in sales.csv, with the next week's rows but no sales; that week in next.csv."""
    X, y = tw.datasets.make_sales(5, 77)
    rows = X.assign(units=y, item=X["item"].replace("item 2", "<b>$x$"))
    rows.assign(units=y[:350].astype("Int64")).to_csv("sales.csv", index=False)
    rows[:350].to_csv("past.csv", index=False)
    rows[350:].to_csv("next.csv", index=False)
    return rows


def test_the_job_leads_with_the_backtest_and_writes_all_that_is_asked(run, sales):
    result = run(f"fit forecast sales.csv {FIT} --output out.csv --save m --report r.html --json")
    assert "Warning" not in result.err
    found, model = json.loads(result.out), tw.load("m")
    loss = np.average(model.backtest_["loss"], weights=model.backtest_["n"])
    assert found["tables"]["held_out"][0] == {"model": "taskwise", "loss": pytest.approx(loss)}
    assert f"scaled loss is {loss:.3f}" in found["findings"][0]
    assert model.backtest_.groupby("item")["loss"].mean().idxmax() in " ".join(found["findings"])
    made = pd.read_csv("out.csv")
    assert list(made) == ["item", "day", "prediction", "quantile_0.1", "quantile_0.9"]
    np.testing.assert_array_equal(made.iloc[:, 2:], model.predict(sales[350:], [0.5, 0.1, 0.9]))
    page = Path("r.html").read_text(encoding="utf-8")
    assert "The forecasts of units" in page
    assert "The loss by step ahead" in page
    assert "<b>$x$" not in page

    orders = run("predict m next.csv --under 4 --over 1 --interval 0.8 --explain 1").csv()
    np.testing.assert_array_equal(orders["prediction"], model.predict(sales[350:], 0.8))
    assert run("check m next.csv").status == 0
    sales[350:].assign(units=50 * sales["units"]).to_csv("wrong.csv", index=False)
    assert run("check m wrong.csv").status == 1
    assert "Nothing was saved" in run("update m wrong.csv --save m --strict").err
    updated = json.loads(run("update m next.csv --save m --strict --json").out)
    assert (updated["origin"], updated["rows"], updated["refitted"]) == ("2023-03-19", 35, False)
    assert "yet to learn" in run("update m next.csv --save m").err
    assert "learned again" in run("update m next.csv --save m --refit").out


@pytest.mark.parametrize(("mean", "is_said"), [(1, True), (1e4, False)])
def test_high_coverage_is_put_down_to_small_counts_only_if_they_explain_it(run, mean, is_said):
    random, days = np.random.default_rng(0), np.arange(480) // 8
    units = random.poisson(mean * np.where(days < 48, random.lognormal(0, 0.1, 480), 1))
    pd.DataFrame({"day": days, "item": np.arange(480) % 8, "units": units}).to_csv("a", index=False)
    found = json.loads(run(f"fit forecast a {FIT} --json").out)
    assert np.mean([each["coverage"] for each in found["tables"]["by_step"]]) > 0.86
    assert ("small counts" in found["findings"][0]) == is_said


def test_past_columns_are_needed_for_an_update_but_not_for_a_prediction(run, sales):
    result = run(f"fit forecast past.csv {FIT} --past price,promotion --quantiles 0.8 --save m")
    assert "quantile 0.8" in result.out
    sales[350:].drop(columns=["price", "promotion"]).to_csv("bare.csv", index=False)
    assert len(run("predict m bare.csv").csv()) == 35
    assert "'price'" in run("update m bare.csv --save m").err


def test_without_the_future_of_a_known_column_the_model_is_still_saved(run, sales):
    result = run(f"fit forecast past.csv {FIT} --output out.csv --save m")
    assert result.status == 2
    assert "future values of price and promotion" in " ".join(result.err.split())
    assert tw.load("m").horizon_ == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--horizon 7", "more than one row for day 2023-01-02"),
        ("--task item --horizon 1y", "needs a series that spans"),
        ("--task item --horizon soon", "horizon must be a duration"),
        ("--task item --horizon 7 --past rain", "'rain'"),
        ("--task item --horizon 7 --weight price", "leave out --weight"),
        ("--task item --horizon 7 --output past.csv", "would be overwritten"),
    ],
)
def test_bad_input(run, sales, options, message):
    result = run(f"fit forecast past.csv --target units --time day {options}")
    assert result.status == 2
    assert message in " ".join(result.err.split())


def test_the_steps_of_a_long_horizon_are_scored_in_ranges(run):
    units = np.random.default_rng(0).normal(size=200)
    pd.DataFrame({"day": np.arange(200), "units": units}).to_csv("a", index=False)
    found = json.loads(run("fit forecast a --target units --time day --horizon 50 --json").out)
    assert [each["step"] for each in found["tables"]["by_step"]] == [*range(3, 50, 3), 50]
