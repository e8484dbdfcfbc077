import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taskwise as tw
from taskwise.solvers.path import solve
from tests.paths.test_cost_groups import three_classes
from tests.paths.test_cost_stage import churn
from tests.store.examples import make_rows


@pytest.fixture
def saved(run):
    """A model whose positive class is the first, and new.csv with two columns of amounts."""
    X, y = make_rows()
    model = tw.CostPathClassifier(pos_label="high", alpha=1.0, basis="linear")
    tw.save(model.fit(X, np.where(y > 0.3, "high", "low")), "model")
    rows = X.assign(fee=5, value=np.arange(len(X)), change=X["price"].fillna(0))
    rows.to_csv("new.csv", index=False)
    return model, rows


def test_the_probability_is_that_of_the_positive_class_and_any_ratio_is_taken(run, saved):
    model, rows = saved
    table = run("predict model new.csv --probability --cost 1:100").csv()
    assert_allclose(table["probability"], model.predict_proba(rows)[:, 0])
    assert_array_equal(table["prediction"] == "high", table["probability"] > 1 / 101)


@pytest.mark.parametrize("budget", ["10%", "6", "0.1"])
def test_costs_from_columns_within_a_budget(run, saved, budget):
    model, rows = saved
    said = run(f"predict model new.csv --cost fee:Value --budget {budget}").csv()["prediction"]
    assert np.sum(said == "high") == 6
    expected = model.predict(rows, false_positive=5, false_negative=rows["value"], budget=6)
    assert_array_equal(said, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cost fee:valu", "'value'"),
        ("--cost fee:size", "is not a number"),
        ("--cost 1:price", "cost column 'price' is empty in 1 row"),
        ("--cost 1:change", "is negative"),
        ("--cost value", "two positive costs"),
        ("--cost 1:nan", "two positive costs"),
        ("--budget 120%", "a share such as 5%"),
        ("--budget 2.5", "a share such as 5%"),
    ],
)
@pytest.mark.usefixtures("saved")
def test_bad_amounts(run, options, message):
    status, out, err = run(f"predict model new.csv {options}")
    assert (status, out) == (2, "")
    assert message in " ".join(err.split())


@pytest.mark.usefixtures("shops")
def test_a_failure_of_the_solver_is_one_line(run, monkeypatch):
    monkeypatch.setattr(solve, "_JITTERS", (np.nan,))
    status, _, err = run("fit costs shops.csv --target size --drop shop")
    assert status == 2
    assert "could not be followed" in " ".join(err.split())


@pytest.fixture
def customers(run):
    X, y, _ = churn(400)
    X.assign(status=y).to_csv("customers.csv", index=False)
    return X, y


def fit_customers(run, options):
    status, out, err = run(f"fit costs customers.csv --target status --positive leaves {options}")
    assert status == 0, err
    content = json.loads(out)
    return content, {key: pd.DataFrame(rows) for key, rows in content["tables"].items()}


def test_money_is_reported_beside_the_plain_rules_and_is_the_saved_default(run, customers):
    content, tables = fit_customers(run, "--cost 15:200 --save model --json")
    money, n_leaving = tables["money"].set_index("model"), np.sum(customers[1] == "leaves")
    assert money.loc["flag none", "money_lost"] == 200 * n_leaving
    assert money.loc["flag all", "money_lost"] == 15 * (400 - n_leaving)
    for name in ("taskwise", "logistic regression", "boosted trees"):
        flagged, recall, _, lost, se = money.loc[name]
        caught = recall * n_leaving
        assert lost == pytest.approx(15 * (400 * flagged - caught) + 200 * (n_leaving - caught))
        assert 0 < se < lost
    assert money["money_lost"]["taskwise"] < money["money_lost"]["flag all"]
    assert set(tables["drivers"]["column"][:2]) == {"calls", "plan"}
    assert any("What matters most is" in sentence for sentence in content["findings"])
    table = run("predict model customers.csv --probability").csv()
    assert_array_equal(table["prediction"] == "leaves", table["probability"] > 15 / 215)


