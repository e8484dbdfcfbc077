"""Features of many categories, in every model that pools them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import taskwise
from taskwise import AdditiveRegressor, CostPathClassifier, QuantilePathRegressor
from taskwise.tables import encoding
from taskwise.warnings import UnseenCategoryWarning

LEVELS = 150
EFFECTS = np.random.default_rng(0).normal(0, 1.5, 2_000)


def draw(n, seed, levels=LEVELS):
    """Rows and their true means. A gap in ``code`` raises the mean by 3."""
    random = np.random.default_rng(seed)
    code, site = random.integers(levels, size=n), random.integers(12, size=n)
    X = pd.DataFrame({"code": [f"k{i}" for i in code], "site": site, "x": random.normal(size=n)})
    is_gap = random.random(n) < 0.05
    X.loc[is_gap, "code"] = None
    return X, X["x"].to_numpy() + 0.1 * site + np.where(is_gap, 3.0, EFFECTS[code])


def noisy(mean):
    return mean + np.random.default_rng(9).normal(size=len(mean))


@pytest.fixture(scope="module")
def rows():
    X, mean = draw(1_500, 1)
    return X, noisy(mean)


@pytest.fixture(scope="module")
def additive(rows):
    return AdditiveRegressor("site").fit(*rows)


@pytest.fixture(scope="module")
def quantiles(rows):
    return QuantilePathRegressor().fit(*rows)


@pytest.fixture(scope="module")
def costs(rows):
    X, mean = draw(1_500, 1)
    return CostPathClassifier().fit(X, np.random.default_rng(2).random(len(X)) < expit(mean))


def test_a_pooled_feature_is_a_grouping_by_another_name(rows):
    X, y = rows
    plain = {"smooth": [], "varying": []}
    feature = AdditiveRegressor("site", pooled=["code"], **plain).fit(X, y)
    filled = X.fillna({"code": "gap"})
    grouping = AdditiveRegressor(["site", "code"], **plain).fit(filled, y)
    np.testing.assert_allclose(feature.predict(X), grouping.predict(filled), atol=1e-5)


def test_the_default_pools_and_says_so(additive, rows):
    summary = additive.summary()
    assert list(summary.coefficients.index) == ["intercept", "x"]
    assert summary.components.set_index("grouping").loc["code", "sd"] == pytest.approx(1.5, 0.15)
    assert any("categories of 'code' are pooled" in note for note in summary.notes)
    assert additive.task_effects(grouping="code").loc["(missing)", "effect"] > 2.5
    parts = additive.decompose(rows[0])
    assert "code" not in parts
    np.testing.assert_allclose(parts.sum(axis=1), additive.predict(rows[0]))


@pytest.mark.parametrize(
    "options",
    [
        {"smooth": [], "varying": []},
        {"linear": ["code", "x"], "smooth": ["x"], "varying": []},
        {"pooled": [], "smooth": ["x"], "varying": []},
        {"task": None, "formula": "~ code + x + (1 | site)"},
    ],
)
def test_what_is_written_keeps_its_coefficients(rows, options):
    model = AdditiveRegressor(**{"task": "site"} | options).fit(*rows)
    assert "code[k7]" in model.summary().coefficients.index


def test_without_a_task_there_are_still_no_tasks():
    X, mean = draw(6_000, 3, levels=1_500)
    model = AdditiveRegressor(smooth=[]).fit(X, noisy(mean))
    assert model.tasks_.empty
    assert not model.decompose(X)["task"].any()
    assert np.std(model.predict(X) - mean) < 0.55
    with pytest.raises(ValueError, match=r"Name some in `at`"):
        model.means("code")
    with pytest.raises(ValueError, match="make the column a grouping"):
        AdditiveRegressor(formula="~ code").fit(X, mean)


def test_a_feature_that_repeats_the_task_is_left_out(rows):
    X = rows[0].fillna({"code": "gap"})
    model = AdditiveRegressor("code").fit(X.assign(name=X["code"] + "!"), rows[1])
    assert any("'name' tells no rows apart" in note for note in model.summary().notes)


@pytest.mark.parametrize("average", ["rows", "grid"])
def test_means_and_contrasts_cover_the_truth(additive, average):
    table = additive.contrasts("code", against="previous", adjust=None, average=average)
    later, earlier = table["contrast"].str.extract(r"k(\d+) - k(\d+)").astype(int).to_numpy().T
    truth = EFFECTS[later] - EFFECTS[earlier]
    assert 0.9 <= np.mean((table["lower"] <= truth) & (truth <= table["upper"])) < 1
    means = additive.means("code", at={"code": ["k0", "k1"]}, average=average)
    assert means["estimate"].diff().iloc[1] == pytest.approx(table["estimate"].iloc[0])


def test_quantiles_and_costs_come_near_the_truth(quantiles, costs):
    X, mean = draw(2_000, 4)
    lower, upper = quantiles.predict_interval(X, 0.9).T
    assert 0.87 < np.mean((lower < noisy(mean)) & (noisy(mean) < upper)) < 0.93
    assert np.std(quantiles.predict(X) - mean) < 0.42
    y = np.random.default_rng(5).random(len(X)) < expit(mean)
    assert log_loss(y, costs.predict_proba(X)) < 1.15 * log_loss(y, expit(mean))


@pytest.mark.parametrize("name", ["additive", "quantiles", "costs"])
def test_everything_follows(name, request, tmp_path):
    model, X = request.getfixturevalue(name), draw(600, 6)[0]
    predict = "predict_proba" if name == "costs" else "predict"
    assert not taskwise.check(model, X).problems
    assert "not seen in fit" in taskwise.check(model, X.assign(code="new")).problems[0]
    assert model.explain(X).drop(columns="(baseline)").std().idxmax() == "code"
    if name != "additive":
        assert model.drivers().index[0] == "code"
        assert "x" in model.effects(0.5, 0.9)["term"].tolist()

    X.loc[:9, "code"] = "new"
    with pytest.warns(UnseenCategoryWarning, match="'new' in column 'code'") as caught:
        before = getattr(model, predict)(X)
    assert len(caught) == 1
    taskwise.save(model, tmp_path / "model.tw")
    with warnings.catch_warnings(action="ignore"):
        after = getattr(taskwise.load(tmp_path / "model.tw"), predict)(X)
        np.testing.assert_array_equal(before, after)
        if name != "costs":  # a new category's effect is unknown
            widths = np.diff(model.predict_interval(X))
            assert 1.4 < widths[:10].mean() / widths[10:].mean() < 2.2


@pytest.mark.parametrize("kind", [AdditiveRegressor, QuantilePathRegressor, CostPathClassifier])
def test_ids_and_too_many_categories_are_refused(kind, rows, monkeypatch):
    X, y = rows[0], rows[1] > 0
    with pytest.raises(ValueError, match=r"'id' has 1,500 different values .* looks like an id"):
        kind().fit(X.assign(id=[f"r{i}" for i in X.index]), y)
    with pytest.raises(ValueError, match="looks like an id"):
        kind(categorical=["id"]).fit(X.assign(id=X.index), y)
    monkeypatch.setattr(encoding, "MAX_POOLED", 120)
    with pytest.raises(ValueError, match="'code' has 150 categories, and the limit is 120"):
        kind().fit(X, y)


def test_dask_gives_the_same_fit(additive, rows):
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(rows[0].assign(y=rows[1]), npartitions=3)
    model = AdditiveRegressor("site").fit(frame.drop(columns="y"), frame["y"])
    np.testing.assert_allclose(model.predict(rows[0]), additive.predict(rows[0]), atol=1e-6)


@pytest.mark.parametrize("task", [None, "code"])
def test_rows_that_differ_only_in_their_category_are_not_taken_for_copies(task):
    (X, mean), (new, best) = draw(2_000, 7), draw(2_000, 8)
    X, new = (rows[["code"]].fillna("gap") for rows in (X, new))
    y, truth = (np.random.default_rng(1).random(2_000) < expit(each) for each in (mean, best))
    chances = CostPathClassifier(task=task).fit(X, y).predict_proba(new)
    assert log_loss(truth, chances) < 0.6  # the classes' shares alone give 0.69


def test_a_column_that_needs_terms_cannot_be_pooled(rows):
    with pytest.raises(ValueError, match="pooled lists 'code', which needs a term"):
        AdditiveRegressor("site", pooled=["code"], interactions=[("code", "x")]).fit(*rows)


def test_a_single_series_keeps_its_process_beside_a_feature_of_many_categories():
    rng, n_rows = np.random.default_rng(0), 900
    code, walk = rng.integers(120, size=n_rows), np.cumsum(rng.normal(0, 0.3, n_rows))
    X = pd.DataFrame({"t": np.arange(n_rows), "code": [f"c{each}" for each in code]})
    y = walk + rng.normal(size=120)[code] + rng.normal(0, 0.3, n_rows)
    assert AdditiveRegressor(time="t").fit(X, y).summary().autocorrelation > 0.5
    with pytest.warns(UserWarning, match="no process in time"):
        notes = AdditiveRegressor(time="t", pooled=["code"]).fit(X, y).summary().notes
    assert not any("was found" in note for note in notes)
