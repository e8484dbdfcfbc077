"""The two errors of a decision, priced in money."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d

from ..wording import count, quote
from .alignment import require_aligned, warn_unless_aligned


def money_lost(
    y: ArrayLike,
    flagged: ArrayLike,
    *,
    false_positive: ArrayLike,
    false_negative: ArrayLike,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the total cost of the false positives and the false negatives.

    ``flagged`` holds predicted labels or, where the labels are not themselves booleans, ``True``
    for each row that is called positive. Each cost is a number, or one value a row. ``pos_label``
    defaults to the later of the two labels in sorted order.
    """
    require_aligned(y, "y", false_positive=false_positive, false_negative=false_negative)
    warn_unless_aligned(y, "y", flagged=flagged, sample_weight=sample_weight)
    truth, decided = column_or_1d(np.asarray(y)), column_or_1d(np.asarray(flagged))
    check_consistent_length(truth, decided, sample_weight)
    if missing := int(np.sum(pd.isna(truth) | pd.isna(decided))):
        raise ValueError(f"y or flagged is missing in {count(missing, 'row')}. Drop those rows.")
    is_mask = decided.dtype == bool and pd.api.types.infer_dtype(truth) != "boolean"
    labels = {*truth.tolist(), *([] if is_mask else decided.tolist())}
    if pos_label is None:
        pos_label = _default_positive(labels)
    if len(labels | {pos_label}) > 2:
        raise ValueError(
            f"money_lost needs two classes, but got the labels {quote(sorted(labels, key=str))} "
            f"with pos_label={pos_label!r}. Pass predicted labels or booleans, not scores."
        )
    decided = decided if is_mask else decided == pos_label
    prices = read_costs(false_positive, false_negative, len(truth))
    lost = losses(truth == pos_label, decided, *prices)
    return float(lost.sum() if sample_weight is None else lost @ np.asarray(sample_weight, float))


def _default_positive(labels: set[Any]) -> Any:
    if labels <= {0, 1} or labels <= {-1, 1}:
        return 1
    if len(labels) == 1:
        raise ValueError(f"Every label is {quote(labels)}, so give pos_label.")
    return max(labels, key=lambda label: (isinstance(label, str), label))


def losses(
    positive: np.ndarray, flagged: Any, false_positive: Any, false_negative: Any
) -> np.ndarray:
    """Return what each decision costs."""
    return np.where(positive, false_negative, false_positive) * (flagged != positive)


def read_costs(false_positive: Any, false_negative: Any, n_rows: int) -> tuple[Any, Any]:
    """Check the two costs, of which each is a number or one value a row."""
    if false_positive is None or false_negative is None:
        raise ValueError("Give both false_positive and false_negative: what each error costs.")
    return (
        read_amounts("false_positive", false_positive, n_rows),
        read_amounts("false_negative", false_negative, n_rows),
    )


def read_amounts(name: str, given: object, n_rows: int) -> np.ndarray:
    """Check a cost that is a number, or one value a row."""
    values = np.asarray(given)
    if values.shape not in [(), (n_rows,)]:
        raise ValueError(
            f"{name} must be a number, or one value for each of the {count(n_rows, 'row')}, "
            f"but has shape {values.shape}."
        )
    try:
        if values.dtype.kind not in "iufO":
            raise TypeError
        values = np.where(pd.isna(values), np.nan, values).astype(float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold amounts, not {quote(values.flat[:3])}.") from None
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        where = f" in {count(int(bad.sum()), 'row')}" if values.ndim else ""
        raise ValueError(
            f"{name} is {quote(np.unique(values[bad]), 3)}{where}. A cost must be a finite "
            "amount of zero or more."
        )
    return values


def read_cost_matrix(costs: object, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Check ``costs.loc[truth, decision]``, and return its rows for ``classes`` and its decisions.

    A decision need not be a class: a further column may be "refer".
    """
    if not isinstance(costs, pd.DataFrame):
        raise ValueError(
            "costs must be a pandas frame with a row for each true class and a column for each "
            f"decision, as in costs.loc[truth, decision]; got a {type(costs).__name__}."
        )
    for labels, what in (costs.index, "row"), (costs.columns, "column"):
        if labels.has_duplicates:
            raise ValueError(f"costs has several {what}s for {quote(labels[labels.duplicated()])}.")
    place = {label: at for at, label in enumerate(costs.index.tolist())}
    if absent := [label for label in classes.tolist() if label not in place]:
        raise ValueError(
            f"costs has no row for the true class {quote(absent)}. Its rows are "
            f"{quote(costs.index)}."
        )
    if costs.shape[1] < 2:
        raise ValueError("costs needs a column for each decision, and at least two.")
    cells = costs.iloc[[place[label] for label in classes.tolist()]]
    matrix = cells.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.argwhere(~np.isfinite(matrix))):
        row, column = bad[0]
        raise ValueError(
            f"The cost of deciding {quote(costs.columns[[column]])} for a true "
            f"{quote(classes[[row]])} is {quote([cells.iloc[row, column]])}. Every cost must be a "
            "finite number."
        )
    decisions = costs.columns.tolist()
    if set(decisions) <= set(classes.tolist()):
        return matrix, classes[[classes.tolist().index(label) for label in decisions]]
    if not set(decisions) & set(classes.tolist()) and set(decisions) <= set(map(str, classes)):
        raise ValueError(
            f"The columns of costs are the text {quote(decisions)}, but the classes are "
            f"{quote(classes)}. Convert them, as in costs.set_axis(costs.index, axis='columns')."
        )
    return matrix, np.array(decisions, dtype=object)
