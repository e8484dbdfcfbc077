"""Learn D for a set of tasks, and read from the result what they share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...progress import stage
from ...solvers.sharing import Tasks, learn_representation
from ...solvers.sharing.tasks import spectrum
from ...warnings import ConvergenceWarning, warn
from .features import Features
from .options import Options

_MAX_DIRECTIONS = 10


@dataclass(frozen=True, eq=False)
class Representation:
    """The penalty alpha · βᵀD⁻¹β, and how near to the optimum the fit under it is."""

    alpha: float
    factor: np.ndarray | None  # L, with D = LLᵀ; None for the identity
    objective: float
    gap: float
    n_iter: int
    directions: pd.DataFrame
    direction_shares: pd.Series
    column_shares: pd.Series | None

    @property
    def matrix(self) -> np.ndarray:
        return np.eye(len(self.directions)) if self.factor is None else self.factor @ self.factor.T


def solve_tasks(
    tasks: Tasks, features: Features, alpha: float, start: np.ndarray | None, options: Options
) -> tuple[Representation, Any]:
    """Return D and the tasks' fit under it. ``start`` is a factor of a first D."""
    with stage("Solving all tasks") as advance:
        fit, factor, gap, n_iter = learn_representation(
            tasks,
            alpha,
            options.share,
            tol=options.tol,
            max_iter=options.max_iter,
            solver=options.solver,
            start=start,
            on_step=advance,
        )
    if gap > options.tol:
        remedy = (
            "Raise max_iter or alpha."
            if options.solver == "auto"
            else "The alternation can stall above the optimum; solver='auto' does not."
        )
        warn(
            f"After {n_iter} iterations the objective may still be {gap:.2g} of its value above "
            f"the optimum, and tol={options.tol:g}. {remedy}",
            ConvergenceWarning,
        )
    moment = np.diag(np.diag(fit.moment)) if options.share == "variables" else fit.moment
    shared = read_sharing(moment, features)
    return Representation(alpha, factor, fit.objective, gap, n_iter, *shared), fit


def read_sharing(moment: np.ndarray, features: Features) -> tuple[pd.DataFrame, pd.Series, Any]:
    """Describe C^½ / tr(C^½), C = ∫ ββᵀ: the best D for the coefficients found."""
    values, axes = spectrum(moment)
    shares = np.sqrt(values) / (np.sqrt(values).sum() or 1.0)
    leading = axes[:, : min(int(np.sum(shares > 1e-3)), _MAX_DIRECTIONS)]
    if leading.size:  # an axis has no sign of its own, so let its largest entry be positive
        leading = leading * np.sign(leading.max(axis=0) + leading.min(axis=0) + 1e-9)
    numbers = pd.RangeIndex(1, leading.shape[1] + 1, name="direction")
    names = pd.Index(features.names(len(moment)), name="feature")
    by_column = None
    if (columns := features.columns()) is not None:
        by_feature = pd.Series(axes**2 @ shares, pd.Index(columns, name="column"), name="share")
        by_column = by_feature.groupby(level=0, sort=False).sum()
    by_direction = pd.Series(shares[: len(numbers)], index=numbers, name="share")
    return pd.DataFrame(leading, index=names, columns=numbers), by_direction, by_column
