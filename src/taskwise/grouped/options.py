"""The options of the additive estimators."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple


class Roles(NamedTuple):
    """The labels of each part's columns."""

    linear: Sequence[Hashable]
    smooth: Sequence[Hashable]
    varying: Sequence[Hashable]  # in any grouping


@dataclass(eq=False, repr=False)
class GroupedOptions:
    """Those that the regressor and the classifier share."""

    task: Any = None
    _: KW_ONLY
    formula: str | None = None
    time: Any = None
    link: str | None = None
    linear: Any = "all"
    smooth: Any = "all"
    varying: Any = "all"
    interactions: Any = ()
    categorical: Any = None
    pooled: Any = "auto"
    trees: Any = "auto"
    missing: str = "auto"
    reml: bool = True
    standardize: bool = True
    weight_kind: str = "frequency"
    integration: str = "auto"
    max_iter: int = 50
    n_jobs: int | None = None
    random_state: Any = 0


@dataclass(eq=False, repr=False, kw_only=True)
class AdditiveOptions(GroupedOptions):
    """Described on ``AdditiveRegressor``, which inherits them."""

    noise: Any = "auto"
    family: str = "gaussian"
    exposure: Any = None
    trials: Any = None
    zeros: str | None = None
    zero_columns: Any = ()
    log_target: bool = False
