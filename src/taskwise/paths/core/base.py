"""The options and fitted attributes that estimators with a shared representation have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...estimator import Estimator, Fitted
from ...solvers.threads import using_threads
from ...tables.options import is_auto


@dataclass(eq=False, repr=False, kw_only=True)
class SharingEstimator(Estimator):
    alpha: Any = "auto"
    share: str | None = "subspace"
    tol: float = 1e-3
    solver: str = "auto"
    categorical: Any = None
    standardize: bool = True
    weight_kind: str = "frequency"
    max_iter: int = 500
    n_jobs: int | None = None
    random_state: Any = 0

    alpha_ = Fitted("representation.alpha")
    representation_ = Fitted("representation.matrix")
    objective_ = Fitted("representation.objective")
    gap_ = Fitted("representation.gap")
    n_iter_ = Fitted("representation.n_iter")
    directions_ = Fitted("representation.directions")
    direction_shares_ = Fitted("representation.direction_shares")
    column_shares_ = Fitted("representation.column_shares")


@dataclass(eq=False, repr=False, kw_only=True)
class PathEstimator(SharingEstimator):
    """An estimator whose ``model_`` is a `PathModel`."""

    basis: Any = "auto"

    basis_ = Fitted("features.kind")
    path_ = Fitted()

    def _fixes_path(self) -> bool:
        """Whether an option is set that asks for the paper's own model, with no first stage."""
        is_free = all(map(is_auto, [self.alpha, self.basis, self.solver])) and self.standardize
        return not (is_free and self.share == "subspace")

    @contextmanager
    def _reading(self, X: Any) -> Iterator[pd.DataFrame]:
        """Give ``X`` as a frame with the columns seen in fit, and ``n_jobs`` threads to work on."""
        with using_threads(self.n_jobs):
            yield self._frame(X)
