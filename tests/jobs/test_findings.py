"""Findings from a model fitted in Python: honest scores, fair baselines and readable figures."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import taskwise
from taskwise.jobs.dispatch import findings_for
from taskwise.jobs.findings import Table, label, listed, number, percent, versus
from taskwise.jobs.groups import lines
from taskwise.jobs.holdout import hold_out
from taskwise.jobs.uses import Use
from taskwise.metrics import explained_variance, total_cost
from taskwise.tables.data import Data
from taskwise.tables.schema import Schema
from taskwise.tables.tasks import held_out
from tests.store.examples import examples, fit, make_rows


def test_the_score_is_that_of_a_model_that_never_saw_the_held_out_rows():
    X, y = make_rows()
    model = fit(examples()["additive"])
    before = model.predict(X)
    scores = findings_for(model, X, y, holdout="rows", seed=3).tables["held_out"].frame
    test = held_out(len(y), 3, X["shop"])
    assert X["shop"][test].value_counts().tolist() == [5, 5, 5]
    blind = clone(model).fit(X[~test], y[~test]).predict(X[test])
    assert scores["explained_variance"][0] == pytest.approx(explained_variance(y[test], blind))
    np.testing.assert_array_equal(model.predict(X), before)


def test_costs_agree_with_the_metric():
    X, y = make_rows()
    labels = np.where(y > 0.3, "high", "low")
    model = taskwise.CostPathClassifier(pos_label="high", alpha=1.0, basis="linear").fit(X, labels)
    by_cost = findings_for(model, X, labels, holdout="rows").tables["by_cost"].frame
    rows, expected = Data.read(X, labels, labels=True), 0.0
    for train, test in hold_out(rows, Use("rows"), 0, labels).splits:
        decisions = clone(model).fit(train.frame, train.y).predict(test.frame, by_cost["cost"])
        expected += total_cost(test.y, decisions, by_cost["cost"], pos_label="high")
    assert by_cost["taskwise"].sum() * len(y) == pytest.approx(expected)


def test_the_backtest_cannot_see_the_future():
    X, y = taskwise.datasets.make_drift(200)
    model = taskwise.DriftPathClassifier("time", window=1.0, alpha=1.0)
    flipped = y.mask(y.index >= 190, -y)
    first, second = (
        findings_for(clone(model).fit(X, labels), X, labels).tables["by_period"].frame
        for labels in (y, flipped)
    )
    pd.testing.assert_frame_equal(first[:4], second[:4])
    assert first["taskwise"][4] != second["taskwise"][4]


def test_the_baseline_per_task_is_ridge_regression_tuned_by_leaving_one_out(monkeypatch):
    monkeypatch.setattr(lines, "PENALTIES", penalties := np.array([0.01, 3.0, 300.0]))
    generator = np.random.default_rng(0)
    features, task = generator.normal(size=(24, 4)), pd.Series(np.arange(24) % 3)
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    y = features[:, 0] * task.to_numpy() + generator.normal(size=24)
    parts = [(features[task == each], y[task == each]) for each in range(3)]

    def error(penalty):
        fits = [cross_val_predict(Ridge(penalty), *part, cv=LeaveOneOut()) for part in parts]
        return sum(np.sum((each - part[1]) ** 2) for each, part in zip(fits, parts, strict=True))

    new = generator.normal(size=(1, 4))
    expected = Ridge(min(penalties, key=error)).fit(*parts[2]).predict(new)
    frame = pd.DataFrame(features).assign(task=task)
    schema = Schema.learn(frame, np.ones(24), "task", range(4))
    fitted = lines.Lines.fit(Data(frame, y, np.ones(24)), schema.tasks, schema.encoding)
    found = fitted.predict(pd.DataFrame(new).assign(task=2))
    np.testing.assert_allclose(found, [RidgeCV(penalties).fit(features, y).predict(new), expected])


@pytest.mark.parametrize("name", ["blend", "shared_regressor", "task_quantiles", "drift_regressor"])
def test_every_cell_can_be_spelt(name):
    X, y = make_rows()
    findings = findings_for(fit(examples()[name]), X, y)
    assert next(iter(findings.tables)) == "held_out"
    assert "sales" in findings.title
    cells = [
        table.cell(key, value)
        for table in findings.tables.values()
        for key, column in table.frame.items()
        for value in column
    ]
    assert not any("nan" in text.lower() for text in [*cells, *findings.sentences])


def test_arrays_and_a_narrow_range_of_quantiles():
    X = np.random.default_rng(0).normal(size=(80, 2))
    y = X[:, 0] + np.sin(np.arange(80) ** 2)
    model = taskwise.QuantilePathRegressor(quantile_range=(0.91, 0.99), quantile=0.95, alpha=1.0)
    findings = findings_for(model.fit(X, y), X, y)
    assert findings.tables["effects"].frame["term"].tolist() == ["x0", "x1"]
    assert findings.tables["calibration"].frame["quantile"].between(0.91, 0.99).all()


def test_a_column_may_be_called_intercept():
    X, y = make_rows()
    X = pd.DataFrame({"intercept": y + np.sin(np.arange(60))})
    model = taskwise.QuantilePathRegressor(alpha=1.0, basis="linear").fit(X, y)
    effects = findings_for(model, X, y).tables["effects"].frame
    assert effects["50%"].tolist() == [model.effects(0.5)["estimate"].iloc[1]]


def test_a_model_without_a_job_is_refused():
    with pytest.raises(ValueError, match="no report for this Ridge"):
        findings_for(Ridge(), *make_rows())


def test_a_search_is_reported_by_its_best_model_and_a_pipeline_by_its_last_step():
    X, y = make_rows()
    search = GridSearchCV(taskwise.AdditiveRegressor("shop"), {"smooth": [[]]}, cv=2).fit(X, y)
    *sentences, caveat = findings_for(search, X, y).sentences
    assert sentences == findings_for(search.best_estimator_, X, y).sentences
    assert "chose its settings on all rows" in caveat
    rename = FunctionTransformer(lambda rows: rows.rename(columns={"store": "shop"}))
    raw = X.rename(columns={"shop": "store"})
    pipeline = make_pipeline(rename, clone(search.best_estimator_)).fit(raw, y)
    *same, caveat = findings_for(pipeline, raw, y).sentences
    assert same == sentences
    assert "earlier steps were fitted on all rows" in caveat


@pytest.mark.parametrize(
    ("window", "words"), [("20D", "within 20 days"), ("90D", "forgets no row")]
)
def test_a_window_longer_than_the_data_is_called_so(window, words):
    _, y = make_rows()
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "x": np.sin(np.arange(60))})
    model = taskwise.DriftPathRegressor("day", window=window, alpha=1.0, basis="linear", tol=0.1)
    assert words in " ".join(findings_for(model.fit(X, y), X, y).sentences)


def test_a_level_like_the_reference_has_an_effect_of_zero():
    X = pd.DataFrame({"kind": list("abc") * 20})
    y = np.tile([1.0, 1.0, 3.0], 20)
    model = taskwise.QuantilePathRegressor(alpha=1e-3, basis="linear").fit(X, y)
    effects = findings_for(model, X, y).tables["effects"].frame
    assert effects["50%"].tolist() == [0, pytest.approx(2)]


def test_times_with_a_zone_read_as_on_their_own_clock():
    assert label(pd.Timestamp("2024-08-23", tz="Europe/Paris")) == "2024-08-23"
    assert label(pd.Timestamp("2024-08-23 09:30", tz="Europe/Paris")) == "2024-08-23 09:30:00"


def test_figures_for_people():
    values = [0.012345, 9.996, -1234567.8, 3e-9, 1200]
    assert list(map(number, values)) == ["0.0123", "10.0", "-1,234,568", "3.00e-09", "1,200"]
    assert list(map(percent, [0.3861, 0.0006, -1e-12])) == ["38.6%", "0.060%", "0.000%"]
    assert [listed("a"), listed("abc"), listed("abcde", 3)] == [
        "a",
        "a, b and c",
        "a, b and 3 more",
    ]
    assert [versus(9, 10), versus(0, 0), versus(1, 0)] == [
        "10.0% less than",
        "the same as",
        "far more than",
    ]


def test_a_small_share_keeps_the_digits_that_its_interval_needs():
    frame = pd.DataFrame({"fine": [0.001737], "coarse": [0.1737]})
    table = Table("", frame, percent=tuple(frame), decimals={"fine": 6, "coarse": 4})
    assert [table.cell(key, frame[key][0]) for key in frame] == ["0.1737%", "17.4%"]
