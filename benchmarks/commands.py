"""Whole commands, from start to exit: with nothing compiled, and again."""

import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from .harness import Headline, Row, Section, Table, run_command

PROGRAM = str(Path(sys.executable).with_name("taskwise"))
COMMANDS = [
    "demo",
    "fit groups school.csv --target score --task school",
    "fit quantiles cps1988.csv --target wage",
    "fit costs german_numer.csv --target label",
    "fit drift noaa_weather.csv --target label --time t",
]
_MAKE_ROWS = """
from taskwise import *
from benchmarks.groups_speed import make_tasks
X = make_tasks({rows}, {rows} // 100)
y, t = X.pop("y"), X.index
model = {model}
print(flush=True)
while True:
    model.fit({arguments})
"""
_LONG_FITS = {
    'AdditiveRegressor("task")': (1, "X, y"),
    "QuantilePathRegressor()": (1, "X, y"),
    "CostPathClassifier()": (10, "X, y > 0"),
    'DriftPathRegressor("t")': (10, "X.assign(t=t), y"),
    'SharedFeatureRegressor("task")': (10, "X, y"),
    'MultiTaskSVR("task")': (50, "X, y"),
}


def _command(folder: Path, command: str) -> Row:
    words = [str(folder / word) if word.endswith(".csv") else word for word in command.split()]
    with tempfile.TemporaryDirectory() as cache:
        runs = [run_command([PROGRAM, *words], NUMBA_CACHE_DIR=cache) for _ in range(4)]
    (first, *later), memory = zip(*runs, strict=True)
    usual = statistics.median(later)
    figures = {"First run, s": first, "Later, s": usual, "Ratio": first / usual}
    return {"Command": f"`taskwise {command}`", **figures, "Peak MB": max(memory)}


def _starts() -> list[Row]:
    starts = {
        "import sklearn.linear_model": [sys.executable, "-c", "import sklearn.linear_model"],
        "import taskwise": [sys.executable, "-c", "import taskwise"],
        "taskwise --help": [PROGRAM, "--help"],
    }
    times = {name: min(run_command(words)[0] for _ in range(3)) for name, words in starts.items()}
    peer = times["import sklearn.linear_model"]
    return [{"Start": f"`{name}`", "s": each, "Ratio": each / peer} for name, each in times.items()]


def _interrupt(code: str, after: float) -> float:
    """Return the time from Ctrl-C, so long into a fit, until the caller gets the exception."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell makes its background jobs, and so their children, ignore the signal.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen([sys.executable, "-c", listen + code], text=True, **pipes) as process:
        process.stdout.readline()
        time.sleep(after)
        process.send_signal(signal.SIGINT)
        start = time.perf_counter()
        if not any(line.startswith("KeyboardInterrupt") for line in process.stderr):
            raise RuntimeError(f"The fit ended for another reason than Ctrl-C:{code}")
        return time.perf_counter() - start


def _interrupts(max_rows: int) -> list[Row]:
    rows = []
    for model, (fewer, arguments) in _LONG_FITS.items():
        code = _MAKE_ROWS.format(rows=max_rows // fewer, model=model, arguments=arguments)
        slowest = max(_interrupt(code, after) for after in (2, 7))
        rows.append({"Fit": f"`{model}`", "Rows": max_rows // fewer, "Stops within, s": slowest})
    return rows


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    demo = tables["From start to exit"].iloc[0]
    times = f"{demo['Later, s']:.1f} s; {demo['First run, s']:.0f} s the first time"
    return [Headline(f"{demo['Command']}, from start to exit", times, "")]


SECTION = Section(
    "Commands",
    90,
    {
        "jobs": lambda settings: Table(
            "From start to exit",
            "The first run includes compiling the solvers, in part on the second core.",
            [_command(settings.data, command) for command in COMMANDS],
        ),
        "start": lambda settings: Table("Starting up", "", _starts()),
        "interrupt": lambda settings: Table(
            "Ctrl-C",
            "The slower of two, 2 and 7 seconds into a fit.",
            _interrupts(settings.max_rows),
        ),
    },
    _summary,
)
