"""Task labels as codes, and folds within tasks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from .. import warnings
from ..wording import count, quote
from .encoding import Source
from .inputs import require_complete
from .levels import find_levels, match_levels, require_found


@dataclass(frozen=True, eq=False)
class TaskIndex:
    """The tasks seen in fit. A task's code is its position in ``labels``."""

    labels: pd.Index  # named after the task column, or "a:b" for a combination of columns
    parts: tuple["TaskIndex", ...] = ()  # of a combination: each column's own labels,
    combinations: np.ndarray | None = None  # and each task's codes in those, (m, parts)
    # Of a feature whose categories are pooled. If fit saw gaps in it, they are a last label.
    categories: pd.Index | None = None

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        require_complete(column, f"The task column {column.name!r}")
        return cls(find_levels(column).rename(column.name))

    @classmethod
    def of_feature(cls, source: Source) -> Self:
        assert source.levels is not None
        labels = source.levels
        if source.flag_missing:
            labels = pd.Index([*labels, "(missing)"], dtype=object, tupleize_cols=False)
        return cls(labels.rename(source.column), categories=source.levels)

    @property
    def is_feature(self) -> bool:
        return self.categories is not None

    def training_codes(self, column: pd.Series) -> np.ndarray:
        """Return the task code of each of the rows that the tasks were learned from."""
        codes, unseen = match_levels(self.labels, column)
        require_found(unseen, column.name)
        return codes

    @classmethod
    def combine(cls, parts: Sequence["TaskIndex"], codes: np.ndarray) -> Self:
        """The tasks are the distinct rows of ``codes``, which has a column for each part."""
        codes = codes[np.lexsort(codes.T[::-1])]
        codes = codes[np.r_[True, np.diff(codes, axis=0).any(axis=1)]]
        texts = [
            part.labels[at].astype(str).tolist() for part, at in zip(parts, codes.T, strict=True)
        ]
        name = ":".join(str(part.labels.name) for part in parts)
        labels = pd.Index(list(map(":".join, zip(*texts, strict=True))), name=name)
        if labels.has_duplicates:
            raise ValueError(
                f"Different combinations in {name!r} would both be called "
                f"{quote(labels[labels.duplicated()][:1])}. Take the colons out of the labels."
            )
        return cls(labels, tuple(parts), codes)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return tuple(part.labels.name for part in self.parts or (self,))

    def read(self, frame: pd.DataFrame, *, warn: bool = True) -> np.ndarray:
        """Return ``codes`` for the rows of a frame that has this grouping's columns."""
        if not self.parts:
            return self.codes(frame[self.labels.name], warn=warn)
        codes = self.locate(np.column_stack([part.read(frame, warn=False) for part in self.parts]))
        if warn and (codes < 0).any():
            unseen = frame.loc[codes < 0, list(self.columns)].drop_duplicates().astype(str)
            self._warn_of(list(map(":".join, unseen.to_numpy())))
        return codes

    def locate(self, codes: np.ndarray) -> np.ndarray:
        """Return the combination that each row of the parts' ``codes`` stands for, or -1."""
        assert self.combinations is not None
        keys = np.zeros(len(self) + len(codes), dtype=np.int64)
        for part, column in zip(self.parts, np.vstack([self.combinations, codes]).T, strict=True):
            keys = pd.factorize(keys * (len(part) + 1) + column + 1)[0]
        # Keys are numbered as they first appear, so the known combinations have their own codes.
        return np.where(keys[len(self) :] < len(self), keys[len(self) :], -1)

    def codes(self, column: pd.Series, *, warn: bool = True) -> np.ndarray:
        """Return each row's task code, or -1 for a task not seen in fit."""
        if self.categories is not None:  # the encoding warns of new ones
            codes = match_levels(self.categories, column)[0]
            if len(self.labels) > len(self.categories):
                codes[column.isna().to_numpy()] = len(self.categories)
            return codes
        require_complete(column, f"The task column {column.name!r}")
        codes, unseen = match_levels(self.labels, column)
        if unseen and warn:
            self._warn_of(unseen)
        return codes

    def _warn_of(self, unseen: list[object]) -> None:
        warnings.warn(
            f"Column {self.labels.name!r} holds {count(len(unseen), 'task')} not seen in fit: "
            f"{quote(unseen)}. Those rows get the prediction that all tasks share.",
            warnings.UnseenTaskWarning,
        )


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
