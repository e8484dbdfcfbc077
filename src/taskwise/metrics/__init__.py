"""Scores for a set of tasks, and for a whole range of quantiles or costs."""

from .influence import deleted_explained_variance, total_explained_variance
from .money import money_lost
from .scorers import cost_scorer, pinball_scorer
from .scores import explained_variance, pinball_loss, total_cost

__all__ = [
    "cost_scorer",
    "deleted_explained_variance",
    "explained_variance",
    "money_lost",
    "pinball_loss",
    "pinball_scorer",
    "total_cost",
    "total_explained_variance",
]
