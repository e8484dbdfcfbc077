"""Features, or variables, shared by finitely many tasks (Takeuchi et al., Eq. 1)."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..solvers.sharing import Tasks
from ..solvers.sharing.finite import Entries, hinge_tasks, squared_tasks
from ..solvers.threads import using_threads
from ..tables.encoding import Encoding, find_categories
from ..tables.inputs import find_columns, quote, read_features
from ..tables.levels import match_levels
from ..tables.options import check_fraction, is_auto
from .assignment import Assignment, assign_tasks
from .base import SharingEstimator, TwoClassMixin
from .continuum import evaluate
from .effects import effects_frame, find_contrasts, replicate_errors
from .features import Features
from .tuning import Grid, Trial, make_splits, split_rows, tune

MAX_CELLS = 200_000_000  # tasks × terms², or entries × terms: what is held in memory, 8 bytes each


class _SharedFeatures(SharingEstimator):
    _GRID: Grid

    def __init__(
        self,
        task: Any = None,
        *,
        alpha: Any = "auto",
        share: str | None = "subspace",
        tol: float = 1e-3,
        solver: str = "auto",
        categorical: Any = None,
        standardize: bool = True,
        cv: Any = 5,
        max_iter: int = 500,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.task = task
        self.alpha = alpha
        self.share = share
        self.tol = tol
        self.solver = solver
        self.categorical = categorical
        self.standardize = standardize
        self.cv = cv
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.task is None
        return tags

    @abstractmethod
    def _tasks(self, x: np.ndarray, entries: Entries) -> Tasks:
        """Return the tasks that these entries pose."""

    @abstractmethod
    def _held_out_loss(self, target: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Return the loss by which each held-out entry is judged."""

    def effects(self, at: Any = None, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's coefficient in the tasks ``at``, by default all.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``. They hold D fixed, so they leave out the uncertainty in it.
        """
        check_is_fitted(self, "coef_")
        asked = pd.Series(self.tasks_ if at is None else at if np.ndim(at) else [at])
        codes, unknown = match_levels(self.tasks_, asked)
        if unknown:
            raise ValueError(f"at holds {quote(unknown)}; the tasks are {quote(self.tasks_)}.")
        x, entries = self._x, self._entries
        names, contrasts = find_contrasts(self._features, x, np.ones(len(x)))
        errors = None
        if coverage is not None:
            check_fraction("coverage", coverage)

            def replicate(seed: int) -> np.ndarray:
                factors = np.random.default_rng(seed).gamma(self._weights) / self._weights
                tasks = self._tasks(
                    x, entries._replace(weight=entries.weight * factors[entries.row])
                )
                fit = tasks.solve(self.alpha_ / len(self.tasks_), self._factor)
                return fit.coefficients[codes] @ contrasts.T

            with using_threads(self.n_jobs):
                errors = replicate_errors(replicate, self.random_state)
        estimates = self._coefficients[codes] @ contrasts.T
        return effects_frame(names, self.tasks_[codes], estimates, errors, coverage)

    def _fit(self, assignment: Assignment) -> Self:
        given, rows, entries = assignment.given, assignment.rows, assignment.entries
        self._index, self.tasks_ = assignment.task_index, assignment.labels
        self._column = assignment.column
        columns = find_columns(given.frame, "all", "X", exclude=[self._column])
        categories = find_categories(given.frame, columns, self.categorical)
        encoding = Encoding.learn(
            rows.frame, columns, rows.weights, categorical=categories, standardize=self.standardize
        )
        n_tasks, d = len(self.tasks_), len(encoding.terms)
        if max(n_tasks * d, len(entries.row)) * d > MAX_CELLS:
            raise ValueError(
                f"{n_tasks:,} tasks, {d:,} terms and {len(entries.row):,} uses of a row need more "
                f"than the limit of {MAX_CELLS:,} cells. Drop columns or tasks."
            )
        self._features, x = Features(encoding), encoding.transform(rows.frame)
        self._x, self._entries, self._weights = x, entries, rows.weights

        with using_threads(self.n_jobs):
            tasks = self._tasks(x, entries)
            alpha, start = (
                self._tune(assignment, tasks)
                if is_auto(self.alpha)
                else (self.alpha / n_tasks, None)
            )
            learned = self._learn(tasks, float(alpha), start)
        self.alpha_ = float(alpha * n_tasks if is_auto(self.alpha) else self.alpha)
        self._factor, self._coefficients = learned.factor, learned.fit.coefficients
        centers, scales = (
            np.array([getattr(t, f) for t in encoding.terms]) for f in ("center", "scale")
        )
        self.coef_ = self._coefficients[:, 1:] / scales
        self.intercept_ = self._coefficients[:, 0] - self.coef_ @ centers
        return self

    def _tune(self, assignment: Assignment, whole: Tasks) -> tuple[float, np.ndarray | None]:
        x, entries = self._x, self._entries
        given, place = assignment.given, assignment.rows.place
        order = np.argsort(place, kind="stable")
        masks = split_rows(self.cv, self.random_state, assignment.strata, given, order)

        def part(rows: np.ndarray, weights: np.ndarray) -> Entries:
            scale = np.bincount(rows, weights, len(x)) / self._weights
            used = scale[entries.row] > 0
            chosen = Entries(*(field[used] for field in entries))
            return chosen._replace(weight=chosen.weight * scale[chosen.row])

        def trial(train: Entries, test: Entries) -> Trial:
            seen = np.bincount(train.task, minlength=len(self.tasks_)) > 0

            def losses(fit: Any) -> np.ndarray:
                models = np.where(seen[:, None], fit.coefficients, fit.coefficients[seen].mean(0))
                models = models[test.task]
                fits = models[:, 0] + np.sum(x[test.row] * models[:, 1:], axis=1)
                return self._held_out_loss(test.target, fits)

            return Trial(self._tasks(x, train), losses)

        splits = make_splits(masks, place, given.weights)
        pairs = [(part(*split[:2]), part(*split[2:])) for split in splits]
        pairs = [(train, test) for train, test in pairs if len(train.row) and len(test.row)]
        alphas = self._GRID.values(whole)
        if not pairs:
            return alphas[0], None
        test_weights = np.concatenate([test.weight for _, test in pairs])
        choice = tune([[trial(*pair) for pair in pairs]], test_weights, [alphas], self.share)
        return choice.alpha, choice.factor

    def _fitted(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "coef_")
        frame = read_features(self, X, reset=False)
        x = self._features.transform(frame)
        if self._index is None:
            return evaluate(x, self._coefficients)
        # An unseen task has code -1, and so reads the mean model appended here.
        models = np.vstack([self._coefficients, self._coefficients.mean(axis=0)])
        models = models[self._index.codes(frame[self._column])]
        return models[:, 0] + np.sum(x * models[:, 1:], axis=1)


class SharedFeatureRegressor(RegressorMixin, _SharedFeatures):
    """A linear model for each of T tasks, drawn towards a few features that all of them use.

    It minimises, over the models and over D of trace 1,

        Σ_t Σ_i w_i(t) (y_i − b_t − x_i·β_t)² + (alpha / T) Σ_t β_tᵀ D⁻¹ β_t.

    The tasks come from exactly one of: the ``task`` column, the columns of a 2-D ``y``, or
    ``task_weights`` in ``fit``. Intercepts are not pooled; for tasks of very few rows, prefer
    ``AdditiveRegressor``.

    Parameters
    ----------
    task : str or int, optional
        The column of ``X`` that holds each row's task.
    share : "subspace", "variables" or None
        Learn shared features, select shared variables, or fit a separate ridge for each task.
    alpha, tol, solver, categorical, standardize, cv, max_iter, n_jobs, random_state
        As in ``QuantilePathRegressor``.

    Attributes
    ----------
    tasks_ : Index
        The tasks' labels.
    coef_, intercept_ : arrays of shape (T, n_terms) and (T,)
        The models, in the columns' own units; ``directions_.index`` names the terms.
    alpha_, objective_, gap_, n_iter_, representation_, directions_, direction_shares_, \
column_shares_
        As in ``QuantilePathRegressor``.
    """

    _GRID = Grid(top=4.0, ratio=2.5, size=20)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, task_weights: Any = None) -> Self:
        """Fit every task. ``task_weights``, of shape (n, T), is each row's weight in each task."""
        self._check_options()
        assignment = assign_tasks(self, X, y, sample_weight, task_weights, labels=False)
        return self._fit(assignment)

    def predict(self, X: Any) -> np.ndarray:
        """Return shape (n,) with a task column, else (n, T). An unseen task gets the mean model."""
        return self._fitted(X)

    def _tasks(self, x: np.ndarray, entries: Entries) -> Tasks:
        return squared_tasks(x, entries, len(self.tasks_))

    def _held_out_loss(self, target: np.ndarray, fits: np.ndarray) -> np.ndarray:
        return (target - fits) ** 2


class SharedFeatureClassifier(TwoClassMixin, _SharedFeatures):
    """``SharedFeatureRegressor`` for two classes, with the hinge loss max(0, 1 − y f), y = ±1.

    It has the same parameters and attributes, and ``classes_``.
    """

    _GRID = Grid(top=1.0, ratio=3.0, size=9)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.task is None
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, task_weights: Any = None) -> Self:
        """Fit every task. ``task_weights``, of shape (n, T), is each row's weight in each task."""
        self._check_options()
        assignment = assign_tasks(self, X, y, sample_weight, task_weights, labels=True)
        self.classes_ = assignment.classes
        return self._fit(assignment)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return margins, above zero for ``classes_[1]``: shape (n,) with a column, else (n, T)."""
        return self._fitted(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return shape (n,) with a task column, else (n, T). An unseen task gets the mean model."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def _tasks(self, x: np.ndarray, entries: Entries) -> Tasks:
        return hinge_tasks(x, entries, len(self.tasks_))

    def _held_out_loss(self, target: np.ndarray, fits: np.ndarray) -> np.ndarray:
        # The error rate, softened in proportion to the margins' own spread. A loss on a fixed scale
        # would mark down a large α for shrinking the margins, however well they order the rows.
        return expit(-target * fits / (fits.std() or 1.0))
