"""``taskwise fit groups``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from .modelling import Modelling
from .options import Fitting, Holdout, Reading, TaskColumns, output_option

EXAMPLES = (
    "fit groups pupils.csv --target score --task school",
    "fit groups sleep.csv --target reaction --task subject --smooth none --varying days",
    "fit groups pupils.csv --target passed --task school/class --report schools.html",
    "fit groups wards.csv --target falls --task ward --exposure bed_days",
)


def command(
    shared: Fitting,
    reading: Reading,
    task: Annotated[list[str], TaskColumns],
    modelling: Modelling,
    holdout: Holdout = "auto",
    coverage: Annotated[
        float | None,
        output_option("0.95", "Of all intervals; by default 0.95 for coefficients, else 0.9."),
    ] = None,
    effects: Annotated[
        Path | None, output_option("OUT.csv", "Write the table of all groups.")
    ] = None,
    outliers: Annotated[
        Literal["test", "harm", "t", "kde"],
        Option(metavar="METHOD", help="How to flag groups: test, harm, t or kde."),
    ] = "test",
    prune: Annotated[
        bool,
        Option("--prune", metavar="", help="Refit without the flagged groups, and give the gain."),
    ] = False,
) -> None:
    """Predict a number, a count or a class for rows in groups; rank the groups; find odd ones."""
    from . import fitting, grouped

    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(f"--coverage must lie between 0 and 1, such as 0.95; got {coverage:g}.")
    grouped.check_options(modelling, holdout)
    if shared.save_without_rows and modelling.model != "additive":
        raise ValueError(
            f"--model {modelling.model} predicts from training rows, so leave out "
            "--save-without-rows."
        )
    data = fitting.read(
        shared,
        reading,
        grouped.target_kind(modelling),
        effects,
        task=task,
        size=modelling.trials or modelling.exposure,
        only=grouped.named_columns(modelling, holdout),
        in_parts=modelling.model == "additive" and not prune,
    )
    if effects or prune:
        grouped.require_groups(data)
    estimator, data = grouped.estimator_for(modelling, data, holdout)
    findings = fitting.fit(
        estimator,
        data,
        shared.seed,
        holdout,
        outliers=outliers,
        prune=prune,
        coverage=coverage,
        suggest_family=grouped.leaves_family_open(modelling, estimator),
    )
    writers = [partial(grouped.write_effects, findings, effects)] if effects else []
    fitting.deliver(findings, shared, *writers)
