"""Reading labels and probabilities, for the pictures of a classifier."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..tables.inputs import read_target
from ..wording import quote
from ..wrappers.protocols import Classifier


def positive_label(model: Classifier) -> Any:
    """The ``pos_label_`` of a fitted classifier of two classes, or else its later class."""
    if not hasattr(model, "predict_proba"):
        raise ValueError(f"This picture needs predict_proba, which {type(model).__name__} lacks.")
    check_is_fitted(model)
    if len(model.classes_) != 2:
        raise ValueError(f"This picture needs two classes, not {quote(model.classes_)}.")
    last = model[-1] if isinstance(model, Pipeline) else model
    return getattr(last, "pos_label_", model.classes_[1])


def probability_of(label: Any, model: Classifier, X: Any) -> np.ndarray:
    return model.predict_proba(X)[:, list(model.classes_).index(label)]


def find_positives(model: Classifier, y: Any, n_rows: int) -> np.ndarray:
    """Mark the rows of the model's positive class."""
    labels = pd.Series(read_target(y, n_rows, labels=True))
    if len(unknown := labels[~labels.isin(model.classes_)].unique()):
        raise ValueError(f"y holds {quote(unknown)}; the classes are {quote(model.classes_)}.")
    return (labels == positive_label(model)).to_numpy()
