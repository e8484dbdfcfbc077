"""Passing row weights to any scikit-learn regressor, however it is wrapped."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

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
def fit_weighted(model: Learner, X: Any, y: np.ndarray, weights: np.ndarray) -> Any:
    """Fit ``model``, passing the weights unless all are 1, whether or not routing is on."""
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
            if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
                part.set_fit_request(sample_weight=is_regressor(part))
            if hasattr(part, "set_score_request") and is_regressor(part):
                part.set_score_request(sample_weight=True)
        return model.fit(X, y, **{"sample_weight" if routed else keyword: weights})


def _members(model: Learner) -> list[Any]:
    """The models inside a ``VotingRegressor`` or a ``StackingRegressor``; else none."""
    if not hasattr(type(model), "named_estimators"):
        return []
    given = [
        *dict(model.get_params(deep=False)["estimators"]).values(),
        getattr(model, "final_estimator", None),
    ]
    return [member for member in given if hasattr(member, "fit")]
