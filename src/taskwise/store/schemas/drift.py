"""Drift models."""

from ...io.durations import Duration
from ...paths.drift.adaptive import AdaptiveWindow, Checkpoint, Tuning
from ...paths.drift.calibration import Calibration
from ...paths.drift.estimators import DriftPathClassifier, DriftPathRegressor
from ...paths.drift.family import Drift, Window
from ...paths.drift.fixed import FixedWindow
from ...paths.drift.history import History
from ...paths.drift.lags import MOST_INDICATORS, Lags, Targets
from ...paths.drift.model import DriftModel
from ...paths.drift.ranges import Ranges
from ...paths.drift.splicing import SplicedPath
from ...solvers.online import Regrets
from ...tables.calendars import TimeAxis
from ..record import Record, needs_rows


def _model_without_rows(model: DriftModel) -> DriftModel:
    if model.lags.lengths:
        raise needs_rows("it predicts from past targets", "fit it without lags")
    if model.lags.has_levels:
        reason = f"with over {MOST_INDICATORS} series, it predicts from their past targets"
        raise needs_rows(reason, "fit it without the task")
    return model.for_forecasting()


ESTIMATORS = [DriftPathClassifier, DriftPathRegressor]
RECORDS = {
    "drift_model": Record(
        DriftModel,
        "schema first_stage representation path family features offset tracker lags tuned_until "
        "ranges windows calibration target weight_unit earliest",
        rows="sample history",
        without_rows=_model_without_rows,
    ),
    "drift_family": Record(Drift, "window scale time_range classes"),
    "drift_window": Record(Window, "axis length past_only delay"),
    "drift_axis": Record(TimeAxis, "column reading zone"),
    "duration": Record(Duration, "months days seconds"),
    "drift_history": Record(History, "frame y weights times closed_until"),
    "drift_lags": Record(Lags, "names lengths series nearest", rows="targets"),
    "drift_targets": Record(Targets, "times keys values"),
    "drift_ranges": Record(Ranges, "since arrivals limits"),
    "drift_odds": Record(Calibration, "arrivals states"),
    "drift_path": Record(SplicedPath, "pieces cuts"),
    "drift_fixed": Record(FixedWindow, "length"),
    "drift_adaptive": Record(AdaptiveWindow, "", rows="checkpoints leaders"),
    "drift_checkpoint": Record(Checkpoint, "start tuning regrets candidates leader"),
    "drift_tuning": Record(Tuning, "n_times alpha factor"),
    "drift_regrets": Record(Regrets, "sums squares weights scale means"),
}
