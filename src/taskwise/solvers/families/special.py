"""The log gamma function with three derivatives in one pass, and the sums that are made of it."""

import math

import numpy as np

from ..compiling import compiled

_kernel = compiled(nogil=True, error_model="numpy")

_NEGLIGIBLE = -36.0  # the logarithm of a term of a series, over the largest
_TABULATED = 256


def log_gamma(x: np.ndarray) -> np.ndarray:
    """Shape (4, …): log Γ(x) and its first three derivatives."""
    return _log_gammas(_flat(x)).reshape(4, *np.shape(x))


def log_rising(x: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Likewise for log Γ(x + n) − log Γ(x), without the cancellation of a large x."""
    x, n = np.broadcast_arrays(x, n)
    return _log_risings(_flat(x), _flat(n)).reshape(4, *x.shape)


def beta_binomial_sum(y: np.ndarray, n: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The chance of at most y successes, for arrays of one dimension."""
    first = log_rising(b, n)[0] - log_rising(a + b, n)[0]
    return _beta_binomial_sums(*map(_flat, (y, n, a, b)), first)


def tweedie_series(z: np.ndarray, z_slope: np.ndarray, alpha: float) -> np.ndarray:
    """Sums over j ≥ 1 of w = exp(j z) / (j! Γ(j α)), where α = exp(−t) and z has this slope in t.

    The rows are log Σ w and, with w as weights: the means of j and of e = d log w / dt; the
    variance of j, its covariance with e, and the variance of e plus the mean of what Γ adds to
    the second derivative.
    """
    return _tweedie_series(_flat(z), _flat(z_slope), alpha)


def _flat(x: np.ndarray) -> np.ndarray:
    return np.array(x, dtype=float).ravel()


@_kernel
def _remainders(x: float) -> tuple[float, float, float, float]:
    """What the four exceed (x − ½) log x − x + log(2π) / 2, log x, 1 / x and −1 / x² by."""
    shifted, product, first, second, third = x, 1.0, 0.0, 0.0, 0.0
    while shifted < 10.0:
        r = 1 / shifted
        product *= shifted
        first, second, third = first - r, second + r * r, third - 2 * r * r * r
        shifted += 1.0
    r = 1 / shifted
    s = r * r
    value = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188))))
    first -= r / 2 + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    second += s / 2 + r * s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * 5 / 66))))
    third -= r * s + s * s * (1 / 2 - s * (1 / 6 - s * (1 / 6 - s * (3 / 10 - s * 5 / 6))))
    if shifted == x:
        return value, first, second, third
    high, low = math.log(shifted), math.log(x)
    value += (shifted - 0.5) * high - (x - 0.5) * low - (shifted - x) - math.log(product)
    return value, first + high - low, second + r - 1 / x, third - s + 1 / (x * x)


@_kernel
def _log_gamma(x: float) -> tuple[float, float, float, float]:
    (value, first, second, third), log = _remainders(x), math.log(x)
    value += (x - 0.5) * log - x + math.log(2 * math.pi) / 2
    return value, first + log, second + 1 / x, third - 1 / (x * x)


@_kernel
def _log_gammas(x: np.ndarray) -> np.ndarray:
    result = np.empty((4, len(x)))
    for i in range(len(x)):
        result[0, i], result[1, i], result[2, i], result[3, i] = _log_gamma(x[i])
    return result


@_kernel
def _log_risings(x: np.ndarray, n: np.ndarray) -> np.ndarray:
    result = np.zeros((4, len(x)))
    for i in range(len(x)):
        if n[i] == 0:
            continue
        end, growth = x[i] + n[i], math.log1p(n[i] / x[i])
        low, high, fall = _remainders(x[i]), _remainders(end), n[i] / (x[i] * end)
        result[0, i] = (x[i] - 0.5) * growth + n[i] * (math.log(end) - 1) + (high[0] - low[0])
        result[1, i] = growth + (high[1] - low[1])
        result[2, i] = -fall + (high[2] - low[2])
        result[3, i] = fall * (1 / x[i] + 1 / end) + (high[3] - low[3])
    return result


@_kernel
def _beta_binomial_sums(
    y: np.ndarray, n: np.ndarray, a: np.ndarray, b: np.ndarray, first: np.ndarray
) -> np.ndarray:
    result = np.empty(len(y))
    for i in range(len(y)):
        term, total, log_unit = 1.0, 1.0, first[i]
        for k in range(int(y[i])):
            term *= (n[i] - k) * (a[i] + k) / ((k + 1) * (b[i] + n[i] - k - 1))
            total += term
            if total > 1e100:
                term, total, log_unit = term / total, 1.0, log_unit + math.log(total)
        result[i] = min(math.exp(log_unit + math.log(total)), 1.0)
    return result


@_kernel
def _tweedie_term(j: float, alpha: float) -> tuple[float, float, float]:
    """−log(j! Γ(j α)), and its first two derivatives in t."""
    shape = j * alpha
    value, first, second, _ = _log_gamma(shape)
    return -value - math.lgamma(j + 1), shape * first, -shape * (first + shape * second)


@_kernel
def _tweedie_series(z: np.ndarray, z_slope: np.ndarray, alpha: float) -> np.ndarray:
    """Outwards from the largest term (Dunn and Smyth 2005). A wide peak is sampled in strides."""
    known = [_tweedie_term(j + 1.0, alpha) for j in range(_TABULATED)]
    result = np.empty((6, len(z)))
    for i in range(len(z)):
        peak = math.exp(min((z[i] - alpha * math.log(alpha)) / (1 + alpha), 30.0))
        stride = max(np.floor(math.sqrt(peak / (1 + alpha)) / 2), 1.0)
        peak = max(np.floor(peak), 1.0)
        low = known[int(peak) - 1] if peak <= _TABULATED else _tweedie_term(peak, alpha)
        high = known[int(peak)] if peak < _TABULATED else _tweedie_term(peak + 1, alpha)
        if z[i] + high[0] > low[0]:
            peak, low = peak + 1, high
        total = count = slope = squares = products = bend = 0.0
        for side in (1.0, -1.0):
            j = peak if side > 0 else peak - stride
            for _ in range(100):
                if j < 1:
                    break
                term = known[int(j) - 1] if j <= _TABULATED else _tweedie_term(j, alpha)
                away = j - peak
                log_weight = away * z[i] + term[0] - low[0]
                if not log_weight > _NEGLIGIBLE:
                    break
                weight, e = math.exp(log_weight), away * z_slope[i] + term[1] - low[1]
                total, count, slope = total + weight, count + weight * away, slope + weight * e
                squares, products = squares + weight * away * away, products + weight * away * e
                bend += weight * (e * e + term[2])
                j += side * stride
        count, slope = count / total, slope / total
        result[0, i] = peak * z[i] + low[0] + math.log(total * stride)
        result[1, i], result[2, i] = peak + count, peak * z_slope[i] + low[1] + slope
        result[3, i] = squares / total - count * count
        result[4, i] = products / total - count * slope
        result[5, i] = bend / total - slope * slope
    return result
