"""The order of a target's classes, and its labels as positions in that order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..tables.data import Data, RowSource
from ..wording import quote

# Each threshold costs a pass over the rows in every step of a fit.
MOST_CLASSES = 101


class Classes(NamedTuple):
    order: np.ndarray  # all the labels, from lowest to highest
    counts: np.ndarray

    @property
    def notes(self) -> list[str]:
        if self.counts.all():
            return []
        return [
            f"No row has the class {quote(self.order[self.counts == 0])}, so it has no threshold "
            "of its own, and a probability of 0."
        ]


def declared_order(target: Any) -> list[Any] | None:
    """That of an ordered categorical of more than two classes."""
    dtype = getattr(target, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered and len(dtype.categories) > 2:
        return dtype.categories.tolist()
    return None


def count_classes(order: Any, source: RowSource) -> Classes:
    """Check the ``order`` against the target."""
    if not pd.api.types.is_list_like(order, allow_sets=False) or isinstance(order, dict):
        raise ValueError(f"order must list the labels from lowest to highest, not be {order!r}.")
    labels = pd.Index(list(order))
    if labels.has_duplicates or labels.hasnans:
        wrong = labels[labels.duplicated() | labels.isna()]
        raise ValueError(f"order must list each label once, and no gap, but has {quote(wrong)}.")
    if len(labels) > MOST_CLASSES:
        raise ValueError(
            f"order has {len(labels):,} classes, and the limit is {MOST_CLASSES}. Merge "
            "neighbours, or use AdditiveRegressor."
        )
    counts = np.sum(source.collect(partial(_counts, labels.to_numpy())), axis=0)
    if np.count_nonzero(counts) < 2:
        raise ValueError(
            f"The target has only one class, {quote(labels[counts > 0])}. A classifier needs two."
        )
    return Classes(labels.to_numpy(), counts)


def _counts(order: np.ndarray, data: Data) -> np.ndarray:
    codes = _positions(order, data.y)
    if (codes < 0).any():
        name = "The target" if data.target == Data.target else f"The target {data.target!r}"
        raise ValueError(
            f"{name} has {quote(pd.unique(data.y[codes < 0]))}, which order lacks: it lists "
            f"{quote(order, 12)}. Put each label in its place there, or correct those rows."
        )
    return np.bincount(codes, data.weights, len(order))


def as_positions(classes: np.ndarray, data: Data) -> Data:
    """Labels as their positions among the ``classes``."""
    codes = _positions(classes, data.y)
    if (codes < 0).any():
        raise ValueError(
            f"The target has {quote(pd.unique(data.y[codes < 0]))}, but the model's classes are "
            f"{quote(classes)}."
        )
    return replace(data, y=codes.astype(float))


def _positions(classes: Sequence[Any] | np.ndarray, y: np.ndarray) -> np.ndarray:
    codes = np.full(len(y), -1)
    for at, label in enumerate(classes):
        codes[np.asarray(y == label)] = at
    return codes
