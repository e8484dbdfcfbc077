"""A classifier for every ratio of error costs, from one fit."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ...estimator import Fitted, TwoClassMixin, model_of
from ...inspection.scores import RowScores
from ...inspection.unfamiliar import average_probabilities
from ...metrics.alignment import require_aligned
from ...metrics.money import read_costs
from ...solvers.threads import using_threads
from ...tables.classes import find_classes, find_positive
from ...tables.data import RowSource
from ...tables.options import check_choice, check_fraction, is_auto, read_levels, read_range
from ...warnings import warn
from ..core.base import PathEstimator
from ..core.drivers import drivers_table
from ..core.options import Options
from .decisions import flag_rows
from .effects import cost_effects, cost_probe, score_out_of_fold
from .family import Costs
from .fitting import fit_costs
from .prediction import first_stage_classifier, first_stage_kind, margins, probability

_MOST_LISTED_COSTS = 20  # as many as there are rows may be chance up to here


@dataclass(eq=False, repr=False, kw_only=True)
class CostPathClassifier(TwoClassMixin, PathEstimator):
    """The best decision at every cost θ of a false positive, from one fit.

    A false negative costs 1 − θ, so a row is called positive when its probability exceeds θ. By
    default that probability comes from a first stage: logistic regressions and boosted trees,
    blended and calibrated out of fold. The exact path of support vector machines is then solved
    on its score, and counts in the probability as far as it helps on held-out rows.

    With no first stage the path is on the columns themselves. For y = ±1 and φ the ``basis``, it
    minimises

        ∫ Σ_i c_i(θ) max(0, 1 − y_i (b_θ + φ(x_i)·β_θ)) + alpha · β_θᵀ D⁻¹ β_θ dθ,

    where c_i is 1 − θ for a positive row and θ for a negative one (Takeuchi et al., Eq. 8). The
    cost at which a row's decision flips is then its probability of being positive.

    Parameters
    ----------
    cost : float
        The θ that ``predict`` uses by default.
    cost_range : "auto" or (float, float)
        The costs to fit: 0.05 to 0.95, widened to a tenth of a rare class's share of the rows.
    pos_label : label, optional
        The positive class; by default ``classes_[1]``.
    first_stage : "auto", "trees", None or classifier
        ``"auto"`` blends logistic regressions and trees by their held-out loss; but it is ``None``
        if any of ``alpha``, ``basis``, ``share``, ``solver``, ``standardize`` or ``noncrossing``
        is set. A classifier is calibrated out of fold.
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
        ``QuantilePathRegressor``; after a first stage they describe the path on its score, except
        ``column_shares_``, which is each column's part in the log odds.
    first_stage_kind_ : "logistic", "trees", "blend", "classifier" or None
        What the first stage came to.
    first_stage_ : classifier or None
        The fitted copy of a classifier given as ``first_stage``.
    """

    cost: float = 0.5
    cost_range: Any = "auto"
    pos_label: Any = None
    first_stage: Any = "auto"
    noncrossing: bool = True
    cv: Any = "auto"

    classes_ = Fitted("family.classes")
    pos_label_ = Fitted(lambda model: model.family.classes.tolist()[model.family.positive])
    cost_range_ = Fitted("family.span")
    first_stage_kind_ = Fitted(first_stage_kind)
    first_stage_ = Fitted(first_stage_classifier)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit every cost. A row of weight k counts as k copies of that row."""
        check_fraction("cost", self.cost)
        options, data = Options.of(self), self._data(X, y, sample_weight, groups, labels=True)
        classes = find_classes(data.y)
        positive = find_positive(classes, self.pos_label)
        family = Costs(self._find_range(data.mean(data.y == classes[positive])), classes, positive)
        with using_threads(self.n_jobs):
            self.model_ = fit_costs(family, data, self._first_stage(), options)
        return self

    def decision_function(self, X: Any, cost: Any = None) -> np.ndarray:
        """Return a score that is above zero for ``classes_[1]``; shape (n, k) for a list of costs.

        It is the probability of ``pos_label_`` less ``cost`` or, without ``noncrossing``, the
        machine's own margin; and minus that if ``pos_label_`` is ``classes_[0]``.
        """
        with self._reading(X) as frame:
            scores = self._margins(frame, self.cost if cost is None else cost)
        return scores if self.model_.family.positive else -scores

    def predict(
        self,
        X: Any,
        cost: Any = None,
        *,
        false_positive: Any = None,
        false_negative: Any = None,
        budget: float | None = None,
    ) -> np.ndarray:
        """Predict the labels that are expected to cost least.

        Parameters
        ----------
        cost : float or list of floats, optional
            θ, by default the estimator's ``cost``. A list of k gives shape (n, k).
        false_positive, false_negative : float or one value a row, optional
            What each error costs, in any unit and any ratio, in place of ``cost``.
        budget : float or int, optional
            Call at most this share, or this count, of the rows positive: those with the greatest
            expected saving. If no cost is named, here or in the estimator, they are simply the
            most probable ones.
        """
        require_aligned(X, false_positive=false_positive, false_negative=false_negative)
        with self._reading(X) as frame:
            if false_positive is None and false_negative is None and budget is None:
                flagged = self._margins(frame, self.cost if cost is None else cost) > 0
            else:
                prices = self._prices(len(frame), cost, false_positive, false_negative)
                flagged = self._decide(frame, *prices, budget)
        if flagged.ndim == 2 and flagged.shape[1] == len(flagged) > _MOST_LISTED_COSTS:
            warn(
                "cost has as many values as X has rows, and a list of costs gives a column for "
                "each. For one cost a row, pass false_positive=cost, false_negative=1 - cost."
            )
        return self.classes_[(flagged == self.model_.family.positive).astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of ``classes_``. Each is the cost at which a decision flips."""
        with self._reading(X) as frame:
            chance = self._probability(frame)
        return np.column_stack([1 - chance, chance][:: 1 if self.model_.family.positive else -1])

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's effect on the score for ``pos_label_`` at the costs ``at``.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the limits ``lower``
        and ``upper``. After a first stage an effect is the average finite difference of the
        probability, which is the same at every cost. With none it is on the machine's margin, and
        on a curved basis the average marginal one.
        """
        costs = self._costs(at).ravel()
        with using_threads(self.n_jobs):
            return cost_effects(self.model_, costs, coverage, self.random_state)

    def drivers(self, at: Any = None) -> pd.DataFrame:
        """Return the columns, the most important first, judged on stored rows out of fold.

        ``importance`` and ``se`` are the rise in the cost of a row's decision when the column is
        shuffled, at the cost ``at`` or averaged over all from 0 to 1. ``change`` is the average
        change in the probability of ``pos_label_`` as the column goes from ``low`` to ``high``:
        its 10th and 90th percentiles, or its two most different common categories.
        """
        model, costs = model_of(self), None if at is None else self._costs(at).ravel()
        with using_threads(self.n_jobs):
            return drivers_table(cost_probe(model, costs, self.random_state), self.random_state)

    def _held_out(self, rows: RowSource) -> RowScores | None:
        with using_threads(self.n_jobs):
            return score_out_of_fold(self.model_, rows)

    def _probability(self, frame: pd.DataFrame) -> np.ndarray:
        return average_probabilities(self.profile_, frame, partial(probability, self.model_))

    def _first_stage(self) -> Any:
        """Return ``first_stage``, where options that fix the path make "auto" None."""
        if hasattr(self.first_stage, "fit"):
            return self.first_stage
        check_choice("first_stage, unless a classifier,", self.first_stage, ["auto", "trees", None])
        is_fixed = self._fixes_path() or not self.noncrossing
        return None if self.first_stage == "auto" and is_fixed else self.first_stage

    def _margins(self, frame: pd.DataFrame, cost: Any) -> np.ndarray:
        """Scores that are above zero for ``pos_label_``."""
        costs = self._costs(cost)
        if self.noncrossing:
            return np.subtract.outer(self._probability(frame), costs)
        return margins(self.model_, frame, costs)

    def _prices(
        self, n_rows: int, cost: Any, false_positive: Any, false_negative: Any
    ) -> tuple[Any, Any]:
        if false_positive is None and false_negative is None:
            if np.ndim(cost):
                raise ValueError("With a budget, give one cost and not a list.")
            cost = self.cost if cost is None and self.cost != 0.5 else cost
            theta = 0.0 if cost is None else self._costs(cost)
            return theta, 1 - theta
        if cost is not None:
            raise ValueError("Give either cost, or false_positive and false_negative; not both.")
        return read_costs(false_positive, false_negative, n_rows)

    def _decide(self, frame: pd.DataFrame, alarm: Any, miss: Any, budget: Any) -> np.ndarray:
        """Flag rows, given what a false alarm and a miss cost."""
        if not self.noncrossing and budget is None and np.ndim(alarm + miss) == 0 < alarm + miss:
            theta, (low, high) = alarm / (alarm + miss), self.cost_range_
            if low <= theta <= high:  # the exact path has a machine for this very ratio
                return self._margins(frame, theta) > 0
        return flag_rows(self._probability(frame), alarm, miss, budget)

    def _find_range(self, rate: float) -> tuple[float, float]:
        if is_auto(self.cost_range):
            low = rate / 10 if rate < 0.15 else 0.05
            high = 1 - (1 - rate) / 10 if rate > 0.85 else 0.95
            return float(min(low, self.cost)), float(max(high, self.cost))
        return read_range("cost_range", self.cost_range, (0, 1))

    def _costs(self, costs: Any) -> np.ndarray:
        return read_levels("cost", costs, self.cost_range_, "cost_range")
