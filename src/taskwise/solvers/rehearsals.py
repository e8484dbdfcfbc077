"""Compiling on an idle core: another process solves a tiny problem, and so fills numba's cache."""

import atexit
import gc
import os
import sys
import threading
from importlib import import_module
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, Literal

import numpy as np
from joblib import cpu_count
from numba.core import event

from .compiling import HELPERS

Solver = Literal["path", "trees", "online"]


def _path() -> None:
    from .path import Bounds, Problem, solve_path

    x, ones = np.arange(3.0), np.ones((2, 3))
    solve_path(Problem(x[:, None], x, Bounds.linear((0, 1), -ones, ones), (0, 1), 0.0, 1.0), 1.0)


def _trees() -> None:
    from .losses import Loss
    from .trees import Bins, TreeOptions, boost

    x = np.arange(4.0)
    bins = Bins.learn(x[:, None], x + 1, np.array([False]))
    binned, folds = bins.transform(x[:, None]), np.arange(4) % 2
    boost(bins, binned, x, x + 1, folds, 0.0, Loss("huber"), TreeOptions(), 0)[0].predict(binned)


def _online() -> None:
    from .online import Regrets, aggregate

    one, times = np.ones(1), np.arange(2)
    aggregate(Regrets.none(1), one[:, None], one[:, None], one, one, times, times[:1], True)


# Each solver's rehearsal, and the module of its kernels.
REHEARSALS = {
    "path": (_path, "path.kernel"),
    "trees": (_trees, "trees.kernel"),
    "online": (_online, "online"),
}


class _NotCompiledError(Exception):
    pass


class _Refusal(event.Listener):
    def on_start(self, started: Any) -> None:
        raise _NotCompiledError(started.data["dispatcher"].stats.cache_path)

    def on_end(self, _: Any) -> None:
        pass


def compile_ahead(*solvers: Solver) -> None:
    """Start compiling those ``solvers`` that are not in the cache.

    A kernel that is wanted before its process has ended waits for it. If that process fails, the
    kernel is compiled here as usual.
    """
    for solver in solvers if cpu_count() > 1 else ():  # which heeds a container's limits
        rehearse, module = REHEARSALS[solver]
        module = import_module(f"{__package__}.{module}").__name__
        if module in HELPERS:
            continue
        try:
            with event.install_listener("numba:compile", _Refusal()):
                rehearse()
        except _NotCompiledError as missing:
            if missing.args[0] is not None:  # there is a cache, through which to hand it over
                # -P keeps the user's own files, in the current folder, from being imported.
                command = [sys.executable, "-P", "-m", __name__, solver]
                HELPERS[module] = helper = Popen(
                    command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL
                )
                atexit.register(_end, helper)


def _end(helper: Popen[bytes]) -> None:
    helper.kill()
    helper.communicate()


def _end_with_parent() -> None:
    """A parent that is killed cannot end this process, but its end of the pipe closes."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    gc.disable()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    REHEARSALS[sys.argv[1]][0]()
    os._exit(0)  # without taking apart all that the compiler has built
