"""Training rows that are read part by part: one table in memory, or a Dask frame's partitions.

Dask is imported only once one of its frames has been given.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from .inputs import is_dask, read_features, read_target, read_training, read_weights

Result = TypeVar("Result")
Work = Callable[[pd.DataFrame, np.ndarray, np.ndarray], Result]  # of features, target and weights


@dataclass(frozen=True, eq=False)
class InMemory:
    """Checked rows of positive weight."""

    frame: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def with_weight(cls, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray) -> Self:
        """Leave out the rows of zero weight."""
        if (kept := weights > 0).all():
            return cls(frame, y, weights)
        return cls(frame[kept].reset_index(drop=True), y[kept], weights[kept])

    def collect(self, work: Work[Result]) -> list[Result]:
        return [work(self.frame, self.y, self.weights)]


@dataclass(frozen=True, eq=False)
class Partitioned:
    """Rows that stay with Dask, and are checked as each partition is read."""

    frame: pd.DataFrame  # one row of stand-in values, for the names of the columns
    partitions: Sequence[Any]  # each a delayed InMemory

    @classmethod
    def read(cls, estimator: Any, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Self:
        import dask
        import dask.dataframe as dd

        frame = read_features(estimator, stand_in(X), reset=reset)
        given = {"y": y} if sample_weight is None else {"y": y, "sample_weight": sample_weight}
        for role, values in given.items():
            if not isinstance(values, dd.Series) or values.npartitions != X.npartitions:
                raise ValueError(
                    f"X is a Dask frame, so {role} must be a Dask series with the same partitions. "
                    "Take both from one frame, as in frame.drop(columns='y') and frame['y']."
                )
        # In one expression, so that Dask reads each file once, and only the columns in use.
        joined = dd.map_partitions(
            _side_by_side,
            X,
            *given.values(),
            meta=_side_by_side(X._meta, *(values._meta for values in given.values())),
            align_dataframes=False,
            enforce_metadata=False,
        )
        names = [values.name for values in given.values()]
        check = dask.delayed(partial(_check, _Columns(estimator._columns), names), traverse=False)
        return cls(frame, [check(partition) for partition in joined.to_delayed()])

    def collect(self, work: Work[Result]) -> list[Result]:
        """Return the result for each partition that has rows."""
        import dask

        call = dask.delayed(partial(_unless_empty, work), traverse=False)
        results = dask.compute(*map(call, self.partitions), optimize_graph=False)
        if not (results := [result for result in results if result is not None]):
            raise ValueError("X has no rows, or none with a weight above zero.")
        return results

    def split(self, seed: int, share: float) -> tuple[Self, Self]:
        """Return the rows less a random ``share`` of them, and that share."""
        import dask

        draw, numbered = dask.delayed(_draw), list(enumerate(self.partitions))
        rest, drawn = (
            [draw(rows, (seed, number), share, side) for number, rows in numbered]
            for side in (False, True)
        )
        return replace(self, partitions=rest), replace(self, partitions=drawn)

    def regroup(self, work: Work[np.ndarray], width: int, n_groups: int) -> list[Any]:
        """Send rows to their groups, and return a delayed array for each, in the order given.

        ``work`` gives ``width`` floats for each row, of which the first is its group.
        """
        import dask
        import dask.dataframe as dd

        call = dask.delayed(partial(_numbered, work, width), traverse=False)
        pieces = [call(partition, number) for number, partition in enumerate(self.partitions)]
        meta = _numbered(work, width, None, 0)
        numbers = dd.from_delayed(pieces, meta=meta, verify_meta=False)
        grouped = numbers.set_index("0", divisions=list(np.arange(n_groups + 1.0)))
        return [dask.delayed(_in_order)(group) for group in grouped.to_delayed()]


def read_rows(estimator: Any, X: Any, y: Any, sample_weight: Any) -> InMemory | Partitioned:
    """Check the arguments of ``fit``, for an estimator that can work part by part."""
    if isinstance(X, Partitioned):  # one side of a split, which has its targets with it
        read_features(estimator, X.frame, reset=True)
        return X
    if is_dask(X):
        return Partitioned.read(estimator, X, y, sample_weight, reset=True)
    return InMemory(*read_training(estimator, X, y, sample_weight)[:3])


def stand_in(X: Any) -> Any:
    """Return a small frame with the columns and types of a Dask frame; anything else as it is."""
    return getattr(X, "_meta_nonempty", X)


def map_rows(model: Any, method: Callable[..., Any], X: Any, names: Sequence[str]) -> Any:
    """Return ``method(model, rows)`` of each partition, as a lazy frame on the index of ``X``.

    ``method`` gives one column for each of the ``names``.
    """
    import dask

    read_features(model, stand_in(X), reset=False)  # a missing column is refused now, not later
    # As one delayed value, the model goes to each worker once rather than with every partition.
    shipped = dask.delayed(model, traverse=False)
    meta = pd.DataFrame(index=X._meta.index, columns=names, dtype=float)
    return X.map_partitions(_apply, shipped, method, list(names), meta=meta)


def _apply(rows: pd.DataFrame, model: Any, method: Callable[..., Any], names: list[str]) -> Any:
    values = np.asarray(method(model, rows)) if len(rows) else np.empty(0)
    return pd.DataFrame(values.reshape(len(rows), len(names)), index=rows.index, columns=names)


@dataclass(frozen=True)
class _Columns:
    """What ``read_features`` needs of an estimator, without the weight of its fitted state."""

    _columns: list[Any]


def _side_by_side(frame: pd.DataFrame, *others: pd.Series) -> pd.DataFrame:
    if not all(other.index.equals(frame.index) for other in others):
        raise ValueError(
            "The partitions of y or sample_weight hold other rows than those of X. Take them all "
            "from one Dask frame."
        )
    return frame.assign(**{f"_taskwise_{at}": other.array for at, other in enumerate(others)})


def _check(columns: _Columns, names: list[Any], joined: pd.DataFrame) -> InMemory | None:
    if joined.empty:
        return None
    y, *weight = (joined[f"_taskwise_{at}"].rename(name) for at, name in enumerate(names))
    frame = read_features(columns, joined.iloc[:, : -len(names)], reset=False)
    with _in_one_partition():
        target = read_target(y, len(frame))
        weights = read_weights(weight[0] if weight else None, len(frame), is_part=True)
    return InMemory.with_weight(frame, target, weights) if weights.any() else None


def _draw(
    rows: InMemory | None, seed: tuple[int, int], share: float, side: bool
) -> InMemory | None:
    if rows is None:
        return None
    chosen = (np.random.default_rng(seed).random(len(rows.y)) < share) == side
    return InMemory.with_weight(rows.frame, rows.y, rows.weights * chosen) if chosen.any() else None


def _unless_empty(work: Work[Result], rows: InMemory | None) -> Result | None:
    with _in_one_partition():
        return None if rows is None else rows.collect(work)[0]


@contextmanager
def _in_one_partition() -> Iterator[None]:
    """A count of bad rows must not pass for that of the whole frame."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In one partition: {error}") from error


def _numbered(work: Work[np.ndarray], width: int, rows: InMemory | None, number: int) -> Any:
    values = np.empty((0, width)) if rows is None else rows.collect(work)[0]
    frame = pd.DataFrame(values, columns=list(map(str, range(width))), copy=False)
    return frame.assign(position=(number << 40) + np.arange(len(values)))


def _in_order(group: pd.DataFrame) -> np.ndarray:
    """A shuffle delivers rows in any order, and sums depend on it in their last digits."""
    return group.iloc[:, :-1].to_numpy()[np.argsort(group["position"].to_numpy())]
