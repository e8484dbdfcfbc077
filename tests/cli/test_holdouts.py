"""``--holdout``: the findings lead with the score that will hold in use."""

import json

import numpy as np
import pandas as pd
import pytest

from taskwise.io.cells import Notation
from taskwise.io.roles import LeftOut
from taskwise.jobs import baselines
from taskwise.jobs.holdout import hold_out
from taskwise.jobs.uses import Use, find_uses, tuning_groups
from taskwise.tables.clustering import standard_error
from taskwise.tables.data import Data

PLAIN = "--location least-squares --json"


def customers(n, seed=0):
    """Ten rows a customer, whose outcome is pure chance."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n, 3)), columns=["a", "b", "c"])
    table = table.assign(customer=range(n), churned=random.random(n) < 0.3)
    return table.loc[table.index.repeat(10)].assign(spend=random.normal(size=10 * n))


def test_a_dropped_id_leads_with_new_groups(run):
    customers(100).to_csv("rows.csv", index=False)
    content = json.loads(run("fit costs rows.csv --target churned --drop customer --json").out)
    assert content["holdouts"] == ["groups:customer", "rows"]
    assert "Predicting new groups of customer" in content["findings"][1]
    assert content["tables"]["held_out"][0]["auc"] < 0.7
    assert content["tables"]["held_out"][0]["log_loss_se"] > 0.025  # of 100 outcomes, not 1,000


def test_a_date_leads_with_later_dates_and_may_be_named_though_dropped(run):
    random = np.random.default_rng(0)
    dates = pd.date_range("2024-01-01", periods=200)
    table = pd.DataFrame({"day": dates, "x": random.normal(size=200)})
    table["y"] = table["x"] + random.normal(size=200) + 20 * (table.index >= 150)
    table.to_csv("rows.csv", index=False)
    auto, named = (
        json.loads(run(f"fit quantiles rows.csv --target y {PLAIN} {more}").out)
        for more in ("", "--drop day --holdout last:DAY")
    )
    assert (auto["holdouts"], named["holdouts"]) == (["last:day", "rows"], ["last:day"])
    for content in auto, named:
        assert content["findings"][0].startswith("Predicting later dates")
        assert content["tables"]["held_out"][0]["coverage"] == 0
    assert auto["tables"]["held_out_rows"][0]["coverage"] > 0.7


@pytest.mark.parametrize(
    ("holdout", "message"),
    [("groups", "as groups:COL"), ("groups:shp", "Did you mean 'shop'"), ("last:", "or last:COL")],
)
def test_a_holdout_that_cannot_be_made_is_refused(run, shops, holdout, message):
    assert (
        message
        in run(f"fit quantiles shops.csv --target sales --drop shop --holdout {holdout}").err
    )


def test_only_a_column_whose_levels_share_the_target_is_a_group():
    random = np.random.default_rng(0)
    codes = random.integers(50, size=1000)
    y = random.normal(size=50)[codes] + random.normal(size=1000)
    rows = Data.read(pd.DataFrame({"x": random.normal(size=1000)}), y, np.arange(1000) > 4)
    decoys = pd.DataFrame(
        {"row": range(1000), "idle": random.integers(50, size=1000), "rounded": np.round(8 * y)}
    )
    assert [use.kind for use in find_uses(rows, left_out=LeftOut(decoys, Notation()))] == ["rows"]
    use = find_uses(rows, left_out=LeftOut(decoys.assign(shop=codes), Notation()))[0]
    assert use.option == "groups:shop"
    assert pd.crosstab(tuning_groups(use, rows)[5:], codes[5:]).gt(0).sum().eq(1).all()
    shop = dict(zip(y, codes, strict=True))
    for train, test in hold_out(rows, use, 0).splits:
        assert not set(map(shop.get, train.y)) & set(map(shop.get, test.y))


def test_the_error_of_a_score_on_later_dates_allows_for_slow_change():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2024", periods=320).repeat(20)})
    y = random.normal(size=32).repeat(200) + random.normal(size=6400)
    test = hold_out(Data.read(frame, y), Use("last", "day"), 0).test
    assert test.frame["day"].min() == frame["day"][4800]
    assert 0.15 < standard_error(test.y, test) < 0.6  # eight levels: 0.35; 1,600 rows: 0.035


@pytest.mark.parametrize("n_tasks", [10, 200])
def test_the_baselines_get_the_task(n_tasks):
    random = np.random.default_rng(0)
    task, level = random.integers(n_tasks, size=4000), 3 * random.normal(size=n_tasks)
    frame = pd.DataFrame({"task": task, "x": random.normal(size=4000) + level[task]})
    train, test = Data.read(frame, level[task] - frame["x"] + random.normal(size=4000)).split(
        0, None
    )
    known, new = baselines.encode(train, test, None, ["task"])
    errors = baselines.linear_regression(known, train.y, train.weights).predict(new) - test.y
    assert errors.std() < 1.1  # the noise is 1, and without the task it is 1.4
