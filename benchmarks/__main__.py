"""Run the benchmarks beside every peer that is installed, and write docs/benchmarks.md."""

import os
import re
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from textwrap import fill

from .harness import Settings, Table, installed, isolated, options, run_r

THREADS = "2"
SECTIONS = {
    "groups": "Groups: accuracy",
    "groups_speed": "Groups: speed",
    "groups_planted": "Groups: finding odd tasks",
    "cluster": "Groups on Dask",
    "quantiles": "Quantiles: accuracy",
    "quantiles_speed": "Quantiles: speed",
    "columns": "Growth in columns",
    "costs": "Costs",
    "drift": "Drift",
    "finite": "Finitely many tasks",
    "svr": "The multi-task SVR",
    "commands": "Commands",
}
_PYTHON_PEERS = ("sklearn", "lightgbm", "gpboost", "statsmodels", "rehline", "dask")

_INTRODUCTION = """# Benchmarks

One command measures everything here and writes this page, losses included. It needs Linux, and
takes about an hour; `--only` reruns some sections and keeps the others.

```text
apt-get install r-cran-lme4 r-cran-quantreg
pip install '.[bench]'
python -m benchmarks --data FOLDER
```

- `FOLDER` holds the public data sets named below, as CSV files.
- taskwise has its default settings unless a table says otherwise. Everything may use two threads.
- Seconds vary between machines and runs. A ratio is our time over the peer's in the same run, so
  below 1 is faster.
- *Cold* is the first call in a new process, with the solvers already compiled; *warm* is the median
  of later calls. Work that takes long is run once. Peak memory is the whole process's.
- Test rows are a seeded random quarter, of each task where there are tasks. No setting is chosen
  on them, except where a peer's best result is said to be shown. The defaults are the same for all
  data sets, but were developed with these in view."""


def _measure(name: str, settings: Settings) -> list[Table]:
    return import_module(f"{__package__}.{name}").measure(settings)


def _conditions() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    found = {
        peer: run_r(f'cat(format(packageVersion("{peer}")))') if installed(peer) else None
        for peer in ("lme4", "quantreg")
    }
    for module in _PYTHON_PEERS:
        name = module.replace("sklearn", "scikit-learn")
        found[name] = version(name) if installed(module) else None
    peers = ", ".join(f"{name} {number or 'not installed'}" for name, number in found.items())
    return f"Measured on {os.cpu_count()} cores ({''.join(processor)}), with {peers}."


def write_page(path: Path, conditions: str, measured: dict[str, list[Table]]) -> None:
    """Replace the measured sections, and keep the others if their conditions were the same."""
    head = f"{_INTRODUCTION}\n\n{fill(conditions, 100)}"
    old_head, *old = (path.read_text(encoding="utf-8") if path.exists() else "").split("\n## ")
    if old and old_head.split("\n\n")[-1].strip() != fill(conditions, 100):
        print("The page's other figures are from other conditions, and go.", file=sys.stderr)
        old = []
    sections = dict(section.strip().split("\n\n", 1) for section in old)
    for name, tables in measured.items():
        wrapped = (table._replace(note=fill(table.note, 100)) for table in tables)
        sections[SECTIONS[name]] = "\n\n".join(table.markdown() for table in wrapped)
    body = (f"## {title}\n\n{sections[title]}" for title in SECTIONS.values() if title in sections)
    path.write_text("\n\n".join([head, *body]) + "\n", encoding="utf-8")


def main() -> None:
    parser = options(__doc__)
    defaults = Settings(Path())
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--max-rows", type=int, default=defaults.max_rows)
    parser.add_argument("--seeds", type=int, default=defaults.n_seeds, help="of planted tasks")
    parser.add_argument(
        "--page", type=Path, default=Path(__file__).parents[1] / "docs/benchmarks.md"
    )
    given = parser.parse_args()
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = THREADS
    settings, conditions = (
        Settings(given.data.resolve(), given.max_rows, given.seeds),
        _conditions(),
    )
    # A function of __main__ cannot be sent to a new process, so take it from the module by name.
    measure = import_module(f"{__package__}.__main__")._measure
    for name in given.only:
        tables, _ = isolated(measure, name, settings)
        print(*(table.markdown() for table in tables), "", sep="\n\n", flush=True)
        write_page(given.page, conditions, {name: tables})


if __name__ == "__main__":
    main()
