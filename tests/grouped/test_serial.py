"""A process in time, and noise by column: against dense algebra, nlme 3.1 and glmmTMB 1.1."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, gammaln

import taskwise
from taskwise import AdditiveClassifier, AdditiveRegressor, DataWarning
from taskwise.jobs.groups.effects import share_sentences
from taskwise.plots.residuals import find_residuals
from taskwise.tables.data import Data

PLAIN = {"smooth": [], "varying": []}
FORMULA = "y ~ x + t + (1 | id) + ar1(t | id)"
FROM_FORMULA = {"task": None, "time": None, "formula": FORMULA}


def panel(seed=0, n_series=24, length=9, phi=0.7, sd=1.0, noise=0.5):
    """Shuffled series at uneven times, in sites, with raters that cross them."""
    rng = np.random.default_rng(seed)
    times = rng.uniform(0.3, 1.7, (n_series, length)).cumsum(axis=1).round(2)
    roots = np.linalg.cholesky(phi ** np.abs(times[:, :, None] - times[:, None]))
    process = sd * (roots @ rng.normal(size=(n_series, length, 1))).ravel()
    ids = np.repeat(np.arange(n_series), length)
    data = pd.DataFrame({"id": ids, "site": ids // 4, "t": times.ravel()})
    data = data.assign(rater=rng.integers(5, size=len(ids)), x=rng.normal(size=len(ids)))
    data["kind"] = rng.choice(["a", "b", "c"], len(ids))
    level, slope = rng.normal(size=(2, n_series))[:, ids]
    data["y"] = 3 + (0.5 + 0.3 * slope) * data.x + level + process
    data["y"] += rng.normal(size=5)[data.rater] / 2 + rng.normal(size=n_series)[data.site] / 2
    data["y"] += rng.normal(0, noise, len(ids))
    return data.sample(frac=1, random_state=seed).reset_index(drop=True)


def fit(data, kind=AdditiveRegressor, **options):
    return kind(**options).fit(data.drop(columns="y"), data["y"])


def kernel(left, right, variances, phi):
    """``variances`` are by grouping and term, as in a summary's components."""
    a, b = ({k: v.to_numpy() for k, v in each.items()} for each in (left, right))
    total = 0.0
    for (grouping, term), variance in variances.items():
        if grouping != "residual":
            same = grouping == "all rows" or a[grouping][:, None] == b[grouping]
            along = phi ** np.abs(a["t"][:, None] - b["t"]) if term == "ar1" else 1.0
            total += variance * same * along * (np.outer(a["x"], b["x"]) if term == "x" else 1.0)
    return total


def design(data):
    return np.column_stack([np.ones(len(data)), data.x, data.t])


def noise_of(data, variances):
    own = [variances.get(("residual", f"kind[{each}]")) for each in data.kind]
    return np.array([each or variances["residual", "residual"] for each in own])


def gls(data, variances, phi):
    """REML's log likelihood, the coefficients, their covariance, and the rows' precision."""
    X, y = design(data), data.y.to_numpy()
    covariance = kernel(data, data, variances, phi) + np.diag(noise_of(data, variances))
    precision = np.linalg.inv(covariance)
    spread = np.linalg.inv(X.T @ precision @ X)
    beta = spread @ X.T @ precision @ y
    deviance = (y - X @ beta) @ precision @ (y - X @ beta) + (len(y) - 3) * np.log(2 * np.pi)
    deviance += np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(spread)[1]
    return -deviance / 2, beta, spread, precision


def fitted_variances(summary):
    return summary.components.set_index(["grouping", "term"])["variance"].to_dict()


def with_repeats(data):
    again = data[:30].assign(y=data.y[:30] + np.random.default_rng(0).normal(0, 0.7, 30))
    return pd.concat([data, again], ignore_index=True)


