"""The series on a grid of times, in blocks that stay wherever the rows were."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...solvers.shards import DaskShards, Shards
from ...tables.calendars import TimeAxis
from ...tables.data import Data, Result, RowSource
from ...tables.encoding import Source
from ...tables.grids import Grid
from ...tables.inputs import require_complete, to_numbers
from ...tables.levels import find_levels, match_levels
from ...tables.readings import read_finite, reading_of
from ...tables.tasks import TaskIndex
from ...wording import count, quote

MOST_CELLS = 500_000_000  # series × times, in the memory of one machine

_BLOCK_CELLS = 250_000
_STRAY_SHARE, _STRAY_GAP = 0.02, 50  # so few times, so many steps from the rest, are mistyped


class Panel(NamedTuple):
    """A block of series at every time, with NaN for what is missing."""

    series: np.ndarray  # their codes, sorted
    values: np.ndarray  # (n_series, n_times)
    columns: np.ndarray  # (n_columns, n_series, n_times): numbers, or the codes of categories
    n_filled: int = 0  # absent rows that were read as zero

    def take(self, series: np.ndarray, end: int) -> Self:
        """Keep those of these series that are here, up to the position ``end``."""
        kept, times = np.isin(self.series, series), slice(end + 1)
        return type(self)(self.series[kept], self.values[kept, times], self.columns[:, kept, times])

    @classmethod
    def join(cls, panels: Sequence[Self]) -> Self:
        series, values, columns, _ = zip(*panels, strict=True)
        return cls(np.concatenate(series), np.vstack(values), np.concatenate(columns, axis=1))


class Roles(NamedTuple):
    """What the columns of ``X`` are for."""

    time: Hashable
    task: Hashable | None
    known: tuple[Hashable, ...]  # in advance
    past: tuple[Hashable, ...]
    categorical: tuple[Hashable, ...]
    absent_is_zero: bool


@dataclass(frozen=True, eq=False)
class History:
    """All series from position 0 of the ``grid`` to ``end``."""

    roles: Roles
    grid: Grid
    end: int
    tasks: TaskIndex | None
    sources: tuple[Source, ...]  # the known columns, and then the past ones
    block_size: int  # in series
    blocks: Sequence[Any]  # each a `Panel`, or on a cluster a delayed one

    @classmethod
    def learn(cls, rows: RowSource, roles: Roles, grid: Grid | None = None) -> Self:
        """Lay out the rows, on the ``grid`` of an earlier history if there is one.

        A row whose target is NaN is a gap, and is left out if no target is as late.
        """
        surveys = rows.collect(partial(_survey, roles))
        axis = grid.axis if grid else surveys[0].axis
        given = np.concatenate([axis.read(each.times) for each in surveys])
        times = np.unique(given[np.concatenate([each.has_target for each in surveys])])
        if not len(times):
            raise ValueError(f"The target {rows.target!r} is missing in every row.")
        if grid is None:
            grid = Grid.learn(axis, np.unique(given), is_sparse=roles.absent_is_zero)
            _refuse_stray_times(grid, grid.positions(times))
        positions = grid.positions(times)
        tasks = None
        if roles.task is not None:
            tasks = TaskIndex.learn(pd.concat([each.labels[roles.task] for each in surveys]))
        sources = tuple(_source(label, surveys) for label in (*roles.known, *roles.past))
        grid, end = grid.starting_at(positions[0]), int(positions[-1] - positions[0])
        categories = tuple(source.column for source in sources if source.levels is not None)
        history = cls(
            roles._replace(categorical=categories),
            grid,
            end,
            tasks,
            sources,
            max(_BLOCK_CELLS // (end + 1), 1),
            (),
        )
        if rows.is_local and history.n_series * (end + 1) * (1 + len(sources)) > MOST_CELLS:
            raise ValueError(
                f"{history.n_series:,} series at {end + 1:,} times are too many for one machine, "
                f"where the limit is {MOST_CELLS:,} values. Use a longer step, less history, or "
                "a cluster."
            )
        codes = np.arange(history.n_series)
        tables = rows.regroup(history._tabulate, 4 + len(sources), history._block(codes)[-1] + 1)
        members: Shards[np.ndarray] = Shards(
            np.split(codes, np.flatnonzero(np.diff(history._block(codes))) + 1)
        )
        blocks = (Shards if rows.is_local else DaskShards)(tables).map(history._lay_out, members)
        return replace(history, blocks=list(blocks.items))

    @property
    def n_series(self) -> int:
        return 1 if self.tasks is None else len(self.tasks)

    @property
    def shards(self) -> Shards[Panel]:
        return (Shards if isinstance(self.blocks[0], Panel) else DaskShards)(self.blocks)

    def gathered(self) -> Self:
        """The same history in this machine's memory."""
        return replace(self, blocks=self.shards.collect(lambda panel: panel))

    def without_blocks(self) -> Self:
        """All that work on one block needs, and is light to send to it."""
        return replace(self, blocks=())

    def fetch(self, series: np.ndarray, end: int) -> Panel:
        return Panel.join(self.shards.collect(partial(Panel.take, series=series, end=end)))

    def count_values(self, end: int) -> np.ndarray:
        """Return how many values each series has up to the position ``end``."""
        counts = self.shards.collect(lambda panel: np.isfinite(panel.values[:, : end + 1]).sum(1))
        return np.concatenate(counts)

    def last_positions(self) -> np.ndarray:
        """Return that of each series' latest value."""
        since = self.shards.collect(lambda panel: np.isfinite(panel.values[:, ::-1]).argmax(axis=1))
        return self.end - np.concatenate(since)

    def on_blocks(
        self, work: Callable[..., Result], series: np.ndarray, *columns: np.ndarray
    ) -> tuple[list[Result], np.ndarray]:
        """Call ``work(history, panel, series, *columns)`` at each block, on the rows of its series.

        Also return the order that puts the joined results back in that of the rows.
        """
        order = np.argsort(blocks := self._block(series), kind="stable")
        members = np.split(order, np.cumsum(np.bincount(blocks, minlength=len(self.blocks)))[:-1])
        rows: Shards[list[np.ndarray]] = Shards(
            [[each[own] for each in (series, *columns)] for own in members]
        )
        results = self.shards.collect(partial(_unless_idle, work, self.without_blocks()), rows)
        return [each for each in results if each is not None], np.argsort(order)

    def locate(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's series, or -1 for a new one, and its position."""
        positions = self.grid.positions(self.grid.axis.read(frame[self.roles.time]))
        if self.tasks is None:
            return np.zeros(len(frame), np.intp), positions
        return self.tasks.read(frame, warn=False), positions

    def name_row(self, series: int, position: int) -> str:
        """Such as "store 'Elm' at day 2024-03-01"."""
        when = f"{self.roles.time} {self.grid.spell(position)}"
        if self.tasks is None:
            return when
        return f"{self.roles.task} {quote(self.tasks.labels[[series]])} at {when}"

    def label(self, series: np.ndarray) -> dict[Hashable, pd.Index]:
        """The task column for these series, if there is one."""
        return {} if self.tasks is None else {self.roles.task: self.tasks.labels.take(series)}

    def rows(self, is_kept: np.ndarray | bool = True) -> Data:
        """Return what `learn` would make this history of, in the cells that are kept."""
        panel = Panel.join(self.gathered().blocks)
        is_given = np.isfinite(panel.values) | np.isfinite(panel.columns).any(axis=0)
        if self.roles.absent_is_zero:  # where a gap without its row would become a zero
            is_given = np.logical_or.accumulate(is_given, axis=1)
        is_given &= is_kept
        series, positions = np.nonzero(is_given)
        columns = {self.roles.time: self.grid.moments(positions), **self.label(series)}
        for source, values in zip(self.sources, panel.columns, strict=True):
            columns[source.column] = write_column(source, values[is_given])
        return Data(pd.DataFrame(columns), panel.values[is_given], np.ones(len(series)))

    def _block(self, series: np.ndarray) -> np.ndarray:
        return series // self.block_size

    def _tabulate(self, data: Data) -> np.ndarray:
        series, positions = self.locate(data.frame)
        columns = [read_column(source, data.frame[source.column]) for source in self.sources]
        table = np.column_stack(
            [self._block(series), series, positions, read_targets(data), *columns]
        )
        is_inside = (series >= 0) & (positions >= 0) & (positions <= self.end)
        return table if is_inside.all() else table[is_inside]

    def _lay_out(self, table: np.ndarray, series: np.ndarray) -> Panel:
        shape = len(series), self.end + 1
        cells = ((table[:, 0] - series[0]) * shape[1] + table[:, 1]).astype(np.intp)
        copies = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        if copies.max() > 1:
            at, position = np.argwhere(copies > 1)[0]
            raise repeated_row(self, self.name_row(series[at], position))
        laid = np.full((table.shape[1] - 2, copies.size), np.nan)
        laid[:, cells] = table[:, 2:].T
        values, columns = laid[0].reshape(shape), laid[1:].reshape(-1, *shape)
        if not self.roles.absent_is_zero:
            return Panel(series, values, columns)
        # Were the columns of an absent row left empty, their gaps would give its zero away.
        latest = last_true(copies > 0)
        is_absent = (copies == 0) & (latest >= 0)
        values[is_absent] = 0.0
        columns[:, is_absent] = columns[:, np.nonzero(is_absent)[0], latest[is_absent]]
        return Panel(series, values, columns, int(is_absent.sum()))


def _unless_idle(
    work: Callable[..., Result], history: History, panel: Panel, rows: list[np.ndarray]
) -> Result | None:
    return work(history, panel, *rows) if len(rows[0]) else None


def repeated_row(history: History, name: str) -> ValueError:
    remedy = "Add such rows up, or drop the copies."
    if history.tasks is None:
        remedy += " If they are different series, name the column that tells them apart as task."
    grid = history.grid
    if grid.axis.reading == "date" and grid.axis.zone is None and grid.name().endswith(_SHORT):
        remedy += " If clocks went back then, give the times with their zone or their offset."
    return ValueError(f"There is more than one row for {name}. {remedy}")


_SHORT = ("hour", "minute", "minutes")


def last_true(marks: np.ndarray) -> np.ndarray:
    """Return for each cell the latest position up to it, in its row, that is marked; or -1."""
    return np.maximum.accumulate(np.where(marks, np.arange(marks.shape[1]), -1), axis=1)


def read_column(source: Source, column: pd.Series) -> np.ndarray:
    """Return numbers or a category's codes, with NaN for a gap and -1 for a new category."""
    if source.levels is None:
        return read_finite(column, source.reading)
    return np.where(column.isna(), np.nan, match_levels(source.levels, column)[0])


def write_column(source: Source, values: np.ndarray) -> pd.Series:
    """The inverse of `read_column`, with dates in UTC."""
    if source.levels is not None:
        return pd.Series(source.levels).reindex(values).reset_index(drop=True)
    if source.reading == "number":
        return pd.Series(values)
    spans = pd.to_timedelta(pd.Series(values), unit="D").dt.round("ms")
    return spans if source.reading == "duration" else pd.Timestamp(0) + spans


class _Survey(NamedTuple):
    """What one part of the rows holds. The tasks are those of the rows with a target."""

    axis: TimeAxis
    times: pd.Series
    has_target: np.ndarray  # of each of those times, in any row
    labels: dict[Hashable, pd.Series]  # the distinct values of the task and of each category
    examples: dict[Hashable, pd.Series]  # a value of each other column, if it has one


def _survey(roles: Roles, data: Data) -> _Survey:
    frame, has_target = data.frame, ~np.isnan(read_targets(data))
    require_complete(frame[roles.time], f"The time column {roles.time!r}")
    labels, examples = {}, {}
    if roles.task is not None:
        require_complete(frame[roles.task], f"The task column {roles.task!r}")
        labels[roles.task] = frame[roles.task][has_target].drop_duplicates()
    for label in (*roles.known, *roles.past):
        if label in roles.categorical or reading_of(frame[label]) == "category":
            labels[label] = frame[label].drop_duplicates().dropna()
        else:
            examples[label] = frame[label].dropna()[:1]
    axis, times = TimeAxis.learn(frame[roles.time]), frame[roles.time].drop_duplicates()
    is_known = times.isin(frame[roles.time][has_target].drop_duplicates()).to_numpy()
    return _Survey(axis, times, is_known, labels, examples)


def read_targets(data: Data) -> np.ndarray:
    name = f"The target {data.target!r}" if data.target != Data.target else "The target"
    y = to_numbers(pd.Series(data.y, copy=False), name)
    if infinite := int(np.isinf(y).sum()):
        raise ValueError(f"{name} is infinite in {count(infinite, 'row')}. Correct those values.")
    return y


def _source(label: Hashable, surveys: Sequence[_Survey]) -> Source:
    if labels := [each.labels[label] for each in surveys if label in each.labels]:
        return Source(label, "category", find_levels(pd.concat(labels)), False)
    examples = max((each.examples[label] for each in surveys), key=len)
    return Source(label, reading_of(examples), None, False)


def _refuse_stray_times(grid: Grid, positions: np.ndarray) -> None:
    """A mistyped year would move the origin of every forecast, or fill the memory with gaps."""
    if len(positions) < 2:
        return
    at = int(np.diff(positions).argmax())
    gap, n_later = positions[at + 1] - positions[at], len(positions) - at - 1
    rest, few = np.ptp(positions) - gap, max(_STRAY_SHARE * len(positions), 1)
    if n_later <= few and gap > _STRAY_GAP * max(rest / len(positions), 1):
        raise stray_time(grid, positions[at + 1], gap, "Correct it, or drop its rows.")
    if at < few and gap > _STRAY_GAP + 5 * rest:
        raise stray_time(grid, positions[at], gap, "Correct it, or drop its rows.")


def stray_time(grid: Grid, position: int, gap: int, remedy: str) -> ValueError:
    return ValueError(
        f"In {grid.axis.column!r}, {grid.spell(position)} is {grid.name(gap)} from the other "
        f"times. {remedy}"
    )
