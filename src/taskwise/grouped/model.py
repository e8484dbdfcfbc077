"""The fitted additive model, as a value. Its methods take frames that its schema has read."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..solvers.families import Gaussian
from ..solvers.gaussian.posterior import Moments, Posterior, moments
from ..solvers.gaussian.system import Variances
from ..solvers.gaussian.table import Table
from ..tables.data import Data
from ..tables.schema import Schema
from .averages import Averages
from .calibration import Calibration, student_limits
from .cautions import warn_of_few_rows
from .design import Design
from .league import league_table
from .options import Roles
from .row_weights import FREQUENCIES, Weighting
from .summary import Summary, summarise
from .values import FittedGrouping, LinearPart, TargetScale


class Estimated(NamedTuple):
    """The tasks' variances at the evidence's maximum, which the summary reports."""

    covariance: np.ndarray  # (q, q)
    dof: np.ndarray  # (q,)
    noise: float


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
    weighting: Weighting = FREQUENCIES
    calibration: Calibration | None = None  # without one, errors are taken to be normal
    estimated: Estimated | None = None  # if the posterior's variances are not these

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.target.restore(self._moments(*self.encode(frame), variance=False).mean)

    def predict_with_std(
        self, frame: pd.DataFrame, kind: str = "observation"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the standard deviation of a new observation or of that ``"mean"``."""
        return self._mean_and_std(*self.encode(frame), kind)

    def predict_interval(self, frame: pd.DataFrame, coverage: float, kind: str) -> np.ndarray:
        x, codes = self.encode(frame)
        mean, sd = self._mean_and_std(x, codes, kind)
        if self.calibration is None:
            return _normal_limits(mean, sd, coverage)
        warn_of_few_rows(self.calibration.n_rows, coverage)
        dof = self.calibration.dof
        known = self.calibration.limits(coverage)
        # Most of a new task's error is its effect, of which the fit has seen one for each task.
        n_tasks = len(self.counts)
        new = student_limits(coverage, min(dof, n_tasks - 1) if n_tasks > 1 else dof)
        limits = known if kind == "observation" else student_limits(coverage, dof)
        return mean[:, None] + sd[:, None] * np.where(codes[:, None] >= 0, limits, new)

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
        model, noise = self, float(self.noise[-1])
        if self.estimated is not None:
            covariance, dof, noise = self.estimated
            prior = self.posterior._replace(random_covariance=covariance[None], random_dof=dof)
            model = replace(self, posterior=prior)
        summary = summarise(model, Gaussian(noise), coverage)
        if self.components is None:
            return summary
        return replace(summary, variances=self.components.copy())

    def task_effects(self, coverage: float, grouping: Any = None, term: Any = None) -> pd.DataFrame:
        labels = self.schema.groupings[self.schema.find_grouping(grouping)].labels
        return league_table(self, labels, self.schema.encoding, coverage, term, self.target.scale)

    def leave_one_out(self, data: Data) -> np.ndarray:
        """The training rows' residuals, each with its observation left out of the fit."""
        x, codes = self.encode(data.frame)
        fitted = self._moments(x, codes)
        precision = self.weighting.left_out(x, codes, data.y, data.weights)
        leverage = (codes >= 0) * precision * fitted.variance / self.noise[codes]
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

    def _mean_and_std(
        self, x: np.ndarray, codes: np.ndarray, kind: str
    ) -> tuple[np.ndarray, np.ndarray]:
        fitted = self._moments(x, codes)
        noise = self._observed_noise(fitted.mean, codes)
        # Where rows are noisier than the fit assumed, what was learned from them is less sure.
        variance = fitted.variance * np.where(codes >= 0, noise / self.noise[codes], 1.0)
        if self.calibration is not None:
            variance += self._variance_beyond(x)
        variance += (kind == "observation") * noise
        return self.target.restore(fitted.mean), self.target.scale * np.sqrt(variance)

    def _variance_beyond(self, x: np.ndarray) -> np.ndarray:
        """What the curves would add if they went on past the training range of their columns."""
        design, posterior, variance = self.design, self.posterior, np.zeros(len(x))
        for at, part in enumerate(design.shared_parts):
            rows, change = part.change_beyond(x)
            variance[rows] += (change @ posterior.mean[design.shared_blocks == at]) ** 2
        for at, part in enumerate(design.task_parts):
            (rows, change), own = part.change_beyond(x), design.task_blocks == at
            variance[rows] += np.vecdot(
                change @ posterior.random_covariance[-1][own][:, own], change
            )
        return variance

    def _observed_noise(self, mean: np.ndarray, codes: np.ndarray) -> np.ndarray:
        noise = self.calibration.noise(mean, codes) if self.calibration else None
        return self.noise[codes] if noise is None else noise

    def _moments(self, x: np.ndarray, codes: np.ndarray, *, variance: bool = True) -> Moments:
        return moments(Table(self.design, x, codes), self.posterior, variance=variance)


def _normal_limits(mean: np.ndarray, sd: np.ndarray, coverage: float) -> np.ndarray:
    return mean[:, None] + np.outer(ndtri((1 + coverage) / 2) * sd, [-1.0, 1.0])
