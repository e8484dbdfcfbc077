"""Features, or variables, shared by finitely many tasks (Takeuchi et al., Eq. 1)."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from ..estimator import Fitted, TwoClassMixin, model_of
from ..solvers.sharing.finite import FREE, Entries, FiniteFit, Pooling, hinge_tasks, squared_tasks
from ..solvers.threads import using_threads
from ..tables.levels import match_levels
from ..tables.options import is_auto
from ..tables.schema import Schema
from ..wording import quote
from .assignment import Assignment, assign_tasks
from .core.base import SharingEstimator
from .core.effects import effects_frame, find_contrasts, replicate_errors
from .core.features import Features, evaluate, evaluate_each
from .core.fitting import learn_encoding
from .core.model import require_rows
from .core.options import Options
from .core.representation import Representation, solve_tasks
from .core.tuning import Choice, Grid, Trial, merged_splits, tune

MAX_CELLS = 200_000_000  # tasks × terms², or entries × terms: what is held in memory, 8 bytes each
_SQUARED_GRID, _HINGE_GRID = Grid(top=4.0, ratio=2.5, size=20), Grid(top=1.0, ratio=3.0, size=9)
_MEAN_ROWS, _POOLED_ROWS = 3.0 ** np.arange(-1, 5), 100


@dataclass(frozen=True, eq=False)
class FiniteModel:
    """A linear model for each task, under the hinge loss for two ``classes``, else the squared."""

    schema: Schema
    representation: Representation
    tasks: pd.Index
    classes: np.ndarray | None
    coefficients: np.ndarray  # (n_tasks, 1 + n_terms), on the encoded terms
    # The encoded training rows, their weights and their uses; None in a file saved without rows.
    rows: tuple[np.ndarray, np.ndarray, Entries] | None
    pooling: Pooling = FREE

    @property
    def features(self) -> Features:
        return Features(self.schema.encoding)

    @property
    def coef(self) -> np.ndarray:
        return self.coefficients[:, 1:] / [term.scale for term in self.schema.encoding.terms]

    @property
    def intercept(self) -> np.ndarray:
        centers = [term.center for term in self.schema.encoding.terms]
        return self.coefficients[:, 0] - self.coef @ centers

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        x = self.schema.encoding.transform(frame)
        if not self.schema.groupings:
            return evaluate(x, self.coefficients)
        # An unseen task has code -1, and so reads the mean model appended here.
        models = np.vstack([self.coefficients, self.coefficients.mean(axis=0)])
        return evaluate_each(x, models[self.schema.codes(frame)])

    def effects(self, at: Any, coverage: float | None, random_state: Any) -> pd.DataFrame:
        asked = pd.Series(self.tasks if at is None else at if np.ndim(at) else [at])
        codes, unknown = match_levels(self.tasks, asked)
        if unknown:
            raise ValueError(f"at holds {quote(unknown)}; the tasks are {quote(self.tasks)}.")
        names, contrasts = find_contrasts(self.features, None)
        n_tasks, pose = len(self.tasks), squared_tasks if self.classes is None else hinge_tasks

        def replicate(seed: int) -> np.ndarray:
            x, weights, entries = require_rows(self.rows, "An interval for an effect")
            factors = np.random.default_rng(seed).gamma(weights) / weights
            drawn = entries._replace(weight=entries.weight * factors[entries.row])
            tasks = pose(x, drawn, n_tasks, self.pooling)
            fit = tasks.solve(self.representation.alpha / n_tasks, self.representation.factor)
            return fit.coefficients[codes] @ contrasts.T

        errors = None if coverage is None else replicate_errors(replicate, random_state)
        estimates = self.coefficients[codes] @ contrasts.T
        return effects_frame(names, self.tasks[codes], estimates, errors, coverage)


def fit_finite(assignment: Assignment, options: Options) -> FiniteModel:
    data, rows, entries, labels, index, _, classes = assignment
    columns = data.frame.columns.tolist()
    used = [label for label in columns if index is None or label != index.labels.name]
    encoding = learn_encoding(data, rows, used, options)
    n_tasks, d = len(labels), len(encoding.terms)
    if max(n_tasks * d, len(entries.row)) * d > MAX_CELLS:
        raise ValueError(
            f"{n_tasks:,} tasks, {d:,} terms and {len(entries.row):,} uses of a row need more "
            f"than the limit of {MAX_CELLS:,} cells. Drop columns or tasks."
        )
    x = encoding.transform(rows.frame)
    pose, grid = (squared_tasks, _SQUARED_GRID) if classes is None else (hinge_tasks, _HINGE_GRID)
    tasks, start, pooling = pose(x, entries, n_tasks), None, FREE
    if is_auto(options.alpha):
        per_task, start, pooling = _tune(assignment, x, pose, grid.values(tasks), options)
        alpha = per_task * n_tasks
        tasks = pose(x, entries, n_tasks, pooling) if any(pooling) else tasks
    else:
        alpha, per_task = options.alpha, options.alpha / n_tasks
    learned, fit = solve_tasks(tasks, Features(encoding), float(per_task), start, options)
    schema = Schema(tuple(columns), encoding, () if index is None else (index,))
    learned, kept = replace(learned, alpha=float(alpha)), (x, rows.weights, entries)
    return FiniteModel(schema, learned, labels, classes, fit.coefficients, kept, pooling)


def _tune(
    assignment: Assignment, x: np.ndarray, pose: Any, alphas: np.ndarray, options: Options
) -> tuple[float, np.ndarray | None, Pooling]:
    """Return the best of ``alphas``, a factor of the D that it led to, and the best pooling."""
    data, merged, entries, labels, _, strata, classes = assignment

    def part(rows: np.ndarray, weights: np.ndarray) -> Entries:
        scale = np.bincount(rows, weights, len(x)) / merged.weights
        used = scale[entries.row] > 0
        chosen = Entries(*(field[used] for field in entries))
        return chosen._replace(weight=chosen.weight * scale[chosen.row])

    def trial(train: Entries, test: Entries, pooling: Pooling) -> Trial:
        seen = np.bincount(train.task, minlength=len(labels)) > 0

        def losses(fit: FiniteFit) -> np.ndarray:
            models = np.where(seen[:, None], fit.coefficients, fit.coefficients[seen].mean(0))
            fits = evaluate_each(x[test.row], models[test.task])
            if classes is None:
                return (test.target - fits) ** 2
            # The error rate, softened in proportion to the margins' own spread. A fixed scale would
            # mark down a large α for shrinking the margins, however well they order the rows.
            return expit(-test.target * fits / (fits.std() or 1.0))

        return Trial(pose(x, train, len(labels), pooling), losses)

    splits = merged_splits(options, data, strata, merged.place)
    pairs = [(part(*split[:2]), part(*split[2:])) for split in splits]
    pairs = [(train, test) for train, test in pairs if len(train.row) and len(test.row)]
    if not pairs:
        return alphas[0], None, FREE
    test_weights = np.concatenate([test.weight for _, test in pairs])

    def best(pooling: Pooling, alphas: np.ndarray) -> Choice:
        trials = [trial(*pair, pooling) for pair in pairs]
        return tune([trials], test_weights, [alphas], options.share)

    choice, pooling = best(FREE, alphas), FREE
    # Pooling is worth a few rows at most, which a large task would not notice.
    sizes = np.bincount(entries.task, entries.weight)
    if len(labels) == 1 or np.quantile(sizes, 0.25) >= _POOLED_ROWS:
        return choice.alpha, choice.factor, pooling

    def gains(other: Choice) -> bool:
        return bool(other.losses @ test_weights < (1 - 1e-4) * choice.losses @ test_weights)

    if classes is None and gains(other := best(Pooling(slopes=True), alphas)):
        choice, pooling = other, Pooling(slopes=True)
    for weight in _MEAN_ROWS if classes is None else _MEAN_ROWS / 2:
        more = pooling._replace(levels=float(weight))
        near = choice.alpha * (alphas[0] / alphas[1]) ** np.arange(1, -2, -1)
        if not gains(other := best(more, near)):
            break
        choice, pooling = other, more
    return choice.alpha, choice.factor, pooling


@dataclass(eq=False, repr=False)
class _SharedFeatures(SharingEstimator):
    task: Any = None
    _: KW_ONLY
    cv: Any = 5

    tasks_, coef_, intercept_, pooling_ = Fitted(), Fitted(), Fitted(), Fitted()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.task is None
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        task_weights: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit every task. ``task_weights``, of shape (n, T), is each row's weight in each task."""
        options, labels = Options.of(self), isinstance(self, TwoClassMixin)
        read = partial(self._data, X, sample_weight=sample_weight, groups=groups, labels=labels)
        assignment = assign_tasks(self.task, read, y, task_weights, labels=labels)
        with using_threads(self.n_jobs):
            self.model_ = fit_finite(assignment, options)
        return self

    def effects(self, at: Any = None, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's coefficient in the tasks ``at``, by default all.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the bootstrap limits
        ``lower`` and ``upper``. They hold D fixed, so they leave out the uncertainty in it.
        """
        with using_threads(self.n_jobs):
            return model_of(self).effects(at, coverage, self.random_state)


class SharedFeatureRegressor(RegressorMixin, _SharedFeatures):
    """A linear model for each of T tasks, drawn towards a few features that all of them use.

    It minimises, over the models and over D of trace 1,

        Σ_t Σ_i w_i(t) (y_i − b_t − x_i·β_t)² + (alpha / T) Σ_t β_tᵀ D⁻¹ β_t.

    The tasks come from exactly one of: the ``task`` column, the columns of a 2-D ``y``, or
    ``task_weights`` in ``fit``. That is the objective for a number ``alpha``. With ``"auto"``,
    small tasks are also drawn towards the tasks' mean, as far as cross-validation supports.

    Parameters
    ----------
    task : str or int, optional
        The column of ``X`` that holds each row's task.
    share : "subspace", "variables" or None
        Learn shared features, select shared variables, or fit a separate ridge for each task.
    alpha, tol, solver, categorical, standardize, cv, max_iter, n_jobs, random_state
        As in ``QuantilePathRegressor``.
    weight_kind : "frequency" or "precision"

    Attributes
    ----------
    tasks_ : Index
        The tasks' labels.
    coef_, intercept_ : arrays of shape (T, n_terms) and (T,)
        The models, in the columns' own units; ``directions_.index`` names the terms.
    pooling_ : named tuple
        ``levels`` is the weight of a row of means that each task gains, which draws its intercept
        towards the others'. With ``slopes``, which only the regressor tries, β_t = β + δ_t and
        the penalty is on β and on each δ_t. Both are off if a number is given for ``alpha``.
    alpha_, objective_, gap_, n_iter_, representation_, directions_, direction_shares_, \
column_shares_
        As in ``QuantilePathRegressor``.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Return shape (n,) with a task column, else (n, T). An unseen task gets the mean model."""
        return model_of(self).predict(self._frame(X))


class SharedFeatureClassifier(TwoClassMixin, _SharedFeatures):
    """``SharedFeatureRegressor`` for two classes, with the hinge loss max(0, 1 − y f), y = ±1.

    It has the same parameters and attributes, and ``classes_``.
    """

    classes_ = Fitted()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.task is None
        return tags

    def decision_function(self, X: Any) -> np.ndarray:
        """Return margins, above zero for ``classes_[1]``: shape (n,) with a column, else (n, T)."""
        return model_of(self).predict(self._frame(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return shape (n,) with a task column, else (n, T). An unseen task gets the mean model."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]
