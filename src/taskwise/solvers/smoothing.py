"""Exponential smoothing with no fit: a bank of Kalman filters, weighted by their past errors.

Each filter is a structural model with fixed variances,

    y_t = level_t + transient_t + season_t + noise,    level_t = level_{t-1} + slope_{t-1} + noise,

whose slope is damped and whose transient is autoregressive. Its gains depend on a series' age
alone, so they are computed once for all series. One pass over a series then gives the forecast from
any origin, and nothing after that origin enters it.
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from .compiling import compiled

LONGEST_SEASON = 170  # steps; the gains cost its cube
WILD = 30.0  # mean absolute errors

# Variances, relative to the noise's. A slope or a season has one at the start, and one a step.
_LEVELS = (0.0003, 0.005, 0.05, 0.5, 10.0)
_SLOPES = ((0.0, 0.0, 0.0), (0.3, 0.0005, 0.99), (0.5, 0.1, 0.9))  # over the level's; the damping
# Slopes far above the noise: a line, a walk with a drift, and a smooth curve like a population's.
_STEEP = ((0.005, (200.0, 0.001, 1.0)), (10.0, (3.0, 0.001, 1.0)), (10.0, (5.0, 1.0, 0.98)))
_SEASONS = ((0.0, 0.0), (0.1, 0.001), (2.0, 0.004), (20.0, 0.05), (20.0, 0.4))
_TRANSIENTS = ((0.005, 3.0, 0.7), (0.3, 10.0, 0.9))  # with the level's, and the autocorrelation
_SMOOTH_WAVES = 6  # a long season's variance lies mostly in its first harmonics
_DIFFUSE = 1e7
_STATES = 3  # before the seasonal ones: the level, the slope and the transient
_TEMPER = 0.9  # the power of the likelihood, since no filter is the true model
_ROBUST_AFTER = 5  # errors, beyond those of the first season


class Bank(NamedTuple):
    """The filters are along the last axis of each array."""

    gains: np.ndarray  # (n_ages, n_states, n_filters); seasons count on from the current one
    precisions: np.ndarray  # (n_ages, n_filters): 1 over the one-step error's standard deviation
    log_spreads: np.ndarray  # the logarithm of that deviation
    damping: np.ndarray
    persistence: np.ndarray  # of the transient


class Smoothed(NamedTuple):
    """One value for each forecast. The errors are mean absolute ones, in the series' units."""

    forecast: np.ndarray  # with the filters weighted by their likelihood
    far_forecast: np.ndarray  # and by their errors several steps ahead
    level: np.ndarray  # at the origin, without the season
    season: np.ndarray  # the forecast's seasonal part
    disagreement: np.ndarray  # among the filters
    error: np.ndarray  # to be expected at this step
    one_step_error: np.ndarray
    latest_error: np.ndarray  # one step ahead, with a short memory
    far_error: np.ndarray  # several steps ahead
    season_error: np.ndarray  # one step ahead, at the forecast's place in the season
    far_share: np.ndarray  # of the second forecast, in the best mean of the two

    @property
    def combined(self) -> np.ndarray:
        return self.forecast + self.far_share * (self.far_forecast - self.forecast)

    def with_season(self, part: np.ndarray) -> Self:
        """Put back a seasonal ``part`` that was taken out of the values."""
        return self._replace(
            forecast=self.forecast + part,
            far_forecast=self.far_forecast + part,
            season=self.season + part,
        )


