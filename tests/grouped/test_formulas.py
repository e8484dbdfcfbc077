import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

import taskwise
from benchmarks.effects import agrees, differences
from benchmarks.published import ANALYSES, Analysis, ask_r
from taskwise import AdditiveClassifier, AdditiveRegressor
from taskwise.warnings import DataWarning, DesignWarning

PLAIN = {"smooth": [], "varying": []}
UNEVEN = "subset(lmerTest::ham, seq_along(Age) %% 7 > 1 & !(Product == 2 & Information == 1))"
CHECKED = [ANALYSES[at] for at in (5, 6, 7, 10, 24, 25, 28, 30, 32, 35, 37, 38, 39)] + [
    Analysis("", UNEVEN, "Informed.liking ~ Product * Information + (1 | Consumer)", "Product"),
    Analysis("", "nlme::Dialyzer", "rate ~ poly(pressure, 3, raw = TRUE) * QB + (1 | Subject)"),
    Analysis("", "nlme::Machines", "score ~ 0 + Machine + (0 + Machine | Worker)", "Machine"),
    Analysis("", "lme4::sleepstudy", "Reaction ~ 0 + Days + (0 + Days | Subject)", reml=False),
    Analysis(
        "", "lme4::sleepstudy", "Reaction ~ Days + (1 | Subject) + (0 + Days + I(Days^2) | Subject)"
    ),
    Analysis("", "glmmTMB::Salamanders", "count ~ 0 + mined + (1 | site)", family="poisson"),
]


@pytest.fixture(scope="module")
def answers(run_r):
    return ask_r(CHECKED)


@pytest.mark.parametrize("at", range(len(CHECKED)), ids=[each.formula for each in CHECKED])
def test_a_formula_gives_what_r_does(answers, at):
    worst = differences(CHECKED[at], answers[at])
    assert agrees(worst), worst


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    g = rng.integers(15, size=240)
    frame = pd.DataFrame({"g": g, "x": rng.gamma(3, size=240), "z": rng.normal(size=240)})
    frame["a"], frame["b"] = rng.choice(list("pqr"), 240), rng.choice(["no", "yes"], 240)
    eta = (
        0.3 * frame.x
        + (frame.a == "q")
        + rng.normal(size=15)[g]
        + rng.normal(0, 0.5, 15)[g] * frame.z
    )
    return frame.assign(
        y=np.exp(rng.normal(eta) / 3), k=rng.binomial(6, stats.norm.cdf(eta - 1)), n=6
    )


def test_a_formula_is_the_same_model_by_options(data):
    written = AdditiveRegressor(formula="y ~ x * a + z + (z | g)").fit(data)
    X = data[["g", "x", "z", "a"]]
    options = AdditiveRegressor("g", smooth=[], varying=["z"], interactions=[("x", "a")]).fit(
        X, data.y
    )
    assert_allclose(written.predict(X), options.predict(X), rtol=1e-5)
    for table in ("coefficients", "terms"):
        ours, theirs = (getattr(model.summary(), table) for model in (written, options))
        pd.testing.assert_frame_equal(ours.sort_index(), theirs.sort_index(), rtol=1e-3)
    assert written.feature_names_in_.tolist() == X.columns.tolist()


def test_without_groups_it_is_least_squares(data):
    model = AdditiveRegressor(formula="y ~ log(x) + z").fit(data)
    design = np.column_stack([np.ones(240), np.log(data.x), data.z])
    beta, (squares,), *_ = np.linalg.lstsq(design, data.y)
    summary = model.summary()
    assert_allclose(summary.coefficients["estimate"], beta, rtol=1e-7)
    assert_allclose(summary.coefficients["df"], 237)
    assert_allclose(summary.covariance, squares / 237 * np.linalg.inv(design.T @ design), rtol=1e-5)
    assert_allclose(model.predict(data), design @ beta, rtol=1e-7)
    assert summary.components["grouping"].tolist() == ["residual"]
    with pytest.raises(ValueError, match="no groups"):
        model.task_effects()


def test_the_default_needs_no_task():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"x": rng.uniform(-3, 3, 300), "z": rng.normal(size=300)})
    y = rng.normal(np.sin(2 * X.x), 0.3)
    assert r2_score(np.sin(2 * X.x), AdditiveRegressor().fit(X, y).predict(X)) > 0.97
    assert AdditiveClassifier().fit(X, y > 0).score(X, np.sin(2 * X.x) > 0) > 0.9


def test_the_left_side_is_what_is_predicted_and_scored(data):
    model = AdditiveRegressor(formula="log(y) ~ x + (1 | g)")
    plain = AdditiveRegressor("g", **PLAIN)
    X = data[["g", "x"]]
    expected = cross_val_score(plain, X, np.log(data.y), cv=2)
    assert_allclose(cross_val_score(model, X, data.y, cv=2), expected, rtol=1e-6)
    assert_allclose(cross_val_score(model, data, cv=2), expected, rtol=1e-6)
    ours = taskwise.task_influence(model.fit(data), data, data.y).table
    theirs = taskwise.task_influence(plain.fit(X, np.log(data.y)), X, np.log(data.y)).table
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4)


