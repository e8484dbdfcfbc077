"""What all benchmarks share: options, clocks, fresh processes, R and tables."""

import argparse
import multiprocessing
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from shutil import which
from typing import Any, Literal, NamedTuple

import pandas as pd

Row = Mapping[str, object]

RESULTS = Path(__file__).with_name("results")


class Settings(NamedTuple):
    data: Path
    max_rows: int = 10**6  # of the growth curves; the cluster gets ten times as many
    n_seeds: int = 200  # of simulations
    results: Path = RESULTS
    refit_peers: bool = False  # whose accuracy is stored


class Table(NamedTuple):
    title: str
    note: str
    rows: Sequence[Row]

    def markdown(self) -> str:
        """Floats get three significant digits; give anything finer as text."""
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [columns, ["---"] * len(columns)]
        lines += [[_cell(row.get(column, "")) for column in columns] for row in self.rows]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n\n".join(filter(None, [self.title and f"### {self.title}", self.note, grid]))


class Headline(NamedTuple):
    """A row of the table that opens the page."""

    measure: str
    ours: str
    peer: str


class Section(NamedTuple):
    """A part of the page. A module of this package adds one by defining ``SECTION``.

    Each piece is measured in a new process and stored by itself. Tables of the same title are
    joined, in the order of the pieces, and ``summary`` gets them as frames, by title.
    """

    title: str
    order: int  # its place on the page
    pieces: Mapping[str, Callable[[Settings], Table | list[Table]]]
    summary: Callable[[dict[str, pd.DataFrame]], list[Headline]] = lambda tables: []
    threads: Literal[1, 2] = 2


def measure_piece(module: str, piece: str, settings: Settings) -> list[Table]:
    measured = import_module(f"{__package__}.{module}").SECTION.pieces[piece](settings)
    return [measured] if isinstance(measured, Table) else measured


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:#.3g}".removesuffix(".")
    return f"{value:,}" if isinstance(value, int) else str(value)


def print_table(title: str, rows: Sequence[Row]) -> None:
    """Print rows as a Markdown table, with floats to four significant digits."""
    finer = [
        {key: f"{cell:.4g}" if isinstance(cell, float) else str(cell) for key, cell in row.items()}
        for row in rows
    ]
    print(Table(title, "", finer).markdown(), end="\n\n", flush=True)


def options(description: str | None) -> argparse.ArgumentParser:
    """Return a parser that has ``--data``."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="folder of the data sets")
    return parser


@cache
def installed(peer: str) -> bool:
    """Whether a Python module, or one of the R packages, is there to be run."""
    if peer not in ("lme4", "quantreg", "glmmTMB", "ordinal"):
        return find_spec(peer) is not None
    check = ["Rscript", "-e", f"library({peer})"]
    return bool(which("Rscript")) and subprocess.run(check, capture_output=True).returncode == 0


def seconds(work: Callable[[], object]) -> float:
    """Return the time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warm_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the median time of ``work``, after one call that pays for compilation."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def peak_megabytes(status: str | None = None) -> int:
    """The peak resident memory of this process. Unlike getrusage's, it is not inherited."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", status or Path("/proc/self/status").read_text())
    return round(int(kilobytes) / 1024)


def isolated(function: Callable[..., Any], *arguments: object) -> tuple[Any, int]:
    """Call a function in a new process, and return its result and that process's peak MB."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(sender, function, arguments))
    process.start()
    sender.close()  # so that a crash ends the wait
    try:
        return receiver.recv()
    finally:
        process.join()


def _report(sender: Connection, function: Callable[..., Any], arguments: Sequence[object]) -> None:
    sender.send((function(*arguments), peak_megabytes()))


class Timing(NamedTuple):
    cold: float  # the first call in a new process
    warm: float  # the median of later calls
    megabytes: int
    result: Any

    def cells(self) -> dict[str, object]:
        return {"Cold, s": self.cold, "Warm, s": self.warm, "Peak MB": self.megabytes}


def time_python(function: Callable[..., Any], *arguments: object, repeats: int = 3) -> Timing:
    """Time a function in a process of its own. Without ``repeats``, the one call counts as both."""
    (times, result), megabytes = isolated(_repeat, partial(function, *arguments), repeats)
    return Timing(times[0], statistics.median(times[1:] or times), megabytes, result)


def _repeat(work: Callable[[], Any], repeats: int) -> tuple[list[float], Any]:
    start, result = time.perf_counter(), work()
    return [time.perf_counter() - start, *(seconds(work) for _ in range(repeats))], result


def time_r(
    setup: str, call: str, result: str, repeats: int, timeout: float | None, **frames: pd.DataFrame
) -> Timing:
    """Time an R ``call``, without starting R or reading the data; ``result`` may use its value."""
    code = f"""
        {setup}
        quietly <- function(work) suppressWarnings(suppressMessages(work))
        times <- replicate({1 + repeats}, system.time(value <<- quietly({call}))[["elapsed"]])
        cat("\\n@", times, "@", format({result}, digits = 10), "@", readLines("/proc/self/status"))
    """
    times, values, status = run_r(code, timeout, **frames).split("@", 3)[1:]
    cold, *later = map(float, times.split())
    numbers = list(map(float, values.split()))
    return Timing(cold, statistics.median(later or [cold]), peak_megabytes(status), numbers)


def run_r(code: str, timeout: float | None = None, /, **frames: pd.DataFrame) -> str:
    """Run R code with each frame loaded under its keyword, and return what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, frame in frames.items():
            frame.to_csv(Path(folder, f"{name}.csv"), index=False)
            kinds = ", ".join(
                '"numeric"' if column.dtype.kind in "iuf" else '"factor"'
                for _, column in frame.items()
            )
            lines.append(f'{name} <- read.csv("{name}.csv", colClasses = c({kinds}))')
        Path(folder, "peer.R").write_text("\n".join([*lines, code]), encoding="utf-8")
        return subprocess.check_output(
            ["Rscript", "peer.R"], cwd=folder, text=True, timeout=timeout
        )


def run_command(command: Sequence[str], **environment: str) -> tuple[float, int]:
    """Run a command to its end, and return its time and its peak MB, or this process's if more."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env={**os.environ, **environment}
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return time.perf_counter() - start, round(usage.ru_maxrss / 1024)
