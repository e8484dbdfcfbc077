"""Where a model's target comes from, and which rows it leaves out for their gaps."""

from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..wording import quote
from .expressions import Expression
from .inputs import as_frame, is_dask, read_target


class Response(NamedTuple):
    """A formula's left side, and the columns in which a gap drops a row."""

    name: str | None = None
    expression: Expression | None = None
    required: tuple[Hashable, ...] | None = None  # None keeps every row, and refuses a gap in y

    def columns_in(self, X: Any) -> list[Hashable]:
        """Those of the left side that ``X`` has."""
        labels = (X if is_dask(X) else as_frame(X)).columns
        return (
            [each for each in self.expression.columns if each in labels] if self.expression else []
        )

    def given(self, X: Any, y: Any) -> Any:
        """``y``, or in its place the first column of the left side."""
        if y is not None or self.expression is None:
            return y
        found = self.columns_in(X)
        if absent := [each for each in self.expression.columns if each not in found]:
            raise ValueError(f"X lacks the target's column {quote(absent)}. Add it, or give y.")
        # A data frame's own column keeps its index, and so is seen to pair with its rows.
        return (X if is_dask(X) or isinstance(X, pd.DataFrame) else as_frame(X))[found[0]]

    def with_columns(self, frame: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
        """``y`` stands for the one column of the left side that the frame lacks."""
        absent = [c for c in self.expression.columns if c not in frame] if self.expression else []
        if len(absent) > 1:
            raise ValueError(f"X lacks {quote(absent)}, and y can stand for only one of them.")
        return frame.assign(**{str(absent[0]): y}) if absent else frame

    def with_needed(self, X: Any, y: Any, needed: Collection[Hashable]) -> Any:
        """Add ``y`` as a column if the model reads it too, as under cbind(successes, failures)."""
        if y is None or self.expression is None or not isinstance(X, pd.DataFrame):
            return X
        is_lacking = any(each in needed and each not in X for each in self.expression.columns)
        return self.with_columns(X, read_target(y, len(X), as_given=True)) if is_lacking else X

    def values(self, frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        """The left side. Beside its columns, ``y`` may be one of them or the left side itself."""
        if self.expression is None or self.expression.operator == "column":
            return y
        values = np.asarray(self.expression.evaluate(frame, self.name))
        candidates = [values, *(frame[each].to_numpy() for each in self.expression.columns)]
        present = ~pd.isna(values) & ~pd.isna(y)
        if not any(_agree(each[present], y[present]) for each in candidates):
            raise ValueError(
                f"y is neither {self.name} nor a column in it, but X has those columns. Leave y "
                "out, and the formula takes the target from X."
            )
        return values

    def complete(self, frame: pd.DataFrame, values: np.ndarray) -> np.ndarray:
        """For each row, whether it is kept."""
        if self.required is None:
            return np.full(len(frame), True)
        gaps = [pd.isna(values), *(frame[each].array.isna() for each in self.required)]
        return ~np.any(gaps, axis=0)


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Numbers may differ in origin and scale, as ``scale(y)`` does when it is learned again."""
    if np.all(first == second) or not {first.dtype.kind, second.dtype.kind} <= set("iuf"):
        return bool(np.all(first == second))
    first, second = first - first.mean(), second - second.mean()
    return bool(first @ second >= (1 - 1e-9) * np.linalg.norm(first) * np.linalg.norm(second) > 0)
