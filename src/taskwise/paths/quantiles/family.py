"""Quantiles as a continuum of tasks: the pinball loss at each level."""

from dataclasses import dataclass

import numpy as np

from ...solvers.path import Bounds, Problem
from ...solvers.path.problem import center_and_spread
from ...solvers.path.solve import PathFit
from ...solvers.sharing import path_tasks
from ..core.family import Sample, TaskFamily
from ..core.features import Features, evaluate
from ..core.tuning import Split, Trial, thin
from ..first_stage.transform import Scale, find_wild, winsorize
from .location import least_squares
from .shape import PathInputs

# The levels, as parts of the fitted range, on which each row's quantiles are put in order.
_TAIL = np.array([1, 2, 5, 10, 15, 20, 25, 30, 40, 75]) / 1e4
_LEVELS = np.sort(np.concatenate([np.arange(201) / 200, _TAIL, 1 - _TAIL]))


@dataclass(frozen=True)
class Quantiles(TaskFamily):
    """The pinball loss at level θ."""

    span: tuple[float, float]
    logged: bool  # the path is of log y
    least_squares: bool  # on the path's own basis, is the location
    resolution: float = 0.0  # of the path's target: the solver's jitter spreads ties less than this
    scale: Scale | None = None  # from the (logged) target to what the location and the path fit
    n_spare: float = np.inf  # rows less fitted terms, which bounds the coverage that can be had
    unit: float = 1.0  # the weight that least squares counts as one row
    is_whole: bool = False  # every target was a whole number
    inputs: PathInputs | None = None  # after ensembles; else the path sees the columns

    def pose(self, design: np.ndarray, rows: Sample) -> Problem:
        ends = np.array(self.span)[:, None]
        bounds = Bounds.linear(self.span, (ends - 1) * rows.weights, ends * rows.weights)
        return Problem(design, rows.target, bounds, self.span, *center_and_spread(rows.target))

    def center(
        self, features: Features, design: np.ndarray, rows: Sample
    ) -> tuple[np.ndarray, Sample]:
        if not self.least_squares:
            return super().center(features, design, rows)
        wild, weights = find_wild(rows.target), rows.weights / self.unit
        if not wild.any():
            offset, residuals = least_squares(features, design, rows.target, weights)
            return offset, rows._replace(target=residuals)
        offset, others = least_squares(features, design[~wild], rows.target[~wild], weights[~wild])
        residuals = rows.target - evaluate(design, offset)
        residuals[~wild] = others
        return offset, rows._replace(target=residuals)

    def trial(self, features: Features, rows: Sample, split: Split) -> Trial:
        # The location is cheap, and gains from rows, so only the path is tuned on a subsample.
        many = thin(len(split.train), 50_000)
        train = rows.take(split.train[many], split.train_weights[many])
        design = features.expand(train.x)
        offset, train = self.center(features, design, train)
        few = np.argsort(train.target)[thin(len(design))]
        held_out = features.expand(rows.x[split.test])
        target = winsorize(rows.target)[split.test]  # or one row's loss would drown all differences
        levels = self.span[0] + np.ptp(self.span) * np.arange(1, 20) / 20

        def losses(fit: PathFit) -> np.ndarray:
            quantiles = np.sort(evaluate(held_out, fit.path(levels) + offset), axis=1)
            return pinball(target, quantiles, levels)

        return Trial(path_tasks(self.pose(design[few], train.take(few))), losses)

    @property
    def grid(self) -> np.ndarray:
        return np.interp(_LEVELS, (0, 1), self.span)


def resolution_of(target: np.ndarray) -> float:
    return 1e-8 * float(np.abs(winsorize(target) - np.median(target)).mean())


def pinball(y: np.ndarray, quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return each row's mean loss over the levels."""
    errors = y[:, None] - quantiles
    return np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1)
