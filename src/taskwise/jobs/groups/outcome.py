"""What kind of target a grouped model has, and what to call its scales."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...grouped.logarithm import inner_of
from ...solvers.families import FAMILIES, Likelihood
from ...tables.data import Data
from ...tables.encoding import column_name
from ..findings import label


class Outcome(NamedTuple):
    target: str
    likelihood: Likelihood
    size: Hashable | None  # the column of trials or exposure
    positive: Any  # a classifier's label; else None
    is_logged: bool

    @classmethod
    def of(cls, model: Any, target: str) -> Self:
        """``model`` is a value. One that names no likelihood is Gaussian."""
        inner = inner_of(model)
        classes = getattr(inner, "classes", None)
        return cls(
            target,
            getattr(inner, "likelihood", FAMILIES["gaussian"]),
            getattr(inner, "size_column", None),
            None if classes is None else classes.tolist()[1],
            inner is not model,
        )

    @property
    def is_gaussian(self) -> bool:
        return self.likelihood.link == "identity"

    @property
    def is_share(self) -> bool:
        return self.likelihood.link == "logit"

    @property
    def is_multiplicative(self) -> bool:
        return self.is_logged or self.likelihood.link == "log"

    @property
    def event(self) -> str:
        return self.target if self.positive is None else f"{self.target} = {label(self.positive)}"

    @property
    def mean(self) -> str:
        """What raw and adjusted means are of."""
        if self.is_share:
            return f"the probability of {self.event}"
        return self.target if self.size is None else f"{self.target} per {column_name(self.size)}"

    @property
    def scale(self) -> str:
        """What coefficients and effects add to."""
        if self.is_share:
            return f"the log odds of {self.event}"
        return f"log {self.mean}" if self.is_multiplicative else self.target

    @property
    def ratio(self) -> str:
        """What exp(coefficient) is called."""
        return (
            "odds ratio"
            if self.is_share
            else "rate ratio"
            if self.likelihood.is_discrete
            else "ratio"
        )

    def numbers(self, rows: Data) -> np.ndarray:
        return np.asarray(rows.y if self.positive is None else rows.y == self.positive, dtype=float)

    def sizes(self, rows: Data) -> np.ndarray:
        if self.size is None:
            return np.ones(len(rows))
        return pd.to_numeric(rows.frame[self.size]).to_numpy(dtype=float)
