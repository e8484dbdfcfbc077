"""Findings on standard output, for people or as JSON."""

import datetime
import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from ..jobs.findings import Findings, Table
from ..wording import printable

JSON_VERSION = 1
_WIDEST, _NARROWEST = 100, 40
_FIGURE = re.compile(r"\W*\d[\d.,:/eE+−-]*\W*")
_GAP = 3  # between two columns
_FOLDED = 12  # a name may be folded to this width


def print_findings(findings: Findings) -> None:
    console = Console()
    console.width = min(max(console.width, _NARROWEST), _WIDEST)
    with console.capture() as capture:
        _lay_out(findings, console)
    # rich pads every line to the full width, which is a nuisance in a file or an email.
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def print_diagnostics(first: Findings, complete: Findings) -> None:
    """Print what the ``complete`` findings add to the ``first``, if anything."""
    sentences = complete.sentences[len(first.sentences) :]
    tables = {key: table for key, table in complete.tables.items() if key not in first.tables}
    if sentences or tables:
        print()
        print_findings(replace(complete, title="Diagnostics", sentences=sentences, tables=tables))


def _lay_out(findings: Findings, console: Console) -> None:
    console.print(_text(findings.title, "bold"), *[""] * bool(findings.sentences), sep="\n")
    points = rich.table.Table.grid(padding=(0, 1))
    points.add_column(no_wrap=True)
    points.add_column(overflow="fold")
    for sentence in findings.sentences:
        points.add_row("-", _text(sentence))
    console.print(points)
    for table in findings.tables.values():
        shown = table.for_people(table.frame if table.brief is None else table.brief)
        if shown.size:
            console.print("", _text(table.title, "bold"), sep="\n")
            for number, columns in enumerate(_side_by_side(_columns(table, shown), console.width)):
                console.print(*[""] * bool(number), _grid(columns), sep="\n", crop=False)
            console.print(Padding(_text(table.note, "dim"), (0, 0, 0, 1), expand=False))


def _text(words: str, style: str = "") -> Text:
    """Unlike a plain string, a Text is never read as markup or emoji codes."""
    return Text(printable(words), style)


class _Column(NamedTuple):
    heading: Text
    cells: list[Text]
    is_figure: bool
    width: int


def _columns(table: Table, shown: pd.DataFrame) -> list[_Column]:
    """The columns that are not blank, each at the width that it needs to fold nothing."""
    # A ranking is cut in the middle, and any other table at its end.
    n_hidden = len(table.frame) - len(shown)
    jumps = np.flatnonzero(np.diff(shown.index) == n_hidden + 1)
    columns: list[_Column] = []
    for key, values in shown.items():
        cells = [_text(table.cell(key, value)) for value in values]
        if not any(cells):
            continue
        if n_hidden:
            note = _text("" if columns else f"({n_hidden:,} more)", "dim")
            cells.insert(jumps[0] + 1 if len(jumps) else len(cells), note)
        heading = _text(table.heading(key))
        width = max(text.cell_len for text in [heading, *cells])
        columns.append(_Column(heading, cells, table.is_figure(key), width))
    return columns


def _least_width(column: _Column) -> int:
    """A figure is never cut or folded, wherever it stands; names and headings may be folded."""
    words = [word for text in [column.heading, *column.cells] for word in text.plain.split()]
    whole = [cell_len(word) for word in words if _FIGURE.fullmatch(word)]
    if column.is_figure:
        whole += [cell.cell_len for cell in column.cells]
    else:
        whole.append(min(column.width, _FOLDED))
    return max(*whole, min(max(map(cell_len, words)), _FOLDED))


def _side_by_side(columns: list[_Column], room: int) -> Iterator[list[_Column]]:
    """As many columns as fit; the others follow below, each time beside the first."""

    def spare(widths: list[int]) -> int:
        return room + 1 - sum(widths) - _GAP * len(widths)

    first, *others = columns
    groups = [[first]]
    for column in others:
        if len(groups[-1]) > 1 and spare([*map(_least_width, [*groups[-1], column])]) < 0:
            groups.append([first])
        groups[-1].append(column)
    for group in groups:
        least, widths = [*map(_least_width, group)], [column.width for column in group]
        while spare(widths) < 0 and widths != least:
            widths[int(np.argmax(np.subtract(widths, least)))] -= 1
        yield [column._replace(width=width) for column, width in zip(group, widths, strict=True)]


def _grid(columns: list[_Column]) -> rich.table.Table:
    width = sum(column.width + _GAP for column in columns) - 1
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, header_style="", width=width)
    for column in columns:
        side: Any = "right" if column.is_figure else "left"
        grid.add_column(column.heading, justify=side, overflow="fold", width=column.width)
    for row in zip(*(column.cells for column in columns), strict=True):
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
