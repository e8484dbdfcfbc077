"""How an effect is spelt: for what step of its column, and to how many digits."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..findings import number, p_value

_MOST_DECIMALS = 8


def sensible_step(sd: float) -> float:
    """One unit, or the power of ten near a column's standard deviation if that is far from 1."""
    return 1.0 if 0.1 <= sd <= 5 else 10.0 ** round(math.log10(sd))


def decimals_for(widths: ArrayLike) -> int | None:
    """Enough for three digits of the least width, or ``None`` if that needs an exponent."""
    usable = [width for width in np.atleast_1d(widths) if 0 < width < 1e12]
    decimals = max(2 - math.floor(math.log10(min(usable))), 0) if usable else None
    return None if decimals is None or decimals > _MOST_DECIMALS else decimals


def with_limits(estimate: float, lower: float, upper: float) -> list[str]:
    """All three to the same place, which the interval's width sets."""
    decimals = decimals_for(abs(upper - lower))
    if decimals is None:
        return [number(value) for value in (estimate, lower, upper)]
    return [f"{round(value, decimals) + 0.0:,.{decimals}f}" for value in (estimate, lower, upper)]


def stated_p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {p_value(value)}"
