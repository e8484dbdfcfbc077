"""The plain models that a user would otherwise reach for. Each is tuned on training rows alone."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss

from ..additive.observations import Observations, Survey, observe
from ..additive.values import TargetScale
from ..tables.data import Data, RowSource
from ..tables.encoding import Encoding
from ..tables.tasks import held_out, rows_by_task

_PENALTIES = np.logspace(-3, 4, 15)


def encode(
    model: Any, train: Data, test: Data, exclude: Hashable | list[Hashable] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return standardised features for both sets of rows, with the categories of ``model``."""
    left_out = exclude if isinstance(exclude, list) else [exclude]
    columns = [label for label in train.frame.columns if label not in left_out]
    categorical = getattr(model, "categorical", None)
    encoding = Encoding.learn(train.frame, columns, train.weights, categorical=categorical)
    if not encoding.terms:
        return np.zeros((len(train), 1)), np.zeros((len(test), 1))
    return encoding.transform(train.frame), encoding.transform(test.frame, warn=False)


def linear_regression(features: np.ndarray, y: np.ndarray, weights: np.ndarray) -> RidgeCV:
    """Least squares, with as much of a ridge penalty as leaving one row out calls for."""
    return RidgeCV(alphas=_PENALTIES).fit(features, y, sample_weight=weights)


def logistic_regression(
    features: np.ndarray, positive: np.ndarray, weights: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Return the probabilities for ``new`` rows, with the penalty chosen on a quarter held out."""
    if len(np.unique(positive)) == 1:
        return np.full(len(new), float(positive[0]))

    def fit(rows: Any, strength: float) -> LogisticRegression:
        model = LogisticRegression(C=strength, max_iter=5000)
        return model.fit(features[rows], positive[rows], sample_weight=weights[rows])

    def loss(strength: float) -> float:
        chances = fit(~check, strength).predict_proba(features[check])
        return log_loss(positive[check], chances, sample_weight=weights[check], labels=[0, 1])

    check = held_out(len(positive), 0, positive)
    strength = min([0.01, 0.1, 1.0, 10.0], key=loss) if check.any() else 1.0
    return fit(slice(None), strength).predict_proba(new)[:, 1]


class Lines(NamedTuple):
    """A ridge regression on all rows, and one on each task's own; plain least squares would be a
    straw man on small tasks. Either has the penalty with the least leave-one-out error."""

    survey: Survey
    encoding: Encoding
    lines: np.ndarray  # each task's intercept and slopes; the last is the pooled line

    @classmethod
    def fit(cls, rows: RowSource, task: Hashable, categorical: Any) -> Self:
        columns = [label for label in rows.frame.columns if label != task]
        survey = Survey.take(rows, task, columns, categorical)
        encoding = Encoding.from_tallies(survey.columns)
        shards = observe(rows, survey, encoding, TargetScale(0.0, 1.0)).map(_table)
        pooled = _Ridge.of(np.vstack(shards.collect(lambda shard: _factor(shard[:, 1:]))))
        errors = shards.sum(partial(_leave_one_out, pooled))
        for_all, for_each = errors.argmin(axis=1)
        lines = shards.by_task(
            lambda shard: np.array([_Ridge.of(each).lines[for_each] for each in _by_task(shard)])
        )
        return cls(survey, encoding, np.vstack([lines, pooled.lines[for_all]]))

    def predict(self, frame: Any) -> list[np.ndarray]:
        """By the pooled line, and by each task's. A task not seen in fit gets the pooled one."""
        x, tasks = self.encoding.transform(frame), self.survey.tasks
        chosen = self.lines[-1], self.lines[tasks.codes(frame[tasks.labels.name])]
        return [line[..., 0] + np.vecdot(line[..., 1:], x) for line in chosen]


class _Ridge(NamedTuple):
    """Ridge regressions at all the penalties at once, on rows of √weight · (1, x, y)."""

    lines: np.ndarray  # the intercept and slopes, for each penalty
    axes: np.ndarray  # take a row's (1, x) to coordinates whose cross-products are diagonal
    inverse: np.ndarray  # of that diagonal, with each penalty added

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        factor = _factor(rows)
        center = factor[0, 1:] / factor[0, 0]
        left, singular, right = np.linalg.svd(factor[1:, 1:-1], full_matrices=False)
        inverse = 1 / (singular**2 + _PENALTIES[:, None])
        slopes = (inverse * singular * (factor[1:, -1] @ left)) @ right
        lines = np.column_stack([center[-1] - slopes @ center[:-1], slopes])
        axes = np.column_stack([-right @ center[:-1], right])
        return cls(lines, np.vstack([np.eye(1, lines.shape[1]) / factor[0, 0], axes]), inverse)

    def leave_one_out(self, rows: np.ndarray) -> np.ndarray:
        """The sum of squared errors at each penalty, were each of these rows left out in turn."""
        squares = (rows[:, :-1] @ self.axes.T) ** 2
        leverage = squares[:, :1] + squares[:, 1:] @ self.inverse.T
        residuals = rows[:, -1:] - rows[:, :-1] @ self.lines.T
        return np.sum((residuals / np.maximum(1 - leverage, 1e-12)) ** 2, axis=0)


def _factor(rows: np.ndarray) -> np.ndarray:
    """A few rows with the same cross-products, so that chunks can be reduced and stacked."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _table(shard: Observations) -> np.ndarray:
    """Each row's task, then √weight · (1, x, y)."""
    rows = np.column_stack([np.ones(len(shard.y)), shard.rows.x[shard.row], shard.y])
    return np.column_stack([shard.rows.task[shard.row], np.sqrt(shard.frequency)[:, None] * rows])


def _by_task(table: np.ndarray) -> list[np.ndarray]:
    return [table[members, 1:] for members in rows_by_task(table[:, 0].astype(int))]


def _leave_one_out(pooled: _Ridge, table: np.ndarray) -> np.ndarray:
    each = [_Ridge.of(rows).leave_one_out(rows) for rows in _by_task(table) if len(rows) > 1]
    return np.array([pooled.leave_one_out(table[:, 1:]), sum(each, 0 * _PENALTIES)])
