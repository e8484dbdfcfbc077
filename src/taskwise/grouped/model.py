"""The fitted model of any family and groupings, as a value. It takes frames from its schema."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..solvers.families import Family
from ..solvers.families.predictive import Predictive
from ..solvers.mixed.fit import Fit, evaluate
from ..solvers.mixed.optimizer import optimize
from ..solvers.mixed.posterior import (
    Effects,
    Posterior,
    effect_variance,
    effects_of,
    random_parts,
    shared_variance,
    start_at,
)
from ..solvers.mixed.problem import Integration, Problem, Variances
from ..solvers.mixed.propagation import sites_of
from ..solvers.mixed.residual import Residual
from ..solvers.mixed.row_posterior import LeftOut, leave_out
from ..solvers.mixed.rows import Rows, Shard
from ..solvers.mixed.states import Neighbours, States
from ..solvers.mixed.table import Noise
from ..solvers.shards import Shards
from ..tables.bases import distinct_rows
from ..tables.data import Data, RowSource
from ..tables.schema import Schema
from ..warnings import warn
from ..wording import count
from .averages import Averages
from .calibration import Calibration, student_limits
from .cautions import warn_of_few_rows
from .deferred import DeferredNotes
from .logarithm import Source, logged
from .new_levels import NewLevels
from .options import Roles
from .ordering import as_positions
from .population import Population
from .ranking import league_table
from .reading import Reader
from .residual_summary import ResidualSummary, summarise_residual
from .summary import Summary, summarise
from .support import UNBOUNDED
from .terms import Design, Structure
from .trees import TreeTerm, fitted_inputs
from .values import FittedGrouping, Inference, TargetScale

_CHUNK_ROWS = 8192


class Predictor(NamedTuple):
    """Some rows' η on the solver's scale."""

    linear: np.ndarray
    shared: np.ndarray  # with the linear part
    random: np.ndarray  # (n, groupings), at the effects' modes
    process: np.ndarray  # in time, at its mode
    skew: np.ndarray  # the posterior mean of η less its mode
    effect_variance: np.ndarray
    shared_variance: np.ndarray
    trees: np.ndarray  # which the other fields leave aside
    tree_variance: np.ndarray

    @property
    def mode(self) -> np.ndarray:
        return self.shared + self.random.sum(axis=1) + self.process


@dataclass(frozen=True, eq=False)
class GroupedModel:
    """Variances and effects are on the link's scale, or in units of a standardised Gaussian y.

    With ``log_target``, predictions and intervals are of y, and all else is of its logarithm.
    """

    reader: Reader
    roles: Roles
    standardize: bool
    structure: Structure
    variances: Variances
    is_flat: bool  # whether the linear part is unpenalised, as in the plain model
    effects: Effects
    level_counts: tuple[np.ndarray, ...]
    populations: tuple[np.ndarray, ...]
    averages: tuple[Averages | None, ...]
    direction: np.ndarray  # on the intercept and linear features, with the curves' average slopes
    inference: Inference
    typical_mean: float  # of y
    log_evidence: float
    n_iter: int
    classes: np.ndarray | None = None  # a classifier's labels, in the order of their codes
    noise: Noise = field(default_factory=Noise)
    calibration: Calibration | None = None  # without one, intervals are the family's own
    is_propagated: bool = False  # whether expectation propagation took the place of Laplace's
    log_target: bool = False
    population: Population | None = None
    bounds: tuple[float, float] = UNBOUNDED  # of the target, which no limit of an interval passes
    trees: TreeTerm | None = None
    admits_trees: bool = False  # whether its kind of model may have them
    residual: Residual = field(default_factory=Residual)
    states: States | None = None  # of its process in time
    series_effects: Posterior | None = None  # by which those series are ranked, if with the process
    forecast_calibration: Calibration | None = None  # for the times after a series' last
    order: np.ndarray | None = None  # of ordered ``classes``, with any that no row had
    new_levels: NewLevels | None = None
    serial_check: DeferredNotes = field(default_factory=DeferredNotes)

    @property
    def noise_kind(self) -> str:
        if self.noise.by_column:
            return "by_column"
        return "per_task" if self.noise.by_level else "common"

    @property
    def schema(self) -> Schema:
        return self.reader.schema

    @property
    def target(self) -> TargetScale:
        return self.reader.target

    @property
    def family(self) -> Family:
        return self.reader.family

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

    @property
    def residual_summary(self) -> ResidualSummary:
        return summarise_residual(self.schema, self.reader.residual, self.residual, self.variances)

    def predictive(self, frame: pd.DataFrame, *, shared_error: bool = True) -> Predictive:
        """Each row's distribution, on the solver's scale. Without ``shared_error``, θ is known."""
        x, levels = self.encode(frame)
        eta = self.predictor(x, levels, variances=1 + shared_error)
        return self._predictive(frame, x, levels, eta, shared_error)

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        if self.log_target:
            return self.predict_with_std(frame)[0]
        x, levels = self.encode(frame)
        eta = self.predictor(x, levels, variances=int(not self.family.is_gaussian))
        return self.target.restore(self._predictive(frame, x, levels, eta, False).mean())

    def predict_with_std(
        self, frame: pd.DataFrame, kind: str = "observation"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the standard deviation of a new observation or of that ``"mean"``."""
        mean, variances = self._moments(frame, *self.encode(frame))
        if not self.log_target:
            return mean, np.sqrt(variances[kind])
        # The moments of a lognormal: exp of the mean of log y would be only the median.
        mean = np.exp(mean + variances["observation"] / 2)
        return mean, mean * np.sqrt(np.expm1(variances[kind]))

    def predict_interval(self, frame: pd.DataFrame, coverage: float, kind: str) -> np.ndarray:
        if self.calibration is None:
            warn_of_few_rows(self.level_counts[0].sum() / self.reader.copies, coverage)
            predictive = self.predictive(frame)
            quantile = predictive.quantile if kind == "observation" else predictive.mean_quantile
            limits = self.target.restore(
                np.column_stack([quantile((1 + side * coverage) / 2) for side in (-1, 1)])
            )
        else:
            warn_of_few_rows(self.calibration.n_rows, coverage)
            x, levels = self.encode(frame)
            mean, variances = self._moments(frame, x, levels)
            multiples = self._multiples(self.calibration, levels, coverage, kind)
            if ahead := self.forecast_calibration:
                later = self._is_forecast(x, levels)
                multiples[later] = self._multiples(ahead, levels[later], coverage, kind)
            limits = mean[:, None] + np.sqrt(variances[kind])[:, None] * multiples
        if not self.log_target:
            return limits.clip(*self.bounds)
        return np.exp(limits + (kind == "mean") * self.noise_sd(frame)[:, None] ** 2 / 2)

    def decompose(self, frame: pd.DataFrame) -> pd.DataFrame:
        eta, scale = self.predictor(*self.encode(frame), variances=0), self.target.scale
        shared = scale * (eta.shared - eta.linear) * bool(self.design.smooth_parts)
        linear = self.target.restore(eta.linear) + self.reader.offset(frame)
        tasks, pooled = np.hsplit(scale * eta.random, [len(self.schema.task_groupings)])
        tasks = tasks if tasks.shape[1] else np.zeros(len(frame))
        last = [scale * eta.process] * self.reader.residual.has_time
        last += [scale * eta.trees] * self.admits_trees
        parts = np.column_stack([linear + pooled.sum(axis=1), shared, tasks, *last])
        return pd.DataFrame(parts, columns=self.part_names)

    @property
    def part_names(self) -> list[Hashable]:
        """The columns of ``decompose``. A later grouping's has its name, unless that is taken."""
        first = ["linear", "shared", "task"]
        last = ["ar1"] * self.reader.residual.has_time + ["trees"] * self.admits_trees
        names = [index.labels.name for index in self.schema.task_groupings[1:]]
        return [*first, *(f"{n} effect" if n in first + last else n for n in names), *last]

    def summary(self, coverage: float = 0.95) -> Summary:
        return summarise(self, coverage)

    def task_effects(self, coverage: float, grouping: Any = None, term: Any = None) -> pd.DataFrame:
        def mean(eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
            if self.log_target:
                return np.exp(eta + (variance + self.target.scale**2 * self.family.dispersion) / 2)
            # The rows' chances of an excess zero are in the masses that average this.
            family, ones = (
                self.family.given(np.zeros(len(schema.encoding.terms))),
                np.ones(len(eta)),
            )
            return Predictive(family, eta, variance, ones).mean() / family.exposure(ones)

        g, schema = self.schema.find_grouping(grouping), self.schema
        fitted, labels = self.groupings[g], schema.groupings[g].labels
        process = self.residual.process
        if self.series_effects and process and (process.grouping, term) == (g, None):
            fitted = fitted._replace(posterior=self.series_effects, population=np.ones(1))
        undo = None if self.family.is_location and not self.log_target else mean
        table = league_table(
            fitted, labels, schema.encoding, coverage, term, self.target.scale, undo
        )
        if self.order is not None and term is None:  # from shares of the thresholds to ranks
            means = ["raw_mean", "adjusted_mean"]
            table[means] = 1 + self.family.default_size * table[means]
        return table

    def leave_one_out(self, data: Data) -> np.ndarray:
        """The training rows' residuals, each with its observation left out of the fit.

        They are exact for the Gaussian family, and else of first order.
        """
        if (mean := self.reader.mean_precision) is not None:
            data = replace(data, weights=data.weights * mean / data.weights.mean())
        rows = self.reader.rows(self.numeric(data))
        eta, weight = self.predictor(rows.x, rows.levels), np.minimum(rows.weight, 1)
        if self.reader.copies != 1:
            same = distinct_rows(np.column_stack([rows.x, rows.levels, rows.y]))[1]
            weight = np.bincount(same, rows.weight)[same]
        own = weight
        weight = weight * (rows.levels >= 0).all(axis=1) / self.noise.of(rows.levels, rows.x)
        family = self.family.given(rows.x)
        if self.is_propagated:  # the curvature at the center would take out far too much
            power = np.where(weight > 0, weight, 1.0)
            sites = sites_of(self.family, rows, power, eta.mode, eta.effect_variance)
            pull = sites.response - sites.precision * eta.mode
            variances = eta.effect_variance, eta.shared_variance
            precision = weight * sites.precision
            if not family.is_log_concave:  # a rough site must not take out more than was learned
                prior = self.predictor(rows.x, 0 * rows.levels - 1, variances=1).effect_variance
                learned = np.maximum(1 - eta.effect_variance / np.maximum(prior, 1e-300), 0.0)
                precision = np.minimum(precision, learned / sum(variances))
            left = leave_out(eta.mode, *variances, precision, weight * pull)
            center = left.mean + self._trees_without(rows, eta, left, own, precision)
            expected = Predictive(family, center, left.effect_variance, rows.size).mean()
            return self.target.scale * (rows.y - expected)
        at = rows.y, rows.size, eta.mode
        site = weight * family.working_precision(*at), weight * family.derivatives(*at).score
        variances, is_serial = (eta.effect_variance, eta.shared_variance), self.states is not None
        left = leave_out(eta.mode, *variances, *site, is_serial=is_serial)
        without = left.mean + self._trees_without(rows, eta, left, own, site[0])
        return self.target.scale * (rows.y - family.mean(rows.size, without))

    def _trees_without(
        self, rows: Rows, eta: Predictor, left: LeftOut, own: np.ndarray, precision: np.ndarray
    ) -> np.ndarray | float:
        if self.trees is None:
            return 0.0
        random = [design.task_features(rows.x) for design in self.structure.designs]
        freedom = np.maximum(1 - precision * eta.effect_variance, 1e-6)
        trees = self.trees
        if (
            self.states is not None
        ):  # where so little freedom would magnify the later rounds' errors
            trees = replace(trees, rounds=trees.rounds[:1], shifts=())
        fitted = fitted_inputs(eta.shared, *left[:2], is_serial=self.states is not None)
        return trees.left_out(rows.x, fitted, random, rows.levels, own, freedom)

    def noise_sd(self, frame: pd.DataFrame) -> np.ndarray:
        """The standard deviation of each row about its mean."""
        x, levels = self.reader.x(frame, warn=False), self.reader.levels(frame, warn=False)
        fitted = self._predictive(frame, x, levels, self.predictor(x, levels, variances=0), False)
        return self.target.scale * np.sqrt(fitted.family.variance(fitted.size, fitted.mean()))

    def for_means(self) -> Self:
        """Without the effects' covariance with θ, which is most of what would go to workers."""
        if self.log_target or (self.trees and self.states):  # the mean needs the variances
            return self
        light = tuple(each._replace(coupling=None) for each in self.effects.groupings)
        if self.family.is_gaussian:
            light = tuple(each._replace(random_covariance=np.empty(0)) for each in light)
        return replace(self, effects=self.effects._replace(groupings=light))

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's terms, and its level in each grouping."""
        x, levels = self.reader.x(frame), self.reader.levels(frame)
        is_cut = self.states is not None and not self.states.is_whole
        if is_cut and (around := self.neighbours(x, levels)) and around.has_later.any():
            warn(
                "This model was saved without its rows, so it knows each series only from its last "
                f"time on. {count(int(around.has_later.sum()), 'row')} came earlier, and got less "
                "accurate predictions than the fitted model gave."
            )
        return x, levels

    def expected(
        self,
        frame: pd.DataFrame,
        x: np.ndarray,
        levels: np.ndarray,
        shared: np.ndarray,
        *,
        in_family: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's prediction with the ``shared`` part of η of the fit for inference, and its
        derivative in that part. With ``in_family``, further rows are those in the family's
        parameters."""
        effects, scale = self.effects, self.target.scale
        z = [np.ascontiguousarray(design.task_features(x)) for design in self.structure.designs]
        means = [
            each.random_mean + skew
            for each, skew in zip(effects.groupings, effects.skews, strict=True)
        ]
        if not self.is_flat:
            # What a prior on θ left to all levels alike is in an unpenalised ``shared`` already.
            means = [each - each[:-1].mean(axis=0) for each in means]
        eta = (
            shared + random_parts(means, z, levels).sum(axis=1) + self.reader.offset(frame) / scale
        )
        if around := self.neighbours(x, levels):
            eta += around.mode + around.skew
        if self.family.is_location and not self.log_target:
            return self.target.restore(eta), np.full(len(eta), scale)
        variance = self._effect_variance(around, z, levels)
        if self.log_target:
            variance += self.family.dispersion * self.noise.of(levels, x)
            mean = np.exp(self.target.restore(eta) + scale**2 * variance / 2)
            return mean, scale * mean
        size, step = self.reader.size(frame), 1e-6
        family = (self.inference.estimates and self.inference.estimates.family) or self.family
        family = family.given(x)
        mean, moved = (Predictive(family, eta + by, variance, size).mean() for by in (0, step))
        if not (in_family and family.shape):
            return mean, (moved - mean) / step
        moves = [moved, *(Predictive(each, eta, variance, size).mean() for each in family.nudged())]
        return mean, (np.array(moves) - mean) / np.r_[step, family.nudges][:, None]

    def outcome(self, data: Data) -> np.ndarray:
        """The target as numbers: for a classifier, each label's position in ``classes``."""
        return data.y if self.classes is None else as_positions(self.classes, data).y

    def numeric(self, data: Data) -> Data:
        """The rows with the target that the solver fits."""
        return logged(data) if self.log_target else replace(data, y=self.outcome(data))

    def shards(self, source: RowSource) -> Shards[Shard]:
        """Rows whose levels were all seen in fit, as the solver takes them."""
        return self.reader.shards(source.map(self.numeric))

    def problem(self, shards: Shards[Shard]) -> Problem:
        """The model's features, noise and priors on these rows."""
        integration: Integration = "propagation" if self.is_propagated else "laplace"
        problem = self.structure.problem(
            shards, self.family, integration, self.noise, self.residual
        )
        problem = problem.with_priors(self.structure.shared(flat=self.is_flat), problem.groupings)
        problem.n_levels = tuple(self.reader.n_levels)
        return problem

    def restore(self, shards: Shards[Shard]) -> Fit:
        """The solver's view of this model on its training rows. Nothing is tuned."""
        problem, starts = self.problem(shards), None
        if not self.family.is_log_concave:  # the effects may have other modes than those fitted
            means = [each.random_mean for each in self.effects.groupings]
            starts = problem.tables.map(partial(start_at, means))
        return evaluate(problem, self.variances, self.effects.groupings[0].mean, starts)

    def refit(self, data: Data) -> Self:
        """The same features and variances on other rows. A level with none counts as new.

        Any trees are dropped, since they have seen the rows that are left out here.
        """
        start = self.effects.groupings[0].mean
        fit, gradient, n_iter, *_ = optimize(
            self.problem(self.shards(data)), self.variances, start, hold=True
        )
        effects = effects_of(fit, fit.shared.root, gradient.dof)
        direction = self.direction + (fit.mean - start)[: self.design.n_linear]
        refitted = replace(self, effects=effects, direction=direction, states=States.of(fit))
        return replace(refitted, n_iter=n_iter, trees=None)

    def predictor(self, x: np.ndarray, levels: np.ndarray, *, variances: int = 2) -> Predictor:
        """Of the two variances, only the first so many are computed; the others are left at 0."""
        return Predictor(
            *map(np.concatenate, zip(*self._chunks(x, levels, variances), strict=True))
        )

    def _chunks(self, x: np.ndarray, levels: np.ndarray, variances: int) -> Iterator[Predictor]:
        effects, direction = self.effects, self.direction
        modes = [each.random_mean for each in effects.groupings]
        for start in range(0, len(x), _CHUNK_ROWS):
            rows, codes = x[start : start + _CHUNK_ROWS], levels[start : start + _CHUNK_ROWS]
            shared, zero = self.design.shared_features(rows), np.zeros(len(rows))
            random = [np.ascontiguousarray(d.task_features(rows)) for d in self.structure.designs]
            around, skew = self.neighbours(rows, codes), random_parts(effects.skews, random, codes)
            has_variance = variances > 0 or (around and self.trees)
            eta = Predictor(
                shared[:, : len(direction)] @ direction,
                shared @ effects.groupings[0].mean,
                random_parts(modes, random, codes),
                around.mode if around else zero,
                skew.sum(axis=1) + (around.skew if around else zero),
                self._effect_variance(around, random, codes) if has_variance else zero,
                self._shared_variance(around, shared, random, codes) if variances > 1 else zero,
                zero,
                zero,
            )
            if self.trees:
                trees, spread = self.trees.predict(rows, self._tree_inputs(eta), random, codes)
                trees = trees + around.shift if around else trees
                eta = eta._replace(trees=trees, tree_variance=spread)
            yield eta

    def neighbours(self, x: np.ndarray, levels: np.ndarray) -> Neighbours | None:
        if self.states is None or (process := self.residual.process) is None:
            return None
        return self.states.around(process, self.variances.process, levels, x[:, -1])

    def _is_forecast(self, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
        around = self.neighbours(x, levels)
        return ~around.has_later if around else np.zeros(len(x), dtype=bool)

    def tree_inputs(self, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
        eta = replace(self, trees=None).predictor(x, levels, variances=int(self.states is not None))
        return self._tree_inputs(eta)

    def _tree_inputs(self, eta: Predictor) -> np.ndarray:
        moments = eta.mode + eta.skew, eta.effect_variance
        return fitted_inputs(eta.shared, *moments, is_serial=self.states is not None)

    def _effect_variance(
        self, around: Neighbours | None, random: list[np.ndarray], levels: np.ndarray
    ) -> np.ndarray:
        if around is None:
            return effect_variance(self.effects, random, levels)
        return (
            effect_variance(self.effects, around.left_of_effects(random), levels) + around.variance
        )

    def _shared_variance(
        self,
        around: Neighbours | None,
        shared: np.ndarray,
        random: list[np.ndarray],
        levels: np.ndarray,
    ) -> np.ndarray:
        if around is not None:
            shared, random = around.left_of_shared(shared), around.left_of_effects(random)
        return shared_variance(self.effects, shared, random, levels)

    def _predictive(
        self,
        frame: pd.DataFrame,
        x: np.ndarray,
        levels: np.ndarray,
        eta: Predictor,
        shared_error: bool,
    ) -> Predictive:
        variance = eta.effect_variance + shared_error * eta.shared_variance
        if shared_error and self.calibration is None:
            variance = variance + eta.tree_variance
        size = self.reader.size(frame)
        if self.family.is_gaussian:  # where the size is a precision
            size = size / self.noise.of(levels, x)
        center = eta.mode + eta.skew + eta.trees + self.reader.offset(frame) / self.target.scale
        if self.new_levels is not None:
            center += self.new_levels.shift(levels, eta.mode + eta.skew, eta.effect_variance)
        family = self.reader.family_of(frame)
        if self.trees and self.trees.scatter < 1:
            family = family.with_dispersion(family.dispersion * self.trees.scatter)
        return Predictive(family, center, variance, size)

    def _moments(
        self, frame: pd.DataFrame, x: np.ndarray, levels: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The mean, and the variances of an ``"observation"`` and of the ``"mean"``."""
        eta = self.predictor(x, levels)
        mean = self._predictive(frame, x, levels, eta, False).mean()
        whole = self._predictive(frame, x, levels, eta, True)
        of_mean, total = whole.mean_variance(), whole.variance()
        if self.calibration is not None:
            assumed = self.family.variance(whole.size, mean)
            noise, by_column = assumed, self.noise.of_columns(x)
            if (learned := self.calibration.noise(mean, levels, x)) is not None:
                if self.forecast_calibration:
                    later = self._is_forecast(x, levels)
                    learned[later] = self.forecast_calibration.noise(
                        mean[later], levels[later], x[later]
                    )
                # Beside a process in time, what was learned is the sum of the two variances.
                share = assumed / (assumed + by_column * sum(self.variances.process))
                noise = learned * by_column * share
            # Where rows are noisier than the fit assumed, what was learned from them is less sure.
            of_mean = of_mean * (1 + (noise / assumed - 1) * self._shares(levels)[:, -1])
            of_mean += self._variance_beyond(x)
            total = of_mean + noise  # which has the trees' errors in it
            of_mean += eta.tree_variance
        scale = self.target.scale**2
        return self.target.restore(mean), {"observation": scale * total, "mean": scale * of_mean}

    def _shares(self, levels: np.ndarray) -> np.ndarray:
        """The share of each row's effects that is unknown as its level in each grouping is new,
        and last the share that the fit has seen."""
        each = zip(self.populations, self.variances.random, strict=True)
        sizes = np.array([max(z @ covariance @ z, 1e-300) for z, covariance in each])
        new = (levels < 0) * (sizes / sizes.sum())
        return np.column_stack([new, 1 - new.sum(axis=1)])

    def _multiples(
        self, calibration: Calibration, levels: np.ndarray, coverage: float, kind: str
    ) -> np.ndarray:
        """Of the standard deviation, for each row's two limits."""
        dof = calibration.dof
        # Most of a new level's error is its effect, of which the fit has seen one for each level.
        dofs = [min(dof, len(each) - 1) if len(each) > 1 else dof for each in self.level_counts]
        seen = (
            calibration.limits(coverage) if kind == "observation" else student_limits(coverage, dof)
        )
        return self._shares(levels) @ np.array([*(student_limits(coverage, d) for d in dofs), seen])

    def _variance_beyond(self, x: np.ndarray) -> np.ndarray:
        """What the curves would add if they went on past the training range of their columns."""
        variance, mean = np.zeros(len(x)), self.effects.groupings[0].mean
        for at, part in enumerate(self.design.shared_parts):
            rows, change = part.change_beyond(x)
            variance[rows] += (change @ mean[self.design.shared_blocks == at]) ** 2
        for design, prior in zip(self.structure.designs, self.variances.random, strict=True):
            for at, part in enumerate(design.task_parts):
                (rows, change), own = part.change_beyond(x), design.task_blocks == at
                variance[rows] += np.vecdot(change @ prior[own][:, own], change)
        return variance


def on_fitted_scale(model: Any, source: Source) -> tuple[Any, Source]:
    """A model with ``log_target`` as that of log y, with its rows; any other pair as it is."""
    if isinstance(model, GroupedModel) and model.log_target:
        return replace(model, log_target=False), logged(source)
    return model, source
