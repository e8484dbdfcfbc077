"""Each family against scipy's distributions, finite differences and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from taskwise.solvers.families import FAMILIES
from taskwise.solvers.families.predictive import Predictive

DISPERSION = 0.4
DISTRIBUTIONS = {
    "gaussian": lambda size, mean: stats.norm(mean, np.sqrt(DISPERSION / size)),
    "binomial": lambda size, mean: stats.binom(size.astype(int), mean / size),
    "poisson": lambda size, mean: stats.poisson(mean),
    "negative_binomial": lambda size, mean: stats.nbinom(
        1 / DISPERSION, 1 / (1 + DISPERSION * mean)
    ),
    "gamma": lambda size, mean: stats.gamma(1 / DISPERSION, scale=DISPERSION * mean),
}

pytestmark = pytest.mark.parametrize("name", FAMILIES)


def draw(name):
    rng, family = np.random.default_rng(0), FAMILIES[name].with_dispersion(DISPERSION)
    size, eta = rng.integers(1, 9, 50).astype(float), rng.normal(0, 2, 50)
    law = DISTRIBUTIONS[name](size, family.mean(size, eta))
    return family, law.rvs(random_state=rng).astype(float), size, eta, law


def slope(function, step=1e-5):
    return (function(step) - function(-step)) / (2 * step)


def test_density_moments_and_cdf_are_scipys(name):
    family, y, size, eta, law = draw(name)
    mean = family.mean(size, eta)
    assert family.is_valid(y, size).all()
    assert_allclose(
        family.log_density(y, size, eta), (law.logpmf if family.is_discrete else law.logpdf)(y)
    )
    assert_allclose(family.variance(size, mean), law.var())
    for at in (y, y - 1):
        assert_allclose(family.cdf(at, size, mean), law.cdf(at), atol=1e-12)


def test_derivatives_and_deviance_follow_from_the_density(name):
    family, y, size, eta, _ = draw(name)
    terms = np.array(family.derivatives(y, size, eta))
    slopes = slope(lambda h: np.array(family.derivatives(y, size, eta + h)))
    assert_allclose(slopes[:3] * [[1], [-1], [1]], terms[1:], rtol=1e-6, atol=1e-7)
    unit = 1.0 if family.is_discrete else DISPERSION
    falls = slope(lambda h: family.deviance(y, size, family.mean(size, eta + h)))
    assert_allclose(falls, -2 * unit * terms[1], rtol=1e-6, atol=1e-7)
    assert_allclose(family.deviance(y, size, y), 0, atol=1e-9)
    if family.has_dispersion and not family.is_gaussian:

        def at(step):
            other = family.with_dispersion(DISPERSION * np.exp(step))
            return np.array(
                [other.log_density(y, size, eta), *other.derivatives(y, size, eta)[1:3]]
            )

        assert_allclose(slope(at), family.dispersion_terms(y, size, eta)[:3], rtol=1e-6, atol=1e-7)


def test_the_predictive_distribution_is_that_of_simulated_outcomes(name):
    family, rng = FAMILIES[name].with_dispersion(DISPERSION), np.random.default_rng(1)
    size, eta, sd = np.array([[1.0, 40, 300], [-1, 0.5, 1], [0.1, 0.8, 0.5]])
    means = family.mean(size, rng.normal(eta, sd, (40_000, 3)))
    y = DISTRIBUTIONS[name](size, means).rvs(random_state=rng)
    predictive = Predictive(family, eta, sd**2, size)
    assert_allclose(predictive.mean(), y.mean(axis=0), rtol=0.03)
    assert_allclose(predictive.variance(), y.var(axis=0), rtol=0.1)
    for level in (0.05, 0.5, 0.95):
        limit = predictive.quantile(level)
        assert np.all(np.mean(y <= limit, axis=0) > level - 0.01)
        assert np.all(np.mean(y < limit, axis=0) < level + 0.01)
        assert_allclose(predictive.cdf(limit), np.mean(y <= limit, axis=0), atol=0.01)
        assert np.all(limit == np.round(limit)) == family.is_discrete
