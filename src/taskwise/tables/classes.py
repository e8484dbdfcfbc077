"""Two class labels as signs."""

from typing import Any

import numpy as np
import pandas as pd

from ..wording import quote
from .levels import find_levels


def find_classes(y: np.ndarray) -> np.ndarray:
    """Return the two labels of ``y``, sorted and in their own type."""
    classes = find_levels(pd.Series(y.ravel(), name="y")).to_numpy(dtype=y.dtype)
    if len(classes) == 2:
        return classes
    if len(classes) == 1:
        raise ValueError(
            f"The target has only one class, {quote(classes)}. A classifier needs two."
        )
    if y.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError(
            "Unknown label type: the target is continuous. Give two classes, or use a regressor."
        )
    raise ValueError(
        f"Only binary classification is supported. The target has {len(classes):,} classes: "
        f"{quote(classes)}. Merge them into two."
    )


def find_positive(classes: np.ndarray, pos_label: Any) -> int:
    """Return the position of ``pos_label`` among the two classes; by default the later one."""
    if pos_label is None:
        return 1
    if pos_label not in classes.tolist():
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes {quote(classes)}.")
    return int(classes.tolist().index(pos_label))
