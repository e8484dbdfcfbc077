"""A backfitted model as a value, and the half steps that lead to one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..tables.data import Data
from ..tables.schema import Schema
from .alternation import Problem, State, half_steps
from .parts import (
    Columns,
    LeastSquares,
    LeastSquaresFitter,
    RegressorFitter,
    evaluate,
    smoother_fitter,
    task_indicators,
)
from .stopping import Convergence, run_until_stopped

# A task's variance is shrunk as if it had this many more rows with the pooled one.
PRIOR_ROWS = 4


class TaskNoise(NamedTuple):
    variances: np.ndarray
    weights: np.ndarray  # their inverses, scaled to a mean of 1 over the rows
    scales: np.ndarray  # the smoother's units; the last, which code −1 reads, is an unseen task's


@dataclass(frozen=True, eq=False)
class Backfitting:
    """What each part reads, and how the two take turns."""

    schema: Schema
    linear: Columns | None  # None is one mean for each task
    smooth: Columns
    task_variance: str | None
    first: str  # the part that starts
    convergence: Convergence
    to_convergence: bool  # else the number of half steps is a tuning parameter

    def linear_design(self, frame: pd.DataFrame) -> Any:
        if self.linear is None:
            return task_indicators(self.schema.codes(frame, warn=False), len(self.schema.tasks))
        return self.linear.read(frame)

    def start(
        self, data: Data, linear_model: Any, smoother: Any, *, tuned: bool = False
    ) -> tuple[TaskNoise, Iterator[State]]:
        """Estimate the tasks' variances on these rows, and begin the alternation."""
        frame, y, frequencies = data.arguments
        codes, design = self.schema.codes(frame), self.linear_design(frame)
        noise = self._estimate_noise(design, data, codes)
        weights = frequencies * noise.weights[codes]
        linear: Any = LeastSquaresFitter(design, weights)
        if linear_model is not None and design.shape[1]:
            linear = RegressorFitter(linear_model, design, weights, frequencies, tuned=tuned)
        problem = Problem(y, frequencies, linear, None, noise.scales[codes])
        if not self.smooth.labels:
            return noise, islice(half_steps(problem, "linear", extrapolate=False), 1)
        if self.task_variance == "standardize":
            weights = frequencies
        inputs = self.smooth.read(frame)
        smooth = smoother_fitter(smoother, inputs, weights, frequencies, tuned=tuned)
        steps = half_steps(problem._replace(smooth=smooth), self.first, self.to_convergence)
        return noise, islice(steps, 2 * self.convergence.max_iter + 1)

    def _estimate_noise(self, design: Any, data: Data, codes: np.ndarray) -> TaskNoise:
        n_tasks, (_, y, frequencies) = len(self.schema.tasks), data.arguments
        residuals = y - LeastSquaresFitter(design, frequencies).fit(y).values
        squares = np.bincount(codes, frequencies * residuals**2, n_tasks)
        dof = np.maximum(np.bincount(codes, frequencies, n_tasks) - (self.linear is None), 0.0)
        total = float(frequencies @ (y - data.mean(y)) ** 2)
        # An exact linear fit leaves only rounding error, which says nothing about the noise.
        informative = dof.sum() > 0 and np.ptp(y) > 0 and squares.sum() > 1e-20 * total
        pooled = squares.sum() / dof.sum() if informative else 1.0
        variances, weights = np.full(n_tasks, pooled), np.ones(n_tasks)
        if informative and self.task_variance is not None:
            variances = (squares + PRIOR_ROWS * pooled) / (dof + PRIOR_ROWS)
        if np.ptp(variances):
            weights = 1 / variances / data.mean(1 / variances[codes])
        scales = np.sqrt(np.append(variances, pooled)) ** (self.task_variance == "standardize")
        return TaskNoise(variances, weights, scales)


@dataclass(frozen=True, eq=False)
class BackfitModel:
    method: Backfitting
    noise: TaskNoise
    linear_fit: Any  # LeastSquares, or the user's regressor; either part is None until its turn
    smoother: Any
    history: Any = None

    @property
    def schema(self) -> Schema:
        return self.method.schema

    @property
    def linear_model(self) -> Any:
        return None if isinstance(self.linear_fit, LeastSquares) else self.linear_fit

    def coefficients(self) -> tuple[float | None, pd.Series | None]:
        """The intercept and the coefficients of least squares, in the columns' own units."""
        if not isinstance(self.linear_fit, LeastSquares):
            return None, None
        intercept, coef = self.linear_fit
        if self.method.linear is None:
            return 0.0, pd.Series(intercept + coef, self.schema.tasks.labels)
        terms = [t for t in self.schema.encoding.terms if t.column in self.method.linear.labels]
        coef = pd.Series(coef / [term.scale for term in terms], [term.name for term in terms])
        return intercept - coef.to_numpy() @ [term.center for term in terms], coef

    def parts(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        scales = self.noise.scales[self.schema.codes(frame, warn=False)]
        return {
            "linear": evaluate(self.linear_fit, self.method.linear_design(frame)),
            "smooth": evaluate(self.smoother, self.method.smooth.read(frame)) * scales,
        }

    def refit(self, data: Data) -> Self:
        noise, steps = self.method.start(data, self.linear_model, self.smoother, tuned=True)
        stop = None if self.method.to_convergence else int(self.history["kept"].sum())
        state, _ = run_until_stopped(steps, data, self.method.convergence, stop)
        return replace(
            self, noise=noise, linear_fit=state.linear.model, smoother=state.smooth.model
        )
