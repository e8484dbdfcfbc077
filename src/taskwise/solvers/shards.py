"""Work on groups of whole tasks, on this machine's threads or on a Dask cluster.

The groups depend on the tasks' sizes alone, and sums over them are taken in a fixed order. So
neither the number of threads nor the place where the work runs can change a result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .threads import map_threads, using_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

_SHARD_ROWS = 2**16
_ROWS_TO_SPLIT = 3_000  # below this, a second thread costs more than it saves
_TASK_ROWS = 32  # a task costs about as much as this many more rows
_FAN_IN = 16  # terms in one step of a sum on the cluster


def group_tasks(sizes: np.ndarray) -> list[np.ndarray]:
    """Return the task codes of each shard. Tasks of like size go together, to spare padding."""
    order = np.argsort(sizes, kind="stable")
    load = sizes[order] + _TASK_ROWS
    n_shards = max(2 * round(load.sum() / (2 * _SHARD_ROWS)), 1 + (sizes.sum() > _ROWS_TO_SPLIT))
    shard = ((np.cumsum(load) - load / 2) * n_shards // load.sum()).astype(int)
    return [np.sort(tasks) for tasks in np.split(order, np.flatnonzero(np.diff(shard)) + 1)]


class _Deferred(NamedTuple):
    work: Callable[..., Any]
    arguments: tuple[Any, ...]


def _value(item: Any) -> Any:
    return item.work(*map(_value, item.arguments)) if isinstance(item, _Deferred) else item


def _add(*terms: Any) -> Any:
    """Sum arrays, or tuples of them field by field."""
    return tuple(map(sum, zip(*terms, strict=True))) if isinstance(terms[0], tuple) else sum(terms)


class Shards(Generic[Item]):
    """One item for each group of tasks.

    ``work`` is called with an item, and then with the matching item of each of the ``others``.
    """

    is_local = True

    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items

    def map(self, work: Callable[..., Result], *others: Any, keep: bool = True) -> "Shards[Result]":
        """Leave the results where the work ran. Unless kept, they are computed at each use."""
        columns = self.items, *(other.items for other in others)
        calls = [self._defer(work, arguments) for arguments in zip(*columns, strict=True)]
        mapped: Shards[Any] = type(self)(calls)
        return mapped.kept() if keep else mapped

    def kept(self) -> "Shards[Item]":
        """Compute the items now, and hold on to them."""
        return type(self)(self._keep(self.items))

    def collect(self, work: Callable[..., Result], *others: Any) -> list[Result]:
        return self._compute(self.map(work, *others, keep=False).items)

    def sum(self, work: Callable[..., Result], *others: Any) -> Result:
        """Add up the results: arrays, or plain tuples of arrays."""
        terms = list(self.map(work, *others, keep=False).items)
        while len(terms) > _FAN_IN:
            starts = range(0, len(terms), _FAN_IN)
            terms = [self._defer(_add, tuple(terms[at : at + _FAN_IN])) for at in starts]
        return _add(*self._compute(terms))

    def _defer(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        return _Deferred(work, arguments)

    def _keep(self, calls: Sequence[Any]) -> Sequence[Any]:
        return self._compute(calls)

    def _compute(self, calls: Sequence[Any]) -> list[Any]:
        return map_threads(_value, calls)


def _on_one_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """The worker's other cores have tasks of their own, for which BLAS's threads would wait."""
    with using_threads(1):
        return work(*arguments)


class DaskShards(Shards[Item]):
    """Items are ``dask.delayed`` values. Dask knows how each was made, and remakes any it loses."""

    is_local = False

    def _defer(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        import dask

        return dask.delayed(partial(_on_one_thread, work), traverse=False)(*arguments)

    def _keep(self, calls: Sequence[Any]) -> Sequence[Any]:
        import dask

        return dask.persist(*calls, optimize_graph=False)

    def _compute(self, calls: Sequence[Any]) -> list[Any]:
        import dask

        return list(dask.compute(*calls, optimize_graph=False))
