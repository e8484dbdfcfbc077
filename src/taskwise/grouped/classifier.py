"""The additive model for two classes, or for ordered ones."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit

from ..estimator import Fitted, TwoClassMixin, model_of
from ..solvers.families.links import LINKS
from ..solvers.families.ordinal import Ordinal
from ..tables.classes import find_classes, find_positive
from ..tables.data import Data, RowSource
from ..tables.inputs import is_dask
from ..tables.levels import find_levels
from ..tables.options import check_fraction
from .estimator import GroupedEstimator, lazily
from .fit import fit_grouped
from .model import GroupedModel
from .options import AdditiveOptions, GroupedOptions
from .ordering import as_positions, count_classes, declared_order
from .specification import Specification

_ORDER_OR_MERGE = (
    "If they are ordered, list them from lowest to highest in `order`. Otherwise merge them into "
    "two, or use CostPathClassifier."
)


@dataclass(eq=False, repr=False, kw_only=True)
class AdditiveClassifier(TwoClassMixin, GroupedOptions, GroupedEstimator):
    """The additive model for two classes, or ordered ones: a mixed model that tunes itself.

    For a row x of task i, the log odds of the positive class are

        x·β + g(x) + u_i + x·b_i + h_i(x),

    with such effects for every further grouping. With ``smooth=[]`` and a list for ``varying``,
    the fit is glmmTMB's wherever Laplace's approximation is sound.

    For ordered classes that sum is η in the cumulative link model of ``ordinal::clmm``, with
    P(y > j) = F(η − τ_j). A positive coefficient then raises the class, the thresholds τ are
    coefficients such as ``low|mid``, and ``means`` and ``task_effects`` give mean ranks, from 1.

    ``X`` may be a Dask frame, unless groupings are crossed. Predictions are then lazy.

    Parameters
    ----------
    task, formula, linear, smooth, varying, interactions, time
        As for ``AdditiveRegressor``.
    integration, categorical, pooled, missing, reml, standardize, weight_kind
        Likewise.
    trees, max_iter, n_jobs, random_state
        Likewise.
    pos_label : label, optional
        The class whose odds are modelled; by default ``classes_[1]``. Coefficients, effects and
        intervals speak of it.
    order : list of labels, optional
        The classes from lowest to highest. An ordered pandas categorical needs none.
    link : "logit", "probit" or "cloglog", optional
        By default the logit.

    Attributes
    ----------
    classes_ : array
        The labels, sorted as scikit-learn expects, whatever their order.
    order_ : array or None
        Ordered classes, from lowest to highest.
    pos_label_ : label
        The class whose odds are modelled.
    tasks_, trees_, log_evidence_, n_iter_
        As for ``AdditiveRegressor``.
    """

    pos_label: Any = None
    order: Any = None

    classes_ = Fitted(lambda model: _sorted_labels(model))
    pos_label_ = Fitted(lambda model: _positive(model))
    order_ = Fitted()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of that row."""
        options, spec, source = self._specified(X, y, sample_weight)
        order = self.order
        if order is None and self.pos_label is None:
            order = declared_order(y if spec.response is None else spec.response.given(X, y))
        if order is not None:
            self.model_ = self._fit_ordered(options, spec, source, order)
            return self
        labels = np.concatenate(source.collect(_distinct_labels))
        classes = find_classes(labels, remedy=_ORDER_OR_MERGE)
        classes = classes if find_positive(classes, self.pos_label) else classes[::-1].copy()
        model = fit_grouped(options, spec, source.map(partial(as_positions, classes)))
        self.model_ = replace(model, classes=classes)
        return self

    def _fit_ordered(
        self, options: AdditiveOptions, spec: Specification, source: RowSource, order: Any
    ) -> GroupedModel:
        if self.pos_label is not None:
            raise ValueError("Ordered classes have no positive one. Leave out pos_label or order.")
        if spec.formula is not None and not spec.formula.fixed.has_intercept:
            raise ValueError(
                "The thresholds of ordered classes take the place of the intercept, so the formula "
                "cannot drop it. Leave out its 0 or -1."
            )
        found = count_classes(order, source)
        classes, counts = found.order[found.counts > 0], found.counts[found.counts > 0]
        spec = spec._replace(family=Ordinal.of_counts(counts, LINKS[self.link or "logit"]))
        model = fit_grouped(options, spec, source.map(partial(as_positions, classes)))
        inference = model.inference._replace(notes=(*found.notes, *model.inference.notes))
        return replace(model, classes=classes, order=found.order, inference=inference)

    def _options(self) -> AdditiveOptions:
        shared = {field.name: getattr(self, field.name) for field in fields(GroupedOptions)}
        return AdditiveOptions(**shared, family="binomial")

    def predict_proba(self, X: Any) -> Any:
        """Return one column for each class, in the order of ``classes_``.

        A probability is averaged over what is unknown about the effects, so a task not seen in
        fit gets that of the population of tasks.
        """
        model = model_of(self)
        if is_dask(X):
            return lazily(model.for_means(), _probabilities, X, *self.classes_.tolist())
        return _probabilities(model, self._frame(X))

    def decision_function(self, X: Any) -> Any:
        """Return the log odds of ``classes_[1]`` or, of more classes, the log probabilities."""
        model, classes = model_of(self), self.classes_.tolist()
        if not is_dask(X):
            return _decision(model, self._frame(X))
        if len(classes) > 2:
            return lazily(model.for_means(), _decision, X, *classes)
        return lazily(model.for_means(), _decision, X, "decision")["decision"]

    def predict(self, X: Any) -> Any:
        """Return the most probable class."""
        model = model_of(self)
        if is_dask(X):
            codes = lazily(model.for_means(), _most_probable, X, "prediction")
            return _labelled(codes, self.classes_)["prediction"]
        return self.classes_[_most_probable(model, self._frame(X))]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Return shape (n, 2): limits for the probability of the positive class.

        For ordered classes they are labels: a new row's class is below the first, or above the
        second, with a chance of at most (1 − coverage) / 2 each.
        """
        model = model_of(self)
        if model.order is None:
            return self._interval(X, coverage, "mean")
        check_fraction("coverage", coverage)
        limits = partial(_class_limits, coverage)
        if is_dask(X):
            return _labelled(lazily(model, limits, X, "lower", "upper"), model.classes)
        return model.classes[limits(model, self._frame(X))]


def _distinct_labels(data: Data) -> np.ndarray:
    return data.y[~pd.Series(data.y).duplicated().to_numpy()]


def _sorted_labels(model: Any) -> np.ndarray:
    labels = model.classes if model.order is None else model.order
    return find_levels(pd.Series(labels, name="y")).to_numpy(dtype=labels.dtype)


def _positive(model: Any) -> Any:
    if model.order is not None:
        raise AttributeError("Ordered classes have no positive one.")
    return model.classes.tolist()[1]


def _in_order(model: GroupedModel, frame: pd.DataFrame, *, shared_error: bool) -> np.ndarray:
    """The probabilities of the model's ``classes``."""
    if not isinstance(model.family, Ordinal):
        positive = model.predict(frame)
        return np.column_stack([1 - positive, positive])
    predictive = model.predictive(frame, shared_error=shared_error)
    return model.family.probabilities(predictive.eta, predictive.eta_variance)


