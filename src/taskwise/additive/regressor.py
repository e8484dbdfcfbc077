"""The default model for a set of tasks."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from ..estimator import Estimator, Fitted, model_of
from ..tables.inputs import is_dask
from ..tables.options import check_choice, check_fraction
from ..tables.partitions import map_rows
from .fitting import fit_additive
from .options import AdditiveOptions
from .summary import Summary


class AdditiveRegressor(RegressorMixin, AdditiveOptions, Estimator):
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

    tasks_ = Fitted("schema.tasks.labels")
    log_evidence_ = Fitted()
    n_iter_ = Fitted()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of that row."""
        self.model_ = fit_additive(self, self._rows(X, y, sample_weight))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the mean and, with ``return_std``, the standard deviation of a new observation.

        A task not seen in fit gets the shared prediction, with a larger standard deviation.
        """
        model = model_of(self)
        if not is_dask(X):
            return (model.predict_with_std if return_std else model.predict)(self._frame(X))
        if not return_std:
            return _lazily(model.for_means(), type(model).predict, X, "prediction")["prediction"]
        both = _lazily(model, _mean_and_std, X, "prediction", "std")
        return both["prediction"], both["std"]

    def predict_interval(
        self, X: Any, coverage: float = 0.9, kind: Literal["observation", "mean"] = "observation"
    ) -> Any:
        """Return shape (n, 2): limits for a new observation, or for its mean without the noise."""
        check_choice("kind", kind, ("observation", "mean"))
        check_fraction("coverage", coverage)
        model = model_of(self)
        method = partial(type(model).predict_interval, coverage=coverage, kind=kind)
        if is_dask(X):
            return _lazily(model, method, X, "lower", "upper")
        return method(model, self._frame(X))

    def decompose(self, X: Any) -> pd.DataFrame:
        """Split each prediction into ``linear`` (with the intercept), ``shared`` and ``task``."""
        model = model_of(self)
        if is_dask(X):
            return _lazily(model.for_means(), type(model).decompose, X, "linear", "shared", "task")
        parts = model.decompose(self._frame(X))
        return parts.set_axis(X.index) if isinstance(X, pd.DataFrame) else parts

    def summary(self) -> Summary:
        """Return the unpenalised linear ``coefficients`` and the fitted ``variances``."""
        return model_of(self).summary()

    def task_effects(
        self, coverage: float = 0.9, *, grouping: Any = None, term: Any = None
    ) -> pd.DataFrame:
        """Return the league table: one row for each task, or each level of ``grouping``.

        Parameters
        ----------
        coverage : float
            That of the intervals, for effects and for ranks.
        grouping : optional
            One of the model's groupings; by default the first.
        term : str, optional
            A column, or a term such as ``"region[west]"``. ``effect`` is then each task's
            departure from its shared slope, and the two means are left out. ``"intercept"`` gives
            the departure where numbers are 0 and categories at their reference, as ``ranef`` does.

        Returns
        -------
        DataFrame
            - ``n``: the task's observations.
            - ``effect``, ``se``, ``lower``, ``upper``: its own part of the linear predictor,
              averaged over all training rows, so that tasks are compared on one population.
            - ``raw_mean``: the mean of its own targets; per trial or unit of exposure, if any.
            - ``adjusted_mean``: the mean that all training rows would have with its effect.
            - ``rank``, ``rank_lower``, ``rank_upper``: 1 is the highest effect.
        """
        check_fraction("coverage", coverage)
        return model_of(self).task_effects(coverage, grouping, term)


def _lazily(model: Any, method: Callable[..., Any], X: Any, *names: str) -> Any:
    """A lazy frame of ``method(model, rows)`` for each partition of a Dask frame."""
    return map_rows(model, partial(_on_partition, method), X, names, model.schema)


def _on_partition(method: Callable[..., Any], model: Any, rows: pd.DataFrame) -> Any:
    return method(model, model.schema.read(rows))


def _mean_and_std(model: Any, frame: pd.DataFrame) -> np.ndarray:
    return np.column_stack(model.predict_with_std(frame))
