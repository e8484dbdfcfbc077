"""Other families and nested groupings on Dask give the fit that memory gives."""

import dask.dataframe as dd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from taskwise import AdditiveClassifier
from tests.grouped.test_families import PLAIN, make, outcome, regressor

pytestmark = pytest.mark.xdist_group("cluster")
NESTED = ["school", ("school", "room")]


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr("taskwise.solvers.shards._SHARD_ROWS", 400)
    monkeypatch.setattr("taskwise.solvers.mixed.rows._ROWS_TO_SPLIT", 400)


def both_fits(model, table):
    lazy = dd.from_pandas(table, npartitions=3)
    here = clone(model).fit(table.drop(columns="y"), table["y"])
    return here, model.fit(lazy.drop(columns="y"), lazy["y"]), lazy


@pytest.mark.usefixtures("client")
def test_the_default_for_nested_counts():
    X, eta, rng = make()
    table = X.assign(y=outcome("negative_binomial", X, eta, rng))
    here, there, lazy = both_fits(regressor("negative_binomial", task=NESTED, varying=[]), table)
    assert_allclose(there.predict(lazy).compute(), here.predict(X), rtol=0.02)
    assert_allclose(there.task_effects().raw_mean, here.task_effects().raw_mean)


@pytest.mark.usefixtures("client")
def test_the_plain_classifier():
    X, eta, _ = make()
    table = X.assign(y=["yes" if each > 0 else "no" for each in eta])
    here, there, lazy = both_fits(AdditiveClassifier("school", **PLAIN), table)
    assert_allclose(there.summary().coefficients.se, here.summary().coefficients.se, rtol=1e-4)
    assert_allclose(there.predict_proba(lazy).compute(), here.predict_proba(X), rtol=1e-5)
    assert_array_equal(there.predict(lazy).compute(), here.predict(X))


@pytest.mark.usefixtures("client")
def test_crossed_groupings_are_refused():
    X, eta, _ = make()
    lazy = dd.from_pandas(X.assign(y=eta), npartitions=3)
    with pytest.raises(ValueError, match=r"'school' and 'rater' are crossed.*X.compute\(\)"):
        regressor("gaussian", task=["school", "rater"]).fit(lazy.drop(columns="y"), lazy["y"])
