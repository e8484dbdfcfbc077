"""The estimator of all conditional quantiles."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from ...estimator import Fitted, model_of
from ...inspection.explanations import explanation_frame, settle
from ...inspection.scores import RowScores
from ...inspection.unfamiliar import widen_cdf, widen_quantiles
from ...metrics.alignment import require_aligned
from ...solvers.threads import using_threads
from ...tables.data import Data
from ...tables.inputs import read_target
from ...tables.options import check_choice, check_fraction, read_levels, read_range
from ...warnings import UNSEEN, expecting
from ..core.base import PathEstimator
from ..core.drivers import drivers_table, points_across
from ..core.options import Options
from .comparison import compare_levels
from .effects import quantile_effects
from .explanation import explain_quantile
from .fitting import Request, fit_quantiles
from .held_out import quantile_probe, score_out_of_fold
from .prediction import (
    check_enough_rows,
    location_kind,
    location_regressor_of,
    predict_cdf,
    predict_quantiles,
)
from .stock import critical_levels, whole_amounts


@dataclass(eq=False, repr=False, kw_only=True)
class QuantilePathRegressor(RegressorMixin, PathEstimator):
    """All conditional quantiles at once, as the exact solution path over their level θ.

    A first stage gives each row a location and a scale, from ridge models and boosted trees that
    are blended out of fold. With r the standardised residuals and φ curves of the location and
    the scale, the path then minimises

        ∫ Σ_i ρ_θ(r_i − b_θ − φ(x_i)·β_θ) + alpha · β_θᵀ D⁻¹ β_θ dθ,

    where ρ_θ(e) = max(θe, (θ − 1)e). With ``location="least_squares"`` it is the model of Takeuchi
    et al.: r is the residual of least squares, φ is the ``basis`` of the columns themselves, and D
    is learned too. A small ``alpha`` then gives independent quantile regressions, and a large one
    parallel curves.

    Parameters
    ----------
    task : str or int, optional
        A column of groups, or a list of them. The location then starts from an
        ``AdditiveRegressor``. It defaults to the location's own ``task``.
    quantile : float
        The level that ``predict`` gives by default.
    quantile_range : (float, float)
        The levels to fit.
    location : "auto", "least_squares", "trees", None or regressor
        ``"auto"`` takes ridge models, trees or a blend, whichever predicts held-out rows best. It
        is ``"least_squares"`` where any of ``alpha``, ``basis``, ``share``, ``solver``,
        ``standardize`` or ``noncrossing`` is set. That uses the path's basis, with a ridge penalty
        where it is curved or wide. A regressor's residuals are taken out of fold.
    noncrossing : bool
        Put each row's quantiles in order. ``False`` reads the exact path.
    log_target : bool
        Fit the logarithm of y. Predictions are in the units of y, and effects in log units.
    alpha : "auto" or float
        The strength of the penalty, against a loss summed over rows.
    share : "subspace", "variables" or None
        D is any matrix, a diagonal one, or the identity (whose trace is not 1).
    basis : "auto", "linear", "spline", "rbf" or transformer
        A transformer receives the encoded columns as an array.
    tol : float
        Stop once ``gap_`` is this small.
    solver : "auto" or "alternate"
        The latter is the paper's alternation, which can stall above the optimum.
    categorical : list of columns, optional
        Columns of numbers that are codes for categories.
    standardize : bool
        Centre all terms, and scale numeric ones to unit variance.
    weight_kind : "frequency" or "precision"
        Whether a weight counts copies of its row, or only how much it matters beside the others.
    cv : "auto", int or splitter
        The folds for tuning. They keep ``groups`` together, and with ``"auto"`` they are blocks
        of time if a column holds dates. On large data only the first few are used.
    max_iter : int
        The most paths to solve while learning D.
    n_jobs : int, optional
        Threads; by default as many as numpy may use. The result does not depend on it.
    random_state : int
        Draws the folds and the bootstrap.

    Attributes
    ----------
    alpha_, basis_
        The values used.
    location_kind_ : str or None
        ``"least_squares"``, ``"trees"``, ``"blend"``, ``"regressor"`` or None.
    location_ : regressor or None
        The fitted location if it is a regressor, or the additive model of the tasks.
    path_ : Path
        The solver's output for the residuals: ``path_.knots``, and ``path_(theta)``, which is the
        intercept and then the coefficients on the basis.
    objective_, gap_ : float
        The objective, and a proven bound on its excess over the optimum, relative to it.
    representation_ : array
        D.
    directions_, direction_shares_, column_shares_
        What the tasks share: the leading directions, and the part that each direction and each
        column has. ``column_shares_`` is ``None`` on a basis that mixes columns. Under a first
        stage it is each column's part in how the spread differs between rows.
    n_iter_ : int
        The paths solved on all rows.
    """

    task: Any = None
    quantile: float = 0.5
    quantile_range: tuple[float, float] = (0, 1)
    location: Any = "auto"
    noncrossing: bool = True
    log_target: bool = False
    cv: Any = "auto"

    location_ = Fitted(location_regressor_of)
    location_kind_ = Fitted(location_kind)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit every level. A row of weight k counts as k copies of that row."""
        options, span = Options.of(self), read_range("quantile_range", self.quantile_range, (0, 1))
        read_levels("quantile", self.quantile, (0, 1), "quantile_range")
        request = Request(
            span, self.task, self._location(), bool(self.log_target), self.noncrossing
        )
        data = self._data(X, y, sample_weight, groups)
        with using_threads(self.n_jobs):
            self.model_ = fit_quantiles(data, options, request)
        return self

    def predict(
        self, X: Any, quantiles: Any = None, *, under: Any = None, over: Any = None
    ) -> np.ndarray:
        """Predict one level, by default ``quantile``, or a list of k levels as shape (n, k).

        Parameters
        ----------
        under, over : float or one value a row, optional
            What a unit too few and a unit too many cost, in place of ``quantiles``. The result is
            the amount with the least expected cost, and a whole number if the targets were.
        """
        if under is not None or over is not None:
            if quantiles is not None:
                raise ValueError("Give either quantiles, or under and over; not both.")
            return self._best_amounts(X, under, over)
        with self._reading(X) as frame:
            levels = self._levels(self.quantile if quantiles is None else quantiles)
            values = self._quantiles(frame, levels.ravel())
        return values.reshape(len(frame), *levels.shape)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return shape (n, 2): the central interval that holds ``coverage`` of new observations."""
        check_fraction("coverage", coverage)
        check_enough_rows(model_of(self), coverage)
        return self.predict(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def cdf(self, X: Any, y: Any) -> np.ndarray:
        """Return the probability of at most ``y``, one value or one a row, within the range."""
        require_aligned(X, y=y)
        with self._reading(X) as frame:
            values = read_target(np.full(len(frame), y) if np.isscalar(y) else y, len(frame))
            return widen_cdf(self.profile_, frame, values, partial(predict_cdf, self.model_))

    def explain(self, X: Any) -> pd.DataFrame:
        """Split each row's median into ``(baseline)`` and one part for each column of ``X``.

        The parts are Shapley values of the first stage, rescaled in proportion to the target's
        units. Of a model fitted with another ``quantile``, they sum to that one.
        """
        with self._reading(X) as frame:
            model, level = self.model_, float(self._levels(self.quantile))
            parts = explain_quantile(model, frame, self.profile_, level, self.noncrossing)
            if level != 0.5:  # which an unfamiliar cell moves
                with expecting(*UNSEEN):
                    total = self._quantiles(frame, np.array([level]))[:, 0]
                parts = settle(parts, total, model.schema, frame, self.profile_, far=True)
        return explanation_frame(parts, model.schema, X)

    def effects(self, at: Any, coverage: float | None = None) -> pd.DataFrame:
        """Return each term's effect on the quantiles ``at``, the location's part included.

        The columns are ``term``, ``at``, ``estimate`` and, with ``coverage``, the limits ``lower``
        and ``upper``. On a curved basis an effect is the average marginal one, and under a first
        stage the average finite difference. A warning names the terms that are not identified.
        """
        levels = self._levels(at).ravel()
        with using_threads(self.n_jobs):
            return quantile_effects(self.model_, levels, coverage, self.random_state)

    def drivers(self, at: Any = None) -> pd.DataFrame:
        """Return the columns, the most important first, judged on stored rows out of fold.

        ``importance`` and ``se`` are the rise in pinball loss when the column is shuffled, at the
        level ``at`` or over all levels. ``change`` is the average change in that quantile as the
        column goes from ``low`` to ``high``: its 10th and 90th percentiles, or its two most
        different common categories.
        """
        span = model_of(self).family.span
        levels = points_across(span) if at is None else self._levels(at).ravel()
        with using_threads(self.n_jobs):
            probe = quantile_probe(self.model_, levels, self.random_state)
            return drivers_table(probe, self.random_state)

    def compare_quantiles(
        self, low: float = 0.5, high: float = 0.9, coverage: float = 0.9
    ) -> pd.DataFrame:
        """Test which columns act differently on two quantiles, the clearest first.

        ``difference`` is the ``change`` of ``drivers`` at ``high`` less that at ``low``, corrected
        for the model's shrinkage. ``lower`` and ``upper`` are its limits, and ``p_value`` tests
        whether it is zero. A column that is not identified has NaN.
        """
        for name, value in {"low": low, "high": high, "coverage": coverage}.items():
            check_fraction(name, value)
        if not low < high:
            raise ValueError(f"low must be below high, but they are {low:g} and {high:g}.")
        levels = self._levels([low, high])
        with using_threads(self.n_jobs):
            return compare_levels(self.model_, levels, coverage, self.random_state)

    def _best_amounts(self, X: Any, under: Any, over: Any) -> np.ndarray:
        with self._reading(X) as frame:
            family, levels = self.model_.family, critical_levels(X, len(frame), under, over)
            read_levels("under / (under + over)", np.unique(levels), family.span, "quantile_range")
            amounts = self._quantiles(frame, levels[:, None])
        return whole_amounts(amounts[:, 0]) if family.is_whole else amounts[:, 0]

    def _held_out(self, rows: Data) -> RowScores | None:
        with using_threads(self.n_jobs):
            return score_out_of_fold(self.model_, rows)

    def _quantiles(self, frame: pd.DataFrame, levels: np.ndarray) -> np.ndarray:
        def predict(rows: pd.DataFrame, at: np.ndarray) -> np.ndarray:
            at = at.clip(*self.model_.family.span)
            return predict_quantiles(self.model_, rows, at, self.noncrossing)

        return widen_quantiles(self.profile_, frame, levels, predict)

    def _location(self) -> Any:
        """Return ``location``, where options that fix the path make "auto" least squares."""
        if hasattr(self.location, "fit"):
            return self.location
        choices = ["auto", "least_squares", "trees", None]
        check_choice("location, unless a regressor,", self.location, choices)
        is_free = self.noncrossing and not self._fixes_path()
        return "least_squares" if self.location == "auto" and not is_free else self.location

    def _levels(self, levels: Any) -> np.ndarray:
        return read_levels("quantile", levels, model_of(self).family.span, "quantile_range")
