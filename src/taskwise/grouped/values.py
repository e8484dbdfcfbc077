"""The small values of which fitted additive models are made."""

from typing import NamedTuple

import numpy as np

from ..solvers.families import Family
from ..solvers.mixed.posterior import Posterior
from .averages import Averages
from .terms import Design

_AS_GOOD_AS_NORMAL = 1e9  # degrees of freedom


class TargetScale(NamedTuple):
    """The solver sees ``(y - center) / scale``."""

    center: float
    scale: float

    def restore(self, values: np.ndarray) -> np.ndarray:
        return self.center + self.scale * values


class FittedGrouping(NamedTuple):
    design: Design  # its task parts are this grouping's
    posterior: Posterior
    counts: np.ndarray  # each level's observations
    population: np.ndarray  # the mean of its features over all training rows
    averages: Averages | None


class Estimates(NamedTuple):
    """The unpenalised fit of the shared features of ``design``, on the solver's scale.

    Its linear part has only the terms that are identified.
    """

    design: Design
    mean: np.ndarray
    covariance: np.ndarray
    # The change in the information for each independent unit error in the variances, from which
    # Satterthwaite's degrees of freedom follow. Without it they are infinite.
    slopes: np.ndarray | None
    trends: np.ndarray | None = None  # the ``average_slopes`` of any smooth features
    # The linear terms that were dropped, each as a combination of 1 and those that were not.
    aliased: tuple[int, ...] = ()
    aliases: np.ndarray = np.empty((0, 0))
    has_intercept: bool = True
    family: Family | None = None  # as this fit has it, unless it is the Gaussian
    # Of each of its k parameters, with ``mean`` and then with those k.
    family_covariance: np.ndarray = np.empty((0, 0))

    @property
    def joint_covariance(self) -> np.ndarray:
        """Of ``mean`` and the family's parameters."""
        if not len(own := self.family_covariance):
            return self.covariance
        return np.vstack([np.hstack([self.covariance, own[:, : len(self.mean)].T]), own])

    def errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variance and the degrees of freedom of each row's combination of ``mean``.

        Further columns of ``contrasts`` are for the family's parameters.
        """
        is_joint = contrasts.shape[1] > len(self.mean)
        loadings = contrasts @ (self.joint_covariance if is_joint else self.covariance)
        variance = np.maximum(np.vecdot(loadings, contrasts), 1e-300)
        loadings = loadings[:, : len(self.mean)]
        if self.slopes is None:
            return variance, np.full(len(variance), np.inf)
        changes = sum(
            (np.vecdot(loadings @ each, loadings) / variance) ** 2 for each in self.slopes
        )
        df = 2 / np.maximum(changes + 0 * variance, 1e-300)
        return variance, np.where(df > _AS_GOOD_AS_NORMAL, np.inf, df)

    def unidentified(self, x: np.ndarray, constant: float) -> np.ndarray:
        """What the dropped terms add to a sum of encoded rows, of total weight ``constant``.

        It is zero for any training row, and so for whatever the design can estimate.
        """
        if not self.aliased:
            return np.empty(0)
        return x[list(self.aliased)] - np.r_[constant, x[self.design.linear.terms]] @ self.aliases

    @property
    def averaging(self) -> np.ndarray:
        """The intercept and the linear terms' coefficients, as combinations of ``mean``."""
        own = np.eye(self.design.n_linear)
        return own if self.trends is None else np.hstack([own, self.trends])


class CurveTest(NamedTuple):
    dof: float  # effective degrees of freedom
    statistic: float = np.nan
    p_value: float = np.nan


class Inference(NamedTuple):
    """The numbers behind a summary that need the training rows, in the user's units."""

    listed: np.ndarray  # the linear terms, as positions in the encoding
    coefficients: np.ndarray  # (1 + listed, 3): estimate, se and df; NaN if not identified
    tests: np.ndarray  # for each of the terms' columns in order: statistic, num_df and df
    curves: dict[str, CurveTest]
    log_likelihood: float
    notes: tuple[str, ...] = ()
    estimates: Estimates | None = None
    n_parameters: int = 0  # that the log likelihood was maximised or integrated over
    # The groupings' effects whose variances mean nothing: each a grouping's position and a name.
    unidentified: tuple[tuple[int, str], ...] = ()
