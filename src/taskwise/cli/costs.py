"""``taskwise fit costs``."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Option

import taskwise

from .amounts import Budget, Cost, Costs, check_one_way, read_budget, read_cost
from .options import Fitting, Holdout, Reading, TaskColumns
from .terminal import compile_ahead

EXAMPLES = (
    "fit costs loans.csv --target outcome --positive default",
    "fit costs customers.csv --target churn --cost 15:200 --budget 5%",
    "fit costs tickets.csv --target queue --task customer --costs costs.csv",
)


class FirstStage(StrEnum):
    auto = "auto"
    none = "none"
    trees = "trees"


def command(
    shared: Fitting,
    reading: Reading,
    task: Annotated[list[str] | None, TaskColumns] = None,
    positive: Annotated[
        str | None,
        Option(metavar="LABEL", help="The class to detect; by default the later when sorted."),
    ] = None,
    first_stage: Annotated[
        FirstStage, Option(metavar="NAME", help="auto, trees, or none for the exact path alone.")
    ] = FirstStage.auto,
    cost: Cost = None,
    costs: Costs = None,
    budget: Budget = None,
    holdout: Holdout = "auto",
) -> None:
    """Decide between classes, whatever the costs of the errors."""
    compile_ahead("path")
    import pandas as pd

    from ..io.matrices import read_cost_file
    from ..jobs.money import Stakes
    from ..metrics.money import read_cost_matrix
    from ..paths.costs.many import MAX_CLASSES
    from ..tables.classes import find_classes
    from . import fitting
    from .destinations import check_destinations

    amounts, limit = read_cost(cost), read_budget(budget)
    check_one_way(costs, cost, budget)
    check_destinations([shared.save, shared.report], [costs] if costs else [])
    data = fitting.read(shared, reading, "labels", task=task)
    classes, matrix = find_classes(data.y.to_numpy(), MAX_CLASSES), None
    if costs is not None:
        matrix = read_cost_file(costs, pd.Index(classes), reading.notation())
        read_cost_matrix(matrix, classes)  # refuses a bad one before the fit
    estimator = taskwise.CostPathClassifier(
        task=data.roles.task_option(),
        first_stage=None if first_stage is FirstStage.none else first_stage.value,
    )
    for_two = {"--positive": positive, "--cost": cost, "--budget": budget}
    given = [name for name, value in for_two.items() if value is not None]
    if given := given + ["--first-stage none"] * (first_stage is FirstStage.none):
        estimator.set_params(pos_label=fitting.positive_class(data.y, positive, given[0]))
    if amounts:
        alarm, miss = amounts = _find_amounts(amounts[0], data.X), _find_amounts(amounts[1], data.X)
        if isinstance(alarm, float) and isinstance(miss, float):  # the saved model's default
            estimator.set_params(cost=min(max(alarm / (alarm + miss), 1e-9), 1 - 1e-9))
    stakes = Stakes(amounts, limit, matrix) if amounts or limit is not None or costs else None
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
