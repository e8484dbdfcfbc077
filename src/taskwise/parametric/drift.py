"""A model for every moment in time, from one fit."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from ..estimator import Fitted, TwoClassMixin, model_of
from ..progress import stage
from ..solvers.path import solve_path
from ..solvers.path.problem import center_and_spread
from ..solvers.threads import using_threads
from ..tables.classes import find_classes
from ..tables.data import Data
from ..tables.inputs import find_column
from ..tables.options import is_auto
from .base import PathEstimator
from .effects import path_effects
from .family import Sample
from .features import evaluate_each
from .fitting import Encoded, candidate_bases, encode_rows, fit_at
from .forward import candidate_widths, tune_forward
from .model import PathModel
from .options import Options
from .times import Drift, TimeAxis, Window
from .tuning import thin

_KEPT_ROWS = 50_000  # only the rows in its window inform a time, so few can be spared


class Timing(NamedTuple):
    """The options about time, as ``DriftPathClassifier`` describes them."""

    time: Any
    window: Any
    past_only: bool
    delay: Any
    tune_until: Any


def fit_drift(
    data: Data, classes: np.ndarray | None, timing: Timing, options: Options
) -> PathModel[Drift]:
    """Tune and learn D on the rows up to ``tune_until``, then follow the path through them all."""
    column = data.frame[find_column(data.frame, timing.time, "time")]
    axis = TimeAxis.learn(column)
    times = axis.read(column)
    ends = (column[times.argmin()], column[times.argmax()])
    early = np.full(len(data), True)
    if timing.tune_until is not None:
        early = times <= axis.read(axis.moments("tune_until", timing.tune_until))[0]
    if not early.any():
        raise ValueError(
            f"tune_until={timing.tune_until!r} is before the first row, at {ends[0]}, which "
            "leaves nothing to tune on. Choose a later time."
        )

    def encode(part: Data, at: np.ndarray, fixed: Any = None) -> Encoded:
        return encode_rows(part, options, exclude=[axis.column], by=at, extra=[at], encoding=fixed)

    known = encode(data.take(early), times[early])
    rows, schema = known.rows, replace(known.schema, time=axis.column)
    scale = center_and_spread(rows.target) if classes is None else (0.0, 1.0)
    window = Window(np.nan, bool(timing.past_only), axis.length("delay", timing.delay))
    family = Drift(axis, window, scale, ends, classes)
    # A window holds few rows to learn curves from, so "auto" is the linear basis.
    basis = "linear" if is_auto(options.basis) else options.basis
    features = candidate_bases(family, known, replace(options, basis=basis))[0]
    width, alpha = _tune(family, rows._replace(x=features.expand(rows.x)), timing.window, options)
    family = replace(family, window=window._replace(width=width))
    model = fit_at(family, schema, features, rows, alpha, options)
    if not early.all():
        rows = encode(data, times, schema.encoding).rows
        model = follow_path(model, rows)
    return replace(model, sample=rows.take(thin(len(rows.x), _KEPT_ROWS)))


def follow_path(model: PathModel[Drift], rows: Sample) -> PathModel[Drift]:
    """Solve the path of other ``rows``, with the window, the scaling, α and D held fixed."""
    learned, problem = model.representation, model.family.pose(model.features.expand(rows.x), rows)
    with stage("Following the path through time"):
        fit = solve_path(problem, learned.alpha, learned.factor)
    if learned.factor is None:
        learned = replace(learned, objective=fit.objective)
    return replace(model, path=fit.path, representation=learned)


def _tune(family: Drift, stream: Sample, window: Any, options: Options) -> tuple[float, float]:
    """Return the window's width and α. The ``x`` of the ``stream`` holds its features."""
    design, times = stream.x, stream.extra[0]
    if is_auto(window):
        widths = candidate_widths(times, design.shape[1])
    else:
        widths = np.array([family.axis.length("window", window)])
        if widths[0] <= 1e3 * np.spacing(np.abs(times).max()):
            raise ValueError(f"window={window!r} is too short to hold any row. Widen it.")
    # Tuning takes D = I. A learned D has trace 1, so α is rescaled by the width of the basis.
    rescale = 1 if options.share is None else max(design.shape[1], 1)
    if is_auto(options.alpha):
        unit = (design.var(axis=0).mean() if design.size else 0.0) or 1.0
        alphas = unit / family.scale[1] * 4.0 ** np.arange(3, -4, -1)
    else:
        alphas = np.array([float(options.alpha) * rescale])
    width, alpha = widths[0], alphas[0]
    if len(widths) * len(alphas) > 1:
        width, alpha = tune_forward(family, stream, widths, alphas)
    return float(width), float(alpha / rescale if is_auto(options.alpha) else options.alpha)


