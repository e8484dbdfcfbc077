"""The options that all models with a shared representation take."""

from dataclasses import dataclass, fields
from typing import Any, Self

from ...estimator import Estimator
from ...tables.options import check_choice, check_count, check_positive


@dataclass(frozen=True)
class Options:
    """Checked options, as ``QuantilePathRegressor`` describes them."""

    alpha: Any
    share: str | None
    tol: float
    solver: str
    categorical: Any
    standardize: bool
    max_iter: int
    random_state: Any
    basis: Any = "linear"
    cv: Any = 5
    seasonal: bool = False  # whether dates get seasonal terms, as under a first stage of our own

    def __post_init__(self) -> None:
        check_positive("alpha", self.alpha, auto=True)
        check_choice("share", self.share, ["subspace", "variables", None])
        check_choice("solver", self.solver, ["auto", "alternate"])
        check_positive("tol", self.tol)
        check_count("max_iter", self.max_iter)
        if not (hasattr(self.basis, "fit") and hasattr(self.basis, "transform")):
            check_choice("basis", self.basis, ["auto", "linear", "spline", "rbf"])

    @classmethod
    def of(cls, estimator: Estimator) -> Self:
        given = vars(estimator)
        return cls(**{each.name: given[each.name] for each in fields(cls) if each.name in given})