MODELS = {
    "one grouping": (FORMULA, {}),
    "no level": ("y ~ x + t + ar1(t | id)", {}),
    "nested, with a slope": ("y ~ x + t + (1 | site) + (x || id) + ar1(t | id)", {}),
    "crossed": (FORMULA + " + (1 | rater)", {}),
    "within the series": ("y ~ x + t + (1 | id) + (1 | site) + ar1(t | site)", {}),
    "noise by column": (FORMULA, {"noise": ["kind"]}),
    "noise alone": ("y ~ x + t + (1 | id) + (1 | rater)", {"noise": ["kind"]}),
    "one series": ("y ~ x + t + ar1(t)", {}),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_fit_is_the_maximum_of_the_dense_likelihood(name):
    (formula, options), data = MODELS[name], with_repeats(panel())
    if name in ("one series", "within the series"):
        data = data.assign(t=data.t + 10 * data.id)
    summary = AdditiveRegressor(formula=formula, **options).fit(data).summary()
    variances, phi = fitted_variances(summary), summary.autocorrelation
    likelihood, beta, spread, _ = gls(data, variances, phi)
    assert summary.log_likelihood == pytest.approx(likelihood, abs=1e-5)
    assert_allclose(summary.coefficients.estimate, beta, rtol=1e-5, atol=1e-7)
    assert_allclose(summary.covariance, spread, rtol=1e-4, atol=1e-9)
    for factor in (0.98, 1.02):
        assert gls(data, variances, phi**factor)[0] <= likelihood + 1e-6
        for key, value in variances.items():
            assert gls(data, variances | {key: factor * value}, phi)[0] <= likelihood + 1e-6


@pytest.mark.parametrize(
    "name", ["one grouping", "nested, with a slope", "noise by column", "crossed"]
)
def test_a_prediction_at_any_time_is_the_dense_conditional(name):
    (formula, options), data = MODELS[name], with_repeats(panel())
    model = AdditiveRegressor(formula=formula, **options).fit(data)
    new = pd.concat([data[:40].assign(t=data.t[:40] + by) for by in (0, 0.11, -3, 4, 60)])
    new = pd.concat([new, data[:3].assign(id=99)], ignore_index=True)
    variances, phi = fitted_variances(summary := model.summary()), summary.autocorrelation
    _, beta, spread, precision = gls(data, variances, phi)
    weights = (cross := kernel(new, data, variances, phi)) @ precision
    left = design(new) - weights @ design(data)
    variance = kernel(new, new, variances, phi).diagonal() - np.vecdot(weights, cross)
    variance += np.vecdot(left @ spread, left) + noise_of(new, variances)
    with pytest.warns(taskwise.UnseenTaskWarning):
        mean, sd = model.predict(new, return_std=True)
    assert_allclose(mean, design(new) @ beta + weights @ (data.y - design(data) @ beta), atol=1e-5)
    # The covariance of a state with the levels that cross its series is not kept.
    assert_allclose(sd**2, variance, rtol=0.12 if name == "crossed" else 1e-4)


@pytest.mark.parametrize("noise", [0.5, 0.0])
def test_leaving_a_row_out_is_exact_even_without_noise(noise):
    data = panel(3, noise=noise).assign(rater=0)
    data["y"] = data.y if noise else data.groupby("id").t.transform(lambda t: np.sin(t + t.name))
    model = AdditiveRegressor(formula=FORMULA).fit(data)
    variances, phi = fitted_variances(summary := model.summary()), summary.autocorrelation
    assert noise or (variances["residual", "residual"] < 1e-7 and "at zero" in summary.notes[0])
    likelihood, _, spread, precision = gls(data, variances, phi)
    assert summary.log_likelihood == pytest.approx(likelihood, abs=1e-4)
    marginal = precision - precision @ design(data) @ spread @ design(data).T @ precision
    rows = Data.read(data, data.y, schema=model.model_.schema)
    expected = marginal @ data.y / marginal.diagonal()
    assert_allclose(model.model_.leave_one_out(rows), expected, atol=1e-4 if noise else 0.01)


def test_a_series_is_ranked_by_the_dense_posterior_of_its_mean_state():
    model = AdditiveRegressor(formula="y ~ x + t + ar1(t | id)").fit(data := panel())
    variances, phi = fitted_variances(summary := model.summary()), summary.autocorrelation
    _, beta, spread, precision = gls(data, variances, phi)
    average = pd.get_dummies(data.id).to_numpy(float).T / 9
    weights = (cross := average @ kernel(data, data, variances, phi)) @ precision
    variance = np.vecdot(cross, average - weights)
    variance += np.vecdot(weights @ design(data) @ spread, weights @ design(data))
    table = model.task_effects()
    assert_allclose(table.effect, weights @ (data.y - design(data) @ beta), atol=1e-6)
    assert_allclose(table.se**2, variance, rtol=1e-4)


def test_counts_maximise_laplaces_approximation_of_the_dense_model():
    data = panel(1, n_series=12, length=8)
    data["y"] = np.random.default_rng(0).poisson(np.exp(data.y / 2))
    formula = FORMULA + " + (1 | rater)"
    model = AdditiveRegressor(formula=formula, family="poisson", integration="laplace").fit(data)
    summary, y = model.summary(), data.y.to_numpy()
    variances = {k: v for k, v in fitted_variances(summary).items() if k[0] != "residual"}

    def deviance(point):
        scaled = dict(zip(variances, point[4:] ** 2, strict=True))
        prior, offset = kernel(data, data, scaled, point[3]), design(data) @ point[:3]
        eta = np.log(y + 0.5)
        for _ in range(8):
            system = np.eye(len(y)) + np.exp(eta)[:, None] * prior
            pull = np.linalg.solve(system, np.exp(eta) * (eta - offset - 1) + y)
            eta = offset + prior @ pull
        density = y @ eta - np.exp(eta).sum() - gammaln(y + 1).sum()
        return (pull @ prior @ pull + np.linalg.slogdet(system)[1]) / 2 - density

    ours = np.r_[
        summary.coefficients.estimate, summary.autocorrelation, np.sqrt([*variances.values()])
    ]
    assert summary.log_likelihood == pytest.approx(-deviance(ours), abs=1e-4)
    assert minimize(deviance, ours, options={"maxiter": 4}).fun > deviance(ours) - 1e-4


@pytest.mark.parametrize(
    ("name", "formula", "options", "figures", "sd"),
    [
        (  # corExp(nugget = TRUE)
            "blackmore_exercise",
            "log(exercise + 1) ~ age + group + (1 | subject) + ar1(age | subject)",
            {},
            (-788.20617, 0.76834535, 0.094672079, 0.0070591392),
            {0: 0.33926661, 1: 0.58168825, 2: 0.11849926},
        ),
        (  # varIdent
            "machines_score",
            "score ~ Machine + (1 | Worker)",
            {"noise": ["Machine"]},
            (-133.37968, np.nan, 7.9666667, 1.5578787),
            {0: 4.3716327, 2: 3.5233172, 3: 5.5921362, 4: 0.700501},
        ),
        (  # glmmTMB's ar1()
            "epil_y",
            "y ~ age + period + (1 | subject) + ar1(0 + factor(period) | subject)",
            {"family": "poisson", "integration": "laplace"},
            (-655.96292, 0.063688054, -0.0084202318, 0.020316709),
            {0: 0.91914803, 1: 0.36071},
        ),
        (  # dispformula, with REML
            "orthodont_distance",
            "distance ~ age + (1 | Subject)",
            {"noise": ["age", "Sex"]},
            (-214.87826, np.nan, 0.55009012, 0.050777582),
            {0: 2.1593776},
        ),
    ],
)
def test_the_plain_model_equals_r(read_data, name, formula, options, figures, sd):
    summary = (
        AdditiveRegressor(formula=formula, **options).fit(read_data(f"groups/{name}")).summary()
    )
    (likelihood, phi, estimate, se), first = figures, summary.coefficients.iloc[1]
    assert summary.log_likelihood == pytest.approx(likelihood, abs=1e-3)
    assert summary.autocorrelation == pytest.approx(phi, abs=2e-3, nan_ok=True)
    assert first.estimate == pytest.approx(estimate, abs=0.005 * se)
    # glmmTMB's also allows for errors in the noise's coefficients. nlme's and ours do not.
    assert first.se == pytest.approx(se, rel=0.1 if name == "orthodont_distance" else 1e-3)
    assert_allclose(summary.components.sd[list(sd)], list(sd.values()), rtol=5e-3)


def test_numbers_may_be_a_line_in_the_mean_and_a_category_in_the_noise(read_data):
    data, formula = read_data("sleepstudy"), "reaction ~ days + (1 | subject)"
    summary = AdditiveRegressor(formula=formula, noise=["factor(days)"]).fit(data).summary()
    assert summary.log_likelihood == pytest.approx(-877.79456, abs=1e-3)  # nlme's varIdent
    assert len(summary.coefficients) == 2


def growth(seed):
    """Large levels, slopes, and a brief process. A random walk can imitate the last two."""
    rng, t = np.random.default_rng(seed), np.arange(12.0)
    process = rng.normal(size=(20, 12)) @ np.linalg.cholesky(0.5 ** np.abs(t[:, None] - t)).T
    y = process + rng.normal(0, 6, (20, 1)) + rng.normal(3, 0.3, (20, 1)) * t
    return pd.DataFrame({"id": np.repeat(range(20), 12), "t": np.tile(t, 20), "y": y.ravel()})


@pytest.mark.parametrize(("seed", "nlme"), [(0, -373.391), (5, -369.466), (9, -373.537)])
def test_a_random_walk_does_not_hide_the_maximum_with_slopes(seed, nlme):
    model = AdditiveRegressor(formula="y ~ t + (t | id) + ar1(t | id)").fit(growth(seed))
    assert model.summary().log_likelihood == pytest.approx(nlme, abs=2e-3)


@pytest.mark.parametrize(("times", "is_named"), [([0, 1, 2], True), ([0, 1, 3], False)])
def test_too_few_lags_for_a_process_are_named(times, is_named):
    data = growth(0)[lambda rows: rows.t.isin(times)]
    notes = AdditiveRegressor(formula="y ~ t + (1 | id) + ar1(t | id)").fit(data).summary().notes
    assert any("too few distinct times" in note for note in notes) == is_named


@pytest.mark.parametrize("options", [{"time": "y"}, {"noise": ["y"]}])
def test_the_target_is_neither_the_time_nor_a_column_of_the_noise(options):
    with pytest.raises(ValueError, match="names the target 'y'"):
        AdditiveRegressor(formula="log(y + 50) ~ t + (1 | id)", **options).fit(growth(0))


def test_levels_that_a_slow_process_holds_apart_are_not_called_pooled(read_data):
    model = AdditiveRegressor(formula="log(gsp) ~ year + (1 | state) + ar1(year | state)")
    summary = model.fit(read_data("groups/produc_unemp")).summary()
    (note,) = (note for note in summary.notes if "'intercept'" in note)
    assert "the process in time accounts" in note
    assert "process in time within state for" in share_sentences(summary)[0]


def test_a_level_whose_noise_vanishes_converges(read_data):
    model = AdditiveRegressor(formula="weight ~ factor(Time) + (1 | Chick)", noise=["Time"])
    variances = fitted_variances(model.fit(read_data("groups/chickweight_weight")).summary())
    assert model.n_iter_ < 40
    assert variances["residual", "Time[4]"] < 1e-4 * variances["residual", "Time[21]"]


@pytest.mark.parametrize("noise", [0.5, 0.0])
def test_the_pictures_residuals_have_unit_variance(noise):
    data = panel(n_series=80, noise=noise)
    formula = "y ~ x + (x || id) + (1 | rater) + ar1(t | id)"
    model = AdditiveRegressor(formula=formula).fit(data[:500]).model_
    for rows in (data[:500], data[500:]):
        shown = find_residuals(model, Data.read(rows, rows.y, schema=model.schema), 0)[0]
        assert shown["residual"].std() == pytest.approx(1.0, abs=0.13)


def test_dates_are_read_in_days_and_a_category_of_numbers_as_numbers():
    data = panel().assign(t=lambda d: (7 * d.t).round())
    formula = "y ~ x + (1 | id) + ar1(t | id)"
    expected = AdditiveRegressor(formula=formula).fit(data)
    dated = data.assign(t=pd.Timestamp("2024-03-01") + pd.to_timedelta(data.t, "D"))
    for rows, options in [
        (dated, {"formula": formula}),
        (data.astype({"t": "category"}), {"formula": "y ~ x + (1 | id)", "time": "t"}),
        (data, {"formula": "y ~ x + (1 | id) + ar1(0 + factor(t) | id)"}),
    ]:
        model = AdditiveRegressor(**options).fit(rows)
        assert model.summary().autocorrelation == pytest.approx(expected.summary().autocorrelation)
        assert_allclose(model.predict(rows), expected.predict(data), atol=1e-6)


def test_the_time_follows_the_finest_grouping_in_which_it_changes():
    data = panel().assign(t=lambda d: d.groupby("id").t.rank() + 4 * d.id)
    model = fit(data, task=["site", "t", "id"], time="t", linear=["x"], **PLAIN)
    assert ("id", "ar1") in fitted_variances(model.summary())


@pytest.fixture(scope="module")
def default():
    data = panel(2, n_series=60, length=12)
    return fit(data, task=["id", "site"], time="t"), data


def test_forecasts_fade_towards_the_level_and_their_intervals_widen(default):
    model, data = default
    last = data.loc[data.groupby("id").t.idxmax()]
    parts = [model.decompose(last.assign(t=last.t + by)) for by in (0, 1, 50)]
    assert_allclose(parts[0].sum(axis=1), model.predict(last))
    assert_allclose(parts[1]["ar1"], model.summary().autocorrelation * parts[0]["ar1"])
    assert parts[0]["ar1"].std() > 0.3 > 1e-3 > parts[2]["ar1"].abs().max()
    limits = [model.predict_interval(last.assign(t=last.t + by)) for by in (0.1, 1, 3)]
    assert (np.diff([np.diff(each)[:, 0] for each in limits], axis=0) > 0).all()


def test_explanations_means_and_diagnostics_follow(default):
    model, data = default
    X, y = data.drop(columns="y"), data["y"]
    assert_allclose(model.explain(X[:20]).sum(axis=1), model.predict(X[:20]))
    slope = model.contrasts("t").iloc[0]
    own = model.summary().coefficients.loc["t"]
    assert slope.estimate == pytest.approx(own.estimate, abs=0.3 * own.se)
    assert model.means("kind").estimate.mean() == pytest.approx(y.mean(), abs=0.05)
    own = model.decompose(X)[["task", "ar1"]].sum(axis=1).groupby(data.id).mean()
    assert model.task_effects().effect.corr(own) > 0.99
    assert taskwise.component_tests(model, X, y).p_value.dropna().min() < 1e-3
    assert not taskwise.task_influence(model, X, y).outliers("test")
    y = y + 9 * (data.id == 7)
    shifted = AdditiveRegressor("id", time="t").fit(X, y)
    assert taskwise.task_influence(shifted, X, y).outliers("test") == [7]
    with pytest.raises(ValueError, match="not the rows"):
        taskwise.task_influence(model, X, y)


def test_intervals_are_calibrated_for_forecasts_and_between_times():
    """The process is smoother than the model's, so errors between neighbours would be too small."""
    rng, t = np.random.default_rng(0), np.arange(11.0)
    root = np.linalg.cholesky(np.exp(-((t[:, None] - t) ** 2) / 8) + 1e-3 * np.eye(11))
    y = (rng.normal(size=(600, 11)) @ root.T).ravel()
    data = pd.DataFrame({"id": np.repeat(np.arange(600), 11), "t": np.tile(t, 600), "y": y})
    is_between = data.t == 1 + data.id % 8
    model = fit(data[(data.t < 10) & ~is_between], task="id", time="t", varying=[], trees=False)
    later, between = data[data.t == 10], data[is_between]
    assert 0.86 < later.y.between(*model.predict_interval(later, 0.9).T).mean() < 0.94
    limits, value = model.predict_interval(between, 0.9), model.model_
    assert between.y.between(*limits.T).mean() > 0.86
    as_forecasts = replace(value, calibration=value.forecast_calibration)
    wider = as_forecasts.predict_interval(between, 0.9, "observation")
    assert np.diff(limits).mean() < 0.8 * np.diff(wider).mean()


@pytest.mark.parametrize("options", [{}, PLAIN])
def test_rows_without_a_positive_correlation_get_no_process(options):
    data = panel(5, n_series=40)[["id", "t", "x"]].sort_values(["id", "t"])
    shocks = np.random.default_rng(1).normal(size=len(data) + 1)
    data["t"] = data.groupby("id").cumcount()
    data["y"] = data.x + np.sin(data.id) + shocks[1:] - 0.2 * shocks[:-1]
    model, without = (fit(data, task="id", time=time, **options) for time in ("t", None))
    assert model.summary().autocorrelation == 0
    assert "No serial correlation" in model.summary().notes[0]
    assert_allclose(model.predict(data), without.predict(data), atol=0.1)


def test_trees_beside_a_process_lower_the_error_of_forecasts():
    rng, data = np.random.default_rng(0), panel(n_series=200, length=12, phi=0.9, noise=0.2)
    data["u"], data["v"] = rng.uniform(-1, 1, (2, len(data)))
    data["y"] += 1.5 * np.sign(data.u * data.v) * (data.x > 0)
    is_test = data.groupby("id").t.rank() == 12
    train, test = data[~is_test], data[is_test]
    boosted, smooth = (fit(train, task="id", time="t", trees=each) for each in ("auto", False))
    errors = [np.mean((each.predict(test) - test.y) ** 2) for each in (boosted, smooth)]
    assert errors[0] < 0.85 * errors[1]
    assert len(taskwise.component_tests(boosted, train, train.y)) == 3
    assert boosted.model_.states.shift.any()
    assert 0.84 < test.y.between(*boosted.predict_interval(test).T).mean() < 0.96
    assert_allclose(boosted.explain(test[:5]).sum(axis=1), boosted.predict(test[:5]))
    assert_allclose(boosted.decompose(test).sum(axis=1), boosted.predict(test))


def test_a_classifier_learns_from_each_series_past():
    data = panel(4, n_series=60, length=20, phi=0.85, sd=2.5)
    data["y"] = np.random.default_rng(0).random(len(data)) < expit(data.y - 3)
    is_test = data.groupby("id").t.rank() % 5 == 0
    losses = []
    for time in ("t", None):
        model = fit(data[~is_test], AdditiveClassifier, task="id", time=time, linear=["x"], **PLAIN)
        chances = model.predict_proba(data[is_test])[:, 1]
        losses.append(-np.log(np.where(data.y[is_test], chances, 1 - chances)).mean())
    assert losses[0] < 0.93 * losses[1]


def test_the_default_weighs_rows_by_their_columns_noise():
    rng, data = np.random.default_rng(0), panel(n_series=120, sd=0.0, noise=0.0)
    sd = np.exp(data.x / 2) * np.where(data.kind == "a", 2.0, 0.5)
    data["y"] = np.sin(data.t) + np.cos(data.id) + sd * rng.normal(size=len(data))
    model = fit(data[:700], task="id", noise=["kind", "x"])
    variances, test = fitted_variances(model.summary()), data[700:]
    assert variances["residual", "kind[a]"] / variances["residual", "kind[b]"] == pytest.approx(
        16, 0.3
    )
    assert model.noise_ == "by_column"
    assert_allclose(np.median(model.predict(test, return_std=True)[1] / sd[700:]), 1.1, atol=0.15)
    covered = test.y.between(*model.predict_interval(test, 0.9).T)
    assert covered.groupby(test.kind).mean().between(0.83, 0.97).all()


def test_a_file_without_rows_keeps_each_series_last_state_alone(default, tmp_path):
    model, data = default
    later = data.loc[data.groupby("id").t.idxmax()].assign(t=lambda d: d.t + 0.5)
    taskwise.save(model, tmp_path / "whole")
    assert_allclose(taskwise.load(tmp_path / "whole").predict(data), model.predict(data))
    taskwise.save(model, tmp_path / "cut", rows=False)
    cut = taskwise.load(tmp_path / "cut")
    assert len(cut.model_.states.times) == 60
    assert_allclose(cut.predict(later), model.predict(later))
    assert_allclose(cut.predict_interval(later), model.predict_interval(later))
    with pytest.warns(DataWarning, match="660 rows came earlier"):
        cut.predict(data)


def test_dask_gives_the_fit_in_memory():
    data, options = panel(), {"formula": FORMULA + " + (1 | site)", "noise": ["kind"]}
    parts = dd.from_pandas(data, npartitions=3)
    spread, local = (AdditiveRegressor(**options).fit(each) for each in (parts, data))
    assert_allclose(spread.predict(parts).compute(), local.predict(data), atol=1e-5)


def test_the_default_goes_on_without_series():
    with pytest.warns(taskwise.DesignWarning, match="'t' never changes within a group"):
        model = fit(panel().assign(t=lambda d: d.id % 2), task="id", time="t")
    assert model.summary().autocorrelation == 0


def test_too_many_levels_across_the_series_are_refused_at_once():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(12_000, 3)), columns=["x", "t", "y"])
    data = data.assign(id=data.index // 4, rater=data.index % 6_000)
    with pytest.raises(ValueError, match=r"'rater' would have 6,000 levels.*limit is 5,000"):
        AdditiveRegressor(formula=FORMULA + " + (1 | rater)").fit(data)


def test_copies_of_a_row_count_once_in_the_default():
    data = panel()
    doubled, once = (fit(d, task="id", time="t") for d in (pd.concat([data, data[:5]]), data))
    assert_allclose(doubled.predict(data), once.predict(data), atol=0.25)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.assign(t=d.t.where(d.index > 1)), {}, "'t' is missing in 2 rows.*drop"),
        (lambda d: d.assign(t=d.t.replace(d.t[0], np.inf)), {}, "'t' is infinite"),
        (lambda d: d.assign(t=d.kind), {}, "'t' must hold numbers or dates"),
        (lambda d: d.assign(t=d.id), FROM_FORMULA, "'t' never changes within a group"),
        (lambda d: pd.concat([d, d[:1]]), PLAIN, "time 't' is repeated.*Drop the copies"),
        (lambda d: d, {"time": "when"}, "time.*'when'"),
        (lambda d: d, {"noise": ["sort"]}, "noise.*'sort'"),
        (lambda d: d, {"noise": "kind"}, r"list of columns, such as"),
        (lambda d: d, {"noise": ["kind"], "family": "gamma"}, "Gaussian family alone"),
        (lambda d: d.assign(kind=["z", *d.kind[1:]]), {"noise": ["kind"]}, "only one row with 'z'"),
        (lambda d: d, {"task": None, "formula": FORMULA}, r"ar1\(\) says all that time would"),
    ],
)
def test_bad_input_is_refused_with_its_column(change, options, message):
    with pytest.raises(ValueError, match=message):
        fit(change(panel()), **{"task": "id", "time": "t"} | options)
