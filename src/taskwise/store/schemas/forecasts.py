"""Forecast models."""

from ...paths.forecasts.backtest import Backtest
from ...paths.forecasts.correction import Correction
from ...paths.forecasts.features import Design
from ...paths.forecasts.history import History, Panel, Roles
from ...paths.forecasts.learner import Learner, Options
from ...paths.forecasts.model import ForecastModel
from ...paths.forecasts.regressor import ForecastRegressor
from ...paths.forecasts.seasons import Periods
from ...paths.forecasts.shape import Shape
from ...paths.forecasts.signals import Signal
from ...tables.grids import Grid
from ..record import Record, needs_rows


def _refuse(model: ForecastModel) -> ForecastModel:
    raise needs_rows("it forecasts from the series' past values", "save only its forecasts")


ESTIMATORS = [ForecastRegressor]
RECORDS = {
    "forecast_model": Record(
        ForecastModel, "schema target options history learner backtest", without_rows=_refuse
    ),
    "forecast_options": Record(Options, "horizon seasons seed"),
    "forecast_history": Record(
        History, "roles grid end tasks sources block_size blocks", in_memory=History.gathered
    ),
    "forecast_roles": Record(Roles, "time task known past categorical absent_is_zero"),
    "forecast_grid": Record(Grid, "axis scale start step weekdays day hours"),
    "forecast_panel": Record(Panel, "series values columns n_filled"),
    "forecast_learner": Record(Learner, "design correction shape n_values"),
    "forecast_design": Record(
        Design, "horizon periods relative_error least_error is_whole signals n_known"
    ),
    "forecast_periods": Record(Periods, "smoothed long"),
    "forecast_signal": Record(Signal, "column level floor slope"),
    "forecast_correction": Record(
        Correction, "encoding owners limits location log_scale log_limits background"
    ),
    "forecast_shape": Record(Shape, "coefficients"),
    "forecast_backtest": Record(Backtest, "scores forecasts origins held_out season"),
}
