"""What sets one continuum of tasks apart from another: the weights and the loss along θ."""

from abc import abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from ...solvers.path import Problem
from ...solvers.path.solve import PathFit
from ...solvers.sharing import path_tasks
from .features import Features, evaluate
from .tuning import Split, Trial, thin


class Sample(NamedTuple):
    """Encoded rows, of which equal ones are merged."""

    x: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    fraction: float = 1.0  # of all the training rows
    extra: tuple[np.ndarray, ...] = ()  # whatever else poses the problem, by row, such as times

    def take(self, rows: np.ndarray, weights: np.ndarray | None = None) -> "Sample":
        weights = self.weights[rows] if weights is None else weights
        fraction = self.fraction * float(weights.sum() / self.weights.sum())
        extra = tuple(values[rows] for values in self.extra)
        return Sample(self.x[rows], self.target[rows], weights, fraction, extra)


class TaskFamily(Protocol):
    """A frozen dataclass that inherits this needs only ``pose``; the rest have defaults."""

    @abstractmethod
    def pose(self, design: np.ndarray, rows: Sample) -> Problem:
        """Return the path problem of ``rows``, whose features are ``design``."""

    def strata(self, target: np.ndarray) -> np.ndarray:
        """Number the kinds of row that the folds are to hold in even parts."""
        return np.zeros(len(target), dtype=int)

    def kernels(self, curved: Features, rows: Sample) -> list[Features]:
        """Return the RBF bases to try; the first is used when nothing is tuned."""
        return [curved.with_kernel(rows.x, rows.weights, sharpness=1.0)]

    def center(
        self, features: Features, design: np.ndarray, rows: Sample
    ) -> tuple[np.ndarray, Sample]:
        """Return unpenalised coefficients that every task starts from, and the rows less them."""
        return np.zeros(design.shape[1] + 1), rows

    def trial(self, features: Features, rows: Sample, split: Split) -> Trial:
        """Pose one fold for tuning. By default a test row is judged by its loss over all θ."""
        few = thin(len(split.train))
        train = rows.take(split.train[few], split.train_weights[few])
        test = rows.take(split.test, np.ones(len(split.test)))
        held_out = self.pose(features.expand(test.x), test)

        def losses(fit: PathFit) -> np.ndarray:
            total = np.zeros(len(split.test))
            for theta in np.interp((np.arange(48) + 0.5) / 48, (0, 1), held_out.span):
                row, low, high = held_out.bounds.at(theta)
                errors = held_out.target[row] - evaluate(held_out.X[row], fit.path(theta))
                loss = np.maximum(low * errors, high * errors)
                total += np.bincount(row % len(total), loss, len(total))  # a row for each kink
            return total

        return Trial(path_tasks(self.pose(features.expand(train.x), train)), losses)
