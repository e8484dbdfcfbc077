"""The ``cv`` option, which means the same wherever it is taken."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .data import Data
from .options import check_count
from .tasks import task_folds

Split = tuple[np.ndarray, np.ndarray]  # positions of the training and the test rows


def make_splits(
    cv: Any, data: Data, strata: np.ndarray, random_state: Any, order: Any = slice(None)
) -> list[Split]:
    """Return the splits of ``data``, leaving out those with an empty side.

    A number is that many folds, even within each of the ``strata`` (tasks, or classes) and drawn
    for the rows in the given ``order``. A splitter sees the rows of positive weight, with their
    targets. A list of splits indexes all the rows that were given.
    """
    if isinstance(cv, Integral):
        check_count("cv", cv, least=2)
        folds = np.empty(len(data), dtype=np.intp)
        folds[order] = task_folds(strata[order], int(cv), random_state)
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(int(cv))]
    else:
        kept = data.kept
        if kept is None or hasattr(cv, "split"):
            kept = np.ones(len(data), dtype=bool)
        place = np.cumsum(kept) - 1
        splits = [
            (place[train][kept[train]], place[test][kept[test]])
            for train, test in check_cv(cv).split(data.frame, data.y)
        ]
    return [(train, test) for train, test in splits if len(train) and len(test)]
