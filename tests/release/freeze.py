"""``python -m tests.release.freeze FOLDER`` records the installed taskwise, once it is released.

The folder must be new: its files stand for those that users hold, so none is ever rewritten.
"""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

import taskwise as tw
from taskwise.cli import main
from tests.release import cases
from tests.release.outputs import flags, json_keys, outputs, plain, signatures


def command(text, *more):
    """What a command prints; it must succeed."""
    with contextlib.redirect_stdout(out := io.TextIOWrapper(io.BytesIO(), write_through=True)):
        assert main([*text.split(), *map(str, more)]) == 0
    return out.buffer.getvalue().decode()


def fit_job(name, *more):
    return sorted(json_keys(json.loads(command(f"fit {cases.JOBS[name]} --json", *more))))


def predict_job(name, path):
    printed = command("predict", path, "shops.csv", *cases.PREDICT_OPTIONS.get(name, "").split())
    return plain(pd.read_csv(io.StringIO(printed)).iloc[:, 7:])


def freeze(folder):
    folder.mkdir()
    record = {"signatures": signatures(), "flags": flags()}
    for name, (model, rows) in cases.estimators().items():
        tw.save(model.fit(*rows), folder / f"{name}.model")
        record[name] = outputs(model, *rows)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        cases.write_files(Path())
        for name in cases.JOBS:
            keys = fit_job(name, "--save", path := folder / f"job_{name}.model")
            record[f"job_{name}"] = {"keys": keys, "predict": predict_job(name, path)}
    for name, content in record.items():
        (folder / f"{name}.json").write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve())
