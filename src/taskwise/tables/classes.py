"""The labels of a classifier, and which of two is the positive one."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin

from ..wording import quote
from .levels import find_levels


def find_classes(y: np.ndarray, most: int = 2, remedy: str = "Merge them into two.") -> np.ndarray:
    """Return the labels of ``y``, from 2 to ``most`` of them, sorted and in their own type."""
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
    if len(classes) <= most:
        return classes
    if most > 2:
        raise ValueError(
            f"The target has {len(classes):,} classes, and the limit is {most}: {quote(classes)}. "
            "Merge the rare ones or, if it is a number, use a regressor."
        )
    raise ValueError(
        f"Only binary classification is supported. The target has {len(classes):,} classes: "
        f"{quote(classes)}. {remedy}"
    )


def find_positive(classes: np.ndarray, pos_label: Any) -> int:
    """Return the position of ``pos_label`` among the two classes; by default the later one."""
    if pos_label is None:
        return 1
    labels = classes.tolist()
    if labels == [0, 1] and (pos_label not in labels or _is_recoded(pos_label)):
        raise ValueError(
            f"pos_label={pos_label!r} is not one of the classes, which arrive here as 0, 1. "
            "scikit-learn's voting, stacking, bagging and cross_val_predict recode labels so. "
            "Give them a target of booleans, as in y == label, and leave pos_label out."
        )
    if pos_label not in labels:
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes {quote(classes)}.")
    return int(labels.index(pos_label))


def find_label(classes: np.ndarray, label: Any) -> int:
    if label not in (labels := classes.tolist()):
        raise ValueError(f"label={label!r} is not one of the classes {quote(classes)}.")
    return int(labels.index(label))


def _is_recoded(code: int) -> bool:
    """Whether an ensemble that is being fitted further up the stack has another label as ``code``.

    It tells its members nothing of its labels, so of 1 and 2, a ``pos_label`` of 1 would name 2.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "fit":
            caller = frame.f_locals.get("self")
            if isinstance(caller, BaseEstimator) and isinstance(caller, MetaEstimatorMixin):
                labels = list(vars(caller).get("classes_", ()))
                if len(labels) == 2 and labels[int(code)] != code:
                    return True
    return False
