"""Whose series a process in time follows, and whether the rows allow one."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..solvers.mixed.process import Process, Series
from ..solvers.mixed.residual import Residual
from ..solvers.mixed.rows import Shard
from ..wording import quote
from .reading import Reader, Surveyed
from .specification import Specification

# Each effect that crosses the series costs a pass over the rows in every step. These are the most
# such effects, and the most rows times effects: for the plain model, and for the default's search.
_PLAIN_LIMITS, _SEARCH_LIMITS = (5_000, 1_000_000_000), (1_500, 30_000_000)


class Placed(NamedTuple):
    residual: Residual
    has_copies: bool = False  # that must count once, for the likelihood to have a maximum
    refusal: str = ""  # why there is no process, although there is a time
    caution: str = ""  # for a model that keeps the process


def place_residual(spec: Specification, given: Surveyed) -> Placed:
    """A process that cannot be fitted is an error in a formula. Else the fit goes on without it."""
    reader, first = given.reader, len(given.reader.schema.encoding.terms)
    residual = Residual(None, tuple(range(first, first + len(reader.residual.noise_terms))))
    if not reader.residual.has_time:
        return Placed(residual)
    process = _place_process(spec, given)
    refusal = _no_series(reader) if process is None else _too_crossed(spec, given, process)
    if refusal and spec.formula:
        raise ValueError(refusal)
    if refusal or process is None:
        return Placed(residual, refusal=f"The model has no process in time. {refusal}")
    surplus, n_changes = given.shards.sum(partial(_repeats, process))
    has_copies = spec.family.is_gaussian and surplus > 1e-6 and not n_changes
    if has_copies and spec.is_plain:
        raise ValueError(
            f"Wherever the time {reader.residual.time!r} is repeated within a series, by rows or "
            "by weights, the target is repeated too. The likelihood then rises for ever as the "
            "noise falls to zero. Drop the copies, leave out the time (--time none) or, if the "
            "weights are precisions, say so with weight_kind='precision'."
        )
    caution = _too_few_lags(given, process) if spec.family.is_gaussian else ""
    return Placed(residual._replace(process=process), has_copies, caution=caution)


def _too_few_lags(given: Surveyed, process: Process) -> str:
    """Each distinct lag gives one equation, for τ², φ and the levels' variance."""
    lags = set().union(*given.shards.collect(partial(_lags, process)))
    if len(lags) >= 3 - process.is_alone:
        return ""
    return (
        f"The series have too few distinct times in {given.reader.residual.time!r} to tell the "
        "process from the rest of the variance. Other values of the autocorrelation and of the "
        "variances fit equally well, and give the same coefficients."
    )


def _lags(process: Process, shard: Shard) -> set[float]:
    """Up to three distinct ones, from pairs of rows up to three apart."""
    _, is_first, gaps, _ = _series(process, shard)
    gaps, found = np.where(is_first, np.nan, gaps), set()
    lags = gaps
    for _ in range(3):
        found |= set(np.unique(lags[~np.isnan(lags)].round(6))[:3].tolist())
        lags = lags[:-1] + gaps[len(gaps) - len(lags) + 1 :]
    return found


def _place_process(spec: Specification, given: Surveyed) -> Process | None:
    """On the grouping that a formula names, or else on the finest in which the time changes."""
    serial = spec.formula and spec.formula.serial
    sizes = [len(index) for index in given.reader.schema.task_groupings] or given.reader.n_levels[
        :1
    ]
    candidates = np.argsort(np.negative(sizes), kind="stable").tolist()
    if serial and serial.grouping:
        candidates = [spec.groupings.index(serial.grouping)]
    if given.reader.schema.pooled and not spec.groupings:  # so no grouping spans all the rows
        return None
    for g in candidates:
        if gaps := list(filter(None, given.shards.collect(partial(_short_gap, g)))):
            return Process(g, float(np.median(gaps)), bool(serial and serial.is_alone))
    return None


def _no_series(reader: Reader) -> str:
    time, names = reader.residual.time, [each.labels.name for each in reader.schema.task_groupings]
    if reader.schema.pooled and not names:
        return "A single series can have no pooled feature. Give pooled=[], or name a task."
    return (
        f"The time column {time!r} never changes within {'a group' if names else 'the rows'}, so "
        "there is no series to follow. Name the column that orders the rows, or leave the time out."
    )


def most_crossed(n_rows: float, *, is_plain: bool) -> int:
    """How many effects may cross the series."""
    effects, products = _PLAIN_LIMITS if is_plain else _SEARCH_LIMITS
    return int(min(effects, products / n_rows))


def _too_crossed(spec: Specification, given: Surveyed, process: Process) -> str:
    if len(groupings := given.reader.schema.groupings) < 2:
        return ""
    for n_rows, crossed in given.shards.collect(partial(_crossed_levels, process)):
        if (size := sum(crossed.values())) > (most := most_crossed(n_rows, is_plain=spec.is_plain)):
            return (
                f"{quote([groupings[g].labels.name for g in crossed])} would have {size:,} levels "
                f"that cross or divide the series, and in {n_rows:,} rows the limit is {most:,}. "
                "Leave out that grouping, or the time."
            )
    return ""


def _crossed_levels(process: Process, shard: Shard) -> tuple[int, dict[int, int]]:
    nesting = _series(process, shard).nested(shard.nesting)
    return len(shard.rows.y), {g: nesting.n_levels[g] for g in nesting.crossed}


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
