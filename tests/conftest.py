import gc
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

DATA = Path(os.environ.get("TASKWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))

# The libraries leave a million objects, which Python would search for cycles far too often.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a file's tests in one process, which then makes their fixtures and kernels once."""
    for item in items:
        if not item.get_closest_marker("xdist_group") and item.path.name != "test_docs.py":
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    """The tests run in several processes, which would fight over the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def data_folder():
    if not DATA.is_dir():
        pytest.skip("needs the benchmark data sets: set TASKWISE_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def read_data(data_folder):
    """``read_data("school")`` is that benchmark data set as a frame."""
    return lambda name: pd.read_csv(data_folder / f"{name}.csv")


@pytest.fixture(scope="session")
def run_r():
    """``run_r(code)`` is what the R code prints."""
    if shutil.which("Rscript") is None:
        pytest.skip("needs R with lme4 and quantreg")
    return lambda code: subprocess.check_output(["Rscript", "-e", code], text=True)
