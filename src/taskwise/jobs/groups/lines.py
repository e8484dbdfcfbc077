"""Ridge regressions on all rows and on each group's, from sums over chunks of the rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ...solvers.shards import DaskShards, Shards, group_tasks
from ...tables.data import Data, RowSource
from ...tables.encoding import Encoding
from ...tables.tasks import TaskIndex
from ..baselines import PENALTIES


class Lines(NamedTuple):
    """Plain least squares would be a straw man on small groups. One penalty serves them all, and
    one the pooled line: that with the least leave-one-out error."""

    groups: TaskIndex
    encoding: Encoding
    lines: np.ndarray  # each task's intercept and slopes; the last is the pooled line

    @classmethod
    def fit(cls, rows: RowSource, groups: TaskIndex, encoding: Encoding) -> Self:
        sizes = rows.collect(lambda part: np.bincount(groups.read(part.frame), None, len(groups)))
        tasks = group_tasks(np.sum(sizes, axis=0))
        read = partial(_table, groups, *_locate(tasks), encoding)
        tables = rows.regroup(read, 4 + len(encoding.terms), len(tasks))
        shards: Shards[np.ndarray] = (Shards if rows.is_local else DaskShards)(tables).kept()
        pooled = _Ridge.of(np.vstack(shards.collect(lambda shard: _factor(shard[:, 1:]))))
        errors = shards.sum(partial(_leave_one_out, pooled))
        for_all, for_each = errors.argmin(axis=1)
        pieces = shards.collect(partial(_own_lines, for_each))
        lines = np.concatenate(pieces)[np.argsort(np.concatenate(tasks))]
        return cls(groups, encoding, np.vstack([lines, pooled.lines[for_all]]))

    def predict(self, frame: Any) -> list[np.ndarray]:
        """By the pooled line, and by each task's. A task not seen in fit gets the pooled one."""
        x = self.encoding.transform(frame)
        chosen = self.lines[-1], self.lines[self.groups.read(frame)]
        return [line[..., 0] + np.vecdot(line[..., 1:], x) for line in chosen]


def pooled_line(rows: RowSource, encoding: Encoding, frame: Any) -> np.ndarray:
    """The predictions of ``Lines``' pooled regression, for rows that have no groups."""
    pooled = _Ridge.of(np.vstack(rows.collect(lambda part: _factor(_weighted(encoding, part)))))
    errors = sum(rows.collect(lambda part: pooled.leave_one_out(_weighted(encoding, part))))
    line = pooled.lines[np.argmin(errors)]
    return line[0] + encoding.transform(frame) @ line[1:]


class _Ridge(NamedTuple):
    """Ridge regressions at all the penalties at once, on rows of √weight · (1, x, y).

    Any leading axes are those of separate regressions.
    """

    lines: np.ndarray  # the intercept and slopes, for each penalty
    axes: np.ndarray  # take a row's (1, x) to coordinates whose cross-products are diagonal
    inverse: np.ndarray  # of that diagonal, with each penalty added

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        factor = _factor(rows)
        corner = factor[..., :1, :1]
        center, level = factor[..., :1, 1:-1].mT / corner, factor[..., :1, -1:] / corner
        left, singular, right = np.linalg.svd(factor[..., 1:, 1:-1], full_matrices=False)
        inverse = 1 / (singular[..., None, :] ** 2 + PENALTIES[:, None])
        slopes = (inverse * singular[..., None, :] * (factor[..., 1:, -1:].mT @ left)) @ right
        lines = np.concatenate([level - slopes @ center, slopes], axis=-1)
        axes = np.concatenate([-right @ center, right], axis=-1)
        constant = np.eye(1, lines.shape[-1]) / corner
        return cls(lines, np.concatenate([constant, axes], axis=-2), inverse)

    def leave_one_out(self, rows: np.ndarray) -> np.ndarray:
        """The sum of squared errors at each penalty, were each of these rows left out in turn."""
        squares = (rows[..., :-1] @ self.axes.mT) ** 2
        leverage = squares[..., :1] + squares[..., 1:] @ self.inverse.mT
        residuals = rows[..., -1:] - rows[..., :-1] @ self.lines.mT
        errors = (residuals / np.maximum(1 - leverage, 1e-12)) ** 2
        return errors.reshape(-1, len(PENALTIES)).sum(axis=0)


def _factor(rows: np.ndarray) -> np.ndarray:
    """A few rows with the same cross-products, so that chunks can be reduced and stacked."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _locate(tasks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each group's shard, and its code within that shard."""
    shard, code = np.empty((2, sum(map(len, tasks))), dtype=np.intp)
    for number, members in enumerate(tasks):
        shard[members], code[members] = number, np.arange(len(members))
    return shard, code


def _table(
    groups: TaskIndex, shard: np.ndarray, code: np.ndarray, encoding: Encoding, rows: Data
) -> np.ndarray:
    """Each row's shard, its group within that shard, and then √weight · (1, x, y)."""
    group = groups.read(rows.frame)
    return np.column_stack([shard[group], code[group], _weighted(encoding, rows)])


def _weighted(encoding: Encoding, rows: Data) -> np.ndarray:
    values = np.column_stack([np.ones(len(rows)), encoding.transform(rows.frame), rows.y])
    return np.sqrt(rows.weights)[:, None] * values


def _by_size(table: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The groups of each size: their codes, and their rows as (groups, size, columns)."""
    codes = table[:, 0].astype(int)
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        yield members, table[order[starts[members, None] + np.arange(size)], 1:]


def _own_lines(penalty: int, table: np.ndarray) -> np.ndarray:
    lines = np.empty((int(table[:, 0].max()) + 1, table.shape[1] - 2))
    for members, rows in _by_size(table):
        lines[members] = _Ridge.of(rows).lines[:, penalty]
    return lines


def _leave_one_out(pooled: _Ridge, table: np.ndarray) -> np.ndarray:
    each = [_Ridge.of(rows).leave_one_out(rows) for _, rows in _by_size(table) if rows.shape[1] > 1]
    return np.array([pooled.leave_one_out(table[:, 1:]), sum(each, 0 * PENALTIES)])
