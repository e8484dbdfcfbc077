import io
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from taskwise.cli import main

# Only recent releases of pandas read every float to its last bit by default.
EXACT = {"float_precision": "round_trip"} if pd.__version__.startswith("2.") else {}


class Run(NamedTuple):
    status: int
    out: str
    err: str

    def csv(self, **options):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), **EXACT, **options)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """``run("fit ...")`` is that command line, in a folder of its own and 80 columns wide."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(command, *more):
        status = main([*command.split(), *more])
        out, err = capsys.readouterr()
        # Whether this process has yet compiled the solvers, or is slow, is no concern of a test.
        lines = err.splitlines(keepends=True)
        lines = [line for line in lines if not line.startswith(("Compiling", "Progress"))]
        return Run(status, out, "".join(lines))

    return run


@pytest.fixture
def shops(run):
    """Sales rise by 2 a unit of price; shop 007 is 3 above the rest. Saved as shops.csv."""
    generator = np.random.default_rng(0)
    n_rows = 160
    frame = pd.DataFrame(
        {
            "shop": np.resize(["007", "7", "NA", "Elm", "Oak"], n_rows),
            "price": generator.normal(size=n_rows),
            "size": generator.choice(["big", "small"], n_rows),
        }
    )
    noise = 0.5 * generator.normal(size=n_rows)
    frame["sales"] = 20 + 2 * frame["price"] + 3 * (frame["shop"] == "007") + noise
    frame.to_csv("shops.csv", index=False)
    return frame
