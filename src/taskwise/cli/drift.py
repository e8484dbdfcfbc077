"""``taskwise fit drift``."""

import math
from typing import Annotated, Any

from typer import Option

import taskwise

from .options import Fitting, Reading, column_option

EXAMPLES = ("fit drift prices.csv --target direction --time date --delay 7d",)


def command(
    shared: Fitting,
    reading: Reading,
    time: Annotated[str, column_option("COL", "The column of times: numbers or dates.")],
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

    data = fitting.read(shared, reading, "either", time=time)
    kind = taskwise.DriftPathClassifier if data.y.nunique() == 2 else taskwise.DriftPathRegressor
    estimator = kind(data.roles.time, delay=_read_delay(delay, data.X[data.roles.time]))
    fitting.deliver(fitting.fit(estimator, data, shared.seed), shared)


def _read_delay(text: str, times: Any) -> Any:
    import pandas as pd

    dated = times.dtype.kind == "M"
    try:
        if dated:
            # A bare number means days. pandas wants a capital for those, and for weeks.
            is_bare = text.replace(".", "", 1).isdigit()
            delay = pd.Timedelta(
                f"{text}D" if is_bare else text.upper() if text[-1:] in "dw" else text
            )
            if delay >= pd.Timedelta(0):
                return delay
        elif 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    form = "a duration such as 7d or 12h" if dated else f"a number in the units of {times.name!r}"
    raise ValueError(f"--delay must be {form}, and not negative; got {text!r}.")
