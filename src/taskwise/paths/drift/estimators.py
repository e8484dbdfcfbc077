"""A model for every moment in time, from one fit, that can take in later rows."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from ...estimator import Fitted, TwoClassMixin, model_of
from ...solvers.threads import using_threads
from ...tables.classes import find_classes
from ...tables.data import Data
from ...tables.inputs import find_column, read_weights
from ...tables.levels import match_levels
from ...tables.options import is_auto
from ...wording import count, quote
from ..core.base import PathEstimator
from ..core.drivers import drivers_table
from ..core.effects import path_effects
from ..core.model import require_rows
from ..core.options import Options
from .adaptive import fit_adaptive
from .drivers import drift_probe
from .fixed import fit_fixed, update_fixed
from .inputs import Lags
from .model import DriftModel
from .times import Drift, TimeAxis, Window


class Timing(NamedTuple):
    """The options about time, as ``DriftPathClassifier`` describes them."""

    time: Any
    window: Any
    past_only: bool
    delay: Any
    tune_until: Any
    lags: Any


def is_adaptive(window: Any) -> bool:
    return isinstance(window, str) and window == "adaptive"


def signs_of(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Return two classes as −1 and 1, and numbers as they are."""
    if classes is None:
        return y
    codes, unknown = match_levels(pd.Index(classes), pd.Series(y))
    if unknown:
        raise ValueError(f"y holds {quote(unknown)}; the classes are {quote(classes)}.")
    return 2.0 * codes - 1


def fit_drift(
    data: Data, classes: np.ndarray | None, timing: Timing, options: Options
) -> DriftModel:
    """Fit every time. With ``classes``, the target is ±1."""
    column = data.frame[find_column(data.frame, timing.time, "time")]
    axis = TimeAxis.learn(column)
    times, until = axis.read(column), np.inf
    ends = (column[times.argmin()], column[times.argmax()])
    if timing.tune_until is not None:
        until = float(axis.read(axis.moments("tune_until", timing.tune_until))[0])
    if until < times.min():
        raise ValueError(
            f"tune_until={timing.tune_until!r} is before the first row, at {ends[0]}, which "
            "leaves nothing to tune on. Choose a later time."
        )
    window = Window(np.nan, bool(timing.past_only), axis.length("delay", timing.delay))
    family = Drift(axis, window, (0.0, 1.0), ends, classes)
    lags = Lags.read(timing.lags, axis, data.frame.columns.tolist()).remembering(data, times)
    wider = replace(data, frame=lags.add(data.frame, times, window.delay))
    if not is_adaptive(timing.window):
        model = fit_fixed(family, wider, times, timing.window, until, options)
    elif not timing.past_only:
        raise ValueError('window="adaptive" judges windows by their forecasts. Set past_only=True.')
    elif not (is_auto(options.basis) or options.basis == "linear"):
        raise ValueError(
            f'window="adaptive" needs basis="linear", not {options.basis!r}: a curved basis is '
            "learned from all rows, which would look ahead. Add curved columns to X yourself."
        )
    else:
        model = fit_adaptive(family, wider, times, until, options)
    target = None if data.target == Data.target else data.target
    columns, encoding = tuple(data.frame.columns.tolist()), lags.hidden_in(model.schema.encoding)
    schema = replace(model.schema, columns=columns, encoding=encoding)
    return replace(model, schema=schema, lags=lags, target=target)


def update_drift(model: DriftModel, data: Data, options: Options) -> DriftModel:
    """Take in rows that are no earlier than the last one in the model."""
    family, column = model.family, data.frame[model.schema.time]
    times = family.axis.read(column)
    if (early := times < family.last_time).any():
        raise ValueError(
            f"An update takes later rows, but in {column.name!r} the model has reached "
            f"{family.time_range[1]} and {count(int(early.sum()), 'row')} of these are earlier, "
            f"from {column[times.argmin()]}. Leave them out, or fit the model again."
        )
    lags = model.lags.remembering(data, times)
    data = replace(data, frame=lags.add(data.frame, times, family.window.delay))
    family = replace(family, time_range=(family.time_range[0], column[times.argmax()]))
    if model.windows is None:
        return replace(update_fixed(model, data, times, options), family=family, lags=lags)

    past = require_rows(model.resume, "An update")
    model.features.encoding.transform(data.frame, warn=False)  # refuses text among numbers
    frame = pd.concat([past.frame, _like(data.frame, past.frame)], ignore_index=True)
    data = Data(frame, np.append(past.y, data.y), np.append(past.weights, data.weights))
    times = family.axis.read(frame[model.schema.time])
    later = fit_adaptive(family, data, times, past.until, options, model)
    schema = replace(model.schema, encoding=lags.hidden_in(later.schema.encoding))
    return replace(
        later, schema=schema, lags=lags, target=model.target, weight_unit=model.weight_unit
    )


