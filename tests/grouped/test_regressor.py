import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from taskwise import AdditiveRegressor
from taskwise.metrics import explained_variance
from taskwise.tables.data import Data
from taskwise.tables.tasks import held_out
from tests.grouped.dense import DenseProcess, mixed_tasks


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_tasks()
    return AdditiveRegressor("task").fit(X, y), X, y


def nan_in_the_task_column(_):
    return {"check_estimators_pickle": "it puts NaN in the task column"}


@pytest.mark.filterwarnings("ignore:.*not seen in fit")
@parametrize_with_checks([AdditiveRegressor(0)], expected_failed_checks=nan_in_the_task_column)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.*not seen in fit")
def test_equals_a_dense_gaussian_process(fitted):
    model, X, y = fitted
    dense = DenseProcess(model)
    new = mixed_tasks(1)[0].replace({"task": {10: 99}})
    with pytest.warns(UserWarning, match="1 task not seen in fit: 99"):
        mean, std = model.predict(new, return_std=True)
    assert_allclose(mean, dense.predict(X, y, new), atol=1e-8, rtol=0)
    variance = np.diag(dense.posterior_covariance(X, new)) + model.model_.noise_sd(new) ** 2
    assert_allclose(std, np.sqrt(variance), rtol=0.15)
    uncalibrated = replace(model.model_, calibration=None).predict_with_std(new)[1]
    assert_allclose(uncalibrated, np.sqrt(variance), atol=1e-8, rtol=0)
    evidence = multivariate_normal.logpdf(y - dense.center, cov=dense.covariance(X))
    assert model.log_evidence_ == pytest.approx(evidence, abs=1e-6)


def test_task_effects_are_the_task_part_averaged_over_all_rows(fitted):
    model, X, _ = fitted
    effects = model.task_effects(coverage=0.95)
    assert effects["n"].to_dict() == X["task"].value_counts().to_dict()
    for task in (0, 5, 11):
        everyone = X.assign(task=task)
        covariance = DenseProcess(model).posterior_covariance(X, everyone, shared=False)
        assert effects.effect[task] == pytest.approx(model.decompose(everyone)["task"].mean())
        assert effects.se[task] == pytest.approx(np.sqrt(covariance.mean()))
    assert_allclose(effects.upper - effects.lower, 2 * 1.959964 * effects.se, rtol=1e-6)


def test_leave_one_out_residuals_equal_refits(fitted):
    model, X, y = fitted
    residuals = model.model_.leave_one_out(Data.read(X, y))
    for row in (0, 7, int(np.argmin(X["task"]))):
        rest = np.arange(len(y)) != row
        refit = DenseProcess(model).predict(X[rest], y[rest], X[~rest])
        assert residuals[row] == pytest.approx(y[row] - refit[0], abs=1e-7)


def test_parts_sum_to_the_prediction(fitted):
    model, X, _ = fitted
    parts = model.decompose(X.set_axis(X.index + 5))
    assert parts.columns.tolist() == ["linear", "shared", "task", "trees"]
    assert parts.index.equals(X.index + 5)
    assert_allclose(parts.sum(axis=1), model.predict(X))
    moved = model.decompose(X.assign(task=3))
    assert_allclose(moved[["linear", "shared"]], parts[["linear", "shared"]], atol=1e-12)


def test_intervals_cover_observations_and_means():
    rng = np.random.default_rng(0)
    task, x = np.tile(np.arange(150), 40), rng.normal(size=6000)
    mean = rng.normal(size=150)[task] + x * rng.normal(1, 0.5, 150)[task] + np.sin(2 * x)
    y = mean + rng.normal(size=6000) * np.where(task % 2, 0.5, 2.0)
    X = pd.DataFrame({"task": task, "x": x})
    model = AdditiveRegressor("task").fit(X[:3000], y[:3000])
    for kind, truth in [("observation", y), ("mean", mean)]:
        lower, upper = model.predict_interval(X[3000:], 0.8, kind).T
        inside = (lower < truth[3000:]) & (truth[3000:] < upper)
        assert inside.mean() == pytest.approx(0.8, abs=0.04)
        assert inside[::2].mean() == pytest.approx(inside[1::2].mean(), abs=0.1)


