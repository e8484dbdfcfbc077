"""Every conditional quantile from one fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from ..additive.regressor import AdditiveRegressor
from ..estimator import Fitted, model_of
from ..solvers.path import Bounds, Problem
from ..solvers.path.problem import center_and_spread
from ..solvers.sharing import path_tasks
from ..solvers.threads import using_threads
from ..tables.data import Data
from ..tables.inputs import find_column, read_target
from ..tables.options import check_fraction, read_levels, read_range
from ..wording import count
from .base import PathEstimator
from .effects import bootstrap_errors, effects_frame, find_contrasts
from .family import Sample, TaskFamily
from .features import Features, evaluate
from .fitting import encode_rows, fit_path
from .location import Location, least_squares, location_regressor
from .model import PathModel
from .options import Options
from .tuning import Split, Trial, thin

# The levels, as parts of the fitted range, on which each row's quantiles are put in order.
_TAIL = np.array([1, 2, 5, 10, 15, 20, 25, 30, 40, 75]) / 1e4
_LEVELS = np.sort(np.concatenate([np.arange(201) / 200, _TAIL, 1 - _TAIL]))


@dataclass(frozen=True)
class Quantiles(TaskFamily):
    """The pinball loss at level θ. A model's first stage is a `Location`, or None."""

    span: tuple[float, float]
    logged: bool  # the path is of log y
    least_squares: bool  # on the path's own basis, is the location
    resolution: float = 0.0  # of the path's target: the solver's jitter spreads ties less than this

    def pose(self, design: np.ndarray, rows: Sample) -> Problem:
        ends = np.array(self.span)[:, None]
        bounds = Bounds.linear(self.span, (ends - 1) * rows.weights, ends * rows.weights)
        return Problem(design, rows.target, bounds, self.span, *center_and_spread(rows.target))

    def center(
        self, features: Features, design: np.ndarray, rows: Sample
    ) -> tuple[np.ndarray, Sample]:
        if not self.least_squares:
            return super().center(features, design, rows)
        offset, residuals = least_squares(features, design, rows.target, rows.weights)
        return offset, rows._replace(target=residuals)

    def trial(self, features: Features, rows: Sample, split: Split) -> Trial:
        # The location is cheap, and gains from rows, so only the path is tuned on a subsample.
        many = thin(len(split.train), 50_000)
        train = rows.take(split.train[many], split.train_weights[many])
        design = features.expand(train.x)
        offset, train = self.center(features, design, train)
        few = np.argsort(train.target)[thin(len(design))]
        held_out = features.expand(rows.x[split.test])
        levels = self.span[0] + np.ptp(self.span) * np.arange(1, 20) / 20

        def losses(fit: Any) -> np.ndarray:
            quantiles = np.sort(evaluate(held_out, fit.path(levels) + offset), axis=1)
            errors = rows.target[split.test, None] - quantiles
            return np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1)

        return Trial(path_tasks(self.pose(design[few], train.take(few))), losses)

    @property
    def grid(self) -> np.ndarray:
        return np.interp(_LEVELS, (0, 1), self.span)


def fit_quantiles(
    data: Data, options: Options, span: tuple[float, float], task: Any, location: Any, logged: bool
) -> PathModel[Quantiles]:
    """Fit the location, then the path of what it leaves."""
    if logged:
        if bad := int(np.sum(data.y <= 0)):
            raise ValueError(
                f"The target is zero or negative in {count(bad, 'row')}, so it has no "
                "logarithm. Drop those rows, or fit the target as it is."
            )
        data = replace(data, y=np.log(data.y))
    task = getattr(location, "task", None) if task is None else task
    task = None if task is None else find_column(data.frame, task, "task")
    stage, regressor = None, location_regressor(location, task, options)
    if regressor is not None:
        stage, residuals, common = Location.learn(regressor, data, task, options)
        data = replace(data, y=residuals)

    encoded = encode_rows(data, options, exclude=[task])
    family = Quantiles(span, logged, least_squares=stage is None and location is not None)
    model, rows = fit_path(family, encoded, options), encoded.rows
    if stage is not None:
        merged = np.bincount(encoded.place, common * data.weights) / rows.weights
        design = model.features.expand(rows.x)
        slopes, _ = least_squares(model.features, design, merged, rows.weights)
        stage = replace(stage, projection=slopes)
    assert model.sample is not None
    family = replace(family, resolution=resolution_of(model.sample.target))
    return replace(model, first_stage=stage, family=family)


def resolution_of(target: np.ndarray) -> float:
    return 1e-8 * float(np.abs(target - np.median(target)).mean())


