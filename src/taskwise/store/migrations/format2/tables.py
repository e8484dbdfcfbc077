"""Until format 3, a kernel was centred on training rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ....tables.bases import RBFBasis

RECORDS: dict[str, Callable[..., Any]] = {"rbf_basis": partial(RBFBasis, holds_rows=True)}
