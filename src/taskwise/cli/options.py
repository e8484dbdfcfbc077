"""Options that several commands share, declared once."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand

from .cluster import connected

File = Annotated[
    Path, Argument(metavar="FILE", help="A CSV, TSV, xlsx or Parquet file, or a Parquet folder.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Json = Annotated[
    bool, Option("--json", metavar="", help="Print one JSON object instead of tables.")
]


def _option(panel: str, metavar: str, text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **settings)


column_option = functools.partial(_option, "Columns")
output_option = functools.partial(_option, "Output")
model_option = functools.partial(_option, "Model")
_reading = functools.partial(_option, "Reading the file")


@dataclass(frozen=True)
class Reading:
    """How the file spells things; the fields of ``io.cells.Notation``, which loads pandas."""

    encoding: Annotated[str, _reading("NAME", "Such as cp1252 or utf-16.")] = "utf-8"
    decimal: Annotated[str | None, _reading("MARK", "',' for numbers like 12,5.")] = None
    thousands: Annotated[str | None, _reading("MARK", "',' for numbers like 1,250.")] = None
    date_format: Annotated[str | None, _reading("FORMAT", "Such as '%d/%m/%Y'.")] = None

    def notation(self) -> Any:
        from ..io.cells import Notation

        return Notation(**dataclasses.asdict(self))


@dataclass(frozen=True)
class Fitting:
    """What every ``fit`` command takes."""

    file: File
    target: Annotated[str, column_option("COL", "The column to predict.")]
    features: Annotated[list[str] | None, column_option("A,B", "Use only these columns.")] = None
    drop: Annotated[list[str] | None, column_option("A,B", "Use all columns but these.")] = None
    categorical: Annotated[
        list[str] | None, column_option("A,B", "Codes that look like numbers.")
    ] = None
    weight: Annotated[str | None, column_option("COL", "How often each row occurs.")] = None
    weight_kind: Annotated[
        Literal["frequency", "precision"],
        column_option("KIND", "'frequency', or 'precision' for survey weights and the like."),
    ] = "frequency"
    seed: Annotated[
        int, Option(metavar="N", min=0, max=2**32 - 1, help="Seeds the held-out rows and tuning.")
    ] = 0
    scheduler: Scheduler = None
    save: Annotated[Path | None, output_option("MODEL", "Save the model, for 'predict'.")] = None
    save_without_rows: Annotated[
        bool, output_option("", "With --save: leave the training rows out.", "--save-without-rows")
    ] = False
    report: Annotated[Path | None, output_option("OUT.html", "Write a report with pictures.")] = (
        None
    )
    json: Annotated[
        bool, output_option("", "Print one JSON object instead of tables.", "--json")
    ] = False


Holdout = Annotated[
    str,
    Option(
        metavar="KIND",
        help="What to score and tune for: more 'rows', new 'groups' or 'groups:COL', or later rows "
        "with 'last:COL'. 'auto' scores each that the table allows.",
    ),
]
TaskColumns = column_option(
    "COL", "The column of groups. Repeat it for several; school/class nests."
)


class OnceOnly(TyperCommand):
    """Refuses a second value for an option that takes one, where typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = [] if ctx.resilient_parsing else self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not (
                option.multiple or getattr(option, "is_flag", False)
            ):
                raise ValueError(f"{option.opts[0]} is given more than once, but takes one value.")
        return super().parse_args(ctx, args)


def as_command(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each dataclass parameter of ``command`` as one option a field, and run it
    connected to its ``--scheduler``, if it has one."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in own if dataclasses.is_dataclass(each.annotation)
    }
    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for each in own
        for parameter in (
            inspect.signature(groups[each.name]).parameters.values()
            if each.name in groups
            else [each]
        )
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        scheduler = values.get("scheduler")
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
        with connected(scheduler):
            command(**values)

    flat.sort(key=lambda parameter: parameter.default is not parameter.empty)
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
