"""``taskwise fit quantiles``."""

from enum import StrEnum
from typing import Annotated

from typer import Option

import taskwise

from .options import Fitting, Holdout, Reading, TaskColumns
from .terminal import compile_ahead

EXAMPLES = (
    "fit quantiles wages.csv --target wage --log-target",
    "fit quantiles pupils.csv --target score --task school --save score.model",
)


class Location(StrEnum):
    auto = "auto"
    least_squares = "least-squares"
    trees = "trees"


def command(
    shared: Fitting,
    reading: Reading,
    task: Annotated[list[str] | None, TaskColumns] = None,
    log_target: Annotated[
        bool,
        Option(
            "--log-target", metavar="", help="Fit on the log scale; predict in the target's units."
        ),
    ] = False,
    location: Annotated[
        Location, Option(metavar="NAME", help="The first stage: auto, least-squares or trees.")
    ] = Location.auto,
    holdout: Holdout = "auto",
) -> None:
    """Predict every quantile of a number, and see what drives the low and the high ones."""
    compile_ahead("path")
    from . import fitting

    data = fitting.read(shared, reading, "numbers", task=task)
    if log_target and (low := data.y <= 0).any():
        raise ValueError(
            f"--log-target needs a positive target, but {data.y.name!r} is {data.y[low].iloc[0]:g} "
            f"in row {low.idxmax()}."
        )
    estimator = taskwise.QuantilePathRegressor(
        task=data.roles.task_option(), log_target=log_target, location=location.name
    )
    fitting.deliver(fitting.fit(estimator, data, shared.seed, holdout), shared)
