"""Scorers for scikit-learn's ``scoring=`` that judge a path model over its whole range."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from .alignment import warn_unless_aligned
from .scores import COSTS, QUANTILES, pinball_loss, total_cost


def pinball_scorer(
    estimator: Any, X: Any, y: ArrayLike, *, quantiles: ArrayLike = QUANTILES
) -> float:
    """Return minus the pinball loss of a quantile path over 0.05, 0.10, ..., 0.95.

    Use it as ``scoring=pinball_scorer``; ``functools.partial`` sets other ``quantiles``.
    """
    warn_unless_aligned(X, y=y)
    model, X = _last_step(estimator, X)
    return -pinball_loss(y, model.predict(X, quantiles=quantiles), quantiles)


def cost_scorer(estimator: Any, X: Any, y: ArrayLike, *, costs: ArrayLike = COSTS) -> float:
    """Return minus the total cost per row of a cost path over 0.1, 0.2, ..., 0.9.

    Use it as ``scoring=cost_scorer``; ``functools.partial`` sets other ``costs``.
    """
    warn_unless_aligned(X, y=y)
    model, X = _last_step(estimator, X)
    decisions = model.predict(X, cost=costs)
    return -total_cost(y, decisions, costs, pos_label=model.pos_label_) / len(decisions)


def _last_step(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Unwrap a pipeline, which would refuse the levels if metadata routing is on."""
    while isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            X = estimator[:-1].transform(X)
        estimator = estimator[-1]
    return estimator, X
