import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import taskwise
from tests.store.examples import examples, fit, make_rows

AS_TYPED = {"dtype": {"shop": str}, "keep_default_na": False}


@pytest.mark.parametrize("name", examples())
def test_every_estimator_predicts_as_in_python(run, name):
    model, (X, _) = fit(examples()[name]), make_rows()
    taskwise.save(model, "model")
    X.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", index=False)
    result = run("predict model new.csv")
    assert_array_equal(result.csv()["prediction"], model.predict(X))
    assert result.err == ""


def test_nested_groups_with_numbers_for_labels_are_known_again(run, shops):
    shops["till"] = np.arange(len(shops)) % 3
    shops["sales"] += 2 * shops["till"]
    shops.to_csv("shops.csv", index=False)
    run("fit groups shops.csv --target sales --task shop/till --outliers none --save model")
    result = run("predict model shops.csv")
    assert result.err == ""
    np.testing.assert_allclose(result.csv()["prediction"], taskwise.load("model").predict(shops))


def test_from_fit_to_intervals_with_labels_as_typed(run, shops):
    run("fit groups shops.csv --target sales --task shop --save model")
    shops[shops["shop"] == "007"].to_csv("new.csv", index=False)
    result = run("predict model new.csv --interval 0.8 --output out.csv")
    assert result == (0, "", "")
    found = pd.read_csv("out.csv", **AS_TYPED)
    assert list(found) == [*shops, "prediction", "lower", "upper"]
    assert set(found["shop"]) == {"007"}
    assert (found["prediction"] - found["sales"]).abs().mean() < 0.6
    expected = taskwise.load("model").predict_interval(found, coverage=0.8)
    np.testing.assert_allclose(found[["lower", "upper"]], expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("labels", "typed"),
    [
        ([1, 2], ["1", "2.0"]),
        ([1.0, 2.5], ["1", "2.50"]),
        ([True, False], ["TRUE", "false"]),
        (pd.to_datetime(["2024-01-31", "2024-02-01"]), ["31/01/2024", "01/02/2024"]),
        ([datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)], ["2024-01-31", "2024/02/01"]),
        ([1, "one"], ["1", "one"]),
        ([" a", "b "], [" a", "b"]),
    ],
    ids=range(7),
)
def test_labels_of_a_model_fitted_in_python(run, labels, typed):
    rows = np.arange(40)
    X = pd.DataFrame(
        {"task": [labels[i % 2] for i in rows], "kind": [labels[i // 20] for i in rows]}
    )
    model = taskwise.AdditiveRegressor("task", categorical=["kind"])
    taskwise.save(model.fit(X, rows % 2 + rows // 20 + np.sin(rows) / 9), "model")
    pd.DataFrame({"task": np.take(typed, rows % 2), "kind": np.take(typed, rows // 20)}).to_csv(
        "new.csv", index=False
    )
    X.astype(str).to_parquet("new.parquet") if "one" in typed else X.to_parquet("new.parquet")
    for name in ("new.csv", "new.parquet"):
        result = run(f"predict model {name}")
        assert_array_equal(result.csv()["prediction"], model.predict(X))
        assert result.err == ""


def test_whole_number_labels_fitted_from_a_file_serve_in_python(run, shops):
    shops.assign(shop=np.arange(160) % 5).to_csv("shops.csv", index=False)
    run("fit groups shops.csv --target sales --task shop --save model")
    expected = taskwise.load("model").predict(pd.read_csv("shops.csv"))
    found = run("predict model shops.csv").csv()["prediction"]
    np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_a_model_of_unnamed_columns(run):
    X = np.column_stack([np.arange(30) % 3, np.sin(np.arange(30))])
    model = taskwise.AdditiveRegressor(0).fit(X, X.sum(axis=1) + np.cos(np.arange(30) ** 2))
    taskwise.save(model, "model")
    pd.DataFrame(X, columns=["a", "b"]).to_csv("new.csv", index=False)
    assert_array_equal(run("predict model new.csv").csv()["prediction"], model.predict(X))


def test_new_tasks_formulas_and_a_column_named_prediction(run, shops):
    run("fit groups shops.csv --target sales --task shop --save model")
    shops.head(2).assign(shop="=1+1", prediction="mine").to_csv("new.csv", index=False)
    result = run("predict model new.csv")
    assert result.err.count("not seen in fit") == 1
    assert result.csv().loc[0, ["shop", "input_prediction"]].tolist() == ["'=1+1", "mine"]


def test_quantiles_of_a_log_target_come_in_its_own_units(run, shops):
    run("fit quantiles shops.csv --target sales --log-target --categorical shop --save model")
    found = run("predict model shops.csv --quantiles 0.1,0.9").csv()
    levels = found[["quantile_0.1", "prediction", "quantile_0.9"]]
    assert_array_equal(levels, taskwise.load("model").predict(shops, quantiles=[0.1, 0.5, 0.9]))
    assert 0.7 < found["sales"].between(levels.iloc[:, 0], levels.iloc[:, 2]).mean() < 0.9


def test_costs_as_a_ratio_or_a_share(run):
    model, (X, _) = fit(examples()["costs"]), make_rows()
    taskwise.save(model, "model")
    X.to_csv("new.csv", index=False)
    cheap = run("predict model new.csv --cost 1:4").csv()["prediction"]
    assert_array_equal(cheap, model.predict(X, cost=0.2))
    assert_array_equal(cheap, run("predict model new.csv --cost 0.2").csv()["prediction"])
    dear = run("predict model new.csv --cost 4:1").csv()["prediction"]
    assert (cheap == model.pos_label_).sum() > (dear == model.pos_label_).sum()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("new.csv --quantiles 0.1", "has no --quantiles"),
        ("new.csv --cost 0.3", "has no --cost"),
        ("new.csv --quantiles 10,90", "between 0 and 1"),
        ("new.csv --cost 1:0", "two positive costs"),
        ("new.csv --interval 90", "between 0 and 1"),
        ("new.csv --output model", "overwritten"),
        ("lacking.csv", "no column 'price'"),
        ("words.csv", "Column 'price', row 2: 'dear' is not a number"),
    ],
)
def test_bad_input(run, arguments, cause):
    taskwise.save(fit(examples()["additive"]), "model")
    X, _ = make_rows()
    X.to_csv("new.csv", index=False)
    X.drop(columns="price").to_csv("lacking.csv", index=False)
    X.assign(price="dear").to_csv("words.csv", index=False)
    result = run(f"predict model {arguments}")
    assert (result.status, result.out) == (2, "")
    assert cause in result.err
