"""Until format 3, a kernel was centred on training rows, and a product had two factors."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ....tables.bases import RBFBasis
from ....tables.encoding import Factor


def _product(
    first: int, second: int, first_shift: float, second_shift: float
) -> tuple[Factor, ...]:
    """A shift, if there was one, took its factor back to the column's own zero."""
    return Factor(first, not first_shift), Factor(second, not second_shift)


RECORDS: dict[str, Callable[..., Any]] = {
    "encoding_product": _product,
    "rbf_basis": partial(RBFBasis, holds_rows=True),
}
