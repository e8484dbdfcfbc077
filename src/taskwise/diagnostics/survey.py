"""The tasks in a column of the rows, which need not be one of a model's groupings."""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..tables.data import Data, RowSource
from ..tables.inputs import require_complete
from ..tables.tallies import Labels, Spread
from ..tables.tasks import TaskIndex


class Survey(NamedTuple):
    tasks: TaskIndex
    counts: np.ndarray  # each task's weight
    target: Spread

    @classmethod
    def take(cls, given: RowSource, task: Hashable) -> Self:
        tasks, targets = zip(*given.collect(partial(_survey_part, task)), strict=True)
        labels, _, counts = Labels.merge(tasks).in_order()
        return cls(TaskIndex(labels.rename(task)), counts, Spread.merge(targets))


def _survey_part(task: Hashable, data: Data) -> tuple[Labels, Spread]:
    frame, y, weights = data.arguments
    require_complete(frame[task], f"The task column {task!r}")
    return Labels.of(frame[task], weights), Spread.of(y, weights)
