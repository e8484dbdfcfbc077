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
