"""What cannot be saved or opened is refused with the reason."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import taskwise
from taskwise.store import files
from tests.store.examples import examples, fit, make_rows


@pytest.fixture(scope="module")
def model():
    return fit(examples()["additive"])


@pytest.fixture
def path(model, tmp_path):
    taskwise.save(model, tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change=lambda manifest: None, *, members=(), reseal=True):
    """Edit a saved file, with a checksum to match unless ``reseal`` is off."""
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()} | dict(members)
    manifest = json.loads(content.pop("manifest.json"))
    change(manifest)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in content.items():
            archive.writestr(name, data)
        if reseal:
            manifest["checksum"] = files._checksum(manifest["model"], manifest["arrays"], archive)
        archive.writestr("manifest.json", json.dumps(manifest))


def test_foreign_parts_are_refused_by_name_and_the_old_file_stays(path):
    def my_rule(y_true, y_pred):
        return -np.mean((y_true - y_pred) ** 2)

    before, svr = path.read_bytes(), examples()["svr"]
    for model, message in [
        (
            taskwise.BackfitRegressor("shop", smoother=Ridge()),
            "model.smoother is a Ridge from sklearn",
        ),
        (taskwise.BackfitRegressor("shop", smoother=svr, stop=my_rule), "model.stop is .*my_rule"),
    ]:
        with pytest.raises(ValueError, match=message):
            taskwise.save(fit(model), path)
    with pytest.raises(ValueError, match="model is a Ridge"):
        taskwise.save(Ridge(), path)
    with pytest.raises(NotFittedError):
        taskwise.save(taskwise.AdditiveRegressor("shop"), path)
    assert path.read_bytes() == before


def test_a_subclass_is_not_saved_as_its_parent(tmp_path):
    class Mine(taskwise.AdditiveRegressor):
        pass

    with pytest.raises(ValueError, match="is a Mine"):
        taskwise.save(fit(Mine("shop")), tmp_path / "model")


def test_a_write_that_fails_half_way_leaves_the_old_file(model, path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="too large"):
        taskwise.save(model, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_foreign_files(model, path):
    np.savez(other_zip := io.BytesIO(), x=[1])
    rewrite(path, lambda manifest: manifest.update(format="other"))
    for content in [
        path.read_bytes(),
        b"",
        b"a,b\n1,2\n",
        pickle.dumps(model),
        other_zip.getvalue(),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a taskwise model file"):
            taskwise.load(path)


def test_a_newer_format(path):
    rewrite(path, lambda manifest: manifest.update(version=4))
    with pytest.raises(ValueError, match=r"format version 4.* upgrade"):
        taskwise.load(path)


def test_a_class_is_never_looked_up_by_its_import_path(path):
    rewrite(path, lambda manifest: manifest["model"].update({"class": "collections.Counter"}))
    with pytest.raises(ValueError, match=r"class 'collections\.Counter', which .* does not know"):
        taskwise.load(path)


def test_a_field_from_a_later_release_is_refused(path):
    fields = {"labels": None, "later": 1}
    record = {"type": "record", "class": "task_index", "fields": fields}
    rewrite(path, lambda manifest: manifest["model"].update(model=record))
    with pytest.raises(ValueError, match=r"the field 'later' of 'task_index'.* upgrade"):
        taskwise.load(path)


def test_an_edited_manifest(path):
    rewrite(path, lambda manifest: manifest["model"]["parameters"].popitem(), reseal=False)
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        taskwise.load(path)


def test_arrays_of_objects_or_of_a_false_size(path):
    np.save(objects := io.BytesIO(), np.array([{}]), allow_pickle=True)
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(huge := io.BytesIO(), header)
    for member in (objects, huge):
        rewrite(path, members={"arrays/0.npy": member.getvalue()})
        with pytest.raises(ValueError, match=r"damaged.*not a plain array"):
            taskwise.load(path)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_MANIFEST_BYTES"])
def test_size_is_checked_before_anything_is_unpacked(path, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 1000)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(ValueError, match=r"too large.* 1,000"):
        taskwise.load(path)


def test_damage_is_refused_or_changes_nothing(model, path):
    X, _ = make_rows()
    whole, expected = path.read_bytes(), model.predict(X)
    refusals = []
    for position in np.random.default_rng(0).integers(len(whole), size=100):
        flipped = whole[:position] + bytes([whole[position] ^ 0x11]) + whole[position + 1 :]
        for content in (flipped, whole[:position]):
            path.write_bytes(content)
            try:
                loaded = taskwise.load(path)
            except ValueError as error:
                refusals.append(str(error))
            else:
                np.testing.assert_array_equal(loaded.predict(X), expected)
    assert len(refusals) > 150
    assert all(message.startswith(f"'{path}'") for message in refusals)
