"""``taskwise fit drift``."""

from typing import Annotated

from typer import Option

from .options import Fitting, Reading, column_option
from .terminal import compile_ahead

EXAMPLES = (
    "fit drift prices.csv --target direction --time date --delay 7d",
    "fit drift sales.csv --target units --time day --task shop --lags 1d,7d --save sales.model",
)


def command(
    shared: Fitting,
    reading: Reading,
    time: Annotated[str, column_option("COL", "The column of times: numbers or dates.")],
    task: Annotated[
        str | None, column_option("COL", "The column that tells series apart, such as shops.")
    ] = None,
    delay: Annotated[
        str,
        Option(
            metavar="D",
            help="How long a target takes to become known: in the time column's units or, for "
            "dates, such as 12h, 7d or 1mo.",
        ),
    ] = "0",
    window: Annotated[
        str,
        Option(
            metavar="W",
            help="How far back the model looks: a length such as 30d, 'auto' for the best one, or "
            "'adaptive' to keep choosing it.",
        ),
    ] = "adaptive",
    lags: Annotated[
        str | None, Option(metavar="1d,7d", help="Also predict from the target of so long before.")
    ] = None,
) -> None:
    """Predict a number or one of two classes when the pattern changes over time."""
    compile_ahead("path", "online")
    from . import streaming

    streaming.fit(shared, reading, time, task, delay, window, lags)
