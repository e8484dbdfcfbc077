"""Any continuum of tasks whose path is piecewise linear."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from ..estimator import model_of
from ..solvers.path import Problem
from ..solvers.path.problem import center_and_spread
from ..solvers.threads import using_threads
from ..tables.options import check_choice, read_levels, read_range
from ..wording import quote
from .core.base import PathEstimator
from .core.drivers import drivers_table, path_probe, points_across
from .core.effects import path_effects
from .core.family import Sample, TaskFamily
from .core.fitting import encode_rows, fit_path
from .core.options import Options
from .losses import Loss, Weights, combine


@dataclass(frozen=True, eq=False)
class General(TaskFamily):
    """The user's own loss. The ``extra`` of the rows are the fields of their `Weights`."""

    span: tuple[float, float]
    loss: Loss
    margin: bool  # r = 1 − y f, not y − f

    def pose(self, design: np.ndarray, rows: Sample) -> Problem:
        kinks, target = self.loss.kinks[:, None], rows.target
        # r − kink is (y − kink) − f for a difference, and y (y (1 − kink) − f) for a margin.
        shifted = (target * (1 - kinks) if self.margin else target - kinks).ravel()
        flipped = self.margin & (target < 0)
        bounds, floor = combine(self.loss, Weights(*rows.extra), rows.weights, flipped, self.span)
        scale = (0.0, 1.0) if self.margin else center_and_spread(shifted)
        repeated = np.tile(design, (len(kinks), 1))
        return Problem(repeated, shifted, bounds, self.span, *scale, constant=floor)


@dataclass(eq=False, repr=False, kw_only=True)
class ParametricTaskModel(RegressorMixin, PathEstimator):
    """The general form of Takeuchi et al.'s Theorem 1, for your own loss and weights. It minimises

        ∫ Σ_i w_i(θ) loss_θ(r_i) + alpha · β_θᵀ D⁻¹ β_θ dθ,    f_θ(x) = b_θ + φ(x)·β_θ.

    The loss is convex and piecewise linear in r. Either (a) it is the same at every θ and the
    weights are piecewise linear, or (b) it changes linearly with θ and they are piecewise constant.

    Parameters
    ----------
    loss_knots : array of shape (m,)
        Residuals: each kink of the loss, and one point beyond them on each side. The loss carries
        on in a straight line past both ends.
    loss_values : array of shape (m,) or (2, m)
        The loss at those residuals, or the losses at the start and at the end of ``theta_range``.
        The default is the absolute loss.
    residual : "difference" or "margin"
        r = y − f, or r = 1 − y f for a target of −1 and +1.
    weights : "linear" or "constant"
        How a weight runs between the knots given to ``fit``.
    theta_range : (float, float)
        The tasks to fit.
    theta : float, optional
        The task that ``predict`` uses by default; the middle of the range unless given.
    alpha, share, basis, tol, solver, categorical, standardize, cv, max_iter, n_jobs, random_state
        As in ``QuantilePathRegressor``, whose attributes it also has.
    weight_kind : "frequency" or "precision"
    """

    loss_knots: Any = (-1, 0, 1)
    loss_values: Any = (1, 0, 1)
    residual: str = "difference"
    weights: str = "linear"
    theta_range: tuple[float, float] = (0, 1)
    theta: float | None = None
    cv: Any = 5

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        weight_knots: Any = None,
        weight_values: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit every task.

        ``weight_knots`` has shape (k,) or (n, k), and defaults to the ends of ``theta_range``.
        ``weight_values`` holds the weights at those knots, shape (k,) or (n, k), or for constant
        weights on the k − 1 intervals. A weight is zero outside its knots, and jumps at a repeated
        one. With neither, every weight is 1. ``sample_weight`` multiplies them.
        """
        check_choice("residual", self.residual, ["difference", "margin"])
        check_choice("weights", self.weights, ["linear", "constant"])
        options, span = Options.of(self), read_range("theta_range", self.theta_range)
        if self.theta is not None:
            read_levels("theta", self.theta, span, "theta_range")
        loss = Loss.from_knots(self.loss_knots, self.loss_values)
        family = General(span, loss, margin=self.residual == "margin")
        data = self._data(X, y, sample_weight, groups)
        if family.margin and len(others := np.setdiff1d(data.y, [-1, 1])):
            raise ValueError(f"residual='margin' needs a target of -1 and +1, not {quote(others)}.")
        kept, steps = data.mask, self.weights == "constant"
        given = Weights.from_knots(weight_knots, weight_values, len(kept), span, steps)
        curves = [field[kept] for field in given]

        with using_threads(self.n_jobs):
            kind = np.unique(np.hstack(curves), axis=0, return_inverse=True)[1]
            encoded = encode_rows(data, options, by=kind, extra=curves)
            bounds = family.pose(encoded.rows.x[:, :0], encoded.rows).bounds
            if not (bounds.high > bounds.low).any():
                raise ValueError(f"Every weight is zero over theta_range={self.theta_range!r}.")
            self.model_ = fit_path(family, encoded, options)
        return self

    def predict(self, X: Any, theta: Any = None) -> np.ndarray:
        """Return f at one θ, by default ``theta``, or at a list of k as shape (n, k)."""
        with self._reading(X) as frame:
            if theta is None:
                theta = np.mean(self.model_.family.span) if self.theta is None else self.theta
            return self.model_.predict(frame, self._thetas(theta))

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's effect on f at the tasks ``at``, as ``QuantilePathRegressor`` does."""
        theta = self._thetas(at).ravel()
        with using_threads(self.n_jobs):
            return path_effects(self.model_, theta, theta, coverage, self.random_state)

    def drivers(self, at: Any = None) -> pd.DataFrame:
        """Rank the columns by this model's own loss, as ``QuantilePathRegressor`` does."""
        span = model_of(self).family.span
        thetas = points_across(span) if at is None else self._thetas(at).ravel()
        with using_threads(self.n_jobs):
            probe = path_probe(self.model_, thetas, self.random_state)
            return drivers_table(probe, self.random_state)

    def _thetas(self, theta: Any) -> np.ndarray:
        return read_levels("theta", theta, model_of(self).family.span, "theta_range")
