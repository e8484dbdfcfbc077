"""The whole of ``taskwise fit groups`` on many levels and categories, against one fit."""

import gc
import io
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor
from taskwise.cli import main

from .commands import PROGRAM
from .harness import Row, Section, Settings, Table, run_command, warm_seconds


def _crossed_rows() -> pd.DataFrame:
    random, n_rows = np.random.default_rng(0), 50_000
    user, item = random.integers(3_000, size=n_rows), random.integers(2_000, size=n_rows)
    x, z, noise = random.normal(size=(3, n_rows))
    y = x + z / 2 + random.normal(size=3_000)[user] + random.normal(0, 0.7, 2_000)[item] + noise
    return pd.DataFrame({"user": user, "item": item, "x": x, "z": z, "y": y}).round(4)


def _rows_of_many_categories() -> pd.DataFrame:
    random, n_rows = np.random.default_rng(0), 4_000
    frame = pd.DataFrame({"x": random.normal(size=n_rows)})
    y = frame["x"] + random.normal(size=n_rows)
    for name, n_levels in {"group": 40, "postcode": 600, "product": 300}.items():
        codes = random.integers(n_levels, size=n_rows)
        frame[name] = [f"{name}{code}" for code in codes]
        y += random.normal(size=n_levels)[codes]
    return frame.assign(y=y).round(4)


def _whole_command(name: str, frame: pd.DataFrame, tasks: list[str]) -> Row:
    X, y = frame.drop(columns="y"), frame["y"]
    fit = warm_seconds(lambda: AdditiveRegressor(tasks).fit(X, y), 2)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "rows.csv"), index=False)
        words = ["fit", "groups", str(path), "--target", "y", *(f"--task={each}" for each in tasks)]
        gc.set_threshold(100_000)  # as the program does for its own process
        with redirect_stdout(io.StringIO()):
            warm = warm_seconds(lambda: main(words), 2)
        whole = run_command([PROGRAM, *words])[0]
    figures = {"One fit, s": fit, "Command, s": warm, "Ratio": warm / fit}
    return {"Data": name, **figures, "From start to exit, s": whole}


def _large_groups(_: Settings) -> Table:
    rows = [
        _whole_command("50,000 rows, 3,000 × 2,000 levels", _crossed_rows(), ["user", "item"]),
        _whole_command(
            "4,000 rows, features of 600 and 300 categories", _rows_of_many_categories(), ["group"]
        ),
    ]
    note = (
        "`fit groups` with its reading, two holdouts, baselines and diagnostics, against one fit "
        "of the default model. The first three columns leave out starting up."
    )
    return Table("", note, rows)


SECTION = Section("Commands on many levels and categories", 91, {"whole": _large_groups}, threads=1)
