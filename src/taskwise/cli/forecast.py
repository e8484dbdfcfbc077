"""``taskwise fit forecast``. Its work is in ``forecasting``, which loads pandas."""

from pathlib import Path
from typing import Annotated, Literal

from .options import Fitting, Reading, column_option, model_option, output_option
from .terminal import compile_ahead

EXAMPLES = (
    "fit forecast sales.csv --target units --time day --task shop --horizon 14 --output next.csv",
    "fit forecast log.csv --target units --time day --task item --horizon 4w --absent zero",
)


def command(
    shared: Fitting,
    reading: Reading,
    time: Annotated[str, column_option("COL", "The column of times: numbers or dates.")],
    horizon: Annotated[
        str, model_option("14", "How far to forecast: so many steps, or a length such as 2w.")
    ],
    task: Annotated[
        str | None, column_option("COL", "The column that tells series apart, such as shops.")
    ] = None,
    past: Annotated[
        list[str] | None, column_option("A,B", "Columns that are not known in advance.")
    ] = None,
    absent: Annotated[
        Literal["missing", "zero"],
        model_option("KIND", "What a time with no row means: 'missing', or 'zero' as in a log."),
    ] = "missing",
    season: Annotated[
        str, model_option("7", "The seasons, in steps or as lengths; 'auto' or 'none'.")
    ] = "auto",
    quantiles: Annotated[
        str, output_option("0.1,0.9", "The quantiles to forecast beside the median.")
    ] = "0.1,0.9",
    output: Annotated[Path | None, output_option("OUT.csv", "Write the forecasts.")] = None,
) -> None:
    """Forecast many series together: every step ahead, and every quantile."""
    compile_ahead("path", "trees")
    from . import forecasting

    request = forecasting.Request(time, task, horizon, past, absent, season, quantiles, output)
    forecasting.fit(shared, reading, request)
