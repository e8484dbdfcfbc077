"""The additive model for two classes."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit

from ..estimator import Fitted, TwoClassMixin, model_of
from ..tables.classes import find_classes, find_positive
from ..tables.data import Data
from ..tables.inputs import is_dask
from .estimator import GroupedEstimator, lazily
from .fit import fit_grouped
from .model import GroupedModel, as_successes
from .options import AdditiveOptions, GroupedOptions


@dataclass(eq=False, repr=False, kw_only=True)
class AdditiveClassifier(TwoClassMixin, GroupedOptions, GroupedEstimator):
    """The additive model for an outcome of two classes: a logistic mixed model that tunes itself.

    For a row x of task i, the log odds of the positive class are

        x·β + g(x) + u_i + x·b_i + h_i(x),

    with such effects for every further grouping. With ``smooth=[]`` and a list for ``varying``,
    the fit is glmmTMB's wherever Laplace's approximation is sound.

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

    Attributes
    ----------
    classes_ : array
        The two labels, sorted.
    pos_label_ : label
        The class whose odds are modelled.
    tasks_, trees_, log_evidence_, n_iter_
        As for ``AdditiveRegressor``.
    """

    pos_label: Any = None

    classes_ = Fitted(lambda model: find_classes(model.classes))
    pos_label_ = Fitted(lambda model: model.classes.tolist()[1])

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of that row."""
        options, spec, source = self._specified(X, y, sample_weight)
        classes = find_classes(np.concatenate(source.collect(_distinct_labels)))
        classes = classes if find_positive(classes, self.pos_label) else classes[::-1].copy()
        model = fit_grouped(options, spec, source.map(partial(as_successes, classes)))
        self.model_ = replace(model, classes=classes)
        return self

    def _options(self) -> AdditiveOptions:
        shared = {field.name: getattr(self, field.name) for field in fields(GroupedOptions)}
        return AdditiveOptions(**shared, family="binomial")

    def predict_proba(self, X: Any) -> Any:
        """Return shape (n, 2), in the order of ``classes_``.

        A probability is averaged over what is unknown about the effects, so a task not seen in
        fit gets that of the population of tasks.
        """
        model = model_of(self)
        if is_dask(X):
            return lazily(model.for_means(), _probabilities, X, *self.classes_.tolist())
        return _probabilities(model, self._frame(X))

    def decision_function(self, X: Any) -> Any:
        """Return the log odds of ``classes_[1]``, from ``predict_proba``."""
        model = model_of(self)
        if is_dask(X):
            return lazily(model.for_means(), _log_odds, X, "decision")["decision"]
        return _log_odds(model, self._frame(X))

    def predict(self, X: Any) -> Any:
        """Return the more probable class."""
        is_later, classes = self.decision_function(X) > 0, self.classes_
        if is_dask(X):
            labels = pd.Series(classes, [False, True], name="prediction")
            return is_later.map_partitions(_relabel, labels.to_dict(), meta=labels.iloc[:0])
        return classes[is_later.astype(int)]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Return shape (n, 2): limits for the probability of the positive class."""
        return self._interval(X, coverage, "mean")


def _distinct_labels(data: Data) -> np.ndarray:
    return data.y[~pd.Series(data.y).duplicated().to_numpy()]


def _probabilities(model: GroupedModel, frame: pd.DataFrame) -> np.ndarray:
    assert model.classes is not None
    positive = model.predict(frame)
    both = np.column_stack([1 - positive, positive])
    return both if find_classes(model.classes)[1] == model.classes[1] else both[:, ::-1]


def _log_odds(model: GroupedModel, frame: pd.DataFrame) -> np.ndarray:
    return logit(np.clip(_probabilities(model, frame)[:, 1], 1e-16, 1 - 1e-16))


def _relabel(is_later: pd.Series, labels: dict[bool, Any]) -> pd.Series:
    return is_later.map(labels).rename("prediction")
