"""Warnings, errors and progress on standard error."""

import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..progress import listening
from ..wording import printable

if TYPE_CHECKING:
    from ..solvers.rehearsals import Solver

_QUIET_SECONDS = 5.0  # before the first line of progress, and at least between two
_noticed = threading.Event()  # that the solvers are being compiled


def say(message: str) -> None:
    """Write one line to standard error."""
    print(printable(" ".join(message.split("\n"))), file=sys.stderr, flush=True)


@contextmanager
def console_session() -> Iterator[None]:
    """Show each distinct warning once, as a plain line."""
    shown = set()

    def show(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            say(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


def compile_ahead(*solvers: "Solver") -> None:
    """Called before a job's slow imports, so that another core compiles during them."""
    from ..solvers import rehearsals

    rehearsals.compile_ahead(*solvers)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show progress, as bars on a terminal and else as lines, and say if numba has to compile."""
    from numba.core import event
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from ..solvers.compiling import WAITING

    class CompileNotice(event.Listener):
        def on_start(self, started: Any) -> None:
            if not _noticed.is_set():
                _noticed.set()
                is_kept = started.kind == WAITING or started.data["dispatcher"].stats.cache_path
                hint = "To keep them, set NUMBA_CACHE_DIR to a folder that you can write to."
                later = "Later runs will skip this." if is_kept else hint
                say(f"Compiling the solvers for this machine. {later}")

        def on_end(self, _: Any) -> None:
            pass

    console = Console(stderr=True)
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    # Older releases of rich print a blank line when bars stop, even ones that are disabled.
    shown = bars if console.is_terminal else _logging(bars)
    notice = CompileNotice()
    with (
        shown,
        listening(bars),
        event.install_listener("numba:compile", notice),
        event.install_listener(WAITING, notice),
    ):
        yield


@contextmanager
def _logging(progress: Any) -> Iterator[None]:
    """Write the running stages now and then, less often as time passes, so a log stays short."""
    start, done = time.monotonic(), threading.Event()

    def watch() -> None:
        while not done.wait(max(_QUIET_SECONDS, (time.monotonic() - start) / 5)):
            stages = [
                each.description
                + (f" ({each.completed:g} of {each.total:g})" if each.total else "")
                for each in progress.tasks
            ]
            say(f"Progress at {time.monotonic() - start:,.0f} s: {' > '.join(stages) or 'Working'}")

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