def smooth(
    values: np.ndarray,
    clock: np.ndarray,
    seasons: tuple[int, ...],
    horizon: int,
    series: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    clip: float = np.inf,
) -> Smoothed:
    """Forecast the ``series``, which are rows of ``values``, so many ``steps`` past ``origins``.

    ``values`` has NaN for gaps, and a series with no value yet gets NaN. ``clock`` gives each
    time's place in the ``seasons``, of which each divides the last, and runs ``horizon`` steps past
    the values. An error moves a filter by at most ``clip`` times its mean size and, unless that
    is infinite, a lone value that is `WILD` for every filter is passed over.
    """
    bank, period = make_bank(seasons), max(seasons, default=1)
    order = np.lexsort((origins, series))
    tasks = (np.ascontiguousarray(each[order], np.int64) for each in (series, origins, steps))
    slots = np.ascontiguousarray(clock % period, np.int64)
    memories = np.array([max(100, 4 * period), max(30, 2 * period), 6.0])
    reach, found = (
        max(round(0.6 * horizon), 1),
        np.full((len(order), len(Smoothed._fields)), np.nan),
    )
    growth = _error_growth(bank, max(4 * horizon, 100))
    values = np.ascontiguousarray(values, float)
    _run(values, slots, *bank, growth, 1 - 1 / memories, reach, float(clip), *tasks, found)
    return Smoothed(*found[np.argsort(order)].T)


@lru_cache(maxsize=4)
def make_bank(seasons: tuple[int, ...]) -> Bank:
    period = max(seasons, default=1)
    kinds = [(level, 0.0, 0.0, slope) for level in _LEVELS for slope in _SLOPES]
    kinds += [(*transient, _SLOPES[0]) for transient in _TRANSIENTS]
    kinds += [(level, 0.0, 0.0, slope) for level, slope in _STEEP]
    settings = list(product(kinds, _SEASONS if period > 1 else _SEASONS[:1]))
    gains = np.zeros((max(6 * period, 400), _STATES + period, len(settings)), np.float32)
    variances, pattern = np.empty((len(gains), len(settings))), _seasonal_covariance(seasons)
    for at, ((level, transient, persistence, slope), season) in enumerate(settings):
        size = _STATES + (period if season[0] else 1)
        start, noise = np.zeros((2, size, size))
        start[:3, :3] = np.diag([_DIFFUSE, slope[0] * level, transient / (1 - persistence**2)])
        noise[:3, :3] = np.diag([level, slope[1] * level, transient])
        if season[0]:
            short = 1 + level + transient  # about the variance of a one-step error
            start[3:, 3:], noise[3:, 3:] = np.multiply.outer(season, short * pattern)
            noise[3:, 3:] /= period
        own, variances[:, at] = _kalman_gains(start, noise, slope[2], persistence, len(gains))
        gains[:, :size, at] = own
    damping, persistence = np.array([(kind[3][2], kind[2]) for kind, _ in settings]).T.copy()
    return Bank(gains, variances**-0.5, np.log(variances) / 2, damping, persistence)


def _seasonal_covariance(seasons: tuple[int, ...]) -> np.ndarray:
    """Places in a season are alike if they are near, or the same in a shorter season."""
    lags = np.arange(max(seasons, default=1))
    covariance = np.zeros(len(lags))
    for share, period in zip((1.0, 0.2), seasons, strict=False):
        waves = np.arange(1, period)
        power = 1 / (1 + (np.minimum(waves, period - waves) / _SMOOTH_WAVES) ** 4) + 0.02
        covariance += (
            share * np.cos(2 * np.pi * np.outer(lags, waves) / period) @ power / sum(power)
        )
    return covariance[np.abs(lags[:, None] - lags)]


def _error_growth(bank: Bank, n_steps: int) -> np.ndarray:
    """Return the variance that each step ahead adds to the first's, as (n_steps, n_filters)."""
    gains, lags = bank.gains[-1], np.arange(1, n_steps)[:, None]
    responses = gains[0] + gains[1] * np.cumsum(bank.damping ** (lags - 1), axis=0)
    responses += gains[2] * bank.persistence**lags + gains[3:][lags[:, 0] % (len(gains) - 3)]
    added = np.cumsum(responses**2, axis=0) / bank.precisions[-1] ** 2
    return np.vstack([np.zeros(len(bank.damping)), added])


