"""The written schemas are whole, and say truly which fields hold training rows."""

import dataclasses
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import taskwise as tw
from taskwise.store.record import Record
from taskwise.store.schemas import RECORDS
from tests.store.examples import FROZEN, examples, fit, outputs


@pytest.mark.parametrize("name", RECORDS)
def test_a_schema_names_every_field_of_its_class(name):
    kind = RECORDS[name].kind
    if dataclasses.is_dataclass(kind):
        fields = {field.name for field in dataclasses.fields(kind) if field.init}
    else:
        fields = set(kind._fields)
    assert set(RECORDS[name].attributes().values()) == fields


def test_an_attribute_may_be_renamed_under_its_name_in_the_file():
    record = Record(complex, "re:real", rows="im:imag")
    assert record.read(1 + 2j, rows=True) == {"re": 1, "im": 2}
    assert record.read(1 + 2j, rows=False) == {"re": 1, "im": None}


WITH_SVR = ["svr", "backfit", "blend"]


@pytest.mark.parametrize(
    "name", [name for name in examples() if name not in WITH_SVR and "drift" not in name]
)
def test_without_rows_a_model_predicts_the_same(name, tmp_path):
    tw.save(model := fit(examples()[name]), tmp_path / "bare", rows=False)
    np.testing.assert_equal(outputs(tw.load(tmp_path / "bare")), outputs(model))


def columns_as_long_as(n_rows, path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        return sum(n_rows in np.load(io.BytesIO(archive.read(name))).shape for name in names)


@pytest.mark.parametrize(
    ("model", "at"),
    [
        (tw.QuantilePathRegressor(alpha=1.0, basis="linear"), [0.5]),
        (tw.DriftPathRegressor("t", window=30.0, alpha=1.0, basis="linear"), [96.0]),
        (tw.SharedFeatureRegressor("g", alpha=1.0), [0]),
    ],
)
def test_the_rows_are_gone_and_what_needs_them_refuses(model, at, tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 97))
    model.fit(pd.DataFrame({"x": x, "t": np.arange(97.0), "g": np.arange(97) % 3}), x + noise)
    tw.save(model, tmp_path / "whole")
    tw.save(model, tmp_path / "bare", rows=False)
    assert columns_as_long_as(97, tmp_path / "whole") >= 2
    assert columns_as_long_as(97, tmp_path / "bare") == 0
    with pytest.raises(ValueError, match="without"):
        tw.load(tmp_path / "bare").effects(at, coverage=0.9)


@pytest.mark.parametrize("name", [*WITH_SVR, "costs"])  # the released kernel is centred on rows
def test_a_model_that_predicts_from_rows_is_not_saved_without_them(name, tmp_path):
    with pytest.raises(ValueError, match="cannot be saved without its rows"):
        tw.save(tw.load(FROZEN / f"{name}.model"), tmp_path / "bare", rows=False)
    assert not list(tmp_path.iterdir())
