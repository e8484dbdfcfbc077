"""Locks on files, which the system releases when their process ends, however it ends."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl


def lock(file: BinaryIO, *, wait: bool) -> bool:
    """Hold an open file until it is closed. Return False if another holds it, unless waiting.

    Windows and some network drives have no such locks, and there nothing is held.
    """
    if sys.platform != "win32":
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True


def is_at(file: BinaryIO, path: Path) -> bool:
    """Whether ``path`` still names this open file."""
    return path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat())


@contextmanager
def exclusive(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Let one process at a time read the file at ``path`` and then replace it."""
    while sys.platform != "win32":  # where an open file could not be replaced
        with open(path, "rb") as file:
            if not lock(file, wait=False):
                on_wait()
                lock(file, wait=True)
            if is_at(file, path):  # else the process before has replaced it
                yield
                return
    yield
