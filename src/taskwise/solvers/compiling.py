"""Compilation by numba, cached on disk wherever that is possible."""

from collections.abc import Callable
from functools import partial
from subprocess import Popen
from traceback import extract_tb
from typing import Any

from numba import njit, types
from numba.core import caching, event

from .threads import stop_if_cancelled

# The processes that are compiling into the cache, by the module of their kernels.
HELPERS: dict[str, Popen[bytes]] = {}
WAITING = "taskwise:waiting"  # the event, in numba's system, of waiting for one of them


class _Cancellation(event.Listener):
    """Ctrl-C reaches only the main thread, which would wait for a worker to finish compiling."""

    def on_start(self, _: Any) -> None:
        stop_if_cancelled()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:run_pass", _Cancellation())


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like ``njit(cache=True)``, but a cache that is damaged or cannot be written is no error."""

    options |= {"no_cfunc_wrapper": True}  # which only a function passed as a value would need

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            dispatcher = njit(cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            return njit(**options)(function)
        if hasattr(dispatcher, "compile"):  # under NUMBA_DISABLE_JIT it is the plain function
            dispatcher.compile = partial(_compile, dispatcher, dispatcher.compile)
        return dispatcher

    return decorate


def inner(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """For a function that only compiled code calls. It is cached as a part of its callers."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)
        if hasattr(dispatcher, "compile"):
            # numba would compile it again for each constant that a caller passes.
            compile_once = dispatcher.compile
            dispatcher.compile = lambda kinds: compile_once(tuple(map(types.unliteral, kinds)))
        return dispatcher

    return decorate


def _compile(dispatcher: Any, compile_once: Callable[[Any], Any], signature: Any) -> Any:
    """Compile, and get past a cache that is cut short, from another release, or on a full disk."""
    helper = HELPERS.get(dispatcher.py_func.__module__)
    if helper and helper.poll() is None:
        with event.trigger_event(WAITING):
            helper.wait()
    for attempt in range(4):
        try:
            if attempt == 2:
                dispatcher.recompile()  # which starts the function's cache afresh
            # If only the writing failed, numba has kept the code, and the next call returns it.
            return compile_once(signature)
        except Exception as error:
            if not any(
                frame.filename == caching.__file__ for frame in extract_tb(error.__traceback__)
            ):
                raise
            cause = error
    raise OSError(
        f"The cache of compiled solvers is damaged, and cannot be replaced ({cause}). Delete the "
        f"folder '{dispatcher.stats.cache_path}', or set NUMBA_CACHE_DIR to another."
    ) from cause
