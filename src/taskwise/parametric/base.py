"""What every estimator with a shared representation has in common."""

import warnings
from abc import ABC
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from ..progress import stage
from ..solvers.sharing import Learned, Tasks, learn_representation
from ..solvers.sharing.tasks import spectrum
from ..tables.options import check_choice, check_count, check_positive
from .features import Features

_MAX_DIRECTIONS = 10


class TwoClassMixin(ClassifierMixin):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class SharingEstimator(BaseEstimator, ABC):
    """Learns D for a family of tasks, and reads from the result what they share."""

    alpha: Any
    share: str | None
    tol: float
    solver: str
    max_iter: int
    categorical: Any
    standardize: bool
    n_jobs: int | None
    random_state: Any
    _features: Features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _check_options(self) -> None:
        check_positive("alpha", self.alpha, auto=True)
        check_choice("share", self.share, ["subspace", "variables", None])
        check_choice("solver", self.solver, ["auto", "alternate"])
        check_positive("tol", self.tol)
        check_count("max_iter", self.max_iter)

    def _learn(self, tasks: Tasks, alpha: float, start: np.ndarray | None) -> Learned:
        """Solve the tasks, set the attributes that describe the result, and warn if it is short."""
        with stage("Solving all tasks") as advance:
            learned = learn_representation(
                tasks,
                alpha,
                self.share,
                tol=self.tol,
                max_iter=self.max_iter,
                solver=self.solver,
                start=start,
                on_step=advance,
            )
        fit, factor, self.gap_, self.n_iter_ = learned
        self.objective_ = fit.objective
        self.representation_ = np.eye(len(fit.moment)) if factor is None else factor @ factor.T
        self._read_sharing(fit.moment)
        if self.gap_ > self.tol:
            remedy = (
                "Raise max_iter or alpha."
                if self.solver == "auto"
                else "The alternation can stall above the optimum; solver='auto' does not."
            )
            warnings.warn(
                f"After {self.n_iter_} iterations the objective may still be {self.gap_:.2g} of "
                f"its value above the optimum, and tol={self.tol:g}. {remedy}",
                ConvergenceWarning,
                stacklevel=4,
            )
        return learned

    def _read_sharing(self, moment: np.ndarray) -> None:
        """Describe C^½ / tr(C^½), C = ∫ ββᵀ: the best D for the coefficients found."""
        values, axes = spectrum(np.diag(np.diag(moment)) if self.share == "variables" else moment)
        sizes = np.sqrt(values)
        shares = sizes / (sizes.sum() or 1.0)
        leading = axes[:, : min(int(np.sum(shares > 1e-3)), _MAX_DIRECTIONS)]
        if leading.size:  # an axis has no sign of its own, so let its largest entry be positive
            leading = leading * np.sign(leading.max(axis=0) + leading.min(axis=0) + 1e-9)
        numbers = pd.RangeIndex(1, leading.shape[1] + 1, name="direction")
        names = pd.Index(self._features.names(len(moment)), name="feature")
        self.directions_ = pd.DataFrame(leading, index=names, columns=numbers)
        self.direction_shares_ = pd.Series(shares[: len(numbers)], index=numbers, name="share")
        columns = self._features.columns()
        self.column_shares_ = None
        if columns is not None:
            by_feature = pd.Series(axes**2 @ shares, pd.Index(columns, name="column"), name="share")
            self.column_shares_ = by_feature.groupby(level=0, sort=False).sum()
