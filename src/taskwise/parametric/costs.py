"""A classifier for every ratio of error costs, from one fit."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from ..solvers.path import Bounds, Path, Problem
from ..solvers.sharing import path_tasks
from ..solvers.threads import using_threads
from ..tables.classes import find_classes, find_positive
from ..tables.inputs import read_training
from ..tables.merging import merge_rows
from ..tables.options import check_fraction, is_auto, read_levels, read_range
from .base import TwoClassMixin
from .continuum import PathEstimator, evaluate
from .features import Features
from .tuning import Split, Trial, thin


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

    Attributes
    ----------
    classes_, pos_label_, cost_range_
        The two labels, the positive one, and the costs fitted. The other attributes are those of
        ``QuantilePathRegressor``.
    """

    def __init__(
        self,
        *,
        cost: float = 0.5,
        cost_range: Any = "auto",
        pos_label: Any = None,
        noncrossing: bool = True,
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
        self.cost = cost
        self.cost_range = cost_range
        self.pos_label = pos_label
        self.noncrossing = noncrossing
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every cost. A row of weight k counts as k copies of that row."""
        self._check_options()
        check_fraction("cost", self.cost)
        given = read_training(self, X, y, sample_weight, labels=True)
        self.classes_ = find_classes(given.y)
        self._positive = find_positive(self.classes_, self.pos_label)
        self.pos_label_ = self.classes_.tolist()[self._positive]
        positive = given.y == self.classes_[self._positive]
        self.cost_range_ = self._find_range(np.average(positive, weights=given.weights))

        with using_threads(self.n_jobs):
            rows = merge_rows(given.frame, np.where(positive, 1.0, -1.0), given.weights)
            encoding, x = self._encode(given.frame, rows, list(given.frame.columns))
            start = self._choose(
                self._bases(encoding, x, rows.weights),
                x,
                lambda: self._splits(given, rows.place, positive.astype(int)),
                lambda features, x, split: self._trial(features, x, rows.y, split),
            )
            self._keep_sample(x, rows.y, rows.weights)
            problem = self._pose(self._features.expand(x), rows.y, rows.weights)
            self._finish(path_tasks(problem), start)
        return self

    def decision_function(self, X: Any, cost: Any = None) -> np.ndarray:
        """Return a score that is above zero for ``pos_label_``; shape (n, k) for a list of costs.

        It is the cost at which the decision flips less ``cost`` or, without ``noncrossing``, the
        machine's own margin.
        """
        frame = self._read(X)
        costs = self._costs(self.cost if cost is None else cost)
        if self.noncrossing:
            return np.subtract.outer(self._flip_points(frame), costs)
        coefficients = self.path_(costs)
        return self._by_chunks(frame, lambda design, _: evaluate(design, coefficients))

    def predict(self, X: Any, cost: Any = None) -> np.ndarray:
        """Predict labels at one cost, by default ``cost``, or at a list of k as shape (n, k)."""
        positive = self.decision_function(X, cost) > 0
        return self.classes_[np.where(positive, self._positive, 1 - self._positive)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of ``classes_``, from the cost at which each decision flips."""
        flips = self._flip_points(self._read(X))
        return np.column_stack([1 - flips, flips] if self._positive else [flips, 1 - flips])

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's effect on the margin at the costs ``at``.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``. On a curved basis an effect is the average marginal one.
        """
        check_is_fitted(self, "path_")
        costs = self._costs(at).ravel()
        return self._effects(pd.Index(costs), costs, coverage)

    def _find_range(self, rate: float) -> tuple[float, float]:
        if is_auto(self.cost_range):
            low = rate / 10 if rate < 0.15 else 0.05
            high = 1 - (1 - rate) / 10 if rate > 0.85 else 0.95
            return float(min(low, self.cost)), float(max(high, self.cost))
        return read_range("cost_range", self.cost_range, (0, 1))

    def _costs(self, costs: Any) -> np.ndarray:
        return read_levels("cost", costs, self.cost_range_, "cost_range")

    def _kernels(self, curved: Features, x: np.ndarray, weights: np.ndarray) -> list[Features]:
        # Beside the terms themselves, whose variance is far larger, a kernel would be drowned out.
        bare = replace(curved, linear=False, curves=())
        return [bare.with_kernel(x, weights, sharpness) for sharpness in (1.0, 4.0)]

    def _pose(
        self, design: np.ndarray, target: np.ndarray, weights: np.ndarray, *extra: np.ndarray
    ) -> Problem:
        ends = np.array(self.cost_range_)[:, None]
        low, high = -ends * weights * (target < 0), (1 - ends) * weights * (target > 0)
        bounds = Bounds.linear(self.cost_range_, low, high)
        return Problem(design, target, bounds, self.cost_range_, center=0.0, spread=1.0)

    def _trial(self, features: Features, x: np.ndarray, signs: np.ndarray, split: Split) -> Trial:
        # Each class is thinned on its own, so that a rare one keeps its rows.
        chosen, weights = [], []
        for sign in (-1, 1):
            rows = np.flatnonzero(signs[split.train] == sign)
            few = rows[thin(len(rows), 1_000)]
            chosen.append(split.train[few])
            weights.append(split.train_weights[few] * len(rows) / max(len(few), 1))
        train = np.concatenate(chosen)
        problem = self._pose(features.expand(x[train]), signs[train], np.concatenate(weights))
        held_out, positive = features.expand(x[split.test]), signs[split.test] > 0

        def losses(fit: Any) -> np.ndarray:
            # Twice the cost of a row's decisions, summed over all θ, is its Brier score.
            return (_flip_points(held_out, *self._tabulate(fit.path, 41)) - positive) ** 2

        # Below this the margin is all but hard, and every cost gets the same overconfident model.
        return Trial(path_tasks(problem), losses, least_alpha=problem.X.var(axis=0).sum() / 100)

    def _tabulate(self, path: Path, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return costs over the range, closer together near 0 and 1, and the path at them."""
        low, high = self.cost_range_
        odds = logit(np.clip(self.cost_range_, 1e-9, 1 - 1e-9))
        crowded = expit(np.linspace(odds[0], odds[1], size // 2)[1:-1])
        costs = np.unique(np.clip(np.append(np.linspace(low, high, size), crowded), low, high))
        return costs, path(costs)

    def _flip_points(self, frame: pd.DataFrame) -> np.ndarray:
        costs, coefficients = self._tabulate(self.path_, 161)
        return self._by_chunks(frame, lambda design, _: _flip_points(design, costs, coefficients))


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
