"""``taskwise check``. Its work is in ``checking``, which loads pandas."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from .options import File, Json, Reading

EXAMPLES = (
    "check churn.model this_week.csv",
    "check wage.model answered.csv --report check.html",
)
FOUND_PROBLEMS = 1


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from 'fit --save'.")],
    file: File,
    reading: Reading,
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The outcomes to score; by default the column named as in fit."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write a page with pictures.")
    ] = None,
    json: Json = False,
) -> None:
    """Compare new rows with those that a model was fitted on. A problem gives status 1."""
    from . import checking

    if checking.check(model, file, reading, target, report, json).problems:
        raise Exit(FOUND_PROBLEMS)
