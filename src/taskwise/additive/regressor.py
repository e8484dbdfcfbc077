"""The default model for a set of tasks."""

import copy
import warnings
from collections.abc import Hashable
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from ..progress import stage
from ..solvers.gaussian.posterior import Moments, Posterior, moments, posterior_of, random_part
from ..solvers.gaussian.rows import Rows, ShardedRows
from ..solvers.gaussian.system import Variances
from ..solvers.gaussian.table import Table
from ..solvers.threads import using_threads
from ..tables.encoding import Encoding
from ..tables.inputs import find_column, find_columns, is_dask, read_features
from ..tables.options import check_choice, check_count, check_fraction
from ..tables.partitions import map_rows, read_rows
from ..tables.schema import Schema
from ..tables.tasks import TaskIndex
from .design import Design, Roles, plan_design
from .observations import Survey, observe
from .summary import LinearPart, Summary, TargetScale, linear_part, variance_table
from .training import train


class AdditiveRegressor(RegressorMixin, BaseEstimator):
    """A shared linear and smooth model, with a level, slopes and curves for each task.

    For a row x of task i,

        y = x·β + g(x) + u_i + x·b_i + h_i(x) + ε,    Var ε = σ_i².

    Every term has a Gaussian prior whose variance maximises the marginal likelihood, so nothing
    needs tuning, and a term that the data do not support shrinks to zero. The cost is linear in
    rows and in tasks.

    ``X`` may be a Dask frame, with ``y`` and ``sample_weight`` as series from the same frame. The
    fit then runs on Dask's workers, and predictions are lazy Dask series or frames.

    Parameters
    ----------
    task : str or int
        The column of ``X`` that holds each row's task, by name or position.
    linear : "all" or list of columns
        The columns of x·β.
    smooth : "all" or list of columns
        The columns of g: a curve for each numeric one, and a Gaussian kernel on them all.
    varying : "all" or list of columns
        The columns whose effect may differ by task: as a slope and, if the column is also in
        ``smooth``, as a curve. ``"all"`` means those in ``linear`` or ``smooth``.
        ``smooth=[], varying=[]`` is the random-intercept model, with one noise variance.
    categorical : list of columns, optional
        Columns of numbers that are codes for categories.
    standardize : bool
        With ``False``, the kernels measure distance in the columns' own units.
    max_iter : int
        The most steps that one search for the variances may take.
    n_jobs : int, optional
        Threads; by default as many as numpy may use. The result does not depend on it.
    random_state : int
        Draws the folds of ``task_influence``. The fit itself draws nothing.

    Attributes
    ----------
    tasks_ : Index
        The labels of the tasks seen in fit.
    log_evidence_ : float
        The log marginal likelihood of the training targets.
    n_iter_ : int
        The steps that the last search for the variances took.
    """

    tasks_: pd.Index
    _task_column: Hashable
    _tasks: TaskIndex
    _encoding: Encoding
    _target: TargetScale
    _design: Design
    _variances: Variances
    _posterior: Posterior
    _counts: np.ndarray
    _noise: np.ndarray
    _population: np.ndarray
    _linear: LinearPart
    _components: pd.DataFrame

    def __init__(
        self,
        task: Any,
        *,
        linear: Any = "all",
        smooth: Any = "all",
        varying: Any = "all",
        categorical: Any = None,
        standardize: bool = True,
        max_iter: int = 50,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.task = task
        self.linear = linear
        self.smooth = smooth
        self.varying = varying
        self.categorical = categorical
        self.standardize = standardize
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of that row."""
        check_count("max_iter", self.max_iter)
        given = read_rows(X, y, sample_weight)
        read_features(self, given.frame, reset=True)
        self._task_column = find_column(given.frame, self.task, "task")
        roles = self._roles(given.frame)
        used = [label for label in given.frame.columns if any(label in role for role in roles)]
        survey = Survey.take(given, self._task_column, used, self.categorical)
        self._tasks, self._encoding = survey.tasks, Encoding.from_tallies(survey.columns)
        self._target = TargetScale(survey.target.mean, survey.target.sd or 1.0)

        with using_threads(self.n_jobs), stage("Fitting the additive model") as advance:
            rows = ShardedRows.merged(observe(given, survey, self._encoding, self._target))
            plan = plan_design(rows, self._encoding.terms, roles, standardize=self.standardize)
            design, fit, self.n_iter_, converged = train(rows, plan, self.max_iter, advance)
            self._posterior = posterior_of(fit)
            population = rows.shards.sum(partial(_sum_task_features, design))
        if not converged:
            warnings.warn(
                f"The variances were still changing after max_iter={self.max_iter} steps. "
                "Raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )

        self._design, self._counts = design, fit.problem.counts
        # With the noise at 1, the ratios of a problem are the tasks' variances themselves.
        self._variances = fit.variances._replace(noise=1.0)
        # As in the posterior, the last entry is for a task not seen in fit.
        self._noise = np.r_[fit.task_noise, np.average(fit.task_noise, weights=self._counts)]
        self._population = population / survey.target.mass
        self._linear = linear_part(fit, design, self._encoding, roles.linear, self._target)
        self._components = variance_table(
            fit, self._posterior.random_dof, design, self._encoding, self._target
        )
        self.tasks_ = self._tasks.labels
        self.log_evidence_ = float(
            fit.shared.log_evidence - survey.target.mass * np.log(self._target.scale)
        )
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the mean and, with ``return_std``, the standard deviation of a new observation.

        A task not seen in fit gets the shared prediction, with a larger standard deviation.
        """
        check_is_fitted(self, "tasks_")
        if is_dask(X) and return_std:
            both = map_rows(
                self, _mean_and_std, X, ["prediction", "std"], Schema(tuple(self._columns))
            )
            return both["prediction"], both["std"]
        if is_dask(X):
            return map_rows(
                self._for_means(),
                type(self).predict,
                X,
                ["prediction"],
                Schema(tuple(self._columns)),
            )["prediction"]
        x, codes = self._encode(X)
        fitted = self._moments(x, codes, variance=return_std)
        mean = self._target.center + self._target.scale * fitted.mean
        if not return_std:
            return mean
        return mean, self._target.scale * np.sqrt(fitted.variance + self._noise[codes])

    def predict_interval(
        self, X: Any, coverage: float = 0.9, kind: Literal["observation", "mean"] = "observation"
    ) -> Any:
        """Return shape (n, 2): limits for a new observation, or for its mean without the noise."""
        check_choice("kind", kind, ("observation", "mean"))
        limits = _normal_limits(coverage)
        check_is_fitted(self, "tasks_")
        if is_dask(X):
            method = partial(type(self).predict_interval, coverage=coverage, kind=kind)
            return map_rows(self, method, X, ["lower", "upper"], Schema(tuple(self._columns)))
        x, codes = self._encode(X)
        fitted = self._moments(x, codes, variance=True)
        spread = np.sqrt(fitted.variance + (kind == "observation") * self._noise[codes])
        scaled = fitted.mean[:, None] + spread[:, None] * limits
        return self._target.center + self._target.scale * scaled

    def decompose(self, X: Any) -> pd.DataFrame:
        """Split each prediction into ``linear`` (with the intercept), ``shared`` and ``task``."""
        check_is_fitted(self, "tasks_")
        if is_dask(X):
            names = ["linear", "shared", "task"]
            return map_rows(
                self._for_means(), type(self).decompose, X, names, Schema(tuple(self._columns))
            )
        x, codes = self._encode(X)
        fitted = self._moments(x, codes, variance=False)
        direction, (center, scale) = self._linear.direction, self._target
        linear = direction[0] + self._design.linear.features(x) @ direction[1:]
        has_smooth = len(self._posterior.mean) > len(direction)
        parts = {
            "linear": center + scale * linear,
            "shared": scale * (fitted.shared - linear) if has_smooth else 0.0,
            "task": scale * fitted.random,
        }
        return pd.DataFrame(parts, index=X.index if isinstance(X, pd.DataFrame) else None)

    def summary(self) -> Summary:
        """Return the unpenalised linear ``coefficients`` and the fitted ``variances``."""
        check_is_fitted(self, "tasks_")
        return Summary(self._linear.coefficients.copy(), self._components.copy())

    def task_effects(self, coverage: float = 0.9) -> pd.DataFrame:
        """Return each task's ``n``, ``effect``, ``se``, ``lower`` and ``upper``.

        The effect is the task's own part averaged over all training rows, not just its own, so
        tasks are compared on the same population.
        """
        check_is_fitted(self, "tasks_")
        lower, upper = _normal_limits(coverage)
        mean, variance = random_part(self._posterior, self._population)
        effect, se = self._target.scale * mean, self._target.scale * np.sqrt(variance)
        columns = {"n": whole_if_possible(self._counts), "effect": effect, "se": se}
        limits = {"lower": effect + lower * se, "upper": effect + upper * se}
        return pd.DataFrame(columns | limits, index=self.tasks_)

    def _for_means(self) -> Self:
        """A copy without the tasks' covariances, which are most of what would go to workers."""
        light = copy.copy(self)
        light._posterior = self._posterior._replace(random_covariance=np.empty(0), coupling=None)
        return light

    def _leave_one_out(self, X: Any, y: Any, sample_weight: Any = None) -> np.ndarray:
        """The training rows' residuals, each with one copy of its row left out of the fit."""
        x, codes = self._encode(X)
        fitted = self._moments(x, codes, variance=True)
        copy = 1.0 if sample_weight is None else np.minimum(np.asarray(sample_weight), 1.0)
        leverage = np.where(codes >= 0, copy * fitted.variance / self._noise[codes], 0.0)
        residual = np.asarray(y) - self._target.center - self._target.scale * fitted.mean
        return residual / np.maximum(1 - leverage, 1e-6)

    def _noise_sd(self, X: Any) -> np.ndarray:
        """The standard deviation of the noise in each row's task."""
        column = read_features(self, X, reset=False)[self._task_column]
        return self._target.scale * np.sqrt(self._noise[self._tasks.codes(column, warn=False)])

    def _roles(self, frame: pd.DataFrame) -> Roles:
        linear, smooth, varying = (
            find_columns(frame, getattr(self, role), role, exclude=[self._task_column])
            for role in Roles._fields
        )
        if isinstance(self.varying, str) and self.varying == "all":
            varying = [label for label in varying if label in linear or label in smooth]
        return Roles(linear, smooth, varying)

    def _encode(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "tasks_")
        frame = read_features(self, X, reset=False)
        return self._encoding.transform(frame), self._tasks.codes(frame[self._task_column])

    def _moments(self, x: np.ndarray, codes: np.ndarray, *, variance: bool) -> Moments:
        table = Table(self._design, x, codes)
        return moments(table, self._posterior, variance=variance)


def whole_if_possible(counts: np.ndarray) -> np.ndarray:
    """Sums of weights, as integers if they all are."""
    return counts.astype(int) if np.all(counts == np.round(counts)) else counts


def _sum_task_features(design: Design, rows: Rows) -> np.ndarray:
    chunks = gen_batches(len(rows.x), 8192)
    return np.sum([rows.frequency[at] @ design.task_features(rows.x[at]) for at in chunks], axis=0)


def _mean_and_std(model: AdditiveRegressor, X: pd.DataFrame) -> np.ndarray:
    return np.column_stack(model.predict(X, return_std=True))


def _normal_limits(coverage: float) -> np.ndarray:
    check_fraction("coverage", coverage)
    return ndtri((1 + coverage) / 2) * np.array([-1.0, 1.0])
