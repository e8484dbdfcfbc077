"""What ``taskwise predict`` is asked to write, and ``taskwise update`` to learn."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from .amounts import Budget, Cost, Costs

if TYPE_CHECKING:
    from ..io.cells import Notation


@dataclass(frozen=True)
class Request:
    """What is asked for beyond the plain prediction."""

    quantiles: Annotated[
        str | None, Option(metavar="0.1,0.9", help="Add a column for each of these quantiles.")
    ] = None
    interval: Annotated[
        float | None, Option(metavar="0.9", help="Add lower and upper bounds with this coverage.")
    ] = None
    probability: Annotated[
        bool,
        Option(
            "--probability",
            metavar="",
            help="Add the probability of the positive class, or of each.",
        ),
    ] = False
    explain: Annotated[
        int | None, Option(metavar="3", min=1, help="Add each row's main reasons, up to so many.")
    ] = None
    cost: Cost = None
    costs: Costs = None
    budget: Budget = None
    under: Annotated[
        str | None,
        Option(metavar="4", help="What a unit too few costs: an amount or a column. With --over."),
    ] = None
    over: Annotated[
        str | None,
        Option(metavar="1", help="What a unit too many costs. The prediction then costs least."),
    ] = None


class UpdateRequest(NamedTuple):
    """What ``taskwise update`` is to take in, and how."""

    file: Path
    notation: "Notation"
    target: str | None
    weight: str | None
    allow_gap: bool
    strict: bool
    refit: bool
