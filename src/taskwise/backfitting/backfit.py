"""Miller and Zhang's additive model, fitted by backfitting."""

from collections.abc import Hashable, Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin, clone

from ..estimator import Estimator, Fitted, model_of
from ..grouped.cautions import warn_of_data
from ..progress import track
from ..tables.data import Data
from ..tables.encoding import Encoding
from ..tables.inputs import find_column, find_columns
from ..tables.options import check_choice, check_count, check_positive
from ..tables.schema import Schema
from ..tables.splits import make_splits
from .backfit_model import BackfitModel, Backfitting
from .parts import Columns
from .stopping import Convergence, Scorer, criterion_scorer, held_out_scorer, run_until_stopped
from .svr import MultiTaskSVR


@dataclass(eq=False, repr=False)
class BackfitOptions:
    task: Any
    _: KW_ONLY
    linear: Any = "task_means"
    smooth: Any = "all"
    linear_model: Any = None
    smoother: Any = None
    stop: Any = "converged"
    order: str = "linear_first"
    task_variance: str | None = "weight"
    categorical: Any = None
    standardize: bool = True
    weight_kind: str = "frequency"
    cv: Any = 3
    tol: float | str = "auto"
    max_iter: int = 100
    random_state: Any = 0


class BackfitRegressor(BackfitOptions, RegressorMixin, Estimator):
    """``y = Xβ + f(z) + ε`` with Var ε = σ_t² in task t, by Miller and Zhang's Algorithms 1 and 2.

    The linear model and the smoother take turns to fit each other's residuals. Each σ_t² is
    estimated once, from the residuals of the linear part alone. Either model tunes itself on the
    first residuals that it sees, and keeps that tuning.

    Parameters
    ----------
    task : column name or position
    linear : "task_means", "all" or list of columns
        The design X: one mean for each task, or these columns and an intercept.
    smooth : "all" or list of columns
    linear_model, smoother : regressor, optional
        By default weighted least squares and ``MultiTaskSVR``. A model with a ``task`` parameter
        gets the task column and its own columns as they are; any other gets them encoded.
    stop : "converged", "ev", "mse", "aic", "bic", callable or int
        "converged" is Algorithm 1, and a number is that many half steps, the paper's K. The
        others are Algorithm 2, and keep the last half step that improved the metric.
        "ev", "mse" and ``stop(y_true, y_pred)``, a score for which higher is better, are measured
        on held-out rows, since on training rows they would only improve.
    order : "linear_first" or "smooth_first"
    task_variance : "weight", "standardize" or None
        Weight the rows of both parts by 1 / σ_t²; or weight the linear part so, and give the
        smoother the residuals divided by σ_t (the paper's section 4.1); or assume equal variances.
    categorical, standardize
        As for ``MultiTaskSVR``. A smoother with a ``task`` parameter keeps its own ``standardize``.
    weight_kind : "frequency" or "precision"
        Whether a weight counts copies of its row, or only how much it matters beside the others.
    cv : int, splitter or list of splits
        The held-out rows for ``stop``; a number means folds within tasks.
    tol : float or "auto"
        Converged means that a loop moves no fitted value of the linear part by more than this
        share of the spread of ``y``. "auto" is 1e-2 for ``MultiTaskSVR`` and 1e-8 for ridge
        smoothers; any other stops between the two, as soon as its loops make no more progress.
    max_iter : int
        The most loops, of two half steps each.
    random_state : int, RandomState or None

    Attributes
    ----------
    coef_ : Series
        Task means, or coefficients in the columns' own units; None with a ``linear_model``.
    intercept_ : float
        0 for task means; None with a ``linear_model``.
    linear_model_, smoother_ : fitted regressors, or None
    task_variances_, task_weights_ : Series
        σ_t², and the weights of the rows: 1 / σ_t², scaled to a mean of 1.
    history_ : DataFrame
        One row a half step: the ``part`` fitted, training ``mse`` and ``ev``, the linear part's
        ``change``, the metric's ``score`` under Algorithm 2, and whether the step was ``kept``.
    n_iter_ : int
        Loops begun.
    """

    intercept_ = Fitted(lambda model: model.coefficients()[0])
    coef_ = Fitted(lambda model: model.coefficients()[1])
    linear_model_ = Fitted()
    smoother_ = Fitted()
    task_variances_ = Fitted(lambda model: _by_task(model, model.noise.variances, "variance"))
    task_weights_ = Fitted(lambda model: _by_task(model, model.noise.weights, "weight"))
    history_ = Fitted()
    n_iter_ = Fitted(lambda model: max(1, len(model.history) // 2))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Alternate until ``stop`` says so."""
        data = self._data(X, y, sample_weight, groups)
        warn_of_data(data)
        self.model_ = fit_backfit(self, data)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A task not seen in fit gets the overall mean as its level, with one warning."""
        return self.decompose(X).sum(axis="columns").to_numpy()

    def decompose(self, X: Any) -> pd.DataFrame:
        """The columns ``linear`` and ``smooth``, which sum to the prediction."""
        model, frame = model_of(self), self._frame(X)
        model.schema.codes(frame)
        model.schema.encoding.transform(frame)  # both warn of what is new, once for the two parts
        return pd.DataFrame(model.parts(frame), X.index if isinstance(X, pd.DataFrame) else None)


def _by_task(model: BackfitModel, values: np.ndarray, name: str) -> pd.Series:
    return pd.Series(values, model.schema.tasks.labels, name=name)


def fit_backfit(options: BackfitOptions, data: Data) -> BackfitModel:
    method = _plan(options, data)
    smoother = _new_smoother(options, method, data.frame)
    noise, steps = method.start(data, options.linear_model, smoother)
    stop: Scorer | int | None = None
    if isinstance(options.stop, Integral):
        stop = int(options.stop)
    elif options.stop in ("aic", "bic"):
        stop = criterion_scorer(options.stop, data, noise.weights[method.schema.codes(data.frame)])
    elif options.stop != "converged":
        stop = _fold_scorer(options, method, smoother, data)
    best, history = run_until_stopped(track(steps, "Backfitting"), data, method.convergence, stop)
    return BackfitModel(method, noise, best.linear.model, best.smooth.model, history)


def _plan(options: BackfitOptions, data: Data) -> Backfitting:
    if isinstance(options.stop, Integral):
        check_count("stop", options.stop)
    elif not callable(options.stop):
        check_choice("stop", options.stop, ("converged", "ev", "mse", "aic", "bic"))
    check_choice("order", options.order, ("linear_first", "smooth_first"))
    check_choice("task_variance", options.task_variance, ("weight", "standardize", None))
    check_positive("tol", options.tol, auto=True)
    check_count("max_iter", options.max_iter)

    frame = data.frame
    task = find_column(frame, options.task, "task")
    by_task = isinstance(options.linear, str) and options.linear == "task_means"
    linear = [] if by_task else find_columns(frame, options.linear, "linear", exclude=[task])
    smooth = find_columns(frame, options.smooth, "smooth", exclude=[task])
    used = [label for label in frame.columns if label in linear or label in smooth]
    schema = Schema.learn(frame, data.weights, task, used, options.categorical, options.standardize)

    def encoded(labels: list[Hashable]) -> Columns:
        sources = tuple(source for source in schema.encoding.sources if source.column in labels)
        terms = tuple(term for term in schema.encoding.terms if term.column in labels)
        return Columns(tuple(labels), Encoding(sources, terms))

    as_given = Columns(tuple(label for label in frame.columns if label in [task, *smooth]), None)
    takes_task = options.smoother is None or hasattr(options.smoother, "task")
    return Backfitting(
        schema,
        linear=None if by_task else encoded(linear),
        smooth=as_given if smooth and takes_task else encoded(smooth),
        task_variance=options.task_variance,
        first=options.order.removesuffix("_first"),
        convergence=Convergence.of(options.tol, options.smoother, options.max_iter),
        to_convergence=options.stop == "converged",
    )


def _new_smoother(options: BackfitOptions, method: Backfitting, frame: pd.DataFrame) -> Any:
    if method.smooth.encoding is not None:
        return options.smoother
    default = MultiTaskSVR(0, standardize=options.standardize, random_state=options.random_state)
    smoother = default if options.smoother is None else clone(options.smoother)
    changes: dict[str, Any] = {"task": method.schema.task_column}
    if hasattr(smoother, "categorical"):
        declared = find_columns(frame, options.categorical, "categorical")
        declared += find_columns(frame, smoother.categorical, "categorical")
        changes["categorical"] = [c for c in method.smooth.labels if c in declared] or None
    return smoother.set_params(**changes)


def _fold_scorer(options: BackfitOptions, method: Backfitting, smoother: Any, data: Data) -> Scorer:
    """Take the same half step in every fold, and score their predictions together."""
    splits = make_splits(options.cv, data, method.schema.codes(data.frame), options.random_state)
    if not splits:
        raise ValueError(
            f"stop={options.stop!r} needs held-out rows, but n_samples={len(data)} leaves "
            "none. Use stop='converged'."
        )

    def predictions(train: np.ndarray, test: np.ndarray) -> Iterator[Any]:
        noise, steps = method.start(data.take(train), options.linear_model, smoother)
        for state in steps:
            model = BackfitModel(method, noise, state.linear.model, state.smooth.model)
            yield sum(model.parts(data.frame.iloc[test]).values())

    in_step = zip(*(predictions(*split) for split in splits), strict=True)
    held_out = data.take(np.concatenate([test for _, test in splits]))
    return held_out_scorer(options.stop, held_out, map(np.concatenate, in_step))
