import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taskwise as tw
from taskwise.solvers.path import solve
from tests.store.freeze import make_rows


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
