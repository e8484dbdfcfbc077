"""The ``cv`` option: folds within tasks, a splitter, or a list of splits."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from ..tables.options import check_count
from ..tables.tasks import task_folds


def make_splits(
    cv: Any, codes: np.ndarray, kept: np.ndarray, random_state: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test indices among the rows of positive weight, whose tasks are ``codes``.

    A number means folds within tasks. A splitter or a list of splits indexes all the rows given,
    of which ``kept`` marks those that are left. Splits with an empty side are left out.
    """
    if isinstance(cv, Integral):
        check_count("cv", cv, least=2)
        folds = task_folds(codes, int(cv), random_state)
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(int(cv))]
    else:
        place = np.cumsum(kept) - 1
        splits = [
            (place[train][kept[train]], place[test][kept[test]])
            for train, test in check_cv(cv).split(np.empty((len(kept), 1)))
        ]
    return [(train, test) for train, test in splits if len(train) and len(test)]
