"""Catching a pandas object whose rows are those of another, in another order."""

import pandas as pd

from ..warnings import warn


def is_reordered(rows: object, values: object) -> bool:
    """Whether both are pandas objects with the same index labels, in different orders."""
    if not isinstance(rows, pd.DataFrame | pd.Series):
        return False
    if not isinstance(values, pd.DataFrame | pd.Series):
        return False
    first, second = rows.index, values.index
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    return bool(first.isin(second).all() and second.isin(first).all())


def require_aligned(rows: object, reference: str = "X", /, **columns: object) -> None:
    """Refuse ``columns`` that matching by position would give to the wrong ``rows``."""
    for name, values in columns.items():
        if is_reordered(rows, values):
            raise ValueError(_message(name, reference))


def warn_unless_aligned(rows: object, reference: str = "X", /, **columns: object) -> None:
    """The same for targets, weights and groups, which scikit-learn matches by position."""
    for name, values in columns.items():
        if is_reordered(rows, values):
            warn(_message(name, reference))


def _message(name: str, reference: str) -> str:
    return (
        f"The index of {name} is that of {reference} in another order, and rows are matched by "
        f"position. Pass {name}.loc[{reference}.index] to match them by index, or "
        f"{name}.to_numpy() if the positions are right."
    )
