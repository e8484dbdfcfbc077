"""Ordered classes, other links, excess zeros, shares, claims and wild values."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtri
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

import taskwise as tw
from benchmarks.outcomes_data import CASES
from benchmarks.outcomes_simulated import GRADES, KINDS, PLAIN
from taskwise.jobs.holdout import fit_afresh
from taskwise.plots.residuals import find_residuals
from taskwise.tables.data import Data

each_kind = pytest.mark.parametrize("name", KINDS)


@cache
def fitted(name):
    X, y = KINDS[name].simulate(0, 60, 12, bend=0.6)
    return KINDS[name].model(trees=False).fit(X, y), X, y


def expected(model, X):
    """The mean of y; of ordered classes, the mean rank."""
    if not hasattr(model, "predict_proba"):
        return model.predict(X)
    ranks = [GRADES.index(each) + 1 if each in GRADES else each for each in model.classes_]
    return model.predict_proba(X) @ ranks


R_FIGURES = {
    "wine: ordinal": (
        -81.565,
        1.131,
        {"1|2": (-1.62367, 0.6824), "4|5": (6.08877, 0.9725), "temp[warm]": (3.063, 0.5954)},
    ),
    "wine: ordinal, cloglog": (
        -82.729,
        0.7561,
        {"2|3": (1.43953, 0.4381), "contact[yes]": (1.12849, 0.322)},
    ),
    "housing_status: ordinal, probit": (
        -1228.483,
        0.6704,
        {"0|1": (-0.128087, 0.08069), "time": (0.0559949, 0.004137)},
    ),
    "cbpp: binomial, cloglog": (-91.758, 0.5859, {"intercept": (-1.5321, 0.2107)}),
    "contraception: binomial, probit": (-1206.397, 0.2821, {"urban[Y]": (0.449176, 0.07271)}),
    "salamanders: inflated, poisson": (
        -886.764,
        0.3337,
        {"mined[yes]": (-1.27141, 0.2696), "zero:mined[yes]": (1.84493, 0.3141)},
    ),
    "seizures: inflated, negative binomial": (
        -622.398,
        0.4608,
        {"lbase": (1.01664, 0.09768), "zero:intercept": (-3.36168, 0.5419)},
    ),
    "seizures: hurdle, poisson": (
        -662.666,
        0.4538,
        {"lbase": (0.993655, 0.09372), "zero:intercept": (-2.2258, 0.2195)},
    ),
    "salamanders: hurdle, negative binomial": (
        -854.673,
        0.07451,
        {"intercept": (1.45485, 0.1563), "zero:mined[yes]": (2.15051, 0.1921)},
    ),
    "medical_spending: hurdle, gamma": (
        -103057.813,
        0.9827,
        {"coins": (-0.00316733, 0.0004628), "zero:coins": (0.00747168, 0.0004418)},
    ),
    "gasoline_yield: beta": (60.593, 0.5153, {"temp": (0.0108291, 0.0004944)}),
    "cbpp: beta binomial": (-88.042, 0.0001368, {"period[p2]": (-0.968885, 0.4064)}),
    "medical_spending: tweedie": (-103542.721, 1.251, {"xage": (0.0253527, 0.001159)}),
    "sleepstudy: student t": (142.983, 0.1296, {"days": (0.0347351, 0.002398)}),
}


@pytest.mark.parametrize("name", R_FIGURES)
def test_the_plain_model_equals_glmmtmb_and_clmm(data_folder, name):
    """The figures are those of glmmTMB 1.1.5 and ordinal 2022.11."""
    case, (log_likelihood, sd, rows) = CASES[name], R_FIGURES[name]
    summary = case.fit_as_r(case.read(data_folder)).summary()
    estimate, se = np.transpose(list(rows.values()))
    table = summary.coefficients.loc[list(rows)]
    assert_allclose((table.estimate - estimate) / se, 0, atol=0.01)
    assert_allclose(table.se, se, rtol=0.01)
    assert_allclose(np.sqrt(np.diag(summary.covariance)), summary.coefficients.se)
    assert summary.components.sd[0] == pytest.approx(sd, rel=0.02, abs=1e-3)
    assert summary.log_likelihood == pytest.approx(log_likelihood, abs=0.005)


@each_kind
def test_the_plain_model_recovers_the_truth_beside_crossed_groups_and_slopes(name):
    kind = KINDS[name]
    X, y = kind.simulate(1, 100, 20)
    X = X.assign(rater=np.arange(len(X)) % 7)
    model = kind.model(["group", "rater"], smooth=[], varying=["x"]).fit(X, y)
    table = (summary := model.summary()).coefficients
    grid = model.contrasts("arm", average="grid")[["estimate", "se"]]
    assert_allclose(grid.iloc[0], table.loc["arm[b]", ["estimate", "se"]].astype(float))
    assert table.index.tolist() == kind.truth.index.tolist()
    assert ((table.estimate - kind.truth).abs() < 3.3 * table.se).all()
    assert table.se.max() < 0.2
    assert summary.components.sd[0] == pytest.approx(0.6, abs=0.15)
    truth = {"tweedie": [1.5, 20], "student_t": [3, 0.7], "beta": [1 / 8]}.get(name)
    if truth:
        assert ((summary.family.estimate - truth).abs() < 3 * summary.family.se).all()


@each_kind
def test_the_default_finds_the_curve_and_its_means_are_its_predictions(name):
    model, X, _ = fitted(name)
    assert np.corrcoef(model.decompose(X).shared, np.cos(2 * X.x))[0, 1] > 0.6
    means = model.means("arm")
    wanted = [expected(model, X.assign(arm=arm)).mean() for arm in "ab"]
    assert_allclose(means.estimate, wanted, atol=0.5 * means.se.min())
    assert ((means.lower < means.estimate) & (means.estimate < means.upper)).all()
    league = model.task_effects()
    assert np.corrcoef(league.effect, league.raw_mean)[0, 1] > 0.5
    assert league.adjusted_mean.mean() == pytest.approx(league.raw_mean.mean(), rel=0.2)


@each_kind
def test_explanations_residuals_checks_and_files_follow(name, tmp_path):
    model, X, y = fitted(name)
    mean, total = expected(model, X), model.explain(X).sum(axis=1)
    link = {"probit": ndtri, "cloglog": lambda p: np.log(-np.log1p(-p)), "student_t": np.positive}
    link = link.get(name, logit if "beta" in name else np.log)
    if name == "ordinal":
        assert np.all(np.diff(mean[np.argsort(total)]) > -1e-9)
    else:
        assert_allclose(total, link(mean / X.n if "trials" in KINDS[name].options else mean))

    rows = Data.read(X, y, labels=hasattr(model, "classes_"))
    residuals = find_residuals(model.model_, rows, 0)[0].residual
    assert abs(residuals.mean()) < 0.1
    assert 0.85 < residuals.std() < 1.07
    assert not tw.check(model, X, y).problems

    tw.save(model, tmp_path / "m.tw")
    loaded = tw.load(tmp_path / "m.tw")
    assert_allclose(expected(loaded, X), mean)
    assert repr(loaded.summary()) == repr(model.summary())


@pytest.mark.parametrize("name", [name for name in KINDS if name != "probit"])
def test_intervals_cover_new_rows_of_new_groups(name):
    model, (X, y) = fitted(name)[0], KINDS[name].simulate(2, 600, 1, bend=0.6)
    with pytest.warns(tw.UnseenTaskWarning):
        limits = model.predict_interval(X.assign(group=-1), 0.8)
    if name == "ordinal":
        y, limits = (np.vectorize(GRADES.index)(each) for each in (y, limits))
    lower, upper = limits.T
    assert np.mean((lower <= y) & (y <= upper)) > 0.74
    assert np.mean((lower < y) & (y < upper)) < 0.86


@each_kind
def test_influence_flags_a_planted_group(name):
    kind, rng = KINDS[name], np.random.default_rng(0)
    X, y = kind.simulate(3, 16, 40, sd=0.2)
    y[:40] = kind.draw(np.full(40, kind.intercept + 2.2), X[:40], rng)
    model = kind.fit(X, y, **PLAIN)
    influence = tw.task_influence(model, X, y)
    assert influence.outliers("test") == [0]
    assert np.isfinite(influence.table[["ev_without", "harm", "p_value"]]).all(axis=None)
    assert tw.component_tests(model, X, y).p_value["tasks"] < 0.01


@pytest.mark.parametrize("name", ["ordinal", "inflated_negative_binomial", "tweedie", "student_t"])
def test_dask_gives_the_fit_in_memory(name):
    model, X, y = fitted(name)
    rows = dd.from_pandas(X.assign(y=y), npartitions=3)
    lazy = KINDS[name].model(trees=False).fit(rows[list(X)], rows["y"])
    assert_allclose(lazy.summary().coefficients.se, model.summary().coefficients.se, rtol=1e-3)
    for method in ("predict", "predict_interval"):
        found = getattr(lazy, method)(rows[list(X)]).compute().to_numpy()
        assert np.array_equal(found, getattr(lazy, method)(X)) or np.allclose(
            found, getattr(lazy, method)(X)
        )


@pytest.mark.parametrize("name", ["ordinal", "hurdle_negative_binomial", "tweedie", "beta"])
def test_trees_find_what_curves_cannot(name):
    kind, rng = KINDS[name], np.random.default_rng(0)
    X = kind.simulate(4, 40, 75)[0].assign(
        **dict(zip("uvw", rng.normal(size=(3, 3000)), strict=True))
    )
    eta = kind.intercept + np.sign(X.u) * (X.v > 0.3) * 1.2
    y, eta = kind.draw(eta.to_numpy(), X, rng), eta[2000:]
    model = kind.fit(X[:2000], y[:2000], trees=True)
    with pytest.warns(tw.UnseenTaskWarning):
        parts = model.decompose(X[2000:]).drop(columns="task")
    assert np.std(parts.sum(axis=1) - eta) < np.std(parts.drop(columns="trees").sum(axis=1) - eta)


def test_the_error_of_a_mean_allows_for_the_chance_of_a_zero():
    """A hurdle's two parts are independent, so the variances of their logarithms add."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arm": np.repeat(["a", "b"], 400), "x": rng.normal(size=800)})
    y = rng.gamma(4, 1, 800) * (rng.random(800) < np.where(X.arm == "a", 0.3, 0.6))
    model = tw.AdditiveRegressor(formula="~ 1", family="gamma", zeros="hurdle", zero_columns="arm")
    summary, means = model.fit(X, y).summary(), model.means("arm")
    share, n_positive = np.mean(y[:400] > 0), np.sum(y > 0)
    assert summary.coefficients.estimate["zero:intercept"] == pytest.approx(-logit(share), abs=1e-3)
    variance = (1 - share) / (400 * share) + summary.family.estimate["dispersion"] / n_positive
    assert means.se[0] / means.estimate[0] == pytest.approx(np.sqrt(variance), rel=0.01)
    parts = model.explain(X)
    assert parts.arm[400] - parts.arm[0] == pytest.approx(
        np.log(np.mean(y[400:] > 0) / share), 1e-3
    )


