"""What all benchmarks share: options, clocks, R and tables."""

import argparse
import inspect
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd


class Usage(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str


def options(description: str | None) -> argparse.ArgumentParser:
    """Return a parser that has ``--data``."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="folder of the data sets")
    return parser


def warm_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the median time of ``work``, after one call that pays for compilation."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def seconds(work: Callable[[], object]) -> float:
    """Return the time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_process(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Usage:
    """Run a command to its end, and return its time, peak memory and standard output."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **(environment or {})}
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command, output)
    return Usage(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def run_r(code: str, timeout: float | None = None, /, **frames: pd.DataFrame) -> str:
    """Run R code with each frame loaded under its keyword, and return what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, frame in frames.items():
            frame.to_csv(Path(folder, f"{name}.csv"), index=False)
            lines.append(f'{name} <- read.csv("{name}.csv", stringsAsFactors = TRUE)')
        Path(folder, "peer.R").write_text("\n".join([*lines, code]), encoding="utf-8")
        return subprocess.check_output(
            ["Rscript", "peer.R"], cwd=folder, text=True, timeout=timeout
        )


def print_table(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Print rows as a Markdown table, with floats to four significant digits."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns)]
    for row in rows:
        cells = [row.get(column, "") for column in columns]
        lines.append([f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    print(f"### {title}\n\n{table}\n", flush=True)


def run_python(function: Callable[..., object], *arguments: object) -> Usage:
    """Call a benchmark's function in a new process, imports included, and print what it returns."""
    module = Path(inspect.getfile(function)).stem
    call = f"m.{function.__name__}(*pickle.loads({pickle.dumps(arguments)!r}))"
    return run_process(
        [sys.executable, "-c", f"import pickle, benchmarks.{module} as m; print({call})"]
    )
