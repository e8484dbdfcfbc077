"""The program. Each command has a file, and imports its work when run, so that help is instant."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from ..tables.formulas.syntax import FormulaError
from . import check, costs, demo, drift, forecast, groups, predict, quantiles, update
from .options import OnceOnly, as_command
from .terminal import console_session, say

BAD_INPUT = 2


def _examples(*commands: str) -> str:
    return "\n\n".join(["Examples:", *(f"taskwise {command}" for command in commands)])


app = typer.Typer(
    help="Prediction problems that come in families: groups, quantiles, costs, drift, forecasts.",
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
for _parent, _module in [
    (app, demo),
    (app, predict),
    (app, check),
    (app, update),
    (fit, groups),
    (fit, quantiles),
    (fit, costs),
    (fit, drift),
    (fit, forecast),
]:
    _name = _module.__name__.rpartition(".")[2]
    _parent.command(_name, cls=OnceOnly, epilog=_examples(*_module.EXAMPLES))(
        as_command(_module.command)
    )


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


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        # A label that the terminal cannot spell is no reason to lose a finished fit.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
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
    except FormulaError as error:
        for line in f"Error: {error}".split("\n"):
            say(line)
        cause = ""
    except ValueError as error:
        cause = str(error)
    except ArithmeticError as error:
        cause = f"The computation failed. {error}"
    if cause:
        say(f"Error: {cause}")
    return BAD_INPUT