def test_a_budget_binds_every_model_and_a_cost_may_be_a_column(run, customers):
    content, tables = fit_customers(run, "--cost 5:age --budget 20 --first-stage trees --json")
    money, (X, y) = tables["money"].set_index("model"), customers
    assert content["first_stage"] == "trees"
    assert money["flagged"][:3].tolist() == [0.05] * 3
    assert money.loc["flag none", "money_lost"] == pytest.approx(X["age"][y == "leaves"].sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cost 5:noise", "every row needs an amount"),
        ("--cost 5:age --drop age", "must be one of the features"),
        ("--budget lots", "a share such as 5%"),
        ("--first-stage forest", "'auto', 'none', 'trees'"),
    ],
)
@pytest.mark.usefixtures("customers")
def test_bad_options_of_a_fit(run, options, message):
    status, _, err = run(f"fit costs customers.csv --target status {options}")
    assert status == 2
    assert message in " ".join(err.split())


def test_few_distinct_rows_with_mixed_labels(run, read_data):
    read_data("toenail").to_csv("toenail.csv", index=False)
    status, out, _ = run("fit costs toenail.csv --target outcome --drop patient --json")
    ours, logistic, *_ = (row["log_loss"] for row in json.loads(out)["tables"]["held_out"])
    assert status == 0
    assert ours < 1.01 * logistic


def test_the_amount_to_stock_takes_its_costs_from_numbers_or_columns(run):
    X, y = make_rows()
    model = tw.QuantilePathRegressor(alpha=1.0, basis="linear").fit(X, np.round(10 * y))
    tw.save(model, "model")
    (rows := X.assign(margin=np.arange(len(X)) + 1)).to_csv("new.csv", index=False)
    amounts = run("predict model new.csv --under margin --over 2").csv()["prediction"]
    assert_array_equal(amounts, model.predict(X, under=rows["margin"], over=2))
    reasons = run("predict model new.csv --under 4 --over 1 --explain 1").csv()["reason_1"]
    assert reasons.str.contains("the median by").all()
    assert "Give both --under and --over" in run("predict model new.csv --under 4")[2]


@pytest.mark.parametrize("corner", ["", "truth"])
def test_many_classes_by_task_are_decided_by_a_matrix(run, corner):
    X, y, _ = three_classes(0, 240 if corner else 120, shops=3.0)
    X.assign(grade=pd.factorize(y, sort=True)[0] + 1).to_csv("grades.csv", index=False)
    costs = pd.DataFrame([[0, 9, 2], [1, 0, 1], [1, 4, 0]], [1, 2, 3], [1, 2, 3]).assign(ask=0.4)
    costs[::-1].to_csv("costs.csv", index_label=corner)
    options = "--task shop --holdout rows --report page.html" if corner else "--drop shop"
    fit = f"fit costs grades.csv --target grade --costs costs.csv --save model --json {options}"
    content = json.loads(run(fit)[1])
    assert (content["classes"], content.get("task")) == ([1, 2, 3], "shop" if corner else None)
    lost = pd.DataFrame(content["tables"]["money"]).set_index("model")["money_lost"]
    assert lost["taskwise"] < 0.95 * lost[["one answer for all", "the likeliest class"]].min()

    table = run("predict model grades.csv --costs costs.csv --probability --explain 1").csv()
    chances = table.filter(like="probability_").to_numpy()
    assert_allclose(chances, tw.load("model").predict_proba(X), atol=1e-9)
    assert_array_equal(table["prediction"], (chances @ costs).idxmin(axis=1).astype(str))
    explained = table["reason_1"].str.extract(r"the log odds of (\d) by")[0].astype(int)
    assert_array_equal(explained, chances.argmax(axis=1) + 1)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (",high,low\nhigh,0,1\n", "", "lacks 'low'"),
        (",high,low\nhigh,0,1\nlow,,0\n", "", "empty in 1 row"),
        (",high,low\nhigh,0,1\nlow,many,0\n", "", "is not a number"),
        (",high,low\nhigh,0,1\nlow,1,0\n", "--cost 1:2", "not both"),
    ],
)
@pytest.mark.usefixtures("saved")
def test_bad_matrices(run, matrix, options, message):
    Path("costs.csv").write_text(matrix)
    status, out, err = run(f"predict model new.csv --costs costs.csv {options}")
    assert (status, out) == (2, "")
    assert message in " ".join(err.split())
