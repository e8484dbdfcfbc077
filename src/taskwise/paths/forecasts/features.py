"""What is known of each forecast at its origin, in units that all series share.

Exponential smoothing gives each forecast a ``base`` and a ``unit``, the size of the error to
expect. Every other forecast of the same value is a feature, as its distance from the base in units.
All is computed from running sums and filters, so no value enters a forecast from an earlier origin.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...solvers.smoothing import WILD, Smoothed, smooth
from .history import History, Panel, last_true
from .past import Past, Tasks, divide, median, row_means
from .profiles import take_out_season
from .seasons import Periods
from .signals import Signal, find_lifts, find_signals, of_known, of_past

HISTORY = -1  # the owner of the features that come from a series' own values

_CLIP = 3.0  # mean absolute errors, beyond which a robust filter takes a value for an outlier
_FARTHEST = 12.0  # units
_SEASONS_BACK = 5
_PRIOR_ERRORS = 8  # until it has made so many, a series' unit leans on the other series'
_COUNT_UNIT = 0.2  # the least unit of a series of whole numbers


class Anchors(NamedTuple):
    """What turns each forecast's shared units back into those of its series."""

    base: np.ndarray
    unit: np.ndarray
    is_nonnegative: np.ndarray  # the series has been so far
    is_whole: np.ndarray
    zeros: np.ndarray  # their recent share


