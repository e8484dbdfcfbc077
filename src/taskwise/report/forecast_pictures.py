"""The pictures of a forecast job's report."""

from collections.abc import Iterator

from ..jobs.findings import Findings, label
from ..jobs.forecasts import NAMES
from ..paths.forecasts.model import ForecastModel
from ..plots import BacktestDisplay, ForecastDisplay
from .picture import Picture


def forecast_pictures(findings: Findings) -> Iterator[Picture]:
    model: ForecastModel = findings.model.model_
    if "forecasts" in findings.tables:
        display = ForecastDisplay.of(model, findings.tables["forecasts"].frame)
        n_series = model.history.n_series
        which = "the largest series" if display.values.shape[1] < n_series else model.target
        yield Picture(
            f"The forecasts of {which}",
            "Each band holds that share of the values to come.",
            display,
        )
    made, origin = model.backtest.forecasts, model.backtest.origins[-1]
    made = made[made["origin"] == origin].drop(columns=["origin", "step", "actual"])
    if len(made):
        yield Picture(
            "The latest forecasts of the backtest",
            f"Made at {label(origin)} from earlier rows alone, beside what then happened.",
            ForecastDisplay.of(model, made),
        )
    by_step = findings.tables["by_step"].frame.set_index("step").drop(columns="coverage").dropna()
    if len(by_step) > 1:
        yield Picture(
            "The loss by step ahead",
            "In the backtest. Lower is better.",
            BacktestDisplay(
                by_step.rename(columns=NAMES).rename_axis("steps ahead"), measure="scaled loss"
            ),
        )
