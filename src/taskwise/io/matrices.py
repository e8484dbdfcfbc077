"""A file of costs, with a row for each true class and a column for each decision."""

from pathlib import Path

import pandas as pd

from ..wording import quote
from .cells import Notation, to_numbers
from .columns import match_labels
from .files import read_cells
from .roles import complete


def read_cost_file(path: Path, classes: pd.Index, notation: Notation) -> pd.DataFrame:
    """Return ``costs.loc[truth, decision]``, with the labels that are ``classes`` in their type."""

    def labels(text: pd.Series) -> list[object]:
        return match_labels(text, classes, notation, is_task=True).tolist()

    try:
        cells = read_cells(path, [], notation, corner="true class")
        truths = labels(complete(cells.pop(cells.columns[0]), "class"))
        if absent := [label for label in classes.tolist() if label not in truths]:
            raise ValueError(
                f"Its first column must name every true class, and lacks {quote(absent)}. The "
                "other columns are the decisions, each with its cost for that class."
            )
        amounts = [complete(to_numbers(column, notation), "cost") for _, column in cells.items()]
    except ValueError as error:
        raise ValueError(f"In the costs file '{path}': {error}") from None
    decisions = labels(pd.Series(list(cells), name="decision"))
    table = pd.DataFrame([each.to_numpy() for each in amounts], columns=range(len(truths))).T
    return table.set_axis(pd.Index(truths, object)).set_axis(pd.Index(decisions, object), axis=1)
