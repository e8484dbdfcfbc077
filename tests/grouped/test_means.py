import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import taskwise
from taskwise import AdditiveClassifier, AdditiveRegressor
from taskwise.grouped import means as means_module
from taskwise.grouped import population
from taskwise.grouped.multiplicity import holm, tukey_critical, tukey_p_value
from taskwise.warnings import DesignWarning


def simulate(seed, n_groups=20, size=12):
    """The arm is confounded with a skewed age, whose effect is curved."""
    rng, n = np.random.default_rng(seed), n_groups * size
    g, age = rng.integers(n_groups, size=n), rng.gamma(4, 10, n)
    arm = np.digitize(age / 40 + rng.normal(size=n), [0.5, 1.5])
    X = pd.DataFrame({"g": g, "age": age, "arm": np.array(list("abc"))[arm]})
    X["sex"], X["dose"] = (
        rng.choice(["f", "m"], n, p=[0.8, 0.2]),
        rng.choice([0, 5], n, p=[0.7, 0.3]),
    )
    eta = (
        np.log(age / 40)
        + 0.5 * arm * (X.sex == "f")
        + 0.1 * X.dose
        + rng.normal(0, 0.7, n_groups)[g]
    )
    return X, eta.to_numpy(), rng


@pytest.fixture(scope="module")
def fitted():
    X, eta, rng = simulate(0)
    return AdditiveRegressor(formula="arm * sex + log(age) + dose + (1 | g)").fit(
        X, rng.normal(eta)
    ), X


@pytest.mark.parametrize("n_means", [2, 3, 12])
def test_tukey_is_the_studentized_range(n_means):
    t, df = np.array([0.3, 2.0, 3.5, 7.0]), np.array([1.5, 8.0, np.inf, 40.0])
    expected = stats.studentized_range.sf(t * 2**0.5, n_means, df)
    assert_allclose(tukey_p_value(t, n_means, df), expected, rtol=1e-5)
    critical = tukey_critical(0.9, n_means, df)
    assert_allclose(stats.studentized_range.cdf(critical * 2**0.5, n_means, df), 0.9, rtol=1e-6)


def test_holm_steps_down():
    assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
