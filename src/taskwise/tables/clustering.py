"""How alike the rows of a group are, and how many independent rows they are worth."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from .copies import find_copies
from .data import Data


def intraclass_correlation(values: np.ndarray, codes: np.ndarray) -> tuple[float, float]:
    """Return the estimate by one-way analysis of variance, and the p-value of its being zero.

    ``values`` has one or more columns, whose sums of squares are pooled.
    """
    sizes, centred = np.bincount(codes), values - values.mean(axis=0)
    n_rows, n_groups, total = len(codes), len(sizes), np.sum(centred**2)
    if not (1 < n_groups < n_rows and total > 0):
        return 0.0, 1.0
    explained = sum(np.sum(np.bincount(codes, each) ** 2 / sizes) for each in centred.T)
    between, within = explained / (n_groups - 1), max(total - explained, 0) / (n_rows - n_groups)
    size = (n_rows - sizes @ sizes / n_rows) / (n_groups - 1)
    p_value = fdtrc(n_groups - 1, n_rows - n_groups, between / max(within, 1e-12 * between))
    return float((between - within) / (between + (size - 1) * within)), float(p_value)


def design_effect(values: np.ndarray, codes: np.ndarray) -> float:
    """Return Kish's factor, by which the groups raise the variance of the mean of ``values``."""
    codes = np.unique(codes, return_inverse=True)[1]
    sizes, (correlation, _) = np.bincount(codes), intraclass_correlation(values[:, None], codes)
    return float(1 + (sizes @ sizes / len(codes) - 1) * max(correlation, 0.0))


def standard_error(values: np.ndarray, rows: Data) -> float:
    """Return that of the weighted mean of one value a row.

    A group, or else a row and its copies, counts as one observation. A few groups may agree by
    chance, so the error is never put below that of independent rows.
    """
    terms = rows.weights * (values - rows.mean(values)) / rows.weights.sum()
    units = find_copies(rows.frame, rows.y) if rows.groups is None else pd.factorize(rows.groups)[0]
    sums = [terms] if units is None else [terms, np.bincount(units, terms)]
    return float(max(np.linalg.norm(s) * np.sqrt(len(s) / max(len(s) - 1, 1)) for s in sums))
