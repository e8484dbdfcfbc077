"""Whole commands, from start to exit: with nothing compiled, and again."""

import sys
import tempfile
from pathlib import Path

from .harness import options, print_table, run_process


def main() -> None:
    folder = options(__doc__).parse_args().data
    program = str(Path(sys.executable).with_name("taskwise"))
    commands = [
        "demo",
        "fit groups school.csv --target score --task school",
        "fit quantiles cps1988.csv --target wage",
    ]
    rows = []
    for command in commands:
        words = [str(folder / word) if word.endswith(".csv") else word for word in command.split()]
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (run_process([program, *words], {"NUMBA_CACHE_DIR": cache}) for _ in "12")
        memory = round(max(cold.megabytes, warm.megabytes))
        figures = {"First run, s": cold.seconds, "Later, s": warm.seconds, "Peak MB": memory}
        rows.append({"Command": f"`taskwise {command}`", **figures})
    print_table("Commands", rows)

    starts = {
        "import sklearn.linear_model": [sys.executable, "-c", "import sklearn.linear_model"],
        "import taskwise": [sys.executable, "-c", "import taskwise"],
        "taskwise --help": [program, "--help"],
    }
    times = {
        name: min(run_process(words).seconds for _ in range(3)) for name, words in starts.items()
    }
    peer = times["import sklearn.linear_model"]
    rows = [{"Start": f"`{name}`", "s": time, "Ratio": time / peer} for name, time in times.items()]
    print_table("Starting up", rows)


if __name__ == "__main__":
    main()
