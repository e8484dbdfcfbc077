"""A season of too many steps for the filters, as a profile that is read from earlier seasons.

The profile has two bands: its course over neighbouring steps, and the detail around that. Each
counts by the slope of what has happened on what it foretold, so a band of noise drops out.
"""

import numpy as np

from ...solvers.smoothing import WILD
from .past import Past, Tasks, divide

HOURS = 24  # parts of the shortest season, within which steps are neighbours

_SEASONS_BACK = 8


def take_out_season(
    values: np.ndarray, clock: np.ndarray, inner: int, period: int, tasks: Tasks
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``values`` without the season, and its part in each forecast.

    The season is what a ``period`` adds to an ``inner`` one that divides it, which may be 1. No
    value changes what is returned for an earlier time or origin.
    """
    rows, times = np.arange(len(values))[:, None], np.arange(values.shape[1])
    half = max((inner if inner > 1 else period) // HOURS // 2, 1)
    # A value departs from the mean of the period up to it, or of the first period if it is in that.
    tame, second = _tamed(values, period), np.isfinite(values).argmax(axis=1)[:, None] + period
    ends = times + np.maximum((second - 1 - times) // inner, 0) * inner
    departures = tame - _trailing_mean(tame, period // inner, inner)[rows, ends.clip(max=times[-1])]
    padded = np.pad(departures, ((0, 0), (0, half)), constant_values=np.nan)
    course = _trailing_mean(padded, 2 * half + 1, 1)[:, half:]  # known ``half`` steps late

    targets, parts = tasks.origins + tasks.steps, np.zeros(len(tasks.steps))
    for band in (np.where(np.isnan(departures), np.nan, course), departures - course):
        foretold = _profile(band, clock, period, rows, times, times - half) * (times >= second)
        products = np.nancumsum(foretold * band, axis=1)
        squares = np.cumsum(foretold**2 * np.isfinite(band), axis=1)
        slopes = np.pad(np.nan_to_num(divide(products, squares)).clip(0, 1), ((0, 0), (half, 0)))
        values = values - slopes[:, times] * foretold
        ahead = _profile(band, clock, period, tasks.series, targets, tasks.origins - half)
        parts += slopes[tasks.series, tasks.origins] * ahead
    return values, parts


def _profile(
    band: np.ndarray,
    clock: np.ndarray,
    period: int,
    rows: np.ndarray,
    targets: np.ndarray,
    latest: np.ndarray,
) -> np.ndarray:
    """The mean at each target's place in the seasons up to the position ``latest``, or zero.

    The highest and the lowest are left out, if there are others, since either may be a holiday.
    """
    first, found = -((latest - targets) // period), []
    for back in range(_SEASONS_BACK):
        at = Past.before(clock, targets, (first + back) * period)
        earlier = band[rows, at.clip(0, band.shape[1] - 1)]
        found.append(np.where((at >= 0) & (at <= latest), earlier, np.nan))
    ordered, ranks = np.sort(np.stack(found, axis=-1)), np.arange(_SEASONS_BACK)
    counts = np.isfinite(ordered).sum(axis=-1, keepdims=True)
    is_kept = (ranks >= (counts > 2)) & (ranks < counts - (counts > 2))
    return np.where(is_kept, ordered, 0).sum(axis=-1) / np.maximum(is_kept.sum(axis=-1), 1)


def _tamed(values: np.ndarray, period: int) -> np.ndarray:
    """Make a gap of each value that is `WILD` beside the earlier ones, unless it recurs."""

    def earlier_mean(each: np.ndarray) -> np.ndarray:
        each = np.pad(each, ((0, 0), (1, 0)), constant_values=np.nan)[:, :-1]
        return divide(np.nancumsum(each, axis=1), np.isfinite(each).cumsum(axis=1))

    sizes = np.abs(values - earlier_mean(values))
    bounds = WILD * earlier_mean(sizes)
    is_wild = sizes > bounds
    is_wild[:, period:] &= ~is_wild[:, :-period]
    return np.where(is_wild | np.isnan(bounds), np.nan, values)


def _trailing_mean(values: np.ndarray, n: int, stride: int) -> np.ndarray:
    """The mean of each value and those before it, ``n`` in all and ``stride`` steps apart."""
    n_series, n_times = values.shape
    padded = np.pad(values, ((0, 0), (n * stride, -n_times % stride)), constant_values=np.nan)
    folded = padded.reshape(n_series, padded.shape[1] // stride, stride)
    sums, counts = np.nancumsum(folded, axis=1), np.isfinite(folded).cumsum(axis=1)
    means = divide(sums[:, n:] - sums[:, :-n], counts[:, n:] - counts[:, :-n])
    return means.reshape(n_series, means.shape[1] * stride)[:, :n_times]
