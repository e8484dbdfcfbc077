"""Run the code of pages of the manual, and write its output into them.

    python -m examples.guides docs/groups.md

A page runs from the top, in an empty folder. What a ``python`` block prints goes into a block
titled "Output" after it. In a ``console`` block, each ``$ taskwise ...`` is followed by its
standard output, or by the first lines of that if it ends in ``| head -n N``. A comment
``<!-- data: PATH -->`` puts that file of the benchmark data sets in the folder.
"""

import argparse
import io
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

import matplotlib.pyplot as plt
import pandas as pd

from taskwise import cli

OUTPUT = '```text title="Output"'
BLOCK = re.compile(
    rf"^```(python|console)\n(.*?)^```\n(?:\n{OUTPUT}\n.*?^```\n)?", re.MULTILINE | re.DOTALL
)
DATA_FILE = re.compile(r"<!-- data: (\S+) -->")
_DATA = Path(os.environ.get("TASKWISE_DATA", Path(__file__).parents[2] / "shared/data")).resolve()
_NUMBER = re.compile(r"(-?\d[\d,]*(?<!,)(?:\.\d*)?(?:e[-+]?\d+)?)")


def with_output(page: str) -> str:
    """Return the page with the output that its code gives now."""
    names: dict[str, Any] = {"__name__": "__main__"}

    def run(block: re.Match[str]) -> str:
        language, code = block.groups()
        if language == "console":
            commands = [line for line in code.splitlines() if line.startswith("$ ")]
            return f"```console\n{''.join(map(_run_command, commands))}```\n"
        printed = _printed(lambda: exec(code, names))
        return f"```python\n{code}```\n" + (printed and f"\n{OUTPUT}\n{printed}```\n")

    plt.switch_backend("agg")
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.dict(os.environ, COLUMNS="100"),
        pd.option_context("display.width", 100, "display.max_columns", 20),
    ):
        for name in DATA_FILE.findall(page):
            shutil.copy(_DATA / name, folder)
        try:
            return BLOCK.sub(run, page)
        finally:
            plt.close("all")


def _run_command(line: str) -> str:
    command, _, n_lines = line.partition(" | head -n ")
    _, program, *arguments = shlex.split(command)

    def run() -> None:
        if program != "taskwise" or cli.main(arguments):
            raise RuntimeError(f"This is not a taskwise command that succeeds: {line}")

    lines = _printed(run).splitlines(keepends=True)
    return "".join([line, "\n", *lines[: int(n_lines or len(lines))]])


def _printed(work: Callable[[], object]) -> str:
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with redirect_stdout(stream):
        work()
    stream.seek(0)
    return "".join(f"{line.rstrip()}\n" for line in stream.read().rstrip().splitlines())


def agree(shown: str, real: str) -> bool:
    """Whether two texts differ only as they may between versions of the libraries.

    That is in spacing, in the names of dtypes, and in each number by 2% or one in its last digit.
    """
    first, second = (
        _NUMBER.split(re.sub(r"dtype(: |=)'?\w+|[-─]{2,}", "", text)) for text in (shown, real)
    )
    words = ["".join(part.split()) for part in first[::2]]
    return words == ["".join(part.split()) for part in second[::2]] and all(
        map(_close, first[1::2], second[1::2])
    )


def _close(first: str, second: str) -> bool:
    def last_digit(number: str) -> float:
        digits, _, exponent = number.partition("e")
        return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))

    a, b = (float(number.replace(",", "")) for number in (first, second))
    unit = min(last_digit(first), last_digit(second))  # trailing zeros may have been left off
    if first.endswith(".0") and second.endswith(".0"):  # counts, printed as floats
        unit = 1.0
    return abs(a - b) <= max(1.01 * unit, 0.02 * abs(a), 1e-5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pages", nargs="+", type=Path)
    for path in parser.parse_args().pages:
        path.write_text(with_output(path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
