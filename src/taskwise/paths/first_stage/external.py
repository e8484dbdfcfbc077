"""Giving a table to a first stage of the user's own, which may take only numbers."""

from collections.abc import Hashable
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from ...tables.data import Data
from ...tables.encoding import Encoding
from ...tables.inputs import find_columns
from ...wrappers.protocols import Learner


def encoding_for(
    model: Learner, data: Data, tasks: list[Hashable], categorical: Any
) -> Encoding | None:
    """Return an encoding of all columns, unless ``model`` can read them as they are."""
    frame = data.frame
    if _reads_tables(model) or (not tasks and _is_plain(frame, categorical)):
        return None
    declared = find_columns(frame, categorical, "categorical") + tasks
    return Encoding.learn(
        frame, list(frame.columns), data.weights, categorical=declared, standardize=False
    )


def readable(frame: pd.DataFrame, encoding: Encoding | None) -> pd.DataFrame:
    return frame if encoding is None else pd.DataFrame(encoding.transform(frame))


def _reads_tables(model: Learner) -> bool:
    """Whether the model, or one inside it, brings its own handling of columns."""
    inside = [model, *model.get_params().values()]
    return any(isinstance(part, Pipeline) or hasattr(part, "task") for part in inside)


def _is_plain(frame: pd.DataFrame, categorical: Any) -> bool:
    numeric = all(dtype.kind in "biuf" for dtype in frame.dtypes)
    return numeric and categorical is None and not frame.isna().any(axis=None)
