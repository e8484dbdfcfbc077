"""``taskwise update``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import File, Json, Reading
from .request import UpdateRequest

EXAMPLES = ("update sales.model today.csv --save sales.model",)


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A drift or forecast model's file.")],
    file: File,
    reading: Reading,
    save: Annotated[Path, Option(metavar="NEW", help="Where to save; it may be MODEL itself.")],
    target: Annotated[
        str | None, Option(metavar="COL", help="The target, if it is not named as in fit.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The weights, as in fit.")] = None,
    allow_gap: Annotated[
        bool, Option("--allow-gap", help="Accept a time that lies far from the model's.")
    ] = False,
    strict: Annotated[
        bool, Option("--strict", help="Save nothing if the new rows show a problem.")
    ] = False,
    refit: Annotated[
        bool, Option("--refit", help="Have a forecast model learn again from all its rows.")
    ] = False,
    json: Json = False,
) -> None:
    """Take new, late and corrected rows into a model, and predict those with no target."""
    from . import streaming

    request = UpdateRequest(file, reading.notation(), target, weight, allow_gap, strict, refit)
    streaming.update(model, request, save, as_object=json)
