"""The rows of a Gaussian model of log y."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..tables.data import Data, RowSource
from ..wording import count

Source = TypeVar("Source", bound=RowSource)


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
