"""The rows that a drift model has learned, and how an update's rows are set against them."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...tables.calendars import TimeAxis
from ...tables.data import Data
from ...tables.levels import factorize
from ...tables.readings import Reading, in_utc, read_finite
from ...tables.tasks import rank_within_tasks

_GAP_RATIO = 10  # a gap so many times the usual longest one may be a mistyped date
_STRAY_TIMES = 3  # and is taken for one, if at most so many times lie beyond it


@dataclass(frozen=True, eq=False)
class History:
    """Rows in time order, with the user's columns. Classes are −1 and 1."""

    frame: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray
    times: np.ndarray
    closed_until: float = -np.inf  # rows up to this time are not all held, and cannot be revised

    @classmethod
    def of(cls, data: Data, axis: TimeAxis, readings: Mapping[Hashable, Reading]) -> Self:
        """Keep the rows in their order, each column of ``readings`` in one plain type."""
        columns = dict(data.frame.items())
        columns[axis.column] = axis.normalize(columns[axis.column])
        for label, reading in readings.items():
            values = read_finite(columns[label], reading)
            if reading == "number":
                columns[label] = values
            else:
                columns[label] = (in_utc if reading == "date" else pd.to_timedelta)(columns[label])
        frame = pd.DataFrame(columns, data.frame.index)
        return cls(frame, data.y, data.weights, axis.read(frame[axis.column]))

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "History":
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return History(frame, self.y[rows], self.weights[rows], self.times[rows], self.closed_until)

    def in_order(self) -> "History":
        is_sorted = (np.diff(self.times) >= 0).all()
        return self if is_sorted else self.take(np.argsort(self.times, kind="stable"))

    def since(self, time: float) -> "History":
        return self.take(slice(np.searchsorted(self.times, time), None))

    def followed_by(self, new: "History") -> "History":
        frame = {label: _joined(column, new.frame[label]) for label, column in self.frame.items()}
        return History(
            pd.DataFrame(frame, copy=False),
            np.append(self.y, new.y),
            np.append(self.weights, new.weights),
            np.append(self.times, new.times),
            self.closed_until,
        )


def _joined(old: pd.Series, new: pd.Series) -> pd.Series:
    if old.dtype != new.dtype and isinstance(old.dtype, pd.CategoricalDtype):
        labels = new.astype(object)
        known = old.cat.categories
        old = old.cat.add_categories(
            [each for each in labels.dropna().unique() if each not in known]
        )
        new = labels.astype(old.dtype)
    elif old.dtype != new.dtype and not {old.dtype.kind, new.dtype.kind} <= set("mM"):
        # As objects, since a gap would turn codes and booleans into floats.
        joined = pd.concat([old.astype(object), new.astype(object)], ignore_index=True)
        return joined if joined.hasnans else joined.infer_objects()
    return pd.concat([old, new], ignore_index=True)


class Revision(NamedTuple):
    """What an update's rows mean for the history."""

    is_fresh: np.ndarray  # for each of them: whether it is new or corrected, and so to be learned
    replaced: np.ndarray  # the positions of the rows that they correct


def find_revision(old: History, new: History, time: Hashable, task: Hashable | None) -> Revision:
    """A row is known by its time and task or, with no task, by its time and features.

    Where several rows are known alike, those that are equal in everything are paired first.
    """
    is_fresh = new.times > old.closed_until
    if new.times.min() > old.times[-1]:
        return Revision(is_fresh, np.empty(0, dtype=np.intp))
    nearby = np.flatnonzero(np.isin(old.times, new.times))
    both = old.take(nearby).followed_by(new)
    columns = {label: _equally_precise(each, len(nearby)) for label, each in both.frame.items()}
    both = replace(both, frame=pd.DataFrame(columns, copy=False))
    features = [label for label in both.frame if label != time]
    names = identities(both, features if task is None else [task])
    contents = identities(both, features, both.y, both.weights)

    is_free = np.append(np.full(len(nearby), True), is_fresh)
    is_new = np.arange(len(both)) >= len(nearby)
    is_free &= ~_paired(contents, is_free, is_new)
    is_corrected = _paired(names, is_free, is_new)
    return Revision(is_free[is_new], nearby[is_corrected[~is_new]])


