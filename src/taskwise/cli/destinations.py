"""Check where results will go before any long work is done."""

from collections.abc import Sequence
from pathlib import Path

from ..io.writing import check_writable


def check_destinations(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    taken = list(inputs)
    for path in filter(None, outputs):
        check_writable(path)
        if any(_is_same(path, other) for other in taken):
            raise ValueError(f"'{path}' is named twice, and would be overwritten. Use a new name.")
        taken.append(path)


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() or other.exists():
        return path.exists() and other.exists() and path.samefile(other)
    # Of two new files, one would replace the other on a disk that ignores letter case.
    path, other = path.resolve(), other.resolve()
    return path.name.casefold() == other.name.casefold() and _is_same(path.parent, other.parent)
