"""``taskwise predict``. Its work is in ``predicting``, which loads pandas."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import File, Reading, Scheduler
from .request import Request

EXAMPLES = (
    "predict school.model new_pupils.csv --interval 0.9 --output scores.csv",
    "predict wage.model people.csv --quantiles 0.1,0.5,0.9",
    "predict demand.model next_week.csv --under 4 --over 1",
    "predict loan.model applicants.csv --cost 15:200 --probability",
    "predict churn.model customers.csv --cost offer:value --budget 5%",
)


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from 'fit --save'.")],
    file: File,
    reading: Reading,
    request: Request,
    output: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write here, not to standard output.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Add a saved model's predictions to the rows of a file, as CSV."""
    from . import predicting

    predicting.predict(model, file, reading, request, output, bool(scheduler))
