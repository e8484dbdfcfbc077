"""The small values of which fitted additive models are made."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..solvers.gaussian.posterior import Posterior
from .averages import Averages
from .design import Design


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


class Inference(NamedTuple):
    """The numbers behind a summary that need the training rows, in the user's units."""

    listed: np.ndarray  # the linear terms, as positions in the encoding
    coefficients: np.ndarray  # (1 + listed, 3): estimate, se and df; NaN if not identified
    tests: np.ndarray  # for each of the terms' columns in order: statistic, num_df and df
    shared: np.ndarray  # (shared parts, 2): the standardised prior variance, and dof
    log_likelihood: float
    notes: tuple[str, ...] = ()


class LinearPart(NamedTuple):
    coefficients: pd.DataFrame | None  # what files of format 1 have in place of ``inference``
    direction: np.ndarray  # on the intercept and linear features, with the trend of g moved in
    inference: Inference | None = None
