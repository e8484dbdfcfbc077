"""The rows that a model was fitted on, and the quarter of them on which it is scored."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from ..progress import stage
from ..tables.inputs import count, read_features, read_target, read_weights
from ..tables.tasks import rank_within_tasks

MIN_ROWS = 8


class Rows(NamedTuple):
    """Checked rows of positive weight."""

    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray
    target: str  # what to call y

    @classmethod
    def read(cls, model: Any, X: Any, y: Any, sample_weight: Any) -> Self:
        frame = read_features(model, X, reset=False)
        values = read_target(y, len(frame), labels=is_classifier(model))
        weights = read_weights(sample_weight, len(frame))
        name = getattr(y, "name", None)
        rows = cls(frame, values, weights, name if isinstance(name, str) and name else "the target")
        rows = rows.take(weights > 0)
        require_rows(len(rows.y))
        return rows

    def take(self, chosen: np.ndarray) -> Self:
        X = self.X.iloc[chosen].reset_index(drop=True)
        return self._replace(X=X, y=self.y[chosen], weights=self.weights[chosen])

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))


def require_rows(n_rows: int) -> None:
    if n_rows < MIN_ROWS:
        raise ValueError(
            f"With {count(n_rows, 'row')}, none can be held out to score the model. "
            f"At least {MIN_ROWS} are needed."
        )


def held_out(n_rows: int, seed: int, task: pd.Series | np.ndarray | None = None) -> np.ndarray:
    """Mark a random quarter of each task's rows, rounded down, as test rows."""
    codes = np.zeros(n_rows, dtype=int) if task is None else pd.factorize(task)[0]
    ranks = rank_within_tasks(codes, np.random.default_rng(seed).random(n_rows))
    return ranks >= np.ceil(0.75 * np.bincount(codes))[codes]


def split(rows: Rows, seed: int, within: pd.Series | np.ndarray | None) -> tuple[Rows, Rows]:
    """Return training and test rows, with each task or class in ``within`` among the former."""
    n_rows = len(rows.y)
    test = held_out(n_rows, seed, within)
    if within is not None and test.sum() < n_rows / 8:
        # Tasks of two or three rows have no whole quarter, so draw from all but one row of each.
        keys = np.random.default_rng(seed).random(n_rows)
        spare = np.flatnonzero(rank_within_tasks(pd.factorize(within)[0], keys) > 0)
        test[:] = False
        test[np.random.default_rng(seed).permutation(spare)[: n_rows // 4]] = True
        if test.sum() < 2:
            raise ValueError(
                "Nearly every row is a task of its own, so the task column looks like an id. "
                "Name a column whose values repeat."
            )
    return rows.take(~test), rows.take(test)


def refit(model: Any, rows: Rows, **changes: Any) -> Any:
    """Fit a copy of ``model`` afresh, tuning included, so that it knows these rows alone."""
    with stage("Fitting without the held-out rows"):
        return clone(model).set_params(**changes).fit(rows.X, rows.y, sample_weight=rows.weights)


@contextmanager
def allowing_new_categories() -> Iterator[None]:
    """A rare category may fall wholly among the held-out rows, which is no fault of the data."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*not seen in fit")
        yield
