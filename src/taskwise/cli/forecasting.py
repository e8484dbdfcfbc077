"""The work of ``taskwise fit forecast``, and of ``taskwise update`` for its models."""

from copy import copy
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..inspection.checks import check
from ..io.cells import Notation, is_empty
from ..io.files import read_cells
from ..io.headers import match_name
from ..io.roles import Dataset, read_column
from ..io.writing import write_csv
from ..jobs.findings import Findings
from ..jobs.forecasts import forecast_findings, forecast_update_findings
from ..paths.forecasts.regressor import ForecastRegressor, apply_update
from ..progress import stage
from ..tables.fitted_columns import needed_columns, read_for_predict, read_known_targets
from ..warnings import DataWarning, EmptyTargetWarning, expecting
from ..wording import count
from . import fitting
from .destinations import check_destinations
from .options import Fitting, Reading
from .predicting import read_quantiles
from .request import UpdateRequest
from .terminal import say, showing_progress

_NO_WEIGHTS = "A forecast has one row for each series and time, so leave out --weight."


class Request(NamedTuple):
    time: str
    task: str | None
    horizon: str
    past: list[str] | None
    absent: str
    season: str
    quantiles: str
    output: Path | None


def fit(options: Fitting, reading: Reading, request: Request) -> None:
    if options.save_without_rows:
        raise ValueError("A forecast starts from past values, so leave out --save-without-rows.")
    if options.weight:
        raise ValueError(_NO_WEIGHTS)
    levels = read_quantiles(request.quantiles)
    check_destinations([request.output, options.save, options.report], [options.file])
    with expecting(*[EmptyTargetWarning] * (not options.scheduler)):
        data = fitting.read(
            options, reading, "numbers", task=request.task, time=request.time, in_parts=True
        )
    if data.roles.groupings:
        raise ValueError("--task must be one column. Join the columns that name a series in one.")
    X, y = _with_empty_targets(data, reading.notation())
    seasons = {"auto": "auto", "none": None}.get(request.season, request.season.split(","))
    estimator = ForecastRegressor(
        data.roles.time,
        task=data.roles.task,
        horizon=request.horizon,
        season=seasons,
        past=[match_name(name, list(X.columns)) for name in fitting.names(request.past)],
        absent=request.absent,
        categorical=list(data.roles.categorical) or None,
        random_state=options.seed,
    )
    with showing_progress():
        with stage("Fitting on all rows"):
            estimator.fit(X, y)
        with stage("Forecasting"):
            findings = forecast_findings(
                estimator, None if data.cells is None else X[y.isna()], levels
            )

    def write_forecasts(findings: Findings) -> None:
        if request.output is None:
            return
        if "forecasts" not in findings.tables:
            raise ValueError(findings.facts["no_forecasts"])
        write_csv(findings.tables["forecasts"].frame, request.output)
        say(f"Wrote the forecasts to {request.output}")

    fitting.deliver(findings, options, write_forecasts)


def learn(estimator: ForecastRegressor, request: UpdateRequest) -> Findings:
    """Update the model with the rows of a file, and forecast those with no target."""
    if request.weight:
        raise ValueError(_NO_WEIGHTS)
    model, notation, refit = estimator.model_, request.notation, request.refit
    target = request.target or model.target
    wanted = list(map(str, model.schema.columns)) if needed_columns(model.schema) else []
    cells = read_cells(request.file, [*wanted, target], notation)
    target = match_name(target, list(cells))
    X = read_for_predict(cells.drop(columns=target), model, notation)
    y = read_known_targets(cells[target], None, notation)
    if y.empty:
        raise ValueError("No row has a target. To predict rows, use 'taskwise predict'.")
    before = copy(estimator)
    update = apply_update(estimator, X.loc[y.index], y, refit=refit, allow_gap=request.allow_gap)
    if not (update.n_new or update.n_corrected or refit):
        raise ValueError(
            "No row has a target that the model has yet to learn. To predict rows, use "
            "'taskwise predict'."
        )
    if update.n_skipped:
        say(f"Left out {count(update.n_skipped, 'row')} that the model has already learned.")
    checked = check(before, X.loc[y.index], y)
    return forecast_update_findings(estimator, update, checked, X.drop(y.index))


def _with_empty_targets(data: Dataset, notation: Notation) -> tuple[pd.DataFrame, pd.Series]:
    """Put back the rows with no target: they are gaps, which are not zeros, or times to come."""
    if data.cells is None:
        return data.X, data.y
    cells = data.cells[~is_empty(data.cells[data.roles.time])]
    with expecting(DataWarning):  # which the first reading has given
        X = pd.DataFrame({name: read_column(cells[name], data.roles, notation) for name in data.X})
    return X, data.y.reindex(X.index)
