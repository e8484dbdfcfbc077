"""How much each task matters to a fitted model, and which tasks are unlike the rest."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from ..estimator import model_of, weight_kind_of
from ..grouped.model import GroupedModel, on_fitted_scale
from ..grouped.ranking import whole_if_possible
from ..grouped.regressor import AdditiveRegressor
from ..solvers.threads import using_threads
from ..tables.inputs import find_columns
from ..tables.options import check_choice, check_fraction
from ..warnings import DataWarning, WeightWarning, expecting
from ..wording import printable_table
from .cutoffs import kde_cutoff, t_cutoff
from .deletions import deletions_of
from .downdate import Downdate
from .given import Given, read_given
from .survey import Survey

METHODS = ("test", "harm", "t", "kde")
# Harm must significantly exceed this share of the unexplained variance. No model is exactly right,
# so with enough rows, every task that leans the wrong way does some measurable but trivial harm.
_SLIGHT_HARM = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class TaskInfluence:
    """The result of ``task_influence``. Explained variance (EV) is a fraction.

    For a family other than the Gaussian, EV stands for the share of deviance explained.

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
    measure : str
        What EV is: ``"explained variance"`` or ``"deviance explained"``.
    """

    ev: float
    table: pd.DataFrame
    measure: str = "explained variance"

    @property
    def is_complete(self) -> bool:
        """Whether every task was left out."""
        return not self.table["ev_drop"].isna().any()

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
        if method in ("t", "kde") and not self.is_complete:
            raise ValueError(f"method={method!r} needs every task. Leave out thorough=False.")
        if method == "t":
            flagged = drop < t_cutoff(drop, significance)
        elif method == "kde":
            flagged = drop < kde_cutoff(drop, significance, kernel)
        else:
            flagged = (
                false_discovery_control(np.nan_to_num(self._p_values(method), nan=1.0))
                <= significance
            )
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
        return f"{self.measure.capitalize()} with all tasks: {100 * self.ev:.2f}%\n{table!r}"


def task_influence(
    model: Any,
    X: Any,
    y: Any,
    *,
    task: Any = None,
    grouping: Any = None,
    tests: bool = True,
    thorough: bool = True,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> TaskInfluence:
    """Leave out each task in turn, with the model's tuning and encoding held fixed.

    This is Algorithm 3 of Miller and Zhang (2023). An additive model of any family is downdated
    at its fitted variances, a ``MultiTaskSVR`` is warm-started, and any other model is refitted
    once for each task. With ``log_target``, everything is on the scale of the logarithm.

    Parameters
    ----------
    model : fitted regressor or AdditiveClassifier
    X, y, sample_weight
        The rows that ``model`` was fitted on. For an additive model they may be a Dask
        frame and its series.
    task : str or int, optional
        The task column of ``X``; by default the model's own.
    grouping : str or tuple, optional
        For a model with several groupings, the one whose levels are the tasks; by default the
        first. A level leaves with all its rows, and so with any levels nested in it.
    tests : bool
        Whether to add harm and the p-values. For a model that is not additive, they
        come from an ``AdditiveRegressor`` on the same columns.
    thorough : bool
        With ``False``, large crossed groupings take about as long as their fit: only the levels
        with the most extreme effects are left out, harm is scored on one fold, and the other
        levels have NaN. The sizes decide, so small or nested groupings are covered in full.
    n_jobs : int, optional
        How many refits, or threads of a downdate, run at once.
    """
    given = read_given(model, X, y, sample_weight, task, grouping)
    return influence_of(given, tests, n_jobs, thorough=thorough)


def influence_of(
    given: Given, tests: bool, n_jobs: int | None, *, thorough: bool = True
) -> TaskInfluence:
    estimator, value, rows = given.estimator, model_of(given.estimator), given.rows
    if given.grouping is not None:
        value, rows = on_fitted_scale(value, rows)
    measure, deletions = measure_of(value), None
    with using_threads(getattr(estimator, "n_jobs", None) if n_jobs is None else n_jobs):
        if isinstance(value, GroupedModel) and given.grouping is not None:
            labels = value.schema.groupings[given.grouping].labels
            counts = value.level_counts[given.grouping]
            deletions = Downdate(value, rows, given.grouping, thorough=thorough)
            _require_something_to_compare(labels, deletions.is_constant)
        else:
            survey = Survey.take(rows, given.name)
            labels, counts = survey.tasks.labels, survey.counts
            _require_something_to_compare(labels, survey.target.sd == 0)
        chosen = deletions or deletions_of(value, estimator, rows, survey, n_jobs)
        ev, without = chosen.explained()
        table = {"n": whole_if_possible(counts), "ev_without": without, "ev_drop": ev - without}
        if tests and isinstance(chosen, Downdate):
            table |= chosen.tests(estimator.random_state)
        elif tests:
            with expecting(DataWarning, WeightWarning):
                twin = _gaussian_twin(estimator, rows.frame, given.name).fit(*rows.arguments)
            order = twin.tasks_.get_indexer(labels)
            tested = Downdate(model_of(twin), rows, 0).tests(twin.random_state)
            table |= {name: values[order] for name, values in tested.items()}
    return TaskInfluence(float(ev), pd.DataFrame(table, index=labels), measure)


def measure_of(model: Any) -> str:
    is_deviance = isinstance(model, GroupedModel) and not model.family.is_gaussian
    return "deviance explained" if is_deviance else "explained variance"


def _require_something_to_compare(labels: pd.Index, is_constant: bool) -> None:
    if len(labels) < 2:
        raise ValueError(
            f"Column {labels.name!r} holds a single task, so leaving it out would leave "
            "nothing to fit. Influence needs at least two tasks."
        )
    if is_constant:
        raise ValueError("The target is constant, so no task can explain any of its variance.")


def _gaussian_twin(model: Any, frame: pd.DataFrame, task: Any) -> AdditiveRegressor:
    """An additive model on the columns that ``model`` uses."""
    parts = [getattr(model, name, "all") for name in ("linear", "smooth")]
    parts = [part for part in parts if not (isinstance(part, str) and part == "task_means")]
    listed = {label for part in parts for label in find_columns(frame, part, "columns")} - {task}
    used = [label for label in frame.columns if label in listed]
    declared = find_columns(frame, getattr(model, "categorical", None), "categorical")
    kind = weight_kind_of(model)
    return AdditiveRegressor(
        task, linear=used, smooth=used, categorical=declared, weight_kind=kind, trees=False
    )
