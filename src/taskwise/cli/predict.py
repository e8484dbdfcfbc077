"""``taskwise predict``. Its work is in ``predicting``, which loads pandas."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import File, Reading, Scheduler

EXAMPLES = (
    "predict school.model new_pupils.csv --interval 0.9 --output scores.csv",
    "predict wage.model people.csv --quantiles 0.1,0.5,0.9",
    "predict loan.model applicants.csv --cost 1:5",
)


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from 'fit --save'.")],
    file: File,
    reading: Reading,
    quantiles: Annotated[
        str | None, Option(metavar="0.1,0.9", help="Add a column for each of these quantiles.")
    ] = None,
    cost: Annotated[
        str | None,
        Option(
            metavar="FP:FN",
            help="The costs of a false positive and a false negative, such as 1:5; or the false "
            "positive's share of the two, such as 0.3.",
        ),
    ] = None,
    interval: Annotated[
        float | None, Option(metavar="0.9", help="Add lower and upper bounds with this coverage.")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write here, not to standard output.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Add a saved model's predictions to the rows of a file, as CSV."""
    from . import predicting

    predicting.predict(model, file, reading, quantiles, cost, interval, output, bool(scheduler))