def test_wild_values_do_not_move_students_t_and_units_do_not_matter():
    kind = KINDS["student_t"]
    X, y = kind.simulate(5)
    clean = kind.model(**PLAIN).fit(X, y).summary().coefficients
    y[::40] = 1e9
    wild = kind.model(**PLAIN).fit(X, 1e4 * y).summary().coefficients
    assert ((wild.estimate / 1e4 - clean.estimate).abs() < clean.se).all()


def test_students_t_holds_on_three_rows_a_group():
    kind = KINDS["student_t"]
    model = kind.model(**PLAIN).fit(*kind.simulate(6, 1000, 3, sd=1.5))
    summary = model.summary()
    assert summary.components.sd[0] == pytest.approx(1.5, rel=0.07)
    assert_allclose(summary.family.estimate, [3, 0.7], rtol=0.2)


def test_students_t_predicts_each_of_a_pair_from_the_other():
    kind = KINDS["student_t"]
    X, y = kind.simulate(1, 120, 2, sd=2.5)
    loss = kind.model(**PLAIN).fit(X, y).profile_.held_out.loss
    assert loss < np.abs(y - y.mean()).mean()


def test_ordered_classes_keep_scikit_learns_conventions():
    model, X, y = fitted("ordinal")
    assert model.order_.tolist() == GRADES
    assert model.classes_.tolist() == sorted(GRADES)
    chances = model.predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1)
    assert (model.predict(X) == model.classes_[chances.argmax(axis=1)]).all()
    assert log_loss(y, chances) < np.log(4) - 0.05
    assert model.score(X, y) == np.mean(model.predict(X) == y)
    plain = KINDS["ordinal"].model(**PLAIN)
    folds = [(np.arange(0, len(y), 2), np.arange(1, len(y), 2))]
    chances = pd.DataFrame(plain.fit(X[::2], y[::2]).predict_proba(X[1::2]), columns=plain.classes_)
    own = np.mean([np.log(chances[label][at]) for at, label in enumerate(y[1::2])])
    assert cross_val_score(plain, X, y, cv=folds, scoring="neg_log_loss")[0] == pytest.approx(own)


