"""Support vector regression with the mean-regularised multi-task kernel."""

import warnings
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ..progress import stage
from ..solvers.svr import DualSolver, Limits, Loss, Solution
from ..solvers.svr_kernel import Kernel, KernelColumns, Points
from ..solvers.svr_tuning import Rows, Search
from ..tables.bases import distinct_rows
from ..tables.data import Data
from ..tables.encoding import Encoding
from ..tables.inputs import Training, find_column, find_columns, read_features, read_training
from ..tables.options import check_choice, check_count, check_positive, is_auto
from ..tables.splits import make_splits
from ..tables.tasks import TaskIndex

MAX_ROWS = 50_000


class MultiTaskSVR(RegressorMixin, BaseEstimator):
    """ε-insensitive regression in which every task is pulled towards the mean of all tasks.

    Minimises ``½ ||f||² + C Σ_i w_i max(0, |y_i − b − f(x_i)| − ε)`` over an intercept b and a
    function f of the mean-regularised kernel. With m tasks, the linear kernel is
    ``(1 − λ + λm δ) x·x′``, where δ is 1 within a task (Miller and Zhang, Eq. 3), and the Gaussian
    kernel is ``exp(−γ d²)`` for the distance d that it induces. Takes at most 50,000 rows.

    Parameters
    ----------
    task : column name or position
        The column of ``X`` that says which task a row belongs to.
    coupling : float in [0, 1] or "auto"
        λ. At 0 all tasks are pooled; at 1 they have no shared block.
    kernel : "rbf" or "linear"
    gamma : float or "auto"
        γ, on the encoded columns. The linear kernel ignores it.
    C, epsilon : float or "auto"
        In the units of ``y``.
    categorical : list of columns, optional
        Number codes that are categories.
    standardize : bool
        Centre the encoded columns, and scale the numeric ones.
    cv : int, splitter or list of splits
        Chooses what is on "auto", by squared error; a number means folds within tasks. Tuning
        uses a sample of at most 2,000 distinct rows.
    tol : float
        The largest violation of the optimality conditions, relative to the spread of ``y``.
    max_iter : int
        The most steps on pairs of multipliers.
    cache_size : float
        Megabytes for rows of the kernel matrix.
    random_state : int, RandomState or None
        Seeds the folds.

    Attributes
    ----------
    coupling_, gamma_, C_, epsilon_ : float
        The values used; ``gamma_`` is None for the linear kernel.
    intercept_ : float
    objective_ : float
        The dual minimum, ``½ βᵀKβ − yᵀβ + ε ||β||₁``, which is minus the objective above.
    tasks_ : pandas.Index
    n_iter_ : int
    """

    def __init__(
        self,
        task: Any,
        *,
        coupling: float | str = "auto",
        kernel: str = "rbf",
        gamma: float | str = "auto",
        C: float | str = "auto",
        epsilon: float | str = "auto",
        categorical: Any = None,
        standardize: bool = True,
        cv: Any = 3,
        tol: float = 1e-4,
        max_iter: int = 10_000_000,
        cache_size: float = 400,
        random_state: Any = 0,
    ) -> None:
        self.task = task
        self.coupling = coupling
        self.kernel = kernel
        self.gamma = gamma
        self.C = C
        self.epsilon = epsilon
        self.categorical = categorical
        self.standardize = standardize
        self.cv = cv
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tune what is on "auto", then solve on all rows. Weights are frequencies."""
        training = read_training(self, X, y, sample_weight)
        solver = self._prepare(training)
        self._adopt(solver, solver.solve(training.y, training.weights, self._loss))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A task not seen in fit counts as different from every other, with one warning."""
        check_is_fitted(self, "intercept_")
        return self._predict(read_features(self, X, reset=False), warn=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _kernel(self) -> Kernel:
        return Kernel(self.coupling_, len(self._tasks), self.gamma_)

    @property
    def _loss(self) -> Loss:
        return Loss(self.C_, self.epsilon_)

    @property
    def _limits(self) -> Limits:
        return Limits(self.tol, self.max_iter, self.cache_size)

    def _predict(self, frame: pd.DataFrame, *, warn: bool) -> np.ndarray:
        points, point_of = self._points(frame, warn=warn)
        support = KernelColumns(self._kernel, Points(self._support_features, self._support_tasks))
        return support.times(points, self._multipliers)[point_of] + self.intercept_

    def _points(self, frame: pd.DataFrame, *, warn: bool = False) -> tuple[Points, np.ndarray]:
        """The distinct encoded rows, sorted by task, and each row's index among them."""
        features = self._encoding.transform(frame, warn=warn)
        codes = self._tasks.codes(frame[self._task_column], warn=warn)
        first, point_of = distinct_rows(features, codes)
        return Points(features[first], codes[first]), point_of

    def _prepare(self, training: Training) -> DualSolver:
        """Learn the encoding and the tuning parameters, and return a solver on these rows."""
        frame, y, weights, kept = training
        given = self._given()
        if len(frame) > MAX_ROWS:
            raise ValueError(
                f"MultiTaskSVR takes at most {MAX_ROWS:,} rows, since its work grows with their "
                f"square, and X has {len(frame):,}. Use AdditiveRegressor, which is linear in them."
            )
        self._task_column = find_column(frame, self.task, "task")
        self._tasks = TaskIndex.learn(frame[self._task_column])
        self.tasks_ = self._tasks.labels
        columns = find_columns(frame, "all", "X", exclude=[self._task_column])
        self._encoding = Encoding.learn(
            frame, columns, weights, categorical=self.categorical, standardize=self.standardize
        )
        points, point_of = self._points(frame)
        random = check_random_state(self.random_state)
        tuning = len(given) < 4
        splits = (
            make_splits(self.cv, Data(frame, y, weights, kept=kept), points.tasks[point_of], random)
            if tuning
            else []
        )
        search = Search(Rows(points, point_of, y, weights), len(self._tasks), given, self._limits)
        with stage("Tuning the SVR") as advance:
            kernel, (self.C_, self.epsilon_) = search.run(splits, random, advance)
        self.coupling_, self.gamma_ = kernel.coupling, kernel.gamma
        return DualSolver(kernel, points, point_of, self._limits)

    def _given(self) -> dict[str, float | None]:
        """Check the options, and return the tuning parameters that the user fixed."""
        check_choice("kernel", self.kernel, ("rbf", "linear"))
        for name, most, wanted in [("coupling", 1, "to 1"), ("epsilon", np.finfo(float).max, "up")]:
            value = getattr(self, name)
            if not (is_auto(value) or (isinstance(value, Real) and 0 <= float(value) <= most)):
                raise ValueError(
                    f"{name} must be 'auto' or a number from 0 {wanted}, not {value!r}."
                )
        check_positive("gamma", self.gamma, auto=True)
        check_positive("C", self.C, auto=True)
        check_positive("tol", self.tol)
        check_positive("cache_size", self.cache_size)
        check_count("max_iter", self.max_iter)
        values = {name: getattr(self, name) for name in ("coupling", "gamma", "C", "epsilon")}
        given = {name: float(value) for name, value in values.items() if not is_auto(value)}
        return {**given, "gamma": None} if self.kernel == "linear" else {**given}

    def _solver(self, frame: pd.DataFrame) -> DualSolver:
        """A solver on other rows, with the encoding, the tuning and m held fixed."""
        return DualSolver(self._kernel, *self._points(frame), self._limits)

    def _adopt(self, solver: DualSolver, solution: Solution) -> None:
        warn_if_unconverged(solution)
        support = solution.multipliers != 0
        self._support_features, self._support_tasks = solver.points.take(support)
        self._multipliers = solution.multipliers[support]
        self.intercept_, self.objective_ = solution.intercept, solution.objective
        self.n_iter_ = max(1, solution.n_iter)

    def _refit(self, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray) -> Self:
        model, solver = copy(self), self._solver(frame)
        model._adopt(solver, solver.solve(y, weights, self._loss))
        return model


def warn_if_unconverged(solution: Solution) -> None:
    if not solution.converged:
        warnings.warn(
            f"The SVR stopped after {solution.n_iter:,} steps, with its optimality conditions "
            f"violated by {solution.violation:.2g} of the spread of y. Raise max_iter or tol, "
            "lower C, or standardise the columns.",
            ConvergenceWarning,
            stacklevel=4,
        )