def test_summary_is_near_generalised_least_squares_in_the_users_units(fitted):
    _, X, y = fitted
    model = AdditiveRegressor("task", smooth=[], noise="common").fit(X, y)
    covariance = DenseProcess(model).kernel(X, X, shared=False)
    covariance += np.diag(model.model_.noise_sd(X) ** 2)
    design = np.c_[np.ones(len(y)), X.a, X.b, X.kind == "q", X.kind == "r"]
    weighted = np.linalg.solve(covariance, design).T
    table = model.summary().coefficients
    assert table.index.tolist() == ["intercept", "a", "b", "kind[q]", "kind[r]"]
    assert table["reference"].tolist() == [None, None, None, "p", "p"]
    se = np.sqrt(np.diag(np.linalg.inv(weighted @ design)))
    assert_allclose(table["se"], se, rtol=0.2)
    assert all(abs(table["estimate"] - np.linalg.solve(weighted @ design, weighted @ y)) < se / 2)
    assert "kind[q]" in str(model.summary())


def test_a_coefficient_is_what_the_predictions_say_of_its_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"task": np.arange(1500) % 30, "a": rng.lognormal(0, 0.5, 1500)})
    X = X.assign(b=1.0 * (rng.random(1500) < X.a / 3), kind=rng.choice(list("pqr"), 1500))
    y = (
        X.a**2
        + X.a * (X.b + (X.kind == "q"))
        + rng.normal(size=30)[X.task]
        + rng.normal(0, 0.1, 1500)
    )
    model = AdditiveRegressor("task", noise="common").fit(X, y)

    def mean(**change):
        return model.predict(X.assign(**change)).mean()

    expected = [(mean(a=X.a + 1e-4) - mean(a=X.a - 1e-4)) / 2e-4, mean(b=1.0) - mean(b=0.0)]
    expected += [mean(kind=level) - mean(kind="p") for level in "qr"]
    assert_allclose(model.summary().coefficients["estimate"][1:], expected, atol=0.01)
    assert expected[1] == pytest.approx(X.a.mean(), abs=0.03)


def test_variances_and_the_linear_part_recover_the_truth():
    rng = np.random.default_rng(0)
    task, x = np.tile(np.arange(200), 15), rng.normal(50, 10, 3000)
    y = rng.normal(0, 3, 200)[task] + (x - 50) * rng.normal(2, 0.2, 200)[task]
    y += ((x - 50) / 10) ** 2 + rng.normal(0, 1.5, 3000)
    X = pd.DataFrame({"task": task, "x": x})
    model = AdditiveRegressor("task").fit(X, y)
    sd = model.summary().components.set_index("term")["sd"]
    assert_allclose(sd[["intercept", "x", "residual"]], [np.hypot(3, 50 * 0.2), 0.2, 1.5], 0.15)
    assert np.polyfit(x, model.decompose(X)["linear"], 1)[0] == pytest.approx(2, abs=0.05)


def test_columns_keep_to_their_parts(fitted):
    _, X, y = fitted
    model = AdditiveRegressor("task", linear=["a"], smooth=["b"], varying=[]).fit(X, y)
    parts = model.decompose(X)
    assert_allclose(model.predict(X.assign(kind="p")), model.predict(X))
    assert parts["task"].groupby(X["task"]).agg(np.ptp).max() == 0
    assert_allclose(model.decompose(X.assign(b=0.0))["linear"], parts["linear"])
    plain = AdditiveRegressor("task", smooth=[]).fit(X, y)
    assert (plain.decompose(X)["shared"] == 0).all()


def test_a_task_curve_follows_the_one_column_that_needs_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(1500, 5)), columns=list("abcde"))
    X["task"] = rng.integers(0, 15, 1500)
    y = np.sin(14 * X["c"] + X["task"]) + rng.normal(0, 0.05, 1500)
    model = AdditiveRegressor("task").fit(X[:1200], y[:1200])
    terms = model.summary().components["term"]
    assert {term[-1] for term in terms if "curve of" in term} == {"c"}
    assert model.score(X[1200:], y[1200:]) > 0.97


