"""The commands and their help. Each imports its work only when run, so that help is instant."""

import atexit
import gc
import sys
from collections.abc import Sequence
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .cluster import connected
from .options import (
    EffectsFile,
    File,
    Fitting,
    Json,
    Reading,
    Scheduler,
    TaskColumn,
    TimeColumn,
    with_shared_options,
)
from .terminal import console_session, say

BAD_INPUT = 2


def _examples(*commands: str) -> str:
    return "\n\n".join(["Examples:", *(f"taskwise {command}" for command in commands)])


app = typer.Typer(
    help="Prediction problems that come in families: groups, quantiles, costs and drift.",
    epilog=_examples(
        "demo",
        "fit groups pupils.csv --target score --task school --save school.model",
        "predict school.model new_pupils.csv --interval 0.9",
    ),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
fit = typer.Typer(
    help="Fit a model to a file, score it beside plain baselines, and say what it found.",
    epilog=_examples("fit quantiles wages.csv --target wage", "fit groups --help"),
    no_args_is_help=True,
)
app.add_typer(fit, name="fit")


class Model(StrEnum):
    additive = "additive"
    svr = "svr"
    backfit = "backfit"


class Outliers(StrEnum):
    test = "test"
    harm = "harm"
    t = "t"
    kde = "kde"


def _show_version(asked: bool) -> None:
    if asked:
        print(f"taskwise {version('taskwise')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool,
        Option(
            "--version", metavar="", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ] = False,
) -> None:
    pass


@app.command(epilog=_examples("demo", "demo --json"))
def demo(json: Json = False) -> None:
    """Run 'fit groups' and 'fit quantiles' on two bundled samples."""
    from . import fitting

    fitting.demo(json)


@fit.command(
    epilog=_examples(
        "fit groups pupils.csv --target score --task school",
        "fit groups sales.xlsx --target units --task shop --report shops.html",
    )
)
@with_shared_options
def groups(
    shared: Fitting,
    reading: Reading,
    task: Annotated[str, TaskColumn],
    effects: Annotated[Path | None, EffectsFile] = None,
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
    from . import fitting

    with connected(shared.scheduler):
        fitting.groups(shared, reading, task, effects, model.value, outliers.value, prune)


@fit.command(
    epilog=_examples(
        "fit quantiles wages.csv --target wage --log-target",
        "fit quantiles pupils.csv --target score --task school --save score.model",
    )
)
@with_shared_options
def quantiles(
    shared: Fitting,
    reading: Reading,
    task: Annotated[str | None, TaskColumn] = None,
    log_target: Annotated[
        bool,
        Option(
            "--log-target", metavar="", help="Fit on the log scale; predict in the target's units."
        ),
    ] = False,
) -> None:
    """Predict every quantile of a number, and see how effects change from low to high."""
    from . import fitting

    with connected(shared.scheduler):
        fitting.quantiles(shared, reading, task, log_target)


@fit.command(epilog=_examples("fit costs loans.csv --target outcome --positive default"))
@with_shared_options
def costs(
    shared: Fitting,
    reading: Reading,
    positive: Annotated[
        str | None,
        Option(metavar="LABEL", help="The class to detect; by default the later when sorted."),
    ] = None,
) -> None:
    """Decide between two classes, for every balance of the costs of the two errors."""
    from . import fitting

    with connected(shared.scheduler):
        fitting.costs(shared, reading, positive)


@fit.command(epilog=_examples("fit drift prices.csv --target direction --time date --delay 7d"))
@with_shared_options
def drift(
    shared: Fitting,
    reading: Reading,
    time: Annotated[str, TimeColumn],
    delay: Annotated[
        str,
        Option(
            metavar="D",
            help="How long a target takes to become known: in the time column's units or, for "
            "dates, such as 7d or 12h.",
        ),
    ] = "0",
) -> None:
    """Predict a number or one of two classes when the pattern changes over time."""
    from . import fitting

    with connected(shared.scheduler):
        fitting.drift(shared, reading, time, delay)


@app.command(
    epilog=_examples(
        "predict school.model new_pupils.csv --interval 0.9 --output scores.csv",
        "predict wage.model people.csv --quantiles 0.1,0.5,0.9",
        "predict loan.model applicants.csv --cost 1:5",
    )
)
@with_shared_options
def predict(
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

    with connected(scheduler):
        predicting.predict(model, file, reading, quantiles, cost, interval, output, bool(scheduler))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        # A label that the terminal cannot spell is no reason to lose a finished fit.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if arguments is None:  # the process is ours
        # Importing makes many objects that live to the end. Searching them for cycles, on
        # the way and again at exit, would take over a second.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with console_session():
            return app(arguments, prog_name="taskwise", standalone_mode=False) or 0
    except typer.TyperException as error:
        cause = error.format_message()  # empty when help was shown for want of a command
    except OSError as error:
        cause = f"{error.strerror}: '{error.filename}'." if error.filename else str(error)
    except MemoryError:
        cause = "Out of memory. Use fewer rows, columns or categories."
    except ValueError as error:
        cause = str(error)
    if cause:
        say(f"Error: {cause}")
    return BAD_INPUT