@dataclass(eq=False, repr=False)
class _DriftPath(PathEstimator):
    time: Any
    _: KW_ONLY
    window: Any = "auto"
    past_only: bool = False
    delay: Any = 0
    tune_until: Any = None

    window_ = Fitted(lambda model: model.family.axis.show(model.family.window.width))
    time_range_ = Fitted("family.time_range")

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's coefficient at the times ``at``.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``, which treat the rows as independent.
        """
        moments = model_of(self).family.axis.moments("at", at)
        with using_threads(self.n_jobs):
            theta = self._theta(moments)
            return path_effects(self.model_, moments, theta, coverage, self.random_state)

    def _fit(self, data: Data, classes: np.ndarray | None) -> Self:
        timing = Timing(self.time, self.window, self.past_only, self.delay, self.tune_until)
        with using_threads(self.n_jobs):
            self.model_ = fit_drift(data, classes, timing, Options.of(self))
        return self

    def _theta(self, column: pd.Series) -> np.ndarray:
        return np.clip(self.model_.family.axis.read(column), *self.path_.knots[[0, -1]])

    def _fitted(self, X: Any) -> np.ndarray:
        """Evaluate each row under the model at its own time."""
        with self._reading(X) as frame:
            model, theta = self.model_, self._theta(frame[self.model_.schema.time])
            return model.map_rows(frame, lambda x, at: evaluate_each(x, model.path(theta[at])))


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
    window : "auto", number or duration
        The half-width of the triangle. With dates, a number counts days, and text such as
        ``"6h"`` is a duration. ``"auto"`` chooses it by forecasting.
    past_only : bool
        The model at t uses only rows strictly before t − ``delay``, weighted by their age then, so
        predicting the training rows is a backtest.
    delay : number or duration
        The time that a label takes to arrive. The window is chosen for forecasts that far ahead.
    tune_until : time, optional
        Scaling, D and tuning use no row after it, which a backtest needs in order to be honest.
        ``gap_`` and, when D is learned, ``objective_`` then describe the rows up to it.
    basis : "auto", "linear", "spline", "rbf" or transformer
        ``"auto"`` is linear.
    alpha, share, tol, solver, categorical, standardize, max_iter, n_jobs, random_state
        As in ``QuantilePathRegressor``.
    weight_kind : "frequency" or "precision"

    Attributes
    ----------
    classes_, window_, time_range_
        The two labels, the half-width used, and the first and last time in fit. The other
        attributes are those of ``QuantilePathRegressor``; ``path_`` counts dates in days from 1970.
    """

    classes_ = Fitted("family.classes")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every time. A row of weight k counts as k copies of that row."""
        data = self._data(X, y, sample_weight, labels=True)
        classes = find_classes(data.y)
        return self._fit(replace(data, y=np.where(data.y == classes[1], 1.0, -1.0)), classes)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each row's margin at its own time; above zero means ``classes_[1]``."""
        return self._fitted(X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's label with the model at its own time."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]


class DriftPathRegressor(RegressorMixin, _DriftPath):
    """A median regression for every time t, as one exact path.

    With w_i(t) = max(0, 1 − |t − t_i| / window), it minimises

        ∫ Σ_i w_i(t) |y_i − b_t − φ(x_i)·β_t| + alpha · β_tᵀ D⁻¹ β_t dt.

    The parameters and attributes are those of ``DriftPathClassifier``.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every time. A row of weight k counts as k copies of that row."""
        return self._fit(self._data(X, y, sample_weight), None)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row with the model at its own time."""
        return self._fitted(X)
