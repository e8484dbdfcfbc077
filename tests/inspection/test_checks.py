"""``check``, and what ``predict`` does with cells unlike any seen in fit."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import taskwise as tw
from taskwise.inspection.scores import score_points, warn_if_lost
from taskwise.tables.data import Data
from tests.store.examples import FROZEN, examples, fit, make_rows


def contracts(n, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "months": random.integers(1, 60, n).astype(float),
            "income": random.lognormal(10, 1, n),
            "plan": random.choice(["basic", "plus", "max"], n, p=[0.5, 0.3, 0.2]),
            "a": random.normal(size=n),
            "b": random.normal(size=n),
        }
    )
    X["c"] = X["a"] + random.normal(size=n)
    y = X["months"] / 6 + X["plan"].map({"basic": 0, "plus": 4, "max": 9}) + X["a"]
    return X, y + random.normal(size=n)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("check") / "bare.model"
    tw.save(tw.QuantilePathRegressor().fit(*contracts(2000, 0)), path, rows=False)
    return tw.load(path)


def test_fresh_samples_raise_no_problem_and_score_as_held_out(model):
    results = [tw.check(model, *contracts(500, seed)) for seed in range(1, 21)]
    assert sum(bool(each.problems) for each in results) <= 1
    mean = sum(each.scores[["new", "held_out"]] for each in results) / 20
    assert mean["new"].tolist() == pytest.approx(mean["held_out"].tolist(), rel=0.06)
    shifts = sum(each.columns[["shift", "training_shift"]] for each in results).mean()
    assert shifts["shift"] == pytest.approx(shifts["training_shift"], rel=0.3)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda X: X.assign(months=30 * X["months"]), "'months' is far outside 0 to 60"),
        (lambda X: X.assign(income=X["income"] / 12), "'income' has shifted"),
        (
            lambda X: X.assign(income=np.nan),
            "'income' is empty in 100.0% of the rows, against none",
        ),
        (lambda X: X.assign(plan=X["plan"].str.upper()), "'plan' has categories not seen"),
        (lambda X: X.assign(a=X["a"].mask(X.index < 8, -999)), "'a' is far outside"),
        (lambda X: X.assign(months=X["b"], b=X["months"]), "'months' and 'b' look swapped"),
        (lambda X: X.assign(a=X["b"], b=X["a"]), "rank correlation"),
    ],
)
def test_broken_columns_are_named(model, damage, message):
    result = tw.check(model, damage(contracts(500, 1)[0]))
    assert message in result.problems[-1]
    assert len(result.problems) == (3 if "look swapped" in message else 1)
    assert message in repr(result)


def test_a_doubled_loss_is_found_from_the_targets_alone(model):
    X, y = contracts(500, 1)
    noisy = y + 1.7 * np.random.default_rng(9).normal(size=500)
    loss, coverage = tw.check(model, X, noisy).problems
    assert loss.startswith("The pinball loss is 0.6")
    assert coverage.startswith("The 90% intervals cover")


def test_rows_in_groups_count_for_less():
    def customers(n, seed):
        X, y = contracts(n, seed)
        return X.loc[X.index.repeat(10)], y.repeat(10)

    X, y = customers(200, 0)
    model = tw.QuantilePathRegressor(alpha=1.0, basis="linear").fit(X, y, groups=X.index)
    assert sum(bool(tw.check(model, customers(50, s)[0]).problems) for s in range(1, 21)) <= 1


@pytest.mark.parametrize("name", examples())
def test_every_estimator_can_be_checked(name):
    model, (X, y) = fit(examples()[name]), make_rows()
    y = np.where(y > 0.3, "high", "low") if hasattr(model, "classes_") else y
    result = tw.check(model, X, y)
    assert result.problems == []
    assert result.scores.loc["loss", "new"] > 0
    assert "'price'" in tw.check(model, X.assign(price=1000 * X["price"])).problems[0]


def test_new_groups_of_a_first_stage_are_counted():
    model, (X, _) = fit(examples()["task_quantiles"]), make_rows()
    result = tw.check(model, X.assign(shop=X["shop"].str.lstrip("0").replace("NA", "Elm")))
    assert result.columns.loc["shop", "unseen"] == pytest.approx(1 / 3)
    assert "groups not seen in fit in 33.3% of the rows: 'Elm'" in result.problems[0]


def test_the_profile_holds_no_value_of_a_single_row():
    X, y = contracts(40, 0)
    profile = tw.QuantilePathRegressor(alpha=1.0, basis="linear").fit(X, y).profile_
    for column in profile.columns[3:]:
        kept, values = np.r_[column.low, column.high, column.points], X[column.column].to_numpy()
        assert column.low < values.min() < values.max() < column.high
        np.testing.assert_allclose(kept, kept.round(1), atol=1e-12)


def test_pipelines_are_checked_and_old_files_and_strange_labels_refused():
    X, y = contracts(200, 0)
    X = X[["a", "months"]]
    steps = make_pipeline(StandardScaler(), tw.CostPathClassifier(alpha=1.0)).fit(X, y > 8)
    assert "Column 1 is far outside" in tw.check(steps, X * [1, 30]).problems[0]
    with pytest.raises(ValueError, match="y holds 'no', and the model's classes are False, True"):
        tw.check(steps, X, ["no"] * 200)
    with pytest.raises(ValueError, match="saved by an earlier release"):
        tw.check(tw.load(FROZEN / "quantiles.model"), make_rows()[0])


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda X: {"months": np.nan}, "'months' is empty in 1,000 rows"),
        (lambda X: {"months": 30 * X["months"]}, "'months' is far outside 0 to 60"),
        (lambda X: {"plan": "new"}, "'new' in column 'plan'"),
    ],
)
def test_intervals_widen_for_what_the_model_does_not_know(model, change, warning):
    X, y = contracts(1000, 1)
    X = X.assign(**change(X))
    with pytest.warns(tw.TaskwiseWarning, match=warning) as caught:
        quantiles = model.predict(X, np.linspace(0.05, 0.95, 19))
    assert len(caught) == 1
    assert 0.85 < np.mean((quantiles[:, 0] <= y) & (y <= quantiles[:, -1])) < 0.97
    assert (np.diff(quantiles) >= 0).all()
    with warnings.catch_warnings(action="ignore"):
        assert model.predict(X[7:8], [0.05])[0] == pytest.approx(quantiles[7, 0])
        assert model.cdf(X[:50], quantiles[:50, 1]) == pytest.approx(0.1, abs=0.015)


def test_a_probability_is_averaged_over_an_emptied_column():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(1500, 2)), columns=["age", "b"])
    y = random.random(1500) < expit(4 * (X["age"] > 0.5) * (X["b"] > 0) - 2)
    model = tw.CostPathClassifier().fit(X, y)
    with pytest.warns(tw.UnseenValueWarning, match="'age' is empty"):
        chances = model.predict_proba(X.assign(age=np.nan))[:, 1]
    assert chances.mean() == pytest.approx(y.mean(), abs=0.015)


def test_a_few_gaps_in_fit_do_not_make_an_emptied_column_familiar():
    (X, y), (new, truth) = contracts(600, 0), contracts(600, 1)
    X.loc[y.idxmax(), "months"], new["months"] = np.nan, np.nan
    quantiles, costs = tw.QuantilePathRegressor().fit(X, y), tw.CostPathClassifier().fit(X, y > 12)
    quantiles.predict(X)  # as many gaps as in fit are no news
    with pytest.warns(tw.UnseenValueWarning, match="600 rows, and seldom was"):
        limits, chances = quantiles.predict_interval(new), costs.predict_proba(new)
    assert 0.85 < truth.between(*limits.T).mean() < 0.97
    assert chances[:, 1].mean() == pytest.approx(np.mean(truth > 12), abs=0.04)


@pytest.mark.parametrize("is_informative", [False, True])
def test_one_noise_for_all_rows_is_widened_for_the_gaps_that_it_misses(is_informative):
    def rows(seed):
        X, y = contracts(1000, seed)
        gaps = X.index < 80
        y -= is_informative * gaps * X["months"] / 6  # then a gap means none
        return X.assign(months=X["months"].mask(gaps)), y

    model, (new, truth) = tw.AdditiveRegressor("plan").fit(*rows(0)), rows(1)
    limits = model.predict_interval(new, 0.9)
    assert truth.between(*limits.T)[:80].mean() == pytest.approx(0.9, abs=0.08)
    assert (np.diff(limits)[:80].mean() < 1.2 * np.diff(limits)[80:].mean()) == is_informative


def shop_days(start, seed):
    days = pd.Series(pd.date_range(start, periods=56).repeat(8))
    noise = np.random.default_rng(seed).normal(size=len(days))
    return days.to_frame("day"), 20 + 30 * (days.dt.day_of_week < 5) + noise


def test_a_far_date_keeps_its_weekday():
    model, (new, truth) = tw.QuantilePathRegressor(), shop_days("2024-07-01", 1)
    model.fit(*shop_days("2024-01-01", 0))
    with pytest.warns(tw.UnseenValueWarning, match="If those dates are right, fit again"):
        limits = model.predict_interval(new)
    assert np.diff(limits).mean() < 5
    assert truth.between(*limits.T).mean() > 0.8


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y %H:%M", None])
def test_dates_that_would_be_read_as_labels_are_named(spelling):
    X, y = shop_days("2024-01-01", 0)
    X["day"] = X["day"].dt.strftime(spelling) if spelling else X["day"].dt.to_period("D")
    with pytest.warns(tw.DataWarning, match="'day' looks like dates"):
        tw.QuantilePathRegressor().fit(X[:120], y[:120])
    tw.QuantilePathRegressor(categorical=["day"]).fit(X[:120], y[:120])


def test_one_row_outside_its_interval_is_no_problem(model):
    X = contracts(1, 1)[0]
    assert not tw.check(model, X, model.predict(X, quantiles=[0.97])[:, 0]).problems


@pytest.mark.parametrize("n_empty", [30, 300])
def test_an_emptied_task_column_is_a_problem_and_the_other_rows_are_scored(n_empty):
    X, y = contracts(300, 0)
    model = tw.AdditiveRegressor("plan", smooth=[], varying=[]).fit(X, y)
    result = tw.check(model, X.assign(plan=X["plan"].mask(X.index < n_empty)), y)
    (problem,) = result.problems
    assert f"'plan' is empty in {n_empty / 300:.1%}" in problem
    assert (result.scores is None) == (n_empty == 300)


def test_a_first_stage_by_task_keeps_quiet_about_its_own_coefficients():
    X, y = contracts(200, 0)
    model = tw.CostPathClassifier(task="plan").fit(X.assign(rare=y > y.nlargest(4).min()), y > 8)
    assert model.profile_.held_out.loss < 0.5


def test_a_model_that_lost_out_of_fold_says_so():
    random = np.random.default_rng(0)
    rows = Data.read(*contracts(300, 0))
    warn_if_lost(score_points(rows, rows.y + random.normal(size=300)))
    with pytest.warns(tw.BaselineWarning, match="that of ignoring the columns"):
        warn_if_lost(score_points(rows, random.permutation(rows.y)))
