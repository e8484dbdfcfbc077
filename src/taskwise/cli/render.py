"""Findings on standard output, for people or as JSON."""

import datetime
import json
import math
from typing import Any

import numpy as np
import pandas as pd
import rich.box
import rich.table
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from ..jobs.findings import Findings, Table
from .terminal import printable

JSON_VERSION = 1
_WIDEST = 100


def print_findings(findings: Findings) -> None:
    console = Console()
    console.width = min(console.width, _WIDEST)
    with console.capture() as capture:
        _lay_out(findings, console)
    # rich pads every line to the full width, which is a nuisance in a file or an email.
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def _lay_out(findings: Findings, console: Console) -> None:
    console.print(_text(findings.title, "bold"), "", sep="\n")
    points = rich.table.Table.grid(padding=(0, 1))
    for sentence in findings.sentences:
        points.add_row("-", _text(sentence))
    console.print(points)
    for table in findings.tables.values():
        shown = table.frame if table.brief is None else table.brief
        if len(shown):
            console.print("", _text(table.title, "bold"), _grid(table, shown), sep="\n")
            console.print(Padding(_text(table.note, "dim"), (0, 0, 0, 1), expand=False))


def _text(words: str, style: str = "") -> Text:
    """Unlike a plain string, a Text is never read as markup or emoji codes."""
    return Text(printable(words), style)


def _grid(table: Table, shown: pd.DataFrame) -> rich.table.Table:
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, header_style="")
    columns = []
    for key, values in shown.items():
        cells = [table.cell(key, value) for value in values]
        if any(cells):
            columns.append(cells)
            # A figure must never be cut or folded; a long name or heading may be folded.
            is_figure = table.is_figure(key)
            grid.add_column(
                _text(table.heading(key)),
                justify="right" if is_figure else "left",
                overflow="fold",
                min_width=max(map(len, cells)) if is_figure else None,
            )
    rows = [list(map(_text, row)) for row in zip(*columns, strict=True)]
    if n_hidden := len(table.frame) - len(shown):
        # A ranking is cut in the middle, and any other table at its end.
        jumps = np.flatnonzero(np.diff(shown.index) == n_hidden + 1)
        rows.insert(
            jumps[0] + 1 if len(jumps) else len(rows), [_text(f"({n_hidden:,} more)", "dim")]
        )
    for row in rows:
        grid.add_row(*row)
    return grid


def as_json(findings: Findings) -> dict[str, Any]:
    tables = {key: table.frame.to_dict("records") for key, table in findings.tables.items()}
    return {"job": findings.job, **findings.facts, "findings": findings.sentences, "tables": tables}


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(_plain({"format_version": JSON_VERSION, **content}), indent=2))


def _plain(value: Any) -> Any:
    """Strict JSON has no NaN, dates or numpy types."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if pd.isna(value) or (isinstance(value, float) and math.isinf(value)):
        return None
    if isinstance(value, datetime.date | pd.Timedelta):
        return value.isoformat()
    if isinstance(value, np.number | np.bool_):
        return value.item()
    return value if isinstance(value, str | int | float) else str(value)
