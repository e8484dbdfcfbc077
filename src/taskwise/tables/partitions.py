"""Rows that stay in a Dask frame's partitions. Dask is imported only once one has been given."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from .data import Data, Result, RowSource
from .inputs import as_frame, is_dask, read_target, read_weights
from .response import Response
from .schema import Schema
from .shuffles import pairs_by_position, row_order

_APART = (
    "X and y (or sample_weight) are computed apart, and after a merge or any other shuffle Dask "
    "gives their rows in different orders. Persist the whole frame, then take them all from it: "
    "frame = frame.persist(), then frame.drop(columns='y') and frame['y']."
)


@dataclass(frozen=True, eq=False)
class Partitioned:
    """A `RowSource` whose rows are checked as each partition is read."""

    frame: pd.DataFrame  # stand-in values, for the names and types of the columns
    partitions: Sequence[Any]  # each a delayed Data, or None where there are no rows
    target: str
    is_local = False

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        schema: Schema | None = None,
        labels: bool = False,
        as_given: bool = False,
    ) -> Self:
        import dask
        import dask.dataframe as dd

        if schema is not None and (response := schema.response):
            rows = cls.read(
                X, response.given(X, y), sample_weight, schema.with_target(X), as_given=True
            )
            return rows.observed(response, labels)
        frame = as_frame(stand_in(X)) if schema is None else schema.read(stand_in(X))
        given = {"y": y} if sample_weight is None else {"y": y, "sample_weight": sample_weight}
        for role, values in given.items():
            if not isinstance(values, dd.Series) or values.npartitions != X.npartitions:
                raise ValueError(
                    f"X is a Dask frame, so {role} must be a Dask series with the same partitions. "
                    "Take both from one frame, as in frame.drop(columns='y') and frame['y']."
                )
        by_index = not all(pairs_by_position(X, values) for values in given.values())
        if by_index and not all(each.known_divisions for each in [X, *given.values()]):
            raise ValueError(_APART)
        # In one expression, so that Dask reads each file once, and only the columns in use.
        joined = dd.map_partitions(
            partial(_side_by_side, by_index=by_index),
            X,
            *given.values(),
            meta=_side_by_side(*map(dd.utils.make_meta, [X, *given.values()])),
            align_dataframes=False,
            enforce_metadata=False,
        )
        is_shuffled = row_order(X) == "shuffled"
        names = [values.name for values in given.values()]
        read = partial(read_target, labels=labels, as_given=as_given)
        target = y.name if isinstance(y.name, str) and y.name else Data.target
        work = partial(_check, Schema(tuple(frame.columns)), names, target, read, is_shuffled)
        check = dask.delayed(work, traverse=False)
        return cls(frame, [check(partition) for partition in joined.to_delayed()], target)

    @property
    def arguments(self) -> tuple[Self, None, None]:
        return self, None, None

    def collect(self, work: Callable[[Data], Result]) -> list[Result]:
        import dask

        results = dask.compute(*self._each(lambda data, _: work(data)), optimize_graph=False)
        if not (found := [result for result in results if result is not None]):
            raise ValueError("X has no rows, or none with a weight above zero.")
        return found

    def map(self, work: Callable[[Data], Data]) -> Self:
        return replace(self, partitions=self._each(lambda data, _: work(data)))

    def observed(self, response: Response, labels: bool) -> Self:
        parts = self._each(lambda data, _: data.observed(response, labels, is_part=True) or None)
        return replace(self, partitions=parts, target=response.name or self.target)

    def regroup(self, work: Callable[[Data], np.ndarray], width: int, n_groups: int) -> list[Any]:
        import dask
        import dask.dataframe as dd

        call = dask.delayed(partial(_numbered, work, width), traverse=False)
        pieces = [call(partition, number) for number, partition in enumerate(self.partitions)]
        numbers = dd.from_delayed(pieces, meta=_numbered(work, width, None, 0), verify_meta=False)
        grouped = numbers.set_index("0", divisions=list(np.arange(n_groups + 1.0)))
        return [dask.delayed(_in_order)(group) for group in grouped.to_delayed()]

    def holdout(self, seed: int, task: Hashable | None = None) -> tuple[Self, Self]:
        """A task's rows may lie in any partition, so each row is drawn on its own."""
        train, test = (self._each(partial(_draw, seed, side)) for side in (False, True))
        return replace(self, partitions=train), replace(self, partitions=test)

    def sample(self, n_rows: int, seed: int = 0) -> Data:
        import dask

        sizes = [size or 0 for size in dask.compute(*self._each(lambda data, _: len(data)))]
        starts = np.cumsum([0, *sizes])
        drawn = np.random.default_rng(seed).choice(starts[-1], min(n_rows, starts[-1]), False)
        drawn.sort()
        rows = np.split(drawn, np.searchsorted(drawn, starts[1:-1]))
        taken = self._each(lambda data, number: data.take(rows[number] - starts[number]))
        frames, y, weights = zip(
            *replace(self, partitions=taken).collect(lambda data: data.arguments), strict=True
        )
        frame = pd.concat(frames, ignore_index=True)
        return Data(frame, np.concatenate(y), np.concatenate(weights), self.target)

    def _each(self, work: Callable[[Data, int], Any]) -> list[Any]:
        """Delay ``work`` on each partition with its number; one without rows gives None."""
        import dask

        call = dask.delayed(partial(_unless_empty, work), traverse=False)
        return [call(partition, number) for number, partition in enumerate(self.partitions)]


