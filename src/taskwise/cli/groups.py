"""``taskwise fit groups``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

import taskwise

from .options import Fitting, Reading, TaskColumn, output_option
from .terminal import say

EXAMPLES = (
    "fit groups pupils.csv --target score --task school",
    "fit groups sales.xlsx --target units --task shop --report shops.html",
)
_ESTIMATORS = {
    "additive": "AdditiveRegressor",
    "svr": "MultiTaskSVR",
    "backfit": "BackfitRegressor",
}


class Model(StrEnum):
    additive = "additive"
    svr = "svr"
    backfit = "backfit"


class Outliers(StrEnum):
    test = "test"
    harm = "harm"
    t = "t"
    kde = "kde"


def command(
    shared: Fitting,
    reading: Reading,
    task: Annotated[str, TaskColumn],
    effects: Annotated[
        Path | None, output_option("OUT.csv", "Write the table of all tasks.")
    ] = None,
    model: Annotated[
        Model, Option(metavar="NAME", help="additive, or the slower svr or backfit.")
    ] = Model.additive,
    outliers: Annotated[
        Outliers, Option(metavar="METHOD", help="How to flag tasks: test, harm, t or kde.")
    ] = Outliers.test,
    prune: Annotated[
        bool,
        Option("--prune", metavar="", help="Refit without the flagged tasks, and give the gain."),
    ] = False,
) -> None:
    """Predict a number for rows in groups, rank the groups, and find the odd ones."""
    from ..io.writing import write_csv
    from . import fitting

    in_parts = model == "additive" and not prune
    data = fitting.read(
        shared, reading, "numbers", effects, task=task, in_parts=in_parts, refuse_two_values=True
    )
    estimator = getattr(taskwise, _ESTIMATORS[model])(data.roles.task)
    findings = fitting.fit(estimator, data, shared.seed, outliers=outliers.value, prune=prune)
    if (effects or prune) and findings.facts["tasks"] == 1:
        raise ValueError(f"--effects and --prune compare tasks, but {task!r} has only one value.")

    def write_effects() -> None:
        if effects:
            table = findings.tables["tasks"].frame
            write_csv(
                table.set_axis([data.roles.task, *table.columns[1:]], axis="columns"), effects
            )
            say(f"Wrote the tasks to {effects}")

    fitting.deliver(findings, shared, write_effects)
