"""The checks of the residuals, and the bounds of a Gaussian default."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import taskwise
from benchmarks.residuals import CASES, CHECKS, fired
from taskwise import AdditiveRegressor
from taskwise.grouped.misfit import GRADES, MISFITS, SERIAL, TAILS

PLAIN = {"smooth": [], "varying": []}


def misfits(model):
    return [note for note in model.summary().notes if note.startswith(MISFITS)]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.wrong])
def test_a_plainly_wrong_model_is_named(name):
    found = fired(CASES[name], (80, 6), 0, plain=True)
    assert found[CHECKS.index(CASES[name].wrong)]


@pytest.mark.parametrize("shape", [(20, 25), (250, 3)])
def test_right_models_are_seldom_named(shape):
    right = [case for case in CASES.values() if not case.wrong]
    assert np.sum([fired(case, shape, 0, plain=True) for case in right]) <= 1


def test_curves_that_stand_in_for_the_scatter_do_not_hide_it():
    case = CASES["Negative binomial as Poisson"]
    assert fired(case, (250, 3), 0, plain=False)[CHECKS.index(case.wrong)]


def test_curves_in_time_do_not_hide_the_serial_correlation_of_counts():
    assert fired(CASES["AR(1) of 0.7, Poisson"], (80, 6), 1, plain=False)[CHECKS.index(SERIAL)]


def test_slopes_beside_idle_curves_are_not_taken_for_heavy_tails():
    random = np.random.default_rng(4)
    group, x = np.repeat(range(80), 6), random.normal(size=(480, 2))
    y = random.normal(size=80)[group] + random.normal(0, 2, 80)[group] * x[:, 0]
    X = pd.DataFrame({"g": group, "a": x[:, 0], "b": x[:, 1]})
    model = AdditiveRegressor("g", trees=False).fit(X, y + random.normal(size=480))
    assert model.model_.design.task_kernel
    assert not misfits(model)


def visits(correlation):
    random = np.random.default_rng(0)
    patient, visit = np.indices((60, 8))
    noise = lfilter([1.0], [1.0, -correlation], random.normal(size=(60, 8)))
    y = random.normal(size=(60, 1)) + random.normal(0, 0.5, (60, 1)) * visit + noise
    frame = pd.DataFrame({"patient": patient.ravel(), "visit": visit.ravel(), "y": y.ravel()})
    return frame.sample(frac=1, random_state=0)


def test_serial_correlation_is_told_from_random_slopes():
    model = AdditiveRegressor(formula="y ~ visit + (1 + visit | patient)")
    assert not misfits(model.fit(visits(0.0)))
    (note,) = misfits(model.fit(visits(0.7)))
    assert note.startswith(SERIAL)
    assert "time='visit'" in note


def test_the_serial_check_outlives_changes_to_the_rows_and_is_saved_without_them(tmp_path):
    rows = visits(0.7).assign(secret="unused column")
    fits = [AdditiveRegressor(formula="y ~ visit + (1 | patient)").fit(rows) for _ in range(3)]
    rows.loc[:, "y"], rows.loc[:, "visit"] = 0.0, 0
    taskwise.save(fits[0], tmp_path / "model.tw", rows=False)
    pickled = pickle.dumps(fits[1])
    assert b"unused column" not in pickled
    for model in (taskwise.load(tmp_path / "model.tw"), pickle.loads(pickled), fits[2]):
        assert misfits(model)[-1].startswith(SERIAL)


def test_a_date_outside_the_formula_is_tried_and_so_is_a_dask_frame():
    dd = pytest.importorskip("dask.dataframe")
    rows = visits(0.7)
    rows["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * rows.pop("visit"), "D")
    model = AdditiveRegressor(formula="y ~ 1 + (1 | patient)")
    notes = misfits(model.fit(rows))
    assert any("time='seen'" in note for note in notes)
    spread = dd.from_pandas(rows.reset_index(drop=True), npartitions=3)
    model = AdditiveRegressor("patient", linear=[], **PLAIN)
    assert misfits(model.fit(spread.drop(columns="y"), spread["y"]))[-1] == notes[-1]


@pytest.fixture
def rows():
    random = np.random.default_rng(1)
    X = pd.DataFrame({"g": random.integers(20, size=400), "x": random.normal(size=400)})
    return X, X["x"] + random.normal(0, 0.5, 20)[X["g"]] + random.normal(size=400)


def test_a_long_right_tail_is_sent_to_the_logarithm(rows):
    (note,) = misfits(AdditiveRegressor("g", **PLAIN).fit(rows[0], np.exp(rows[1])))
    assert note.startswith(TAILS)
    assert "log_target=True" in note


def test_counts_with_many_zeros_are_not_sent_to_students_t(rows):
    random, X = np.random.default_rng(0), rows[0]
    y = random.poisson(np.exp(0.8 * X["x"] + 1.5)) * (random.random(400) > 0.3)
    (note,) = misfits(AdditiveRegressor("g", trees=False).fit(X, y))
    assert "negative binomial" in note


def test_ratings_are_told_of_order_and_keep_to_their_scale(rows, tmp_path):
    X, y = rows[0], (rows[1] + 3).round().clip(1, 5)
    taskwise.save(AdditiveRegressor("g").fit(X, y), tmp_path / "model.tw")
    model = taskwise.load(tmp_path / "model.tw")
    (note,) = misfits(model)
    assert note.startswith(GRADES)
    assert "order=[1, 2, 3, 4, 5]" in note
    lower, upper = model.predict_interval(X).T
    assert (lower.min(), upper.max()) == (1, 5)
    assert np.mean((lower <= y) & (y <= upper)) > 0.87
    assert AdditiveRegressor("g", **PLAIN).fit(X, y).predict_interval(X).min() < 1  # as lme4's


def test_zero_bounds_an_amount_but_not_a_target_far_from_it(rows):
    X, y = rows
    far = X.assign(x=-200.0)[:1]
    assert AdditiveRegressor("g").fit(X, np.exp(y)).predict_interval(X, 0.99).min() == 0
    assert AdditiveRegressor("g").fit(X, y + 50).predict_interval(far).min() < 0
    repeated = AdditiveRegressor("g").fit(X.iloc[np.tile(range(400), 6)], np.tile(y, 6))
    assert repeated.predict_interval(far).min() < y.min()


@pytest.mark.parametrize(
    ("change", "bounds"),
    [
        (lambda y: (y + 50).clip(48, 52).round(1), (48, 52)),  # censored
        (lambda y: (y + 50).round().clip(47, 53), (-np.inf, np.inf)),  # tied, but thinning out
        (lambda y: (20 * y + 70).clip(0, 100).round(), (0, 100)),
        (lambda y: 97 * np.exp((y - y.max()) / 2), (0, np.inf)),  # an amount that ends near 100
    ],
)
def test_a_bound_needs_more_than_ties_or_one_value_near_it(rows, change, bounds):
    X, y = rows[0], change(rows[1] - rows[1].mean())
    assert AdditiveRegressor("g", smooth=[]).fit(X, y).model_.bounds == bounds
