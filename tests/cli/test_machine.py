"""Narrow terminals, full disks, folders that take no file, and the ends of the calendar."""

import errno
import io
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import taskwise as tw
from taskwise.cli import main
from taskwise.cli.render import print_findings
from taskwise.jobs.findings import Findings, Table

FIT = "fit groups shops.csv --target sales --task shop"


@pytest.mark.parametrize("width", [20, 50, 60, 70, 100])
def test_a_figure_is_never_cut(capsys, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    figures = {f"a long heading {at}": [4_590_000 + at, -12_345_678 - at] for at in range(7)}
    frame = pd.DataFrame({"name": ["a rather long name " * 3, "b"], **figures})
    fields = dict.fromkeys(Findings.__dataclass_fields__)
    fields |= {"title": "", "sentences": [], "tables": {"t": Table("Sales", frame)}}
    print_findings(Findings(**fields))
    out = capsys.readouterr().out
    assert {f"{value:,}" for pair in figures.values() for value in pair} <= set(out.split())
    assert max(map(len, out.splitlines())) <= max(width, 40)


@pytest.mark.parametrize("option", ["--save", "--effects"])
def test_a_full_disk_loses_no_findings_and_names_the_file(run, shops, monkeypatch, option):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    answer = run(f"{FIT} {option} out")
    assert answer.status == 2
    assert "held-out" in answer.out.lower()
    assert answer.err.endswith("Error: No space left on device: 'out'.\n")
    assert os.listdir() == ["shops.csv"]


def test_a_folder_that_takes_no_new_file_is_found_before_the_fit(run, shops, monkeypatch):
    def refuse(**_):  # permissions would not stop root, who runs CI
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), ".hidden")

    Path("old.model").write_text("good")
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    monkeypatch.setattr(tw.AdditiveRegressor, "fit", None)
    answer = run(f"{FIT} --save old.model")
    assert answer.status == 2
    assert answer.err.startswith("Error: Cannot write 'old.model': its folder takes no new file")


def test_predict_spells_out_escape_codes_on_a_terminal_alone(run, shops, monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    tw.save(tw.AdditiveRegressor("shop", smooth=[]).fit(shops[["shop"]], shops["sales"]), "model")
    Path("new.csv").write_text("shop,\x1b[1mnote\nElm,\x1b[2Jgone\n")
    assert "\x1b[2Jgone" in run("predict model new.csv").out
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream := io.TextIOWrapper(Terminal()))
        assert main(["predict", "model", "new.csv"]) == 0
    assert re.match(
        rb"shop,\\x1b\[1mnote,prediction\s+Elm,\\x1b\[2Jgone,", stream.buffer.getvalue()
    )


@pytest.mark.parametrize(
    "model",
    [
        tw.AdditiveRegressor("shop", smooth=[], varying=[]),
        tw.QuantilePathRegressor(alpha=1.0, basis="linear"),
        tw.DriftPathRegressor("day", window="3000D", alpha=1.0, basis="linear"),
    ],
    ids=["groups", "quantiles", "drift"],
)
def test_the_last_day_of_the_calendar_in_a_report(shops, model):
    if hasattr(model, "time") and pd.__version__.startswith("2."):
        pytest.skip("needs pandas 3 for a time column that spans more than 292 years")
    days = np.datetime64("2024-01-01", "s") + np.arange(len(shops)) * 86_400
    days[-3:] = np.datetime64("9999-12-31")
    X, y = shops[["shop"]].assign(day=days), shops["price"] + 5 * (days == days[-1])
    tw.write_report(model.fit(X, y), X, y, "report.html")
    assert "data:image/svg" in Path("report.html").read_text()
