"""Miller and Zhang's cutoffs: a task whose ``ev_drop`` is below one is a candidate outlier."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import pi
from scipy import optimize, stats


class _Shape(NamedTuple):
    """A kernel on [−reach, reach], with its integral and its standard deviation."""

    density: Callable[[np.ndarray], np.ndarray]
    cumulative: Callable[[np.ndarray], np.ndarray]
    sd: float
    reach: float = 1.0


_SHAPES = {
    "gaussian": _Shape(stats.norm.pdf, stats.norm.cdf, 1.0, 40.0),
    "epanechnikov": _Shape(lambda u: 0.75 * (1 - u**2), lambda u: (2 + 3 * u - u**3) / 4, 5**-0.5),
    "rectangular": _Shape(lambda u: np.full_like(u, 0.5), lambda u: (1 + u) / 2, 3**-0.5),
    "triangular": _Shape(lambda u: 1 - abs(u), lambda u: 0.5 + u - u * abs(u) / 2, 6**-0.5),
    "biweight": _Shape(
        lambda u: 15 / 16 * (1 - u**2) ** 2,
        lambda u: 0.5 + (15 * u - 10 * u**3 + 3 * u**5) / 16,
        7**-0.5,
    ),
    "cosine": _Shape(
        lambda u: (1 + np.cos(pi * u)) / 2,
        lambda u: (1 + u + np.sin(pi * u) / pi) / 2,
        (1 / 3 - 2 / pi**2) ** 0.5,
    ),
    "optcosine": _Shape(
        lambda u: pi / 4 * np.cos(pi * u / 2),
        lambda u: (1 + np.sin(pi * u / 2)) / 2,
        (1 - 8 / pi**2) ** 0.5,
    ),
}
KERNELS = tuple(_SHAPES)


def t_cutoff(ev_drop: np.ndarray, significance: float) -> float:
    """The value whose standard score is that quantile of t with m − 1 degrees of freedom."""
    _check(significance)
    if np.ptp(ev_drop) == 0:
        return -np.inf
    score = stats.t.ppf(significance, len(ev_drop) - 1)
    return float(np.mean(ev_drop) + score * np.std(ev_drop, ddof=1))


def kde_cutoff(ev_drop: np.ndarray, significance: float, kernel: str = "gaussian") -> float:
    """That quantile of the kernel density estimate of ``ev_drop``."""
    _check(significance)
    values, shape = np.asarray(ev_drop, dtype=float), _shape(kernel)
    if np.ptp(values) == 0:
        return -np.inf
    width = nrd0(values) / shape.sd

    def excess(at: float) -> float:
        scores = np.clip((at - values) / width, -shape.reach, shape.reach)
        return shape.cumulative(scores).mean() - significance

    margin = shape.reach * width
    return optimize.brentq(excess, values.min() - margin, values.max() + margin, xtol=1e-12 * width)


def density(ev_drop: np.ndarray, at: np.ndarray, kernel: str = "gaussian") -> np.ndarray:
    """The kernel density estimate. As in R, the bandwidth is the kernel's standard deviation."""
    values, shape = np.asarray(ev_drop, dtype=float), _shape(kernel)
    width = nrd0(values) / shape.sd
    scores = (np.asarray(at, dtype=float)[..., None] - values) / width
    return np.where(abs(scores) < shape.reach, shape.density(scores), 0.0).mean(axis=-1) / width


def nrd0(values: np.ndarray) -> float:
    """Silverman's rule of thumb, with the fallbacks of R's ``bw.nrd0`` for tied values."""
    values = np.asarray(values, dtype=float)
    sd = np.std(values, ddof=1)
    spread = min(sd, stats.iqr(values) / 1.34) or sd or abs(values[0]) or 1.0
    return float(0.9 * spread * len(values) ** -0.2)


def _shape(kernel: str) -> _Shape:
    if kernel not in KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(map(repr, KERNELS))}; got {kernel!r}.")
    return _SHAPES[kernel]


def _check(significance: float) -> None:
    if not 0 < significance < 1:
        raise ValueError(f"significance must be between 0 and 1; got {significance!r}.")
