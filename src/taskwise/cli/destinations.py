"""Check where results will go before any long work is done."""

from collections.abc import Sequence
from pathlib import Path

from ..io.writing import check_writable


def check_destinations(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        check_writable(path)
        if path.resolve() in taken:
            raise ValueError(f"'{path}' is named twice, and would be overwritten. Use a new name.")
        taken.append(path.resolve())
