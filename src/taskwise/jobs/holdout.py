"""What a job needs before it can score a model on held-out rows."""

from typing import Any

import pandas as pd
from sklearn.base import clone

from ..progress import stage
from ..tables.data import RowSource
from ..warnings import WeightWarning, expecting
from ..wording import count

MIN_ROWS = 8


def target_values(rows: RowSource) -> list[Any]:
    """Refuse too few rows, and return some of the target's values: all, if under three."""
    sizes, values = zip(*rows.collect(lambda part: (len(part), pd.unique(part.y)[:3])), strict=True)
    if sum(sizes) < MIN_ROWS:
        raise ValueError(
            f"With {count(sum(sizes), 'row')}, none can be held out to score the model. "
            f"At least {MIN_ROWS} are needed."
        )
    return list({value for part in values for value in part})


def fit_afresh(estimator: Any, rows: RowSource, **changes: Any) -> Any:
    """Fit a copy of ``estimator``, tuning included, so that it knows these rows alone."""
    X, y, weights = rows.arguments
    with stage("Fitting without the held-out rows"), expecting(WeightWarning):
        return clone(estimator).set_params(**changes).fit(X, y, sample_weight=weights)
