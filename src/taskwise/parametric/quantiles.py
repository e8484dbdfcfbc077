"""Every conditional quantile from one fit."""

import warnings
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ..additive.regressor import AdditiveRegressor
from ..solvers.path import Bounds, Problem
from ..solvers.path.problem import center_and_spread
from ..solvers.sharing import path_tasks
from ..solvers.threads import using_threads
from ..tables.inputs import Training, count, find_column, find_columns, read_target, read_training
from ..tables.merging import merge_rows
from ..tables.options import check_choice, check_fraction, read_levels, read_range
from .continuum import PathEstimator, evaluate
from .features import Features
from .location import Location, least_squares
from .tuning import Split, Trial, split_rows, thin

# The levels, as parts of the fitted range, on which each row's quantiles are put in order.
_TAIL = np.array([1, 2, 5, 10, 15, 20, 25, 30, 40, 75]) / 1e4
_LEVELS = np.sort(np.concatenate([np.arange(201) / 200, _TAIL, 1 - _TAIL]))


class QuantilePathRegressor(RegressorMixin, PathEstimator):
    """All conditional quantiles at once, as the exact solution path over their level θ.

    With r the residuals of the ``location`` model and φ the ``basis``, it minimises

        ∫ Σ_i ρ_θ(r_i − b_θ − φ(x_i)·β_θ) + alpha · β_θᵀ D⁻¹ β_θ dθ,

    over the path and over D of trace 1, where ρ_θ(e) = max(θe, (θ − 1)e). A small ``alpha`` gives
    independent quantile regressions, and a large one parallel curves.

    Parameters
    ----------
    task : str or int, optional
        A column of groups. The location is then an ``AdditiveRegressor`` unless given, and the
        column is no feature of the path. It defaults to the location's own ``task``.
    quantile : float
        The level that ``predict`` gives by default.
    quantile_range : (float, float)
        The levels to fit.
    location : "least_squares", None or regressor
        The model of the mean. Least squares uses the path's basis, with a ridge penalty where that
        is curved or wide. A regressor's residuals are taken out of fold.
    noncrossing : bool
        Put each row's quantiles in order. ``False`` reads the exact path.
    log_target : bool
        Fit the logarithm of y. Predictions are in the units of y, and effects in log units.
    alpha : "auto" or float
        The strength of the penalty, against a loss summed over rows.
    share : "subspace", "variables" or None
        D is any matrix, a diagonal one, or the identity (whose trace is not 1).
    basis : "auto", "linear", "spline", "rbf" or transformer
        A transformer receives the encoded columns as an array.
    tol : float
        Stop once ``gap_`` is this small.
    solver : "auto" or "alternate"
        The latter is the paper's alternation, which can stall above the optimum.
    categorical : list of columns, optional
        Columns of numbers that are codes for categories.
    standardize : bool
        Centre all terms, and scale numeric ones to unit variance.
    cv : int or splitter
        The folds for what is ``"auto"``. On large data only the first few are used.
    max_iter : int
        The most paths to solve while learning D.
    n_jobs : int, optional
        Threads; by default as many as numpy may use. The result does not depend on it.
    random_state : int
        Draws the folds and the bootstrap.

    Attributes
    ----------
    alpha_, basis_
        The values used.
    location_ : regressor or None
        The fitted location, if it is a regressor.
    path_ : Path
        The solver's output for the residuals: ``path_.knots``, and ``path_(theta)``, which is the
        intercept and then the coefficients on the basis.
    objective_, gap_ : float
        The objective, and a proven bound on its excess over the optimum, relative to it.
    representation_ : array
        D.
    directions_, direction_shares_, column_shares_
        What the tasks share: the leading directions, and the part that each direction and each
        column has. ``column_shares_`` is ``None`` on a basis that mixes columns.
    n_iter_ : int
        The paths solved on all rows.
    """

    def __init__(
        self,
        *,
        task: Any = None,
        quantile: float = 0.5,
        quantile_range: tuple[float, float] = (0, 1),
        location: Any = "least_squares",
        noncrossing: bool = True,
        log_target: bool = False,
        alpha: Any = "auto",
        share: str | None = "subspace",
        basis: Any = "auto",
        tol: float = 1e-3,
        solver: str = "auto",
        categorical: Any = None,
        standardize: bool = True,
        cv: Any = 5,
        max_iter: int = 500,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.task = task
        self.quantile = quantile
        self.quantile_range = quantile_range
        self.location = location
        self.noncrossing = noncrossing
        self.log_target = log_target
        self.alpha = alpha
        self.share = share
        self.basis = basis
        self.tol = tol
        self.solver = solver
        self.categorical = categorical
        self.standardize = standardize
        self.cv = cv
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every level. A row of weight k counts as k copies of that row."""
        self._check_options()
        self._span = read_range("quantile_range", self.quantile_range, (0, 1))
        read_levels("quantile", self.quantile, (0, 1), "quantile_range")
        given = read_training(self, X, y, sample_weight)
        self._logged = bool(self.log_target)
        if self._logged:
            if bad := int(np.sum(given.y <= 0)):
                raise ValueError(
                    f"The target is zero or negative in {count(bad, 'row')}, so it has no "
                    "logarithm. Drop those rows, or fit the target as it is."
                )
            given = given._replace(y=np.log(given.y))
        task = getattr(self.location, "task", None) if self.task is None else self.task
        task = None if task is None else find_column(given.frame, task, "task")
        columns = find_columns(given.frame, "all", "X", exclude=[task])
        target, common = self._fit_location(given, task, columns)

        with using_threads(self.n_jobs):
            rows = merge_rows(given.frame[columns], target, given.weights)
            encoding, x = self._encode(given.frame, rows, columns)
            start = self._choose(
                self._bases(encoding, x, rows.weights),
                x,
                lambda: self._splits(given, rows.place, np.zeros(len(target), dtype=int)),
                lambda features, x, split: self._trial(features, x, rows.y, split),
            )
            design = self._features.expand(x)
            self._offset, residuals = self._centre(self._features, design, rows.y, rows.weights)
            self._mean_effects = self._offset
            if common is not None:
                merged = np.bincount(rows.place, common * given.weights) / rows.weights
                self._mean_effects = least_squares(self._features, design, merged, rows.weights)[0]
            self._keep_sample(x, residuals, rows.weights)
            self._finish(path_tasks(self._pose(design, residuals, rows.weights)), start)
        return self

    def predict(self, X: Any, quantiles: Any = None) -> np.ndarray:
        """Predict one level, by default ``quantile``, or a list of k levels as shape (n, k)."""
        frame = self._read(X)
        levels = self._levels(self.quantile if quantiles is None else quantiles)
        if self.noncrossing:
            grid = self._grid()
            right = np.clip(np.searchsorted(grid, levels.ravel(), "right"), 1, len(grid) - 1)
            part = (levels.ravel() - grid[right - 1]) / (grid[right] - grid[right - 1])

            def read(table: np.ndarray, rows: slice) -> np.ndarray:
                low, high = table[:, right - 1], table[:, right]
                return np.minimum(low + part * (high - low), high)

            values = self._by_sorted_chunks(frame, read)
        else:
            coefficients = self.path_(levels.ravel()) + self._offset
            values = self._by_chunks(frame, lambda design, _: evaluate(design, coefficients))
        if self._location is not None:
            mean, spread = self._locate(frame)
            values = mean[:, None] + spread[:, None] * values
        return (np.exp(values) if self._logged else values).reshape(len(frame), *levels.shape)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return shape (n, 2): the central interval that holds ``coverage`` of new observations."""
        check_fraction("coverage", coverage)
        return self.predict(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def cdf(self, X: Any, y: Any) -> np.ndarray:
        """Return the probability of at most ``y``, one value or one a row, within the range."""
        frame = self._read(X)
        values = read_target(np.full(len(frame), y) if np.isscalar(y) else y, len(frame))
        if self._logged:
            values = np.log(np.maximum(values, np.finfo(float).tiny))
        if self._location is not None:
            mean, spread = self._locate(frame)
            values = (values - mean) / np.maximum(spread, 1e-100)
        grid = self._grid()
        # Enough to count a whole atom of a discrete target, which the jitter has spread out.
        values = values + 1e-8 * np.abs(self._sample.target - np.median(self._sample.target)).mean()

        def invert(table: np.ndarray, rows: slice) -> np.ndarray:
            passed = np.sum(table <= values[rows, None], axis=1)
            left, right = np.maximum(passed - 1, 0), np.minimum(passed, len(grid) - 1)
            low, high = (table[np.arange(len(table)), side] for side in (left, right))
            part = (values[rows] - low) / np.where(left < right, high - low, np.inf)
            return grid[left] + part * (grid[right] - grid[left])

        return self._by_sorted_chunks(frame, invert)

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's effect on the quantiles ``at``, the location's part included.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``. On a curved basis an effect is the average marginal one.
        """
        check_is_fitted(self, "path_")
        levels = self._levels(at).ravel()
        least = None
        if isinstance(self.location_, AdditiveRegressor):  # it knows that rows come in tasks
            least = self.location_.summary().coefficients["se"]
        # The location is barely penalised, so the replicates must not be held back either.
        light = min(self.alpha_, 0.05 / center_and_spread(self._sample.target)[1])
        return self._effects(
            pd.Index(levels),
            levels,
            coverage,
            offset=self._mean_effects,
            bootstrap_alpha=self.alpha_ if self.location is None else light,
            least_errors=least,
        )

    def _fit_location(
        self, given: Training, task: Hashable | None, columns: list[Hashable]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Fit a location that is a regressor. Return what is left of y, and its shared part."""
        model, self._location, self.location_ = self.location, None, None
        if not hasattr(model, "fit"):
            check_choice("location, unless a regressor,", model, ["least_squares", None])
            if task is None:
                return given.y, None
            if model is None:
                raise ValueError(
                    f"task={task!r} acts through the location, so location=None would ignore it. "
                    "Leave out one of the two."
                )
            model = AdditiveRegressor(
                task,
                smooth=[] if self.basis == "linear" else "all",
                categorical=self.categorical,
                standardize=self.standardize,
            )
        strata = np.zeros(len(given.y), int) if task is None else pd.factorize(given.frame[task])[0]
        folds = split_rows(self.cv, self.random_state, strata, given)
        self._location, residuals, common = Location.learn(
            model, given, task, self.categorical, folds
        )
        self.location_ = self._location.model
        return residuals, common

    def _centre(
        self, features: Features, design: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the least-squares location, or zeros if there is another, and the residuals."""
        if self.location is None or self._location is not None:
            return np.zeros(design.shape[1] + 1), y
        return least_squares(features, design, y, weights)

    def _pose(
        self, design: np.ndarray, target: np.ndarray, weights: np.ndarray, *extra: np.ndarray
    ) -> Problem:
        ends = np.array(self._span)[:, None]
        bounds = Bounds.linear(self._span, (ends - 1) * weights, ends * weights)
        return Problem(design, target, bounds, self._span, *center_and_spread(target))

    def _trial(self, features: Features, x: np.ndarray, y: np.ndarray, split: Split) -> Trial:
        # The location is cheap, and gains from rows, so only the path is tuned on a subsample.
        train = thin(len(split.train), 50_000)
        design, weights = features.expand(x[split.train[train]]), split.train_weights[train]
        offset, residuals = self._centre(features, design, y[split.train[train]], weights)
        few = np.argsort(residuals)[thin(len(residuals))]
        tasks = path_tasks(self._pose(design[few], residuals[few], weights[few]))
        held_out = features.expand(x[split.test])
        levels = self._span[0] + np.ptp(self._span) * np.arange(1, 20) / 20

        def losses(fit: Any) -> np.ndarray:
            quantiles = np.sort(evaluate(held_out, fit.path(levels) + offset), axis=1)
            errors = y[split.test, None] - quantiles
            return np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1)

        return Trial(tasks, losses)

    def _levels(self, levels: Any) -> np.ndarray:
        return read_levels("quantile", levels, self._span, "quantile_range")

    def _grid(self) -> np.ndarray:
        return np.interp(_LEVELS, (0, 1), self._span)

    def _by_sorted_chunks(
        self, frame: pd.DataFrame, work: Callable[[np.ndarray, slice], np.ndarray]
    ) -> np.ndarray:
        """Apply ``work`` to each row's quantiles on the grid, in order."""
        coefficients = self.path_(self._grid()) + self._offset

        def sort_and_work(design: np.ndarray, rows: slice) -> np.ndarray:
            table = evaluate(design, coefficients)
            table.sort(axis=1)
            return work(table, rows)

        return self._by_chunks(frame, sort_and_work)

    def _locate(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        assert self._location is not None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Categories not seen")  # the path has said so
            return self._location.predict(frame)
