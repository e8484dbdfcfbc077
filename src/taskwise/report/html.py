"""The findings and their pictures as one HTML file, which needs nothing else to be read."""

import base64
import hashlib
import math
import os
from dataclasses import replace
from importlib.metadata import version
from itertools import takewhile
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ..io.writing import atomic_write, check_writable
from ..jobs.dispatch import findings_for
from ..jobs.findings import Findings, Table
from ..wording import printable
from .picture import Picture
from .pictures import NARROW, WIDE, pictures_for


def _shown(value: object) -> object:
    """Spell out the control characters in text. The page's own markup is left as it is."""
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return printable(str(value)) if is_text else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class _Column(NamedTuple):
    heading: str
    is_figure: bool
    cells: list[str]
    ranks: list[Any]  # what the page sorts by, since the cells are rounded; None for an empty one


def write_report(
    model: BaseEstimator,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    sample_weight: Any = None,
    groups: Any = None,
    holdout: str = "auto",
    random_state: int = 0,
) -> None:
    """Write what a fitted model found as one self-contained HTML file.

    The page opens with the findings in sentences, then gives the held-out score beside plain
    baselines, the pictures, and sortable tables. For the score, a copy of the model is fitted
    without a quarter of the rows; the model given is not changed. A forecast has its backtest.

    Parameters
    ----------
    model : fitted estimator
        A regressor with a ``task``, an ``AdditiveClassifier``, or a model of quantiles, costs,
        drift or forecasts; a pipeline that ends in one; or a search, such as ``GridSearchCV``,
        over either.
    X, y, sample_weight, groups
        The rows that it was fitted on. Give ``y`` as a named series to see its name on the page.
    path : str or path
        The file to write. If writing fails, an old file there stays whole.
    holdout : "auto", "rows", "groups", "groups:COL" or "last:COL"
        What the score speaks of, as on the command line.
    random_state : int
        Draws the held-out rows.
    """
    check_writable(path)
    findings = findings_for(
        model, X, y, sample_weight=sample_weight, groups=groups, holdout=holdout, seed=random_state
    )
    write_findings(findings, path)


def write_findings(
    findings: Findings, path: str | os.PathLike[str], pictures: list[Picture] | None = None
) -> None:
    """By default the ``pictures`` are those of the findings' job."""
    tables = {
        key: replace(table, frame=frame)
        for key, table in findings.tables.items()
        if (frame := table.for_people(table.frame)).size
    }
    leading = takewhile(lambda key: key != "held_out", findings.tables)
    answers = [
        tables.pop(key) for key in leading if key in tables and "held_out" in findings.tables
    ]
    held_out = tables.pop("held_out", None)
    leagues = [tables.pop(key) for key in list(tables) if key.partition(":")[0] == "tasks"]
    script = _TEMPLATES.get_template("report.js").render()
    page = _TEMPLATES.get_template("report.html").render(
        findings=findings,
        answers=answers,
        held_out=held_out,
        bars=held_out and _bars(held_out.frame.iloc[:, 1]),
        pictures=pictures_for(findings) if pictures is None else pictures,
        leagues=leagues,
        tables=list(tables.values()),
        columns_of=_columns,
        wide=WIDE,
        narrow=NARROW,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=version("taskwise"),
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _columns(table: Table, aligned: bool) -> list[_Column]:
    """With ``aligned``, each column is in one unit, so its figures get the same decimals."""
    columns = []
    for key, values in table.frame.items():
        if values.dtype == bool and key not in table.labels:
            cells = ["yes" if value else "" for value in values]
        elif key in table.decimals:
            cells = [table.cell(key, value) for value in values]
        elif aligned and values.dtype.kind == "f" and table.is_figure(key) and key != "p_value":
            cells = _aligned(table, key)
        else:
            cells = [table.cell(key, value) for value in values]
        ranks: list[Any] = [None] * len(values)
        if values.dtype.kind in "iufmM":
            ranks = [None if pd.isna(rank) else int(rank) for rank in values.rank(method="dense")]
        if any(cells):
            columns.append(_Column(table.heading(key), table.is_figure(key), cells, ranks))
    return columns


def _aligned(table: Table, key: str) -> list[str]:
    scale, unit = (100, "%") if key in table.percent else (1, "")
    values = scale * table.frame[key]
    # Three digits of the largest value, or two of the range if that takes more.
    size = min(values.abs().max(), 10 * (values.max() - values.min()) or np.inf)
    if not 1e-4 <= size < 1e12:
        return [table.cell(key, value) for value in table.frame[key]]
    decimals = max(2 - math.floor(math.log10(size)), 0)
    values = values.round(decimals) + 0.0  # adding 0.0 turns -0 into 0
    return ["" if pd.isna(value) else f"{value:,.{decimals}f}{unit}" for value in values]


def _bars(scores: pd.Series) -> list[int]:
    """The length of each score's bar, in per cent of the longest."""
    lengths = np.clip(np.nan_to_num(scores.to_numpy(dtype=float), posinf=0), 0, None)
    return np.round(100 * lengths / (lengths.max() or 1.0)).astype(int).tolist()