def test_an_ordered_categorical_needs_no_order_and_two_classes_are_binary():
    _, X, y = fitted("ordinal")
    data = X.assign(y=pd.Categorical(y, GRADES, ordered=True), high=np.isin(y, GRADES[2:]))
    given = KINDS["ordinal"].model(**PLAIN).fit(X, y).summary().coefficients
    written = tw.AdditiveClassifier(formula="y ~ arm + x + (1 | group)").fit(data)
    pd.testing.assert_frame_equal(written.summary().coefficients, given, atol=1e-4)
    for link in ("logit", "cloglog"):
        binary, ordered = (
            tw.AdditiveClassifier("group", link=link, order=order, **PLAIN).fit(X, data.high)
            for order in (None, [False, True])
        )
        assert_allclose(ordered.predict_proba(X), binary.predict_proba(X), atol=1e-4)
    models = [tw.AdditiveClassifier(formula=f"y ~ {x}(1 | group)") for x in ("", "x + ")]
    assert tw.compare(models, data).parameters.tolist() == [4, 5]


def test_refits_keep_the_order_of_a_categorical():
    kind = KINDS["ordinal"]
    X, y = kind.simulate(3, 12, 30, sd=0.2)
    y[:30] = "best"
    y = pd.Series(pd.Categorical(y, GRADES, ordered=True), name="grade")
    model = tw.AdditiveClassifier("group", **PLAIN).fit(X, y)
    pruning = tw.prune_tasks(model, X, y, method="test")
    assert pruning.dropped == [0]
    assert pruning.model.order_.tolist() == GRADES
    assert fit_afresh(model, Data.read(X, y, labels=True)).order_.tolist() == GRADES


