"""Any continuum of tasks whose path is piecewise linear."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ..solvers.path import Problem
from ..solvers.path.problem import center_and_spread
from ..solvers.sharing import path_tasks
from ..solvers.threads import using_threads
from ..tables.inputs import quote, read_training
from ..tables.merging import merge_rows
from ..tables.options import check_choice, read_levels, read_range
from .continuum import PathEstimator, evaluate
from .features import Features
from .losses import Loss, Weights, combine
from .tuning import Split, Trial, thin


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
    """

    def __init__(
        self,
        *,
        loss_knots: Any = (-1, 0, 1),
        loss_values: Any = (1, 0, 1),
        residual: str = "difference",
        weights: str = "linear",
        theta_range: tuple[float, float] = (0, 1),
        theta: float | None = None,
        alpha: Any = "auto",
        share: str | None = "subspace",
        basis: Any = "auto",
        tol: float = 1e-3,
        solver: str = "auto",
        categorical: Any = None,
        standardize: bool = True,
        cv: Any = 5,
        max_iter: int = 500,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.loss_knots = loss_knots
        self.loss_values = loss_values
        self.residual = residual
        self.weights = weights
        self.theta_range = theta_range
        self.theta = theta
        self.alpha = alpha
        self.share = share
        self.basis = basis
        self.tol = tol
        self.solver = solver
        self.categorical = categorical
        self.standardize = standardize
        self.cv = cv
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        weight_knots: Any = None,
        weight_values: Any = None,
    ) -> Self:
        """Fit every task.

        ``weight_knots`` has shape (k,) or (n, k), and defaults to the ends of ``theta_range``.
        ``weight_values`` holds the weights at those knots, shape (k,) or (n, k), or for constant
        weights on the k − 1 intervals. A weight is zero outside its knots, and jumps at a repeated
        one. With neither, every weight is 1. ``sample_weight`` multiplies them.
        """
        self._check_options()
        check_choice("residual", self.residual, ["difference", "margin"])
        check_choice("weights", self.weights, ["linear", "constant"])
        self._span = read_range("theta_range", self.theta_range)
        if self.theta is not None:
            read_levels("theta", self.theta, self._span, "theta_range")
        self._loss = Loss.from_knots(self.loss_knots, self.loss_values)
        given = read_training(self, X, y, sample_weight)
        self._margin = self.residual == "margin"
        if self._margin and len(others := np.setdiff1d(given.y, [-1, 1])):
            raise ValueError(f"residual='margin' needs a target of -1 and +1, not {quote(others)}.")
        curves = Weights.from_knots(
            weight_knots, weight_values, len(given.kept), self._span, self.weights == "constant"
        )
        curves = Weights(*(field[given.kept] for field in curves))

        with using_threads(self.n_jobs):
            kind = np.unique(np.hstack(curves), axis=0, return_inverse=True)[1]
            rows = merge_rows(given.frame, given.y, given.weights, by=kind)
            member = np.unique(rows.place, return_index=True)[1]
            curves = Weights(*(field[member] for field in curves))
            encoding, x = self._encode(given.frame, rows, list(given.frame.columns))
            bounds = self._pose(x[:, :0], rows.y, rows.weights, *curves).bounds
            if not (bounds.high > bounds.low).any():
                raise ValueError(f"Every weight is zero over theta_range={self.theta_range!r}.")
            start = self._choose(
                self._bases(encoding, x, rows.weights),
                x,
                lambda: self._splits(given, rows.place, np.zeros(len(given.y), dtype=int)),
                lambda features, x, split: self._trial(features, x, rows.y, curves, split),
            )
            self._keep_sample(x, rows.y, rows.weights, *curves)
            problem = self._pose(self._features.expand(x), rows.y, rows.weights, *curves)
            self._finish(path_tasks(problem), start)
        return self

    def predict(self, X: Any, theta: Any = None) -> np.ndarray:
        """Return f at one θ, by default ``theta``, or at a list of k as shape (n, k)."""
        frame = self._read(X)
        if theta is None:
            theta = np.mean(self._span) if self.theta is None else self.theta
        coefficients = self.path_(read_levels("theta", theta, self._span, "theta_range"))
        return self._by_chunks(frame, lambda design, _: evaluate(design, coefficients))

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's effect on f at the tasks ``at``, as ``QuantilePathRegressor`` does."""
        check_is_fitted(self, "path_")
        theta = read_levels("theta", at, self._span, "theta_range").ravel()
        return self._effects(pd.Index(theta), theta, coverage)

    def _pose(
        self, design: np.ndarray, target: np.ndarray, weights: np.ndarray, *extra: np.ndarray
    ) -> Problem:
        kinks = self._loss.kinks[:, None]
        # r − kink is (y − kink) − f for a difference, and y (y (1 − kink) − f) for a margin.
        shifted = (target * (1 - kinks) if self._margin else target - kinks).ravel()
        flipped = self._margin & (target < 0)
        bounds, floor = combine(self._loss, Weights(*extra), weights, flipped, self._span)
        scale = (0.0, 1.0) if self._margin else center_and_spread(shifted)
        repeated = np.tile(design, (len(kinks), 1))
        return Problem(repeated, shifted, bounds, self._span, *scale, constant=floor)

    def _trial(
        self, features: Features, x: np.ndarray, y: np.ndarray, curves: Weights, split: Split
    ) -> Trial:
        def pose(rows: np.ndarray, weights: np.ndarray) -> Problem:
            return self._pose(
                features.expand(x[rows]), y[rows], weights, *(c[rows] for c in curves)
            )

        few = thin(len(split.train))
        held_out = pose(split.test, np.ones(len(split.test)))

        def losses(fit: Any) -> np.ndarray:
            total = np.zeros(len(split.test))
            for theta in np.interp((np.arange(48) + 0.5) / 48, (0, 1), self._span):
                row, low, high = held_out.bounds.at(theta)
                errors = held_out.target[row] - evaluate(held_out.X[row], fit.path(theta))
                total += np.bincount(
                    row % len(total), np.maximum(low * errors, high * errors), len(total)
                )
            return total

        return Trial(path_tasks(pose(split.train[few], split.train_weights[few])), losses)
