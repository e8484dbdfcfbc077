"""Reading the series up to each forecast's origin, and no further."""

from typing import NamedTuple, Self

import numpy as np

from .history import last_true


class Tasks(NamedTuple):
    """Forecasts to be made: a series' code, the position of the origin, and the steps ahead."""

    series: np.ndarray
    origins: np.ndarray
    steps: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(each[rows] for each in self))


class Past:
    """Each method gives one value a task. Here a task's series is its row of ``values``."""

    def __init__(self, values: np.ndarray, tasks: Tasks) -> None:
        self.values, self.tasks, self.rows = values, tasks, tasks.series
        is_known = np.isfinite(values)
        self.targets = tasks.origins + tasks.steps
        self.first = is_known.argmax(axis=1)[self.rows]
        self.last = last_true(is_known)[self.rows, tasks.origins]  # the latest with a value
        self.idle, self.count = tasks.origins - self.last, self.total(is_known)
        self._sums = _running_sums(values)

    def total(self, marks: np.ndarray) -> np.ndarray:
        return np.cumsum(marks, axis=1)[self.rows, self.tasks.origins]

    def has(self, marks: np.ndarray) -> np.ndarray:
        first = marks.argmax(axis=1)[self.rows]
        return marks[self.rows, first] & (first <= self.last)

    def largest(self) -> np.ndarray:
        return np.fmax.accumulate(self.values, axis=1)[self.rows, self.last]

    def at(self, positions: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        found = (self.values if values is None else values)[self.rows, positions.clip(0, self.last)]
        return np.where((positions >= 0) & (positions <= self.last), found, np.nan)

    def mean(
        self, span: int, values: np.ndarray | None = None, end: np.ndarray | None = None
    ) -> np.ndarray:
        """The mean over so many steps up to ``end``, by default the latest with a value."""
        sums, counts = self._sums if values is None else _running_sums(values)
        stop = (self.last if end is None else end.clip(-1, self.last)) + 1
        ends = (self.rows, stop), (self.rows, np.maximum(stop - span, 0))
        return divide(sums[ends[0]] - sums[ends[1]], counts[ends[0]] - counts[ends[1]])

    @staticmethod
    def before(clock: np.ndarray, positions: np.ndarray, lag: np.ndarray) -> np.ndarray:
        """Go back so many steps by the clock."""
        plain = positions - lag
        return plain + (clock[positions] - clock[plain.clip(0)] - lag) * (plain >= 0)


def _running_sums(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums, counts = np.zeros((2, len(values), values.shape[1] + 1))
    is_known = np.isfinite(values)
    np.cumsum(np.where(is_known, values, 0.0), axis=1, out=sums[:, 1:])
    np.cumsum(is_known, axis=1, out=counts[:, 1:])
    return sums, counts


def divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


def row_means(values: np.ndarray) -> np.ndarray:
    return divide(np.nansum(values, axis=1), np.isfinite(values).sum(axis=1))


def median(values: np.ndarray) -> np.ndarray:
    """Of each column's values that are not NaN, which sort last."""
    ordered, count = np.sort(values, axis=0), np.isfinite(values).sum(axis=0)
    columns = np.arange(values.shape[1])
    return (ordered[(count - 1) // 2, columns] + ordered[count // 2, columns]) / 2
