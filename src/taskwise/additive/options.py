"""The additive model's options, and the columns that they give to each of its parts."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import pandas as pd

from ..tables.inputs import find_columns


class Roles(NamedTuple):
    """The labels of each part's columns."""

    linear: Sequence[Hashable]
    smooth: Sequence[Hashable]
    varying: Sequence[Hashable]


@dataclass(eq=False, repr=False)
class AdditiveOptions:
    """Described on ``AdditiveRegressor``, which inherits them."""

    task: Any
    _: KW_ONLY
    linear: Any = "all"
    smooth: Any = "all"
    varying: Any = "all"
    categorical: Any = None
    standardize: bool = True
    weight_kind: str = "frequency"
    max_iter: int = 50
    n_jobs: int | None = None
    random_state: Any = 0


def find_roles(options: AdditiveOptions, frame: pd.DataFrame, task: Hashable) -> Roles:
    linear, smooth, varying = (
        find_columns(frame, getattr(options, role), role, exclude=[task]) for role in Roles._fields
    )
    if isinstance(options.varying, str) and options.varying == "all":
        varying = [label for label in varying if label in linear or label in smooth]
    return Roles(linear, smooth, varying)