def _like(new: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
    """Give columns of dates, and those with no values, the type that they had."""
    new = new.copy()
    for label, column in past.items():
        zone = getattr(column.dtype, "tz", None)
        if new[label].isna().all() and column.dtype.kind not in "biu":
            new[label] = column.head(0).reindex(new.index)
        elif zone is not None and new[label].dtype.kind == "M":
            dates = new[label].dt
            new[label] = dates.tz_convert(zone) if dates.tz else dates.tz_localize(zone)
    return new


def _windows(model: DriftModel) -> pd.Series:
    axis, windows = model.family.axis, model.windows
    if windows is None:
        first = pd.Index(model.family.time_range[:1], name=axis.column)
        windows = pd.Series(model.family.window.width, first, name="window")
    if axis.reading == "number":
        return windows.copy()
    return pd.to_timedelta(windows, unit="D").dt.round("us")


@dataclass(eq=False, repr=False)
class _DriftPath(PathEstimator):
    time: Any
    _: KW_ONLY
    window: Any = "auto"
    past_only: bool = False
    delay: Any = 0
    tune_until: Any = None
    lags: Any = ()

    window_ = Fitted(lambda model: model.family.axis.show(model.family.window.width))
    windows_ = Fitted(_windows)
    time_range_ = Fitted("family.time_range")

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take in later rows, and return this estimator.

        The result is that of a fit to all rows. A model with one window keeps the window, the
        scaling, α and D that it had, as if ``tune_until`` were its last time so far. Rows may share
        the model's last time, but none may be earlier.
        """
        model = model_of(self)
        classes = model.family.classes
        data = Data.read(self._frame(X), y, sample_weight, labels=classes is not None)
        unit = 1.0 if sample_weight is None else model.weight_unit or 1.0
        data = replace(data, y=signs_of(data.y, classes), weights=data.weights / unit)
        with using_threads(self.n_jobs):
            self.model_ = update_drift(model, data, Options.of(self))
        return self

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's coefficient at the times ``at``.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``, which treat the rows as independent. Under an adaptive window they
        are as wide as those of the window that was in force at each time.
        """
        model = model_of(self)
        family, moments = model.family, model.family.axis.moments("at", at)
        theta = model.theta(family.axis.read(moments))
        with using_threads(self.n_jobs):
            if model.windows is None or coverage is None:
                return path_effects(model, moments, theta, coverage, self.random_state)
            widths = model.windows.to_numpy()[np.searchsorted(model.path.edges[2:-1], theta)]
            tables = []
            for width in np.unique(widths):
                then = replace(family, window=family.window._replace(width=width))
                same = np.flatnonzero(widths == width)
                asked = moments.iloc[same], theta[same], coverage, self.random_state
                table = path_effects(replace(model, family=then), *asked)
                term = np.arange(len(table)) // len(same)
                tables.append(table.set_axis(term * len(theta) + np.resize(same, len(table))))
            return pd.concat(tables).sort_index().reset_index(drop=True)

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
        timing = Timing(*(getattr(self, name) for name in Timing._fields))
        with using_threads(self.n_jobs):
            model = fit_drift(data, classes, timing, Options.of(self))
        if sample_weight is not None:  # precisions have been scaled to a mean of 1
            given = read_weights(sample_weight, len(data if data.kept is None else data.kept))
            model = replace(model, weight_unit=float(given.sum() / data.weights.sum()))
        self.model_ = model
        return self

    def _fitted(self, X: Any) -> np.ndarray:
        with self._reading(X) as frame:
            return self.model_.forecast(frame)


class DriftPathClassifier(TwoClassMixin, _DriftPath):
    """A support vector machine for every time t, as one exact path (Takeuchi et al., Eq. 7).

    With y = ±1 and w_i(t) = max(0, 1 − |t − t_i| / window), it minimises

        ∫ Σ_i w_i(t) max(0, 1 − y_i (b_t + φ(x_i)·β_t)) + alpha · β_tᵀ D⁻¹ β_t dt.

    Each row is predicted by the model at its own time. Times past the data use the model just
    after the last row.

    Parameters
    ----------
    time : str or int
        The column of ``X`` that holds each row's time: numbers or dates.
    window : "auto", "adaptive", number or duration
        The half-width of the triangle. With dates, a number counts days, and text such as
        ``"6h"`` is a duration. ``"auto"`` chooses one window by forecasting. ``"adaptive"``, with
        ``past_only``, blends the paths of nine windows by their recent errors, and takes scales, α
        and D from the past too, so that nothing in a backtest looks ahead.
    past_only : bool
        The model at t uses only rows strictly before t − ``delay``, weighted by their age then, so
        predicting the training rows is a backtest.
    delay : number or duration
        The time that a label takes to arrive. The window is chosen for forecasts that far ahead.
    tune_until : time, optional
        Scaling, D and tuning use no row after it, which a backtest needs in order to be honest.
        ``gap_`` and, when D is learned, ``objective_`` then describe the rows up to it.
    lags : numbers or durations
        For each, a column with the target of that long before, or the latest that has arrived if
        that one has not. Several rows at one time give their mean, and the classes are −1 and 1.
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
        classes = find_classes(data.y)
        return self._fit(
            replace(data, y=np.where(data.y == classes[1], 1.0, -1.0)), classes, sample_weight
        )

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
            times = model.family.axis.read(frame[model.schema.time])
            chances = model.odds.chances(model.forecast(frame), times)
        return np.column_stack([1 - chances, chances])


class DriftPathRegressor(RegressorMixin, _DriftPath):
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
