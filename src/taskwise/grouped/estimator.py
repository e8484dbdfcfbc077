"""What the additive regressor and classifier have in common."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from ..estimator import Estimator, Fitted, model_of, recorded
from ..inspection.explanations import explanation_frame
from ..inspection.scores import RowScores
from ..inspection.unfamiliar import widen_intervals
from ..solvers.families.links import Latent
from ..tables.data import Data, RowSource
from ..tables.formulas.terms import read_formula
from ..tables.inputs import as_frame, is_dask
from ..tables.options import check_fraction
from ..tables.partitions import Partitioned, map_rows, read_rows, stand_in
from ..tables.profile import Profile
from ..tables.response import Response
from ..tables.weights import warn_unless_counts
from .explanation import explain_grouped
from .held_out import score_left_out
from .means import marginal_contrasts, marginal_means
from .model import GroupedModel
from .options import AdditiveOptions
from .specification import Specification, specify
from .summary import Summary


def _widened(
    profile: Profile | None,
    coverage: float,
    kind: str,
    far: bool,
    model: GroupedModel,
    frame: pd.DataFrame,
) -> np.ndarray:
    predict = partial(model.predict_interval, coverage=coverage, kind=kind)
    return widen_intervals(profile, frame, coverage, predict, far=far)


class GroupedEstimator(Estimator):
    tasks_ = Fitted(
        lambda model: model.schema.tasks.labels if model.schema.task_groupings else pd.Index([])
    )
    trees_ = Fitted(lambda model: model.trees is not None)
    log_evidence_ = Fitted()
    n_iter_ = Fitted()

    def _options(self) -> AdditiveOptions:
        raise NotImplementedError

    def _specified(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[AdditiveOptions, Specification, RowSource]:
        """Check the arguments of ``fit``, and resolve the options against them."""
        options, has_y = self._options(), y is not None or isinstance(X, Partitioned)
        if options.formula is not None and not has_y:
            labels = as_frame(stand_in(X)).columns.tolist()
            if target := read_formula(options.formula, labels).response:
                y = Response(target.name, target.expression).given(X, None)
        rows = read_rows(X, y, sample_weight, weight_kind=options.weight_kind, as_given=True)
        if isinstance(rows, Data) and options.weight_kind == "frequency":
            warn_unless_counts(rows.weights)
        spec, rows = specify(options, rows, has_y=has_y, labels=is_classifier(self))
        return options, spec, recorded(rows)

    def decompose(self, X: Any) -> pd.DataFrame:
        """Split each prediction into ``linear``, ``shared``, ``task`` and ``trees``.

        The intercept is in ``linear``, and each grouping after the first has a further column.
        A formula, or a model with ``smooth=[]``, has no column for trees. A ``time`` adds ``ar1``.
        The parts are on the link's scale, without any exposure, and sum to the prediction only
        where that scale is the target's own.
        """
        model = model_of(self)
        if is_dask(X):
            return lazily(model.for_means(), type(model).decompose, X, *model.part_names)
        parts = model.decompose(self._frame(X))
        return parts.set_axis(X.index) if isinstance(X, pd.DataFrame) else parts

    def explain(self, X: Any) -> pd.DataFrame:
        """Split each prediction into ``(baseline)`` and one part for each column of ``X``.

        The parts are Shapley values on the link's scale. They sum to the prediction or, for counts,
        amounts and ``log_target``, to its logarithm; for a classifier or trials, to the log odds
        or other link; for ordered classes, to the latent score that gives their mean rank.
        A group's own slope is shared equally between the task and the column.
        """
        model, frame = model_of(self), self._frame(X)
        model.encode(frame)  # warns of new tasks and categories
        total = "the prediction"
        if model.order is not None:
            total = "the latent score"
        elif isinstance(link := model.family.link, Latent):
            total = "the log odds" if link.has_ratios else f"the {link.name}"
            total += "" if model.classes is None else f" of {model.classes[1]}"
        elif model.log_target or not model.family.is_location:
            total = "the log of the prediction"
        return explanation_frame(
            explain_grouped(model, frame, self.profile_), model.schema, X, total
        )

    def _held_out(self, rows: Data) -> RowScores:
        return score_left_out(model_of(self), rows)

    def _interval(self, X: Any, coverage: float, kind: str) -> Any:
        check_fraction("coverage", coverage)
        model = model_of(self)
        # A plain model's intervals far out of range are the classical ones, as are those of a mean.
        far = kind == "observation" and not model.is_flat
        method = partial(_widened, self.profile_, coverage, kind, far)
        if is_dask(X):
            return lazily(model, method, X, "lower", "upper")
        return method(model, self._frame(X))

    def summary(self, coverage: float = 0.95) -> Summary:
        """Return the unpenalised linear coefficients, their tests, and the variance components."""
        check_fraction("coverage", coverage)
        return model_of(self).summary(coverage)

    def means(
        self,
        columns: Any,
        *,
        by: Any = None,
        at: Mapping[Hashable, Any] | None = None,
        average: Literal["rows", "grid"] = "rows",
        coverage: float = 0.95,
    ) -> pd.DataFrame:
        """Return the mean prediction at each combination of some columns' values.

        Parameters
        ----------
        columns, by : column, or list of columns
            A category is taken at each of its levels. A number is taken at its values, if it has
            at most 12, and else at 50 points along its range, which gives its curve with a band.
        at : dict, optional
            Values for any columns, such as ``{"age": [30, 50]}``. A column that is in neither
            ``columns`` nor ``by`` is held at its value, or averaged evenly over its values.
        average : "rows" or "grid"
            ``"rows"`` averages predictions over the training rows and their groups, on the
            target's scale. ``"grid"`` is emmeans': on the link's scale, with equal weight on each
            level of the other categories, numbers at their means, and the groups' effects at zero.
            A number of two values counts as a category. Either way any exposure is included, so
            set it to 1 in ``at`` for a rate; for ``"rows"``, so are trials.
        coverage : float
            That of each interval.

        Returns
        -------
        DataFrame
            The ``columns`` and ``by``, then ``estimate``, ``se``, ``df``, ``lower`` and ``upper``.
            On the grid of a log or logit link, ``ratio`` is exp(estimate). What the design cannot
            estimate is NaN, with a warning that is kept in ``attrs["notes"]``.
        """
        return marginal_means(model_of(self), columns, by, at, average, coverage)

    def contrasts(
        self,
        column: Hashable,
        *,
        by: Any = None,
        at: Mapping[Hashable, Any] | None = None,
        against: Any = "pairs",
        adjust: Literal["auto", "tukey", "holm"] | None = "auto",
        average: Literal["rows", "grid"] = "rows",
        coverage: float = 0.95,
    ) -> pd.DataFrame:
        """Return the differences between a category's ``means``, or a number's average slope.

        Parameters
        ----------
        column : column
            For a number with values in ``at``, the result is its slope at each. With another
            ``against`` than ``"pairs"``, those values are compared like levels.
        by, at, average, coverage
            As for ``means``.
        against : "pairs", "previous", a level, or a dict
            What each level is compared with. A dict gives one contrast as weights by level, such
            as ``{"a": -1, "b": 0.5, "c": 0.5}``, or several by name, each such a dict or a list.
        adjust : "auto", "tukey", "holm" or None
            For the contrasts within each value of ``by``. ``"auto"`` is Tukey's for pairs, and else
            Holm's. The intervals then hold jointly too: Tukey's, or else Bonferroni's.

        Returns
        -------
        DataFrame
            The columns ``by``, then ``contrast``, such as ``"b - a"`` with the later level first,
            the columns of ``means``, and ``p_value``.
        """
        model = model_of(self)
        return marginal_contrasts(model, column, by, at, against, adjust, average, coverage)

    def task_effects(
        self, coverage: float = 0.9, *, grouping: Any = None, term: Any = None
    ) -> pd.DataFrame:
        """Return the league table: one row for each task, or each level of ``grouping``.

        Parameters
        ----------
        coverage : float
            That of the intervals, for effects and for ranks.
        grouping : optional
            One of the model's groupings or pooled features; by default the first.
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
