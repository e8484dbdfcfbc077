"""The flags of ``taskwise fit groups`` for repeated measures: ``--time`` and ``--noise-by``."""

from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from ..grouped.specification import without_factor
from ..io.cells import Notation
from ..io.dates import to_dates
from ..io.headers import MissingColumnError, match_name
from ..io.roles import Dataset
from ..tables.data import Data
from ..tables.partitions import read_rows
from ..tables.readings import reading_of
from ..wording import quote
from .fitting import names
from .modelling import Modelling


def _named_time(options: Modelling) -> str | None:
    """The column of ``--time``, as typed."""
    return None if options.time == "none" else options.time


def _last_column(holdout: str) -> str | None:
    """That of ``--holdout last:COL``, as typed."""
    kind, _, name = holdout.partition(":")
    return name if kind == "last" else None


def residual_columns(options: Modelling) -> list[str]:
    """Those that the flags name, as typed."""
    time = _named_time(options)
    return [*([] if time is None else [time]), *map(without_factor, names(options.noise_by))]


def with_times(data: Dataset, options: Modelling, holdout: str, notation: Notation) -> Dataset:
    """Read as dates a time that would pass for a category as a feature, such as 2024 Q1."""
    for name in filter(None, [_named_time(options), _last_column(holdout)]):
        with suppress(ValueError):  # a column that is missing, or holds no times, is refused later
            label = match_name(name, list(data.X.columns))
            is_text = isinstance(data.X, pd.DataFrame) and reading_of(data.X[label]) == "category"
            if is_text and label not in (*data.roles.categorical, *data.roles.task_columns()):
                times = to_dates(data.X[label].astype("string").fillna(""), notation)
                data = data._replace(X=data.X.assign(**{label: times}))
    return data


def set_residual(estimator: Any, options: Modelling, data: Dataset, holdout: str) -> None:
    if options.noise_by:
        if options.noise != "auto":
            raise ValueError("Give --noise or --noise-by, not both.")
        if getattr(estimator, "family", None) != "gaussian":
            raise ValueError("--noise-by applies only to --family gaussian.")
        estimator.noise = [_noise_column(name, data) for name in names(options.noise_by)]
    if (time := _named_time(options)) is not None:
        estimator.time = _find(time, data, "--time")
    elif options.time is None and options.model == "additive" and options.formula is None:
        estimator.time = _implied_time(data, holdout, is_plain=estimator.smooth == [])


def _noise_column(name: str, data: Dataset) -> str:
    found = _find(without_factor(name), data, "--noise-by")
    return found if name == without_factor(name) else f"factor({found})"


def _find(name: str, data: Dataset, flag: str) -> str:
    try:
        return match_name(name, list(data.X.columns))
    except MissingColumnError:
        raise ValueError(
            f"{flag} names {name!r}, which is not among the model's columns: "
            f"{quote(data.X.columns, 12)}."
        ) from None


def _implied_time(data: Dataset, holdout: str, *, is_plain: bool) -> str | None:
    """That of ``--holdout last:COL``, unless a process in it might be refused."""
    if (name := _last_column(holdout)) is None:
        return None
    try:
        time = match_name(name, list(data.roles.features))
    except MissingColumnError:
        return None
    rows = read_rows(data.X, data.y, data.weights, labels=True, weight_kind=data.weight_kind)
    usable, long = zip(
        *rows.collect(partial(_survey, str(data.roles.task), time, is_plain)), strict=True
    )
    return time if all(usable) and any(long) else None


def _survey(task: str, time: str, is_plain: bool, rows: Data) -> tuple[bool, bool]:
    """Whether the times can be fitted, and whether a group has two of them beside its last."""
    times = rows.frame[time]
    is_usable = bool(times.notna().all()) and reading_of(times) != "category"
    if is_plain:  # which refuses rows that repeat only as copies
        has_counts = rows.weight_kind == "frequency" and (rows.weights != 1).any()
        has_copies = pd.MultiIndex.from_arrays([rows.frame[task], times, rows.y]).has_duplicates
        is_usable &= not (has_counts or has_copies)
    return is_usable, bool(times.groupby(rows.frame[task], observed=True).nunique().max() > 2)
