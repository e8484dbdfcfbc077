"""The ``cv`` option, which means the same wherever it is taken."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from .copies import find_copies, originals
from .data import Data
from .options import check_count
from .tasks import task_folds

Split = tuple[np.ndarray, np.ndarray]  # positions of the training and the test rows


def make_splits(
    cv: Any, data: Data, strata: np.ndarray, random_state: Any, order: Any = slice(None)
) -> list[Split]:
    """Return the splits of ``data``, leaving out those with an empty side.

    A number is that many `make_folds`. A splitter sees the rows of positive weight, with their
    targets and, if it takes them, their groups. A list of splits indexes all the rows given.
    """
    if isinstance(cv, Integral):
        check_count("cv", cv, least=2)
        folds = make_folds(int(cv), data, strata, random_state, order)
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(int(cv))]
    elif hasattr(cv, "split") and not isinstance(cv, str):
        splits = list(cv.split(data.frame, data.y, **_groups_for(cv, data)))
    else:
        kept = data.mask
        place = np.cumsum(kept) - 1
        splits = [
            (place[train][kept[train]], place[test][kept[test]])
            for train, test in check_cv(cv).split()
        ]
    return [(train, test) for train, test in splits if len(train) and len(test)]


def make_folds(
    n_folds: int, data: Data, strata: np.ndarray, random_state: Any, order: Any = slice(None)
) -> np.ndarray:
    """Return each row's fold, drawn for the rows in the given ``order``.

    The folds are even within each of the ``strata``, such as tasks or classes. The groups given to
    ``fit``, or else a row and its copies, stay in one fold.
    """
    units = find_copies(data.frame, data.y) if data.groups is None else data.groups
    rows = np.arange(len(data))[order]
    if units is not None:
        units = np.unique(units, return_inverse=True)[1]
        rows = rows[np.sort(originals(units[rows]))]
    folds = np.empty(len(data), dtype=np.intp)
    folds[rows if units is None else units[rows]] = task_folds(strata[rows], n_folds, random_state)
    return folds if units is None else folds[units]


def _groups_for(splitter: Any, data: Data) -> dict[str, Any]:
    declares = hasattr(splitter, "get_metadata_routing")
    if declares and not get_routing_for_object(splitter).consumes("split", ["groups"]):
        return {}
    groups = data.tasks if data.groups is None else data.groups
    if groups is None and declares:
        raise ValueError(
            f"cv={type(splitter).__name__} splits by groups, and this model has no task column to "
            "give it. Pass them as fit(X, y, groups=...)."
        )
    return {} if groups is None else {"groups": groups}
