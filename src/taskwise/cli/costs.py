"""``taskwise fit costs``."""

from typing import Annotated

from typer import Option

import taskwise

from .options import Fitting, Reading

EXAMPLES = ("fit costs loans.csv --target outcome --positive default",)


def command(
    shared: Fitting,
    reading: Reading,
    positive: Annotated[
        str | None,
        Option(metavar="LABEL", help="The class to detect; by default the later when sorted."),
    ] = None,
) -> None:
    """Decide between two classes, for every balance of the costs of the two errors."""
    from . import fitting

    data = fitting.read(shared, reading, "labels")
    estimator = taskwise.CostPathClassifier(
        pos_label=fitting.positive_class(data.y, positive, "'fit costs'")
    )
    fitting.deliver(fitting.fit(estimator, data, shared.seed), shared)
