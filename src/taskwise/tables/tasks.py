"""Task labels as codes, and folds within tasks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from .. import warnings
from ..wording import count, quote
from .inputs import require_complete
from .levels import find_levels, match_levels, require_found


@dataclass(frozen=True, eq=False)
class TaskIndex:
    """The tasks seen in fit. A task's code is its position in ``labels``."""

    labels: pd.Index  # named after the task column

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        require_complete(column, f"The task column {column.name!r}")
        return cls(find_levels(column).rename(column.name))

    def training_codes(self, column: pd.Series) -> np.ndarray:
        """Return the task code of each of the rows that the tasks were learned from."""
        codes, unseen = match_levels(self.labels, column)
        require_found(unseen, column.name)
        return codes

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, column: pd.Series, *, warn: bool = True) -> np.ndarray:
        """Return each row's task code, or -1 for a task not seen in fit."""
        require_complete(column, f"The task column {column.name!r}")
        codes, unseen = match_levels(self.labels, column)
        if unseen and warn:
            warnings.warn(
                f"Column {column.name!r} holds {count(len(unseen), 'task')} not seen in fit: "
                f"{quote(unseen)}. Those rows get the prediction that all tasks share.",
                warnings.UnseenTaskWarning,
            )
        return codes


def rows_by_task(codes: np.ndarray) -> list[np.ndarray]:
    """Return the positions of each task's rows, in the order of the codes."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def rank_within_tasks(codes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each row's rank by ``keys`` among the rows of its task, from 0."""
    order = np.lexsort((keys, codes))
    sizes = np.bincount(codes)
    ranks = np.empty(len(codes), dtype=np.intp)
    ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def task_folds(codes: np.ndarray, n_folds: int, random_state: Any) -> np.ndarray:
    """Deal each task's rows evenly into folds, and return each row's fold.

    The folds do not depend on how the tasks are numbered.
    """
    generator = check_random_state(random_state)
    ranks = rank_within_tasks(codes, generator.random_sample(len(codes)))
    # Each task carries on where the one before it stopped, so small tasks fill all folds evenly.
    _, first_row, task, sizes = np.unique(
        codes, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(first_row)
    start = np.empty_like(sizes)
    start[order] = np.cumsum(sizes[order]) - sizes[order]
    return (ranks + start[task]) % n_folds


def held_out(n_rows: int, seed: int, task: Any = None, *, or_any_spare: bool = False) -> np.ndarray:
    """Mark a random quarter of each task's rows, rounded down, as test rows.

    Tasks of two or three rows have no whole quarter. Where most are so, ``or_any_spare`` draws
    the quarter from all but one row of each task.
    """
    codes = np.zeros(n_rows, dtype=int) if task is None else pd.factorize(task)[0]
    ranks = rank_within_tasks(codes, np.random.default_rng(seed).random(n_rows))
    test = ranks >= np.ceil(0.75 * np.bincount(codes))[codes]
    if or_any_spare and task is not None and test.sum() < n_rows / 8:
        test[:] = False
        test[np.random.default_rng(seed).permutation(np.flatnonzero(ranks))[: n_rows // 4]] = True
        if test.sum() < 2:
            raise ValueError(
                "Nearly every row is a task of its own, so the task column looks like an id. "
                "Name a column whose values repeat."
            )
    return test
