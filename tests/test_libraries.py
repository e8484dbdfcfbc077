"""What we assume of pandas, Arrow, polars, Dask, joblib and scikit-learn's meta-estimators."""

import datetime
import warnings

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import taskwise as tw
from taskwise.tables import levels
from tests.test_ecosystem import SVR, each, table

PLAIN = {"smooth": [], "varying": []}
DAYS = [datetime.date(2024, 1, day) for day in range(1, 5)]


@pytest.fixture
def rows():
    """y = 2x + 3g + noise, for g from 0 to 3."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=80), "g": np.arange(80) % 4})
    return X, (2 * X["x"] + 3 * X["g"] + rng.normal(size=80) / 3).rename("y")


@pytest.fixture
def in_parts():
    """``in_parts(frames)`` is a Dask frame with exactly these partitions."""
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        yield lambda frames: dd.from_delayed(
            [dask.delayed(frame) for frame in frames], meta=frames[0][:0], verify_meta=False
        )


@each
def test_arrow_dates_as_labels_are_like_other_dates(estimator):
    X, y = table(estimator)
    X["g"] = X["g"].map(dict(zip("abcd", DAYS, strict=True)))
    arrow = X.astype({"g": pd.ArrowDtype(pa.date32())})
    estimator = clone(estimator)
    if getattr(estimator, "task", None) is None:
        estimator.set_params(categorical=["g"])
    expected = clone(estimator).fit(X, y).predict(X)
    model = estimator.fit(arrow, y)
    for frame in (arrow, X, X.astype({"g": "datetime64[s]"})):
        assert_allclose(model.predict(frame), expected)


@pytest.mark.parametrize(
    "labels",
    [
        pa.array(DAYS, pa.date64()),
        pa.array([0, 1, 2, 3], pa.timestamp("s", "Europe/Paris")),
        pa.array([0, 1, 2, 3], pa.duration("s")),
        pa.array([2**63, 2**63 + 1, 0, 1], pa.uint64()),
        pa.array(list("abcde")).dictionary_encode()[1:],
    ],
    ids=lambda labels: str(labels.type),
)
def test_other_arrow_labels(rows, labels, tmp_path):
    X, y = rows
    X["g"] = pd.arrays.ArrowExtensionArray(labels.take(X["g"].to_numpy()))
    tw.save(tw.AdditiveRegressor("g", **PLAIN).fit(X, y), tmp_path / "model")
    model = tw.load(tmp_path / "model")
    assert model.score(X, y) > 0.98
    assert len(model.task_effects()) == 4


@each
def test_a_level_that_is_not_found_in_training_is_never_a_fit(estimator, monkeypatch):
    monkeypatch.setattr(levels, "_keys", lambda values: pd.Index([object() for _ in values]))
    X, y = table(estimator)
    estimator = clone(estimator)
    if getattr(estimator, "task", None) is None:
        estimator.set_params(categorical=["g"])
    with pytest.raises(RuntimeError, match="Internal error"):
        estimator.fit(X.assign(g=np.resize(DAYS, len(X))), y)


@pytest.mark.parametrize("role", ["task", "category"])
@pytest.mark.parametrize(
    ("labels", "first", "second"),
    [
        (list("abcd"), object, "string[pyarrow]"),
        ([0, 1, 2, 3], "int8", "float64"),
        ([2**60, 2**60 + 1, 2**60 + 2, 3], "int64", "uint64"),
        (DAYS, object, "datetime64[s]"),
    ],
)
def test_categories_of_two_types_in_two_partitions(rows, in_parts, role, labels, first, second):
    X, y = rows
    frame = X.assign(g=[labels[code] for code in X["g"]], h=np.arange(80) // 5 % 3, y=y)
    halves = [frame[:40].astype({"g": first}), frame[40:].astype({"g": second})]
    parts = in_parts([half.astype({"g": "category"}) for half in halves])
    model = tw.AdditiveRegressor(
        "g" if role == "task" else "h", categorical=["g"] * (role != "task"), **PLAIN
    )
    expected = clone(model).fit(frame.drop(columns="y"), y).predict(frame)
    assert_allclose(model.fit(parts.drop(columns="y"), parts["y"]).predict(frame), expected, 1e-5)


def test_a_lazy_answer_is_that_of_the_fit_that_was_asked(rows, in_parts):
    X, y = rows
    model = tw.AdditiveRegressor("g", **PLAIN).fit(X, y)
    methods = (model.predict, model.predict_interval, model.decompose)
    answers = [(method(X), method(in_parts([X[:40], X[40:]]))) for method in methods]
    model.fit(X, 100 - 5 * y)
    for expected, lazy in answers:
        assert_allclose(lazy.compute(), expected)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


WRAPPERS = {
    "voting": VotingRegressor([("a", LinearRegression()), ("b", Ridge(1e-9))]),
    "voting pipelines": VotingRegressor([("a", scaled(LinearRegression())), ("b", "drop")]),
    "stacking": StackingRegressor([("a", LinearRegression())], LinearRegression(), cv=2),
    "stacking pipelines": StackingRegressor([("a", scaled(Ridge(1e-9)))], Ridge(1e-9), cv=2),
    "target": TransformedTargetRegressor(func=np.negative, inverse_func=np.negative),
    "target pipeline": TransformedTargetRegressor(scaled(LinearRegression())),
    "pipeline": scaled(LinearRegression()),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)
def test_weights_reach_wrapped_models(rows, wrapper, routing):
    X, y = rows
    is_wrong = np.arange(len(y)) % 5 == 0
    spoilt, weights = y + 50 * is_wrong, np.where(is_wrong, 1, 100_000)
    for model in (
        tw.BlendRegressor([wrapper], "g", cv=2),
        tw.BackfitRegressor("g", smoother=wrapper),
    ):
        with sklearn.config_context(enable_metadata_routing=routing):
            assert model.fit(X, spoilt, weights).score(X, y) > 0.95


def test_an_ensemble_with_a_member_that_takes_no_weights_is_refused(rows):
    voting = VotingRegressor([("a", Ridge()), ("b", KNeighborsRegressor())])
    with pytest.raises(ValueError, match="holds a model that takes none"):
        tw.BlendRegressor([voting], "g").fit(*rows, np.arange(80) % 2 + 1)


@each
def test_global_settings_change_nothing(estimator, tmp_path):
    X, y = table(estimator)
    weights = np.arange(len(y)) % 2 + 1
    expected = clone(estimator).fit(X, y, sample_weight=weights).predict(X)
    with sklearn.config_context(enable_metadata_routing=True, transform_output="pandas"):
        model = clone(estimator).set_fit_request(sample_weight=True)
        tw.save(model.fit(X, y, sample_weight=weights), tmp_path / "model")
        assert_allclose(tw.load(tmp_path / "model").predict(X), expected)


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_joblibs_back_ends_get_the_settings_and_leave_the_filters(rows, backend):
    X, y = rows
    # Without pandas output, the second step would not find its column.
    by_name = make_pipeline(StandardScaler(), tw.AdditiveRegressor("g", **PLAIN))
    blend = tw.BlendRegressor([by_name, scaled(Ridge())], "g", cv=2)
    with sklearn.config_context(transform_output="pandas"):
        expected = tw.task_influence(clone(blend).fit(X, y), X, y, tests=False).table
        filters = list(warnings.filters)
        with joblib.parallel_config(backend=backend):
            blend.set_params(n_jobs=2).fit(X, y)
            found = tw.task_influence(blend, X, y, tests=False, n_jobs=2).table
    assert_allclose(found, expected)
    assert warnings.filters == filters


def test_set_params_reaches_a_blends_members():
    named = tw.BlendRegressor([("ridge", Ridge()), ("svr", clone(SVR))], "g")
    named.set_params(ridge__alpha=5, svr=Ridge(), svr__alpha=7, cv=3)
    assert [model.alpha for _, model in clone(named).estimators] == [5, 7]
    assert (named.get_params()["svr__alpha"], named.cv) == (7, 3)
    unnamed = tw.BlendRegressor([Ridge(), Ridge()], "g").set_params(**{"1__alpha": 2})
    assert [model.alpha for model in unnamed.estimators] == [1, 2]
    with pytest.raises(ValueError, match="Invalid parameter 'other'"):
        named.set_params(other=1)


@each
def test_a_failed_fit_does_not_replace_a_good_file(estimator, tmp_path):
    X, y = table(estimator)
    fitted = clone(estimator).fit(X, y)
    tw.save(fitted, path := tmp_path / "model")
    good = path.read_bytes()
    for model in (clone(estimator), fitted):
        with pytest.raises(ValueError, match="infinit"):
            model.fit(X.assign(x=np.inf), y)
        with pytest.raises(ValueError, match="not fitted"):
            tw.save(model, path)
    assert path.read_bytes() == good


def test_long_polars_codes_with_a_gap_stay_apart(rows, tmp_path):
    X, y = rows
    codes = [2**60 + code if code else None for code in X["g"].tolist()]
    frame = pl.DataFrame({"x": X["x"], "code": codes, "h": np.arange(80) // 5 % 3})
    model = tw.AdditiveRegressor("h", categorical=["code"], **PLAIN).fit(frame, y)
    tw.save(model, tmp_path / "model")
    assert tw.load(tmp_path / "model").score(frame.drop_nulls(), y[X["g"] > 0]) > 0.98


def test_the_last_day_of_the_calendar_as_a_date_object(rows):
    X, y = rows
    days = np.resize([*DAYS, None, datetime.date.max], len(X))
    model = tw.AdditiveRegressor("g", **PLAIN).fit(X.assign(day=days), y)
    typed = X.assign(day=days.astype("datetime64[s]"))
    assert_allclose(model.predict(X.assign(day=days)), model.predict(typed))


def test_a_lazy_polars_frame_is_refused(rows):
    with pytest.raises(ValueError, match=r"X\.collect\(\)"):
        tw.AdditiveRegressor("g").fit(pl.from_pandas(rows[0]).lazy(), rows[1])


def test_escape_codes_in_labels_show_as_text(rows):
    X, y = rows
    X = X.assign(
        **{
            "g": X["g"].map("\x1b[2J{}".format),
            "\x1b[1mkind": np.resize(["\x1b[31m", "b", "c"], 80),
        }
    )
    model = tw.AdditiveRegressor("g", **PLAIN).fit(X, y)
    for shown in (model.summary(), tw.task_influence(model, X, y, tests=False)):
        assert "\x1b" not in str(shown)
        assert r"\x1b[" in str(shown)
