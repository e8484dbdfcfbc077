"""A model for every moment in time, from one fit."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ..progress import stage
from ..solvers.path import Problem, solve_path
from ..solvers.path.problem import center_and_spread
from ..solvers.sharing import path_tasks
from ..solvers.threads import using_threads
from ..tables.classes import find_classes
from ..tables.encoding import Encoding
from ..tables.inputs import Training, find_column, find_columns, read_training
from ..tables.merging import Merged, merge_rows
from ..tables.options import is_auto
from .base import TwoClassMixin
from .continuum import PathEstimator
from .features import Features
from .forward import Stream, candidate_widths, tune_forward
from .times import Clock, Window


class _DriftPath(PathEstimator):
    _SAMPLE_ROWS = 50_000  # only the rows in its window inform a time, so few can be spared

    def __init__(
        self,
        time: Any,
        *,
        window: Any = "auto",
        past_only: bool = False,
        delay: Any = 0,
        tune_until: Any = None,
        alpha: Any = "auto",
        share: str | None = "subspace",
        basis: Any = "auto",
        tol: float = 1e-3,
        solver: str = "auto",
        categorical: Any = None,
        standardize: bool = True,
        max_iter: int = 500,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.time = time
        self.window = window
        self.past_only = past_only
        self.delay = delay
        self.tune_until = tune_until
        self.alpha = alpha
        self.share = share
        self.basis = basis
        self.tol = tol
        self.solver = solver
        self.categorical = categorical
        self.standardize = standardize
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    @abstractmethod
    def _slopes(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slopes of each row's loss on either side of its kink."""

    @abstractmethod
    def _forecast_loss(self, target: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Return the loss by which forecasts of each row are judged."""

    @abstractmethod
    def _target_scale(self, target: np.ndarray) -> tuple[float, float]:
        """Return a typical target, and a typical distance from it."""

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's coefficient at the times ``at``.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``, which treat the rows as independent.
        """
        check_is_fitted(self, "path_")
        moments = self._clock.moments("at", at)
        return self._effects(pd.Index(moments), self._theta(moments), coverage)

    def _fit(self, given: Training, target: np.ndarray) -> Self:
        self._check_options()
        column = given.frame[find_column(given.frame, self.time, "time")]
        self._clock = Clock.learn(column)
        given_times = self._clock.read(column)
        self.time_range_ = (column[given_times.argmin()], column[given_times.argmax()])
        columns = find_columns(given.frame, "all", "X", exclude=[column.name])
        until = self._tuning_end(given_times)

        with using_threads(self.n_jobs):
            rows = merge_rows(given.frame[columns], target, given.weights, by=given_times)
            times = np.empty(len(rows.y))
            times[rows.place] = given_times
            early = slice(int(np.searchsorted(times, until, "right")))
            known = Merged(rows.frame[early], rows.y[early], rows.weights[early], rows.place)
            encoding, x = self._encode(given.frame[given_times <= until], known, columns)
            self._features = self._bases(encoding, x, known.weights)[0]
            self._scale = self._target_scale(known.y)
            design = self._features.expand(x)
            self._tune(times[early], design, known.y, known.weights)
            problem = self._pose(design, known.y, known.weights, times[early])
            factor = self._finish(path_tasks(problem), None)
            if len(x) < len(times):
                x = encoding.transform(rows.frame)
                problem = self._pose(self._features.expand(x), rows.y, rows.weights, times)
                with stage("Following the path through time"):
                    whole = solve_path(problem, self.alpha_, factor)
                self.path_ = whole.path
                if factor is None:
                    self.objective_ = whole.objective
            self._keep_sample(x, rows.y, rows.weights, times)
        return self

    def _bases(self, encoding: Encoding, x: np.ndarray, weights: np.ndarray) -> list[Features]:
        # A window holds few rows to learn curves from, so "auto" is the linear basis.
        return [Features(encoding)] if is_auto(self.basis) else super()._bases(encoding, x, weights)

    def _tuning_end(self, times: np.ndarray) -> float:
        if self.tune_until is None:
            return np.inf
        until = float(self._clock.read(self._clock.moments("tune_until", self.tune_until))[0])
        if until < times.min():
            raise ValueError(
                f"tune_until={self.tune_until!r} is before the first row, at "
                f"{self.time_range_[0]}, which leaves nothing to tune on. Choose a later time."
            )
        return until

    def _tune(
        self, times: np.ndarray, design: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> None:
        """Set the window and ``alpha_``."""
        delay = self._clock.length("delay", self.delay)
        if is_auto(self.window):
            widths = candidate_widths(times, design.shape[1])
        else:
            widths = np.array([self._clock.length("window", self.window)])
            if widths[0] <= 1e3 * np.spacing(np.abs(times).max()):
                raise ValueError(f"window={self.window!r} is too short to hold any row. Widen it.")
        # Tuning takes D = I. A learned D has trace 1, so α is rescaled by the width of the basis.
        rescale = 1 if self.share is None else max(design.shape[1], 1)
        if is_auto(self.alpha):
            unit = (design.var(axis=0).mean() if design.size else 0.0) or 1.0
            alphas = unit / self._scale[1] * 4.0 ** np.arange(3, -4, -1)
        else:
            alphas = np.array([float(self.alpha) * rescale])
        width, alpha = widths[0], alphas[0]
        if len(widths) * len(alphas) > 1:

            def pose(rows: np.ndarray, weights: np.ndarray, window: Window) -> Problem:
                return self._windowed(design[rows], target[rows], weights, times[rows], window)

            stream = Stream(times, design, target, weights, pose, self._forecast_loss)
            width, alpha = tune_forward(stream, widths, alphas, self.past_only, delay)
        self._window = Window(float(width), bool(self.past_only), delay)
        self.window_ = self._clock.show(float(width))
        self.alpha_ = float(alpha / rescale if is_auto(self.alpha) else self.alpha)

    def _pose(
        self, design: np.ndarray, target: np.ndarray, weights: np.ndarray, *extra: np.ndarray
    ) -> Problem:
        return self._windowed(design, target, weights, extra[0], self._window)

    def _windowed(
        self,
        design: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray,
        times: np.ndarray,
        window: Window,
    ) -> Problem:
        low, high = self._slopes(target)
        bounds = window.bounds(times, low * weights, high * weights)
        return Problem(design, target, bounds, window.span(times), *self._scale, at_jump="before")

    def _theta(self, column: pd.Series) -> np.ndarray:
        return np.clip(self._clock.read(column), self.path_.knots[0], self.path_.knots[-1])

    def _fitted(self, X: Any) -> np.ndarray:
        """Evaluate each row under the model at its own time."""
        frame = self._read(X)
        theta = self._theta(frame[self._clock.column])

        def at_own_time(design: np.ndarray, rows: slice) -> np.ndarray:
            coefficients = self.path_(theta[rows])
            return coefficients[:, 0] + np.sum(design * coefficients[:, 1:], axis=1)

        return self._by_chunks(frame, at_own_time)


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

    Attributes
    ----------
    classes_, window_, time_range_
        The two labels, the half-width used, and the first and last time in fit. The other
        attributes are those of ``QuantilePathRegressor``; ``path_`` counts dates in days from 1970.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every time. A row of weight k counts as k copies of that row."""
        given = read_training(self, X, y, sample_weight, labels=True)
        self.classes_ = find_classes(given.y)
        return self._fit(given, np.where(given.y == self.classes_[1], 1.0, -1.0))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each row's margin at its own time; above zero means ``classes_[1]``."""
        return self._fitted(X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's label with the model at its own time."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def _slopes(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum(target, 0), np.maximum(target, 0)

    def _forecast_loss(self, target: np.ndarray, fits: np.ndarray) -> np.ndarray:
        # The error rate, with its step softened so that few rows can still tell settings apart.
        return np.clip(0.5 - 2 * target * fits, 0, 1)

    def _target_scale(self, target: np.ndarray) -> tuple[float, float]:
        return 0.0, 1.0


class DriftPathRegressor(RegressorMixin, _DriftPath):
    """A median regression for every time t, as one exact path.

    With w_i(t) = max(0, 1 − |t − t_i| / window), it minimises

        ∫ Σ_i w_i(t) |y_i − b_t − φ(x_i)·β_t| + alpha · β_tᵀ D⁻¹ β_t dt.

    The parameters and attributes are those of ``DriftPathClassifier``.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every time. A row of weight k counts as k copies of that row."""
        given = read_training(self, X, y, sample_weight)
        return self._fit(given, given.y)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row with the model at its own time."""
        return self._fitted(X)

    def _slopes(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -np.ones(len(target)), np.ones(len(target))

    def _forecast_loss(self, target: np.ndarray, fits: np.ndarray) -> np.ndarray:
        return np.abs(target - fits)

    def _target_scale(self, target: np.ndarray) -> tuple[float, float]:
        return center_and_spread(target)
