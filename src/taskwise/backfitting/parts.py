"""The two parts of a backfitted model, and how each is fitted to a changing target."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics.pairwise import pairwise_kernels

from ..estimator import holding, model_of
from ..solvers.svr.dual import DualSolver, Solution
from ..tables.data import Data
from ..tables.encoding import Encoding
from ..wrappers.refit import predict_quietly, refit
from ..wrappers.weighting import fit_weighted, weight_argument
from .svr import MultiTaskSVR
from .svr_model import TunedSVR, tune_svr


class LeastSquares(NamedTuple):
    """The built-in linear part. For task means, ``coef`` holds each task's offset."""

    intercept: float
    coef: np.ndarray


class Fit(NamedTuple):
    """A part's model, and its values on the training rows. Before its first fit, None and 0."""

    model: Any
    values: np.ndarray
    dof: Callable[[], float] = lambda: 0.0


class Columns(NamedTuple):
    """What a part reads from the frame."""

    labels: tuple[Hashable, ...]
    encoding: Encoding | None  # None for a model that takes the task column and encodes the rest

    def read(self, frame: pd.DataFrame, *, warn: bool = False) -> Any:
        if self.encoding is None:
            return frame[list(self.labels)]
        return self.encoding.transform(frame, warn=warn)


def task_indicators(codes: np.ndarray, n_tasks: int) -> sparse.csr_array:
    """The one-way ANOVA design. The row of an unseen task is zero."""
    rows = np.flatnonzero(codes >= 0).astype(np.int32)
    entries = (np.ones(len(rows)), (rows, codes[rows].astype(np.int32)))
    return sparse.csr_array(entries, shape=(len(codes), n_tasks))


def evaluate(model: Any, X: Any) -> np.ndarray:
    if model is None:
        return np.zeros(X.shape[0])
    if isinstance(model, LeastSquares):
        return model.intercept + X @ model.coef
    if isinstance(X, pd.DataFrame):
        return predict_quietly(model, X)
    return np.ravel(model.predict(X.toarray() if sparse.issparse(X) else X))


class LeastSquaresFitter:
    """Weighted least squares with an intercept; collinear columns share their coefficient."""

    def __init__(self, design: Any, weights: np.ndarray) -> None:
        self.design, self.weights = design, weights
        if sparse.issparse(design):
            self.mass = design.T @ weights
            self.rank = int(np.count_nonzero(self.mass))
            return
        self.means = weights @ design / weights.sum()
        centred = np.sqrt(weights)[:, None] * (design - self.means)
        lengths = np.linalg.norm(centred, axis=0)
        lengths[np.ptp(design, axis=0) == 0] = np.inf
        inverse = np.linalg.pinv(centred / lengths, rtol=1e-10)
        self.rank = 1 + round(float(np.sum(inverse.T * (centred / lengths))))
        self.inverse = inverse / lengths[:, None] * np.sqrt(weights)

    def fit(self, target: np.ndarray) -> Fit:
        mean = float(np.average(target, weights=self.weights))
        if sparse.issparse(self.design):
            sums = self.design.T @ (self.weights * (target - mean))
            model = LeastSquares(mean, sums / np.where(self.mass > 0, self.mass, 1.0))
        else:
            coef = self.inverse @ (target - mean)
            model = LeastSquares(mean - float(self.means @ coef), coef)
        return Fit(model, evaluate(model, self.design), lambda: self.rank)


class SVRFitter:
    """Tunes on the first target; each later fit starts from the one before, on one cache."""

    solver: DualSolver

    def __init__(
        self, svr: MultiTaskSVR, frame: pd.DataFrame, weights: np.ndarray, *, tuned: bool
    ) -> None:
        self.svr, self.frame, self.weights = svr, frame, weights
        self.tuning: TunedSVR | None = model_of(svr) if tuned else None
        self.last: Solution | None = None

    def fit(self, target: np.ndarray) -> Fit:
        self.tuning = self.tuning or tune_svr(self.svr, Data(self.frame, target, self.weights))
        if self.last is None:
            self.solver = self.tuning.solver(self.frame)
        solution = self.last = self.solver.solve(target, self.weights, self.tuning.loss, self.last)
        model = holding(self.svr, self.tuning.solved(self.solver, solution))
        return Fit(model, self.solver.fitted(solution), lambda: solution.n_free)


def smoother_fitter(
    model: Any, X: Any, weights: np.ndarray, frequencies: np.ndarray, *, tuned: bool
) -> "SVRFitter | RegressorFitter":
    if isinstance(model, MultiTaskSVR):
        return SVRFitter(model, X, weights, tuned=tuned)
    return RegressorFitter(model, X, weights, frequencies, tuned=tuned)


class RegressorFitter:
    """Any regressor. It tunes itself on the first target and keeps that tuning."""

    def __init__(
        self, model: Any, X: Any, weights: np.ndarray, frequencies: np.ndarray, *, tuned: bool
    ) -> None:
        self.model, self.tuned = model, tuned
        self.X = X.toarray() if sparse.issparse(X) else X
        # A model that takes no weights can do without the tasks' precisions, but not the user's.
        self.weights = weights if weight_argument(model) else frequencies
        self._dof: float | None = None

    def fit(self, target: np.ndarray) -> Fit:
        if self.tuned:
            frame = self.X if isinstance(self.X, pd.DataFrame) else pd.DataFrame(self.X)
            self.model = refit(self.model, frame, target, self.weights)
        else:
            self.model = fit_weighted(clone(self.model), self.X, target, self.weights)
        self.tuned = True
        model = self.model
        return Fit(model, evaluate(model, self.X), lambda: self._degrees_of_freedom(model))

    def _degrees_of_freedom(self, model: Any) -> float:
        if hasattr(model, "dual_coef_") and hasattr(model, "epsilon"):  # scikit-learn's SVR
            bounds = model.C * self.weights[model.support_]
            return float(np.sum(np.abs(model.dual_coef_[0]) < bounds * (1 - 1e-9)))
        if self._dof is None:
            kernel, penalty = ridge_form(model)
            intercept = getattr(model, "fit_intercept", False)
            X = self.X - intercept * np.average(self.X, axis=0, weights=self.weights)
            root = np.sqrt(self.weights)[:, None]
            if isinstance(model, KernelRidge):
                sizes = np.linalg.eigvalsh(root * kernel(X, X) * root.T)
            else:
                sizes = np.linalg.svd(root * X, compute_uv=False) ** 2
            sizes = sizes[sizes > 1e-12 * sizes.max()]
            self._dof = intercept + float(np.sum(sizes / (sizes + penalty)))
        return self._dof


def ridge_form(model: Any) -> tuple[Callable[[np.ndarray, np.ndarray], np.ndarray], float]:
    """The kernel and the penalty of a model whose fitted values are a matrix times the target."""
    if isinstance(model, KernelRidge):
        named = {"gamma": model.gamma, "degree": model.degree, "coef0": model.coef0}
        options = (model.kernel_params or {}) if callable(model.kernel) else named

        def kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return pairwise_kernels(left, right, model.kernel, filter_params=True, **options)

        return kernel, float(np.ravel(model.alpha)[0])
    if isinstance(model, Ridge | LinearRegression):
        return lambda left, right: left @ right.T, float(np.ravel(getattr(model, "alpha", 0))[0])
    raise ValueError(
        f"{type(model).__name__} has neither a smoother matrix nor degrees of freedom, which "
        "AIC, BIC and the component tests need. Use MultiTaskSVR, KernelRidge, Ridge or "
        "LinearRegression, or stop on held-out rows with stop='ev'."
    )
