"""Checks of the options that the SVR, backfitting and blending have in common."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from ..tables.tasks import task_folds


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_number(
    name: str, value: Any, *, zero: bool = False, most: float = np.inf, auto: bool = False
) -> None:
    """Require a finite number above 0 (or from 0, with ``zero``) and at most ``most``."""
    if auto and is_auto(value):
        return
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if np.isfinite(number) and (number > 0 or (zero and number == 0)) and number <= most:
            return
    wanted = "a number " + ("of at least 0" if zero else "above 0")
    wanted += f" and at most {most:g}" if most < np.inf else ""
    wanted += " or 'auto'" if auto else ""
    raise ValueError(f"{name} must be {wanted}; got {value!r}.")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def make_splits(
    cv: Any, codes: np.ndarray, kept: np.ndarray, random_state: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test indices among the rows of positive weight, whose tasks are ``codes``.

    A number means folds within tasks. A splitter or a list of splits indexes all the rows given,
    of which ``kept`` marks those that are left. Splits with an empty side are left out.
    """
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise ValueError(f"cv must be at least 2 folds; got {cv!r}.")
        folds = task_folds(codes, int(cv), random_state)
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(int(cv))]
    else:
        place = np.cumsum(kept) - 1
        splits = [
            (place[train][kept[train]], place[test][kept[test]])
            for train, test in check_cv(cv).split(np.empty((len(kept), 1)))
        ]
    return [(train, test) for train, test in splits if len(train) and len(test)]
