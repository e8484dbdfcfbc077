"""Checks of an estimator's options, whose errors give the name, what is allowed and the value."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_choice(name: str, value: Any, choices: Sequence[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_positive(name: str, value: Any, *, auto: bool = False) -> None:
    """Require a finite number above zero or, with ``auto``, the word "auto"."""
    if not (auto and is_auto(value)) and not (
        isinstance(value, Real) and 0 < float(value) < np.inf
    ):
        allowed = "'auto' or a number" if auto else "a number"
        raise ValueError(f"{name} must be {allowed} above zero, not {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")


def check_fraction(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number between 0 and 1, not {value!r}.")


def read_range(
    name: str, value: Any, within: tuple[float, float] = (-np.inf, np.inf)
) -> tuple[float, float]:
    """Return an increasing pair of numbers."""
    pair = np.asarray(value)
    if pair.shape == (2,) and pair.dtype.kind in "iuf" and np.isfinite(pair).all():
        low, high = map(float, pair)
        if within[0] <= low < high <= within[1]:
            return low, high
    limits = f" from {within[0]:g} to {within[1]:g}" if np.isfinite(within).all() else ""
    raise ValueError(f"{name} must be an increasing pair of numbers{limits}, not {value!r}.")


def read_levels(name: str, value: Any, span: tuple[float, float], option: str) -> np.ndarray:
    """Return one level or a list of them, inside the ``span`` that ``option`` set in fit."""
    levels = np.asarray(value)
    if levels.ndim > 1 or levels.dtype.kind not in "iuf" or not levels.size:
        raise ValueError(f"{name} must be a number or a list of numbers, not {value!r}.")
    levels = levels.astype(float)
    slack = 1e-12 * (span[1] - span[0])  # such as 0.05 reached as (1 - 0.9) / 2
    outside = ~((levels >= span[0] - slack) & (levels <= span[1] + slack))
    if outside.any():
        raise ValueError(
            f"{name} {levels[outside][0]:g} is outside the fitted range, {span[0]:g} to "
            f"{span[1]:g}. Choose a value inside it, or refit with a wider {option}."
        )
    return np.clip(levels, *span)
