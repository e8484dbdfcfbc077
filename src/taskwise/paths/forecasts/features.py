"""What is known of each forecast at its origin, in units that all series share.

Exponential smoothing gives each forecast a ``base`` and a ``unit``, the size of the error to
expect. Every other forecast of the same value is a feature, as its distance from the base in units.
All is computed from running sums and filters, so no value enters a forecast from an earlier origin.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...solvers.smoothing import Smoothed, smooth
from ...tables.encoding import Source
from .history import History, Panel, last_true
from .past import Past, Tasks, divide, median, row_means
from .seasons import Periods

HISTORY = -1  # the owner of the features that come from a series' own values

_CLIP = 3.0  # mean absolute errors, beyond which a robust filter takes a value for an outlier
_FARTHEST = 12.0  # units
_SEASONS_BACK = 5
_MOST_LEVELS = 3  # of a category, that are followed through time
_PRIOR_ERRORS = 8  # until it has made so many, a series' unit leans on the other series'
_COUNT_UNIT = 0.2  # the least unit of a series of whole numbers


class Signal(NamedTuple):
    """A column of numbers, or the indicator of one ``level`` of a category."""

    column: int  # its position among the history's sources
    level: object = None


class Anchors(NamedTuple):
    """What turns each forecast's shared units back into those of its series."""

    base: np.ndarray
    unit: np.ndarray
    level: np.ndarray  # the series' recent mean
    is_nonnegative: np.ndarray  # the series has been so far
    is_whole: np.ndarray
    zeros: np.ndarray  # their recent share

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(each[rows] for each in self))


class Described(NamedTuple):
    anchors: Anchors
    features: np.ndarray  # (n_forecasts, n_features)
    owners: tuple[int, ...]  # for each feature, the column that it comes from, or `HISTORY`
    places: np.ndarray  # (n_forecasts, n_seasons): the target's place in each smoothed season
    known: np.ndarray  # (n_forecasts, n_known): the columns as they are given for the target

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        anchors, features, owners, places, known = zip(*parts, strict=True)
        joined = Anchors(*map(np.concatenate, zip(*anchors, strict=True)))
        return cls(joined, np.vstack(features), owners[0], np.vstack(places), np.vstack(known))


