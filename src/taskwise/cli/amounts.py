"""Reading the options of ``fit costs`` and ``predict`` that are amounts of money or rows."""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

Cost = Annotated[
    str | None,
    Option(
        metavar="FP:FN",
        help="What a false positive and a false negative cost, such as 15:200. Either may be a "
        "column. One number, such as 0.3, is the false positive's share of the two.",
    ),
]
Costs = Annotated[
    Path | None,
    Option(
        metavar="MATRIX.csv",
        help="What each decision costs: a row for each true class, a column for each decision.",
    ),
]
Budget = Annotated[
    str | None,
    Option(metavar="5%", help="Flag at most this share, or this count, of the rows."),
]


def check_one_way(costs: Path | None, cost: str | None, budget: str | None) -> None:
    if costs is not None and (cost is not None or budget is not None):
        raise ValueError(
            "Give either --costs, which is a matrix, or --cost and --budget; not both."
        )


def read_cost(text: str | None) -> tuple[float | str, float | str] | None:
    """Return each error's amount, or the name of the column that holds it."""
    if text is None:
        return None
    first, colon, second = text.partition(":")
    false_positive, false_negative = _number_or_name(first), _number_or_name(second)
    if not colon and isinstance(false_positive, float):
        false_negative = 1 - false_positive
    for side in false_positive, false_negative:
        if not (0 < side < math.inf if isinstance(side, float) else side):
            raise ValueError(
                "--cost takes two positive costs such as 1:5, columns such as fee:balance, or a "
                f"share such as 0.3; got {text!r}."
            )
    return false_positive, false_negative


def read_stock_costs(under: str | None, over: str | None) -> dict[str, float | str]:
    """Return ``under`` and ``over`` by name, each an amount or the column that holds it."""
    if under is None and over is None:
        return {}
    if under is None or over is None:
        raise ValueError("Give both --under and --over: what a unit too few and too many cost.")
    costs = {"under": _number_or_name(under), "over": _number_or_name(over)}
    for name, cost in costs.items():
        if not (0 < cost < math.inf if isinstance(cost, float) else cost):
            raise ValueError(f"--{name} takes a positive amount or a column; got {cost!r}.")
    return costs


def read_budget(text: str | None) -> float | int | None:
    """Return a share as a float, and a count as an int."""
    if text is None:
        return None
    text = text.strip()
    if text.isdecimal():
        return int(text)
    share = _number_or_name(text.removesuffix("%"))
    if isinstance(share, float) and 0 <= share <= (100 if text.endswith("%") else 1):
        return share / 100 if text.endswith("%") else share
    raise ValueError(f"--budget takes a share such as 5%, or a count of rows; got {text!r}.")


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip()
