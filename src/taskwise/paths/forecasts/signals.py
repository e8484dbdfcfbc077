"""The user's columns as signals through time: their effects on a series, and their features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...tables.encoding import Source
from .history import Panel, last_true
from .past import Past, divide

_MOST_LEVELS = 6  # of a category, that are followed through time
_LARGEST_EFFECT, _SHUT = 2.5, -2.0  # in logs, from the usual: below the second a value says little
_NEWTON_STEPS = 8
_FARTHEST = 60.0


class Signal(NamedTuple):
    """A column of numbers, or the indicator of one ``level`` of a category."""

    column: int  # its position among the history's sources
    level: object = None
    floor: float = 0.0  # above zero if the numbers were all positive, and so act by their logarithm
    slope: float = 0.0  # on the logarithm of every series' mean

    def read(self, sources: Sequence[Source], values: np.ndarray) -> np.ndarray:
        if (levels := sources[self.column].levels) is None:
            return values
        code = levels.get_loc(self.level) if self.level in levels else np.nan
        return np.where(np.isnan(values), np.nan, values == code)

    def term(self, sources: Sequence[Source], values: np.ndarray) -> np.ndarray:
        """What the slope multiplies."""
        return np.log(np.maximum(values, self.floor)) if self.floor else self.read(sources, values)


class Lifts(NamedTuple):
    """The factors by which the known columns raise the series."""

    values: np.ndarray  # the series without them
    factors: np.ndarray  # at each forecast's target
    logs: np.ndarray  # (n_forecasts, n_known): each column's part, from its usual value


def find_signals(
    sample: Panel, sources: Sequence[Source], n_known: int, window: int
) -> tuple[Signal, ...]:
    """Take the columns that change within a series, and fit the slopes of the known ones."""
    signals = []
    for at, (source, column) in enumerate(zip(sources, sample.columns, strict=True)):
        if not (np.fmax.reduce(column, axis=1) > np.fmin.reduce(column, axis=1)).any():
            continue  # a fact about the series, such as its region
        if source.levels is None:
            signals.append(Signal(at, floor=max(float(np.nanmin(column)) / 2, 0.0)))
        else:
            codes, counts = np.unique(column[np.isfinite(column)], return_counts=True)
            common = codes[np.argsort(-counts, kind="stable")][1 : 1 + _MOST_LEVELS]
            signals += [Signal(at, each) for each in source.levels[common.astype(int)].tolist()]
    known = [each for each in signals if each.column < n_known]
    if known and not (sample.values < 0).any():
        terms = [_filled(each.term(sources, sample.columns[each.column])) for each in known]
        slopes = _poisson_slopes(sample.values, np.array(terms), window).tolist()
        signals[: len(known)] = [a._replace(slope=b) for a, b in zip(known, slopes, strict=True)]
    return tuple(signals)


def find_lifts(
    signals: Sequence[Signal],
    sources: Sequence[Source],
    panel: Panel,
    past: Past,
    known: np.ndarray,
) -> Lifts:
    """Divide the columns' effects out of the series, or a promotion would pass for a level."""
    logs, effects, ahead = np.zeros(known.shape), np.zeros(panel.values.shape), np.zeros(len(known))
    if not any(signal.slope for signal in signals):
        return Lifts(panel.values, np.ones(len(known)), logs)
    is_known = np.isfinite(panel.values)
    counts, usual = np.maximum(is_known.cumsum(axis=1), 1), np.zeros(panel.values.shape)
    for signal in filter(lambda each: each.slope, signals):
        term = signal.slope * signal.term(sources, panel.columns[signal.column])
        is_given = is_known & np.isfinite(term)
        first = np.nan_to_num(term[np.arange(len(term)), is_given.argmax(axis=1)])
        term = np.nan_to_num(_filled(np.where(is_given, term - first[:, None], np.nan)))
        mean = (term * is_known).cumsum(axis=1) / counts
        now = signal.slope * signal.term(sources, known[:, signal.column]) - first[past.rows]
        move = np.nan_to_num(now - past.at(past.last, mean)) * past.has(is_given)
        logs[:, signal.column] += move
        effects, usual, ahead = effects + term - mean, usual + mean, ahead + move
    usual = usual.clip(-50, 50)
    values = panel.values / np.exp(usual + effects.clip(max=_LARGEST_EFFECT, min=_SHUT))
    ahead = ahead.clip(-2 * _LARGEST_EFFECT, _LARGEST_EFFECT) + past.at(past.last, usual)
    return Lifts(np.where(effects < _SHUT, np.nan, values), np.exp(ahead), logs)


