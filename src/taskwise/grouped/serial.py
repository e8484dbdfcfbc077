"""Whose series the process in time follows, and what a summary says of it and of the noise."""

from functools import partial

import numpy as np

from ..solvers.mixed.process import Process, Series
from ..solvers.mixed.residual import Residual
from ..solvers.mixed.rows import Shard
from ..warnings import DesignWarning, warn
from .reading import Surveyed
from .specification import Specification


def residual_of(spec: Specification, given: Surveyed) -> tuple[Residual, bool]:
    """Also return whether copies of rows must count once, for the likelihood to have a maximum."""
    reader, process = given.reader, _place_process(spec, given)
    first = len(reader.schema.encoding.terms)
    residual = Residual(process, tuple(range(first, first + len(reader.residual.noise_terms))))
    if process is None or not spec.family.is_gaussian:
        return residual, False
    surplus, n_changes = given.shards.sum(partial(_repeats, process))
    has_copies = surplus > 1e-6 and not n_changes
    if has_copies and spec.is_plain:
        raise ValueError(
            f"Wherever the time {reader.residual.time!r} is repeated within a series, by rows or "
            "by weights, the target is repeated too. The likelihood then rises for ever as the "
            "noise falls to zero. Drop the copies or, if the weights are precisions, say so with "
            "weight_kind='precision'."
        )
    return residual, has_copies


def _place_process(spec: Specification, given: Surveyed) -> Process | None:
    """On the grouping that a formula names, or else on the finest in which the time changes."""
    reader, serial = given.reader, spec.formula and spec.formula.serial
    if not reader.residual.has_time:
        return None
    sizes = [len(index) for index in reader.schema.task_groupings] or [1]
    candidates = np.argsort(np.negative(sizes), kind="stable").tolist()
    if serial and serial.grouping:
        candidates = [spec.groupings.index(serial.grouping)]
    for g in candidates:
        if gaps := list(filter(None, given.shards.collect(partial(_short_gap, g)))):
            return Process(g, float(np.median(gaps)), bool(serial and serial.is_alone))
    where = ""
    if groupings := reader.schema.groupings:
        where = f" within a level of {groupings[candidates[-1]].labels.name!r}"
    message = (
        f"The time column {reader.residual.time!r} never changes{where}, so there is no series to "
        "follow. Name the column that orders each group's rows, or leave the time out."
    )
    if spec.is_plain:
        raise ValueError(message)
    warn(message, DesignWarning)
    return None


def _series(process: Process, shard: Shard) -> Series:
    return Series.of(process, list(shard.rows.levels.T), shard.rows.x[:, -1])


def _short_gap(g: int, shard: Shard) -> float:
    """The lower quartile of the gaps, at which any correlation that the rows can show is clear."""
    gaps = _series(Process(g, 1.0), shard).gaps
    return float(np.quantile(gaps[gaps > 0], 0.25)) if gaps.any() else 0.0


def _repeats(process: Process, shard: Shard) -> np.ndarray:
    order, is_first, gaps, _ = _series(process, shard)
    is_repeat = (gaps == 0) & ~is_first
    changes = np.diff(shard.rows.y[order], prepend=0.0)[is_repeat]
    return np.array([shard.rows.weight.sum() - np.sum(~is_repeat), np.count_nonzero(changes)])