def test_an_empty_class_gives_a_finite_answer_and_a_note():
    _, X, y = fitted("ordinal")
    order = ["none", *GRADES[:2], "middling", *GRADES[2:]]
    model = tw.AdditiveClassifier("group", order=order, **PLAIN).fit(X, y)
    assert "No row has the class 'none', 'middling'" in model.summary().notes[0]
    assert np.isfinite(model.summary().coefficients[["estimate", "se"]]).all(axis=None)
    chances = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    assert_allclose(chances[GRADES].sum(axis=1), 1)


@pytest.mark.parametrize("options", [PLAIN, {}])
@pytest.mark.parametrize(
    ("outcome", "draw", "note"),
    [
        (
            {"family": "poisson", "zeros": "inflated"},
            lambda r, e: r.binomial(9, expit(e - 2)),
            "no inflation",
        ),
        (
            {"family": "poisson", "zeros": "hurdle"},
            lambda r, e: 1 + r.poisson(np.exp(e)),
            "no hurdle",
        ),
        ({"family": "tweedie"}, lambda r, e: r.gamma(3, np.exp(e)), "family='gamma'"),
        ({"family": "student_t"}, lambda r, e: r.uniform(e - 1, e + 1), "family='gaussian'"),
        (
            {"family": "beta_binomial", "trials": "n"},
            lambda r, e: np.round(9 * expit(e)),
            "are binomial",
        ),
    ],
)
def test_a_parameter_at_its_limit_gives_a_finite_answer_and_a_note(options, outcome, draw, note):
    X = fitted("beta")[1].assign(n=9)
    y = draw(np.random.default_rng(0), 0.3 * X.x.to_numpy() + np.sin(X.group.to_numpy()) / 2)
    model = tw.AdditiveRegressor("group", **outcome, **options).fit(X, y)
    assert any(note in each for each in model.summary().notes)
    assert np.isfinite(model.summary().coefficients.loc["x", ["estimate", "se"]].tolist()).all()
    assert np.isfinite(model.predict_interval(X[:20])).all()


def test_a_level_with_only_zeros_is_named():
    kind = KINDS["hurdle_poisson"]
    X, y = kind.simulate(7)
    X["kind"] = np.where(np.arange(len(y)) % 9, "usual", "void")
    model = kind.model(zero_columns=["kind"], **PLAIN).fit(X, y * (X.kind == "usual"))
    assert any("not determined along 'kind[void]'" in note for note in model.summary().notes)
    assert model.predict(X)[X.kind == "void"].max() < 0.01


