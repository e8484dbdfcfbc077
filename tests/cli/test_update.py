"""A drift model kept running from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import taskwise as tw

FIT = "--target sales --time day --delay 1d"


@pytest.fixture
def days(run):
    """The last three of 120 days wait for their sales. The first 90 are also in early.csv."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=120)})
    frame["price"] = rng.normal(size=120).round(2)
    frame["sales"] = (20 - frame.index / 40 * frame["price"] + rng.normal(size=120) / 5).round(2)
    frame.loc[117:, "sales"] = np.nan
    frame.to_csv("all.csv", index=False)
    frame[:90].to_csv("early.csv", index=False)
    return frame


def content(result):
    assert result.status == 0, result.err
    return json.loads(result.out)


@pytest.mark.parametrize("window", ["", "--window 20d"])
def test_the_score_and_the_window_are_those_of_the_saved_model(run, days, window):
    found = content(run(f"fit drift all.csv {FIT} {window} --lags 7d --json --save model"))
    model = tw.load("model")
    made = model.predict(days)
    held_out = found["tables"]["held_out"]
    assert held_out[0]["mean_absolute_error"] == pytest.approx(
        (made - days["sales"])[87:117].abs().mean()
    )
    assert found["window"] == found["scored_window"] == model.window_.isoformat()
    assert found["adaptive"] == (not window)
    waiting = pd.DataFrame(found["tables"]["waiting"])
    assert waiting["row"].tolist() == [119, 120, 121]
    assert_allclose(waiting["prediction"], made[117:])


@pytest.mark.parametrize("classes", [False, True])
def test_an_update_with_the_grown_file_equals_a_fit_to_it(run, days, classes):
    if classes:
        days["sales"] = days["sales"].gt(20).map({True: "1", False: "0"}).where(days.index < 117)
        days.to_csv("all.csv", index=False)
        days[:90].to_csv("early.csv", index=False)
    run(f"fit drift early.csv {FIT} --save model")
    result = run("update model all.csv --save model --json")
    assert "Left out 90 rows that the model has already learned" in result.err
    assert content(result)["rows"] == 27
    whole = content(run(f"fit drift all.csv {FIT} --save whole --json"))
    assert content(result)["tables"]["waiting"] == whole["tables"]["waiting"]
    asked = "all.csv --probability" if classes else "all.csv"
    assert run(f"predict model {asked}").csv().equals(run(f"predict whole {asked}").csv())

    again = run("update model all.csv --save again")
    assert again.status == 2
    assert "No row has a target that the model has yet to learn" in again.err
    assert not Path("again").exists()


def test_update_names_what_it_lacks(run, days):
    X, y = days[["day", "price"]][:90], days["sales"][:90].to_numpy()
    model = tw.DriftPathRegressor("day", window=20, alpha=1.0, share=None)
    tw.save(model.fit(X, y, np.full(90, 2)), "model")
    tw.save(tw.SharedFeatureRegressor(alpha=1.0).fit(X[["price"]], np.c_[y, -y]), "other")
    for command, message in [
        ("update other all.csv --save new", "SharedFeatureRegressor cannot be updated"),
        ("update model all.csv --save new", "Give it with --target"),
        ("update model all.csv --save new --target sales", "Name their column with --weight"),
        (f"fit drift all.csv {FIT} --window soon", "--window must be a duration"),
        (f"fit drift all.csv {FIT} --lags 7d --save m --save-without-rows", "past targets"),
        (
            "fit groups all.csv --target sales --task day --model svr --save m --save-without-rows",
            "predicts from training rows",
        ),
    ]:
        result = run(command)
        assert (result.status, message in result.err) == (2, True), result.err


@pytest.fixture
def shops(run):
    """Three shops of very different sizes, at local midnight across a change of the clocks."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2023-08-01", periods=100, tz="Europe/Berlin")
    frame = pd.DataFrame({"day": days.repeat(3), "shop": np.resize(["a", "b", "007"], 300)})
    week = np.array([9, 8, 8, 9, 12, 20, 2])[frame["day"].dt.day_of_week]
    frame["sales"] = np.resize([1, 5, 20], 300) * week + rng.normal(size=300).round(2)
    frame.to_csv("all.csv", index=False)
    return frame


def test_series_get_their_own_lags_and_baselines(run, shops):
    command = "fit drift all.csv --target sales --time day --delay 7d --lags 7d,14d"
    assert "give task='shop', or --task shop" in run(command).err
    found = content(run(f"{command} --task shop --json"))
    scores = {row["model"]: row["mean_absolute_error"] for row in found["tables"]["held_out"]}
    week_before = shops.groupby("shop")["sales"].diff(7)[225:].abs().mean()
    assert scores["repeating each series' last known value"] == pytest.approx(week_before)
    assert scores["repeating each series' value of 7d before"] == pytest.approx(week_before)
    # On so short a stream the weights are still those of its first weeks, and only match the lag.
    assert scores["taskwise"] < 1.05 * week_before


def test_late_rows_are_learned_and_a_mistyped_date_changes_nothing(run, shops):
    fit = "--target sales --time day --task shop --lags 1w"
    shops.assign(sales=shops["sales"].mask((shops.index > 280) & (shops["shop"] != "a"))).to_csv(
        "early.csv", index=False
    )
    run(f"fit drift early.csv {fit} --save model")
    saved = Path("model").read_bytes()
    Path("typo.csv").write_text(Path("all.csv").read_text().replace("2023-11-08", "2032-11-08", 1))
    refused = run("update model typo.csv --save model")
    assert "Row 299 has 'day' 2032-11-08" in refused.err
    assert Path("model").read_bytes() == saved
    assert run("update model typo.csv --save other --allow-gap").status == 0

    found = content(run("update model all.csv --save model --json"))
    assert (found["rows"], found["late"], found["skipped"]) == (13, 11, 287)
    run(f"fit drift all.csv {fit} --save whole")
    assert run("predict model all.csv").csv().equals(run("predict whole all.csv").csv())


@pytest.mark.parametrize("rows", [slice(90, None), slice(103, None), slice(116, None)])
def test_a_change_of_units_is_reported_and_only_strict_refuses_it(run, days, rows):
    run(f"fit drift early.csv {FIT} --save model")
    sound = content(run("update model all.csv --save new --strict --json"))
    assert sound["problems"] == []
    assert 0.5 < sound["mean_absolute_error"] / sound["usual_mean_absolute_error"] < 2

    days.loc[rows, "sales"] /= 1000
    days.to_csv("all.csv", index=False)
    refused = run("update model all.csv --save strict --strict")
    assert f"From day {days['day'][rows.start].date()} the target is about 0.0" in refused.err
    assert (refused.status, Path("strict").exists()) == (2, False)
    assert len(content(run("update model all.csv --save new --json"))["problems"]) == 1


def test_an_update_reports_an_emptied_column(run, days):
    run(f"fit drift early.csv {FIT} --save model")
    days[90:].assign(price=np.nan).to_csv("later.csv", index=False)
    found = content(run("update model later.csv --save model --json"))
    assert "Column 'price' is empty in 100" in found["problems"][0]
