"""The two promises: released programs keep working, and released model files open whole."""

import json
import re
from pathlib import Path

import pytest

import taskwise as tw
from tests.release import format1_cases, format2_cases
from tests.release.freeze import fit_job, predict_job
from tests.release.outputs import flags, outputs, signatures

HERE = Path(__file__).parent
RELEASES = {"format1": format1_cases, "format2": format2_cases}  # commits 8815ee5 and 032e7b5
MODELS = {release: cases.estimators() for release, cases in RELEASES.items()}
PREDICTIONS = {
    "predict", "predict_interval", "predict_proba", "decision_function", "std", "mean_interval",
    "cdf", "quantiles", "cost", "theta", "later",
}  # fmt: skip
STAGED = ("_default", "_trees", "_counts", "_logged", "_given")  # cases with a first stage
# Defaults that were changed on purpose. Each released value can still be asked for.
NEW_DEFAULTS = {
    "taskwise.QuantilePathRegressor": {"location": "'auto'", "cv": "'auto'"},
    "taskwise.CostPathClassifier": {"cv": "'auto'"},
}


def recorded(release, name):
    return json.loads((HERE / release / f"{name}.json").read_text())


def corrected(release, name):
    """What the release said, but for the results that it got wrong (see docs/upgrading.md)."""
    expected = recorded(release, name)
    if name.startswith("drift"):  # the limits of effects took the rows as independent
        for limit in ("lower", "upper"):
            del expected["effects"][1]["columns"][limit]
    if name == "costs_first_class":  # scikit-learn wants scores above zero for classes_[1]
        expected["decision_function"] = [-score for score in expected["decision_function"]]
    if name in ("job_quantiles", "job_quantiles_by_task", "job_costs", "job_costs_amounts"):
        # These tables do not apply under a first stage.
        expected["keys"] = [key for key in expected["keys"] if not re.search("effects|shared", key)]
    if release == "format2" and name.startswith(("quantiles", "costs")) and name.endswith(STAGED):
        for limit in ("lower", "upper"):  # they left out the first stage's own noise
            del expected["effects"][1]["columns"][limit]
    if name.startswith("precision"):  # a task's ``n`` was the sum of its precisions
        del expected["influence"]["table"]["columns"]["n"]
    if summary := expected.get("summary"):
        del summary["variances"]
        if any(
            note.startswith("Predictions and effects move") for note in summary.get("notes", [])
        ):
            # These were not the variances that predict.
            del summary["components"], summary["correlations"]
        summary.pop("notes", None)
    return expected


def assert_holds(found, expected, where=""):
    """``found`` has all of ``expected``, to 1e-8. It may have gained keys and columns."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert key in found, f"{where}/{key} is gone"
            assert_holds(found[key], item, f"{where}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for one, other in zip(found, expected, strict=True):
            assert_holds(one, other, where)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-8, nan_ok=True), where
    else:
        assert found == expected, where


def each_of(names):
    pairs = [(release, name) for release in RELEASES for name in names(release)]
    return pytest.mark.parametrize(("release", "name"), pairs)


@each_of(MODELS.get)
def test_a_released_model_says_the_same_also_once_saved_again(release, name, tmp_path):
    (_, rows), expected = MODELS[release][name], corrected(release, name)
    model = tw.load(HERE / release / f"{name}.model")
    tw.save(model, tmp_path / "again")
    for each in (model, tw.load(tmp_path / "again")):
        assert_holds(outputs(each, *rows, only=expected), expected)


@each_of(lambda release: RELEASES[release].BARE)
def test_a_released_model_without_rows_predicts_the_same(release, name, tmp_path):
    (_, rows), whole = MODELS[release][name], corrected(release, name)
    expected = {key: whole[key] for key in PREDICTIONS & set(whole)}
    model = tw.load(HERE / release / f"{name}_bare.model")
    tw.save(model, tmp_path / "again")
    for each in (model, tw.load(tmp_path / "again")):
        assert_holds(outputs(each, *rows, only=expected), expected)


@pytest.fixture
def cases(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RELEASES[release].write_files(tmp_path)
    return RELEASES[release]


@each_of(lambda release: RELEASES[release].JOBS)
def test_a_released_job_keeps_its_predictions(release, name, cases):
    tw.save(tw.load(path := HERE / release / f"job_{name}.model"), "again")
    for each in (path, "again"):
        assert_holds(predict_job(cases, name, each), corrected(release, f"job_{name}")["predict"])


@each_of(lambda release: RELEASES[release].JOBS)
def test_a_released_command_still_runs_and_keeps_its_keys(release, name, cases):
    assert set(corrected(release, f"job_{name}")["keys"]) <= set(fit_job(cases, name, "new"))


@pytest.mark.parametrize("release", RELEASES)
def test_released_signatures_still_take_the_same_calls(release):
    found = signatures()
    for path, released in recorded(release, "signatures").items():
        for name, default in NEW_DEFAULTS.get(path, {}).items():
            released[name][1] = default
        for name, (_, default) in found[path].items():
            if released.get(name, [None, None])[1] == "required":  # it may have become optional
                released[name][1] = default
        assert_holds(found[path], released, path)
        positional = [name for name, (kind, _) in released.items() if kind.startswith("POSITIONAL")]
        assert list(found[path])[: len(positional)] == positional, path
        added = [default for name, (_, default) in found[path].items() if name not in released]
        assert "required" not in added, path


@pytest.mark.parametrize("release", RELEASES)
def test_released_flags_remain_and_no_new_one_is_required(release):
    found = flags()
    for command, released in recorded(release, "flags").items():
        assert released.keys() <= found[command].keys(), command
        for flag, is_required in found[command].items():
            assert released.get(flag) or not is_required, f"{command} {flag}"
