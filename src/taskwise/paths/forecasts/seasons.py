"""The seasons of some series, from the calendar and from their autocorrelation."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft

from ...solvers.smoothing import LONGEST_SEASON
from ...tables.grids import Grid
from .profiles import HOURS

LEAST_CYCLES = 1.15  # of a season: some of it must have come round again
MOST_CATEGORIES = 60  # places in a season, or levels of a column, that the correction tells apart

_WEEK = 7  # days
_LONGEST_SOUGHT = 400  # steps
_LEAST = (0.1, 0.4)  # autocorrelation of a season, and of one that overrules the calendar
_CLEAR, _CLEAR_OF_SWINGS = 4.0, 1.8  # standard errors of an autocorrelation: in noise; Bartlett's


class Periods(NamedTuple):
    """Lengths of seasons, in steps."""

    smoothed: tuple[int, ...]  # at most two, of which the second is a multiple of the first
    long: tuple[int, ...]  # those that are read from the same time in earlier seasons

    @property
    def all(self) -> tuple[int, ...]:
        return tuple(sorted({*self.smoothed, *self.long}))

    @property
    def main(self) -> int:
        """The shortest, or 1."""
        return min(self.all, default=1)

    @property
    def profiled(self) -> list[tuple[int, int]]:
        """Pairs (inner season or 1, season), for a day or a week that is too long to smooth."""
        return [
            (inner, period)
            for inner, period in pairwise((1, *self.all[:2]))
            if period > LONGEST_SEASON
            and (inner == 1 or (period % inner == 0 and period <= _WEEK * inner))
        ]

    def places(self, clock: np.ndarray) -> np.ndarray:
        """Return shape (n, k): each time's place in the seasons that are smoothed or profiled."""
        places = []
        for inner, period in [*pairwise((1, *self.smoothed)), *self.profiled]:
            n_places = period // inner if period // inner <= MOST_CATEGORIES else HOURS
            places.append(clock % period * n_places // period)
        return np.reshape(places, (len(places), len(clock))).T


def find_periods(grid: Grid, values: np.ndarray, given: tuple[int, ...] | None) -> Periods:
    """Take the ``given`` seasons, or the calendar's, or one that the ``values`` clearly repeat."""
    n_times = values.shape[1]
    if given is None:
        given = tuple(round(each) for each in grid.periods() if abs(each - round(each)) < 0.2)
        if found := _repeating_lag(values, given):
            given = (found,)
    periods = sorted(each for each in set(given) if 1 < each <= n_times / LEAST_CYCLES)
    smoothed = [each for each in periods[:1] if each <= LONGEST_SEASON]
    if smoothed and len(periods) > 1 and periods[1] % periods[0] == 0:
        smoothed += [periods[1]] * (periods[1] <= min(LONGEST_SEASON, n_times / 2))
    return Periods(tuple(smoothed), tuple(each for each in periods if each not in smoothed))


def _repeating_lag(values: np.ndarray, usual: tuple[int, ...]) -> int | None:
    """Return the lag at which the series clearly repeat, unless a ``usual`` one explains it.

    Changes show a jagged season best, and the values less their trend a smooth one.
    """
    most = min(values.shape[1] // 2 - 1, _LONGEST_SOUGHT)
    if most < 3:
        return None
    best, lag = 0.0, None
    for signal in (np.diff(values), _detrended(values)):
        correlations, n_pairs = _autocorrelation(signal, most + 1)
        # A season is a peak: it counts by how far it rises above the lowest point before it.
        rises = np.minimum(correlations, correlations - np.minimum.accumulate(correlations))
        # Slow swings make peaks by chance, which Bartlett's variance allows for.
        variances = 2 * np.cumsum(np.append(0, correlations[:-1]) ** 2) - 1
        swings = _CLEAR_OF_SWINGS * np.sqrt(variances[np.arange(most + 2) // 2].clip(1))
        least = np.maximum(_CLEAR, swings) / np.sqrt(n_pairs)
        is_peak = np.r_[0, (np.diff(np.sign(np.diff(correlations))) < 0), 0].astype(bool)
        peaks = np.flatnonzero(is_peak & (rises > np.maximum(least, _LEAST[bool(usual)])))
        if len(peaks):
            top = rises[peaks].max()
            if any(each <= most and correlations[each] > top / 2 for each in usual):
                return None
            if top > best:
                best, lag = top, _sharpened(correlations, peaks[rises[peaks] > 0.8 * top][0])
    is_usual = lag is not None and any(
        lag % each == 0 or each % lag == 0 or abs(lag / each - 1) < 0.1 for each in usual
    )
    return None if is_usual else lag


def _sharpened(correlations: np.ndarray, lag: int) -> int:
    """A smooth season has a flat peak, whose place shows better in the lag's multiples."""
    near = np.arange(lag - lag // 10, min(lag + lag // 10 + 1, len(correlations)))
    multiples = np.arange(1, (len(correlations) - 1) // near[-1] + 1)
    return int(near[correlations[np.outer(near, multiples)].sum(axis=1).argmax()])


def _detrended(values: np.ndarray) -> np.ndarray:
    centred = _centred(values)
    times = _centred(np.where(np.isnan(values), np.nan, np.arange(values.shape[1])))
    slopes = np.nansum(times * centred, axis=1) / np.maximum(np.nansum(times**2, axis=1), 1)
    return centred - slopes[:, None] * times


def _centred(values: np.ndarray) -> np.ndarray:
    counts = np.maximum(np.isfinite(values).sum(axis=1, keepdims=True), 1)
    return values - np.nansum(values, axis=1, keepdims=True) / counts


def _autocorrelation(values: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Pool series of any size. Also return how many independent pairs each lag is worth."""
    centred, is_known = np.nan_to_num(_centred(values)), np.isfinite(values)
    sizes = np.abs(centred).sum(axis=1) / np.maximum(is_known.sum(axis=1), 1)
    scaled = np.clip(centred / np.where(sizes > 0, sizes, 1)[:, None], -5, 5)
    products, pairs = (
        irfft((np.abs(rfft(each, 2 * values.shape[1])) ** 2).sum(axis=0))[: most + 1]
        for each in (scaled, 1.0 * is_known)
    )
    # Series that move together are worth fewer.
    energy, n_others = max(products[0], 1e-300), max(len(values) - 1, 1)
    together = (np.sum(scaled.sum(axis=0) ** 2) / energy - 1) / n_others
    return products / energy, np.maximum(pairs / (1 + n_others * together**2), 1)
