"""Other families and several groupings, through the estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import taskwise as tw
from taskwise import AdditiveClassifier, AdditiveRegressor

PLAIN = {"smooth": [], "varying": []}


def make(n=600, seed=0):
    """Classes within schools, crossed with raters. Schools differ in their slope of a, too."""
    rng, truth = np.random.default_rng([1, seed]), np.random.default_rng(0)
    school, room, rater = rng.integers([[15], [3], [8]], size=(3, n))
    X = pd.DataFrame({"school": school, "room": room, "rater": rater, "a": rng.normal(size=n)})
    X = X.assign(b=rng.uniform(-2, 2, n), size=rng.integers(1, 6, n))
    level, slope = truth.normal(0, 0.6, (2, 15))
    eta = level[school] + slope[school] * X.a + np.cos(2 * X.b)
    eta += truth.normal(0, 0.4, (15, 3))[school, room] + truth.normal(0, 0.4, 8)[rater]
    return X, eta.to_numpy(), rng


def outcome(family, X, eta, rng):
    mean = X["size"].to_numpy() * (expit(eta) if family == "binomial" else np.exp(eta))
    return {
        "gaussian": lambda: rng.normal(eta, 0.5),
        "binomial": lambda: rng.binomial(X["size"], expit(eta)),
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.negative_binomial(4, 4 / (4 + mean)),
        "gamma": lambda: rng.gamma(4, mean / 4),
    }[family]()


def regressor(family, **options):
    size = {"gaussian": {}, "binomial": {"trials": "size"}}.get(family, {"exposure": "size"})
    task = options.pop("task", ["school", ("school", "room"), "rater"])
    return AdditiveRegressor(task, family=family, **size, **options)


@pytest.mark.filterwarnings("ignore::taskwise.TaskwiseWarning")
@parametrize_with_checks(
    [AdditiveClassifier(0, smooth=[])],
    expected_failed_checks=lambda _: {"check_estimators_pickle": "it puts NaN in the task column"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "family", ["gaussian", "binomial", "poisson", "negative_binomial", "gamma"]
)
def test_the_default_finds_the_curve_and_the_slope_and_its_intervals_cover(family, tmp_path):
    X, eta, rng = make()
    model = regressor(family).fit(X, outcome(family, X, eta, rng))
    components = model.summary().components.set_index(["grouping", "term"])
    assert components.sd["school", "a"] == pytest.approx(0.6, abs=0.25)
    assert components.share.sum() == pytest.approx(1)

    new, truth, rng = make(800, seed=1)
    parts, y = model.decompose(new), outcome(family, new, truth, rng)
    assert parts.columns.tolist() == ["linear", "shared", "task", "school:room", "rater", "trees"]
    assert np.std(parts.sum(axis=1) - truth) < 0.5 < 0.6 < np.std(parts["shared"])
    limits = model.predict_interval(new)
    is_count = family not in ("gaussian", "gamma")
    assert 0.87 < np.mean((limits[:, 0] <= y) & (y <= limits[:, 1])) < (0.995 if is_count else 0.93)
    assert np.all(limits == limits.round()) == is_count
    assert model.predict(new).mean() == pytest.approx(y.mean(), rel=0.1, abs=0.05)

    with tw.warnings.expecting(tw.DataWarning):
        tw.save(model, tmp_path / "model", rows=False)
    loaded = tw.load(tmp_path / "model")
    assert_array_equal(loaded.predict_interval(new), limits)
    assert repr(loaded.summary()) == repr(model.summary())


def test_each_groupings_level_may_be_new_by_itself_and_gets_the_populations_mean():
    X, eta, rng = make()
    model = regressor("negative_binomial", **PLAIN).fit(X, outcome("poisson", X, eta, rng))
    new = X[:1].assign(school=99, rater=99)
    with pytest.warns(tw.UnseenTaskWarning):
        mean, parts, half = (
            model.predict(new),
            model.decompose(new),
            model.decompose(X[:1].assign(room=9)),
        )
    variance = model.summary().components.variance[:-1].sum()
    assert_allclose(mean, new["size"] * np.exp(parts["linear"] + variance / 2))
    assert_allclose(half, model.decompose(X[:1]).assign(**{"school:room": 0.0}))
    assert model.task_effects(grouping=("school", "room")).index[:2].tolist() == ["0:0", "0:1"]


def test_trials_weights_and_repeated_rows_agree():
    X, eta, rng = make(200)
    successes, options = outcome("binomial", X, eta, rng), {"linear": ["a", "b"], **PLAIN}
    counted = regressor("binomial", task="school", **options).fit(X, successes)
    both, labels = pd.concat([X, X]), np.repeat(["yes", "no"], len(X))
    weights = np.r_[successes, X["size"] - successes]
    weighted = AdditiveClassifier("school", **options).fit(both, labels, weights)
    copies = np.repeat(np.arange(len(both)), weights)
    flipped = clone(weighted).set_params(pos_label="no").fit(both.iloc[copies], labels[copies])
    expected = counted.summary().coefficients
    for model, sign in ((weighted, 1), (flipped, -1)):
        assert model.classes_.tolist() == ["no", "yes"]
        assert_allclose(sign * model.summary().coefficients.estimate, expected.estimate, atol=1e-3)
        assert_allclose(model.summary().coefficients.se, expected.se, rtol=2e-3)
        assert_allclose(model.predict_proba(X)[:, 1], counted.predict(X) / X["size"], atol=1e-3)
    assert_allclose(
        flipped.predict_interval(X), 1 - weighted.predict_interval(X)[:, ::-1], atol=1e-3
    )


def test_a_dict_gives_each_grouping_its_slopes():
    X, eta, rng = make()
    varying = {"rater": ["b"], "school:room": ["a"]}
    model = regressor("gaussian", smooth=[], varying=varying).fit(X, rng.normal(eta))
    slopes = model.summary().correlations
    assert slopes[["grouping", "other"]].to_numpy().tolist() == [
        ["school:room", "a"],
        ["rater", "b"],
    ]


def test_overdispersion_is_named_with_its_remedy():
    X, eta, rng = make()
    with pytest.warns(tw.DataWarning, match=r"Overdispersion.*family='negative_binomial'"):
        regressor("poisson", **PLAIN).fit(X, outcome("negative_binomial", X, eta + 1, rng))


def test_the_defaults_errors_are_the_plain_models_on_clusters_of_five_binary_rows():
    ratios, group = [], np.repeat(range(100), 5)
    for rng in map(np.random.default_rng, range(8)):
        X = pd.DataFrame({"g": group, "a": rng.normal(size=100)[group], "b": rng.normal(size=500)})
        y = rng.random(500) < expit((X.a - X.b - 1) / 2 + rng.normal(size=100)[group])
        tables = [
            AdditiveClassifier("g", **o).fit(X, y).summary().coefficients for o in ({}, PLAIN)
        ]
        ratios.append((tables[0].upper - tables[0].lower) / (tables[1].upper - tables[1].lower))
    assert_allclose(np.median(ratios, axis=0), 1, atol=0.03)


def test_the_curves_do_not_follow_overdispersion():
    errors = []
    for rng in map(np.random.default_rng, range(4)):
        X = pd.DataFrame(rng.normal(size=(500, 3)), columns=list("abc"))
        X["g"] = rng.integers(15, size=500)
        mean = np.exp(2.5 + 0.4 * X.a + rng.normal(0, 0.5, 15)[X.g])
        y = rng.poisson(mean * rng.gamma(1, size=500))
        with pytest.warns(tw.DataWarning, match="Overdispersion"):
            fits = [AdditiveRegressor("g", family="poisson", **o).fit(X, y) for o in ({}, PLAIN)]
        errors.append([np.mean(np.log(fit.predict(X) / mean) ** 2) for fit in fits])
    default, plain = np.mean(errors, axis=0)
    assert default < 1.4 * plain  # curves tuned at the full weights give 15 times the error


def test_counts_get_no_slope_that_would_stand_in_for_their_scatter():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"g": np.repeat(range(30), 4), "visit": list("abcd") * 30})
    y = rng.poisson(8 * rng.gamma(3, 1 / 3, 120))
    with pytest.warns(tw.DataWarning, match="Overdispersion"):
        components = AdditiveRegressor("g", family="poisson").fit(X, y).summary().components
    assert not components.term.str.startswith("visit").any()


@pytest.mark.parametrize("options", [PLAIN, {}])
@pytest.mark.parametrize("kind", ["level", "number", "sum", "zero counts"])
def test_separation_gives_finite_answers_and_names_the_column(kind, options):
    X, eta, rng = make(300)
    X, y = (
        X[["school", "a", "b"]].assign(c=rng.choice(list("uvw"), 300)),
        rng.random(300) < expit(eta),
    )
    model, named = AdditiveClassifier("school", **options), "'c'"
    if kind == "number":
        y, named = X.a > 0.3, "'a'"
    elif kind == "sum":
        y, named = X.a + X.b > 0, "'a', 'b'"
    elif kind == "zero counts":
        y, model = (
            rng.poisson(2, 300) * (X.c != "v"),
            AdditiveRegressor("school", family="poisson", **options),
        )
    else:
        y &= X.c != "u"
    with pytest.warns(tw.DataWarning, match=f"Separation.*values of {named}"):
        model.fit(X, y)
    summary = model.summary()
    assert (summary.coefficients[["estimate", "se"]].abs() < 30).all(axis=None)
    assert np.isfinite(model.predict_interval(X)).all()
    assert "Separation" in repr(summary)


def test_a_group_of_zeros_is_finite_and_noted():
    X, eta, rng = make()
    y = outcome("poisson", X, eta, rng) * (X.school != 4)
    model = regressor("negative_binomial", task="school", **PLAIN).fit(X, y)
    effects = model.task_effects().effect
    assert effects.idxmin() == 4
    assert effects[4] > -8
    assert "only zeros in 1 level of 'school' (4)" in repr(model.summary())


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"family": "poisson"}, {"y": -1}, r"the target 'y' must hold counts.*-1.0 in 1 row"),
        ({"family": "negative_binomial"}, {"y": 0.5}, r"whole numbers.*0.5 in 1 row"),
        ({"family": "gamma"}, {"y": 0}, "amounts above 0"),
        ({"family": "binomial", "trials": "size"}, {"y": 9}, "from 0 to the number of trials"),
        ({"family": "binomial"}, {"y": 2}, "Name the column of trials"),
        ({"family": "binomial"}, {}, "In every row the target 'y' is a success"),
        ({"family": "binomial", "trials": "size"}, {"size": 1.5}, "'size' must hold whole numbers"),
        ({"family": "poisson", "exposure": "size"}, {"size": 0}, "exposure column 'size'.*above 0"),
        ({"family": "poisson", "exposure": "size"}, {"size": np.nan}, "'size' is missing"),
        ({"family": "poisson", "exposure": "size", "linear": ["size"]}, {}, "never a feature"),
        ({"exposure": "size"}, {}, "exposure does not apply to family='gaussian'"),
        ({"family": "poisson", "log_target": True}, {}, "Gaussian family alone"),
        ({"family": "logit"}, {}, "family must be one of"),
        ({"task": ["school", "one"]}, {}, "'one' has only one level"),
        ({"task": ["school", ("school", "one")]}, {}, "'school:one' repeats 'school'"),
        ({"task": ["school", "school"]}, {}, "twice"),
        ({"task": []}, {}, "names no column"),
        ({"varying": {"rater": ["a"]}}, {}, "the key 'rater', but the groupings are 'school'"),
        ({"interactions": ("a", "b")}, {}, "a list of pairs"),
        ({"interactions": [("a", "school")]}, {}, "task or time column"),
    ],
)
def test_bad_input_is_refused(options, change, message):
    data = make(60)[0].assign(y=1.0, one="x").astype({"size": float})
    for column, value in change.items():
        data.loc[3, column] = value
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(**{"task": "school"} | options).fit(data.drop(columns="y"), data.y)


def test_three_classes_are_refused_and_too_few_steps_are_reported():
    X, eta, _ = make(90)
    with pytest.raises(ValueError, match="has 3 classes"):
        AdditiveClassifier("school").fit(X, X.room)
    with pytest.warns(tw.ConvergenceWarning, match="Raise max_iter"):
        AdditiveClassifier("school", max_iter=1, **PLAIN).fit(X, eta > 0)
