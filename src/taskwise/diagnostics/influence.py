"""How much each task matters to a fitted model, and which tasks are unlike the rest."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import false_discovery_control
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..additive.league import whole_if_possible
from ..additive.observations import Survey
from ..additive.regressor import AdditiveRegressor
from ..estimator import Estimator, model_of, weight_kind_of
from ..solvers.threads import using_threads
from ..tables.data import RowSource
from ..tables.inputs import find_column, find_columns
from ..tables.options import check_choice, check_fraction
from ..tables.partitions import read_rows
from ..wording import printable_table
from .cutoffs import kde_cutoff, t_cutoff
from .deletions import deletions_of
from .downdating import Downdate

METHODS = ("test", "harm", "t", "kde")
# Harm must significantly exceed this share of the unexplained variance. No model is exactly right,
# so with enough rows, every task that leans the wrong way does some measurable but trivial harm.
_SLIGHT_HARM = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class TaskInfluence:
    """The result of ``task_influence``. Explained variance (EV) is a fraction.

    Attributes
    ----------
    ev : float
        The model's EV on its training rows.
    table : DataFrame
        One row a task:

        - ``n``: its number of rows.
        - ``ev_without``: the EV on all training rows of the model fitted without it.
        - ``ev_drop``: ``ev - ev_without``. This is mostly the task's loss of its own fit.
        - ``harm``, ``harm_se``: the EV that the other tasks' held-out rows gain without it.
        - ``p_effects``, ``p_noise``: tests that its level and slopes, and its noise, are like
          the other tasks'. ``p_value`` combines the two.
    """

    ev: float
    table: pd.DataFrame

    def outliers(
        self,
        method: Literal["test", "harm", "t", "kde"] = "test",
        significance: float = 0.05,
        *,
        kernel: str = "gaussian",
    ) -> list[Any]:
        """Return the labels of the flagged tasks.

        ``"test"`` flags tasks unlike the others and ``"harm"`` those that make the others'
        predictions worse, each at a false discovery rate of ``significance``. ``"t"`` and
        ``"kde"`` are Miller and Zhang's cutoffs: they flag an ``ev_drop`` in the lower tail of a
        t distribution, or of a density estimated with ``kernel``.
        """
        check_choice("method", method, METHODS)
        check_fraction("significance", significance)
        drop = self.table["ev_drop"].to_numpy()
        if method == "t":
            flagged = drop < t_cutoff(drop, significance)
        elif method == "kde":
            flagged = drop < kde_cutoff(drop, significance, kernel)
        else:
            flagged = false_discovery_control(self._p_values(method)) <= significance
        return self.table.index[flagged].tolist()

    def _p_values(self, method: str) -> np.ndarray:
        if "p_value" not in self.table:
            raise ValueError(
                f"method={method!r} needs the tests. Call task_influence with tests=True, "
                "or use method='t' or 'kde'."
            )
        if method == "test":
            return self.table["p_value"].to_numpy()
        gain, se = self.table["harm"].to_numpy(), self.table["harm_se"].to_numpy()
        return ndtr((_SLIGHT_HARM * (1 - self.ev) - gain) / np.where(se > 0, se, np.inf))

    def __repr__(self) -> str:
        table = printable_table(self.table)
        return f"Explained variance with all tasks: {100 * self.ev:.2f}%\n{table!r}"


def task_influence(
    model: Any,
    X: Any,
    y: Any,
    *,
    task: Any = None,
    tests: bool = True,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> TaskInfluence:
    """Leave out each task in turn, with the model's tuning and encoding held fixed.

    This is Algorithm 3 of Miller and Zhang (2023). An ``AdditiveRegressor`` is downdated, a
    ``MultiTaskSVR`` is warm-started, and any other model is refitted once for each task.

    Parameters
    ----------
    model : fitted regressor
    X, y, sample_weight
        The rows that ``model`` was fitted on. For an ``AdditiveRegressor`` they may be a Dask
        frame and its series.
    task : str or int, optional
        The task column of ``X``; by default the model's own.
    tests : bool
        Whether to add harm and the p-values. For other models than ``AdditiveRegressor``, they
        come from an ``AdditiveRegressor`` on the same columns.
    n_jobs : int, optional
        How many refits, or threads of a downdate, run at once.
    """
    check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)  # a search is tuning, so it is not repeated
    given, column = read_given(model, X, y, sample_weight, task)
    survey = Survey.take(given, column)
    _require_something_to_compare(survey)

    with using_threads(getattr(model, "n_jobs", None) if n_jobs is None else n_jobs):
        deletions = deletions_of(model_of(model), model, given, survey, n_jobs)
        ev, without = deletions.explained()
        table = {"n": whole_if_possible(survey.counts), "ev_without": without}
        table["ev_drop"] = ev - without
        if tests:
            if not isinstance(deletions, Downdate):
                model = _gaussian_twin(model, given.frame, column).fit(*given.arguments)
                deletions = Downdate(model_of(model), given, survey)
            table |= deletions.tests(model.random_state)
    return TaskInfluence(float(ev), pd.DataFrame(table, index=survey.tasks.labels))


def read_given(
    model: Any, X: Any, y: Any, sample_weight: Any, task: Any
) -> tuple[RowSource, Hashable]:
    """Check the rows that ``model`` was fitted on, and find their task column."""
    if (task := _task_of(model) if task is None else task) is None:
        raise ValueError(f"{type(model).__name__} has no task column of its own. Pass task=.")
    schema = model_of(model).schema if isinstance(model, Estimator) else None
    given = read_rows(X, y, sample_weight, schema, weight_kind=weight_kind_of(model))
    return given, find_column(given.frame, task, "task")


def _task_of(model: Any) -> Any:
    """The task column of a model, or of the model at the end of a pipeline."""
    if isinstance(model, Pipeline):
        # A position would count the transformed columns, not those of X.
        task = _task_of(model[-1])
        return task if isinstance(task, str) else None
    return getattr(model, "task", None)


def _require_something_to_compare(survey: Survey) -> None:
    if len(tasks := survey.tasks) < 2:
        raise ValueError(
            f"Column {tasks.labels.name!r} holds a single task, so leaving it out would leave "
            "nothing to fit. Influence needs at least two tasks."
        )
    if survey.target.sd == 0:
        raise ValueError("The target is constant, so no task can explain any of its variance.")


def _gaussian_twin(model: Any, frame: pd.DataFrame, task: Any) -> AdditiveRegressor:
    """An additive model on the columns that ``model`` uses."""
    parts = [getattr(model, name, "all") for name in ("linear", "smooth")]
    parts = [part for part in parts if not (isinstance(part, str) and part == "task_means")]
    listed = {label for part in parts for label in find_columns(frame, part, "columns")} - {task}
    used = [label for label in frame.columns if label in listed]
    declared = find_columns(frame, getattr(model, "categorical", None), "categorical")
    return AdditiveRegressor(task, linear=used, smooth=used, categorical=declared)