def test_means_over_rows_are_averaged_predictions(family):
    X, eta, rng = simulate(1)
    y = {
        "gaussian": rng.normal(eta),
        "binomial": rng.binomial(1, expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(3, np.exp(eta)),
    }[family]
    weights = rng.integers(1, 3, len(y)) if family == "gaussian" else np.ones(len(y))
    model = AdditiveRegressor(formula="arm * sex + s(age) + dose + (dose | g)", family=family)
    model.fit(X, y, weights)

    def average(**values):
        return np.average(model.predict(X.assign(**values)), weights=weights)

    table = model.means("arm", by="sex", at={"age": [30, 50]})
    assert table.columns.tolist() == ["arm", "sex", "estimate", "se", "df", "lower", "upper"]
    expected = [
        np.mean([average(arm=arm, sex=sex, age=age) for age in (30, 50)])
        for arm, sex in zip(table.arm, table.sex, strict=True)
    ]
    assert_allclose(table["estimate"], expected, rtol=3e-3)
    slope = (average(age=X.age + 1e-3) - average(age=X.age - 1e-3)) / 2e-3
    assert model.contrasts("age")["estimate"].item() == pytest.approx(slope, rel=0.01)
    step = (average(dose=5) - average(dose=0)) / 5
    assert model.contrasts("dose")["estimate"].item() == pytest.approx(step, rel=0.01)


def test_the_grid_weighs_levels_equally_and_holds_numbers_at_their_means(fitted):
    model, X = fitted
    summary = model.summary()
    row = pd.Series(0.0, summary.coefficients.index)
    row[["intercept", "arm[c]", "sex[m]", "arm[c]:sex[m]"]] = 1, 1, 0.5, 0.5
    row[["log(age)", "dose"]] = np.log(X.age.mean()), 2.5
    found = model.means("arm", average="grid").iloc[2]
    assert found["estimate"] == pytest.approx(row @ summary.coefficients["estimate"])
    assert found["se"] == pytest.approx(np.sqrt(row @ summary.covariance @ row))


def test_a_grid_too_large_to_list_gives_the_same(fitted, monkeypatch):
    whole = fitted[0].means("age", average="grid")
    monkeypatch.setattr(means_module, "_MOST_GRID_ROWS", 5)
    pd.testing.assert_frame_equal(fitted[0].means("age", average="grid"), whole)
    assert len(whole) == 50


def test_a_sample_of_the_rows_stands_for_all(monkeypatch):
    X, eta, rng = simulate(2, size=300)
    y, model = rng.normal(eta), AdditiveRegressor(formula="arm + s(age) + dose + (1 | g)")
    exact = model.fit(X, y).means("arm")
    monkeypatch.setattr(population, "_MOST_ROWS", 500)
    sampled = model.fit(X, y).means("arm")
    added = np.sqrt(sampled["se"] ** 2 - exact["se"] ** 2)
    assert (np.abs(sampled["estimate"] - exact["estimate"]) < 3 * added).all()
    assert (added < 0.3 * eta.std() / 500**0.5).all()


def test_what_levels_are_compared_with(fitted):
    model = fitted[0]
    a, b, c = model.means("arm")["estimate"]
    cases = [
        ("pairs", {"b - a": b - a, "c - a": c - a, "c - b": c - b}),
        ("previous", {"b - a": b - a, "c - b": c - b}),
        ("b", {"a - b": a - b, "c - b": c - b}),
        ({"a": -1, "b": 0.5, "c": 0.5}, {"0.5 b + 0.5 c - a": (b + c) / 2 - a}),
        ({"bend": [1, -2, 1], "ends": {"c": 1, "a": -1}}, {"bend": a - 2 * b + c, "ends": c - a}),
    ]
    for against, expected in cases:
        found = model.contrasts("arm", against=against)
        assert dict(zip(found.contrast, found.estimate, strict=True)) == pytest.approx(expected)
    alone = model.contrasts("arm", by="sex", against="a", adjust=None)["p_value"].to_numpy()
    adjusted = model.contrasts("arm", by="sex", against="a")["p_value"]
    assert_allclose(adjusted, np.r_[holm(alone[:2]), holm(alone[2:])])


def test_limits_and_tests_agree_and_probabilities_stay_within_bounds():
    X, eta, rng = simulate(3, size=5)
    model = AdditiveClassifier(formula="arm + age + (1 | g)").fit(X, rng.random(100) < expit(eta))
    table = model.contrasts("arm", average="grid")
    at_its_p = model.contrasts("arm", average="grid", coverage=1 - table["p_value"][0]).iloc[0]
    assert min(abs(at_its_p["lower"]), abs(at_its_p["upper"])) < 1e-6
    assert_allclose(table["ratio"], np.exp(table["estimate"]))
    band = model.means("age", at={"age": [-200, 300]})
    assert band["lower"].min() > 0
    assert band["upper"].max() < 1


def test_the_default_recovers_a_confounded_contrast_and_its_curve():
    covered, inside = [], []
    for seed in range(25):
        X, eta, rng = simulate(seed)
        X, eta = X[X.sex == "f"].drop(columns="sex"), eta[X.sex == "f"]
        model = AdditiveRegressor("g").fit(X, rng.normal(eta, 0.5))
        table = model.contrasts("arm", against="a", adjust=None)
        covered += list((table["lower"] < [0.5, 1]) & (table["upper"] > [0.5, 1]))
        ages = np.arange(15.0, 90, 10)
        band = model.means("age", at={"age": ages, "arm": "a", "dose": 0}, average="grid")
        inside += list((band["lower"] < np.log(ages / 40)) & (np.log(ages / 40) < band["upper"]))
    assert np.mean(covered) > 0.85
    assert np.mean(inside) > 0.85


def test_a_curve_is_tested_for_what_has_no_coefficient():
    X, _, rng = simulate(4)
    y = (
        0.03 * X.age
        + np.where(X.sex == "m", 2 * np.sin(X.age / 10), 0)
        + rng.normal(size=len(X)) / 2
    )

    def p_values(formula, rows):
        return AdditiveRegressor(formula=formula).fit(X[rows], y[rows]).summary().curves["p_value"]

    assert p_values("s(age)", X.sex == "f")["s(age)"] < 1e-6
    assert p_values("age + s(age)", X.sex == "f")["s(age)"] > 0.05
    bent = X[["age"]], rng.normal(np.log(X.age), 0.2)
    whole, bend = (AdditiveRegressor(linear=each).fit(*bent) for each in ([], "all"))
    assert (
        whole.summary().curves.statistic["s(age)"] > 2 * bend.summary().curves.statistic["s(age)"]
    )
    bends = p_values("age * sex + s(age, by = sex)", X.age > 0)
    assert bends["s(age):sex[m]"] < 1e-6 < 0.05 < bends["s(age):sex[f]"]


def test_what_an_empty_cell_hides_is_nan_with_a_note():
    X, eta, rng = simulate(5)
    rows = (X.arm != "c") | (X.sex != "m")
    model = AdditiveRegressor(formula="arm * sex + (1 | g)").fit(X[rows], rng.normal(eta)[rows])
    for average in ("rows", "grid"):
        with pytest.warns(DesignWarning, match="cannot estimate 2 of the 6 contrasts"):
            table = model.contrasts("arm", by="sex", average=average)
        assert table["p_value"].isna().tolist() == [False] * 4 + [True] * 2
        assert "cannot estimate" in table.attrs["notes"][0]
        alone = table.iloc[3]  # in its family, so that there is nothing to adjust for
        expected = 2 * stats.t.sf(abs(alone["estimate"] / alone["se"]), alone["df"])
        assert alone["p_value"] == pytest.approx(expected, rel=1e-6, abs=0)


def test_dates_have_curves_and_slopes_by_the_day():
    rng = np.random.default_rng(6)
    days = rng.integers(400, size=200)
    X = pd.DataFrame({"when": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    model = AdditiveRegressor(formula="when").fit(X, rng.normal(0.01 * days))
    slope = model.summary().coefficients["estimate"]["when"]
    assert model.contrasts("when")["estimate"].item() == pytest.approx(slope)
    weekly = rng.normal(0.01 * days + 3 * (X.when.dt.day_of_week == 6), 0.3)
    trend = AdditiveRegressor().fit(X, weekly).contrasts("when")["estimate"].item()
    assert trend == pytest.approx(0.01, rel=0.25)
    means = model.means("when", at={"when": ["2020-02-01", "2020-02-11"]})
    assert means["estimate"].diff()[1] == pytest.approx(10 * slope)


def test_a_file_without_rows_still_has_the_grid(fitted, tmp_path):
    taskwise.save(fitted[0], tmp_path / "model", rows=False)
    loaded = taskwise.load(tmp_path / "model")
    pd.testing.assert_frame_equal(
        *(m.contrasts("arm", average="grid") for m in (loaded, fitted[0]))
    )
    assert fitted[1].age.min() < loaded.means("age", average="grid").age.min()
    with pytest.raises(ValueError, match="saved without them"):
        loaded.means("arm")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "g"}, "task_effects compares"),
        ({"column": "height"}, "columns in the model are"),
        ({"column": "arm", "by": "arm"}, "named twice"),
        ({"column": "arm", "against": "d"}, "'d' is not a level of 'arm'"),
        ({"column": "arm", "against": {"x": [1, -1]}}, "a list of 3 numbers"),
        ({"column": "arm", "against": {"a": 1}, "adjust": "tukey"}, "Use adjust='holm'"),
        ({"column": "arm", "at": {"sex": "x"}}, "'x' is not a level of 'sex'"),
        ({"column": "arm", "at": {"age": "old"}}, "must hold numbers"),
        ({"column": "arm", "at": {"age": 0}}, r"log\(age\) is not a finite number"),
    ],
)
def test_wrong_arguments(fitted, arguments, message):
    with pytest.raises(ValueError, match=message):
        fitted[0].contrasts(**arguments)


