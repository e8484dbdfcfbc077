"""Each row's location and scale, by which its quantiles are shifted and stretched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...solvers.losses import Loss
from ...solvers.trees import TreeOptions
from ...tables.encoding import Term
from ..core.folds import Folds
from ..core.tuning import thin
from .ensemble import (
    Ensemble,
    Kind,
    Rows,
    blend,
    choose,
    combine,
    constant_member,
    ridge_members,
    tree_members,
)

_SHALLOW = TreeOptions(leaves=5, rate=0.15)
_DEEP = TreeOptions(leaves=24, rate=0.08, column_share=0.4)
_ON_CURVES = TreeOptions(leaves=12, rate=0.08, column_share=0.4)
_OF_SCALE = TreeOptions(
    leaves=6, rate=0.07, min_hessian=20.0, penalty=20.0, column_share=0.4, max_trees=300
)
_LOCATION = Term("location", ("location",), "numeric", None, False, 0.0, 0.0, 1.0)
_CLIP = 2.0  # Huber's bound on an error, in mean absolute errors


class Moments(NamedTuple):
    """Where some rows' targets lie, and how far they stray."""

    location: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True, eq=False)
class LocationScaleModel:
    """Two ensembles, which correct a ``base`` location and scale that the caller supplies."""

    location: Ensemble
    log_scale: Ensemble  # sees the location as one more column
    kind: Kind
    center: float  # the ensembles work on (target − center) / unit
    unit: float
    level: float  # and the second sees (location − level) / spread
    spread: float
    log_limits: tuple[float, float]  # a scale is not extrapolated beyond those seen
    narrowing: float  # the mean of the folds' locations errs less than any one, by this factor
    input_limits: np.ndarray  # (2, n_inputs): the path is not extrapolated beyond these inputs

    def predict(
        self, x: np.ndarray, base: np.ndarray | None, folds: np.ndarray | None = None
    ) -> np.ndarray:
        start = no_base(len(x)) if base is None else Moments(*base)
        location = self.center + start.location + self.unit * self.location.predict(x, folds)
        log_scale = self.log_scale.predict(
            np.column_stack([x, (location - self.level) / self.spread]), folds
        )
        scale = start.scale * np.exp(np.clip(log_scale, *self.log_limits))
        scale *= self.unit * (self.narrowing if folds is None else 1.0)
        return np.array([location, scale])


def no_base(n_rows: int) -> Moments:
    return Moments(np.zeros(n_rows), np.ones(n_rows))


def path_inputs(moments: Moments) -> np.ndarray:
    """Return what the path sees of each row."""
    return np.column_stack([moments.location, np.log(moments.scale)])


def fit_location_scale(
    terms: Sequence[Term], rows: Rows, split: Folds, y: np.ndarray, base: Moments, trees_only: bool
) -> tuple[LocationScaleModel, Moments]:
    """Return the model, and the training rows' locations and scales out of fold."""
    weights = rows.weights
    center = float(np.average(y - base.location, weights=weights))
    unit = float(np.average(np.abs(y - center - base.location), weights=weights)) or 1.0
    target = (y - center - base.location) / unit

    loss = Loss("huber", _CLIP * _typical(target, weights))
    members = ridge_members(rows, target, loss)
    best = min(members, key=lambda member: weights @ loss.values(target, member.held_out))
    loss = Loss("huber", _CLIP * _typical(target - best.held_out, weights))
    flat = constant_member(rows, target, loss)
    plans = [(flat, _SHALLOW), (flat, _DEEP), (best, _ON_CURVES)][: 2 if trees_only else 3]
    trees = tree_members(rows, target, loss, plans, "Boosting the location")
    members = (trees or [flat]) if trees_only else members + trees
    shares, kind = choose(rows, members, target, loss)
    location, fitted = combine(rows, members, shares)

    sizes = np.abs(target - fitted) / base.scale
    typical = _typical(sizes, weights)
    sizes = np.minimum(sizes, 30 * typical) + 0.02 * typical
    located = center + base.location + unit * fitted
    level, spread = float(located.mean()), float(located.std() + 1e-6 * unit)
    wider = Rows.prepare(
        [*terms, _LOCATION],
        np.column_stack([rows.x, (located - level) / spread]),
        split,
        rows.seed,
        kernel=False,
    )
    loss = Loss("gamma", 4.0)
    flat = constant_member(wider, sizes, loss)
    members = [flat, *ridge_members(wider, sizes, loss, plain=False)]
    members += tree_members(wider, sizes, loss, [(flat, _OF_SCALE)], "Boosting the scale")
    log_scale, logs = combine(wider, members, blend(wider, members, sizes, loss))
    low, high = (np.quantile(logs, [0.002, 0.998]) + np.array([-0.2, 0.5])).tolist()
    scale = base.scale * np.exp(np.clip(logs, low, high))
    narrowing = _narrowing(location, rows, scale, np.abs(target - fitted))
    kind = "trees" if trees_only else kind
    moments = Moments(located, unit * scale)
    limits = np.quantile(path_inputs(moments), [0, 1], axis=0)
    model = LocationScaleModel(
        location, log_scale, kind, center, unit, level, spread, (low, high), narrowing, limits
    )
    return model, moments


def _narrowing(location: Ensemble, rows: Rows, scale: np.ndarray, errors: np.ndarray) -> float:
    """Return the size of a new row's error, relative to that of a training row out of fold.

    The latter's variance holds that of one fold's model about the mean of all. It is measured
    among the models that saw a row, since the one that did not differs for that reason too.
    """
    few = thin(len(scale), 500)
    n_folds = len(location.coefficients)
    if n_folds < 3:
        return 1.0
    scores = np.array([location.predict_fold(rows.x[few], fold) for fold in range(n_folds)])
    saw = np.arange(n_folds)[:, None] != rows.folds[few]
    between = np.sqrt(np.var(scores, axis=0, ddof=1, where=saw)) / scale[few]
    # A normal error's standard deviation is 1.25 times its mean size.
    ratio = between.mean() / (1.25 * _typical(errors / scale, rows.weights))
    return float(np.sqrt(max(1 - ratio**2, 0.7)))


def _typical(errors: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean size of the errors, with the largest few drawn in. It is never 0."""
    sizes = np.abs(errors)
    return float(np.average(np.minimum(sizes, np.quantile(sizes, 0.98)), weights=weights)) + 1e-9
