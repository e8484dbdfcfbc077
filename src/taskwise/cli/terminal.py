"""Warnings, errors and progress on standard error, and text made safe for a terminal."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..progress import listening
from ..wording import printable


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


@contextmanager
def showing_progress() -> Iterator[None]:
    """Draw progress bars on a terminal, and explain the wait if numba has to compile."""
    from numba.core import event
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    class CompileNotice(event.Listener):
        given = False

        def on_start(self, _: Any) -> None:
            if not self.given:
                self.given = True
                say("Compiling the solvers for this machine. Later runs will skip this.")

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
    with bars, listening(bars), event.install_listener("numba:compile", CompileNotice()):
        yield
