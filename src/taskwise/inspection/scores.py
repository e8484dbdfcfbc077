"""The loss and the coverage by which a model is judged, in fit and on new rows alike."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import is_classifier

from ..metrics.scores import QUANTILES
from ..tables.clustering import standard_error
from ..tables.data import Data
from ..tables.profile import HeldOut
from ..warnings import BaselineWarning, warn
from ..wording import number, quote

COVERAGE = 0.9

_ABSOLUTE = "mean absolute error"


class Predictor(Protocol):
    def predict(self, X: Any) -> Any: ...


class RowScores(NamedTuple):
    """How a model did on each of some ``rows``, whose ``groups`` are the independent units."""

    rows: Data
    measure: str
    losses: np.ndarray
    constant: np.ndarray  # the losses of the best prediction that ignores the columns
    covered: np.ndarray | None = None  # by the 90% interval
    uncovered_gaps: tuple[Hashable, ...] = ()  # columns whose rows with a gap it clearly misses

    def summary(self) -> HeldOut:
        rows, covered = self.rows, self.covered
        loss = HeldOut(self.measure, rows.mean(self.losses), standard_error(self.losses, rows))
        if covered is None:
            return loss
        return loss._replace(coverage=rows.mean(covered), coverage_se=standard_error(covered, rows))

    def defeat(self) -> str | None:
        """Say so if the model is clearly worse than ignoring the columns."""
        # A model of the mean has not lost unless it has by its own loss, the square, as well.
        powers = (1, 2) if self.measure == _ABSOLUTE else (1,)
        if not all(loses_clearly(self.losses**k, self.constant**k, self.rows) for k in powers):
            return None
        ours, theirs = (number(self.rows.mean(each)) for each in (self.losses, self.constant))
        return f"the model's {self.measure} is {ours}, and that of ignoring the columns {theirs}"


def loses_clearly(losses: np.ndarray, baseline: np.ndarray, rows: Data) -> bool:
    """Whether the ``losses`` exceed the baseline's by two standard errors, and by a margin.

    The margin is 1%, and what a few fitted numbers cost on rows that they have not seen.
    """
    excess, margin = losses - baseline, (0.01 + 4 / len(rows)) * rows.mean(baseline)
    return rows.mean(excess) > margin and rows.mean(excess) > 2 * standard_error(excess, rows)


def warn_if_lost(scores: RowScores) -> None:
    if defeat := scores.defeat():
        warn(f"Out of fold, {defeat}. Do not rely on its predictions.", BaselineWarning)


def score_points(
    rows: Data, predictions: np.ndarray, limits: np.ndarray | None = None
) -> RowScores:
    """Score by absolute error, whose mean a few hundred rows pin down even under heavy tails.

    The constant is the mean, since that is what the predictions aim at. ``limits`` is (n, 2).
    """
    covered = None if limits is None else _within(rows.y, limits)
    errors, spread = np.abs(rows.y - predictions), np.abs(rows.y - rows.mean(rows.y))
    return RowScores(rows, _ABSOLUTE, errors, spread, covered)


def scored_levels(span: tuple[float, float], usual: tuple[float, ...] = QUANTILES) -> np.ndarray:
    """Those of the usual levels that were fitted or, in a narrow range, as many across it."""
    inside = np.array([level for level in usual if span[0] <= level <= span[1]])
    return inside if len(inside) > 2 else np.linspace(*span, len(usual) + 2)[1:-1]


def score_quantiles(rows: Data, quantiles: np.ndarray, levels: np.ndarray) -> RowScores:
    def pinball(predicted: np.ndarray) -> np.ndarray:
        errors = rows.y[:, None] - predicted
        return np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1)

    flat = np.quantile(rows.y, levels, weights=rows.weights, method="inverted_cdf")
    has_interval = np.isclose(levels[-1] - levels[0], COVERAGE)
    covered = _within(rows.y, quantiles) if has_interval else None
    return RowScores(rows, "pinball loss", pinball(quantiles), pinball(flat), covered)


def score_probabilities(rows: Data, chances: np.ndarray) -> RowScores:
    """``chances`` has the probability that was given to each row's own class."""
    surprise, constant = (
        -np.log(np.maximum(each, 1e-15)) for each in (chances, _frequencies(rows))
    )
    return RowScores(rows, "log loss", surprise, constant)


def score_labels(rows: Data, labels: np.ndarray) -> RowScores:
    commonest = rows.y[_frequencies(rows).argmax()]
    return RowScores(rows, "error rate", 1.0 * (labels != rows.y), 1.0 * (rows.y != commonest))


def score_rows(model: Predictor, rows: Data, measure: str | None = None) -> RowScores:
    """Predict the ``rows``, and score them by the ``measure`` of the fit or the model's best."""
    frame = rows.frame
    if is_classifier(model):
        classes = model.classes_  # type: ignore[attr-defined]
        own = rows.y[:, None] == classes.astype(object)
        if not own.any(axis=1).all():
            raise ValueError(
                f"y holds {quote(dict.fromkeys(rows.y[~own.any(axis=1)]))}, and the model's "
                f"classes are {quote(classes)}. Use the labels that it was fitted on."
            )
        if hasattr(model, "predict_proba") and measure != "error rate":
            return score_probabilities(rows, model.predict_proba(frame)[own])
        return score_labels(rows, model.predict(frame))
    if hasattr(model, "quantile_range"):
        levels = scored_levels(model.quantile_range)
        return score_quantiles(rows, model.predict(frame, quantiles=levels), levels)  # type: ignore[call-arg]
    limits = model.predict_interval(frame, COVERAGE) if hasattr(model, "predict_interval") else None
    return score_points(rows, model.predict(frame), limits)


def _within(y: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return (limits[:, 0] <= y) & (y <= limits[:, -1])


def _frequencies(rows: Data) -> np.ndarray:
    """Return the share of each row's class."""
    codes = np.unique(rows.y, return_inverse=True)[1]
    return (np.bincount(codes, rows.weights) / rows.weights.sum())[codes]
