"""What the additive regressor and classifier have in common."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import pandas as pd

from ..estimator import Estimator, Fitted, model_of
from ..tables.inputs import is_dask
from ..tables.options import check_fraction
from ..tables.partitions import map_rows
from .model import part_names
from .summary import Summary


class GroupedEstimator(Estimator):
    tasks_ = Fitted("schema.tasks.labels")
    log_evidence_ = Fitted()
    n_iter_ = Fitted()

    def decompose(self, X: Any) -> pd.DataFrame:
        """Split each prediction into ``linear`` (with the intercept), ``shared`` and ``task``.

        Each grouping after the first has a further column. The parts are on the link's scale,
        without any exposure, and sum to the prediction only where that scale is the target's own.
        """
        model = model_of(self)
        if is_dask(X):
            return lazily(model.for_means(), type(model).decompose, X, *part_names(model.schema))
        parts = model.decompose(self._frame(X))
        return parts.set_axis(X.index) if isinstance(X, pd.DataFrame) else parts

    def summary(self, coverage: float = 0.95) -> Summary:
        """Return the unpenalised linear coefficients, their tests, and the variance components."""
        check_fraction("coverage", coverage)
        return model_of(self).summary(coverage)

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


def lazily(model: Any, method: Callable[..., Any], X: Any, *names: Hashable) -> Any:
    """A lazy frame of ``method(model, rows)`` for each partition of a Dask frame."""
    return map_rows(model, partial(_on_partition, method), X, names, model.schema)


def _on_partition(method: Callable[..., Any], model: Any, rows: pd.DataFrame) -> Any:
    return method(model, model.schema.read(rows))