def _equally_precise(column: pd.Series, n_old: int) -> pd.Series:
    """Round to single precision, if the old rows or the new ones were stored so."""
    if column.dtype != np.float64 or column.abs().max() > np.finfo(np.float32).max:
        return column
    single = column.astype(np.float32)
    for side in (slice(n_old), slice(n_old, None)):
        values = column.iloc[side].dropna()
        if values.eq(single.iloc[side].dropna()).all() and (values % 1 > 0).any():
            return single
    return column


def _paired(ids: np.ndarray, is_free: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """Mark the free rows for which one on the other side has the same id, each used once."""
    sides = 2 * ids + is_new
    free, paired = np.flatnonzero(is_free), np.full(len(ids), False)
    counts = np.bincount(sides[free], minlength=2 * len(ids))
    paired[free] = rank_within_tasks(sides[free], free) < counts[sides[free] ^ 1]
    return paired


def identities(rows: History, columns: Collection[Hashable], *more: np.ndarray) -> np.ndarray:
    """Number the rows, alike where their times, these ``columns`` and ``more`` are equal."""
    ids = pd.factorize(rows.times)[0]
    for values in [*(rows.frame[label] for label in columns), *map(pd.Series, more)]:
        if isinstance(values.dtype, np.dtype) and values.dtype.kind == "f":
            # To twelve digits or so, since readers of text differ in the last ones.
            fraction, exponent = np.frexp(values.to_numpy(dtype=float))
            values = pd.Series(np.ldexp(np.round(fraction * 2**36), exponent - 36) + 0.0)
        ids = pd.factorize(ids * (len(rows) + 1) + factorize(values)[0] + 1)[0]
    return ids


def count_repeats(rows: History, task: Hashable | None) -> int:
    """Count the rows that have the time and the task of an earlier one."""
    return len(rows) - 1 - int(identities(rows, [] if task is None else [task]).max(initial=-1))


def find_stray(known: np.ndarray, times: np.ndarray) -> int | None:
    """Return the position of a time that a suspicious gap parts from the sorted ``known`` ones.

    The gap must dwarf the earlier gaps, and either leave few times beyond it or be longer than
    all the history.
    """
    steps = np.diff(known)
    if not len(steps := steps[steps > 0]):
        return None
    usual = np.partition(steps, -2)[-2] if len(steps) > 2 else steps.max()  # one may be a closure
    for sign, end in ((1, known[-1]), (-1, known[0])):
        beyond = np.unique(sign * times[sign * times > sign * end])
        gaps = np.diff(beyond, prepend=sign * end)
        is_few = np.arange(len(gaps)) >= len(gaps) - _STRAY_TIMES
        is_stray = (gaps > _GAP_RATIO * usual) & (is_few | (gaps > known[-1] - known[0]))
        if is_stray.any():
            return int(np.argmax(sign * times == beyond[is_stray][0]))
    return None


def find_series_columns(rows: History, columns: Sequence[Hashable]) -> list[Hashable]:
    """Return the few of ``columns`` that seem to tell apart the rows of one time, if any do."""
    sizes = {label: rows.frame[label].nunique() for label in columns}
    # A series has several rows. Of columns that part the rows alike, labels go before numbers.
    usable = [label for label in columns if 1 < sizes[label] <= len(rows) / 2]
    usable.sort(key=lambda label: (rows.frame[label].dtype.kind == "f", sizes[label]))
    chosen: list[Hashable] = []
    n_apart = identities(rows, []).max() + 1
    while usable and len(chosen) < 3 and n_apart < len(rows):
        parted = {label: identities(rows, [*chosen, label]).max() + 1 for label in usable}
        # For its number of levels: any column of many values parts most rows by chance.
        gains = {label: np.log(parted[label] / n_apart) / np.log(sizes[label]) for label in usable}
        if gains[best := max(usable, key=gains.__getitem__)] <= 0:
            break
        chosen, n_apart = [*chosen, best], parted[best]
        usable.remove(best)
    return chosen
