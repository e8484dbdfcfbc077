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
    Member,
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
    center: float  # the location is center + base_weight × the base's + unit × the first's score
    unit: float
    level: float  # and the second sees (location − level) / spread
    spread: float
    log_limits: tuple[float, float]  # a scale is not extrapolated beyond those seen
    narrowing: float  # the mean of the folds' locations errs less than any one, by this factor

    def predict(
        self, x: np.ndarray, base: np.ndarray | None, folds: np.ndarray | None = None
    ) -> np.ndarray:
        """``base`` has a location, a scale, and the codes of any groupings."""
        base = np.array(no_base(len(x))) if base is None else base
        start, codes = Moments(*base[:2]), base[2:]
        location = self.center + self.location.base_weight * start.location
        location += self.unit * self.location.predict(np.column_stack([x, *codes]), folds)
        log_scale = self.log_scale.predict(
            np.column_stack([x, (location - self.level) / self.spread]), folds
        )
        # A new group's wider spread is nothing that the training rows could weigh.
        power = np.where((codes < 0).any(axis=0), 1.0, self.log_scale.base_weight)
        scale = start.scale**power * np.exp(np.clip(log_scale, *self.log_limits))
        scale *= self.unit * (self.narrowing if folds is None else 1.0)
        return np.array([location, scale])


def no_base(n_rows: int) -> Moments:
    return Moments(np.zeros(n_rows), np.ones(n_rows))


def fit_location_scale(
    terms: Sequence[Term],
    rows: Rows,
    split: Folds,
    y: np.ndarray,
    base: Moments | None,
    trees_only: bool,
) -> tuple[LocationScaleModel, Moments]:
    """Return the model, and the training rows' locations and scales out of fold."""
    weights, center = rows.weights, float(np.average(y, weights=rows.weights))
    unit = float(np.average(np.abs(y - center), weights=weights)) or 1.0
    target = (y - center) / unit

    members, loss = _location_members(rows, target, None, trees_only)
    if base is not None:
        # The base is a model of the mean, so under a long tail its groups may add only noise.
        more, other = _location_members(rows, target, (base.location - center) / unit, trees_only)
        members, loss = members + more, min(loss, other)
    shares, kind = choose(rows, members, target, loss)
    location, fitted = combine(rows, members, shares)
    errors = np.abs(target - fitted)
    located = center + unit * fitted
    center *= 1 - location.base_weight
    level, spread = float(located.mean()), float(located.std() + 1e-6 * unit)
    wider = Rows.prepare(
        [*terms, _LOCATION],
        np.column_stack([rows.x[:, : len(terms)], (located - level) / spread]),
        split,
        rows.seed,
        kernel=False,
    )
    if location.base_weight:
        # From a row's group and that group's mean without it, trees could tell its own target. So
        # they see neither the location nor the codes of levels.
        wider.binned[-1] = 0
    log_base = np.log((base or no_base(len(y))).scale)
    sizes, loss = (
        _bounded(errors / np.exp(log_base), weights) * np.exp(log_base),
        Loss("gamma", 4.0),
    )
    members = _scale_members(wider, sizes, loss)
    if base is not None:
        more = _scale_members(wider, sizes / base.scale, loss)
        members += [
            each._replace(held_out=each.held_out + log_base, base_weight=1.0) for each in more
        ]
    log_scale, logs = combine(wider, members, blend(wider, members, sizes, loss))
    logs -= log_scale.base_weight * log_base
    low, high = (np.quantile(logs, [0.002, 0.998]) + np.array([-0.2, 0.5])).tolist()
    scale = np.exp(log_scale.base_weight * log_base + np.clip(logs, low, high))
    narrowing = _narrowing(location, rows, scale, errors)
    kind = "trees" if trees_only else kind
    model = LocationScaleModel(
        location, log_scale, kind, center, unit, level, spread, (low, high), narrowing
    )
    return model, Moments(located, unit * scale)


def _location_members(
    rows: Rows, y: np.ndarray, base: np.ndarray | None, trees_only: bool
) -> tuple[list[Member], Loss]:
    """Fit ridge models and trees to ``y``, or to what a ``base`` leaves of it.

    Also return Huber's loss at the size of their errors.
    """
    target, weights = y if base is None else y - base, rows.weights
    loss = Loss("huber", _CLIP * _typical(target, weights))
    members = ridge_members(rows, target, loss)
    best = min(members, key=lambda member: weights @ loss.values(target, member.held_out))
    loss = Loss("huber", _CLIP * _typical(target - best.held_out, weights))
    flat = constant_member(rows, target, loss)
    plans = [(flat, _SHALLOW), (flat, _DEEP), (best, _ON_CURVES)][: 2 if trees_only else 3]
    trees = tree_members(rows, target, loss, plans, "Boosting the location")
    members = (trees or [flat]) if trees_only else members + trees
    if base is not None:
        members = [
            each._replace(held_out=each.held_out + base, base_weight=1.0) for each in members
        ]
    return members, loss


def _scale_members(rows: Rows, sizes: np.ndarray, loss: Loss) -> list[Member]:
    flat = constant_member(rows, sizes, loss)
    members = [flat, *ridge_members(rows, sizes, loss, plain=False)]
    return members + tree_members(rows, sizes, loss, [(flat, _OF_SCALE)], "Boosting the scale")


def _bounded(sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Keep the sizes of errors away from zero and infinity, as the gamma loss needs."""
    typical = _typical(sizes, weights)
    return np.minimum(sizes, 30 * typical) + 0.02 * typical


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
