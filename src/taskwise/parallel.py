"""Whole fits side by side, under any of joblib's back ends."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

from joblib.parallel import effective_n_jobs, get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from .progress import track

Result = TypeVar("Result")


def map_fits(
    work: Callable[[Any], Result], items: Sequence[Any], n_jobs: int | None, description: str
) -> list[Result]:
    """Return ``work(item)`` for each item, under the caller's scikit-learn settings."""
    if effective_n_jobs(n_jobs) == 1:
        return [work(item) for item in track(items, description)]
    backend, _ = get_active_backend()
    results = "generator" if backend.supports_return_generator else "list"
    # scikit-learn swaps the global warning filters in each thread, and threads that overlap can
    # leave the wrong ones behind.
    with warnings.catch_warnings() if getattr(backend, "uses_threads", False) else nullcontext():
        done = Parallel(n_jobs=n_jobs, return_as=results)(delayed(work)(item) for item in items)
        return list(track(done, description, len(items)))
