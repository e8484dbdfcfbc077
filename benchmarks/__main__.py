"""Run the benchmarks beside every peer that is installed, and write docs/benchmarks.md."""

import argparse
import os
import pkgutil
import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from .harness import RESULTS, Section, Settings, installed, isolated, measure_piece, run_r
from .results import PAGE, page, record

_PYTHON_PEERS = ("sklearn", "lightgbm", "gpboost", "catboost", "statsmodels", "rehline", "dask")


def _section(name: str) -> Section | None:
    """A section is a module of this package that defines ``SECTION``."""
    return getattr(import_module(f"{__package__}.{name}"), "SECTION", None)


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


def _parser() -> argparse.ArgumentParser:
    parser, defaults = argparse.ArgumentParser(description=__doc__), Settings(Path())
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--data", type=Path, help="folder of the data sets")
    action.add_argument("--list", action="store_true", help="name the sections and their pieces")
    action.add_argument("--render", action="store_true", help="write the page from stored figures")
    parser.add_argument("--only", nargs="+", default=[], metavar="SECTION[:PIECE]")
    parser.add_argument("--max-rows", type=int, default=defaults.max_rows)
    parser.add_argument("--seeds", type=int, default=defaults.n_seeds, help="of simulations")
    parser.add_argument("--results", type=Path, default=RESULTS, help="folder of stored figures")
    parser.add_argument("--refit-peers", action="store_true", help="ignore their stored accuracy")
    parser.add_argument("--page", type=Path, default=PAGE)
    return parser


def main() -> None:
    parser = _parser()
    given = parser.parse_args()
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    wanted = given.only or ([] if given.render else [name for name in modules if _section(name)])
    chosen = []
    for name, _, piece in (item.partition(":") for item in wanted):
        section = _section(name) if name in modules else None
        if section is None or (piece and piece not in section.pieces):
            parser.error(f"there is no {name}:{piece or '*'}; --list names the pieces")
        chosen.append((name, section, [piece] if piece else list(section.pieces)))
    if given.list:
        print(*(f"{name}: {' '.join(pieces)}" for name, _, pieces in chosen), sep="\n")
        return

    given.results.mkdir(parents=True, exist_ok=True)
    conditions = _conditions() if given.data else ""
    for name, section, pieces in chosen:
        path = given.results / f"{name}.json"
        record(path, section, {})
        for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ[variable] = str(section.threads)
        for piece in pieces if given.data else []:
            settings = Settings(
                given.data.resolve(),
                given.max_rows,
                given.seeds,
                given.results.resolve(),
                given.refit_peers,
            )
            tables, _ = isolated(measure_piece, name, piece, settings)
            print(*(table.markdown() for table in tables), "", sep="\n\n", flush=True)
            record(path, section, {piece: tables}, conditions)
    given.page.write_text(page(given.results), encoding="utf-8")


if __name__ == "__main__":
    main()