@pytest.mark.parametrize(
    ("term", "column"), [("I(week > 2)", "week"), ("sqrt(week)", "week"), ("I(age > 40)", "age")]
)
def test_steps_and_vertical_rises_have_no_slope_but_their_values_compare(term, column):
    X, eta, rng = simulate(0)
    X["week"] = rng.choice([0, 2, 6], len(X))
    model = AdditiveRegressor(formula=f"{term} + (1 | g)").fit(X, rng.normal(eta))
    with pytest.raises(ValueError, match="no average slope"):
        model.contrasts(column)
    ends = [X[column].min(), X[column].max()]
    found = model.contrasts(column, at={column: ends}, against="previous")["estimate"].item()
    high, low = (model.predict(X.assign(**{column: end})).mean() for end in ends[::-1])
    assert found == pytest.approx(high - low)


def test_a_broken_line_has_a_slope():
    X, eta, rng = simulate(0)
    model = AdditiveRegressor(formula="I((age - 40) * (age > 40))").fit(X, rng.normal(eta))
    above = model.summary().coefficients["estimate"].iloc[1]
    assert model.contrasts("age")["estimate"].item() == pytest.approx(above * (X.age > 40).mean())
    assert model.contrasts("age", at={"age": 20})["estimate"].item() == 0


@pytest.mark.filterwarnings("ignore:Overdispersion")
def test_overdispersed_counts_are_compared_by_their_real_likelihood():
    X, eta, rng = simulate(0)
    y = rng.poisson(20 * np.exp(eta) * rng.gamma(2, 0.5, len(X)))
    models = [AdditiveRegressor("g", family=each) for each in ("poisson", "negative_binomial")]
    poisson, negative_binomial = taskwise.compare(models, X, y)["log_likelihood"]
    assert poisson < negative_binomial - 100
    at_fitted = stats.poisson.logpmf(y, models[0].fit(X, y).predict(X)).sum()
    assert at_fitted - 200 < models[0].summary().log_likelihood < at_fitted


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_a_curve_between_groups_is_not_counted_again_in_their_effects(family):
    """The groups' levels predict as well as the curve does, so only the tests' fit keeps it."""
    rng, z = np.random.default_rng(0), np.linspace(-1.5, 1.5, 16)
    g = np.repeat(np.arange(16), np.where(np.abs(z) < 0.5, 60, 12))
    X = pd.DataFrame({"g": g, "z": z[g], "arm": rng.choice(["a", "b"], len(g))})
    untreated = 2 + 1.5 * np.cos(2 * z[g]) + rng.normal(0, 0.2, 16)[g]
    link, draw = (np.exp, rng.poisson) if family == "poisson" else (np.asarray, rng.normal)
    y = draw(link(untreated + 0.3 * (X.arm == "b")))
    found = AdditiveRegressor("g", family=family).fit(X, y).means("arm")["estimate"]
    assert_allclose(found, [link(untreated + each).mean() for each in (0, 0.3)], rtol=0.05)
