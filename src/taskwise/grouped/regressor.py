"""The default model for a set of tasks."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from ..estimator import Fitted, model_of
from ..tables.inputs import is_dask
from ..tables.options import check_choice
from .estimator import GroupedEstimator, lazily
from .fit import fit_grouped
from .options import AdditiveOptions


class AdditiveRegressor(RegressorMixin, AdditiveOptions, GroupedEstimator):
    """A shared linear and smooth model, with a level, slopes and curves for each task.

    For a row x of task i,

        y = x·β + g(x) + u_i + x·b_i + h_i(x) + ε,    Var ε = σ_i².

    Every term has a Gaussian prior whose variance maximises the marginal likelihood, so nothing
    needs tuning, and a term that the data do not support shrinks to zero. The cost is linear in
    rows and in tasks. Other families put the same terms on the scale of their link, and further
    groupings add effects of their own.

    The plain model has ``smooth=[]`` and a list for ``varying``. It is ``lmer``'s by REML, with an
    unstructured covariance for each grouping, and for other families glmmTMB's, by maximum
    likelihood.

    ``X`` may be a Dask frame, with ``y`` and ``sample_weight`` as series from the same frame. The
    fit then runs on Dask's workers, and predictions are lazy Dask series or frames. Crossed
    groupings need their rows in memory.

    Parameters
    ----------
    task : column, or list of groupings, optional
        The column of ``X`` that holds each row's task, by name or position. Labels are taken as
        they are, so nesting is found from the data. A tuple combines columns:
        ``["batch", ("batch", "cask")]`` is lme4's ``(1 | batch/cask)``, and the second grouping's
        name is ``"batch:cask"``. There ``cask`` is a feature only if another option names it.
        Without a task, the model has its shared part alone.
    formula : str, optional
        The model as in R, such as ``"y ~ arm * visit + s(age) + (1 + visit | site/patient)"``,
        in place of ``task`` and the next four options. Nothing is searched for, and the noise is
        common unless asked. With a left side, ``fit`` needs no ``y``.
    linear : "all" or list of columns
        The columns of x·β.
    smooth : "all" or list of columns
        The columns of g: a curve for each numeric one, and a Gaussian kernel on them all.
    varying : "all", list of columns, or dict of them by grouping
        The columns whose effect may differ by task: as a slope and, if the column is also in
        ``smooth``, as a curve. ``"all"`` lets the data choose among those in ``linear`` or
        ``smooth``, for every grouping. A list applies to the first grouping, and is kept whole.
        ``smooth=[], varying=[]`` is the random-intercept model, with one noise variance.
    interactions : list of pairs of columns
        Their products join the linear part, as terms such as ``age:sex[Male]``.
    trees : "auto" or bool
        Boosted trees on the ``smooth`` columns, for what the other terms leave. ``"auto"`` keeps
        them where they clearly lower the held-out loss. There are none under a formula.
    time : column, optional
        Numbers or dates. Each level of the finest grouping in which they change gets a stationary
        process, with the correlation φ^|Δt|, beside its effects and the noise. The default keeps
        it where the data support it. The column remains a feature. In a formula:
        ``ar1(visit | patient)``.
    noise : "auto", "common", "per_task" or list of columns
        One noise variance, or factors on it for the levels of the groupings. ``"auto"`` takes
        those where they differ and do not raise the leave-one-out error, and is ``"common"`` in
        the plain model. Outside it, intervals follow the fitted level and the task either way.
        With a list, the log variance is linear in those columns, as under nlme's ``varIdent`` for a
        category, or glmmTMB's ``dispformula``. ``"factor(visit)"`` takes numbers as a category.
    family : str
        ``"gaussian"`` or ``"student_t"``; with a log link, ``"poisson"``, ``"negative_binomial"``,
        ``"gamma"`` or ``"tweedie"``; and for shares ``"binomial"``, ``"beta_binomial"`` or
        ``"beta"``. Dispersions, Tweedie's power and the degrees of freedom of t are estimated.
    link : "logit", "probit" or "cloglog", optional
        For the families of shares; by default the logit.
    zeros : "inflated" or "hurdle", optional
        Zeros of another origin: beside those of a count's own, or in place of all zeros of a count
        or a gamma amount. Predictions and means include them; other coefficients do not.
    zero_columns : list of columns
        What the log odds of such a zero follow, as the coefficients ``zero:x``.
    exposure : column, optional
        It multiplies the mean of a family with the log link, and is never a feature.
    trials : column, optional
        For the two binomial families, those of which ``y`` counts the successes. Never a feature.
    integration : "auto" or "laplace"
        How the effects are integrated out in other families. Laplace's approximation is glmmTMB's.
        ``"auto"`` is that too, but turns to expectation propagation where it is not sound.
    log_target : bool
        Fit the Gaussian model to log y. Predictions and intervals are still of y.
    weight_kind : "frequency" or "precision"
        Whether ``sample_weight`` counts copies of a row or, as in lme4, divides its variance.
    categorical : list of columns, optional
        Columns of numbers that are codes for categories.
    pooled : "auto" or list of columns
        Categories that get no terms. Their effects are drawn together, as a grouping's are, and
        ``task_effects`` lists them. ``"auto"`` takes those of over 100 levels; or of over 1,000,
        in the plain model or if ``linear`` lists them.
    missing : "auto", "drop" or "impute"
        Leave out the rows with a gap, or give a gap its column's mean and a flag. ``"auto"`` drops
        under a formula, and imputes otherwise.
    reml : bool
        With ``False``, the summary is that of maximum likelihood.
    standardize : bool
        With ``False``, the kernels measure distance in the columns' own units.
    max_iter : int
        The most steps that one search for the variances may take.
    n_jobs : int, optional
        Threads; by default as many as numpy may use. The result does not depend on it.
    random_state : int
        Draws the folds of ``task_influence``. The fit does not depend on it.

    Attributes
    ----------
    tasks_ : Index
        The labels of the tasks seen in fit.
    trees_ : bool
        Whether the model has trees.
    noise_ : "common", "per_task" or "by_column"
        Whether the rows were weighted by noise variances that differ, and by what.
    log_evidence_ : float
        The log marginal likelihood of the training targets; see ``summary().log_likelihood``.
    n_iter_ : int
        The steps that the last search for the variances took.
    """

    noise_ = Fitted("noise_kind")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight k counts as k copies of that row."""
        self.model_ = fit_grouped(*self._specified(X, y, sample_weight))
        return self

    def _options(self) -> AdditiveOptions:
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the mean and, with ``return_std``, the standard deviation of a new observation.

        The mean is on the target's own scale, averaged over what is unknown about the effects. So
        a task not seen in fit gets the population's mean, with a larger standard deviation.
        """
        model = model_of(self)
        if not is_dask(X):
            return (model.predict_with_std if return_std else model.predict)(self._frame(X))
        if not return_std:
            return lazily(model.for_means(), type(model).predict, X, "prediction")["prediction"]
        both = lazily(model, _mean_and_std, X, "prediction", "std")
        return both["prediction"], both["std"]

    def predict_interval(
        self, X: Any, coverage: float = 0.9, kind: Literal["observation", "mean"] = "observation"
    ) -> Any:
        """Return shape (n, 2): limits for a new observation, or for its mean without the noise."""
        check_choice("kind", kind, ("observation", "mean"))
        return self._interval(X, coverage, kind)


def _mean_and_std(model: Any, frame: pd.DataFrame) -> np.ndarray:
    return np.column_stack(model.predict_with_std(frame))