@compiled(nogil=True)
def _kalman_gains(
    covariance: np.ndarray, noise: np.ndarray, damping: float, persistence: float, n_ages: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gains at each age, and the variances of the one-step errors."""
    size = len(covariance)
    period = size - _STATES
    gains, variances, link = np.empty((n_ages, size)), np.empty(n_ages), np.empty(size)
    for age in range(n_ages):
        slot = _STATES + age % period
        for i in range(size):
            link[i] = covariance[0, i] + covariance[2, i] + covariance[slot, i]
        variances[age] = variance = link[0] + link[2] + link[slot] + 1
        for i in range(size):
            gain = link[i] / variance
            gains[age, i if i < _STATES else _STATES + (i - slot) % period] = gain
            for j in range(size):
                covariance[i, j] -= gain * link[j]
        for i in range(size):
            covariance[0, i] += covariance[1, i]
            covariance[1, i] *= damping
            covariance[2, i] *= persistence
        for i in range(size):
            covariance[i, 0] += covariance[i, 1]
            covariance[i, 1] *= damping
            covariance[i, 2] *= persistence
            for j in range(size):
                covariance[i, j] += noise[i, j]
    return gains, variances


@compiled(nogil=True, error_model="numpy")
def _run(
    values: np.ndarray,
    slots: np.ndarray,
    gains: np.ndarray,
    precisions: np.ndarray,
    log_spreads: np.ndarray,
    damping: np.ndarray,
    persistence: np.ndarray,
    growth: np.ndarray,
    discounts: np.ndarray,
    reach: int,
    clip: float,
    series: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill a row of ``found`` for each forecast. They are sorted by series and origin."""
    n_ages, n_states, n = gains.shape
    period = n_states - _STATES
    state, error = np.zeros((n_states, n)), np.zeros(n)
    # Discounted sums of each filter's errors, in its own standard deviations but for the far ones.
    sums, seasonal, waiting = np.zeros((6, n)), np.zeros((period, n)), np.zeros((reach, n))
    fit, penalty, sizes, latest, far, far_fit = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    counts, seasonal_counts = np.zeros(5), np.zeros(period)
    weights, far_weights, ahead = np.zeros(n), np.zeros(n), np.zeros(n)
    trends, decays = np.zeros((len(growth) + 1, n)), np.ones((len(growth) + 1, n))
    for step in range(len(growth)):
        for f in range(n):
            trends[step + 1, f] = 1 + damping[f] * trends[step, f]
            decays[step + 1, f] = persistence[f] * decays[step, f]
    long, middle, short = discounts[0], discounts[1], discounts[2]
    is_robust = np.isfinite(clip)
    time, age, idle, n_errors, first = 0, -1, 0, 0, 0.0
    is_ready = is_mistake = was_wild = False
    wild_slots = np.zeros(period, np.bool_)

    for task in range(len(series)):
        if not task or series[task] != series[task - 1]:
            time, age, idle, n_errors, was_wild, wild_slots[:] = 0, -1, 0, 0, False, False
            state[:], sums[:], seasonal[:], counts[:], seasonal_counts[:] = 0.0, 0.0, 0.0, 0.0, 0.0
        has_moved = time <= origins[task]
        while time <= origins[task]:
            y, slot, time = values[series[task], time], slots[time], time + 1
            if age < 0 and np.isnan(y):
                continue
            if age < 0:
                first = y
            # A gap does not age the filters, which would trust a season that they have not seen.
            age, idle = (age, idle + 1) if np.isnan(y) else (age + 1, 0)
            y, at, ring = y - first, min(age, n_ages - 1), time % reach
            for f in range(n):
                state[0, f] += state[1, f]
                state[1, f] *= damping[f]
                state[2, f] *= persistence[f]
                error[f] = y - state[0, f] - state[2, f] - state[_STATES + slot, f]
            if age and not idle:
                # One wild value is a mistake and leaves no trace. A second, in a row or at the same
                # place in the season, is a change.
                is_ready = is_robust and n_errors >= period + _ROBUST_AFTER
                is_wild = is_ready and _is_wild(error, precisions[at], sizes, WILD / counts[1])
                is_mistake = is_wild and not (was_wild or wild_slots[slot])
                was_wild = wild_slots[slot] = is_wild
            if age and not idle and not is_mistake:
                if age >= period + reach:
                    for f in range(n):
                        size = abs(y - waiting[ring, f])
                        far[f] = middle * far[f] + size
                        far_fit[f] = long * far_fit[f] + (size if is_robust else size * size)
                    counts[3], counts[4] = middle * counts[3] + 1, long * counts[4] + 1
                bound = clip / counts[1] if is_ready else np.inf
                for f in range(n):
                    size = abs(error[f]) * precisions[at, f]
                    if size > bound * sizes[f] > 0:
                        error[f] *= bound * sizes[f] / size
                    fit[f] = long * fit[f] + (size if is_robust else size * size)
                    penalty[f] = long * penalty[f] + log_spreads[at, f]
                    sizes[f] = middle * sizes[f] + size
                    latest[f] = short * latest[f] + size
                    seasonal[slot, f] = 0.9 * seasonal[slot, f] + size
                for k in range(3):
                    counts[k] = discounts[k] * counts[k] + 1
                seasonal_counts[slot], n_errors = 0.9 * seasonal_counts[slot] + 1, n_errors + 1
                for k in range(n_states):
                    row = k if k < _STATES else _STATES + (slot + k - _STATES) % period
                    for f in range(n):
                        state[row, f] += gains[at, k, f] * error[f]
            later = _STATES + slots[time - 1 + reach]
            for f in range(n):
                waiting[ring, f] = state[0, f] + state[later, f]
                waiting[ring, f] += trends[reach, f] * state[1, f] + decays[reach, f] * state[2, f]
        if age < 0:
            continue

        if has_moved:
            power = 1.0 if is_robust else 0.5
            for f in range(n):
                weights[f] = -_TEMPER * (power * counts[0] * np.log(fit[f] + 1e-300) + penalty[f])
                evidence = power * counts[4] * np.log(far_fit[f] + 1e-300) / reach
                far_weights[f] = weights[f] / (1 + counts[4]) - _TEMPER * evidence
            _softmax(weights)
            _softmax(far_weights)
        step, slot, out = steps[task], slots[origins[task] + steps[task]], found[task]
        at, lag = min(age + 1, n_ages - 1), min(step + idle, len(growth))
        out[:], near_errors, far_errors = 0.0, 1e-300, 1e-300
        for f in range(n):
            ahead[f] = state[0, f] + trends[step, f] * state[1, f] + decays[step, f] * state[2, f]
            ahead[f] += state[_STATES + slot, f]
            weight, spread = weights[f], 1 / precisions[at, f]
            out[0] += weight * ahead[f]
            out[1] += far_weights[f] * ahead[f]
            out[2] += weight * state[0, f]
            out[3] += weight * state[_STATES + slot, f]
            out[5] += weight * sizes[f] * np.sqrt(spread**2 + growth[lag - 1, f])
            out[6] += weight * sizes[f] * spread
            out[7] += weight * latest[f] * spread
            near_errors += weight * far[f]
            far_errors += far_weights[f] * far[f]
            out[9] += weight * (seasonal[slot, f] + 2 * sizes[f] / counts[1]) * spread
        for f in range(n):
            out[4] += (weights[f] + far_weights[f]) / 2 * abs(ahead[f] - out[0])
        out[0], out[1], out[2] = out[0] + first, out[1] + first, out[2] + first
        out[5], out[6], out[7] = out[5] / counts[1], out[6] / counts[1], out[7] / counts[2]
        out[8] = (near_errors + far_errors) / 2 / counts[3] if counts[3] else np.nan
        out[9] /= seasonal_counts[slot] + 2
        # Each counts by the inverse square of its errors at the reach, and less so before it.
        out[10] = 1 / (1 + (far_errors / near_errors) ** (2 * min(lag / reach, 1.0)))


@compiled(nogil=True)
def _is_wild(error: np.ndarray, precisions: np.ndarray, sizes: np.ndarray, bound: float) -> bool:
    """Whether every filter's error is far beyond its usual ones."""
    f = 0
    while f < len(error) and abs(error[f]) * precisions[f] > bound * sizes[f] > 0:
        f += 1
    return f == len(error)


@compiled(nogil=True)
def _softmax(scores: np.ndarray) -> None:
    top, total = scores.max(), 0.0
    for f in range(len(scores)):
        scores[f] = np.exp(scores[f] - top)
        total += scores[f]
    for f in range(len(scores)):
        scores[f] /= total
