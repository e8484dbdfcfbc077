"""Each family against scipy's distributions, finite differences and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from taskwise.solvers.families import FAMILIES
from taskwise.solvers.families.beta import Beta, BetaBinomial
from taskwise.solvers.families.binomial import Binomial
from taskwise.solvers.families.links import CLogLog, Probit
from taskwise.solvers.families.ordinal import Ordinal
from taskwise.solvers.families.predictive import Predictive
from taskwise.solvers.families.special import log_gamma, log_rising
from taskwise.solvers.families.student import StudentT
from taskwise.solvers.families.tweedie import Tweedie
from taskwise.solvers.families.zeros import ExcessZeros

D, GAPS, ZERO = 0.4, (0.7, 1.5), (-0.8, 0.5)
NAMED = {name: family.with_dispersion(D) for name, family in FAMILIES.items()}
CASES = NAMED | {
    "probit": Binomial(link=Probit()),
    "cloglog": Binomial(link=CLogLog()),
    "beta_cloglog": Beta(D, CLogLog()),
    "student_t": StudentT(D, (0.2,)),
    "tweedie": Tweedie(D, (0.4,), 3.0),
    "ordinal": Ordinal(GAPS),
    "ordinal_probit": Ordinal(GAPS, Probit()),
    "ordinal_cloglog": Ordinal(GAPS, CLogLog()),
}
for base in ("poisson", "negative_binomial", "gamma"):
    CASES[f"hurdle_{base}"] = ExcessZeros(NAMED[base], True, (0,), ZERO)
    if base != "gamma":
        CASES[f"inflated_{base}"] = ExcessZeros(NAMED[base], False, (0,), ZERO)
each_family = pytest.mark.parametrize("name", CASES)


def oracle(name, y, size, eta, x):
    """The density and the cdf, with no code of the families."""
    kind, _, base = name.partition("_")
    mean, share = size * np.exp(eta), special.expit(eta)
    if kind in ("hurdle", "inflated"):
        chance = special.expit(ZERO[0] + ZERO[1] * x[:, 0])
        (density, cdf), zero = oracle(base, y, size, eta, x), oracle(base, 0 * y, size, eta, x)[1]
        if kind == "hurdle":
            density, cdf = density * (y > 0) / (1 - zero), (cdf - zero) / (1 - zero)
        return chance * (y == 0) + (1 - chance) * density, (chance + (1 - chance) * cdf) * (y >= 0)
    if kind == "ordinal":
        law = {"": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_r}[base]
        ends = np.array([-np.inf, -np.inf, 0, 0.7, 2.2, np.inf])
        upper, lower = (law.cdf(ends[y.astype(int) + at] - eta) for at in (2, 1))
        return upper - lower, upper
    if name == "tweedie":
        p, n = 1 + special.expit(0.4), np.arange(1, 400)[:, None]
        phi = D * 3.0 ** (2 - p)
        number = stats.poisson(mean ** (2 - p) / phi / (2 - p))
        total = stats.gamma(n * (2 - p) / (p - 1), scale=phi * (p - 1) * mean ** (p - 1))
        density = np.sum(number.pmf(n) * total.pdf(np.where(y == 0, 1, y)), axis=0)
        cdf = number.pmf(0) * (y >= 0) + np.sum(number.pmf(n) * total.cdf(y), axis=0)
        return np.where(y == 0, number.pmf(0), density), cdf
    share = {"probit": stats.norm, "cloglog": stats.gumbel_l}.get(base or kind, stats.logistic)
    share = share.cdf(eta)
    law = {
        "gaussian": lambda: stats.norm(eta, np.sqrt(D / size)),
        "student_t": lambda: stats.t(5, eta, np.sqrt(D)),
        "poisson": lambda: stats.poisson(mean),
        "negative_binomial": lambda: stats.nbinom(1 / D, 1 / (1 + D * mean)),
        "gamma": lambda: stats.gamma(1 / D, scale=D * mean),
        "beta": lambda: stats.beta(share / D, (1 - share) / D),
        "beta_binomial": lambda: stats.betabinom(size.astype(int), share / D, (1 - share) / D),
    }.get(name.removesuffix("_cloglog"), lambda: stats.binom(size.astype(int), share))()
    return (law.pmf if hasattr(law, "pmf") else law.pdf)(y), law.cdf(y)


def sizes(family, given):
    has_size = family.size_role or family.is_gaussian
    return given if has_size else np.full(len(given), family.default_size)


def draw(name, n=60):
    rng = np.random.default_rng(0)
    x, eta = rng.normal(size=(n, 1)), rng.uniform(-2.5, 1.0 if "beta" in name else 2.5, n)
    family = CASES[name].given(x)
    size = sizes(family, rng.integers(1, 9, n).astype(float))
    return family, family.sample(size, family.mean(size, eta), rng), size, eta, x


def slope(function, step=1e-5):
    return (function(step) - function(-step)) / (2 * step)


def moved(family, j, step):
    values = family.parameters
    values[j] = values[j] * np.exp(step) if np.isfinite(family.least[j]) else values[j] + step
    dispersion = values[-1] if family.has_dispersion else 1.0
    return family.with_parameters(dispersion, tuple(values[: len(family.shape)]))


@each_family
def test_density_and_cdf_are_scipys(name):
    family, y, size, eta, x = draw(name)
    mean = family.mean(size, eta)
    assert family.is_valid(y, size).all()
    assert_allclose(family.predictor(size, mean), eta, atol=1e-6)
    density, cdf = oracle(name, y, size, eta, x)
    assert_allclose(family.log_density(y, size, eta), np.log(density), atol=1e-9)
    assert_allclose(family.cdf(y, size, mean), cdf, atol=1e-7)
    assert_allclose(family.cdf(y - 1, size, mean), oracle(name, y - 1, size, eta, x)[1], atol=1e-7)
    atom = density * (family.is_discrete | (y == 0))
    assert_allclose(family.cdf_below(y, size, mean), cdf - atom, atol=1e-7)


@each_family
def test_derivatives_and_deviance_follow_from_the_density(name):
    family, y, size, eta, _ = draw(name)
    terms = np.array(family.derivatives(y, size, eta))
    assert_allclose(family.kernel(y, size, eta), terms[0])
    slopes = slope(lambda h: np.array(family.derivatives(y, size, eta + h)))
    assert_allclose(slopes[:3] * [[1], [-1], [1]], terms[1:], rtol=1e-6, atol=1e-7)
    assert (terms[2] >= 0).all() or not family.is_log_concave
    unit = 1.0 if family.is_discrete or family.is_bounded else D
    unit *= 3.0 ** (2 - family.power) if name == "tweedie" else 1.0
    falls = slope(lambda h: family.deviance(y, size, family.mean(size, eta + h)), 1e-4)
    assert_allclose(falls, -2 * unit * terms[1], rtol=1e-4, atol=1e-4)
    grid = np.linspace(-12, 12, 481)
    least = np.min([family.deviance(y, size, family.mean(size, 0 * eta + at)) for at in grid], 0)
    assert np.all(least > -1e-9)
    assert np.median(least) < 0.01

    weight = np.linspace(0, 2, len(y))
    own, constant = family.parameter_terms(y, size, eta), family.constant_sums(y, size, weight)
    for j in range(0 if family.is_gaussian else len(family.parameters)):
        found = slope(lambda h, j=j: np.array(moved(family, j, h).derivatives(y, size, eta)[1:3]))
        assert_allclose(found, [own.score[j], own.precision[j]], rtol=1e-6, atol=1e-7)
        found = slope(lambda h, j=j: weight @ moved(family, j, h).log_density(y, size, eta))
        assert found == pytest.approx((own.log_density @ weight + constant.slope)[j], rel=1e-6)


@each_family
def test_moments_and_information_are_those_of_samples(name):
    family, y, size, eta, _ = draw(name, 30_000)
    mean, ones = family.mean(size, eta), np.ones(len(y))
    errors = (y - mean) / np.sqrt(family.variance(size, mean))
    assert abs(errors.mean()) < 0.02
    assert errors.var() == pytest.approx(1, abs=0.08)
    score, working = family.derivatives(y, size, eta).score, family.working_precision(y, size, eta)
    assert working.min() >= 0
    assert working.sum() == pytest.approx(score @ score, rel=0.04)
    assert family.expected_precision(size, eta).sum() == pytest.approx(score @ score, rel=0.15)
    if family.is_gaussian or not family.least:
        return
    terms = family.parameter_terms(y, size, eta)
    rest, alias = family.parameter_information(y, size, eta, ones, terms)
    rest = rest + family.constant_sums(y, size, ones).information
    found = rest if alias is None else rest + alias * working @ alias.T
    each = range(len(rest))
    slopes = np.array(
        [slope(lambda h, j=j: moved(family, j, h).log_density(y, size, eta)) for j in each]
    )
    unit = np.outer(*[np.linalg.norm(slopes, axis=1)] * 2)
    rough = 0.5 if name == "negative_binomial" else 0.1
    assert_allclose(found / unit, slopes @ slopes.T / unit, atol=rough)


@each_family
def test_the_predictive_distribution_is_that_of_simulated_outcomes(name):
    family, rng = CASES[name].given(np.array([[-1.0], [0], [2]])), np.random.default_rng(1)
    size, eta, sd = np.array([[1.0, 40, 300], [-1, 0.5, 0.5], [0.1, 0.8, 0.5]])
    eta, sd = (eta - 0.7, sd / 2) if name == "beta_cloglog" else (eta, sd)
    size = sizes(family, size)
    y = family.sample(size, family.mean(size, rng.normal(eta, sd, (40_000, 3))), rng)
    predictive = Predictive(family, eta, sd**2, size)
    assert_allclose(predictive.mean(), y.mean(axis=0), rtol=0.03)
    assert_allclose(predictive.variance(), y.var(axis=0), rtol=0.1)
    for level in (0.05, 0.5, 0.95):
        limit = predictive.quantile(level)
        assert np.all(np.mean(y <= limit, axis=0) > level - 0.01)
        assert np.all(np.mean(y < limit, axis=0) < level + 0.01)
        assert_allclose(predictive.cdf(limit), np.mean(y <= limit, axis=0), atol=0.01)
        assert np.all(limit == np.round(limit)) or not family.is_discrete


def test_log_gamma_and_its_differences_are_accurate_at_any_size():
    x = np.geomspace(1e-8, 1e8, 200)
    wanted = [special.gammaln(x), *(special.polygamma(n, x) for n in range(3))]
    assert_allclose(log_gamma(x), wanted, rtol=1e-10, atol=1e-12)
    terms = x + np.arange(3)[:, None]
    wanted = np.sum([np.log(terms), 1 / terms, -(terms**-2), 2 * terms**-3], axis=1)
    assert_allclose(log_rising(x, np.array(3.0)), wanted, rtol=1e-9)


@pytest.mark.parametrize(("logit", "dispersion"), [(-3, 0.5), (0, 1e-3), (4, 0.05), (0, 300)])
def test_tweedies_density_is_the_slope_of_its_cdf_for_long_and_short_series(logit, dispersion):
    family, ones = Tweedie(dispersion, (logit,)), np.ones(200)
    y = family.sample(ones, 30 * ones, np.random.default_rng(0))
    y, ones = y[y > 0], ones[y > 0]
    found = slope(lambda h: family.cdf(y * (1 + h), ones, 30 * ones)) / y
    assert_allclose(np.exp(family.log_density(y, ones, np.log(30) * ones)), found, rtol=1e-3)


def test_the_beta_binomial_cdf_holds_for_many_trials():
    y, size = np.array([0.0, 900, 2000, 3000, 4500, 4999]), np.full(6, 5000.0)
    wanted = [stats.betabinom(5000, 4, 6).pmf(np.arange(each + 1)).sum() for each in y]
    assert_allclose(BetaBinomial(0.1).cdf(y, size, 0.4 * size), wanted, atol=1e-4)