def predict_quantiles(
    model: PathModel[Quantiles], frame: pd.DataFrame, levels: np.ndarray, noncrossing: bool
) -> np.ndarray:
    """Return shape (n, k) for k levels."""
    grid = model.family.grid
    right = np.clip(np.searchsorted(grid, levels, "right"), 1, len(grid) - 1)
    part = (levels - grid[right - 1]) / (grid[right] - grid[right - 1])

    def read(table: np.ndarray, rows: slice) -> np.ndarray:
        low, high = table[:, right - 1], table[:, right]
        return np.minimum(low + part * (high - low), high)

    values = _map_sorted(model, frame, read) if noncrossing else model.predict(frame, levels)
    if model.first_stage is not None:
        mean, spread = model.first_stage.predict(frame)
        values = mean[:, None] + spread[:, None] * values
    return np.exp(values) if model.family.logged else values


def predict_cdf(model: PathModel[Quantiles], frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    if model.family.logged:
        y = np.log(np.maximum(y, np.finfo(float).tiny))
    if model.first_stage is not None:
        mean, spread = model.first_stage.predict(frame)
        y = (y - mean) / np.maximum(spread, 1e-100)
    y, grid = y + model.family.resolution, model.family.grid  # counts the whole of an atom

    def invert(table: np.ndarray, rows: slice) -> np.ndarray:
        passed = np.sum(table <= y[rows, None], axis=1)
        left, right = np.maximum(passed - 1, 0), np.minimum(passed, len(grid) - 1)
        low, high = (table[np.arange(len(table)), side] for side in (left, right))
        part = (y[rows] - low) / np.where(left < right, high - low, np.inf)
        return grid[left] + part * (grid[right] - grid[left])

    return _map_sorted(model, frame, invert)


def _map_sorted(
    model: PathModel[Quantiles], frame: pd.DataFrame, work: Callable[[np.ndarray, slice], Any]
) -> np.ndarray:
    """Apply ``work`` to each row's quantiles on the grid, in order."""
    on_grid = model.coefficients(model.family.grid)
    return model.map_rows(frame, lambda design, at: work(np.sort(evaluate(design, on_grid)), at))


def quantile_effects(
    model: PathModel[Quantiles], levels: np.ndarray, coverage: float | None, random_state: Any
) -> pd.DataFrame:
    """Tabulate the effects, the location's part included."""
    stage, errors = model.first_stage, None
    names, contrasts = find_contrasts(model.features, model.sample)
    if coverage is not None:
        if model.sample and (stage or model.family.least_squares):
            # The location is barely penalised, so the replicates must not be held back either.
            learned, light = model.representation, 0.05 / center_and_spread(model.sample.target)[1]
            model = replace(model, representation=replace(learned, alpha=min(learned.alpha, light)))
        errors = bootstrap_errors(model, contrasts, levels, random_state)
        if stage and isinstance(stage.model, AdditiveRegressor):  # it knows that rows come in tasks
            least = stage.model.summary().coefficients["se"]
            errors = np.fmax(errors, least.reindex(names).to_numpy())
    coefficients = model.coefficients(levels) + (stage.projection if stage else 0.0)
    return effects_frame(names, pd.Index(levels), coefficients @ contrasts.T, errors, coverage)


@dataclass(eq=False, repr=False, kw_only=True)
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
    weight_kind : "frequency" or "precision"
        Whether a weight counts copies of its row, or only how much it matters beside the others.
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

    task: Any = None
    quantile: float = 0.5
    quantile_range: tuple[float, float] = (0, 1)
    location: Any = "least_squares"
    noncrossing: bool = True
    log_target: bool = False
    cv: Any = 5

    location_ = Fitted(lambda model: model.first_stage and model.first_stage.model)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit every level. A row of weight k counts as k copies of that row."""
        options, span = Options.of(self), read_range("quantile_range", self.quantile_range, (0, 1))
        read_levels("quantile", self.quantile, (0, 1), "quantile_range")
        data, logged = self._data(X, y, sample_weight, groups), bool(self.log_target)
        with using_threads(self.n_jobs):
            self.model_ = fit_quantiles(data, options, span, self.task, self.location, logged)
        return self

    def predict(self, X: Any, quantiles: Any = None) -> np.ndarray:
        """Predict one level, by default ``quantile``, or a list of k levels as shape (n, k)."""
        with self._reading(X) as frame:
            levels = self._levels(self.quantile if quantiles is None else quantiles)
            values = predict_quantiles(self.model_, frame, levels.ravel(), self.noncrossing)
        return values.reshape(len(frame), *levels.shape)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return shape (n, 2): the central interval that holds ``coverage`` of new observations."""
        check_fraction("coverage", coverage)
        return self.predict(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def cdf(self, X: Any, y: Any) -> np.ndarray:
        """Return the probability of at most ``y``, one value or one a row, within the range."""
        with self._reading(X) as frame:
            values = read_target(np.full(len(frame), y) if np.isscalar(y) else y, len(frame))
            return predict_cdf(self.model_, frame, values)

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's effect on the quantiles ``at``, the location's part included.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``. On a curved basis an effect is the average marginal one.
        """
        levels = self._levels(at).ravel()
        with using_threads(self.n_jobs):
            return quantile_effects(self.model_, levels, coverage, self.random_state)

    def _levels(self, levels: Any) -> np.ndarray:
        return read_levels("quantile", levels, model_of(self).family.span, "quantile_range")
