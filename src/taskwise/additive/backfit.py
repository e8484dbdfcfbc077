"""Miller and Zhang's additive model, fitted by backfitting."""

import warnings
from collections.abc import Iterator
from copy import copy
from itertools import islice
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..progress import track
from ..tables.data import Data
from ..tables.encoding import Encoding
from ..tables.inputs import Training, find_column, find_columns, read_features, read_training
from ..tables.options import check_choice, check_count, check_positive
from ..tables.splits import make_splits
from ..tables.tasks import TaskIndex
from .alternation import Problem, State, half_steps
from .parts import (
    Columns,
    LeastSquares,
    LeastSquaresFitter,
    RegressorFitter,
    SVRFitter,
    evaluate,
    task_indicators,
)
from .stopping import STOPS, Judge
from .svr import MultiTaskSVR

# A task's variance is shrunk as if it had this many more rows with the pooled one.
PRIOR_ROWS = 4


class BackfitRegressor(RegressorMixin, BaseEstimator):
    """``y = Xβ + f(z) + ε`` with Var ε = σ_t² in task t, by Miller and Zhang's Algorithms 1 and 2.

    The linear model and the smoother take turns to fit each other's residuals. Each σ_t² is
    estimated once, from the residuals of the linear part alone. Either model tunes itself on the
    first residuals that it sees, and keeps that tuning.

    Parameters
    ----------
    task : column name or position
    linear : "task_means", "all" or list of columns
        The design X: one mean for each task, or these columns and an intercept.
    smooth : "all" or list of columns
    linear_model, smoother : regressor, optional
        By default weighted least squares and ``MultiTaskSVR``. A model with a ``task`` parameter
        gets the task column and its own columns as they are; any other gets them encoded.
    stop : "converged", "ev", "mse", "aic", "bic", callable or int
        "converged" is Algorithm 1, and a number is that many half steps, the paper's K. The
        others are Algorithm 2, and keep the last half step that improved the metric.
        "ev", "mse" and ``stop(y_true, y_pred)``, a score for which higher is better, are measured
        on held-out rows, since on training rows they would only improve.
    order : "linear_first" or "smooth_first"
    task_variance : "weight", "standardize" or None
        Weight the rows of both parts by 1 / σ_t²; or weight the linear part so, and give the
        smoother the residuals divided by σ_t (the paper's section 4.1); or assume equal variances.
    categorical, standardize
        As for ``MultiTaskSVR``. A smoother with a ``task`` parameter keeps its own ``standardize``.
    cv : int, splitter or list of splits
        The held-out rows for ``stop``; a number means folds within tasks.
    tol : float or "auto"
        Converged means that a loop moves no fitted value of the linear part by more than this
        share of the spread of ``y``. "auto" is 1e-2 for ``MultiTaskSVR`` and 1e-8 for ridge
        smoothers; any other stops between the two, as soon as its loops make no more progress.
    max_iter : int
        The most loops, of two half steps each.
    random_state : int, RandomState or None

    Attributes
    ----------
    coef_ : Series
        Task means, or coefficients in the columns' own units; None with a ``linear_model``.
    intercept_ : float
        0 for task means; None with a ``linear_model``.
    linear_model_, smoother_ : fitted regressors, or None
    task_variances_, task_weights_ : Series
        σ_t², and the weights of the rows: 1 / σ_t², scaled to a mean of 1.
    history_ : DataFrame
        One row a half step: the ``part`` fitted, training ``mse`` and ``ev``, the linear part's
        ``change``, the metric's ``score`` under Algorithm 2, and whether the step was ``kept``.
    n_iter_ : int
        Loops begun.
    """

    def __init__(
        self,
        task: Any,
        *,
        linear: Any = "task_means",
        smooth: Any = "all",
        linear_model: Any = None,
        smoother: Any = None,
        stop: Any = "converged",
        order: str = "linear_first",
        task_variance: str | None = "weight",
        categorical: Any = None,
        standardize: bool = True,
        cv: Any = 3,
        tol: float | str = "auto",
        max_iter: int = 100,
        random_state: Any = 0,
    ) -> None:
        self.task = task
        self.linear = linear
        self.smooth = smooth
        self.linear_model = linear_model
        self.smoother = smoother
        self.stop = stop
        self.order = order
        self.task_variance = task_variance
        self.categorical = categorical
        self.standardize = standardize
        self.cv = cv
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Alternate until ``stop`` says so. Weights are frequencies."""
        self._check_options()
        training = read_training(self, X, y, sample_weight)
        self._learn_columns(training)
        smoother = self._new_smoother(training.frame)
        judge = Judge(self, training)
        steps = self._half_steps(*training[:3], self.linear_model, smoother, tuned=False)
        for state in track(steps, "Backfitting"):
            if judge.is_done(state):
                break
        else:
            if self._smooth.labels:
                warnings.warn(judge.complaint(), ConvergenceWarning, stacklevel=2)
        self._adopt(judge.best)
        self.history_ = judge.history()
        self._n_half_steps = int(self.history_["kept"].sum())
        self.n_iter_ = max(1, len(self.history_) // 2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A task not seen in fit gets the overall mean as its level, with one warning."""
        return self.decompose(X).sum(axis="columns").to_numpy()

    def decompose(self, X: Any) -> pd.DataFrame:
        """The columns ``linear`` and ``smooth``, which sum to the prediction."""
        check_is_fitted(self, "history_")
        frame = read_features(self, X, reset=False)
        self._tasks.codes(frame[self._task_column])
        self._encoding.transform(frame)  # both warn of what is new, once for the two parts
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(self._parts(frame), index=index)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_options(self) -> None:
        if isinstance(self.stop, Integral):
            check_count("stop", self.stop)
        elif not callable(self.stop):
            check_choice("stop", self.stop, STOPS)
        check_choice("order", self.order, ("linear_first", "smooth_first"))
        check_choice("task_variance", self.task_variance, ("weight", "standardize", None))
        check_positive("tol", self.tol, auto=True)
        check_count("max_iter", self.max_iter)

    def _learn_columns(self, training: Training) -> None:
        frame, _, weights, _ = training
        task = self._task_column = find_column(frame, self.task, "task")
        self._tasks = TaskIndex.learn(frame[task])
        self._by_task = isinstance(self.linear, str) and self.linear == "task_means"
        linear = [] if self._by_task else find_columns(frame, self.linear, "linear", exclude=[task])
        smooth = find_columns(frame, self.smooth, "smooth", exclude=[task])
        used = [label for label in frame.columns if label in linear or label in smooth]
        self._encoding = Encoding.learn(
            frame, used, weights, categorical=self.categorical, standardize=self.standardize
        )

        def encoded(labels: list[Any]) -> Columns:
            sources = tuple(s for s in self._encoding.sources if s.column in labels)
            terms = tuple(term for term in self._encoding.terms if term.column in labels)
            return Columns(tuple(labels), Encoding(sources, terms))

        self._linear, self._smooth = encoded(linear), encoded(smooth)
        if smooth and (self.smoother is None or hasattr(self.smoother, "task")):
            self._smooth = Columns(tuple(c for c in frame.columns if c in [task, *smooth]), None)

    def _new_smoother(self, frame: pd.DataFrame) -> Any:
        if self._smooth.encoding is not None:
            return self.smoother
        default = MultiTaskSVR(0, standardize=self.standardize, random_state=self.random_state)
        smoother = default if self.smoother is None else clone(self.smoother)
        options: dict[str, Any] = {"task": self._task_column}
        if hasattr(smoother, "categorical"):
            declared = find_columns(frame, self.categorical, "categorical")
            declared += find_columns(frame, smoother.categorical, "categorical")
            options["categorical"] = [c for c in self._smooth.labels if c in declared] or None
        return smoother.set_params(**options)

    def _linear_design(self, frame: pd.DataFrame, codes: np.ndarray) -> Any:
        if self._by_task:
            return task_indicators(codes, len(self._tasks))
        return self._linear.read(frame)

    def _half_steps(
        self,
        frame: pd.DataFrame,
        y: np.ndarray,
        frequencies: np.ndarray,
        linear_model: Any,
        smoother: Any,
        *,
        tuned: bool,
    ) -> Iterator[State]:
        """Estimate the tasks' variances on these rows, and start the alternation."""
        codes = self._tasks.codes(frame[self._task_column])
        design = self._linear_design(frame, codes)
        self._estimate_variances(design, y, frequencies, codes)
        weights = frequencies * self.task_weights_.to_numpy()[codes]
        linear: Any = LeastSquaresFitter(design, weights)
        if linear_model is not None and design.shape[1]:
            linear = RegressorFitter(linear_model, design, weights, frequencies, tuned=tuned)
        if not self._smooth.labels:
            problem = Problem(y, frequencies, linear, None, self._scales[codes])
            return islice(half_steps(problem, "linear", extrapolate=False), 1)

        if self.task_variance == "standardize":
            weights = frequencies
        inputs = self._smooth.read(frame)
        smooth: Any = RegressorFitter(smoother, inputs, weights, frequencies, tuned=tuned)
        if isinstance(smoother, MultiTaskSVR):
            smooth = SVRFitter(smoother, inputs, weights)
        problem = Problem(y, frequencies, linear, smooth, self._scales[codes])
        first = self.order.removesuffix("_first")
        steps = half_steps(problem, first, extrapolate=self.stop == "converged")
        return islice(steps, 2 * int(self.max_iter) + 1)

    def _estimate_variances(
        self, design: Any, y: np.ndarray, frequencies: np.ndarray, codes: np.ndarray
    ) -> None:
        n_tasks = len(self._tasks)
        residuals = y - LeastSquaresFitter(design, frequencies).fit(y).values
        squares = np.bincount(codes, frequencies * residuals**2, n_tasks)
        dof = np.maximum(np.bincount(codes, frequencies, n_tasks) - self._by_task, 0.0)
        total = float(frequencies @ (y - np.average(y, weights=frequencies)) ** 2)
        # An exact linear fit leaves only rounding error, which says nothing about the noise.
        informative = dof.sum() > 0 and np.ptp(y) > 0 and squares.sum() > 1e-20 * total
        pooled = squares.sum() / dof.sum() if informative else 1.0
        variances = np.full(n_tasks, pooled)
        if informative and self.task_variance is not None:
            variances = (squares + PRIOR_ROWS * pooled) / (dof + PRIOR_ROWS)
        weights = 1 / variances / np.average(1 / variances[codes], weights=frequencies)
        equal = np.ptp(variances) == 0
        self.task_variances_ = pd.Series(variances, self._tasks.labels, name="variance")
        self.task_weights_ = pd.Series(1.0 if equal else weights, self._tasks.labels, name="weight")
        # The last entry, which the code −1 reads, is for tasks not seen in fit.
        standardized = self.task_variance == "standardize"
        self._scales = np.sqrt(np.append(variances, pooled)) ** standardized

    def _adopt(self, state: State) -> None:
        self._linear_fit, self.smoother_ = state.linear.model, state.smooth.model
        own = isinstance(self._linear_fit, LeastSquares)
        self.linear_model_ = None if own else self._linear_fit
        self.coef_ = self.intercept_ = None
        if own and self._by_task:
            intercept, offsets = self._linear_fit
            self.coef_, self.intercept_ = pd.Series(intercept + offsets, self._tasks.labels), 0.0
        elif own and self._linear.encoding is not None:
            terms = self._linear.encoding.terms
            coef = self._linear_fit.coef / [term.scale for term in terms]
            self.coef_ = pd.Series(coef, [term.name for term in terms])
            self.intercept_ = self._linear_fit.intercept - coef @ [term.center for term in terms]

    def _parts(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        codes = self._tasks.codes(frame[self._task_column], warn=False)
        smooth = evaluate(self.smoother_, self._smooth.read(frame)) * self._scales[codes]
        linear = evaluate(self._linear_fit, self._linear_design(frame, codes))
        return {"linear": linear, "smooth": smooth}

    def _splits(self, training: Training) -> list[tuple[np.ndarray, np.ndarray]]:
        codes = self._tasks.codes(training.frame[self._task_column])
        return make_splits(
            self.cv, Data(*training[:3], kept=training.kept), codes, self.random_state
        )

    def _refit(self, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray) -> Self:
        """Algorithm 2's number of half steps is a tuning parameter, and so is held fixed."""
        model = copy(self)
        steps = model._half_steps(frame, y, weights, self.linear_model_, self.smoother_, tuned=True)
        if self.stop != "converged":
            model._adopt(list(islice(steps, self._n_half_steps))[-1])
            return model
        judge = Judge(model, Training(frame, y, weights, np.ones(len(y), dtype=bool)))
        if not any(judge.is_done(state) for state in steps) and self._smooth.labels:
            warnings.warn(judge.complaint(), ConvergenceWarning, stacklevel=2)
        model._adopt(judge.best)
        return model