def read_rows(
    X: Any,
    y: Any,
    sample_weight: Any,
    schema: Schema | None = None,
    *,
    labels: bool = False,
    weight_kind: str = "frequency",
    as_given: bool = False,
) -> RowSource:
    """As `Data.read`, for a model that can work part by part. Dask's weights are unscaled."""
    if isinstance(X, Partitioned):  # one side of a holdout, which has its targets with it
        return X
    if is_dask(X):
        return Partitioned.read(X, y, sample_weight, schema, labels, as_given)
    return Data.read(
        X,
        y,
        sample_weight,
        labels=labels,
        schema=schema,
        weight_kind=weight_kind,
        as_given=as_given,
    )


def stand_in(X: Any) -> Any:
    """Return a small frame with the columns and types of a Dask frame; anything else as it is."""
    if not is_dask(X) or not hasattr(X, "columns"):
        return X
    from dask.dataframe.utils import make_meta, meta_nonempty

    return meta_nonempty(make_meta(X))


def map_rows(
    model: Any, method: Callable[..., Any], X: Any, names: Sequence[Hashable], schema: Schema
) -> Any:
    """Return ``method(model, rows)`` of each partition, as a lazy frame on the index of ``X``.

    ``method`` gives one column for each of the ``names``.
    """
    import dask

    schema.read(example := stand_in(X))  # a missing column is refused now, not later
    # As one delayed value, the model goes to each worker once rather than with every partition.
    shipped = dask.delayed(model, traverse=False)
    meta = pd.DataFrame(index=example.index[:0], columns=names, dtype=float)
    return X.map_partitions(_apply, shipped, method, list(names), meta=meta)


def _apply(rows: pd.DataFrame, model: Any, method: Callable[..., Any], names: list[str]) -> Any:
    values = np.asarray(method(model, rows)) if len(rows) else np.empty(0)
    return pd.DataFrame(values.reshape(len(rows), len(names)), index=rows.index, columns=names)


def _side_by_side(frame: pd.DataFrame, *others: pd.Series, by_index: bool = False) -> pd.DataFrame:
    if by_index and not frame.index.is_unique:
        raise ValueError(_APART)
    if not all(other.index.equals(frame.index) for other in others):
        raise ValueError(
            "The partitions of y or sample_weight hold other rows than those of X. Take them all "
            "from one Dask frame."
        )
    return frame.assign(**{f"_taskwise_{at}": other.array for at, other in enumerate(others)})


def _check(
    schema: Schema,
    names: list[Any],
    target: str,
    read: Callable[..., np.ndarray],
    is_shuffled: bool,
    joined: pd.DataFrame,
) -> Data | None:
    if joined.empty:
        return None
    if is_shuffled:  # holdouts and samples pick rows by position, in several passes
        joined = joined.iloc[np.argsort(pd.util.hash_pandas_object(joined, index=False).to_numpy())]
    y, *weight = (joined[f"_taskwise_{at}"].rename(name) for at, name in enumerate(names))
    frame = schema.read(joined.iloc[:, : -len(names)])
    with _in_one_partition():
        values = read(y, len(frame))
        weights = read_weights(weight[0] if weight else None, len(frame), is_part=True)
    return Data(frame, values, weights, target).without_weightless() or None


def _draw(seed: int, held_out: bool, data: Data, number: int) -> Data | None:
    drawn = np.random.default_rng((seed, number)).random(len(data)) < 0.25
    return data.take(drawn == held_out) or None


def _unless_empty(work: Callable[[Data, int], Result], data: Data | None, at: int) -> Result | None:
    with _in_one_partition():
        return None if data is None else work(data, at)


@contextmanager
def _in_one_partition() -> Iterator[None]:
    """A count of bad rows must not pass for that of the whole frame."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In one partition: {error}") from error


def _numbered(work: Callable[[Data], Any], width: int, data: Data | None, number: int) -> Any:
    values = np.empty((0, width)) if data is None else work(data)
    frame = pd.DataFrame(values, columns=list(map(str, range(width))), copy=False)
    return frame.assign(position=(number << 40) + np.arange(len(values)))


def _in_order(group: pd.DataFrame) -> np.ndarray:
    """A shuffle delivers rows in any order, and sums depend on it in their last digits."""
    return group.iloc[:, :-1].to_numpy()[np.argsort(group["position"].to_numpy())]