@dataclass(frozen=True, eq=False)
class Design:
    """Which features there are. It is learned from the values up to one origin."""

    horizon: int
    periods: Periods
    relative_error: float  # of a typical series, over its size
    least_error: float  # for a series that has only had zeros
    is_whole: bool  # and whether that series is one of counts
    signals: tuple[Signal, ...]
    n_known: int  # the columns from this one on are known only for the past

    @classmethod
    def learn(cls, sample: Panel, history: History, horizon: int, periods: Periods) -> Self:
        changes, sizes = (
            row_means(np.abs(each)) for each in (np.diff(sample.values), sample.values)
        )
        moves = changes > 0
        relative = float(np.median(changes[moves] / sizes[moves])) if moves.any() else 0.0
        least = 0.1 * float(changes[moves].min()) if moves.any() else 1e-12
        signals = []
        for at, (source, column) in enumerate(zip(history.sources, sample.columns, strict=True)):
            if not (np.abs(np.diff(column)) > 0).any():
                continue  # a fact about the series, such as its region
            if source.levels is None:
                signals.append(Signal(at))
            else:
                codes, counts = np.unique(column[np.isfinite(column)], return_counts=True)
                common = codes[np.argsort(-counts, kind="stable")][1 : 1 + _MOST_LEVELS]
                signals += [Signal(at, each) for each in source.levels[common.astype(int)].tolist()]
        is_whole = not (sample.values % 1 > 0).any()
        return cls(
            horizon, periods, relative, least, is_whole, tuple(signals), len(history.roles.known)
        )

    def describe(
        self, history: History, panel: Panel, tasks: Tasks, known: np.ndarray
    ) -> Described:
        """``known`` has each forecast's known columns, and every series a value by its origin."""
        panel = panel.take(tasks.series, int(tasks.origins.max(initial=0)))
        clock = history.grid.clock(panel.values.shape[1] + self.horizon + 1)
        rows = np.searchsorted(panel.series, tasks.series)
        # After a gap, a forecast is one from the series' last value, so many more steps ahead.
        last = last_true(np.isfinite(panel.values))[rows, tasks.origins]
        more = np.minimum(tasks.origins - last, self.horizon - tasks.steps)
        tasks = Tasks(rows, tasks.origins - more, tasks.steps + more)
        past = Past(panel.values, tasks)
        runs = self._smooth(panel.values, clock, tasks)
        anchors, trust = self._anchor(past, runs)
        base, unit = anchors.base, anchors.unit
        located = [(each - base) / unit for each in self._forecasts(past, runs, clock, trust)]
        located += self._echoes(past, clock, unit)
        located += [runs[0].season / unit]
        ratio = np.where(anchors.is_nonnegative, np.maximum(base, 0) / unit, 0.0)
        features = [*located, *self._conditions(past, runs, anchors, trust), np.log1p(ratio)]
        owners = [HISTORY] * len(features)
        for signal in self.signals:
            made = self._of_signal(signal, history.sources, panel, past, known, unit, ratio)
            features, owners = features + made, owners + [signal.column] * len(made)
        table = np.nan_to_num(np.array(features).T, posinf=0.0, neginf=0.0)
        table[:, : len(located)] = table[:, : len(located)].clip(-_FARTHEST, _FARTHEST)
        when, places = clock[tasks.origins + tasks.steps], []
        for inner, period in zip((1, *self.periods.smoothed), self.periods.smoothed, strict=False):
            places.append(when % period // inner)
        return Described(
            anchors, table, tuple(owners), np.reshape(places, (len(places), len(when))).T, known
        )

    def _smooth(self, values: np.ndarray, clock: np.ndarray, tasks: Tasks) -> list[Smoothed]:
        """Smooth the values as they are, with outliers drawn in, and as logarithms."""
        given = clock, self.periods.smoothed, self.horizon, *tasks
        logs = smooth(np.log(np.where(values > 0, values, np.nan)), *given, clip=_CLIP)
        forecast, far, level = (np.exp(np.minimum(each, 700)) for each in logs[:3])
        logs = Smoothed(forecast, far, level, *(forecast * each for each in logs[3:]))
        return [smooth(values, *given), smooth(values, *given, clip=_CLIP), logs]

    def _anchor(self, past: Past, runs: list[Smoothed]) -> tuple[Anchors, np.ndarray]:
        """Also return how far each run is trusted: only the first can follow many zeros."""
        values, memory = past.values, max(30, 4 * self.periods.main)
        is_nonnegative, is_whole = (~past.has(each) for each in (values < 0, values % 1 > 0))
        is_whole &= past.has(np.abs(values) > 0) | self.is_whole
        zeros = past.mean(memory, np.where(np.isnan(values), np.nan, values == 0))
        robust = (1 - zeros) ** 8
        logged = robust * (is_nonnegative & (runs[2].forecast < 10 * past.largest()))
        trust = np.array([np.ones(len(zeros)), robust, logged])

        def mix(estimates: list[np.ndarray]) -> np.ndarray:
            weights = trust * np.isfinite(estimates)
            return (weights * np.nan_to_num(estimates)).sum(0) / np.maximum(weights.sum(0), 1e-300)

        base = mix([(run.forecast + run.far_forecast) / 2 for run in runs])
        size = past.mean(memory, np.abs(values))
        prior = self.relative_error * size * np.sqrt(past.tasks.steps + past.idle)
        lean = np.maximum(1 - (past.count - 1) / _PRIOR_ERRORS, 0) ** 2
        unit = lean * prior + (1 - lean) * mix([run.error for run in runs])
        unit = np.maximum(unit, np.where(size > 0, 1e-9 * size, self.least_error))
        unit = np.where(is_whole & (self.relative_error > 0), np.hypot(unit, _COUNT_UNIT), unit)
        level = past.mean(max(self.periods.main, 4))
        return Anchors(base, unit, level, is_nonnegative, is_whole, zeros), trust

    def _forecasts(
        self, past: Past, runs: list[Smoothed], clock: np.ndarray, trust: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield other forecasts of the same values, of which some may be NaN."""
        steps, period, season = past.tasks.steps + past.idle, self.periods.main, runs[1].season
        for run in runs[:2]:
            yield from (run.forecast, run.far_forecast)
        yield from (np.where(trust[2] > 0, each, np.nan) for each in runs[2][:2])
        yield runs[1].level + season
        latest, span = past.at(past.last), max(period, 3)
        yield latest
        means = [past.mean(each * span) for each in (1, 2, 4, 12)]
        yield from (each + season for each in means)
        for reach in (span, 4 * span):  # the latest trend, and a longer one, carried on
            back = np.maximum(past.last - reach, past.first)
            slope = (latest - past.at(back)) / np.maximum(past.last - back, 1)
            yield runs[1].level + season + steps * slope
        if period == 1:
            yield from (latest + steps * (latest - past.at(past.last - k)) / k for k in (1, 2))
            return
        first = -(-steps // period)
        lags = [
            past.before(clock, past.targets, (first + k) * period) for k in range(_SEASONS_BACK)
        ]
        seasonal = np.array([past.at(each) for each in lags])
        yield from (seasonal[0], median(seasonal[:3]), median(seasonal), row_means(seasonal.T))
        # The same seasons, moved by how much the series has changed since.
        then = [past.before(clock, past.last, (first + k) * period) for k in range(3)]
        moved = seasonal[:3] + [latest - past.at(each) for each in then]
        yield from (moved[0], row_means(moved.T))
        yield seasonal[0] + means[0] - past.mean(span, end=then[0])

    def _echoes(self, past: Past, clock: np.ndarray, unit: np.ndarray) -> list[np.ndarray]:
        """How the same forecast would have erred a long season ago, as on a holiday."""
        echoes = []
        for period in self.periods.long:
            errors, shifts, short = [], [], max(self.periods.smoothed, default=1)
            for k in range(1, 4):
                lag = (past.tasks.steps - 1) // period * period + k * period
                target, origin = (past.before(clock, at, lag) for at in (past.targets, past.last))
                first = -(-past.tasks.steps // short)
                usual = median(np.array([past.at(target - (first + j) * short) for j in range(4)]))
                errors.append(past.at(target) - usual)
                around = past.mean(4 * short, end=np.minimum(target + 2 * short, past.last))
                before = past.mean(4 * short, end=origin)
                shifts.append(np.where(origin >= past.first + 2 * short, around - before, np.nan))
                if k == 1:
                    echoes += [errors[0] / unit, (around - past.mean(4 * short)) / unit]
            echoes += [row_means(np.transpose(each)) / unit for each in (errors, shifts)]
        return echoes

    def _conditions(
        self, past: Past, runs: list[Smoothed], anchors: Anchors, trust: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield what says how far each forecast can be trusted."""
        unit, steps = anchors.unit, past.tasks.steps
        yield np.log(steps + past.idle)
        yield 1 / np.sqrt(np.minimum(past.count, 6 * max(self.periods.main, 4)))
        yield anchors.zeros
        yield np.log1p(past.last - last_true(np.abs(past.values) > 0)[past.rows, past.last])
        run = runs[1]
        sizes = [runs[0].error, np.where(trust[2] > 0, runs[2].error, np.nan), *run[4:9]]
        changes = np.abs(np.diff(past.values, prepend=np.nan))
        sizes.append(past.mean(12 * max(self.periods.main, 3), changes))
        if self.periods.smoothed:
            sizes.append(
                unit
                * run.season_error
                / np.where(run.one_step_error > 0, run.one_step_error, np.nan)
            )
        yield from (np.log(np.minimum(each / unit, 1e3) + 0.03) for each in sizes)

    def _of_signal(
        self,
        signal: Signal,
        sources: Sequence[Source],
        panel: Panel,
        past: Past,
        known: np.ndarray,
        unit: np.ndarray,
        ratio: np.ndarray,
    ) -> list[np.ndarray]:
        """The base has the column's recent values in it, so what counts is how far it moves."""
        column, is_known = panel.columns[signal.column], signal.column < self.n_known
        now = known[:, signal.column] if is_known else past.at(past.last, column)
        if (levels := sources[signal.column].levels) is not None:
            code = levels.get_loc(signal.level) if signal.level in levels else np.nan
            column, now = (np.where(np.isnan(x), np.nan, x == code) for x in (column, now))
        span = max(self.periods.main, 3)
        usual, size = past.mean(12 * span, column), past.mean(12 * span, np.abs(column))
        moves, changes = (np.diff(each, prepend=np.nan) for each in (column, past.values))
        # The series' own slope on the column, from their changes, drawn to zero while they are few.
        squares = past.mean(100 * span, np.where(np.isnan(changes), np.nan, moves**2))
        n_moves = past.total(np.abs(moves) > 0)
        slope = divide(past.mean(100 * span, moves * changes), squares) * n_moves / (n_moves + 4)
        if not is_known:
            lagged = [past.at(past.targets - self.horizon, column), past.mean(span, column), now]
            lagged += [past.at(past.last - k, column) for k in (1, 2)]
            return [divide(each - usual, np.sqrt(squares)).clip(-5, 5) for each in lagged]
        made = []
        for gap in (now - usual, now - past.mean(2 * span, column)):
            relative = gap if levels is not None else divide(gap, (size + np.abs(now)) / 2)
            made += [relative, relative * np.minimum(ratio, 30), slope * gap / unit]
        made.append(slope * (now - past.at(past.last, column)) / unit)
        return [each.clip(-5 * _FARTHEST, 5 * _FARTHEST) for each in made]
