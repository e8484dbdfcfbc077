"""A Gaussian model of log y, which answers on the scale of y."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from ..tables.data import Data, RowSource
from ..tables.schema import Schema
from ..wording import count
from .averages import Averages
from .league import league_table
from .summary import Summary, with_ratios

Source = TypeVar("Source", bound=RowSource)


@dataclass(frozen=True, eq=False)
class LogTargetModel:
    """Predictions and intervals are of y. Parts, coefficients and effects stay those of log y."""

    inner: Any
    averages: tuple[Averages, ...]  # each grouping's, with raw means of y itself

    @classmethod
    def around(cls, inner: Any, source: RowSource) -> Self:
        """``inner`` was fitted on ``logged(source)``."""
        parts = zip(*source.collect(partial(_level_sums, inner.schema)), strict=True)
        averages = []
        for fitted, sums in zip(inner.groupings, parts, strict=True):
            raw, lone = np.divide(*np.sum(sums, axis=0)), np.isnan(fitted.averages.raw)
            means = {"raw": np.where(lone, np.nan, raw), "lone_targets": raw[lone]}
            averages.append(replace(fitted.averages, **means))
        return cls(inner, tuple(averages))

    @property
    def schema(self) -> Schema:
        return self.inner.schema

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.predict_with_std(frame)[0]

    def predict_with_std(
        self, frame: pd.DataFrame, kind: str = "observation"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The moments of a lognormal: exp of the mean of log y would be only the median."""
        center, sd = self.inner.predict_with_std(frame)
        mean = np.exp(center + sd**2 / 2)
        if kind == "mean":
            sd = self.inner.predict_with_std(frame, kind)[1]
        return mean, mean * np.sqrt(np.expm1(sd**2))

    def predict_interval(self, frame: pd.DataFrame, coverage: float, kind: str) -> np.ndarray:
        limits = self.inner.predict_interval(frame, coverage, kind)
        if kind == "mean":
            limits = limits + self.inner.noise_sd(frame)[:, None] ** 2 / 2
        return np.exp(limits)

    def decompose(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self.inner.decompose(frame)

    def summary(self, coverage: float = 0.95) -> Summary:
        summary = self.inner.summary(coverage)
        notes = ("Coefficients and variances are those of the target's logarithm.", *summary.notes)
        return replace(summary, coefficients=with_ratios(summary.coefficients), notes=notes)

    def task_effects(self, coverage: float, grouping: Any = None, term: Any = None) -> pd.DataFrame:
        """Effects are on log y, and the raw and adjusted means are of y."""

        def mean(eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
            return np.exp(eta + (variance + noise) / 2)

        g, schema = self.schema.find_grouping(grouping), self.schema
        noise = self.inner.summary().components["variance"].iloc[-1]
        fitted = self.inner.groupings[g]._replace(averages=self.averages[g])
        labels, scale = schema.groupings[g].labels, self.inner.target.scale
        return league_table(fitted, labels, schema.encoding, coverage, term, scale, mean)

    def for_means(self) -> Self:
        return self  # the mean needs the variances


def _level_sums(schema: Schema, data: Data) -> list[np.ndarray]:
    """For each grouping, its levels' weighted sums of y, and their weights."""
    columns = data.weights * data.y, data.weights
    return [
        np.array([np.bincount(codes, column, len(index)) for column in columns])
        for index, codes in zip(schema.groupings, schema.levels(data.frame).T, strict=True)
    ]


def inner_of(model: Any) -> Any:
    """The model of log y inside a ``LogTargetModel``; any other model as it is."""
    return model.inner if isinstance(model, LogTargetModel) else model


def unwrap(model: Any, source: Source) -> tuple[Any, Source]:
    """The Gaussian model inside a ``LogTargetModel`` with its rows; any other pair as it is."""
    return (model.inner, logged(source)) if isinstance(model, LogTargetModel) else (model, source)


def logged(source: Source) -> Source:
    return source.map(_logged)


def _logged(data: Data) -> Data:
    if bad := int(np.sum(data.y <= 0)):
        raise ValueError(
            f"log_target needs a target above 0, but {describe(data.target)} is 0 or less in "
            f"{count(bad, 'row')}. For counts use family='negative_binomial'."
        )
    return replace(data, y=np.log(data.y))


def describe(target: str) -> str:
    """How a message speaks of the target."""
    return target if target == Data.target else f"the target {target!r}"
