"""What a first stage knows of its groupings: effects that are indexed by level and pooled.

A grouping is never expanded to indicators. An additive model gives the base score, on which the
ensembles may build, and each level's code is a category for the trees. A feature of many
categories takes the same route, as one that the base pools.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import log_expit, log_softmax
from scipy.stats import rankdata
from sklearn.base import clone

from ...grouped.classifier import AdditiveClassifier
from ...progress import track
from ...solvers.losses import Loss
from ...tables.bases import distinct_rows
from ...tables.data import Data
from ...warnings import OF_THE_ROWS, UNSEEN, DataWarning, UnseenCategoryWarning, expecting
from ...wrappers.refit import refit
from ..core.stage import HeldOutScores, StoredRows
from .ensemble import is_clear

Labelled = tuple[Data, np.ndarray]  # rows, and indicators of shape (n_scores, n_rows)

_PRIOR_ROWS = 2.0 ** np.arange(10)
_ALL = 1e12  # a prior that pools completely


@dataclass(frozen=True, eq=False)
class GroupedLogOdds:
    """Logistic mixed models: of the positive class, or of each of many against the rest."""

    models: tuple[AdditiveClassifier, ...]

    @classmethod
    def learn(
        cls, additive: AdditiveClassifier, whole: Labelled, parted: Labelled, folds: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Fit a clone to each row of the ``whole``'s indicators.

        ``parted`` has the same rows, as they are merged and divided among the ``folds``. Also
        return all its rows' scores without each fold, as (n_folds, n_scores, n_rows).
        """
        (given, labels), (data, target) = whole, parted
        # What they say of their coefficients, such as separation, is nothing that the user sees.
        with expecting(*OF_THE_ROWS, DataWarning):
            models = [clone(additive).fit(given.frame, each > 0, given.weights) for each in labels]

        @expecting(*UNSEEN)
        def without(fold: int) -> np.ndarray:
            frame, weights = data.frame[folds != fold], data.weights[folds != fold]
            pairs = zip(models, target[:, folds != fold] > 0, strict=True)
            refits = tuple(refit(model, frame, y, weights) for model, y in pairs)
            return cls(refits).scores(data.frame)

        held_out = track(range(folds.max() + 1), "Fitting the groups out of fold")
        return cls(tuple(models)), np.array([without(fold) for fold in held_out])

    @expecting(UnseenCategoryWarning)  # the caller warns of them
    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the scores, and below them each grouping's codes, with -1 for a new level."""
        schema = self.models[0].model_.schema
        return np.vstack([self.scores(frame), schema.levels(schema.read(frame), warn=False).T])

    def held_out(self, stored: StoredRows, frame: pd.DataFrame) -> HeldOutScores:
        def without_influence(altered: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
            scores = self.predict(altered)
            scores[: len(self.models)] -= stored.self_influence[:, rows]
            return scores

        return without_influence

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        log_odds = [self.models[0].decision_function(frame)]
        with expecting(*UNSEEN):  # the first has warned of them
            log_odds += [model.decision_function(frame) for model in self.models[1:]]
        return (
            np.array(log_odds) if len(log_odds) == 1 else log_softmax(log_expit(log_odds), axis=0)
        )


def level_features(codes: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean of each row's level without the row, and three curves of it."""
    centred = weights * (y - np.average(y, weights=weights))
    sums, mass = np.bincount(codes, centred)[codes], np.bincount(codes, weights)[codes]
    means = (sums - centred) / (mass - weights + 1)
    ranks = rankdata(means.round(9 - int(np.log10(np.abs(means).max() or 1.0)))) / len(means)
    curves = np.cos(np.pi * np.outer(ranks, [1, 2, 3]))
    return np.column_stack([means / (means.std() or 1.0), curves])


def pooled_scales(
    codes: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each level's scatter of ``errors`` over that of all levels, drawn towards 1.

    Also return each row's level's without the row and its copies. The strength of the pooling is
    the one under which those do best.

    Scatter is the mean distance between two errors. Their sizes would not do: each is from a
    level's mean that holds the other rows, so in a level of two, one gives the other away.
    """
    cap = np.quantile(np.abs(errors), 0.98, weights=weights, method="inverted_cdf")
    first, same = distinct_rows(errors[:, None], codes)
    order = np.lexsort((errors[first], codes[first]))
    codes, errors = codes[first[order]], errors[first[order]].clip(-cap, cap)
    weights = np.bincount(same, weights)[order] * len(first) / weights.sum()

    distances = errors * _below_less_above(codes, weights)
    distances -= _below_less_above(codes, weights * errors)
    own = np.array([weights * distances, weights, weights**2])
    sums = np.array([np.bincount(codes, each) for each in own])
    own[0] *= 2  # a row is at both ends of its pairs
    whole, others = _scatter(*sums), _scatter(*(sums[:, codes] - own))
    total, freedom = whole.sum(axis=1)
    if not (cap and total and freedom):
        return np.ones(sums.shape[1]), np.ones(len(same))
    sizes = np.abs(errors) / np.average(np.abs(errors), weights=weights) + 0.02
    sizes /= np.average(sizes, weights=weights)

    def factors(scatter: np.ndarray, prior: float) -> np.ndarray:
        return (scatter[0] * freedom / total + prior) / (scatter[1] + prior)

    def losses(prior: float) -> np.ndarray:
        return Loss("gamma").values(sizes, np.log(factors(others, prior)))

    prior = min(_PRIOR_ROWS, key=lambda prior: weights @ losses(prior))
    if not is_clear(losses(_ALL) - losses(prior), weights):
        prior = _ALL
    return factors(whole, prior), factors(others, prior)[np.argsort(order)[same]]


def _below_less_above(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For rows sorted by level: the sum over its earlier rows, less that over its later ones."""
    totals = np.bincount(codes, values)
    return 2 * (np.cumsum(values) - np.cumsum(totals)[codes]) + totals[codes] - values


def _scatter(distances: np.ndarray, mass: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The mean distance times its degrees of freedom, and those, which are the rows less one."""
    both = np.maximum([distances, mass**2 - squares], 0.0)
    return np.divide(both, mass, out=np.zeros_like(both), where=mass > 0)
