import os
import subprocess
import sys

import pytest
from joblib import cpu_count

from taskwise.solvers.rehearsals import REHEARSALS

FIT = """
import numpy as np
from numba.core import event
from taskwise.solvers.online import Regrets, aggregate
from taskwise.solvers.rehearsals import HELPERS, compile_ahead

compile_ahead("online")
forecasts, ones = np.arange(6.0).reshape(3, 2), np.ones(3)
with event.install_recorder("numba:compile") as compiled_here:
    aggregate(Regrets.none(2), forecasts, forecasts, ones, ones, np.arange(4), np.arange(3), False)
print(len(HELPERS), len(compiled_here.buffer))
"""

JOBS = """
import numpy as np, pandas as pd
from numba.core import event
from taskwise import CostPathClassifier, DriftPathClassifier
from taskwise.solvers import online, path, rehearsals, trees

for rehearse, _ in rehearsals.REHEARSALS.values():
    rehearse()
X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
CostPathClassifier().fit(X, X["a"] > X["b"] ** 2)
model = DriftPathClassifier("t", window="adaptive", past_only=True)
model.fit(X.assign(t=X.index), X["a"] > X["b"] ** 2)
kernels = [path.kernel.follow_events, trees.kernel.grow_trees, online._aggregate]
print(*(len(kernel.signatures) for kernel in kernels))
"""


def printed(code, cwd=None, **variables):
    command = [sys.executable, "-P", "-c", code]
    return subprocess.check_output(command, env=os.environ | variables, text=True, cwd=cwd).split()


@pytest.mark.skipif(cpu_count() == 1, reason="there is no idle core")
def test_another_process_compiles_once_and_ignores_the_users_own_modules(tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit")
    runs = [printed(FIT, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2)]
    assert runs == [["1", "0"], ["0", "0"]]


def test_a_helper_stops_compiling_once_its_parent_is_gone(tmp_path):
    command = [sys.executable, "-m", "taskwise.solvers.rehearsals", "path"]
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    helper = subprocess.run(command, input=b"", env=variables, capture_output=True, check=False)
    assert (helper.returncode, helper.stderr) == (1, b"")
    assert not list(tmp_path.rglob("*.nbc"))


def test_rehearsals_compile_the_very_kernels_that_models_use():
    assert printed(JOBS) == ["1"] * len(REHEARSALS)
