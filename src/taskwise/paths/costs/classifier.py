"""A classifier for every ratio of error costs, from one fit."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from ...estimator import Fitted, model_of
from ...inspection.explanations import explanation_frame
from ...inspection.scores import RowScores
from ...inspection.unfamiliar import average_probabilities
from ...metrics.alignment import require_aligned
from ...metrics.money import read_cost_matrix, read_costs
from ...solvers.threads import using_threads
from ...tables.classes import find_classes, find_label, find_positive
from ...tables.data import Data
from ...tables.options import check_choice, check_fraction, is_auto, read_levels, read_range
from ...warnings import warn
from ...wording import quote
from ..core.base import PathEstimator
from ..core.drivers import drivers_table
from ..core.model import PathModel
from ..core.options import Options
from .decisions import flag_rows
from .effects import cost_effects, cost_probe, score_out_of_fold
from .explanation import explain_many, explain_two
from .family import Costs
from .fitting import fit_costs, fit_many
from .many import MAX_CLASSES, ManyClassModel, only_for_two
from .prediction import first_stage_classifier, first_stage_kind, margins, probability

_MOST_LISTED_COSTS = 20  # as many as there are rows may be chance up to here


def _is_many(model: object) -> bool:
    return isinstance(model, ManyClassModel)


@dataclass(eq=False, repr=False, kw_only=True)
class CostPathClassifier(ClassifierMixin, PathEstimator):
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

    With 3 to 50 classes the first stage is multinomial, there is no path, and ``predict`` takes a
    matrix of ``costs``.

    Parameters
    ----------
    task : column, or list of groupings, optional
        As for ``AdditiveClassifier``, on which the first stage then builds. A known group gets its
        own level, and a new one the population's.
    cost : float
        The θ that ``predict`` uses by default.
    cost_range : "auto" or (float, float)
        The costs to fit: 0.05 to 0.95, widened to a tenth of a rare class's share of the rows.
    pos_label : label, optional
        The positive class; by default ``classes_[1]``.
    first_stage : "auto", "trees", None or classifier
        ``"auto"`` blends logistic regressions and trees by their held-out loss; but it is ``None``
        if any of ``alpha``, ``basis``, ``share``, ``solver``, ``standardize`` or ``noncrossing``
        is set and there is no ``task``. A classifier is calibrated out of fold.
    noncrossing : bool
        Nest the decisions, so that a row that is positive at one cost is so at all lower ones.
        ``False`` reads the exact path.
    alpha, share, basis, tol, solver, categorical, standardize, cv, max_iter, n_jobs, random_state
        As in ``QuantilePathRegressor``.
    weight_kind : "frequency" or "precision"

    Attributes
    ----------
    classes_, pos_label_, cost_range_
        The labels; of two, the positive one and the costs fitted. Other attributes are those of
        ``QuantilePathRegressor``; after a first stage they describe the path on its score, except
        ``column_shares_``, which is each column's part in the log odds.
    first_stage_kind_ : "logistic", "trees", "blend", "classifier" or None
        What the first stage came to.
    first_stage_ : classifier or None
        The fitted copy of a classifier given as ``first_stage``.
    """

    task: Any = None
    cost: float = 0.5
    cost_range: Any = "auto"
    pos_label: Any = None
    first_stage: Any = "auto"
    noncrossing: bool = True
    cv: Any = "auto"

    classes_ = Fitted(lambda model: (model if _is_many(model) else model.family).classes)
    n_iter_ = Fitted(lambda model: 1 if _is_many(model) else model.representation.n_iter)
    pos_label_ = Fitted(lambda model: model.family.classes.tolist()[model.family.positive])
    cost_range_ = Fitted("family.span")
    first_stage_kind_ = Fitted(first_stage_kind)
    first_stage_ = Fitted(first_stage_classifier)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit every cost. A row of weight k counts as k copies of that row."""
        check_fraction("cost", self.cost)
        options, data = Options.of(self), self._data(X, y, sample_weight, groups, labels=True)
        classes = find_classes(data.y, MAX_CLASSES)
        if len(classes) > 2:
            self._refuse_options_for_two(classes)
            with using_threads(self.n_jobs):
                self.model_: Any = fit_many(classes, data, self._first_stage(), self.task, options)
            return self
        positive = find_positive(classes, self.pos_label)
        family = Costs(self._find_range(data.mean(data.y == classes[positive])), classes, positive)
        with using_threads(self.n_jobs):
            self.model_ = fit_costs(family, data, self._first_stage(), self.task, options)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self._options_for_two()
        return tags

    def decision_function(self, X: Any, cost: Any = None) -> np.ndarray:
        """Return a score that is above zero for ``classes_[1]``; shape (n, k) for a list of costs.

        It is the probability of ``pos_label_`` less ``cost`` or, without ``noncrossing``, the
        machine's own margin; and minus that if ``pos_label_`` is ``classes_[0]``. With many
        classes it is ``predict_proba``.
        """
        if cost is None and _is_many(model_of(self)):
            return self.predict_proba(X)
        self._of_two("cost")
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
        costs: pd.DataFrame | None = None,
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
        costs : DataFrame, optional
            For any number of classes, ``costs.loc[truth, decision]``. A column need not be a class,
            as with "refer". Without it, a model of many classes predicts the likeliest.
        """
        for_two = {"cost": cost, "budget": budget}
        for_two |= {"false_positive": false_positive, "false_negative": false_negative}
        given = [name for name, value in for_two.items() if value is not None]
        if costs is not None:
            if given:
                raise ValueError(f"Give either costs, which is a matrix, or {given[0]}; not both.")
            matrix, decisions = read_cost_matrix(costs, self.classes_)
            return decisions[np.argmin(self.predict_proba(X) @ matrix, axis=1)]
        if given:
            self._of_two(given[0])
        if _is_many(model_of(self)):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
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
            if _is_many(model := self.model_):
                return average_probabilities(self.profile_, frame, model.probabilities)
            chance = self._probability(frame)
        return np.column_stack([1 - chance, chance][:: 1 if self.model_.family.positive else -1])

    def explain(self, X: Any, *, label: Any = None) -> pd.DataFrame:
        """Split each row's log odds into ``(baseline)`` and one part for each column of ``X``.

        The parts are Shapley values. They are for the class ``label`` against the rest: by default
        ``pos_label_`` or, of many classes, each row's likeliest.
        """
        with self._reading(X) as frame:
            model, at = self.model_, None if label is None else find_label(self.classes_, label)
            if _is_many(model):
                parts = explain_many(model, frame, self.profile_, at)
            else:
                at = model.family.positive if at is None else at
                parts = explain_two(model, frame, self.profile_).times(
                    1 if at == model.family.positive else -1
                )
        name = "the likeliest class" if at is None else self.classes_[at]
        return explanation_frame(parts, model.schema, X, f"the log odds of {name}")

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's effect on the score for ``pos_label_`` at the costs ``at``.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the limits ``lower``
        and ``upper``. After a first stage an effect is the average finite difference of the
        probability, which is the same at every cost. With none it is on the machine's margin, and
        on a curved basis the average marginal one.
        """
        model, costs = self._of_two("effects"), self._costs(at).ravel()
        with using_threads(self.n_jobs):
            return cost_effects(model, costs, coverage, self.random_state)

    def drivers(self, at: Any = None) -> pd.DataFrame:
        """Return the columns, the most important first, judged on stored rows out of fold.

        ``importance`` and ``se`` are the rise in the cost of a row's decision when the column is
        shuffled, at the cost ``at`` or averaged over all from 0 to 1. ``change`` is the average
        change in the probability of ``pos_label_`` as the column goes from ``low`` to ``high``:
        its 10th and 90th percentiles, or its two most different common categories.

        With many classes the loss is the log loss, and ``change`` is that of the class that gains
        most, which a further column ``label`` names.
        """
        if at is None and _is_many(model_of(self)):
            with using_threads(self.n_jobs):
                return self.model_.drivers(self.random_state)
        model, costs = self._of_two("at"), None if at is None else self._costs(at).ravel()
        with using_threads(self.n_jobs):
            return drivers_table(cost_probe(model, costs, self.random_state), self.random_state)

    def _held_out(self, rows: Data) -> RowScores | None:
        with using_threads(self.n_jobs):
            if _is_many(self.model_):
                return self.model_.score_out_of_fold(rows)
            return score_out_of_fold(self.model_, rows)

    def _probability(self, frame: pd.DataFrame) -> np.ndarray:
        return average_probabilities(self.profile_, frame, partial(probability, self.model_))

    def _first_stage(self) -> Any:
        """Return ``first_stage``, where options that fix the path make "auto" None."""
        if hasattr(self.first_stage, "fit"):
            return self.first_stage
        check_choice("first_stage, unless a classifier,", self.first_stage, ["auto", "trees", None])
        is_fixed = self.task is None and (self._fixes_path() or not self.noncrossing)
        return None if self.first_stage == "auto" and is_fixed else self.first_stage

    def _options_for_two(self) -> list[str]:
        """Name the options set that speak of a positive class, or of a path over its cost."""
        is_set = {
            "pos_label": self.pos_label is not None,
            "cost": self.cost != 0.5,
            "cost_range": not is_auto(self.cost_range),
            "first_stage=None": self.first_stage is None,
            "An option of the path, such as alpha,": self._fixes_path() or not self.noncrossing,
        }
        return [name for name, flag in is_set.items() if flag]

    def _refuse_options_for_two(self, classes: np.ndarray) -> None:
        if names := self._options_for_two():
            raise ValueError(
                f"Only binary classification is supported with these options. {names[0]} has a "
                f"meaning only for two classes, and the target has {len(classes)}: "
                f"{quote(classes)}. Leave it out, and give predict a matrix of costs."
            )

    def _of_two(self, subject: str) -> PathModel[Costs]:
        """Return the model, or say that ``subject`` needs one of two classes."""
        if _is_many(model := model_of(self)):
            raise ValueError(only_for_two(subject, model))
        return model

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
