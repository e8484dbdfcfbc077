"""The fitted additive model, as a value. Its methods take frames that its schema has read."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..solvers.gaussian.posterior import Moments, Posterior, moments
from ..solvers.gaussian.system import Variances
from ..solvers.gaussian.table import Table
from ..solvers.likelihoods import Gaussian
from ..tables.data import Data
from ..tables.schema import Schema
from .averages import Averages
from .design import Design
from .league import league_table
from .options import Roles
from .summary import Summary, summarise
from .values import FittedGrouping, LinearPart, TargetScale


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """Variances and the posterior are in the units of the standardised target."""

    schema: Schema
    roles: Roles
    standardize: bool
    target: TargetScale
    design: Design
    variances: Variances  # with the noise at 1
    posterior: Posterior
    counts: np.ndarray  # each task's observations
    noise: np.ndarray  # each task's variance, and last that of a task not seen in fit
    population: np.ndarray  # the mean task features of all training rows
    linear: LinearPart
    components: pd.DataFrame | None  # the table of variances, in files of format 1
    log_evidence: float
    n_iter: int
    averages: Averages | None = None

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.target.restore(self._moments(*self.encode(frame), variance=False).mean)

    def predict_with_std(
        self, frame: pd.DataFrame, kind: str = "observation"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the standard deviation of a new observation or of that ``"mean"``."""
        x, codes = self.encode(frame)
        fitted = self._moments(x, codes)
        variance = fitted.variance + (kind == "observation") * self.noise[codes]
        return self.target.restore(fitted.mean), self.target.scale * np.sqrt(variance)

    def predict_interval(self, frame: pd.DataFrame, coverage: float, kind: str) -> np.ndarray:
        return _normal_limits(*self.predict_with_std(frame, kind), coverage)

    def decompose(self, frame: pd.DataFrame) -> pd.DataFrame:
        x, codes = self.encode(frame)
        fitted, direction = self._moments(x, codes, variance=False), self.linear.direction
        linear = direction[0] + self.design.linear.features(x) @ direction[1:]
        has_smooth = len(self.posterior.mean) > len(direction)
        parts = {
            "linear": self.target.restore(linear),
            "shared": self.target.scale * (fitted.shared - linear) if has_smooth else 0.0,
            "task": self.target.scale * fitted.random,
        }
        return pd.DataFrame(parts)

    @property
    def noise_kind(self) -> str:
        return "per_task" if np.ptp(self.noise[:-1]) > 0 else "common"

    @property
    def groupings(self) -> tuple[FittedGrouping, ...]:
        fields = self.design, self.posterior, self.counts, self.population, self.averages
        return (FittedGrouping(*fields),)

    def summary(self, coverage: float = 0.95) -> Summary:
        summary = summarise(self, Gaussian(float(self.noise[-1])), coverage)
        if self.components is None:
            return summary
        return replace(summary, variances=self.components.copy())

    def task_effects(self, coverage: float, grouping: Any = None, term: Any = None) -> pd.DataFrame:
        labels = self.schema.groupings[self.schema.find_grouping(grouping)].labels
        return league_table(self, labels, self.schema.encoding, coverage, term, self.target.scale)

    def leave_one_out(self, data: Data) -> np.ndarray:
        """The training rows' residuals, each with one copy of its row left out of the fit."""
        x, codes = self.encode(data.frame)
        fitted = self._moments(x, codes)
        leverage = (codes >= 0) * np.minimum(data.weights, 1) * fitted.variance / self.noise[codes]
        return (data.y - self.target.restore(fitted.mean)) / np.maximum(1 - leverage, 1e-6)

    def noise_sd(self, frame: pd.DataFrame) -> np.ndarray:
        """The standard deviation of the noise in each row's task."""
        return self.target.scale * np.sqrt(self.noise[self.schema.codes(frame, warn=False)])

    def for_means(self) -> Self:
        """Without the tasks' covariances, which are most of what would go to Dask's workers."""
        light = self.posterior._replace(random_covariance=np.empty(0), coupling=None)
        return replace(self, posterior=light)

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's terms and task code."""
        return self.schema.encoding.transform(frame), self.schema.codes(frame)

    def _moments(self, x: np.ndarray, codes: np.ndarray, *, variance: bool = True) -> Moments:
        return moments(Table(self.design, x, codes), self.posterior, variance=variance)


def _normal_limits(mean: np.ndarray, sd: np.ndarray, coverage: float) -> np.ndarray:
    return mean[:, None] + np.outer(ndtri((1 + coverage) / 2) * sd, [-1.0, 1.0])
