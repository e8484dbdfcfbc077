"""The bank of filters, against a dense Gaussian posterior and on series with a known future."""

import numpy as np
from scipy.signal import lfilter

from taskwise.solvers.smoothing import _kalman_gains, smooth


def test_the_gains_give_the_gaussian_conditional_mean():
    period, n, damping, persistence = 4, 15, 0.9, 0.6
    move = np.diag([1, damping, persistence, *[1.0] * period])
    move[0, 1] = 1
    start, noise = np.diag([9, 1, 2, *[3.0] * period]), np.diag([0.3, 0.1, 1, *[0.05] * period])
    reads = np.hstack([np.tile([1, 0, 1], (n, 1)), np.eye(period)[np.arange(n) % period]])
    states, covariance = [start], np.eye(n)
    for t in range(n):
        states.append(move @ states[-1] @ move.T + noise)
        for s in range(t + 1):
            covariance[t, s] += (
                reads[t] @ np.linalg.matrix_power(move, t - s) @ states[s] @ reads[s]
            )
            covariance[s, t] = covariance[t, s]
    y, root = np.random.default_rng(0).normal(size=n), np.linalg.cholesky(covariance)

    gains, variances = _kalman_gains(start.copy(), noise, damping, persistence, n)
    state, errors = np.zeros(3 + period), []
    for t in range(n):
        errors.append(y[t] - reads[t] @ state)
        state = move @ (state + errors[-1] * np.r_[gains[t, :3], np.roll(gains[t, 3:], t)])
    np.testing.assert_allclose(variances, np.diag(root) ** 2)
    np.testing.assert_allclose(errors, np.diag(root) * np.linalg.solve(root, y))


def test_a_trend_and_a_season_are_carried_on_across_gaps():
    times, random = np.arange(112), np.random.default_rng(0)
    truth = 50 + 0.5 * times + 8 * np.array([1, -1, 0, 2, -2, 0, 0])[times % 7]
    values = np.tile(truth[:105] + random.normal(0, 0.3, 105), (2, 1))
    values[1, :30] = values[1, random.integers(30, 104, 8)] = np.nan
    series, steps = np.divmod(np.arange(14), 7)
    found = smooth(values, times, (7,), 7, series, np.full(14, 104), steps + 1)
    np.testing.assert_allclose(found.forecast, truth[105 + steps], atol=1.5)


def test_the_expected_error_of_a_random_walk_grows_as_the_root_of_the_step():
    values = np.random.default_rng(0).normal(size=(100, 200)).cumsum(axis=1)
    series, steps = np.repeat(np.arange(100), 2), np.tile([1, 9], 100)
    found = smooth(values, np.arange(209), (), 9, series, np.full(200, 199), steps)
    expected = np.sqrt(2 / np.pi * np.array([1, 9]))
    np.testing.assert_allclose(found.error.reshape(-1, 2).mean(axis=0), expected, rtol=0.12)


def test_a_slope_that_is_only_right_for_a_few_steps_is_not_carried_far():
    noise = np.random.default_rng(0).normal(size=(30, 424))
    values = lfilter([1], np.poly([0.75] * 4), noise)  # smooth, and soon back at zero
    series, steps = np.arange(30), np.full(30, 24)
    found = smooth(values[:, :400], np.arange(424), (), 24, series, np.full(30, 399), steps)
    combined, mean = (
        np.abs(each - values[:, -1]).mean()
        for each in (found.combined, (found.forecast + found.far_forecast) / 2)
    )
    assert combined < 0.9 * mean
