"""``taskwise fit costs``."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Option

import taskwise

from .amounts import Budget, Cost, read_budget, read_cost
from .options import Fitting, Holdout, Reading

EXAMPLES = (
    "fit costs loans.csv --target outcome --positive default",
    "fit costs customers.csv --target churn --cost 15:200 --budget 5%",
)


class FirstStage(StrEnum):
    auto = "auto"
    none = "none"
    trees = "trees"


def command(
    shared: Fitting,
    reading: Reading,
    positive: Annotated[
        str | None,
        Option(metavar="LABEL", help="The class to detect; by default the later when sorted."),
    ] = None,
    first_stage: Annotated[
        FirstStage, Option(metavar="NAME", help="auto, trees, or none for the exact path alone.")
    ] = FirstStage.auto,
    cost: Cost = None,
    budget: Budget = None,
    holdout: Holdout = "auto",
) -> None:
    """Decide between two classes, for every balance of the costs of the two errors."""
    from ..jobs.money import Stakes
    from . import fitting

    costs, limit = read_cost(cost), read_budget(budget)
    data = fitting.read(shared, reading, "labels")
    estimator = taskwise.CostPathClassifier(
        pos_label=fitting.positive_class(data.y, positive, "'fit costs'"),
        first_stage=None if first_stage is FirstStage.none else first_stage.value,
    )
    if costs:
        alarm, miss = costs = _find_amounts(costs[0], data.X), _find_amounts(costs[1], data.X)
        if isinstance(alarm, float) and isinstance(miss, float):  # the saved model's default
            estimator.set_params(cost=min(max(alarm / (alarm + miss), 1e-9), 1 - 1e-9))
    stakes = Stakes(costs, limit) if costs or limit is not None else None
    fitting.deliver(fitting.fit(estimator, data, shared.seed, holdout, stakes=stakes), shared)


def _find_amounts(cost: float | str, X: Any) -> float | str:
    """Check a side of ``--cost`` that names a column, and return its exact name."""
    from ..io.headers import match_name

    if isinstance(cost, float):
        return cost
    try:
        column = X[match_name(cost, list(X))]
    except ValueError as error:
        raise ValueError(f"A column in --cost must be one of the features. {error}") from None
    if column.dtype.kind not in "iuf" or not (column >= 0).all():
        raise ValueError(
            f"--cost names {column.name!r}, so every row needs an amount of zero or more there."
        )
    return column.name
