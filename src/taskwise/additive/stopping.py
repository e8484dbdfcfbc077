"""When backfitting ends: on convergence (Algorithm 1), or when a metric stops improving (2)."""

from collections.abc import Iterator
from copy import copy
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge

from ..solvers.svr import spread_of
from ..tables.inputs import Training
from ..tables.options import is_auto
from .alternation import State
from .svr import MultiTaskSVR

if TYPE_CHECKING:
    from .backfit import BackfitRegressor

STOPS = ("converged", "ev", "mse", "aic", "bic")
# A linear smoother has an exact fixed point. Any other is itself only solved to a tolerance, and
# shares no objective with least squares, so its loops go on making small exchanges.
TOL_LINEAR, TOL_OTHER = 1e-8, 1e-2


class Judge:
    """Watches the half steps of one fit, and keeps the best."""

    best: State

    def __init__(self, model: "BackfitRegressor", training: Training) -> None:
        self.model, self.training = model, training
        linear = isinstance(model.smoother, KernelRidge | Ridge | LinearRegression)
        self.tol = (TOL_LINEAR if linear else TOL_OTHER) if is_auto(model.tol) else float(model.tol)
        self.rows: list[dict[str, Any]] = []
        self._folds: list[tuple[BackfitRegressor, np.ndarray, Iterator[State]]] | None = None

    def is_done(self, state: State) -> bool:
        _, y, weights, _ = self.training
        stop = self.model.stop
        mse = np.average((y - state.linear.values - state.smooth.values) ** 2, weights=weights)
        row = {"part": state.part, "mse": mse, "ev": 1 - mse / spread_of(y, weights) ** 2}
        row["change"] = state.change if state.part == "linear" and state.change < np.inf else np.nan
        better = True
        if stop != "converged" and not isinstance(stop, Integral):
            row["score"] = self._criterion(state) if stop in ("aic", "bic") else self._held_out()
            sign = -1 if stop in ("mse", "aic", "bic") else 1
            better = not self.rows or sign * row["score"] > sign * self.rows[-1]["score"]
        self.rows.append({**row, "kept": bool(better)})
        if better:
            self.best = state
        if isinstance(stop, Integral):
            return len(self.rows) == stop
        return not better or (state.part == "linear" and self._has_converged(state.change))

    def _has_converged(self, change: float) -> bool:
        smoother = self.model.smoother
        if change > self.tol:
            return False
        if not is_auto(self.model.tol) or smoother is None or isinstance(smoother, MultiTaskSVR):
            return True
        stalled = len(self.rows) > 4 and change > 0.9 * self.rows[-5]["change"]
        return stalled or change <= TOL_LINEAR

    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, pd.RangeIndex(1, len(self.rows) + 1, name="half_step"))

    def complaint(self) -> str:
        return (
            f"Backfitting stopped after {self.model.max_iter} loops with the linear part still "
            f"moving by {self.best.change:.2g} of the spread of y, above tol={self.tol:g}. Raise "
            "max_iter or tol, or use stop='ev'."
        )

    def _criterion(self, state: State) -> float:
        """AIC or BIC, with the tasks' variances known up to a common factor."""
        frame, y, weights, _ = self.training
        codes = self.model._tasks.codes(frame[self.model._task_column])
        precision = self.model.task_weights_.to_numpy()[codes]
        residuals = y - state.linear.values - state.smooth.values
        variance = max(np.average(precision * residuals**2, weights=weights), 1e-300)
        n = weights.sum()
        deviance = n * (np.log(2 * np.pi * variance) + 1) - weights @ np.log(precision)
        cost = 2.0 if self.model.stop == "aic" else np.log(n)
        return float(deviance + cost * (state.linear.dof() + state.smooth.dof() + 1))

    def _held_out(self) -> float:
        """Take the same half step in every fold, and score their predictions together."""
        frame, y, weights, _ = self.training
        if self._folds is None:
            self._folds = [self._start_fold(*split) for split in self.model._splits(self.training)]
        if not self._folds:
            raise ValueError(
                f"stop={self.model.stop!r} needs held-out rows, but n_samples={len(y)} leaves "
                "none. Use stop='converged'."
            )
        predictions = []
        for model, test, steps in self._folds:
            model._adopt(next(steps))
            parts = model._parts(frame.iloc[test])
            predictions.append(parts["linear"] + parts["smooth"])
        rows = np.concatenate([test for _, test, _ in self._folds])
        predicted, y, weights = np.concatenate(predictions), y[rows], weights[rows]
        if callable(self.model.stop):
            extra = {} if np.all(weights == 1) else {"sample_weight": weights}
            return float(self.model.stop(y, predicted, **extra))
        mse = float(np.average((y - predicted) ** 2, weights=weights))
        return mse if self.model.stop == "mse" else 1 - mse / spread_of(y, weights) ** 2

    def _start_fold(
        self, train: np.ndarray, test: np.ndarray
    ) -> tuple["BackfitRegressor", np.ndarray, Iterator[State]]:
        frame, y, weights, _ = self.training
        model = copy(self.model)
        rows = frame.iloc[train].reset_index(drop=True), y[train], weights[train]
        smoother = model._new_smoother(frame)
        return model, test, model._half_steps(*rows, model.linear_model, smoother, tuned=False)
