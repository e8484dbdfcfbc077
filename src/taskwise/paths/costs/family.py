"""The support vector machines of all costs, and the cost at which each row's decision flips."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ...solvers.path import Bounds, Path, Problem
from ...solvers.path.solve import PathFit
from ...solvers.sharing import path_tasks
from ..core.family import Sample, TaskFamily
from ..core.features import Features, evaluate
from ..core.model import PathModel
from ..core.tuning import Split, Trial, thin


@dataclass(frozen=True, eq=False)
class Costs(TaskFamily):
    """The hinge loss on targets of ±1, weighted by 1 − θ on positive rows and θ on the others."""

    span: tuple[float, float]
    classes: np.ndarray
    positive: int  # its position among them
    path_weight: float = 0.0  # after a first stage, of the path's flip point in the probability

    def pose(self, design: np.ndarray, rows: Sample) -> Problem:
        ends, signs = np.array(self.span)[:, None], rows.target
        low, high = -ends * rows.weights * (signs < 0), (1 - ends) * rows.weights * (signs > 0)
        return Problem(design, signs, Bounds.linear(self.span, low, high), self.span, 0.0, 1.0)

    def strata(self, target: np.ndarray) -> np.ndarray:
        return (target > 0).astype(int)

    def kernels(self, curved: Features, rows: Sample) -> list[Features]:
        # Beside the terms themselves, whose variance is far larger, a kernel would be drowned out.
        bare = replace(curved, linear=False, curves=())
        return [bare.with_kernel(rows.x, rows.weights, sharpness) for sharpness in (1.0, 4.0)]

    def trial(self, features: Features, rows: Sample, split: Split) -> Trial:
        few, weights = thin_each_class(rows.target[split.train], split.train_weights, 1_000)
        train = rows.take(split.train[few], weights)
        problem = self.pose(features.expand(train.x), train)
        held_out, positive = features.expand(rows.x[split.test]), rows.target[split.test] > 0

        def losses(fit: PathFit) -> np.ndarray:
            # Twice the cost of a row's decisions, summed over all θ, is its Brier score.
            return (find_flips(held_out, *self.tabulate(fit.path, 41)) - positive) ** 2

        # Below this the margin is all but hard, and every cost gets the same overconfident model.
        return Trial(path_tasks(problem), losses, least_alpha=problem.X.var(axis=0).sum() / 100)

    def tabulate(self, path: Path, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return costs over the range, closer together near 0 and 1, and the path at them."""
        low, high = self.span
        odds = logit(np.clip(self.span, 1e-9, 1 - 1e-9))
        crowded = expit(np.linspace(odds[0], odds[1], size // 2)[1:-1])
        costs = np.unique(np.clip(np.append(np.linspace(low, high, size), crowded), low, high))
        return costs, path(costs)


def thin_each_class(
    target: np.ndarray, weights: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of at most ``most`` rows of each class, and weights that make up for
    the rest. A rare class thus keeps its rows."""
    chosen, raised = [], []
    for value in np.unique(target):
        alike = np.flatnonzero(target == value)
        chosen.append(few := alike[thin(len(alike), most)])
        raised.append(weights[few] * len(alike) / max(len(few), 1))
    return np.concatenate(chosen), np.concatenate(raised)


def flip_points(model: PathModel[Costs], frame: pd.DataFrame) -> np.ndarray:
    costs, coefficients = model.family.tabulate(model.path, 161)
    return model.map_rows(frame, lambda design, _: find_flips(design, costs, coefficients))


def find_flips(design: np.ndarray, costs: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return the cost at which each row's decision flips, once its margins are put in order.

    That is the first cost plus the length of the range on which the margin is positive. A row that
    never flips falls in the tail beyond that end, the further out the larger its margin there.
    """
    margins = evaluate(design, coefficients)
    above, size = np.maximum(margins, 0), np.abs(margins)
    part = (above[:, :-1] + above[:, 1:]) / np.maximum(size[:, :-1] + size[:, 1:], 1e-300)
    flips = costs[0] + part @ np.diff(costs)
    never, always = (margins <= 0).all(axis=1), (margins > 0).all(axis=1)
    flips[never] = costs[0] / (1 + size[never, 0]) ** 2
    flips[always] = 1 - (1 - costs[-1]) / (1 + size[always, -1]) ** 2
    return flips
