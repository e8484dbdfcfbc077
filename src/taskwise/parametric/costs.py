"""A classifier for every ratio of error costs, from one fit."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ..estimator import Fitted, TwoClassMixin
from ..solvers.path import Bounds, Path, Problem
from ..solvers.sharing import path_tasks
from ..solvers.threads import using_threads
from ..tables.classes import find_classes, find_positive
from ..tables.options import check_fraction, is_auto, read_levels, read_range
from .base import PathEstimator
from .effects import path_effects
from .family import Sample, TaskFamily
from .features import Features, evaluate
from .fitting import encode_rows, fit_path
from .model import PathModel
from .options import Options
from .tuning import Split, Trial, thin


@dataclass(frozen=True, eq=False)
class Costs(TaskFamily):
    """The hinge loss on targets of ±1, weighted by 1 − θ on positive rows and θ on the others."""

    span: tuple[float, float]
    classes: np.ndarray
    positive: int  # its position among them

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
        # Each class is thinned on its own, so that a rare one keeps its rows.
        chosen, weights = [], []
        for sign in (-1, 1):
            alike = np.flatnonzero(rows.target[split.train] == sign)
            few = alike[thin(len(alike), 1_000)]
            chosen.append(split.train[few])
            weights.append(split.train_weights[few] * len(alike) / max(len(few), 1))
        train = rows.take(np.concatenate(chosen), np.concatenate(weights))
        problem = self.pose(features.expand(train.x), train)
        held_out, positive = features.expand(rows.x[split.test]), rows.target[split.test] > 0

        def losses(fit: Any) -> np.ndarray:
            # Twice the cost of a row's decisions, summed over all θ, is its Brier score.
            return (_flip_points(held_out, *self.tabulate(fit.path, 41)) - positive) ** 2

        # Below this the margin is all but hard, and every cost gets the same overconfident model.
        return Trial(path_tasks(problem), losses, least_alpha=problem.X.var(axis=0).sum() / 100)

    def tabulate(self, path: Path, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return costs over the range, closer together near 0 and 1, and the path at them."""
        low, high = self.span
        odds = logit(np.clip(self.span, 1e-9, 1 - 1e-9))
        crowded = expit(np.linspace(odds[0], odds[1], size // 2)[1:-1])
        costs = np.unique(np.clip(np.append(np.linspace(low, high, size), crowded), low, high))
        return costs, path(costs)


def flip_points(model: PathModel[Costs], frame: pd.DataFrame) -> np.ndarray:
    costs, coefficients = model.family.tabulate(model.path, 161)
    return model.map_rows(frame, lambda design, _: _flip_points(design, costs, coefficients))


def _flip_points(design: np.ndarray, costs: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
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


@dataclass(eq=False, repr=False, kw_only=True)
class CostPathClassifier(TwoClassMixin, PathEstimator):
    """A support vector machine for every cost θ of a false positive, as one exact path.

    A false negative costs 1 − θ. With y = ±1 and φ the ``basis``, it minimises

        ∫ Σ_i c_i(θ) max(0, 1 − y_i (b_θ + φ(x_i)·β_θ)) + alpha · β_θᵀ D⁻¹ β_θ dθ,

    where c_i is 1 − θ for a positive row and θ for a negative one (Takeuchi et al., Eq. 8). The
    cost at which a row's decision flips estimates its probability of being positive.

    Parameters
    ----------
    cost : float
        The θ that ``predict`` uses by default.
    cost_range : "auto" or (float, float)
        The costs to fit: 0.05 to 0.95, widened to a tenth of a rare class's share of the rows.
    pos_label : label, optional
        The positive class; by default ``classes_[1]``.
    noncrossing : bool
        Nest the decisions, so that a row that is positive at one cost is so at all lower ones.
        ``False`` reads the exact path.
    alpha, share, basis, tol, solver, categorical, standardize, cv, max_iter, n_jobs, random_state
        As in ``QuantilePathRegressor``.
    weight_kind : "frequency" or "precision"

    Attributes
    ----------
    classes_, pos_label_, cost_range_
        The two labels, the positive one, and the costs fitted. The other attributes are those of
        ``QuantilePathRegressor``.
    """

    cost: float = 0.5
    cost_range: Any = "auto"
    pos_label: Any = None
    noncrossing: bool = True
    cv: Any = 5

    classes_ = Fitted("family.classes")
    pos_label_ = Fitted(lambda model: model.family.classes.tolist()[model.family.positive])
    cost_range_ = Fitted("family.span")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit every cost. A row of weight k counts as k copies of that row."""
        check_fraction("cost", self.cost)
        options, data = Options.of(self), self._data(X, y, sample_weight, groups, labels=True)
        classes = find_classes(data.y)
        positive = find_positive(classes, self.pos_label)
        data = replace(data, y=np.where(data.y == classes[positive], 1.0, -1.0))
        family = Costs(self._find_range(data.mean(data.y > 0)), classes, positive)
        with using_threads(self.n_jobs):
            self.model_ = fit_path(family, encode_rows(data, options), options)
        return self

    def decision_function(self, X: Any, cost: Any = None) -> np.ndarray:
        """Return a score that is above zero for ``pos_label_``; shape (n, k) for a list of costs.

        It is the cost at which the decision flips less ``cost`` or, without ``noncrossing``, the
        machine's own margin.
        """
        with self._reading(X) as frame:
            costs = self._costs(self.cost if cost is None else cost)
            if self.noncrossing:
                return np.subtract.outer(flip_points(self.model_, frame), costs)
            return self.model_.predict(frame, costs)

    def predict(self, X: Any, cost: Any = None) -> np.ndarray:
        """Predict labels at one cost, by default ``cost``, or at a list of k as shape (n, k)."""
        flagged = self.decision_function(X, cost) > 0
        return self.classes_[(flagged == self.model_.family.positive).astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of ``classes_``, from the cost at which each decision flips."""
        with self._reading(X) as frame:
            flips = flip_points(self.model_, frame)
        return np.column_stack([1 - flips, flips][:: 1 if self.model_.family.positive else -1])

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's effect on the margin at the costs ``at``.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``. On a curved basis an effect is the average marginal one.
        """
        costs = self._costs(at).ravel()
        with using_threads(self.n_jobs):
            return path_effects(self.model_, costs, costs, coverage, self.random_state)

    def _find_range(self, rate: float) -> tuple[float, float]:
        if is_auto(self.cost_range):
            low = rate / 10 if rate < 0.15 else 0.05
            high = 1 - (1 - rate) / 10 if rate > 0.85 else 0.95
            return float(min(low, self.cost)), float(max(high, self.cost))
        return read_range("cost_range", self.cost_range, (0, 1))

    def _costs(self, costs: Any) -> np.ndarray:
        return read_levels("cost", costs, self.cost_range_, "cost_range")
