"""The multi-task SVR as a value, and its fit: first the tuning, then the dual's solution."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from ..progress import stage
from ..solvers.svr.dual import DualSolver, Limits, Loss, Solution
from ..solvers.svr.kernel import Kernel, KernelColumns, Points
from ..solvers.svr.tuning import Sample, Search
from ..tables.bases import distinct_rows
from ..tables.data import Data
from ..tables.inputs import find_column, find_columns
from ..tables.options import check_choice, check_count, check_positive, is_auto
from ..tables.schema import Schema
from ..tables.splits import make_splits
from ..warnings import ConvergenceWarning, warn

MAX_ROWS = 50_000


@dataclass(eq=False, repr=False)
class SVROptions:
    task: Any
    _: KW_ONLY
    coupling: float | str = "auto"
    kernel: str = "rbf"
    gamma: float | str = "auto"
    C: float | str = "auto"
    epsilon: float | str = "auto"
    categorical: Any = None
    standardize: bool = True
    weight_kind: str = "frequency"
    cv: Any = 3
    tol: float = 1e-4
    max_iter: int = 10_000_000
    cache_size: float = 400
    random_state: Any = 0


@dataclass(frozen=True, eq=False)
class TunedSVR:
    """All that stays fixed when the SVR is solved for other rows or another target."""

    schema: Schema
    kernel: Kernel
    loss: Loss
    limits: Limits

    def solver(self, frame: pd.DataFrame) -> DualSolver:
        return DualSolver(self.kernel, *encode_points(self.schema, frame), self.limits)

    def solved(self, solver: DualSolver, solution: Solution) -> "SVRModel":
        warn_if_unconverged(solution)
        support = solution.multipliers != 0
        return SVRModel(
            *(self.schema, self.kernel, self.loss, self.limits),
            support=solver.points.take(support),
            multipliers=solution.multipliers[support],
            intercept=solution.intercept,
            objective=solution.objective,
            n_iter=max(1, solution.n_iter),
        )

    def refit(self, data: Data) -> "SVRModel":
        solver = self.solver(data.frame)
        return self.solved(solver, solver.solve(data.y, data.weights, self.loss))


@dataclass(frozen=True, eq=False)
class SVRModel(TunedSVR):
    support: Points
    multipliers: np.ndarray
    intercept: float
    objective: float
    n_iter: int

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        points, point_of = encode_points(self.schema, frame, warn=True)
        values = KernelColumns(self.kernel, self.support).times(points, self.multipliers)
        return values[point_of] + self.intercept


def fit_svr(options: SVROptions, data: Data) -> SVRModel:
    return tune_svr(options, data).refit(data)


def tune_svr(options: SVROptions, data: Data) -> TunedSVR:
    """Learn the encoding, and choose whatever is on "auto"."""
    given = _fixed_parameters(options)
    if len(data) > MAX_ROWS:
        raise ValueError(
            f"MultiTaskSVR takes at most {MAX_ROWS:,} rows, since its work grows with their "
            f"square, and X has {len(data):,}. Use AdditiveRegressor, which is linear in them."
        )
    task = find_column(data.frame, options.task, "task")
    features = find_columns(data.frame, "all", "X", exclude=[task])
    schema = Schema.learn(
        data.frame, data.weights, task, features, options.categorical, options.standardize
    )
    points, point_of = encode_points(schema, data.frame)
    random = check_random_state(options.random_state)
    splits = make_splits(options.cv, data, points.tasks[point_of], random) if len(given) < 4 else []
    limits = Limits(options.tol, options.max_iter, options.cache_size)
    sample = Sample(points, point_of, data.y, data.weights)
    with stage("Tuning the SVR") as advance:
        kernel, loss = Search(sample, len(schema.tasks), given, limits).run(splits, random, advance)
    return TunedSVR(schema, kernel, loss, limits)


def encode_points(
    schema: Schema, frame: pd.DataFrame, *, warn: bool = False
) -> tuple[Points, np.ndarray]:
    """The distinct encoded rows, sorted by task, and each row's index among them."""
    features, codes = schema.encoding.transform(frame, warn=warn), schema.codes(frame, warn=warn)
    first, point_of = distinct_rows(features, codes)
    return Points(features[first], codes[first]), point_of


def warn_if_unconverged(solution: Solution) -> None:
    if not solution.converged:
        warn(
            f"The SVR stopped after {solution.n_iter:,} steps, with its optimality conditions "
            f"violated by {solution.violation:.2g} of the spread of y. Raise max_iter or tol, "
            "lower C, or standardise the columns.",
            ConvergenceWarning,
        )


def _fixed_parameters(options: SVROptions) -> dict[str, float | None]:
    """Check the options, and return the tuning parameters that the user fixed."""
    check_choice("kernel", options.kernel, ("rbf", "linear"))
    for name, most, wanted in [("coupling", 1, "to 1"), ("epsilon", np.finfo(float).max, "up")]:
        value = getattr(options, name)
        if not (is_auto(value) or (isinstance(value, Real) and 0 <= float(value) <= most)):
            raise ValueError(f"{name} must be 'auto' or a number from 0 {wanted}, not {value!r}.")
    check_positive("gamma", options.gamma, auto=True)
    check_positive("C", options.C, auto=True)
    check_positive("tol", options.tol)
    check_positive("cache_size", options.cache_size)
    check_count("max_iter", options.max_iter)
    values = {name: getattr(options, name) for name in ("coupling", "gamma", "C", "epsilon")}
    given = {name: float(value) for name, value in values.items() if not is_auto(value)}
    return {**given, "gamma": None} if options.kernel == "linear" else {**given}
