"""The models that are fitted before a path, and whose scores of each row are its features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from ...solvers.threads import map_threads
from ...tables.data import Data, RowSource
from ...tables.splits import find_time

_CHUNK = 8_192  # rows scored at once
_FEWEST_CLUSTERS = 6

# Scores altered copies of the stored rows at the given positions, each without having seen it.
HeldOutScores = Callable[[pd.DataFrame, np.ndarray], np.ndarray]


class StoredRows(NamedTuple):
    """Some training rows, for questions that are answered out of fold."""

    table: np.ndarray  # the encoded terms, then the code of each of the ``groupings``
    groupings: tuple[pd.Index, ...]  # the labels of each task or pooled column, named after it
    y: np.ndarray  # logged, if the model is
    weights: np.ndarray
    folds: np.ndarray
    self_influence: np.ndarray  # (..., n_rows): a grouped base's scores less those out of fold
    clusters: np.ndarray | None = None  # codes of the independent units, if rows are not

    def clustered_errors(self, influences: np.ndarray) -> np.ndarray:
        """Return the standard errors of sums over the last axis, or 0 without enough clusters."""
        n_clusters = 0 if self.clusters is None else int(self.clusters.max()) + 1
        if self.clusters is None or n_clusters < _FEWEST_CLUSTERS:
            return np.zeros(influences.shape[:-1])
        sums = np.apply_along_axis(partial(np.bincount, self.clusters), -1, influences)
        # This allows for the bias of the sandwich, and for Student's t in place of the normal.
        return np.sqrt(sums.var(axis=-1) * n_clusters**2 / (n_clusters - 3))

    def as_data(self, y: np.ndarray, training: RowSource) -> Data:
        """Return the rows with this ``y``, for scoring them.

        Where the ``training`` rows come in groups or runs of time, only the folds are independent.
        """
        assert isinstance(training, Data)
        is_clustered = training.groups is not None or find_time(training.frame) is not None
        units = self.folds if is_clustered else None
        return Data(pd.DataFrame(self.table), y, self.weights, groups=units)


class Base(Protocol):
    """A fitted estimator, which reads the user's own columns."""

    def predict(self, frame: pd.DataFrame) -> np.ndarray: ...

    def held_out(self, stored: StoredRows, frame: pd.DataFrame) -> HeldOutScores:
        """``frame`` holds the ``stored`` rows, whose ``y`` is on the scale of the scores."""


class Ensembles(Protocol):
    """Ridge models and boosted trees on the encoded terms, one for each fold."""

    @property
    def kind(self) -> str: ...

    def predict(
        self, x: np.ndarray, base: np.ndarray | None, folds: np.ndarray | None = None
    ) -> np.ndarray:
        """Correct the base's scores by the mean of all folds' models, or by each row's own."""


BaseT = TypeVar("BaseT", bound=Base)
EnsemblesT = TypeVar("EnsemblesT", bound=Ensembles)


@dataclass(frozen=True, eq=False)
class FirstStage(Generic[BaseT, EnsemblesT]):
    """An estimator, ensembles, or both. Scores have shape (n_scores, n_rows).

    For quantiles they are a location and a scale. For costs they are the positive class's log
    odds or, with many classes, each one's log probability up to a constant. A grouped base gives
    each grouping's codes after its scores.
    """

    base: BaseT | None  # the user's own estimator, or the grouped model of the tasks
    ensembles: EnsemblesT | None
    stored: StoredRows | None  # None in a file saved without rows

    def predict(self, frame: pd.DataFrame, x: np.ndarray) -> np.ndarray:
        """Score the rows of ``frame``, whose encoded terms are ``x``."""
        base = None if self.base is None else self.base.predict(frame)

        def on_chunk(start: int) -> np.ndarray:
            rows = slice(start, start + _CHUNK)
            return self.correct(x[rows], None if base is None else base[:, rows])

        return np.hstack(map_threads(on_chunk, range(0, len(x), _CHUNK)))

    def correct(
        self, x: np.ndarray, base: np.ndarray | None, folds: np.ndarray | None = None
    ) -> np.ndarray:
        """Apply the ensembles, if there are any, to the base's scores."""
        if self.ensembles is not None:
            return self.ensembles.predict(x, base, folds)
        assert base is not None
        return base
