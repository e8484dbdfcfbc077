"""Write output files whole or not at all, and CSV that a spreadsheet will not run."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from ..wording import printable
from .locks import is_at, lock

# A signed number starts like a formula, but is harmless and must stay a number.
_FORMULA = r"[=+\-@\t\r]"
_SIGNED_NUMBER = r"[+-][0-9.,]*[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?"


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot take a file, so that a caller can do so before long work."""
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"Cannot write '{path}': it is a folder. Give the name of a file.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write '{path}': there is no folder '{path.parent}'.")
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"Cannot write '{path}': permission denied.")
    if _is_replaced(path):
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise ValueError(
                f"Cannot write '{path}': its folder takes no new file ({error.strerror}). "
                "Choose another folder."
            ) from None


def _is_replaced(path: Path) -> bool:
    """A pipe or a device has no old content to protect, and is written in place."""
    return path.is_file() or not path.exists()


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of ``path`` only if the block ends without error."""
    check_writable(path)
    destination = Path(path).resolve()
    draft = destination.with_name(f".taskwise-{uuid.uuid4().hex}.part")
    try:
        if not _is_replaced(Path(path)):
            with open(path, "wb") as stream:
                yield stream
            return
        _clear_abandoned(destination.parent)
        with _locked_draft(draft) as file:
            if destination.exists():
                shutil.copymode(destination, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # which renames no open file
                file.close()
            draft.replace(destination)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        # A full disk names no file, and the draft means nothing to the user.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _locked_draft(draft: Path) -> Iterator[BinaryIO]:
    while True:
        with open(draft, "xb") as file:
            lock(file, wait=True)
            if is_at(file, draft):  # else another writer cleared it before it was locked
                yield file
                return


def _clear_abandoned(folder: Path) -> None:
    """Delete the drafts of writers that were killed. A living writer holds the lock on its own."""
    for draft in folder.glob(f".taskwise-{'[0-9a-f]' * 32}.part"):
        with suppress(OSError), open(draft, "rb") as file:
            if lock(file, wait=False):
                draft.unlink()


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> None:
    """Write the columns of ``frame`` as UTF-8 CSV, to standard output if there is no path.

    Text that a spreadsheet would run as a formula gets a leading apostrophe. On a terminal,
    control characters are spelt out.
    """
    write_csv_parts([frame], path)


def write_csv_parts(frames: Iterable[pd.DataFrame], path: str | os.PathLike[str] | None) -> None:
    """Write frames with the same columns under one header, holding one at a time."""
    with nullcontext(sys.stdout.buffer) if path is None else atomic_write(path) as file:
        inert = partial(_as_inert, on_terminal=file.isatty())
        for number, frame in enumerate(frames):
            safe = pd.concat([inert(column) for _, column in frame.items()], axis=1)
            safe.columns = inert(pd.Series(frame.columns, dtype=object))
            # With this line end the writer also quotes a lone carriage return, which would
            # otherwise start a new row, and so a new cell, in the middle of a text.
            options = {"index": False, "encoding": "utf-8", "lineterminator": "\r\n"}
            safe.to_csv(file, mode="wb", header=not number, **options)


def _as_inert(column: pd.Series, *, on_terminal: bool) -> pd.Series:
    if column.dtype.kind in "biufmM":
        return column
    text = column.astype("string").fillna("")
    is_formula = text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER)
    text = text.mask(is_formula, "'" + text)
    return text.map(printable) if on_terminal else text
