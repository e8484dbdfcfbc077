"""A fitted continuum of tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from ...solvers.path import Path
from ...solvers.threads import map_threads
from ...tables.encoding import Term
from ...tables.schema import Schema
from .family import Sample, TaskFamily
from .features import Features, evaluate
from .representation import Representation
from .stage import FirstStage

Family = TypeVar("Family", bound=TaskFamily)
Rows = TypeVar("Rows")

_CHUNK = 2_048  # rows predicted at once


@dataclass(frozen=True, eq=False)
class PathModel(Generic[Family]):
    """f_θ(x) = (1, φ(x)) · (path(θ) + offset), where φ is ``features``."""

    schema: Schema
    first_stage: FirstStage[Any, Any] | None
    representation: Representation
    path: Path
    family: Family
    features: Features
    offset: np.ndarray
    sample: Sample | None  # some training rows; None in a file saved without them

    def coefficients(self, theta: Any) -> np.ndarray:
        return self.path(theta) + self.offset

    def stored_rows(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the `column_terms` and the weights of the stored rows, if there are any."""
        if self.sample is not None:
            return self.sample.x, self.sample.weights
        # A path over a first stage's outputs keeps no rows itself; the stage does.
        stored = self.first_stage.stored if self.first_stage else None
        return stored and (stored.table[:, : len(self.schema.encoding.terms)], stored.weights)

    def column_terms(self) -> tuple[Term, ...]:
        """Return the terms of the user's columns."""
        return (self.schema if self.sample is None else self.features).encoding.terms

    def predict(self, frame: pd.DataFrame, theta: np.ndarray) -> np.ndarray:
        """Return f at one θ, or at k of them as shape (n, k)."""
        coefficients = self.coefficients(theta)
        return self.map_rows(frame, lambda design, _: evaluate(design, coefficients))

    def map_rows(
        self, frame: pd.DataFrame, work: Callable[[np.ndarray, slice], np.ndarray]
    ) -> np.ndarray:
        """Apply ``work`` to the features of a few rows at a time, which bounds the memory."""
        x = self.features.encoding.transform(frame)
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(x), _CHUNK)]
        return np.concatenate(map_threads(lambda at: work(self.features.expand(x[at]), at), chunks))


def require_rows(rows: Rows | None, purpose: str) -> Rows:
    """Return a model's training rows, or say that ``purpose`` cannot do without them."""
    if rows is None:
        raise ValueError(
            f"{purpose} needs the training rows, and this model was saved without them. Fit it "
            "again, or use a file saved with its rows."
        )
    return rows
