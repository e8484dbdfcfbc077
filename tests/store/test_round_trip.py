"""Saved models come back exactly, in a new process and in later releases."""

import datetime
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone

import taskwise
from taskwise.store.decoding import Decoder
from taskwise.store.encoding import Encoder
from taskwise.store.schemas import ESTIMATORS
from tests.store.examples import examples, fit, make_rows, outputs

NEW_PROCESS = """
import pathlib, sys, numpy, taskwise
from examples import outputs
for path in pathlib.Path(sys.argv[1]).glob("*.model"):
    numpy.savez(path.with_suffix(".npz"), **outputs(taskwise.load(path)))
"""


def every_example():
    """Those of the first release, and those that have no frozen file yet."""
    return examples() | {
        "additive_classifier": taskwise.AdditiveClassifier(["shop", "size"], smooth=["price"]),
        "forecast": taskwise.ForecastRegressor("day", horizon=2),
    }


def test_every_public_estimator_is_registered_and_has_an_example():
    public = [getattr(taskwise, name) for name in taskwise.__all__ if name[0].isupper()]
    estimators = {
        each for each in public if isinstance(each, type) and issubclass(each, BaseEstimator)
    }
    assert set(ESTIMATORS.values()) == estimators
    assert {type(model) for model in every_example().values()} == estimators


# The one row without a price separates the classes, and the classifier rightly says so.
@pytest.mark.filterwarnings("ignore::taskwise.warnings.DataWarning")
def test_predictions_are_the_same_bit_for_bit_in_a_new_process(tmp_path):
    """``save`` fails here if fitted state holds a class that has no schema."""
    expected = {}
    for name, model in every_example().items():
        taskwise.save(fit(model), tmp_path / f"{name}.model")
        expected[name] = outputs(model)
    command = [sys.executable, "-c", NEW_PROCESS, tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parent)
    for name, results in expected.items():
        with np.load(tmp_path / f"{name}.npz") as loaded:
            for method, values in results.items():
                np.testing.assert_array_equal(
                    loaded[method], values, f"{name}.{method}", strict=True
                )


def test_a_loaded_model_can_be_read_saved_again_and_refitted(tmp_path):
    model = fit(taskwise.AdditiveRegressor("shop"))
    taskwise.save(model, tmp_path / "first")
    loaded = taskwise.load(tmp_path / "first")
    assert str(loaded.summary()) == str(model.summary())
    pd.testing.assert_frame_equal(loaded.task_effects(), model.task_effects())
    taskwise.save(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    X, _ = make_rows()
    np.testing.assert_array_equal(fit(clone(loaded)).predict(X), model.predict(X))


def there_and_back(value):
    encoder = Encoder(rows=True)
    text = json.dumps(encoder.node(value, "value"), allow_nan=False)
    return Decoder(encoder.arrays).value(json.loads(text))


@pytest.mark.parametrize(
    "value",
    [
        {1: (True, "1", None), (2, 3): [0.1, float("inf"), float("nan"), -0.0, 10**30]},
        [range(3), slice(1, None), np.float32(0.1), np.str_("a"), np.int64(3), Decimal("1.10")],
        [datetime.date(2024, 1, 31), pd.Timedelta("1 days 2ns"), pd.NA, pd.NaT],
        np.array([[1, "1"], [None, (2,)]], dtype=object),
    ],
    ids=range(4),
)
def test_plain_values(value):
    assert repr(there_and_back(value)) == repr(value)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["007", "NA"], name="shop"),
        pd.Index([1, "1", True], dtype=object),
        pd.Index([False, True]),
        pd.Index([], dtype=float),
        pd.to_datetime(["2024-03-30", "2024-04-01"]),
        pd.to_datetime(["2024-03-30", "2024-04-01"]).tz_localize("Europe/Paris"),
        pd.to_datetime(["2024-03-30T01:00+02:00"]),
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.interval_range(0, 2),
        pd.CategoricalIndex(["b", "a"], categories=["b", "c", "a"], ordered=True),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["x", "y"]),
    ],
    ids=range(11),
)
def test_labels_of_every_type(labels):
    frame = pd.DataFrame({"x": np.arange(len(labels)), 0: labels.to_flat_index()}, index=labels)
    pd.testing.assert_frame_equal(there_and_back(frame), frame)
    pd.testing.assert_series_equal(there_and_back(frame[0]), frame[0])


def test_long_columns_of_any_type_stay_out_of_the_manifest():
    n = 3_000
    labels = [f"é{at}\0" for at in range(n - 1)]
    frame = pd.DataFrame(
        {
            "text": [*labels, None],
            "objects": pd.Series([*labels, None], dtype=object),
            "flags": pd.array(np.resize([True, False, None], n), dtype="boolean"),
            "zoned": pd.date_range("2024-01-01", periods=n, freq="h", tz="Europe/Paris"),
        }
    )
    encoder = Encoder(rows=True)
    tree = encoder.node(frame, "frame")
    assert len(str(tree)) < 3_000
    found = Decoder(encoder.arrays).value(tree)
    assert found["zoned"].equals(frame["zoned"])
    for name in ("text", "objects", "flags"):
        assert found[name].dropna().to_dict() == frame[name].dropna().to_dict()
