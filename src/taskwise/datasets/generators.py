"""Simulated data with a known answer."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state, check_scalar


def make_drift(
    n_samples: int = 100, n_features: int = 2, *, random_state: Any = 0
) -> tuple[pd.DataFrame, pd.Series]:
    """Return two classes whose boundary turns a full circle over time.

    This is Eq. 9 of Takeuchi et al. (2013). Times t are evenly spaced in [0, 2π), and the labels
    y alternate between 1 and −1. Every feature has standard normal noise; the first has mean
    y cos t, the second y sin t, and the others zero.

    Parameters
    ----------
    n_samples : int
        The number of rows.
    n_features : int
        The number d of features, at least 2.
    random_state : int, RandomState or None
        Seeds the noise.

    Returns
    -------
    X : DataFrame of shape (n_samples, 1 + n_features)
        Columns ``time``, ``x1``, ..., ``xd``.
    y : Series of shape (n_samples,)

    Examples
    --------
    >>> X, y = make_drift(n_features=3)
    >>> list(X.columns)
    ['time', 'x1', 'x2', 'x3']
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=2)
    time = np.linspace(0, 2 * np.pi, n_samples, endpoint=False)
    y = np.resize([1, -1], n_samples)
    features = check_random_state(random_state).standard_normal((n_samples, n_features))
    features[:, 0] += y * np.cos(time)
    features[:, 1] += y * np.sin(time)
    X = pd.DataFrame(features, columns=[f"x{number + 1}" for number in range(n_features)])
    X.insert(0, "time", time)
    return X, pd.Series(y, name="y")


def make_sales(
    n_items: int = 40, n_days: int = 365, *, random_state: Any = 0
) -> tuple[pd.DataFrame, pd.Series]:
    """Return daily sales of items that differ a hundredfold in size, with promotions and zeros.

    Sales are negative binomial. An item's mean drifts, follows the week and the year, and rises in
    a promotion, by a factor of its own. A promotion lasts five days, and cuts the price.

    Parameters
    ----------
    n_items, n_days : int
        The days start on 2 January 2023.
    random_state : int, RandomState or None
        Seeds everything.

    Returns
    -------
    X : DataFrame of shape (n_days × n_items, 4)
        Columns ``day``, ``item``, ``price`` and ``promotion``.
    y : Series of shape (n_days × n_items,)
        The ``units`` sold.

    Examples
    --------
    >>> X, y = make_sales(n_items=3, n_days=10)
    >>> X.shape
    (30, 4)
    """
    check_scalar(n_items, "n_items", Integral, min_val=1)
    check_scalar(n_days, "n_days", Integral, min_val=1)
    random, days = check_random_state(random_state), np.arange(n_days)[:, None]
    size, strength, lift, usual, phase = random.standard_normal((5, n_items))
    week = np.array([-0.2, -0.25, -0.15, -0.05, 0.2, 0.45, 0.0])[days % 7] * (1 + 0.4 * strength)
    year = 0.2 * np.sin(2 * np.pi * days / 365.25 + phase)
    drift = np.cumsum(0.015 * random.standard_normal((n_days, n_items)), axis=0)
    spells = random.random_sample((n_days // 5 + 2, n_items)) < 0.12
    promotion = np.take_along_axis(spells, (days + np.arange(n_items) % 5) // 5, axis=0)
    mean = np.exp(1.3 * size - 0.3 + week + year + drift + promotion * (0.8 + 0.25 * lift))
    units = random.poisson(mean * random.gamma(5.0, 0.2, mean.shape))
    names = [f"item {number:0{len(str(n_items))}}" for number in range(1, n_items + 1)]
    X = pd.DataFrame(
        {
            "day": pd.date_range("2023-01-02", periods=n_days).repeat(n_items),
            "item": pd.Index(names).take(np.tile(np.arange(n_items), n_days)),
            "price": np.round(np.exp(1.5 + 0.5 * usual) * (1 - 0.2 * promotion), 2).ravel(),
            "promotion": promotion.ravel().astype(int),
        }
    )
    return X, pd.Series(units.ravel(), name="units")