@pytest.mark.parametrize(
    ("options", "value", "message"),
    [
        ({"family": "beta"}, 1.0, r"'share' must hold shares strictly.*1 row.*beta_binomial"),
        ({"family": "beta"}, 35.0, "divide them by 100"),
        ({"family": "tweedie"}, -2.0, r"'share' must hold amounts of 0 or more, but has -2"),
        ({"family": "gamma"}, 0.0, "add zeros='hurdle', or use family='tweedie'"),
        ({"family": "gamma", "zeros": "hurdle"}, -1.0, "amounts of 0 or more"),
        ({"family": "gamma", "zeros": "inflated"}, 0.5, "use zeros='hurdle'"),
        ({"family": "poisson", "zeros": "inflated"}, 0.5, "whole numbers"),
        ({"zeros": "hurdle"}, 0.5, "does not apply to family='gaussian'"),
        ({"family": "poisson", "link": "probit"}, 0.5, "link='probit' does not apply"),
        ({"family": "beta", "link": "cauchit"}, 0.5, "link must be one of"),
        ({"family": "beta_binomial"}, 0.5, "needs `trials`"),
        ({"family": "gamma", "zero_columns": ["x"]}, 0.5, "needs zeros="),
        ({"family": "gamma", "zeros": "hurdle", "zero_columns": ["z"]}, 0.5, "zero_columns.*'z'"),
        ({"family": "gamma", "zeros": "hurdle", "zero_columns": ["group"]}, 0.5, "the grouping"),
    ],
)
def test_bad_amounts_and_options_are_refused(options, value, message):
    _, X, y = fitted("beta")
    with pytest.raises(ValueError, match=message):
        tw.AdditiveRegressor("group", **options).fit(X, pd.Series([value, *y[1:]], name="share"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "list them from lowest to highest in `order`"),
        ({"order": GRADES[:3]}, "'grade' has 'best', which order lacks"),
        ({"order": [*GRADES, "poor"]}, "each label once"),
        ({"order": set(GRADES)}, "from lowest to highest"),
        ({"order": "poor,fair"}, "from lowest to highest"),
        ({"order": GRADES, "pos_label": "best"}, "no positive one"),
        ({"order": GRADES, "formula": "~ 0 + arm"}, "place of the intercept"),
    ],
)
def test_bad_orders_are_refused(options, message):
    _, X, y = fitted("ordinal")
    with pytest.raises(ValueError, match=message):
        tw.AdditiveClassifier(**options).fit(X, pd.Series(y, name="grade"))


@pytest.mark.parametrize("name", ["ordinal", "inflated_poisson", "beta", "tweedie", "student_t"])
def test_a_process_in_time_joins_any_family(name):
    kind, rng = KINDS[name], np.random.default_rng(0)
    X = kind.simulate(8, 60, 25)[0].assign(t=np.tile(np.arange(25), 60))
    process = lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], rng.normal(size=(60, 50)))[:, 25:]
    y = kind.draw(kind.intercept - 0.4 * X.x.to_numpy() + 0.8 * process.ravel(), X, rng)
    summary = kind.fit(X, y, time="t", linear=["x"], **PLAIN).summary()
    assert summary.autocorrelation == pytest.approx(0.8, abs=0.15)
    assert abs(summary.coefficients.estimate["x"] + 0.4) < 3 * summary.coefficients.se["x"]


@pytest.mark.parametrize("is_gaussian", [True, False])
def test_the_mean_of_new_groups_holds_where_their_effects_are_not_gaussian(is_gaussian, tmp_path):
    """Effects with a long lower tail have a mean far below that of a lognormal."""
    kind, rng = KINDS["tweedie"], np.random.default_rng(0)
    X = kind.simulate(9, 800, 4)[0]
    effects = rng.normal(0, 0.8, 800) if is_gaussian else 1 - rng.exponential(1.3, 800)
    eta = 7 - 0.4 * X.x.to_numpy() + effects[X.group]
    model = kind.fit(X, kind.draw(eta, X, rng), trees=False, varying=[])
    tw.save(model, tmp_path / "m.tw")
    with pytest.warns(tw.UnseenTaskWarning):
        mean = tw.load(tmp_path / "m.tw").predict(X.assign(group=-1))
    assert (model.model_.new_levels is None) == is_gaussian
    assert mean.sum() == pytest.approx(X.n @ np.exp(eta), rel=0.06)


