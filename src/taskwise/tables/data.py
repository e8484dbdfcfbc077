"""Checked training rows in memory, and the protocol that they share with partitioned ones."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from ..metrics.alignment import warn_unless_aligned
from .copies import find_copies, originals
from .inputs import as_frame, read_groups, read_target, read_weights, require_complete
from .levels import factorize
from .response import Response
from .schema import Schema
from .tasks import held_out
from .weights import weights_as

Result = TypeVar("Result")


class RowSource(Protocol):
    """Rows that are only ever read part by part: `Data`, or ``partitions.Partitioned``."""

    @property
    def frame(self) -> pd.DataFrame:
        """The columns with their types. Only a local source has its rows here."""

    @property
    def target(self) -> str: ...

    @property
    def is_local(self) -> bool: ...

    @property
    def arguments(self) -> tuple[Any, Any, Any]:
        """``X``, ``y`` and ``sample_weight``, for an estimator's ``fit``."""

    def collect(self, work: Callable[["Data"], Result]) -> list[Result]:
        """Return the result of ``work`` for each part that has rows."""

    def map(self, work: Callable[["Data"], "Data"]) -> Self:
        """Return the rows as ``work`` changes each part. The columns must stay as they are."""

    def observed(self, response: Response, labels: bool) -> Self:
        """Return the rows with the response as their target, and without those that it drops."""

    def regroup(self, work: Callable[["Data"], np.ndarray], width: int, n_groups: int) -> list[Any]:
        """Send rows to their groups, and return an array (delayed, unless local) for each.

        ``work`` gives ``width`` floats for each row, of which the first is its group and is not
        returned. Within a group the rows keep their order.
        """

    def holdout(self, seed: int, task: Hashable | None = None) -> tuple[Self, Self]:
        """Return training rows, and a random quarter as test rows."""

    def sample(self, n_rows: int, seed: int = 0) -> "Data":
        """Return at most ``n_rows`` rows, drawn at random, in their order."""


@dataclass(frozen=True, eq=False)
class Data:
    """Rows of positive weight, indexed 0, 1, ... Those of zero weight are as if never given."""

    frame: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray
    target: str = "the target"  # what to call y
    kept: np.ndarray | None = None  # for each row given, whether it is here; None if all are
    weight_kind: str = "frequency"  # precisions have been scaled to a mean of 1
    groups: np.ndarray | None = None  # codes of the groups given to fit, which folds keep whole
    task: Hashable | None = None  # the column that a grouped splitter gets in their place
    is_local = True

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        labels: bool = False,
        schema: Schema | None = None,
        weight_kind: str = "frequency",
        groups: Any = None,
        as_given: bool = False,
    ) -> Self:
        """Check the arguments of ``fit``, or with a ``schema`` the rows of a fitted model.

        With ``labels``, ``y`` keeps its type; else it is float. With ``as_given`` its values are
        left for `observed` to check.
        """
        if schema is not None and (response := schema.response):
            X = response.with_needed(X, y, schema.columns)
            given = X, response.given(X, y), sample_weight
            options = {"weight_kind": weight_kind, "groups": groups, "as_given": True}
            return cls.read(*given, schema=schema.with_target(X), **options).observed(
                response, labels
            )
        if y is None:
            raise ValueError("The model requires y to be passed, but the target y is None.")
        frame = as_frame(X) if schema is None else schema.read(X)
        values = read_target(y, len(frame), labels=labels, as_given=as_given)
        warn_unless_aligned(X, y=y, sample_weight=sample_weight, groups=groups)
        name = getattr(y, "name", None)
        weights = weights_as(weight_kind, read_weights(sample_weight, len(frame)))
        codes = None if groups is None else read_groups(groups, len(frame))
        data = cls(frame, values, weights, weight_kind=weight_kind, groups=codes)
        data = replace(data, task=schema and schema.task_column).without_weightless()
        return replace(data, target=name) if isinstance(name, str) and name else data

    def __len__(self) -> int:
        return len(self.y)

    @property
    def arguments(self) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        return self.frame, self.y, self.weights

    @property
    def mask(self) -> np.ndarray:
        """For each row given, whether it is here."""
        return np.full(len(self), True) if self.kept is None else self.kept

    @property
    def tasks(self) -> np.ndarray | None:
        """Codes for the ``task`` column, if there is one."""
        if self.task not in self.frame.columns:
            return None
        require_complete(column := self.frame[self.task], f"The task column {self.task!r}")
        return factorize(column)[0]

    def observed(self, response: Response, labels: bool, *, is_part: bool = False) -> Self:
        """With the response as the target, and without the rows that it drops."""
        frame = response.with_columns(self.frame, self.y)
        y, name = response.values(frame, self.y), response.name or self.target
        data, complete = replace(self, frame=frame, y=y, target=name), response.complete(frame, y)
        if not complete.any() and not is_part:
            raise ValueError(
                "Every row has a gap in the target or in one of the model's columns, so none is "
                "left. Leave out the column with the most gaps, or use missing='impute'."
            )
        if not complete.all():
            kept = self.mask.copy()
            kept[kept] = complete
            data = replace(data.take(complete), kept=kept)
        # Labels that gaps had made objects get their own type back.
        y = pd.Series(data.y, name=None if name == Data.target else name).infer_objects()
        return replace(data, y=read_target(y, len(y), labels=labels))

    def without_weightless(self) -> Self:
        kept = self.weights > 0
        return self if kept.all() else replace(self.take(kept), kept=kept)

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions, or under this mask."""
        frame = self.frame.iloc[rows].reset_index(drop=True)
        y, weights = self.y[rows], self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, frame=frame, y=y, weights=weights, kept=None, groups=groups)

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def collect(self, work: Callable[["Data"], Result]) -> list[Result]:
        return [work(self)]

    def map(self, work: Callable[[Any], Any]) -> Self:
        return work(self)

    def regroup(self, work: Callable[["Data"], np.ndarray], width: int, n_groups: int) -> list[Any]:
        table = work(self)
        group = table[:, 0].astype(np.min_scalar_type(n_groups))
        ends = np.cumsum(np.bincount(group, minlength=n_groups))
        return np.split(table[np.argsort(group, kind="stable"), 1:], ends[:-1])

    def holdout(self, seed: int, task: Hashable | None = None) -> tuple[Self, Self]:
        return self.split(seed, None if task is None else self.frame[task])

    def split(self, seed: int, within: pd.Series | np.ndarray | None) -> tuple[Self, Self]:
        """Return training and test rows, with each label of ``within`` among the former.

        A row and its copies fall on one side.
        """
        units = find_copies(self.frame, self.y)
        if units is None:
            test = held_out(len(self), seed, within, or_any_spare=True)
        else:
            first = originals(units)
            within = None if within is None else np.asarray(within)[first]
            test = held_out(len(first), seed, within, or_any_spare=True)[units]
        return self.take(~test), self.take(test)

    def sample(self, n_rows: int, seed: int = 0) -> Self:
        if len(self) <= n_rows:
            return self
        return self.take(np.sort(np.random.default_rng(seed).choice(len(self), n_rows, False)))
