"""Move one column through its range, to see how a model's predictions follow it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..estimator import Estimator, model_of
from ..tables.inputs import as_frame, find_columns, read_weights
from ..tables.levels import find_levels, match_levels
from ..tables.readings import reading_of
from ._style import label_levels, place_along_x

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 41
_MOST_LEVELS = 20
_MOST_CANDIDATES = 200


@dataclass(frozen=True, eq=False)
class Sweep:
    """The values that a column is moved through, and where its rows lie among them."""

    grid: pd.Index  # named after the column; a CategoricalIndex for a category
    place: np.ndarray  # of each row, in steps of the grid; NaN if it is missing or not shown
    values: pd.Index  # of the rows, in the grid's type

    @classmethod
    def of(
        cls, model: BaseEstimator, frame: pd.DataFrame, label: Hashable, weights: np.ndarray
    ) -> Self:
        column, reading = frame[label], reading_of(frame[label])
        if column.isna().all():
            raise ValueError(f"Column {label!r} is empty, so nothing can be drawn along it.")
        declared = find_columns(frame, getattr(model, "categorical", None), "categorical")
        if reading == "category" or label in declared or column.nunique() <= 2:
            levels = find_levels(column)
            sizes = np.bincount(match_levels(levels, column)[0] + 1, weights)[1:]
            levels = levels[np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS])]
            codes = match_levels(levels, column)[0]
            grid = pd.CategoricalIndex(levels, categories=levels, name=label)
            values = pd.CategoricalIndex(pd.Categorical.from_codes(codes, levels))
            return cls(grid, np.where(codes < 0, np.nan, codes), values)

        convert = {"number": pd.to_numeric, "date": pd.to_datetime, "duration": pd.to_timedelta}
        values = pd.Index(convert[reading](column.astype(float) if reading == "number" else column))
        present = values.dropna().sort_values()
        if reading == "date":  # the years 1 and 9999 stand for "always" and "never"
            ordinary = present[(present.year > 1) & (present.year < 9999)]
            present = ordinary if ordinary.nunique() > 1 else present
        spare = len(present) // 500  # a few wild values must not squeeze the rest into a corner
        inner = present[spare : len(present) - spare]
        grid = (inner if inner[0] < inner[-1] else present).unique()
        first, span = grid[0], grid[-1] - grid[0]
        if len(grid) > _POINTS:
            grid = pd.Index([first + span * part for part in np.linspace(0, 1, _POINTS)])
        parts = np.asarray((values - first) / span, dtype=float)
        place = np.interp(parts, np.asarray((grid - first) / span), np.arange(len(grid)))
        return cls(grid.rename(label), place, values)

    @property
    def is_category(self) -> bool:
        return isinstance(self.grid, pd.CategoricalIndex)

    def move(self, rows: pd.DataFrame, steps: np.ndarray) -> pd.DataFrame:
        """Return ``rows`` with the column set to these steps of the grid, one a row."""
        moved = rows.reset_index(drop=True)
        grid = self.grid.categories if self.is_category else self.grid
        moved[self.grid.name] = grid[steps]
        return moved


def read_rows(
    model: BaseEstimator, X: Any, sample_weight: Any
) -> tuple[pd.DataFrame, np.ndarray, Any]:
    """Return the rows of positive weight, their weights, and the mask that chose them."""
    frame = model_of(model).schema.read(X) if isinstance(model, Estimator) else as_frame(X)
    weights = read_weights(sample_weight, len(frame))
    kept = weights > 0
    return frame[kept].reset_index(drop=True), weights[kept], kept


def typical_row(frame: pd.DataFrame, weights: np.ndarray, categorical: Any) -> pd.DataFrame:
    """One row that holds each column's median or, for a category, its commonest value."""
    declared = find_columns(frame, categorical, "categorical")

    def typical(label: Hashable) -> pd.Series:
        column = frame[label]
        levels = find_levels(column)
        codes = match_levels(levels, column)[0]
        sizes = np.bincount(codes + 1, weights, len(levels) + 1)[1:]
        if not len(levels):
            chosen = -1
        elif label in declared or reading_of(column) == "category":
            chosen = int(sizes.argmax())
        else:
            chosen = int(np.searchsorted(sizes.cumsum(), sizes.sum() / 2))
        return column.iloc[[np.argmax(codes == chosen)]].reset_index(drop=True)

    return pd.concat([typical(label) for label in frame.columns], axis=1)


def most_telling(
    sweeps: Sequence[Sweep],
    row: pd.DataFrame,
    predict: Callable[[pd.DataFrame], np.ndarray],
    merits: Any = 1.0,
) -> Sweep:
    """The sweep along which the prediction for ``row`` varies most, times its merit."""
    scores = []
    for sweep in sweeps:
        steps = np.nanquantile(sweep.place, np.linspace(0.05, 0.95, 10), method="nearest")
        predictions = predict(sweep.move(row.loc[[0] * len(steps)], np.round(steps).astype(int)))
        # A curve shows more than a few steps do, so a category must matter twice as much.
        scores.append(predictions.std(axis=0).mean() * (0.5 if sweep.is_category else 1.0))
    return sweeps[int(np.argmax(np.multiply(scores, merits)))]


def candidates(
    model: BaseEstimator, frame: pd.DataFrame, weights: np.ndarray, task: Any
) -> list[Sweep]:
    """A sweep for each column that varies, but for the task's."""
    labels = [label for label in frame.columns if label != task and frame[label].nunique() > 1]
    return [Sweep.of(model, frame, label, weights) for label in labels[:_MOST_CANDIDATES]]


def coordinates(ax: "Axes", values: pd.Index) -> np.ndarray:
    """Return the x coordinates of a grid or of its rows, and set the axis up for them."""
    if not isinstance(values, pd.CategoricalIndex):
        return place_along_x(ax, values)
    label_levels(ax, values.categories)
    return np.where(values.codes < 0, np.nan, values.codes)
