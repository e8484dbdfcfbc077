"""Threads for compiled work that releases the GIL, and a cluster for jobs worth sending."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# A new thread starts with the defaults, so work nested in a worker runs in that worker.
_n_threads: ContextVar[int | None] = ContextVar("n_threads", default=None)
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)
_lock = threading.Lock()
_allowed: list[int] = []  # BLAS's own number of threads, while a call holds it at 1


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _single_threaded_blas() -> Iterator[int]:
    """Yield the number of threads that the user allows, or -1 for all cores.

    BLAS has one setting for the process, which only the thread that changed it can restore. So a
    call that overlaps another leaves it alone.
    """
    with _lock:
        is_owner = not _allowed
        if is_owner:
            # threadpoolctl does not find every BLAS, such as Apple's.
            variable = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
            default = (int(variable) if variable.isdecimal() else 0) or -1
            _allowed.append(min((each["num_threads"] for each in _blas().info()), default=default))
            limit = _blas().limit(limits=1)
        allowed = _allowed[0]
    try:
        yield allowed
    finally:
        if is_owner:
            with _lock:
                limit.restore_original_limits()
                _allowed.clear()


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Give ``map_threads`` the cores in place of BLAS, whose matrices here are too small to split.

    ``None`` takes as many threads as BLAS may use, so limits set by joblib, threadpoolctl or
    ``OMP_NUM_THREADS`` hold.
    """
    is_nested = _n_threads.get() is not None or _cancelled.get() is not None
    with _single_threaded_blas() as allowed:
        wanted = (1 if is_nested else allowed) if n_jobs is None else n_jobs
        with parallel_config(backend="threading"):  # a cluster's backend would count its own cores
            token = _n_threads.set(effective_n_jobs(wanted))
        try:
            yield
        finally:
            _n_threads.reset(token)


def map_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return ``work(item)`` for each item. An error or Ctrl-C stops the other workers too."""
    n_threads = min(_n_threads.get() or 1, len(items))
    if n_threads < 2:
        return list(map(work, items))
    cancelled = threading.Event()
    with ThreadPoolExecutor(n_threads, initializer=_cancelled.set, initargs=(cancelled,)) as pool:
        try:
            return list(pool.map(work, items))
        finally:
            cancelled.set()


def map_jobs(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like ``map_threads``, but on the cluster while joblib's Dask backend is in force.

    ``work`` may then run in another process, so it must change nothing outside itself.
    """
    backend, _ = get_active_backend()
    if type(backend).__name__ != "DaskDistributedBackend" or backend.nesting_level:
        return map_threads(work, items)
    return Parallel(n_jobs=-1)(delayed(work)(item) for item in items)


def stop_if_cancelled() -> None:
    """End a worker whose result is no longer wanted. Long loops call this now and then."""
    cancelled = _cancelled.get()
    if cancelled is not None and cancelled.is_set():
        raise CancelledError
