"""The fitted model of any family and groupings, as a value. It takes frames from its schema."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...solvers.families import Likelihood
from ...solvers.families.predictive import Predictive
from ...solvers.gaussian import system as gaussian
from ...solvers.mixed.climb import climb
from ...solvers.mixed.fit import Fit, evaluate
from ...solvers.mixed.posterior import (
    Effects,
    effect_variance,
    effects_of,
    random_parts,
    shared_variance,
)
from ...solvers.mixed.problem import Problem, Variances
from ...tables.bases import distinct_rows
from ...tables.data import Data, RowSource
from ...tables.schema import Schema
from ...wording import quote
from ..averages import Averages
from ..calibration import Calibration
from ..cautions import warn_of_few_rows
from ..design import Design
from ..league import league_table
from ..model import AdditiveModel
from ..options import Roles
from ..row_weights import Weighting
from ..summary import Summary, summarise
from ..values import FittedGrouping, LinearPart, TargetScale
from .features import Structure
from .reading import Reader

_CHUNK_ROWS = 8192
# What an ``AdditiveModel`` takes for the prior of an unpenalised coefficient. It is flat to the
# data, and yet keeps a deletion solvable when a category leaves with its only task.
_WIDE = 1e5


class Predictor(NamedTuple):
    """Some rows' η on the solver's scale."""

    linear: np.ndarray
    shared: np.ndarray  # with the linear part
    random: np.ndarray  # (n, groupings), at the effects' modes
    skew: np.ndarray  # the posterior mean of η less its mode
    effect_variance: np.ndarray
    shared_variance: np.ndarray


@dataclass(frozen=True, eq=False)
class MixedModel:
    """Variances and effects are on the link's scale, or in units of a standardised Gaussian y."""

    reader: Reader
    roles: Roles
    standardize: bool
    structure: Structure
    variances: Variances
    is_flat: bool  # whether the linear part is unpenalised, as in the plain model
    effects: Effects
    level_counts: tuple[np.ndarray, ...]
    populations: tuple[np.ndarray, ...]
    averages: tuple[Averages, ...]
    linear: LinearPart
    typical_mean: float  # of y
    log_evidence: float
    n_iter: int
    classes: np.ndarray | None = None  # a classifier's negative label and its positive one
    noise_kind = "common"

    @property
    def schema(self) -> Schema:
        return self.reader.schema

    @property
    def target(self) -> TargetScale:
        return self.reader.target

    @property
    def likelihood(self) -> Likelihood:
        return self.reader.likelihood

    @property
    def size_column(self) -> Hashable | None:
        return self.reader.size_column

    @property
    def design(self) -> Design:
        """The shared parts, and those of the first grouping."""
        return self.structure.designs[0]

    @property
    def groupings(self) -> tuple[FittedGrouping, ...]:
        fields = self.structure.designs, self.effects.groupings, self.level_counts, self.populations
        return tuple(map(FittedGrouping, *fields, self.averages))

    def predictive(self, frame: pd.DataFrame, *, shared_error: bool = True) -> Predictive:
        """Each row's distribution, on the solver's scale. Without ``shared_error``, θ is known."""
        eta = self.predictor(*self.encode(frame), variances=1 + shared_error)
        return self._predictive(frame, eta, shared_error)

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        is_linear = self.likelihood.link == "identity"
        eta = self.predictor(*self.encode(frame), variances=int(not is_linear))
        return self.target.restore(self._predictive(frame, eta, False).mean())

    def predict_with_std(
        self, frame: pd.DataFrame, kind: str = "observation"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the standard deviation of a new observation or of that ``"mean"``."""
        eta = self.predictor(*self.encode(frame))
        whole = self._predictive(frame, eta, True)
        variance = whole.variance() if kind == "observation" else whole.mean_variance()
        mean = self._predictive(frame, eta, False).mean()
        return self.target.restore(mean), self.target.scale * np.sqrt(variance)

    def predict_interval(self, frame: pd.DataFrame, coverage: float, kind: str) -> np.ndarray:
        warn_of_few_rows(self.level_counts[0].sum() / self.reader.copies, coverage)
        predictive = self.predictive(frame)
        quantile = predictive.quantile if kind == "observation" else predictive.mean_quantile
        limits = [quantile((1 + side * coverage) / 2) for side in (-1, 1)]
        return self.target.restore(np.column_stack(limits))

    def decompose(self, frame: pd.DataFrame) -> pd.DataFrame:
        eta, scale = self.predictor(*self.encode(frame), variances=0), self.target.scale
        shared = scale * (eta.shared - eta.linear) * bool(self.design.smooth_parts)
        parts = np.column_stack([self.target.restore(eta.linear), shared, scale * eta.random])
        return pd.DataFrame(parts, columns=part_names(self.schema))

    def summary(self, coverage: float = 0.95) -> Summary:
        return summarise(self, self.likelihood, coverage, self.typical_mean)

    def task_effects(self, coverage: float, grouping: Any = None, term: Any = None) -> pd.DataFrame:
        def mean(eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
            return Predictive(self.likelihood, eta, variance, np.ones(len(eta))).mean()

        g, schema = self.schema.find_grouping(grouping), self.schema
        fitted, labels = self.groupings[g], schema.groupings[g].labels
        undo = None if self.likelihood.link == "identity" else mean
        return league_table(
            fitted, labels, schema.encoding, coverage, term, self.target.scale, undo
        )

    def leave_one_out(self, data: Data) -> np.ndarray:
        """The training rows' residuals, each with its observation left out, to first order."""
        rows = self.reader.rows(self.numeric(data))
        eta = self.predictor(rows.x, rows.levels)
        mode, variance = (
            eta.shared + eta.random.sum(axis=1),
            eta.effect_variance + eta.shared_variance,
        )
        terms = self.likelihood.derivatives(rows.y, rows.size, mode)
        left_out = np.minimum(rows.weight, 1)
        if self.reader.copies != 1:
            same = distinct_rows(np.column_stack([rows.x, rows.levels, rows.y]))[1]
            left_out = np.bincount(same, rows.weight)[same]
        variance = variance * (rows.levels >= 0).all(axis=1) * left_out
        without = mode - variance * terms.score / np.maximum(1 - variance * terms.precision, 1e-6)
        return self.target.scale * (rows.y - self.likelihood.mean(rows.size, without))

    def noise_sd(self, frame: pd.DataFrame) -> np.ndarray:
        """The standard deviation of each row about its mean."""
        x, levels = (
            self.schema.encoding.transform(frame, warn=False),
            self.schema.levels(frame, warn=False),
        )
        fitted = self._predictive(frame, self.predictor(x, levels, variances=0), False)
        return self.target.scale * np.sqrt(self.likelihood.variance(fitted.size, fitted.mean()))

    def for_means(self) -> Self:
        """Without the effects' covariance with θ, which is most of what would go to workers."""
        light = tuple(each._replace(coupling=None) for each in self.effects.groupings)
        return replace(self, effects=self.effects._replace(groupings=light))

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's terms, and its level in each grouping."""
        return self.schema.encoding.transform(frame), self.schema.levels(frame)

    def outcome(self, data: Data) -> np.ndarray:
        """The target as numbers: for a classifier, 1 for the positive label."""
        return data.y if self.classes is None else as_successes(self.classes, data).y

    def numeric(self, data: Data) -> Data:
        return replace(data, y=self.outcome(data))

    def problem(self, source: RowSource) -> Problem:
        """The model's features on rows whose levels were all seen in fit."""
        shards = self.reader.shards(source.map(self.numeric))
        problem = self.structure.problem(shards, self.likelihood, flat=self.is_flat)
        problem.n_levels = tuple(map(len, self.schema.groupings))
        return problem

    def restore(self, source: RowSource) -> Fit:
        """The solver's view of this model on its training rows. Nothing is tuned."""
        return evaluate(self.problem(source), self.variances, self.effects.groupings[0].mean)

    def refit(self, data: Data) -> Self:
        """The same features and variances on other rows. A level with none counts as new."""
        start = self.effects.groupings[0].mean
        fit, slopes, n_iter, _ = climb(self.problem(data), self.variances, start, hold=True)
        effects = effects_of(fit, fit.shared.root, slopes.dof)
        moved = (fit.mean - start)[: self.design.n_linear]
        linear = self.linear._replace(direction=self.linear.direction + moved)
        return replace(self, effects=effects, linear=linear, n_iter=n_iter)

    def predictor(self, x: np.ndarray, levels: np.ndarray, *, variances: int = 2) -> Predictor:
        """Of the two variances, only the first so many are computed; the others are left at 0."""
        return Predictor(
            *map(np.concatenate, zip(*self._chunks(x, levels, variances), strict=True))
        )

    def as_additive(self) -> AdditiveModel:
        """A Gaussian model with one grouping, in the form that the Gaussian solver works on."""
        ((design, posterior, counts, population, averages),), (covariance,) = (
            self.groupings,
            self.variances.random,
        )
        blocks = design.task_blocks
        random = np.bincount(blocks, covariance.diagonal()) / np.bincount(blocks)
        shared, evidence = self.variances.shared, self.log_evidence
        if self.is_flat:
            shared, evidence = np.full(2, _WIDE), evidence + np.log(shared / _WIDE).sum() / 2
        n_rows = float(counts.sum())
        used = float(len(self.linear.direction) + posterior.random_dof.sum())
        return AdditiveModel(
            schema=self.schema,
            roles=self.roles,
            standardize=self.standardize,
            target=self.target,
            design=design,
            variances=gaussian.Variances(
                shared, random, 1.0, covariance if len(blocks) > 1 else None
            ),
            posterior=posterior,
            counts=counts,
            noise=np.full(len(counts) + 1, self.variances.dispersion),
            population=population,
            linear=self.linear,
            components=None,
            log_evidence=float(evidence),
            n_iter=self.n_iter,
            averages=averages,
            weighting=Weighting("frequency" if self.reader.mean_precision is None else "precision"),
            calibration=Calibration(n_rows, max(n_rows - used, 1.0)),
        )

    def _chunks(self, x: np.ndarray, levels: np.ndarray, variances: int) -> Iterator[Predictor]:
        effects, direction = self.effects, self.linear.direction
        modes = [each.random_mean for each in effects.groupings]
        for start in range(0, len(x), _CHUNK_ROWS):
            rows, codes = x[start : start + _CHUNK_ROWS], levels[start : start + _CHUNK_ROWS]
            shared, zero = self.design.shared_features(rows), np.zeros(len(rows))
            random = [np.ascontiguousarray(d.task_features(rows)) for d in self.structure.designs]
            yield Predictor(
                shared[:, : len(direction)] @ direction,
                shared @ effects.groupings[0].mean,
                random_parts(modes, random, codes),
                random_parts(effects.skews, random, codes).sum(axis=1),
                effect_variance(effects, random, codes) if variances > 0 else zero,
                shared_variance(effects, shared, random, codes) if variances > 1 else zero,
            )

    def _predictive(self, frame: pd.DataFrame, eta: Predictor, shared_error: bool) -> Predictive:
        center = eta.shared + eta.random.sum(axis=1) + eta.skew
        variance = eta.effect_variance + shared_error * eta.shared_variance
        return Predictive(self.likelihood, center, variance, self.reader.size(frame))


def part_names(schema: Schema) -> list[Hashable]:
    """The columns of ``decompose``. A later grouping's has its name, unless that is taken."""
    fixed = ["linear", "shared", "task"]
    names = [index.labels.name for index in schema.groupings[1:]]
    return [*fixed, *(f"{name} effect" if name in fixed else name for name in names)]


def as_successes(classes: np.ndarray, data: Data) -> Data:
    """Labels as 1 for ``classes[1]`` and 0 for ``classes[0]``."""
    negative, positive = (np.asarray(data.y == label) for label in classes)
    if (other := ~(negative | positive)).any():
        raise ValueError(
            f"The target has {quote(pd.unique(data.y[other]))}, but the model's classes are "
            f"{quote(classes)}."
        )
    return replace(data, y=positive.astype(float))
