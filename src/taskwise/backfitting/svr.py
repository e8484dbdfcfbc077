"""Support vector regression with the mean-regularised multi-task kernel."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from ..estimator import Estimator, Fitted, model_of
from ..grouped.cautions import warn_of_data
from .svr_model import SVROptions, fit_svr


class MultiTaskSVR(SVROptions, RegressorMixin, Estimator):
    """ε-insensitive regression in which every task is pulled towards the mean of all tasks.

    Minimises ``½ ||f||² + C Σ_i w_i max(0, |y_i − b − f(x_i)| − ε)`` over an intercept b and a
    function f of the mean-regularised kernel. With m tasks, the linear kernel is
    ``(1 − λ + λm δ) x·x′``, where δ is 1 within a task (Miller and Zhang, Eq. 3), and the Gaussian
    kernel is ``exp(−γ d²)`` for the distance d that it induces. Takes at most 50,000 rows.

    Parameters
    ----------
    task : column name or position
        The column of ``X`` that says which task a row belongs to.
    coupling : float in [0, 1] or "auto"
        λ. At 0 all tasks are pooled; at 1 they have no shared block.
    kernel : "rbf" or "linear"
    gamma : float or "auto"
        γ, on the encoded columns. The linear kernel ignores it.
    C, epsilon : float or "auto"
        In the units of ``y``.
    categorical : list of columns, optional
        Number codes that are categories.
    standardize : bool
        Centre the encoded columns, and scale the numeric ones.
    weight_kind : "frequency" or "precision"
        Whether a weight counts copies of its row, or only how much it matters beside the others.
    cv : int, splitter or list of splits
        Chooses what is on "auto", by squared error; a number means folds within tasks. Tuning
        uses a sample of at most 2,000 distinct rows.
    tol : float
        The largest violation of the optimality conditions, relative to the spread of ``y``.
    max_iter : int
        The most steps on pairs of multipliers.
    cache_size : float
        Megabytes for rows of the kernel matrix.
    random_state : int, RandomState or None
        Seeds the folds.

    Attributes
    ----------
    coupling_, gamma_, C_, epsilon_ : float
        The values used; ``gamma_`` is None for the linear kernel.
    intercept_ : float
    objective_ : float
        The dual minimum, ``½ βᵀKβ − yᵀβ + ε ||β||₁``, which is minus the objective above.
    tasks_ : pandas.Index
    n_iter_ : int
    """

    coupling_ = Fitted("kernel.coupling")
    gamma_ = Fitted("kernel.gamma")
    C_ = Fitted("loss.C")
    epsilon_ = Fitted("loss.epsilon")
    intercept_ = Fitted()
    objective_ = Fitted()
    tasks_ = Fitted("schema.tasks.labels")
    n_iter_ = Fitted()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Tune what is on "auto", then solve on all rows."""
        data = self._data(X, y, sample_weight, groups)
        warn_of_data(data)
        self.model_ = fit_svr(self, data)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A task not seen in fit counts as different from every other, with one warning."""
        return model_of(self).predict(self._frame(X))