def of_known(
    column: np.ndarray, now: np.ndarray, past: Past, span: int, unit: np.ndarray, ratio: np.ndarray
) -> list[np.ndarray]:
    """The base has the column's recent values in it, so what counts is how far it moves.

    ``ratio`` is the base in units, by which an effect that is a factor grows.
    """
    size, (slope, _) = past.mean(12 * span, np.abs(column)), _own_slope(column, past, span)
    made = [slope * (now - past.at(past.last, column)) / unit]
    for gap in (now - past.mean(each * span, column) for each in (12, 2)):
        relative = divide(gap, (size + np.abs(now)) / 2)
        made += [relative, relative * np.minimum(ratio, 30), slope * gap / unit]
    return [each.clip(-_FARTHEST, _FARTHEST) for each in made]


def of_past(column: np.ndarray, past: Past, span: int, horizon: int) -> list[np.ndarray]:
    """The latest values, and the one a horizon before the target, in the column's own changes."""
    usual, (_, spread) = past.mean(12 * span, column), _own_slope(column, past, span)
    lagged = [past.at(past.targets - horizon, column), past.mean(span, column)]
    lagged += [past.at(past.last - k, column) for k in range(3)]
    return [divide(each - usual, spread).clip(-5, 5) for each in lagged]


def _own_slope(column: np.ndarray, past: Past, span: int) -> tuple[np.ndarray, np.ndarray]:
    """Regress each series' changes on the column's. Also return the size of the latter."""
    moves, changes = (np.diff(each, prepend=np.nan) for each in (column, past.values))
    squares = past.mean(100 * span, np.where(np.isnan(changes), np.nan, moves**2))
    n_moves = past.total(np.abs(moves) > 0)
    shrinkage = n_moves / (n_moves + 4)
    return shrinkage * divide(past.mean(100 * span, moves * changes), squares), np.sqrt(squares)


def _filled(values: np.ndarray) -> np.ndarray:
    """Carry each row's latest value over its gaps."""
    return np.take_along_axis(values, last_true(np.isfinite(values)).clip(0), axis=1)


def _poisson_slopes(values: np.ndarray, terms: np.ndarray, window: int) -> np.ndarray:
    """Fit a quasi-Poisson model with a level for each series in each ``window`` of times.

    The levels are profiled out, and the slopes shrunk by James and Stein's factor.
    """
    series, times = np.nonzero(np.isfinite(values) & np.isfinite(terms).all(axis=0))
    groups = np.unique(series * values.shape[1] + times // window, return_inverse=True)[1]
    y, x, sizes = values[series, times], terms[:, series, times], np.bincount(groups)
    if len(y) < len(sizes) + 10 * len(x) or not y.any():
        return np.zeros(len(terms))
    y = np.nan_to_num(divide(y, np.bincount(series, y)[series] / np.bincount(series)[series]))
    x = x - np.array([np.bincount(groups, each) / sizes for each in x])[:, groups]
    scales = np.where(
        x.std(axis=1) > 1e-9 * np.abs(terms[:, series, times]).mean(1), x.std(1), np.inf
    )
    x, totals, slopes = x / scales[:, None], np.bincount(groups, y), np.zeros(len(x))
    for _ in range(_NEWTON_STEPS):
        odds = np.exp((slopes @ x).clip(-30, 30))
        shares = odds / np.bincount(groups, odds)[groups]
        means = shares * totals[groups]
        centred = x - np.array([np.bincount(groups, shares * each) for each in x])[:, groups]
        information = centred * means @ centred.T + 1e-3 * len(y) * np.eye(len(x))
        step = np.linalg.solve(information, centred @ (y - means) - 1e-3 * len(y) * slopes)
        slopes += step / max(np.abs(step @ x).max() / 2, 1)
    dispersion = np.sum((y - means) ** 2) / means.sum()
    evidence = slopes @ information @ slopes / (dispersion + 1e-300)
    return max(1 - 4 * len(x) / (evidence + 1e-300), 0.0) * slopes / scales