@pytest.mark.parametrize("family", ["negative_binomial", "beta"])
def test_a_curve_is_kept_although_a_dispersion_could_stand_in_for_it(family):
    rng, X = np.random.default_rng(1), KINDS["beta"].simulate(0, 40, 15)[0]
    eta = 0.7 * np.cos(2 * X.x.to_numpy())
    y = rng.poisson(rng.gamma(5, 4 * np.exp(eta)))
    y = KINDS["beta"].draw(eta, X, rng) if family == "beta" else y
    model = tw.AdditiveRegressor("group", family=family, trees=False).fit(X, y)
    assert np.std(model.decompose(X).sum(axis=1) - eta) < 0.3 * np.std(eta)


@pytest.mark.parametrize("name", ["hurdle_poisson", "hurdle_negative_binomial"])
def test_influence_takes_hurdle_counts_in_groups_of_unequal_size(name):
    X, y = KINDS[name].simulate(0, 12, 20)
    kept = np.random.default_rng(0).random(len(y)) < 0.8
    X, y = X[kept], y[kept]
    influence = tw.task_influence(KINDS[name].fit(X, y, **PLAIN), X, y)
    assert influence.table.p_value.between(0, 1).all()


def test_influence_knows_the_rows_of_students_t_whose_effects_have_two_modes():
    kind, rng = KINDS["student_t"], np.random.default_rng(0)
    X, _ = kind.simulate(0, 12, 6)
    level, spread = rng.normal(0, 5, 12)[X["group"]], rng.lognormal(0, 1.5, 12)[X["group"]]
    y = level + 0.3 * spread * rng.normal(size=len(X))
    model = kind.fit(X, y, **PLAIN, integration="laplace")
    assert len(tw.task_influence(model, X, y).table) == 12
    with pytest.raises(ValueError, match="not the rows"):
        tw.task_influence(model, X, rng.permutation(y))


@pytest.mark.parametrize("zeros", ["inflated", "hurdle"])
def test_adjusted_means_give_each_row_its_own_chance_of_a_zero(zeros):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"group": np.repeat(np.arange(8), 150), "x": rng.integers(0, 2, 1200)})
    y = rng.poisson(np.exp(1 + X["x"] + rng.normal(0, 0.3, 8)[X["group"]]))
    y = y * (rng.random(1200) > np.where(X["x"], 0.85, 0.05))
    options = {"family": "poisson", "zeros": zeros, "zero_columns": ["x"]}
    model = tw.AdditiveRegressor("group", **options, **PLAIN).fit(X, y)
    each = [model.predict(X.assign(group=level)).mean() for level in range(8)]
    assert_allclose(model.task_effects().adjusted_mean, each, rtol=0.01)


@pytest.mark.parametrize("options", [PLAIN, {}])
def test_a_column_that_separates_ordered_classes_is_named(options):
    X, _ = KINDS["ordinal"].simulate(0, 20, 8)
    # Each arm has the middle class and one end.
    y = (X["arm"] == "b") + np.random.default_rng(0).integers(0, 2, len(X))
    with pytest.warns(tw.DataWarning, match="Separation: .* of 'arm'"):
        model = tw.AdditiveClassifier("group", order=[0, 1, 2], **options).fit(X, y)
    assert 3 < model.summary().coefficients.estimate["arm[b]"] < 15


@pytest.mark.parametrize(
    ("family", "mean", "note"),
    [("student_t", 0.2, "scale of Student's t is estimated at zero"), ("tweedie", 3, "for counts")],
)
def test_counts_in_a_family_for_amounts_get_a_note(family, mean, note):
    X, _ = KINDS["tweedie"].simulate(0, 20, 8)
    y = np.random.default_rng(0).poisson(mean, len(X))
    model = KINDS["student_t"].fit(X.drop(columns="n"), y, family=family, **PLAIN)
    assert note in " ".join(model.summary().notes)


def test_students_t_takes_a_row_with_a_mistyped_column_as_wild():
    kind = KINDS["student_t"]
    X, y = kind.simulate(0, 40, 8)
    X.loc[0, "x"] = 100.0
    assert kind.fit(X, y, **PLAIN).summary().coefficients.estimate["x"] == pytest.approx(
        -0.4, abs=0.1
    )


def test_a_group_of_zeros_behind_a_hurdle_counts_as_new():
    X, y = KINDS["hurdle_gamma"].simulate(0, 12, 10)
    model = KINDS["hurdle_gamma"].fit(X, y * (X["group"] > 0), **PLAIN)
    assert model.task_effects().effect[0] == 0
    assert "count as new levels" in " ".join(model.summary().notes)