class Described(NamedTuple):
    anchors: Anchors
    features: np.ndarray  # (n_forecasts, n_features)
    owners: tuple[int, ...]  # for each feature, the column that it comes from, or `HISTORY`
    places: np.ndarray  # (n_forecasts, n_seasons): the target's place in each season
    known: np.ndarray  # (n_forecasts, n_known): the columns as they are given for the target
    lifts: np.ndarray  # the logarithm of the factor by which each has moved the base

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        anchors, features, owners, *others = zip(*parts, strict=True)
        joined = Anchors(*map(np.concatenate, zip(*anchors, strict=True)))
        return cls(joined, np.vstack(features), owners[0], *map(np.vstack, others))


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
        is_whole, n_known = not (sample.values % 1 > 0).any(), len(history.roles.known)
        signals = find_signals(sample, history.sources, n_known, 4 * max(periods.main, 3))
        return cls(horizon, periods, relative, least, is_whole, signals, n_known)

    def describe(
        self, history: History, panel: Panel, tasks: Tasks, known: np.ndarray
    ) -> Described:
        """``known`` has each forecast's known columns, and every series a value by its origin."""
        panel = panel.take(tasks.series, int(tasks.origins.max(initial=0)))
        clock = history.grid.clock(panel.values.shape[1] + self.horizon + 1)
        given = Past(
            panel.values, tasks._replace(series=np.searchsorted(panel.series, tasks.series))
        )
        lifts = find_lifts(self.signals, history.sources, panel, given, known)
        past = Past(lifts.values, given.tasks)
        # After a gap, a forecast is one from the series' last value, so many more steps ahead.
        if (more := np.minimum(past.idle, self.horizon - tasks.steps)).any():
            past = Past(lifts.values, Tasks(past.rows, tasks.origins - more, tasks.steps + more))
        runs = self._smooth(past.values, clock, past.tasks)
        anchors, trust = self._anchor(given, past, runs, lifts.factors)
        base, unit = anchors.base / lifts.factors, anchors.unit / lifts.factors
        located = [(each - base) / unit for each in self._forecasts(past, runs, clock, trust)]
        located += [*self._echoes(past, clock, unit), runs[0].season / unit]
        ratio = np.where(anchors.is_nonnegative, np.maximum(base, 0) / unit, 0.0)
        features = [each.clip(-_FARTHEST, _FARTHEST) for each in located]
        features += [*self._conditions(past, runs, unit, trust), anchors.zeros, np.log1p(ratio)]
        owners, span = [HISTORY] * len(features), max(self.periods.main, 3)
        for signal in self.signals:
            column = signal.read(history.sources, panel.columns[signal.column])
            if signal.column < self.n_known:
                now = signal.read(history.sources, known[:, signal.column])
                made = of_known(column, now, past, span, unit, ratio)
            else:
                made = of_past(column, past, span, self.horizon)
            features, owners = features + made, owners + [signal.column] * len(made)
        table = np.nan_to_num(np.array(features).T, posinf=0.0, neginf=0.0)
        places = self.periods.places(clock[past.targets])
        return Described(anchors, table, tuple(owners), places, known, lifts.logs)

    def _smooth(self, values: np.ndarray, clock: np.ndarray, tasks: Tasks) -> list[Smoothed]:
        """Smooth the values as they are, with outliers drawn in, and as logarithms."""
        (logs,) = self._runs(np.log(np.where(values > 0, values, np.nan)), clock, tasks, _CLIP)
        forecast, far, level = (np.exp(np.minimum(each, 700)) for each in logs[:3])
        sizes = (forecast * each for each in logs[3:-1])
        logs = Smoothed._make([forecast, far, level, *sizes, logs.far_share])
        return [*self._runs(values, clock, tasks, np.inf, _CLIP), logs]

    def _runs(
        self, values: np.ndarray, clock: np.ndarray, tasks: Tasks, *clips: float
    ) -> list[Smoothed]:
        """Seasons that are too long for the filters are taken out first, and put back after."""
        season = np.zeros(len(tasks.steps))
        for inner, period in self.periods.profiled:
            values, part = take_out_season(values, clock, inner, period, tasks)
            season += part
        given = values, clock, self.periods.smoothed, self.horizon, *tasks
        return [smooth(*given, clip=clip).with_season(season) for clip in clips]

    def _anchor(
        self, given: Past, past: Past, runs: list[Smoothed], lifts: np.ndarray
    ) -> tuple[Anchors, np.ndarray]:
        """Also return how far each run is trusted: only the first can follow many zeros.

        ``past`` has the values that were ``given``, without the ``lifts`` of the known columns.
        """
        values, memory = past.values, max(30, 4 * self.periods.main)
        is_nonnegative, is_whole = ~given.has(given.values < 0), ~given.has(given.values % 1 > 0)
        is_whole &= given.has(np.abs(given.values) > 0) | self.is_whole
        zeros = past.mean(memory, np.where(np.isnan(values), np.nan, values == 0))
        robust = (1 - zeros) ** 8
        logged = robust * (is_nonnegative & (runs[2].forecast < 10 * past.largest()))
        # The plain run never recovers from a wild value, but may be right if that is the latest.
        usual = runs[1].one_step_error
        is_spoilt = (runs[0].one_step_error > 2 * usual) & (zeros < 0.1)
        is_spoilt &= np.abs(past.at(past.last) - runs[1].level) < WILD * usual
        trust = np.array([~is_spoilt, robust, logged * ~is_spoilt])

        def mix(estimates: list[np.ndarray]) -> np.ndarray:
            weights = trust * np.isfinite(estimates)
            return (weights * np.nan_to_num(estimates)).sum(0) / np.maximum(weights.sum(0), 1e-300)

        base = mix([run.combined for run in runs])
        size = past.mean(memory, np.abs(values))
        prior = self.relative_error * size * np.sqrt(past.tasks.steps + past.idle)
        lean = np.maximum(1 - (past.count - 1) / _PRIOR_ERRORS, 0) ** 2
        unit = lean * prior + (1 - lean) * mix([run.error for run in runs])
        unit = lifts * np.maximum(unit, np.where(size > 0, 1e-9 * size, self.least_error))
        unit = np.where(is_whole & (self.relative_error > 0), np.hypot(unit, _COUNT_UNIT), unit)
        return Anchors(lifts * base, unit, is_nonnegative, is_whole, zeros), trust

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
        self, past: Past, runs: list[Smoothed], unit: np.ndarray, trust: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield what says how far each forecast can be trusted."""
        yield np.log(past.tasks.steps + past.idle)
        yield 1 / np.sqrt(np.minimum(past.count, 6 * max([*self.periods.smoothed, 4])))
        yield np.log1p(past.last - last_true(np.abs(past.values) > 0)[past.rows, past.last])
        run = runs[1]
        sizes = [runs[0].error, np.where(trust[2] > 0, runs[2].error, np.nan), *run[4:9]]
        changes = np.abs(np.diff(past.values, prepend=np.nan))
        sizes.append(past.mean(12 * max(self.periods.main, 3), changes))
        if self.periods.smoothed:
            sizes.append(unit * divide(run.season_error, run.one_step_error))
        yield from (np.log(np.minimum(each / unit, 1e3) + 0.03) for each in sizes)
