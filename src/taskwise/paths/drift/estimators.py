"""A model for every moment in time, from one fit, that can take in later rows."""

from collections.abc import Hashable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from ...estimator import Fitted, TwoClassMixin, model_of
from ...inspection.explanations import explanation_frame
from ...inspection.scores import RowScores
from ...io.durations import Length
from ...solvers.threads import using_threads
from ...tables.classes import find_classes
from ...tables.data import Data, RowSource
from ...tables.inputs import read_weights
from ...warnings import BaselineWarning, expecting
from ..core.base import PathEstimator
from ..core.drivers import drivers_table
from ..core.options import Options
from .effects import drift_effects, drift_probe
from .family import Moment
from .fitting import TimeOptions, Update, fit_drift, update_drift
from .inspection import explain_forecasts, score_latest
from .model import DriftModel


def _windows(model: DriftModel) -> pd.Series:
    if model.family.axis.reading == "number":
        return model.windows.copy()
    return pd.to_timedelta(model.windows, unit="D").dt.round("us")


@dataclass(eq=False, repr=False)
class DriftEstimator(PathEstimator):
    """What the drift regressor and classifier have in common."""

    time: Hashable
    _: KW_ONLY
    task: Hashable | None = None
    window: Length = "auto"
    past_only: bool = False
    delay: Length = 0
    tune_until: Moment | str | None = None
    lags: Length | Iterable[Length] | None = ()

    window_ = Fitted(lambda model: model.family.axis.show(model.family.window.length))
    windows_ = Fitted(_windows)
    time_range_ = Fitted("family.time_range")

    def update(self, X: Any, y: Any, sample_weight: Any = None, *, allow_gap: bool = False) -> Self:
        """Take in new, late and corrected rows, and return this estimator.

        A row is known by its time and task or, with no task, by its time and features. One that
        the model has already learned is skipped. The result is that of a fit to all rows; for a
        model with one window, with ``tune_until`` at the last time of its first fit.

        A time that lies far from all the others is refused as mistyped, unless ``allow_gap``.
        """
        apply_update(self, X, y, sample_weight, allow_gap=allow_gap)
        return self

    def explain(self, X: Any) -> pd.DataFrame:
        """Split each forecast, or its log odds, into ``(baseline)`` and a part for each column.

        The time's part is the level that the model had reached by then. Lags have parts too.
        """
        with self._reading(X) as frame:
            parts, schema = explain_forecasts(self.model_, frame, self.profile_)
        is_number = self.model_.family.classes is None
        return explanation_frame(parts, schema, X, "the forecast" if is_number else "the log odds")

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's coefficient at the times ``at``.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``, which allow for errors that run on from row to row. Under an
        adaptive window they are those of the window that was in force at each time.
        """
        moments = model_of(self).family.axis.moments("at", at)
        with using_threads(self.n_jobs):
            return drift_effects(self.model_, moments, coverage, self.random_state)

    def drivers(self, at: Any = None) -> pd.DataFrame:
        """Rank the columns and lags, over all times or near those of ``at``.

        The table is that of ``QuantilePathRegressor.drivers``. The loss is the absolute error, or
        for classes Brier's score, and ``change`` is then in the chance of ``classes_[1]``.
        """
        axis = model_of(self).family.axis
        times = None if at is None else axis.read(axis.moments("at", at))
        with using_threads(self.n_jobs):
            probe = drift_probe(self.model_, times, self.random_state)
            return drivers_table(probe, self.random_state)

    def _fit(self, data: Data, classes: np.ndarray | None, sample_weight: Any) -> Self:
        if isinstance(self.task, list | tuple):
            raise ValueError(f"task must be one column, not {self.task!r}. Join them in one.")
        timing = TimeOptions(*(getattr(self, name) for name in TimeOptions._fields))
        with using_threads(self.n_jobs):
            model = fit_drift(data, classes, timing, Options.of(self))
        if sample_weight is not None:  # precisions have been scaled to a mean of 1
            given = read_weights(sample_weight, len(data if data.kept is None else data.kept))
            model = replace(model, weight_unit=float(given.sum() / data.weights.sum()))
        self.model_ = model
        return self

    def _held_out(self, rows: RowSource) -> RowScores | None:
        return score_latest(self.model_)

    def _fitted(self, X: Any) -> np.ndarray:
        with self._reading(X) as frame:
            return self.model_.forecast(frame)


def apply_update(
    estimator: DriftEstimator, X: Any, y: Any, sample_weight: Any, *, allow_gap: bool
) -> Update:
    """Do the work of ``estimator.update``, and return an account of the rows."""
    model: DriftModel = model_of(estimator)
    frame = model.schema.read(X, type(estimator).__name__)
    data = Data.read(frame, y, sample_weight, labels=model.family.classes is not None)
    unit = 1.0 if sample_weight is None else model.weight_unit or 1.0
    names = (X.index if isinstance(X, pd.DataFrame) else frame.index)[data.mask]
    with using_threads(estimator.n_jobs), expecting(BaselineWarning):
        data = replace(data, weights=data.weights / unit)
        update = update_drift(model, data, names, Options.of(estimator), allow_gap=allow_gap)
        if update.model is not model:
            estimator.model_, rows = update.model, update.model.stream("An update").history
            target = model.target or Data.target
            estimator.profile_ = estimator._profile(Data(rows.frame, rows.y, rows.weights, target))  # noqa: SLF001
    return update


class DriftPathClassifier(TwoClassMixin, DriftEstimator):
    """A support vector machine for every time t, as one exact path (Takeuchi et al., Eq. 7).

    With y = ±1 and w_i(t) = max(0, 1 − |t − t_i| / window), it minimises

        ∫ Σ_i w_i(t) max(0, 1 − y_i (b_t + φ(x_i)·β_t)) + alpha · β_tᵀ D⁻¹ β_t dt.

    Each row is predicted by the model at its own time. Times past the data use the model just
    after the last row.

    Parameters
    ----------
    time : str or int
        The column of ``X`` that holds each row's time: numbers or dates.
    task : str or int, optional
        The column that tells series apart. Lags are then within a series, and each series has its
        own level.
    window : "auto", "adaptive", number or duration
        The half-width of the triangle. With dates, a number counts days, and text such as
        ``"6h"`` or ``"1mo"`` is a duration; days and longer units go by the calendar. ``"auto"``
        chooses one window by forecasting. ``"adaptive"``, with ``past_only``, blends the paths of
        nine windows by their recent errors, and takes scales, α and D from the past too, so that
        nothing in a backtest looks ahead.
    past_only : bool
        The model at t uses only rows strictly before t − ``delay``, weighted by their age then, so
        predicting the training rows is a backtest.
    delay : number or duration
        The time that a label takes to arrive. The window is chosen for forecasts that far ahead.
    tune_until : time, optional
        Scaling, D and tuning use no row after it, which a backtest needs in order to be honest.
        ``gap_`` and, when D is learned, ``objective_`` then describe the rows up to it.
    lags : numbers or durations
        For each, a column with the target nearest to that long before, of those that have arrived.
        The classes are −1 and 1. Several series need a ``task``, with which each lag also
        gives the median of its latest five multiples.
    basis : "auto", "linear", "spline", "rbf" or transformer
        ``"auto"`` is linear.
    alpha, share, tol, solver, categorical, standardize, max_iter, n_jobs, random_state
        As in ``QuantilePathRegressor``.
    weight_kind : "frequency" or "precision"

    Attributes
    ----------
    classes_, window_, time_range_
        The two labels, the half-width now in force, and the first and last time in fit. The other
        attributes are those of ``QuantilePathRegressor``; ``path_`` counts dates in days from 1970.
    windows_ : Series
        The window in force once the targets of each time had arrived: of a blend, its weighted
        median. An adaptive model's ``alpha_`` and D are the latest. Its paths are exact for them,
        so ``gap_`` is 0, and ``objective_`` is the leading path's over the latest block of times.
    """

    classes_ = Fitted("family.classes")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every time. A row of weight k counts as k copies of that row."""
        data = self._data(X, y, sample_weight, labels=True)
        return self._fit(data, find_classes(data.y), sample_weight)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each row's margin at its own time; above zero means ``classes_[1]``."""
        return self._fitted(X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's label with the model at its own time."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return shape (n, 2): the chance of each of ``classes_``, at each row's own time.

        Margins become probabilities by how often earlier forecasts with such margins came true or,
        without ``past_only``, by rows held out of a second path.
        """
        with self._reading(X) as frame:
            model = model_of(self)
            raw, times = model.read(frame)
            chances = model.calibration.probabilities(model.evaluate(raw, times), times)
        return np.column_stack([1 - chances, chances])


class DriftPathRegressor(RegressorMixin, DriftEstimator):
    """A median regression for every time t, as one exact path.

    With w_i(t) = max(0, 1 − |t − t_i| / window), it minimises

        ∫ Σ_i w_i(t) |y_i − b_t − φ(x_i)·β_t| + alpha · β_tᵀ D⁻¹ β_t dt.

    The parameters and attributes are those of ``DriftPathClassifier``.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every time. A row of weight k counts as k copies of that row."""
        return self._fit(self._data(X, y, sample_weight), None, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row with the model at its own time."""
        return self._fitted(X)
