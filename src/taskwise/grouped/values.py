"""The small values of which fitted additive models are made."""

from typing import NamedTuple

import numpy as np

from ..solvers.mixed.posterior import Posterior
from .averages import Averages
from .terms import Design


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

    @property
    def averaging(self) -> np.ndarray:
        """The intercept and the linear terms' coefficients, as combinations of ``mean``."""
        own = np.eye(self.design.n_linear)
        return own if self.trends is None else np.hstack([own, self.trends])


class Inference(NamedTuple):
    """The numbers behind a summary that need the training rows, in the user's units."""

    listed: np.ndarray  # the linear terms, as positions in the encoding
    coefficients: np.ndarray  # (1 + listed, 3): estimate, se and df; NaN if not identified
    tests: np.ndarray  # for each of the terms' columns in order: statistic, num_df and df
    curves: dict[str, float]  # each smooth part's effective degrees of freedom
    log_likelihood: float
    notes: tuple[str, ...] = ()
    estimates: Estimates | None = None
