"""The flags of ``taskwise fit groups`` for ordered classes and for excess zeros."""

from typing import Any

import numpy as np
import pandas as pd

from ..io.cells import is_missing, is_text
from ..io.columns import to_labels
from ..io.roles import Dataset
from ..tables.partitions import read_rows
from ..warnings import EmptyTargetWarning, warn
from ..wording import count
from .fitting import names


def read_order(typed: list[str], data: Dataset) -> tuple[list[Any], Dataset]:
    """The labels of ``--order`` as the target has them, and the rows that have one.

    A word for a gap, such as NA or None, is a class only if the order lists it.
    """
    order = [name.strip() for name in names(typed)]
    if len(order) < 2:
        raise ValueError("--order takes the classes from lowest to highest, as in low,mid,high.")
    if isinstance(y := data.y, pd.Series) and is_text(y):
        gaps = is_missing(y) & ~y.str.casefold().isin([name.casefold() for name in order])
        if gaps.any():
            warn(
                f"Left out {count(int(gaps.sum()), 'row')} with an empty target {y.name!r} "
                f"(first: row {gaps.idxmax()}).",
                EmptyTargetWarning,
            )
            weights = None if data.weights is None else data.weights[~gaps]
            data = data._replace(X=data.X[~gaps], y=to_labels(y[~gaps]), weights=weights)
    rows = read_rows(data.X, data.y, data.weights, labels=True)
    found = pd.unique(np.concatenate(rows.collect(lambda part: pd.unique(part.y)))).tolist()
    if not any(isinstance(label, str | bool) for label in found):
        numbers = pd.to_numeric(pd.Series(order), errors="coerce")
        return (numbers.tolist() if numbers.notna().all() else order), data
    spelt = {str(label).casefold(): label for label in found} | {str(c): c for c in found}
    return [spelt.get(name, spelt.get(name.casefold(), name)) for name in order], data


def family_beside_zeros(data: Dataset) -> str:
    """For ``--zeros`` with no ``--family``."""
    rows = read_rows(data.X, data.y, data.weights)
    is_whole = all(rows.collect(lambda part: not (part.y % 1).any()))
    return "negative_binomial" if is_whole else "gamma"