def test_among_many_columns_the_varying_slopes_are_found():
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(1500, 80)), rng.integers(0, 20, 1500)
    y = X[:, 70] * rng.normal(size=20)[task] + rng.normal(0, 0.3, 1500)
    X = np.c_[X, task]
    model = AdditiveRegressor(-1, smooth=[]).fit(X[:1200], y[:1200])
    assert model.score(X[1200:], y[1200:]) > 0.8


def test_thin_data_keep_real_curves_and_slopes_without_overfitting_the_rest():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1150, 30))).add_prefix("x").assign(task=np.arange(1150) % 6)
    y = 2 * np.cos(2 * X["x0"]) + X["x1"] * (X["task"] - 2.5) + rng.normal(size=1150)
    model = AdditiveRegressor("task").fit(X[:150], y[:150])
    summary = model.summary()
    assert "s(x0)" in summary.curves.index
    assert summary.components.set_index("term")["sd"]["x1"] > 1
    assert len(summary.curves) < 5
    lower, upper = model.predict_interval(X[150:]).T
    assert y[150:].between(lower, upper).mean() > 0.82


def test_tuning_on_a_sample_of_tasks_changes_little(monkeypatch):
    X, y = mixed_tasks(sizes=[12] * 300)
    whole = AdditiveRegressor("task").fit(X, y).predict(X)
    monkeypatch.setattr("taskwise.grouped.sampling._SAMPLE_ROWS", 1200)
    sampled = AdditiveRegressor("task").fit(X, y).predict(X)
    assert 0 < np.std(sampled - whole) < 0.05 * np.std(y)


def test_warns_when_the_variances_have_not_converged(fitted):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        AdditiveRegressor("task", noise="common", max_iter=1, smooth=[], varying=["a"]).fit(
            *fitted[1:]
        )


def test_bad_options_are_named(fitted):
    model, X, y = fitted
    with pytest.raises(ValueError, match=r"coverage must be .*between 0 and 1.*90"):
        model.predict_interval(X, coverage=90)
    with pytest.raises(ValueError, match=r"kind must be.*'new'"):
        model.predict_interval(X, kind="new")
    with pytest.raises(ValueError, match="one column"):
        AdditiveRegressor([["task", "kind"]]).fit(X, y)
    with pytest.raises(ValueError, match="Did you mean 'kind'"):
        AdditiveRegressor("task", smooth=["kinds"]).fit(X, y)


def test_random_intercepts_agree_with_lme4(read_data, data_folder, run_r):
    school = read_data("school")
    model = AdditiveRegressor("school", smooth=[], varying=[])
    model.fit(school.drop(columns="score"), school["score"])
    output = run_r(
        f'data <- read.csv("{data_folder / "school.csv"}");'
        "fit <- lme4::lmer(score ~ . - school + (1 | school), data);"
        "write.table(coef(summary(fit))[, 1:2], col.names = FALSE);"
        "effects <- as.data.frame(lme4::ranef(fit));"
        "write.table(effects[, 4:5], col.names = FALSE, row.names = as.character(effects$grp))"
    )
    peer = pd.read_csv(io.StringIO(output), sep=" ", names=["estimate", "se"])
    coefficients, effects = model.summary().coefficients, model.task_effects()
    names = coefficients.index.str.replace(r"[\[\]]", "", regex=True)
    peer = peer.loc[["(Intercept)", *names[1:], *effects.index.astype(str)]]
    ours = np.r_[coefficients["estimate"], effects["effect"]]
    assert np.max(np.abs(ours - peer["estimate"]) / peer["se"]) < 0.5
    assert_allclose(coefficients["se"], peer["se"][: len(names)], rtol=0.1)


def test_accuracy_on_real_data(read_data):
    survey = read_data("computer_survey").drop(columns="profile")
    y, scores = survey.pop("rating"), []
    for seed in range(3):
        test = held_out(len(y), seed, survey["person"])
        model = AdditiveRegressor("person").fit(survey[~test], y[~test])
        scores.append(explained_variance(y[test], model.predict(survey[test])))
    assert np.mean(scores) > 0.5895  # lme4 with every slope reaches 0.5925
