"""The ``cv`` option, which means the same wherever it is taken."""

import re
from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from ..warnings import warn
from .copies import find_copies, originals
from .data import Data
from .options import check_count, is_auto
from .readings import read_finite, reading_of
from .tasks import task_folds

Split = tuple[np.ndarray, np.ndarray]  # positions of the training and the test rows

_AUTO_FOLDS = 5
_FEWEST_DATES = 8  # fewer are more like labels than a run of time
_WRITTEN_DATE = re.compile(r"(\d{4}([-/])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})($|[ T])")


def make_splits(
    cv: Any, data: Data, strata: np.ndarray, random_state: Any, order: Any = slice(None)
) -> list[Split]:
    """Return the splits of ``data``, leaving out those with an empty side.

    A number is that many `make_folds`, and "auto" five `auto_folds`. A splitter sees the rows of
    positive weight, with their targets and, if it takes them, their groups. A list of splits
    indexes all the rows given.
    """
    if is_auto(cv):
        splits = _splits_of(auto_folds(_AUTO_FOLDS, data, strata, random_state, order))
    elif isinstance(cv, Integral):
        check_count("cv", cv, least=2)
        splits = _splits_of(make_folds(int(cv), data, strata, random_state, order))
    elif isinstance(cv, str):
        raise ValueError(f"cv must be 'auto', a number of folds or a splitter; got {cv!r}.")
    elif hasattr(cv, "split"):
        splits = list(cv.split(data.frame, data.y, **_groups_for(cv, data)))
    else:
        kept = data.mask
        place = np.cumsum(kept) - 1
        splits = [
            (place[train][kept[train]], place[test][kept[test]])
            for train, test in check_cv(cv).split()
        ]
    return [(train, test) for train, test in splits if len(train) and len(test)]


def make_folds(
    n_folds: int, data: Data, strata: np.ndarray, random_state: Any, order: Any = slice(None)
) -> np.ndarray:
    """Return each row's fold, drawn for the rows in the given ``order``.

    The folds are even within each of the ``strata``, such as tasks or classes. The groups given to
    ``fit``, or else a row and its copies, stay in one fold.
    """
    units = find_copies(data.frame, data.y) if data.groups is None else data.groups
    rows = np.arange(len(data))[order]
    if units is not None:
        units = np.unique(units, return_inverse=True)[1]
        rows = rows[np.sort(originals(units[rows]))]
    folds = np.empty(len(data), dtype=np.intp)
    folds[rows if units is None else units[rows]] = task_folds(strata[rows], n_folds, random_state)
    return folds if units is None else folds[units]


def auto_folds(
    n_folds: int, data: Data, strata: np.ndarray, random_state: Any, order: Any = slice(None)
) -> np.ndarray:
    """As `make_folds`, but blocks of time if a column holds dates.

    Groups stay whole, each in the block of its mean date. Rows without a date are spread evenly.
    """
    folds, column = make_folds(n_folds, data, strata, random_state, order), find_time(data.frame)
    if column is None:
        return folds
    times = pd.Series(read_finite(data.frame[column], "date"))
    if data.groups is not None:
        times = times.groupby(data.groups).transform("mean")
    blocks = time_blocks(times.to_numpy(), data.weights, n_folds)
    if len(np.unique(blocks[blocks >= 0])) < n_folds and data.groups is not None:
        return folds  # the groups were all seen at the same times
    return np.where(blocks < 0, folds, blocks)


def find_time(frame: pd.DataFrame) -> Hashable | None:
    """Return the column of dates that says when the rows happened, if there is one.

    Of several, that is the latest: the others are such as a date of birth.
    """
    medians = {
        label: np.nanmedian(read_finite(column, "date"))
        for label, column in frame.items()
        if reading_of(column) == "date" and column.nunique() >= _FEWEST_DATES
    }
    return max(medians, key=medians.__getitem__, default=None)


def warn_of_dates_as_labels(column: Hashable, levels: pd.Index) -> None:
    """Dates that are text or periods make a category, in which `find_time` sees no time."""
    if len(levels) < _FEWEST_DATES:
        return
    if isinstance(levels, pd.PeriodIndex):
        remedy = "its .dt.to_timestamp()"
    elif all(isinstance(each, str) and _WRITTEN_DATE.match(each) for each in levels):
        remedy = "pd.to_datetime"
    else:
        return
    warn(
        f"Column {column!r} looks like dates, but its type makes each a category of its own. The "
        "model then learns no trend or weekday, and is not tuned for later dates. Convert it with "
        f"{remedy}, or name it in categorical."
    )


def time_blocks(times: np.ndarray, weights: np.ndarray, n_blocks: int) -> np.ndarray:
    """Number the rows by runs of time of about equal weight, and those without a time -1.

    Rows of one time stay together, so a block may be empty.
    """
    known, blocks = ~np.isnan(times), np.full(len(times), -1)
    place = np.unique(times[known], return_inverse=True)[1]
    mass = np.bincount(place, weights[known])
    blocks[known] = (n_blocks * (np.cumsum(mass) - mass / 2) / mass.sum()).astype(int)[place]
    return blocks


def _splits_of(folds: np.ndarray) -> list[Split]:
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def _groups_for(splitter: Any, data: Data) -> dict[str, Any]:
    declares = hasattr(splitter, "get_metadata_routing")
    if declares and not get_routing_for_object(splitter).consumes("split", ["groups"]):
        return {}
    groups = data.tasks if data.groups is None else data.groups
    if groups is None and declares:
        raise ValueError(
            f"cv={type(splitter).__name__} splits by groups, and this model has no task column to "
            "give it. Pass them as fit(X, y, groups=...)."
        )
    return {} if groups is None else {"groups": groups}
