"""Progress of long work. It is silent unless someone, such as the command line, is listening."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

_listener: ContextVar["Progress | None"] = ContextVar("listener", default=None)


@contextmanager
def listening(progress: "Progress | None") -> Iterator[None]:
    """Show the stages that run in this block on ``progress``; ``None`` hides them."""
    token = _listener.set(progress)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def stage(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Announce a piece of work, and give a function to call after each of its steps."""
    progress = _listener.get()
    if progress is None:
        yield lambda: None
        return
    bar = progress.add_task(description, total=total)
    try:
        yield partial(progress.advance, bar)
    finally:
        progress.remove_task(bar)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Iterate over ``items`` as one stage."""
    with stage(description, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance()
