"""Passing row weights and groups to any scikit-learn estimator, however it is wrapped."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ..tables.options import is_auto
from ..warnings import OF_THE_ROWS, expecting
from .protocols import Learner


def weight_argument(model: Learner) -> str | None:
    """The keyword by which ``model.fit`` takes row weights, if it does."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        inner = weight_argument(last)
        return inner and f"{name}__{inner}"
    if hasattr(model, "refit") and hasattr(model, "estimator"):  # a search hands them on
        return weight_argument(model.estimator)
    if isinstance(model, TransformedTargetRegressor):
        return "sample_weight" if model.regressor is None else weight_argument(model.regressor)
    if members := _members(model):
        return "sample_weight" if all(map(weight_argument, members)) else None
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


@expecting(*OF_THE_ROWS)
def fit_weighted(
    model: Learner, X: Any, y: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None
) -> Any:
    """Fit ``model``, passing the weights unless all are 1, whether or not routing is on.

    Any folds of its own keep the ``groups`` whole.
    """
    splitters = [] if groups is None else [(each, each.cv) for each in _with_folds(model)]
    try:
        # Not every ensemble can route groups to its splitter, but all take a list of splits.
        for part, cv in splitters:
            part.cv = _grouped_splits(cv, is_classifier(part), y, np.asarray(groups))
        return _fit(model, X, y, weights)
    finally:
        for part, cv in splitters:
            part.cv = cv


def _fit(model: Learner, X: Any, y: np.ndarray, weights: np.ndarray) -> Any:
    if np.all(weights == 1):
        return model.fit(X, y)
    if (keyword := weight_argument(model)) is None:
        raise ValueError(
            f"{type(model).__name__} takes no sample_weight, or holds a model that takes none. "
            "Repeat the rows instead, or use another model."
        )
    parts = [model, *model.get_params().values()] if hasattr(model, "get_params") else []
    # An ensemble gives all its members one keyword, so only routing can reach into a pipeline.
    routed = any(
        weight_argument(each) != "sample_weight" for part in parts for each in _members(part)
    )
    with config_context(enable_metadata_routing=routed):
        for part in parts if routed else ():
            predicts = hasattr(part, "fit") and (is_regressor(part) or is_classifier(part))
            if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
                part.set_fit_request(sample_weight=predicts)
            if hasattr(part, "set_score_request") and predicts:
                part.set_score_request(sample_weight=True)
        return model.fit(X, y, **{"sample_weight" if routed else keyword: weights})


def _members(model: Learner) -> list[Any]:
    """The models inside a voting, stacking or calibrated one; else none."""
    given = []
    if isinstance(model, CalibratedClassifierCV):
        given = [model.estimator]
    elif hasattr(type(model), "named_estimators"):
        options = model.get_params(deep=False)
        given = [*dict(options["estimators"]).values(), options.get("final_estimator")]
    return [member for member in given if hasattr(member, "fit")]


def _with_folds(model: Learner) -> list[Any]:
    """The parts of ``model`` that divide the very rows that it is given into folds."""
    if isinstance(model, Pipeline):
        return _with_folds(model.steps[-1][1])
    if isinstance(model, TransformedTargetRegressor):
        return [] if model.regressor is None else _with_folds(model.regressor)
    if hasattr(model, "cv"):
        return [model]
    return [part for member in _members(model) for part in _with_folds(member)]


def _grouped_splits(cv: Any, stratify: bool, y: np.ndarray, groups: np.ndarray) -> Any:
    """Return the splits of ``cv`` by ``groups``, unless it is a splitter that takes none."""
    n_groups = len(np.unique(groups))
    if n_groups > 1 and (cv is None or is_auto(cv) or isinstance(cv, Integral)):
        n_folds = min(int(cv) if isinstance(cv, Integral) else 5, n_groups)
        cv = (StratifiedGroupKFold if stratify else GroupKFold)(n_folds)
    is_splitter = hasattr(cv, "get_metadata_routing")
    if is_splitter and get_routing_for_object(cv).consumes("split", ["groups"]):
        return list(cv.split(y, y, groups))
    return cv