def _probabilities(model: Any, frame: pd.DataFrame) -> np.ndarray:
    labels = _sorted_labels(model).tolist()
    result = np.zeros((len(frame), len(labels)))
    columns = list(map(labels.index, model.classes.tolist()))
    result[:, columns] = _in_order(model, frame, shared_error=False)
    return result


def _decision(model: GroupedModel, frame: pd.DataFrame) -> np.ndarray:
    chances = np.clip(_probabilities(model, frame), 1e-16, 1 - 1e-16)
    return logit(chances[:, 1]) if chances.shape[1] == 2 else np.log(chances)


def _most_probable(model: GroupedModel, frame: pd.DataFrame) -> np.ndarray:
    return _probabilities(model, frame).argmax(axis=1)


def _class_limits(coverage: float, model: GroupedModel, frame: pd.DataFrame) -> np.ndarray:
    below = _in_order(model, frame, shared_error=True).cumsum(axis=1)[:, :-1]
    return np.column_stack([(below < (1 + side * coverage) / 2).sum(axis=1) for side in (-1, 1)])


def _labelled(codes: Any, labels: np.ndarray) -> Any:
    """A lazy frame of positions, as the labels there."""
    meta = pd.DataFrame({name: pd.Series(labels).iloc[:0] for name in codes.columns})
    return codes.map_partitions(_relabel, labels.tolist(), meta=meta)


def _relabel(codes: pd.DataFrame, labels: list[Any]) -> pd.DataFrame:
    known = pd.Series(labels).array
    return codes.assign(**{name: known[each.to_numpy(int)] for name, each in codes.items()})