def test_a_gaussian_offset_is_in_every_prediction(data):
    model = AdditiveRegressor(formula="y ~ z + offset(x / 2) + (1 | g)").fit(data)
    rest = AdditiveRegressor(formula="I(y - x / 2) ~ z + (1 | g)").fit(data)
    offset = data.x.to_numpy() / 2
    assert_allclose(model.predict(data), rest.predict(data) + offset)
    assert_allclose(model.predict_interval(data), rest.predict_interval(data) + offset[:, None])
    assert_allclose(model.decompose(data).sum(axis=1), model.predict(data))


def test_missing_values(data):
    gaps = data.assign(x=data.x[10:], g=data.g[:-5], y=data.y.mask(data.index == 50), k=np.nan)
    model = AdditiveRegressor(formula="y ~ x + (1 | g)").fit(gaps)
    whole = gaps[["g", "x", "y"]].dropna()
    expected = AdditiveRegressor(formula="y ~ x + (1 | g)").fit(whole).summary().coefficients
    pd.testing.assert_frame_equal(model.summary().coefficients, expected)
    assert "16 rows with a missing value had to be left out." in model.summary().notes
    options = AdditiveRegressor("g", missing="drop", **PLAIN).fit(gaps[["g", "x"]], gaps.y)
    pd.testing.assert_frame_equal(options.summary().coefficients, expected)
    imputed = AdditiveRegressor(formula="y ~ x + (1 | g)", missing="impute").fit(
        data.assign(x=gaps.x)
    )
    assert imputed.summary().coefficients.index.tolist() == ["intercept", "x", "x[missing]"]


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("log(y) ~ poly(x, 2) * a + s(z, by = b) + (z || g)", "gaussian"),
        ("cbind(k, n - k) ~ scale(x) + I(a == 'q') + (0 + b | g)", "binomial"),
        ("k ~ 0 + a + x + offset(log(n + z^2 / 9))", "poisson"),
    ],
)
def test_a_saved_model_and_one_from_partitions_say_the_same(data, formula, family, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    model = AdditiveRegressor(formula=formula, family=family)
    parted = AdditiveRegressor(**model.get_params()).fit(dd.from_pandas(data, npartitions=3))
    taskwise.save(model.fit(data), tmp_path / "model")
    X = data.drop(columns=["y", "k"])
    for other, rtol in ((taskwise.load(tmp_path / "model"), 1e-12), (parted, 1e-3)):
        assert_allclose(other.predict(X), model.predict(X), rtol=rtol, atol=rtol)
        pd.testing.assert_frame_equal(other.contrasts("a"), model.contrasts("a"), rtol=10 * rtol)
        pd.testing.assert_frame_equal(
            other.summary().covariance, model.summary().covariance, rtol=10 * rtol
        )


def test_uncorrelated_and_levelless_effects_are_ranked_and_left_out(data):
    for effects, terms in {"z || g": ["intercept", "z"], "0 + b | g": ["b[no]", "b[yes]"]}.items():
        model = AdditiveRegressor(formula=f"y ~ s(x) + z + b + ({effects})").fit(data)
        assert model.summary().components["term"].tolist() == [*terms, "residual"]
        row = pd.DataFrame({"g": model.tasks_, "x": 1.0, "z": 0.0, "b": "no"})
        found = model.task_effects(term=terms[0])["effect"]
        assert_allclose(found, model.decompose(row)["task"], atol=1e-10)
        assert np.isfinite(taskwise.task_influence(model, data, data.y).table["harm"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "y ~ x", "task": "g"}, "says all that task would"),
        ({"formula": "y ~ x", "smooth": []}, "says all that smooth would"),
        ({"formula": "x + (1 | g)"}, "requires y"),
        ({"formula": "cbind(k, n - k) ~ x"}, "family='binomial'"),
        ({"formula": "y ~ (x | g) + (0 + a | g)"}, "two separate sets"),
        ({"formula": "y ~ x", "missing": "omit"}, "missing must be one of"),
    ],
)
def test_options_that_do_not_fit_a_formula(data, options, message):
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(**options).fit(data)


def test_compare_is_anova_of_fits_by_maximum_likelihood(data, run_r, tmp_path):
    gaps = data.assign(z=data.z[9:])
    gaps.dropna().to_csv(tmp_path / "d.csv")
    texts = ["y ~ x + (1 | g)", "y ~ x + a + (1 | g)", "y ~ x + a + z + (z | g)"]
    fits = ", ".join(f"lme4::lmer({text}, d)" for text in texts)
    code = f"d <- read.csv('{tmp_path}/d.csv'); a <- suppressMessages(anova({fits}))"
    theirs = np.array(
        run_r(f"{code}; cat(unlist(a[c(1, 4, 2, 3, 6, 8)]))").replace("NA", "nan").split(), float
    )
    models = [AdditiveRegressor(formula=text) for text in texts]
    with pytest.warns(DataWarning, match="without 9 rows"):
        ours = taskwise.compare(models, gaps)
    assert_allclose(ours, theirs.reshape(6, 3).T, rtol=1e-3)
    assert models[0].reml
    backwards = taskwise.compare(models[::-1], gaps.dropna())
    assert_allclose(backwards["p_value"][1:], ours["p_value"][:0:-1], rtol=1e-6)


