"""``taskwise update``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import File, Json, Reading

EXAMPLES = ("update sales.model today.csv --save sales.model",)


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from 'fit drift --save'.")],
    file: File,
    reading: Reading,
    save: Annotated[Path, Option(metavar="NEW", help="Where to save; it may be MODEL itself.")],
    target: Annotated[
        str | None, Option(metavar="COL", help="The target, if it is not named as in fit.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The weights, as in fit.")] = None,
    json: Json = False,
) -> None:
    """Let a drift model take in later rows, and predict those that have no target yet."""
    from . import streaming

    streaming.update(model, file, reading, save, target, weight, json)
