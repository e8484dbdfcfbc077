"""The two promises: released programs keep working, and released model files open whole."""

import json
from pathlib import Path

import pytest

import taskwise as tw
from tests.release import cases
from tests.release.freeze import fit_job, predict_job
from tests.release.outputs import flags, outputs, signatures

RELEASE = Path(__file__).parent / "format1"  # written by commit 8815ee5
# Defaults that were changed on purpose. Each released value can still be asked for.
NEW_DEFAULTS = {"taskwise.QuantilePathRegressor": {"location": "'auto'"}}


def recorded(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def corrected(name):
    """What the release said, but for the results that it got wrong (see docs/upgrading.md)."""
    expected = recorded(name)
    if name == "costs_first_class":  # scikit-learn wants scores above zero for classes_[1]
        expected["decision_function"] = [-score for score in expected["decision_function"]]
    return expected


def assert_holds(found, expected, where=""):
    """``found`` has all of ``expected``, to 1e-9. It may have gained keys and columns."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert key in found, f"{where}/{key} is gone"
            assert_holds(found[key], item, f"{where}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for one, other in zip(found, expected, strict=True):
            assert_holds(one, other, where)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-9, nan_ok=True), where
    else:
        assert found == expected, where


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases.write_files(tmp_path)


@pytest.mark.parametrize("name", cases.estimators())
def test_a_released_model_says_the_same_also_once_saved_again(name, tmp_path):
    _, rows = cases.estimators()[name]
    model = tw.load(RELEASE / f"{name}.model")
    tw.save(model, tmp_path / "again")
    for each in (model, tw.load(tmp_path / "again")):
        assert_holds(outputs(each, *rows), corrected(name))


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("name", cases.JOBS)
def test_a_released_job_keeps_its_predictions_and_its_keys(name):
    expected, path = recorded(f"job_{name}"), RELEASE / f"job_{name}.model"
    tw.save(tw.load(path), "again")
    for each in (path, "again"):
        assert_holds(predict_job(name, each), expected["predict"])
    assert set(expected["keys"]) <= set(fit_job(name))


def test_released_signatures_still_take_the_same_calls():
    found = signatures()
    for path, released in recorded("signatures").items():
        for name, default in NEW_DEFAULTS.get(path, {}).items():
            released[name][1] = default
        assert_holds(found[path], released, path)
        positional = [name for name, (kind, _) in released.items() if kind.startswith("POSITIONAL")]
        assert list(found[path])[: len(positional)] == positional, path
        added = [default for name, (_, default) in found[path].items() if name not in released]
        assert "required" not in added, path


def test_released_flags_remain_and_no_new_one_is_required():
    found = flags()
    for command, released in recorded("flags").items():
        assert_holds(found[command], released, command)
        assert not any(found[command][flag] for flag in found[command].keys() - released), command
