"""A convex combination of several models, with weights of its own for each task."""

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ..progress import track
from ..tables.data import Data
from ..tables.inputs import find_column, read_features, read_training
from ..tables.splits import make_splits
from ..tables.tasks import TaskIndex
from ..warnings import UnseenTaskWarning, expecting
from .refit import fit_weighted, predict_quietly, refit, table_for

# Candidates for how many rows' worth of the common weights each task is given, strongest first.
PRIOR_ROWS = (np.inf, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0)


class BlendRegressor(RegressorMixin, BaseEstimator):
    """Miller and Zhang's combined estimate (Eq. 16 to 18), with weights chosen out of fold.

    A row of task t is predicted as ``Σ_q θ_tq ŷ_q``, with θ_t ≥ 0 and summing to 1. θ_t minimises
    the squared error of the task's out-of-fold predictions, plus ``prior_rows_`` times the mean
    squared error over all tasks, which shrinks small tasks to the common weights. That number is
    itself cross-validated. The members are tuned once, on all rows.

    Parameters
    ----------
    estimators : list of regressors, or of (name, regressor)
        Each receives every column of ``X``, the task's included.
    task : column name or position
    cv : int, splitter or list of splits
        A number means folds within tasks.
    n_jobs : int, optional
        Fits to run at once.
    random_state : int, RandomState or None
        Seeds the folds.

    Attributes
    ----------
    weights_ : DataFrame
        One row a task, one column a model.
    common_weights_ : Series
        The best single set of weights, which a task not seen in fit gets.
    prior_rows_ : float
        Infinite when weights per task did no better than common ones.
    estimators_ : list
        The members, fitted to all rows.
    """

    def __init__(
        self,
        estimators: Any,
        task: Any,
        *,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimators = estimators
        self.task = task
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members, and weigh them by their predictions of rows they did not see."""
        members = _named(self.estimators)
        frame, y, weights, kept = read_training(self, X, y, sample_weight)
        self._task_column = find_column(frame, self.task, "task")
        self._tasks = TaskIndex.learn(frame[self._task_column])
        codes = self._tasks.codes(frame[self._task_column])
        splits = make_splits(self.cv, Data(frame, y, weights, kept=kept), codes, self.random_state)
        self.estimators_ = Parallel(n_jobs=self.n_jobs)(
            delayed(fit_weighted)(clone(model), table_for(model, frame), y, weights)
            for model in members.values()
        )
        errors = Parallel(n_jobs=self.n_jobs, return_as="generator")(
            delayed(_errors)(self.estimators_, frame, y, weights, split) for split in splits
        )
        products = np.zeros((len(splits), len(self._tasks), len(members), len(members)))
        for fold, error in enumerate(track(errors, "Weighing the models", len(splits))):
            test = splits[fold][1]
            outer = np.einsum("i,iq,ir->iqr", weights[test], error, error)
            np.add.at(products[fold], codes[test], outer)
        sizes = np.array([weights[test].sum() for _, test in splits])

        self.prior_rows_ = _choose_prior(products, sizes)
        total = products.sum(axis=0)
        self.weights_ = pd.DataFrame(
            _task_weights(total, sizes.sum(), self.prior_rows_), self._tasks.labels, list(members)
        )
        self.common_weights_ = pd.Series(simplex_minimum(total.sum(axis=0)), list(members))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A task not seen in fit gets the common weights, with one warning."""
        check_is_fitted(self, "weights_")
        frame = read_features(self, X, reset=False)
        codes = self._tasks.codes(frame[self._task_column])
        weights = np.vstack([self.weights_, self.common_weights_])[codes]
        # The members would each repeat a warning, so only the first may warn of a category.
        first, *others = self.estimators_
        with expecting(UnseenTaskWarning):
            columns = [np.ravel(first.predict(table_for(first, frame)))]
        columns += [predict_quietly(model, frame) for model in others]
        return np.sum(weights * np.column_stack(columns), axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = _named(self.estimators).values()
        tags.input_tags.allow_nan = all(get_tags(model).input_tags.allow_nan for model in members)
        return tags

    def _refit(self, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray) -> Self:
        model = copy(self)
        model.estimators_ = [refit(member, frame, y, weights) for member in self.estimators_]
        model.weights_ = self.weights_.copy()
        present = np.isin(np.arange(len(self._tasks)), self._tasks.codes(frame[self._task_column]))
        model.weights_.iloc[~present] = self.common_weights_.to_numpy()
        return model


def simplex_minimum(products: np.ndarray) -> np.ndarray:
    """The weights θ ≥ 0, summing to 1, that minimise ``θᵀ products θ``."""
    size = len(products)
    # The small ridge makes models that tie share their weight equally.
    scaled = products / (np.trace(products) or 1.0) + 1e-10 * np.eye(size)
    # The minimum of vᵀAv + (1 − Σv)² over v ≥ 0 is a multiple of the answer.
    system = np.vstack([np.linalg.cholesky(scaled).T, np.ones(size)])
    solution = nnls(system, np.eye(size + 1)[-1])[0]
    return solution / solution.sum()


def _task_weights(products: np.ndarray, n_rows: float, prior_rows: float) -> np.ndarray:
    common = products.sum(axis=0) / (n_rows or 1.0)
    if np.isinf(prior_rows):
        return np.tile(simplex_minimum(common), (len(products), 1))
    return np.array([simplex_minimum(own + prior_rows * common) for own in products])


def _choose_prior(products: np.ndarray, sizes: np.ndarray) -> float:
    """Score the weights that the other folds' errors give on each fold's own."""
    total = products.sum(axis=0)
    losses = np.zeros(len(PRIOR_ROWS))
    for fold, own in enumerate(products):
        others = np.delete(products, fold, axis=0).sum(axis=0)
        for index, prior_rows in enumerate(PRIOR_ROWS):
            weights = _task_weights(others, sizes.sum() - sizes[fold], prior_rows)
            losses[index] += np.einsum("tq,tqr,tr->", weights, own, weights)
    rounding = 1e-9 * np.einsum("tqq->", total)
    return PRIOR_ROWS[int(np.argmax(losses <= losses.min() + rounding))]


def _errors(
    models: list[Any],
    frame: pd.DataFrame,
    y: np.ndarray,
    weights: np.ndarray,
    split: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    train, test = split
    refitted = (refit(model, frame.iloc[train], y[train], weights[train]) for model in models)
    return np.column_stack([y[test] - predict_quietly(m, frame.iloc[test]) for m in refitted])


def _named(estimators: Any) -> dict[Any, Any]:
    """The members by the names given, or else by position."""
    given = estimators if isinstance(estimators, list | tuple) else []
    pairs = [item if isinstance(item, tuple) else (at, item) for at, item in enumerate(given)]
    if not pairs or not all(len(pair) == 2 and hasattr(pair[1], "fit") for pair in pairs):
        raise ValueError(
            "estimators must be a list of regressors, or of (name, regressor) pairs; "
            f"got {estimators!r}."
        )
    if len(dict(pairs)) < len(pairs):
        raise ValueError("Two of the estimators have the same name. Rename one.")
    return dict(pairs)
