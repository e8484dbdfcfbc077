"""The plain model against R. The figures are those of lmerTest 3.1 and glmmTMB 1.1."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from taskwise import AdditiveClassifier, AdditiveRegressor

pytestmark = pytest.mark.filterwarnings("ignore:Overdispersion")


def plain(data, target, task, kind=AdditiveRegressor, weights=None, **options):
    options = {"smooth": [], "varying": []} | options
    options |= {"noise": "common"} if kind is AdditiveRegressor else {}
    return kind(task, **options).fit(data.drop(columns=target), data[target], weights)


def test_slopes_and_an_interaction_equal_lmer(read_data):
    model = plain(
        read_data("orthodont"),
        "distance",
        "subject",
        varying=["age"],
        interactions=[("age", "sex")],
    )
    summary = model.summary()
    table = summary.coefficients
    assert table.index.tolist() == ["intercept", "age", "sex[Male]", "age:sex[Male]"]
    assert_allclose(table.estimate, [17.372727, 0.479545, -1.032102, 0.304830], rtol=1e-5)
    assert_allclose(table.se, [1.228052, 0.103697, 1.595286, 0.134706], rtol=1e-3)
    assert_allclose(table.df, 25, rtol=2e-3)
    assert_allclose(table.upper - table.estimate, stats.t.ppf(0.975, table.df) * table.se)
    assert_allclose(summary.terms.statistic, [88.0373, 0.4186, 5.1208], rtol=2e-3)
    assert_allclose(summary.terms.p_value, [1.136e-09, 0.52355, 0.03257], rtol=0.02)
    assert summary.components.term.tolist()[:2] == ["intercept", "age"]
    assert_allclose(summary.components.sd, [2.403016, 0.180143, 1.3102], rtol=2e-3)
    assert summary.correlations.correlation.item() == pytest.approx(-0.6669, abs=2e-3)
    assert summary.log_likelihood == pytest.approx(-216.2908, abs=1e-3)
    assert model.noise_ == "common"


@pytest.mark.parametrize(
    ("name", "target", "task", "options", "first", "sd", "log_likelihood"),
    [
        (
            "penicillin",
            "diameter",
            ["plate", "sample"],
            {},
            (22.97222, 0.808595),
            (0.846703, 1.931614),
            -165.4303,
        ),
        (
            "pastes",
            "strength",
            ["batch", ("batch", "cask")],
            {},
            (60.05333, 0.67687),
            (1.287366, 2.904077),
            -123.4954,
        ),
        (
            "contraception",
            "use",
            "district",
            {"kind": AdditiveClassifier, "varying": ["urban"]},
            (-1.711849, 0.159996),
            (0.617456, 0.801209),
            -1199.508,
        ),
        (
            "toenail",
            "outcome",
            "patient",
            {"kind": AdditiveClassifier, "linear": ["treatment", "month"]},
            (-2.33217, 0.769754),
            (4.56644,),
            -629.8171,
        ),
        (
            "cbpp",
            "incidence",
            "herd",
            {"family": "binomial", "trials": "size"},
            (-1.398532, 0.232472),
            (0.642262,),
            -92.02628,
        ),
        (
            "mmmec",
            "deaths",
            ["nation", "region"],
            {"family": "poisson", "exposure": "expected"},
            (-0.063988, 0.133534),
            (0.370247, 0.219753),
            -1095.342,
        ),
        (
            "salamanders",
            "count",
            "site",
            {"family": "negative_binomial"},
            (1.42953, 0.231109),
            (0.521267,),
            -825.2723,
        ),
        (
            "sleepstudy",
            "reaction",
            "subject",
            {"family": "gamma", "varying": ["days"]},
            (5.53252, 0.026276),
            (0.100858, 0.017508),
            -866.0183,
        ),
    ],
)
def test_families_and_groupings_equal_r(
    read_data, name, target, task, options, first, sd, log_likelihood
):
    summary = plain(read_data(name), target, task, integration="laplace", **options).summary()
    estimate, se = summary.coefficients.loc["intercept", ["estimate", "se"]]
    assert estimate == pytest.approx(first[0], abs=0.005 * se)
    assert se == pytest.approx(first[1], rel=5e-3)
    assert_allclose(summary.components.sd[:-1], sd, rtol=5e-3)
    assert summary.log_likelihood == pytest.approx(log_likelihood, abs=2e-3)


def balanced(seed=0):
    """Four rows in each of 12 subjects, with one of three treatments for each subject."""
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(12), 4)
    data = pd.DataFrame({"subject": subject, "arm": np.array(list("abc"))[subject % 3]})
    return data.assign(y=5 + rng.normal(size=12)[subject] + 0.5 * rng.normal(size=48))


def test_a_balanced_design_gives_the_exact_analysis_of_variance():
    data = balanced()
    summary = plain(data, "y", "subject").summary()
    means = data.groupby(["arm", "subject"]).y.mean()
    exact = stats.f_oneway(*(means[arm] for arm in "abc"))
    assert_allclose(summary.terms.loc["arm"], [exact.statistic, 2, 9, exact.pvalue], rtol=2e-3)
    noise, between = data.groupby("subject").y.var().mean(), means.groupby("arm").var().mean()
    assert_allclose(summary.components.variance, [between - noise / 4, noise], rtol=1e-4)
    assert summary.components.share[0] == pytest.approx(1 - noise / (between + 0.75 * noise), 1e-4)


@pytest.mark.parametrize("linear", [["a", "b", "kind"], ["a", "kind"], ["b"]])
def test_interactions_equal_columns_of_products(linear):
    rng = np.random.default_rng(0)
    data = (
        balanced()
        .rename(columns={"arm": "kind"})
        .assign(a=rng.normal(9, 2, 48), b=rng.normal(-3, 5, 48))
    )
    products = {"p": data.a * data.b, **{k: data.a * (data.kind == k) for k in "bc"}}
    products = {f"times {name}": column for name, column in products.items()}
    given = plain(data, "y", "subject", linear=linear, interactions=[("a", "b"), ("a", "kind")])
    by_hand = plain(data.assign(**products), "y", "subject", linear=[*linear, *products])
    ours, theirs = given.summary(), by_hand.summary()
    assert ours.coefficients.index[-3:].tolist() == ["a:b", "a:kind[b]", "a:kind[c]"]
    for column in ("estimate", "se", "df"):
        assert_allclose(ours.coefficients[column], theirs.coefficients[column], rtol=1e-3)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-5)


def test_a_named_slope_is_kept_and_a_variance_at_zero_is_explained():
    data = balanced().assign(x=np.tile([-1.0, 1, -1, 1], 12))
    data["y"] = np.tile([1.0, 1, -1, -1], 12) * np.repeat(np.arange(1, 13), 4) + data.x
    summary = plain(data, "y", "subject", varying=["x"]).summary()
    assert summary.components.variance.tolist()[:2] == [0, 0]
    assert "'intercept', 'x' by 'subject' is estimated at zero" in repr(summary)
    assert summary.coefficients.df["x"] == pytest.approx(44, rel=0.01)


def test_precision_weights_divide_the_noise_whatever_their_scale():
    """Averages of rows, with their counts as precisions, say the same of the levels' means."""
    data, weights = balanced(), np.random.default_rng(0).uniform(0.2, 3, 48)
    first, second = (
        plain(data, "y", "subject", weights=scale * weights, weight_kind="precision").summary()
        for scale in (1, 1e4)
    )
    assert_allclose(first.coefficients.se, second.coefficients.se)
    level, noise = first.components.variance
    covariance = level * np.equal.outer(*[data.subject.to_numpy()] * 2)
    covariance += np.diag(noise * weights.mean() / weights)
    x = np.column_stack([np.ones(48), data.arm == "b", data.arm == "c"])
    solved = np.linalg.solve(covariance, x)
    assert_allclose(first.coefficients.estimate, np.linalg.solve(x.T @ solved, data.y @ solved))


def test_log_target_is_the_model_of_the_logarithm_with_answers_on_the_targets_scale():
    data = balanced()
    logged = plain(data, "y", "subject")
    model = plain(data.assign(y=np.exp(data.y)), "y", "subject", log_target=True)
    center, sd = logged.predict(data, return_std=True)
    assert_allclose(model.predict(data), stats.lognorm(sd, scale=np.exp(center)).mean())
    assert_allclose(model.predict_interval(data), np.exp(logged.predict_interval(data)))
    assert_allclose(
        model.summary().coefficients.ratio, np.exp(logged.summary().coefficients.estimate)
    )
    assert_allclose(model.task_effects().raw_mean, np.exp(data.y).groupby(data.subject).mean())
    with pytest.raises(ValueError, match="log_target needs a target above 0, but the target 'y'"):
        plain(data.assign(y=data.y - 5), "y", "subject", log_target=True)
