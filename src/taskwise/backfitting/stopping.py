"""When backfitting ends: on convergence (Algorithm 1), or when a score stops improving (2)."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge

from ..solvers.svr.dual import spread_of
from ..tables.data import Data
from ..tables.options import is_auto
from ..warnings import ConvergenceWarning, warn
from .alternation import State
from .svr import MultiTaskSVR

# A linear smoother has an exact fixed point. Any other is itself only solved to a tolerance, and
# shares no objective with least squares, so its loops go on making small exchanges.
TOL_LINEAR, TOL_OTHER = 1e-8, 1e-2


class Convergence(NamedTuple):
    tol: float
    until_stalled: bool  # whether to go on below tol for as long as the loops make progress
    max_iter: int

    @classmethod
    def of(cls, tol: Any, smoother: Any, max_iter: int) -> Self:
        if not is_auto(tol):
            return cls(float(tol), False, int(max_iter))
        linear = isinstance(smoother, KernelRidge | Ridge | LinearRegression)
        is_svr = smoother is None or isinstance(smoother, MultiTaskSVR)
        return cls(TOL_LINEAR if linear else TOL_OTHER, not is_svr, int(max_iter))

    def is_reached(self, changes: list[float]) -> bool:
        """``changes`` has the linear part's move at each half step, or NaN."""
        stalled = len(changes) > 4 and changes[-1] > 0.9 * changes[-5]
        settled = not self.until_stalled or stalled or changes[-1] <= TOL_LINEAR
        return changes[-1] <= self.tol and settled


class Scorer(NamedTuple):
    score: Callable[[State], float]  # called once for each half step, in order
    greater_is_better: bool


def run_until_stopped(
    steps: Iterable[State], data: Data, convergence: Convergence, stop: Scorer | int | None = None
) -> tuple[State, pd.DataFrame]:
    """Return the half step to keep and the history; ``stop`` may be a number of half steps."""
    rows: list[dict[str, Any]] = []
    variance = spread_of(data.y, data.weights) ** 2
    for state in steps:
        mse = data.mean((data.y - state.linear.values - state.smooth.values) ** 2)
        row: dict[str, Any] = {"part": state.part, "mse": mse, "ev": 1 - mse / variance}
        row["change"] = state.change if state.part == "linear" and state.change < np.inf else np.nan
        better = True
        if isinstance(stop, Scorer):
            row["score"], sign = stop.score(state), 1 if stop.greater_is_better else -1
            better = not rows or sign * row["score"] > sign * rows[-1]["score"]
        rows.append({**row, "kept": bool(better)})
        if better:
            best = state
        converged = convergence.is_reached([row["change"] for row in rows])
        if len(rows) == stop if isinstance(stop, int) else converged or not better:
            break
    else:
        if len(rows) > 1:  # without a smooth part, one step is all there is
            warn(
                f"Backfitting stopped after {convergence.max_iter} loops with the linear part "
                f"still moving by {best.change:.2g} of the spread of y, above "
                f"tol={convergence.tol:g}. Raise max_iter or tol, or use stop='ev'.",
                ConvergenceWarning,
            )
    return best, pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="half_step"))


def criterion_scorer(name: str, data: Data, precision: np.ndarray) -> Scorer:
    """AIC or BIC, with each row's ``precision`` known up to a common factor."""
    n = data.weights.sum()
    cost = 2.0 if name == "aic" else np.log(n)

    def score(state: State) -> float:
        residuals = data.y - state.linear.values - state.smooth.values
        variance = max(data.mean(precision * residuals**2), 1e-300)
        deviance = n * (np.log(2 * np.pi * variance) + 1) - data.weights @ np.log(precision)
        return float(deviance + cost * (state.linear.dof() + state.smooth.dof() + 1))

    return Scorer(score, greater_is_better=False)


def held_out_scorer(metric: Any, test: Data, predictions: Iterable[np.ndarray]) -> Scorer:
    """Score the ``predictions`` that folds make of their ``test`` rows after each half step."""
    upcoming = iter(predictions)

    def score(_: State) -> float:
        predicted = next(upcoming)
        if callable(metric):
            extra = {} if np.all(test.weights == 1) else {"sample_weight": test.weights}
            return float(metric(test.y, predicted, **extra))
        mse = test.mean((test.y - predicted) ** 2)
        return mse if metric == "mse" else 1 - mse / spread_of(test.y, test.weights) ** 2

    return Scorer(score, greater_is_better=metric != "mse")
