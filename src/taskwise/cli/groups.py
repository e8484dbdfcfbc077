"""``taskwise fit groups``."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from .modelling import Modelling
from .options import Fitting, Holdout, Reading, TaskColumns, column_option, output_option
from .terminal import compile_ahead

EXAMPLES = (
    "fit groups pupils.csv --target score --task school",
    'fit groups trial.csv --formula "pain ~ arm * visit + (1 | patient)" --contrast arm --by visit',
    "fit groups pupils.csv --target passed --task school/class --report schools.html",
    "fit groups wards.csv --target falls --task ward --exposure bed_days",
)


@dataclass(frozen=True)
class GroupsFitting(Fitting):
    target: Annotated[
        str,
        column_option("COL", "The column to predict, unless --formula has it.", show_default=False),
    ] = ""


def command(
    shared: GroupsFitting,
    reading: Reading,
    modelling: Modelling,
    task: Annotated[list[str] | None, TaskColumns] = None,
    contrast: Annotated[
        str | None, output_option("COL", "Lead with this column's effect on the target.")
    ] = None,
    by: Annotated[
        list[str] | None, output_option("A,B", "With --contrast: at each value of these columns.")
    ] = None,
    holdout: Holdout = "auto",
    coverage: Annotated[
        float | None,
        output_option("0.95", "Of all intervals; by default 0.95 for columns, else 0.9."),
    ] = None,
    effects: Annotated[
        Path | None, output_option("OUT.csv", "Write the table of all groups.")
    ] = None,
    outliers: Annotated[
        Literal["test", "harm", "t", "kde", "none"],
        Option(metavar="METHOD", help="How to flag groups: test, harm, t, kde or none."),
    ] = "test",
    prune: Annotated[
        bool,
        Option("--prune", metavar="", help="Refit without the flagged groups, and give the gain."),
    ] = False,
) -> None:
    """Predict a number, a count or a class for rows in groups; rank the groups; find odd ones."""
    by_default = modelling.formula is None and modelling.model == "additive"
    if modelling.trees == "on" or (modelling.trees == "auto" and by_default):
        compile_ahead("trees")
    from . import fitting, formulas, grouped, repeated

    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(f"--coverage must lie between 0 and 1, such as 0.95; got {coverage:g}.")
    if by and contrast is None:
        raise ValueError("--by divides a contrast. Name the column to compare with --contrast COL.")
    if prune and outliers == "none":
        raise ValueError("--prune drops the groups that --outliers flags, so it cannot be none.")
    grouped.check_options(modelling, holdout)
    if shared.save_without_rows and modelling.model != "additive":
        raise ValueError(
            f"--model {modelling.model} predicts from training rows, so leave out "
            "--save-without-rows."
        )
    read = partial(
        fitting.read,
        reading=reading,
        target_kind=grouped.target_kind(modelling),
        effects=effects,
        size=modelling.trials or modelling.exposure,
        in_parts=modelling.model == "additive" and not prune,
    )
    asked = [*filter(None, [contrast]), *fitting.names(by)]
    if (formula := modelling.formula) is not None:
        if task:
            raise ValueError("The formula names the groups, as in (1 | school). Leave out --task.")
        target = formulas.target_of(formula, shared.target or None)
        others = [name for name in fitting.names(modelling.zero_columns) if name != "all"]
        others += repeated.residual_columns(modelling)
        data = formulas.read_for_formula(formula, replace(shared, target=target), read, others)
    elif shared.target and task:
        data = read(shared, task=task, only=grouped.named_columns(modelling, holdout))
        named = [*fitting.names(shared.features), *fitting.names(shared.categorical), *asked]
        data = grouped.with_parts_as_features(data, named)
    else:
        missing = "--task" if shared.target else "--target"
        raise ValueError(f"Missing option '{missing}'. Give --target and --task, or --formula.")
    if effects or prune:
        grouped.require_groups(data)
    data = repeated.with_times(data, modelling, holdout, reading.notation())
    estimator, data = grouped.estimator_for(modelling, data, holdout)
    repeated.set_residual(estimator, modelling, data, holdout)
    asked = [
        grouped.find_feature(name, data, "--by" if at else "--contrast")
        for at, name in enumerate(asked)
    ]
    findings = fitting.fit(
        estimator,
        data,
        shared.seed,
        holdout,
        outliers=outliers,
        prune=prune,
        coverage=coverage,
        contrast=next(iter(asked), None),
        by=asked[1:],
        suggest_family=grouped.leaves_family_open(modelling, estimator),
    )
    writers = [partial(grouped.write_effects, path=effects)] if effects else []
    fitting.deliver(findings, shared, *writers, may_prune=prune)