def test_compare_takes_defaults_and_logarithms_but_not_other_targets(data):
    X, logged = data[["g", "x", "a"]], AdditiveRegressor(formula="log(y) ~ x + a + (1 | g)")
    models = {"plain": AdditiveRegressor("g", **PLAIN), "default": AdditiveRegressor("g")}
    models["log"] = AdditiveRegressor("g", log_target=True, **PLAIN)
    table = taskwise.compare(models, X, data.y)["log_likelihood"]
    assert table["plain"] - 0.1 < table["default"] < table["log"]
    of_logs = taskwise.compare([logged], data)["log_likelihood"].item()
    assert table["log"] == pytest.approx(of_logs - np.log(data.y).sum())
    with pytest.raises(ValueError, match="different targets"):
        taskwise.compare([models["plain"], logged], X, data.y)


@pytest.mark.parametrize("empty", [[], ["ru"], ["pu", "qv"]])
def test_type_three_tests_do_not_depend_on_the_levels_names(data, empty):
    rows = data.assign(c=np.array(list("uvw"))[data.g % 3])
    rows = rows[~(rows.a + rows.c).isin(empty)]
    model = AdditiveRegressor(formula="y ~ a * c * b + x * a + (1 | g)")
    expected = model.fit(rows).summary().terms
    for names in ({"p": "z"}, {"w": "0", "no": "zero", "r": "a"}):
        pd.testing.assert_frame_equal(
            model.fit(rows.replace(names)).summary().terms, expected, rtol=1e-5
        )


@pytest.mark.parametrize("options", [PLAIN, {}])
def test_a_column_that_repeats_the_grouping_is_named(data, options):
    X = data[["g", "x"]].assign(name="shop " + data.g.astype(str))
    with pytest.warns(DesignWarning, match="'name' is constant within each level of 'g'"):
        summary = AdditiveRegressor("g", **options).fit(X, data.y).summary()
    assert np.isnan(summary.components["sd"][0])
    assert not any("chance" in note for note in summary.notes)


def test_a_slope_that_no_group_has_is_not_reported(data):
    rows = data.assign(kind=np.where(data.g < 7, "a", "b"))
    with pytest.warns(DesignWarning, match="'kind' never varies within a level of 'g'"):
        summary = AdditiveRegressor(formula="y ~ kind + (kind | g)").fit(rows).summary()
    assert summary.components["sd"].isna().tolist() == [False, True, False]
    assert summary.correlations["correlation"].isna().all()


def test_part_of_a_grouping_is_a_feature_once_it_is_named(data):
    X, task = data[["g", "a", "x"]], ["g", ("g", "a")]
    notes = AdditiveRegressor(task, **PLAIN).fit(X, data.y).summary().notes
    assert "'a' only tells the groups of 'g:a' apart" in notes[0]
    expected = AdditiveRegressor(formula="y ~ a + x + (1 | g/a)").fit(data).summary()
    for naming in ({"categorical": ["a"]}, {"linear": ["a", "x"]}):
        summary = AdditiveRegressor(task, **PLAIN, **naming).fit(X, data.y).summary()
        pd.testing.assert_frame_equal(summary.coefficients, expected.coefficients)
        assert summary.notes == expected.notes


def test_effects_that_stand_in_for_the_noise_are_fitted_as_written_with_a_warning(data):
    rows = data.drop_duplicates(["g", "a"])
    with pytest.warns(DesignWarning, match="'a' has about one row .* only the sums"):
        AdditiveRegressor(formula="y ~ a + (0 + a | g)").fit(rows)


def test_a_copy_of_a_column_leaves_the_other_tests_as_they_were(data):
    alone = AdditiveRegressor(formula="y ~ x + a").fit(data).summary().terms
    both = AdditiveRegressor(formula="y ~ x + I(2 * x + 1) + a").fit(data).summary().terms
    pd.testing.assert_frame_equal(both.dropna(), alone)


def test_an_intercept_alone_predicts_the_mean(data):
    assert_allclose(AdditiveRegressor(formula="y ~ 1").fit(data).predict(data), data.y.mean())


def test_raw_powers_of_large_numbers_have_the_test_of_orthogonal_ones(data):
    raw, orthogonal = (
        AdditiveRegressor(formula=f"y ~ poly(x * 1e4, 4, raw = {flag}) + (1 | g)").fit(data)
        for flag in ("TRUE", "FALSE")
    )
    assert_allclose(*(each.summary().terms["statistic"] for each in (raw, orthogonal)), rtol=1e-4)
