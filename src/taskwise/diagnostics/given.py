"""A fitted model with its training rows, and the tasks that are to be questioned."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..estimator import Estimator, model_of, weight_kind_of
from ..grouped.model import GroupedModel
from ..tables.data import RowSource
from ..tables.inputs import find_column
from ..tables.partitions import read_rows
from ..wording import quote

OTHER_ROWS = (
    "These are not the rows that the model was fitted on. Give the same X, y and sample_weight as "
    "to fit."
)


class Given(NamedTuple):
    estimator: Any
    rows: RowSource
    name: Hashable  # of the tasks: their column, or a grouping of several columns
    grouping: int | None  # their position among the model's own groupings, if they are one


def read_given(
    model: Any, X: Any, y: Any, sample_weight: Any, task: Any = None, grouping: Any = None
) -> Given:
    check_is_fitted(model)
    if task is not None and grouping is not None:
        raise ValueError("task and grouping both say what to leave out. Give only one of them.")
    model = getattr(model, "best_estimator_", model)  # a search is tuning, so it is not repeated
    if isinstance(model, Pipeline) and (grouping is not None or grouped_model(model[-1])):
        return read_given(model[-1], _transform(model, X), y, sample_weight, task, grouping)
    schema = model_of(model).schema if isinstance(model, Estimator) else None
    names = [index.labels.name for index in schema.groupings] if schema else []
    if grouping is not None and not names:
        raise ValueError(f"{type(model).__name__} has no groupings of its own. Pass task=.")
    if task is None and not names and (task := _task_of(model)) is None:
        raise ValueError(f"{type(model).__name__} has no task column of its own. Pass task=.")

    grouped = grouped_model(model)
    has_labels = grouped is not None and grouped.classes is not None
    kind = weight_kind_of(model)
    rows = read_rows(X, y, sample_weight, schema, labels=has_labels, weight_kind=kind)
    if task is None and schema is not None:
        position = schema.find_grouping(grouping)
        return Given(model, rows, names[position], position)
    if (column := find_column(rows.frame, task, "task")) in names:
        return Given(model, rows, column, names.index(column))
    if grouped is not None and not grouped.family.is_gaussian:
        raise ValueError(
            f"task={task!r} is not one of the model's groupings, {quote(names)}, and a "
            f"{grouped.family.name} model can leave out only those. Fit it with that grouping."
        )
    return Given(model, rows, column, None)


def grouped_model(estimator: Any) -> GroupedModel | None:
    """The estimator's value, if it is a ``GroupedModel``."""
    value = model_of(estimator)
    return value if isinstance(value, GroupedModel) else None


def _transform(pipeline: Pipeline, X: Any) -> Any:
    return pipeline[:-1].transform(X) if len(pipeline) > 1 else X


def _task_of(model: Any) -> Any:
    """The task column of a model, or of the model at the end of a pipeline."""
    if isinstance(model, Pipeline):
        # A position would count the transformed columns, not those of X.
        task = _task_of(model[-1])
        return task if isinstance(task, str) else None
    return getattr(model, "task", None)
