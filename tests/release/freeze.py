"""``python -m tests.release.freeze formatN`` records the installed taskwise, once it is released.

It fits what ``formatN_cases.py`` lists. The folder must be new: its files stand for those that
users hold, so none is ever rewritten.
"""

import contextlib
import importlib
import io
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import pandas as pd

import taskwise as tw
from taskwise.cli import main
from tests.release.outputs import flags, json_keys, outputs, plain, signatures


def command(text, *more):
    """What a command prints; it must succeed."""
    with contextlib.redirect_stdout(out := io.TextIOWrapper(io.BytesIO(), write_through=True)):
        assert main([*text.split(), *map(str, more)]) == 0
    return out.buffer.getvalue().decode()


def fit_job(cases, name, path):
    printed = command(f"fit {cases.JOBS[name]} --json --save", path)
    return sorted(json_keys(json.loads(printed)))


def predict_job(cases, name, path):
    printed = command("predict", path, "shops.csv", *cases.PREDICT_OPTIONS.get(name, "").split())
    n_given = pd.read_csv("shops.csv").shape[1]
    return plain(pd.read_csv(io.StringIO(printed)).iloc[:60, n_given:])


def save_packed(model, path, *, rows=True):
    tw.save(model, path, rows=rows)
    pack(path)


def pack(path):
    """Compress the file's members, which changes none of them."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def freeze(release):
    cases = importlib.import_module(f"tests.release.{release}_cases")
    (folder := Path(__file__).resolve().parent / release).mkdir()
    record = {"signatures": signatures(), "flags": flags()}
    for name, (model, rows) in cases.estimators().items():
        save_packed(model.fit(*rows), folder / f"{name}.model")
        record[name] = outputs(model, *rows)
        if name in cases.BARE:
            save_packed(model, folder / f"{name}_bare.model", rows=False)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        cases.write_files(Path())
        for name in cases.JOBS:
            keys = fit_job(cases, name, path := folder / f"job_{name}.model")
            pack(path)
            record[f"job_{name}"] = {"keys": keys, "predict": predict_job(cases, name, path)}
    for name, content in record.items():
        (folder / f"{name}.json").write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    freeze(sys.argv[1])
