"""Arithmetic on a frame's columns, as data. An operator only ever selects from a fixed table."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..wording import count
from .readings import read_finite, reading_of

FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "asin": np.arcsin,
    "floor": np.floor,
    "as.numeric": np.positive,
}
OF_TWO: dict[str, Callable[..., np.ndarray]] = {"pmin": np.minimum, "pmax": np.maximum}
ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
LOGIC: dict[str, Callable[..., np.ndarray]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "!": np.logical_not,
}
_OPERATORS = FUNCTIONS | OF_TWO | ARITHMETIC | LOGIC


class Expression(NamedTuple):
    """An operator on further expressions, or one of these.

    ``"column"`` and ``"constant"`` have a label or a number as their ``value``. ``"is"`` compares
    its argument with the text in ``value``, and ``"polynomial"`` has its coefficients there.
    """

    operator: str
    arguments: tuple["Expression", ...] = ()
    value: Any = None

    @property
    def columns(self) -> tuple[Hashable, ...]:
        if self.operator == "column":
            return (self.value,)
        return tuple(dict.fromkeys(label for each in self.arguments for label in each.columns))

    def evaluate(self, frame: pd.DataFrame, name: Hashable) -> pd.Series:
        """A bare column as it is, a comparison as booleans, and all else as floats.

        A gap in a column is a gap in the result. Any other value that is not finite is refused.
        """
        if self.operator == "column":
            return frame[self.value].rename(name)
        with np.errstate(all="ignore"):
            values = self._numbers(frame)
        if (bad := ~np.isfinite(values)).any():
            inputs = frame[list(self.columns)]
            gaps = inputs.isna().any(axis=1).to_numpy()
            if (bad := bad & ~gaps).any():
                example = ", ".join(f"{c} = {column[bad].iloc[0]}" for c, column in inputs.items())
                raise ValueError(
                    f"{name} is not a finite number in {count(int(bad.sum()), 'row')}, such as "
                    f"where {example}. Correct or drop those rows, or change the term."
                )
        is_logical = self.operator in LOGIC or self.operator == "is"
        return pd.Series(values, frame.index, "boolean" if is_logical else float, name)

    def _numbers(self, frame: pd.DataFrame) -> np.ndarray:
        if self.operator == "constant":
            return np.full(len(frame), self.value, dtype=float)
        if self.operator == "column":
            reading = reading_of(column := frame[self.value])
            return read_finite(column, "number" if reading == "category" else reading)
        if self.operator == "is":
            column = self.arguments[0].evaluate(frame, self.value)
            return np.where(column.isna(), np.nan, column.astype(str) == self.value)
        arguments = [Expression._numbers(each, frame) for each in self.arguments]
        if self.operator == "polynomial":
            return np.polynomial.polynomial.polyval(arguments[0], self.value)
        values = _OPERATORS[self.operator](*arguments)
        return np.where(np.isnan(arguments).any(axis=0), np.nan, values)


def column(label: Hashable) -> Expression:
    return Expression("column", value=label)


def constant(number: float) -> Expression:
    return Expression("constant", value=float(number))
