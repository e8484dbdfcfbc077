"""Which rows each of finitely many tasks uses: by a column, by the columns of y, or by weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..solvers.sharing.finite import Entries
from ..tables.classes import find_classes
from ..tables.data import Data
from ..tables.inputs import as_frame, find_column, read_target, require_complete, to_numbers
from ..tables.merging import Merged, merge_rows
from ..tables.tasks import TaskIndex
from ..wording import quote


class Assignment(NamedTuple):
    data: Data
    rows: Merged
    entries: Entries  # of the merged rows; class labels are ±1
    labels: pd.Index
    task_index: TaskIndex | None  # of the task column
    strata: np.ndarray  # for the folds of the rows given
    classes: np.ndarray | None


def assign_tasks(
    task: Any, read: Callable[[Any], Data], y: Any, task_weights: Any, *, labels: bool
) -> Assignment:
    """``read`` gives the rows with one target. With ``labels``, it holds two classes."""
    array = np.asarray(y)
    shape = array.shape
    by_outputs = len(shape) == 2 and (shape[1] > 1 or (task is None and task_weights is None))
    outputs = None
    if by_outputs:
        outputs = as_frame(y if hasattr(y, "columns") else pd.DataFrame(array))
    data = read(y if outputs is None else outputs.iloc[:, 0])
    if sum([task is not None, by_outputs, task_weights is not None]) != 1:
        raise ValueError(
            "Give the tasks in exactly one way: task= names a column of X, y has one column a "
            "task, or fit gets task_weights= of shape (n_rows, n_tasks)."
        )
    n_given, index = len(data.mask), None
    targets, uses = data.y[:, None], np.ones((len(data.y), 1))
    if outputs is not None:
        names = outputs.columns
        columns = [read_target(outputs[name], n_given, labels=labels) for name in names]
        # A frame holds text as objects, but labels are to come back in their own type.
        targets = (array if labels else np.column_stack(columns))[data.mask]
    elif task_weights is not None:
        names, uses = _read_task_weights(task_weights, data.mask)
    else:
        column = find_column(data.frame, task, "task")
        index = TaskIndex.learn(data.frame[column])
        names = index.labels
    classes = find_classes(targets) if labels else None
    if classes is not None:
        targets = np.where(targets == classes[1], 1.0, -1.0)

    # Rows are equal only if every task sees them alike.
    if index is None:
        kind = np.unique(np.hstack([targets, uses]), axis=0, return_inverse=True)[1]
    else:
        contents = merge_rows(data.frame.drop(columns=column), targets[:, 0], data.weights).place
        kind = _rank_by_contents(index.codes(data.frame[column]), contents)
    rows = merge_rows(data.frame, targets[:, 0], data.weights, by=kind)
    if index is not None:
        codes = index.codes(rows.frame[column])
        row = np.argsort(codes, kind="stable")
        entries = Entries(codes[row], row, rows.y[row], rows.weights[row])
        strata = codes[rows.place]
    else:
        member = np.unique(rows.place, return_index=True)[1]
        targets, uses = np.broadcast_arrays(targets[member], uses[member])
        task, row = np.nonzero(uses.T)
        entries = Entries(task, row, targets[row, task], uses[row, task] * rows.weights[row])
        strata = np.zeros(len(data.y), dtype=np.intp)
    if labels:
        strata = 2 * strata + (rows.y[rows.place] > 0)
    return Assignment(data, rows, entries, names, index, strata, classes)


def _rank_by_contents(codes: np.ndarray, contents: np.ndarray) -> np.ndarray:
    """Number each row's task by the rows that it holds, so that labels cannot sway the folds."""
    size = contents.max() + 1
    task, held = np.divmod(np.unique(codes * size + contents), size)
    keys = [part.tolist() for part in np.split(held, np.flatnonzero(np.diff(task)) + 1)]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[codes]


def _read_task_weights(task_weights: Any, kept: np.ndarray) -> tuple[pd.Index, np.ndarray]:
    shape = np.shape(task_weights)
    if len(shape) != 2 or shape[0] != len(kept):
        raise ValueError(f"task_weights must have shape ({len(kept)}, n_tasks), not {shape}.")
    table = as_frame(task_weights)
    columns = []
    for task, column in table.items():
        name = f"task_weights for task {task!r}"
        columns.append(to_numbers(column, name))
        require_complete(columns[-1], name)
    uses = np.column_stack(columns)[kept]
    if len(bad := table.columns[(uses < 0).any(axis=0) | ~uses.any(axis=0)]):
        raise ValueError(
            f"task_weights are negative, or zero in every row, for these tasks: {quote(bad)}. "
            "Each task needs weights of zero or more, and some above zero."
        )
    return table.columns, uses
