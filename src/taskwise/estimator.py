"""The scikit-learn face of a model: options go in, and one frozen value is held in ``model_``."""

from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from functools import wraps
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .inspection.scores import RowScores, warn_if_lost
from .inspection.unfamiliar import warn_of_unfamiliar
from .metrics.alignment import warn_unless_aligned
from .tables.data import Data, RowSource
from .tables.fitted_columns import column_readings, schema_with_tasks
from .tables.inputs import find_column, is_dask
from .tables.levels import factorizing_once
from .tables.options import is_auto
from .tables.partitions import read_rows
from .tables.profile import Profile, gather
from .tables.schema import Schema
from .tables.splits import warn_of_dates_as_labels
from .tables.weights import warn_unless_counts

Rows = TypeVar("Rows", bound=RowSource)

# The rows that the estimator being fitted has read, if one is being fitted.
_training: ContextVar[list[RowSource] | None] = ContextVar("training", default=None)


class Fitted:
    """A fitted attribute such as ``alpha_``, read from the model by a dotted path or a function.

    By default the path is the attribute's name without its underscore.
    """

    def __init__(self, source: str | Callable[[Any], Any] = "") -> None:
        self.source = source

    def __set_name__(self, owner: type, name: str) -> None:
        self.source = self.source or name.removesuffix("_")

    def __get__(self, estimator: "Estimator | None", owner: type) -> Any:
        if estimator is None:
            return self
        read = attrgetter(self.source) if isinstance(self.source, str) else self.source
        return read(model_of(estimator))  # NotFittedError is an AttributeError too


def _feature_names(model: Any) -> np.ndarray:
    if not model.schema.is_named:
        raise AttributeError("The model was fitted on columns without names.")
    return np.array(model.schema.columns, dtype=object)


def _profiling(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Have ``fit`` end with a profile of its rows, or with no model at all.

    After a fit that failed, an earlier model must not pass for its result, as in ``save``.
    """

    @wraps(fit)
    def profiled(self: Any, *arguments: Any, **options: Any) -> Any:
        is_outermost, read = _training.get() is None, list[RowSource]()
        token = _training.set(read)
        vars(self).pop("profile_", None)
        try:
            fit(self, *arguments, **options)
            if is_outermost and read:
                self.profile_ = self._profile(gather(read[0]))
        except BaseException:
            vars(self).pop("model_", None)
            raise
        finally:
            _training.reset(token)
        return self

    return profiled


def recorded(rows: Rows) -> Rows:
    """Mark these as the training rows of the estimator that is being fitted, for its profile."""
    if (read := _training.get()) is not None:
        read.append(rows)
    return rows


def _pairing_rows(score: Callable[..., float]) -> Callable[..., float]:
    """scikit-learn's ``score`` pairs predictions with targets by position alone.

    It knows nothing of Dask either, or of a formula's left side.
    """

    @wraps(score)
    def paired(self: "Estimator", X: Any, y: Any = None, sample_weight: Any = None) -> float:
        if model_of(self).schema.response is None and not (is_dask(X) and is_dask(y)):
            warn_unless_aligned(X, y=y, sample_weight=sample_weight)
            return score(self, X, y, sample_weight)
        labels = is_classifier(self)
        rows = read_rows(X, y, sample_weight, model_of(self).schema, labels=labels)
        parts = rows.collect(lambda data: (data.y, self.predict(data.frame), data.weights))
        truth, predicted, weights = map(np.concatenate, zip(*parts, strict=True))
        return (accuracy_score if labels else r2_score)(truth, predicted, sample_weight=weights)

    return paired


class Estimator(BaseEstimator):
    """The base of taskwise's estimators, each a dataclass of its options."""

    profile_: Profile | None = None  # of the training rows; a model inside another has none
    n_features_in_ = Fitted(lambda model: len(model.schema.columns))
    feature_names_in_ = Fitted(_feature_names)

    def __init_subclass__(cls, **options: Any) -> None:
        if "fit" in vars(cls):
            cls.fit = _profiling(cls.fit)
        if getattr(cls, "score", None) in (RegressorMixin.score, ClassifierMixin.score):
            cls.score = _pairing_rows(cls.score)
        super().__init_subclass__(**options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _data(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None, *, labels: bool = False
    ) -> Data:
        """Check the arguments of ``fit``."""
        kind = weight_kind_of(self)
        data = Data.read(X, y, sample_weight, labels=labels, weight_kind=kind, groups=groups)
        if kind == "frequency":
            warn_unless_counts(data.weights)
        task = getattr(self, "task", None)
        while isinstance(task, list | tuple) and task:  # the first grouping's first column
            task = task[0]
        if task is not None:
            data = replace(data, task=find_column(data.frame, task, "task"))
        return recorded(data)

    def _frame(self, X: Any) -> pd.DataFrame:
        """``X`` as a frame with the columns seen in fit."""
        schema: Schema = model_of(self).schema
        frame = schema.read(X, type(self).__name__)
        if self.profile_ is not None:
            warn_of_unfamiliar(self.profile_, frame)
        return frame

    @factorizing_once()
    def _profile(self, rows: Data) -> Profile:
        model = model_of(self)
        profile = Profile.learn(rows, schema_with_tasks(model), column_readings(model).values())
        if is_auto(getattr(self, "cv", None)) and getattr(self, "categorical", None) is None:
            for each in profile.columns:
                if each.levels is not None:
                    warn_of_dates_as_labels(each.column, each.levels)
        if (scores := self._held_out(rows)) is None:
            return profile
        warn_if_lost(scores)
        profile = profile.trusting_gaps(dict.fromkeys(scores.uncovered_gaps, False))
        return replace(profile, held_out=scores.summary())

    def _held_out(self, rows: Data) -> RowScores | None:
        """Score some of the training ``rows`` out of fold, if that takes no further fit."""
        return None


class TwoClassMixin(ClassifierMixin):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def model_of(estimator: Any) -> Any:
    """The value that a fitted taskwise estimator holds. Another library's stands for itself."""
    if not isinstance(estimator, Estimator):
        return estimator
    if "model_" not in vars(estimator):
        check_is_fitted(estimator, "model_")
    return vars(estimator)["model_"]


def weight_kind_of(estimator: Any) -> str:
    return getattr(estimator, "weight_kind", "frequency")


def unfitted(estimator: Any) -> Any:
    """A copy to fit to checked rows. Those have lost an order that was in the target's type."""
    order = getattr(estimator, "order_", None)
    return clone(estimator).set_params(**{} if order is None else {"order": order.tolist()})


def holding(estimator: Any, model: Any) -> Any:
    """A copy of ``estimator`` that is fitted, with ``model`` as its value."""
    fitted = copy(estimator)
    fitted.model_ = model
    return fitted
