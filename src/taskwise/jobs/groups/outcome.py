"""What kind of target a grouped model has, and what to call its scales."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from ...grouped.model import GroupedModel
from ...grouped.ordering import as_positions
from ...grouped.reading import read_size
from ...solvers.families import FAMILIES, Family
from ...solvers.families.links import Latent
from ...solvers.families.zeros import ExcessZeros
from ...tables.data import Data
from ...tables.encoding import column_name
from ...tables.expressions import Expression
from ..findings import label


class Outcome(NamedTuple):
    target: str
    family: Family
    size: Hashable | None  # the column of trials or exposure
    positive: Any  # a classifier's label; else None
    is_logged: bool
    size_expression: Expression | None = None  # if ``size`` only names what a formula derives
    order: tuple[Any, ...] = ()  # of ordered classes

    @classmethod
    def of(cls, model: object, target: str) -> Self:
        """``model`` is a value. One that names no family is Gaussian."""
        classes = getattr(model, "classes", None)
        order = getattr(model, "order", None)
        return cls(
            target,
            getattr(model, "family", FAMILIES["gaussian"]),
            getattr(model, "size_column", None),
            None if classes is None or order is not None else classes.tolist()[1],
            getattr(model, "log_target", False),
            model.reader.size_expression if isinstance(model, GroupedModel) else None,
            () if order is None else tuple(order.tolist()),
        )

    @property
    def is_gaussian(self) -> bool:
        return self.family.is_gaussian

    @property
    def is_share(self) -> bool:
        return self.family.is_bounded and not self.order

    @property
    def is_chance(self) -> bool:
        """Whether it is a share of trials."""
        return self.is_share and self.family.is_discrete

    @property
    def scoring(self) -> Family:
        """A family whose deviance judges any prediction of the mean, knowing no more."""
        if not isinstance(self.family, ExcessZeros):
            return self.family
        return self.family.base if self.family.is_discrete else FAMILIES["tweedie"]

    @property
    def is_multiplicative(self) -> bool:
        return self.is_logged or (self.family.link.has_ratios and not self.family.is_bounded)

    @property
    def event(self) -> str:
        return self.target if self.positive is None else f"{self.target} = {label(self.positive)}"

    @property
    def mean(self) -> str:
        """What raw and adjusted means are of."""
        if self.order:
            return f"the rank of {self.target}"
        if self.is_chance:
            return f"the probability of {self.event}"
        return self.target if self.size is None else f"{self.target} per {column_name(self.size)}"

    @property
    def scale(self) -> str:
        """What coefficients and effects add to."""
        link = self.family.link
        if self.order:
            return (
                f"the {'log odds' if link.has_ratios else 'latent score'} of a higher {self.target}"
            )
        if isinstance(link, Latent):
            return f"the {'log odds' if link.has_ratios else link.name} of {self.event}"
        if isinstance(self.family, ExcessZeros):
            return f"log {self.mean} before the further zeros"
        return f"log {self.mean}" if self.is_multiplicative else self.target

    @property
    def ratio(self) -> str:
        """What exp(coefficient) is called."""
        return (
            "odds ratio"
            if self.family.is_bounded
            else "rate ratio"
            if self.family.is_discrete
            else "ratio"
        )

    def numbers(self, rows: Data) -> np.ndarray:
        if self.order:
            return as_positions(np.array(self.order, dtype=object), rows).y
        return np.asarray(rows.y if self.positive is None else rows.y == self.positive, dtype=float)

    def sizes(self, rows: Data) -> np.ndarray:
        return read_size(rows.frame, self.size, self.size_expression, self.family)
