"""What a fitted model knows of its columns: their order, their roles and their encoding."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..wording import quote
from .encoding import Encoding
from .inputs import as_frame, read_columns
from .response import Response
from .tasks import TaskIndex

NO_FEATURES = Encoding((), ())


@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[Hashable, ...]  # all those of X, used or not; an array's are 0, 1, ...
    encoding: Encoding = NO_FEATURES
    groupings: tuple[TaskIndex, ...] = ()  # those of the tasks, then the pooled features
    time: Hashable | None = None  # the column that holds it
    response: Response | None = None  # if y is derived from columns, or rows with gaps are dropped
    optional: tuple[Hashable, ...] = ()  # columns that a prediction does without, as if empty

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        weights: np.ndarray,
        task: Hashable,
        features: Sequence[Hashable] = (),
        categorical: Any = None,
        standardize: bool = True,
    ) -> Self:
        """Learn the tasks in the column ``task``, and the encoding of the ``features``."""
        tasks = TaskIndex.learn(frame[task])
        encoding = Encoding.learn(
            frame, features, weights, categorical=categorical, standardize=standardize
        )
        return cls(tuple(frame.columns.tolist()), encoding, (tasks,))

    @property
    def is_named(self) -> bool:
        return all(isinstance(label, str) for label in self.columns)

    @property
    def task_groupings(self) -> tuple[TaskIndex, ...]:
        return tuple(index for index in self.groupings if not index.is_feature)

    @property
    def pooled(self) -> tuple[TaskIndex, ...]:
        return tuple(index for index in self.groupings if index.is_feature)

    @property
    def tasks(self) -> TaskIndex:
        """The first grouping."""
        return self.groupings[self.find_grouping(None)]

    @property
    def task_column(self) -> Hashable | None:
        return self.tasks.labels.name if self.task_groupings else None

    def read(self, X: Any, reader: str = "taskwise") -> pd.DataFrame:
        """Return ``X`` as a frame with these columns. ``reader`` is whom an error speaks for."""
        if self.optional and self.is_named and hasattr(X, "columns"):
            X = as_frame(X)
            X = X.assign(**{str(label): np.nan for label in self.optional if label not in X})
        return read_columns(X, list(self.columns), reader)

    def with_target(self, X: Any) -> Self:
        """The schema that reads the response's columns of ``X`` too, and does no more with them."""
        found = self.response.columns_in(X) if self.response else []
        return replace(self, columns=tuple(dict.fromkeys([*self.columns, *found])), response=None)

    def codes(self, frame: pd.DataFrame, *, warn: bool = True) -> np.ndarray:
        """Each row's position among the ``tasks``, or -1 for one not seen in fit."""
        return self.tasks.read(frame, warn=warn)

    def levels(self, frame: pd.DataFrame, *, warn: bool = True) -> np.ndarray:
        """The same for every grouping, with shape (n, groupings)."""
        codes = [grouping.read(frame, warn=warn) for grouping in self.groupings]
        return np.column_stack(codes) if codes else np.empty((len(frame), 0), dtype=np.intp)

    def find_grouping(self, grouping: Any) -> int:
        """The position of a grouping given by its name or its columns; the first for ``None``."""
        for at, index in enumerate(self.groupings):
            names = (None, index.labels.name, index.columns)
            if isinstance(grouping, Hashable) and grouping in names:
                return at
        if not self.groupings:
            raise ValueError("The model has no groups. Give it a task, or a term like (1 | group).")
        known = quote([index.labels.name for index in self.groupings])
        raise ValueError(f"grouping={grouping!r} is not one of the model's groupings: {known}.")
