"""A convex combination of several models, with weights of its own for each task."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from sklearn.base import RegressorMixin, clone
from sklearn.utils import Tags, get_tags

from ..estimator import Estimator, Fitted, model_of
from ..grouped.cautions import warn_of_data
from ..parallel import map_fits
from ..tables.data import Data
from ..tables.inputs import find_column
from ..tables.schema import Schema
from ..tables.splits import Split, make_splits
from ..warnings import UnseenTaskWarning, expecting
from ..wrappers.refit import predict_quietly, refit, table_for
from ..wrappers.weighting import fit_weighted

# Candidates for how many rows' worth of the common weights each task is given, strongest first.
PRIOR_ROWS = (np.inf, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0)


@dataclass(eq=False, repr=False)
class BlendOptions:
    estimators: Any
    task: Any
    _: KW_ONLY
    weight_kind: str = "frequency"
    cv: Any = 5
    n_jobs: int | None = None
    random_state: Any = 0


@dataclass(frozen=True, eq=False)
class BlendModel:
    schema: Schema
    members: list[Any]
    weights: pd.DataFrame
    common_weights: pd.Series
    prior_rows: float

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        weights = np.vstack([self.weights, self.common_weights])[self.schema.codes(frame)]
        # The members would each repeat a warning, so only the first may warn of a category.
        first, *others = self.members
        with expecting(UnseenTaskWarning):
            columns = [np.ravel(first.predict(table_for(first, frame)))]
        columns += [predict_quietly(member, frame) for member in others]
        return np.sum(weights * np.column_stack(columns), axis=1)

    def refit(self, data: Data) -> Self:
        weights = self.weights.copy()
        absent = np.bincount(self.schema.codes(data.frame) + 1, minlength=len(weights) + 1) == 0
        weights.iloc[absent[1:]] = self.common_weights.to_numpy()
        members = [refit(member, *data.arguments) for member in self.members]
        return replace(self, members=members, weights=weights)


class BlendRegressor(BlendOptions, RegressorMixin, Estimator):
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
    weight_kind : "frequency" or "precision"
        Whether a weight counts copies of its row, or only how much it matters beside the others.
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

    weights_ = Fitted()
    common_weights_ = Fitted()
    prior_rows_ = Fitted()
    estimators_ = Fitted("members")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the members, and weigh them by their predictions of rows they did not see."""
        data = self._data(X, y, sample_weight, groups)
        warn_of_data(data)
        self.model_ = fit_blend(self, data)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A task not seen in fit gets the common weights, with one warning."""
        return model_of(self).predict(self._frame(X))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With ``deep``, also each member and its options, under its name or else its position."""
        params = super().get_params(deep)
        with suppress(ValueError):  # `fit` says what is wrong with the list
            for name, model in _named(self.estimators).items() if deep else ():
                params.setdefault(str(name), model)
                params |= {f"{name}__{key}": value for key, value in model.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set options, a member's as ``name__option``, or replace a member as ``name``."""
        self.estimators = params.pop("estimators", self.estimators)
        if replaced := {key for key in params if "__" not in key} - set(self.get_params(False)):
            named = {str(name): model for name, model in _named(self.estimators).items()}
            named |= {name: params.pop(name) for name in replaced & set(named)}
            has_names = any(isinstance(item, tuple) for item in self.estimators)
            self.estimators = list(named.items() if has_names else named.values())
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = _named(self.estimators).values()
        tags.input_tags.allow_nan = all(get_tags(model).input_tags.allow_nan for model in members)
        return tags


def fit_blend(options: BlendOptions, data: Data) -> BlendModel:
    named, frame, weights = _named(options.estimators), data.frame, data.weights
    schema = Schema.learn(frame, weights, find_column(frame, options.task, "task"))
    codes = schema.codes(frame)
    splits = make_splits(options.cv, data, codes, options.random_state)
    members = map_fits(
        partial(_fit_member, data), [*named.values()], options.n_jobs, "Fitting the models"
    )
    errors = map_fits(
        partial(_errors, members, data), splits, options.n_jobs, "Weighing the models"
    )
    products = np.zeros((len(splits), len(schema.tasks), len(members), len(members)))
    for fold, error in enumerate(errors):
        test = splits[fold][1]
        outer = np.einsum("i,iq,ir->iqr", weights[test], error, error)
        np.add.at(products[fold], codes[test], outer)
    sizes = np.array([weights[test].sum() for _, test in splits])

    prior_rows, total = _choose_prior(products, sizes), products.sum(axis=0)
    by_task = _task_weights(total, sizes.sum(), prior_rows)
    common = pd.Series(simplex_minimum(total.sum(axis=0)), list(named))
    table = pd.DataFrame(by_task, schema.tasks.labels, list(named))
    return BlendModel(schema, members, table, common, prior_rows)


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
    return np.array([simplex_minimum(task + prior_rows * common) for task in products])


def _choose_prior(products: np.ndarray, sizes: np.ndarray) -> float:
    """Score the weights that the other folds' errors give on each fold's."""
    total = products.sum(axis=0)
    losses = np.zeros(len(PRIOR_ROWS))
    for fold, held_out in enumerate(products):
        others = np.delete(products, fold, axis=0).sum(axis=0)
        for index, prior_rows in enumerate(PRIOR_ROWS):
            weights = _task_weights(others, sizes.sum() - sizes[fold], prior_rows)
            losses[index] += np.einsum("tq,tqr,tr->", weights, held_out, weights)
    rounding = 1e-9 * np.einsum("tqq->", total)
    return PRIOR_ROWS[int(np.argmax(losses <= losses.min() + rounding))]


def _fit_member(data: Data, model: Any) -> Any:
    return fit_weighted(clone(model), table_for(model, data.frame), data.y, data.weights)


def _errors(models: list[Any], data: Data, split: Split) -> np.ndarray:
    train, test = map(data.take, split)
    refitted = (refit(model, *train.arguments) for model in models)
    return np.column_stack([test.y - predict_quietly(model, test.frame) for model in refitted])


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
