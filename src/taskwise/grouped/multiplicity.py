"""Two-sided t tests and intervals, alone or adjusted for the family that they belong to."""

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize.elementwise import find_root
from scipy.special import chdtri, log_ndtr, logsumexp, ndtr, ndtri, stdtr, stdtrit

# Beyond this many degrees of freedom, t is normal and F is chi-squared to every printed digit.
MANY_DOF = 1e10
_WIDEST_RANGE = 60.0  # of standard normals; its tail is below the smallest float
_SCORES = np.arange(-7.0, 7.01, 0.35)  # the trapezoid rule's nodes, in standard deviations


def t_p_value(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    size = -np.abs(statistic)
    return 2 * np.where(df > MANY_DOF, ndtr(size), stdtr(np.minimum(df, MANY_DOF), size))


def t_critical(coverage: float, df: np.ndarray) -> np.ndarray:
    level = (1 + coverage) / 2
    return np.where(df > MANY_DOF, ndtri(level), stdtrit(np.minimum(df, MANY_DOF), level))


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1.0)[np.argsort(order)]


def tukey_p_value(statistic: np.ndarray, n_means: int, df: np.ndarray) -> np.ndarray:
    """The chance that the largest t among all pairs of ``n_means`` exceeds ``statistic``.

    scipy's ``studentized_range`` takes some milliseconds a value and a fifth of a second a
    quantile, and each contrast has its own ``df``.

    With q = √2 t and df·s² ~ χ²(df), this is E[P(range > q s)]. The factor exp(−(q s)² / 4) of
    that tail is taken into the density of s, which leaves a smooth integrand even where p is tiny.
    """
    return _tukey_tail(statistic, n_means, *_chi_squared_nodes(df))


def tukey_critical(coverage: float, n_means: int, df: np.ndarray) -> np.ndarray:
    """It lies between the critical value of one pair and Bonferroni's for all pairs."""
    n_pairs, (finite, nodes) = n_means * (n_means - 1) / 2, _chi_squared_nodes(df)
    ends = 0.99 * t_critical(coverage, df), 1.01 * t_critical(1 - (1 - coverage) / n_pairs, df)

    def excess(t: np.ndarray, row: np.ndarray) -> np.ndarray:
        at = row.astype(int)
        return np.log(_tukey_tail(t, n_means, finite[at], nodes[at]) / (1 - coverage))

    return find_root(excess, ends, args=(np.arange(len(df)),), tolerances={"xrtol": 1e-8}).x


def _chi_squared_nodes(df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``df`` as a finite column, and its quantiles at the normal scores."""
    finite = np.minimum(df, MANY_DOF)[:, None]
    return finite, chdtri(finite, ndtr(_SCORES))


def _tukey_tail(t: np.ndarray, n_means: int, df: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    squared, mass = t[:, None] ** 2, np.exp(-(_SCORES**2) / 2)
    widths = np.minimum(np.sqrt(2 * squared * nodes / (df + squared)), _WIDEST_RANGE)
    logs = _scaled_log_tail(n_means)(widths) - df / 2 * np.log1p(squared / df)
    return np.minimum(np.exp(logs) @ mass / mass.sum(), 1.0)


@cache
def _scaled_log_tail(k: int) -> CubicSpline:
    """log P(the range of k standard normals > w) + w² / 4, as a function of w.

    Given that the largest is z, the range exceeds w unless all others lie above z − w.
    """
    widths = np.r_[np.arange(0.0, 12.0, 0.04), np.linspace(12.0, _WIDEST_RANGE, 97)]
    step = 0.125
    z = widths[:, None] / 2 + np.arange(-8.0, 8.0, step)
    log_density = np.log(k / np.sqrt(2 * np.pi)) - z**2 / 2 + (k - 1) * log_ndtr(z)
    below = np.minimum(np.exp(log_ndtr(z - widths[:, None]) - log_ndtr(z)), 1 - 1e-16)
    any_below = -np.expm1((k - 1) * np.log1p(-below))
    log_tail = logsumexp(log_density, axis=1, b=step * any_below)
    return CubicSpline(widths, log_tail + widths**2 / 4)
