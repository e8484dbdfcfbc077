"""The work of ``taskwise fit drift`` and ``taskwise update``."""

from copy import copy
from pathlib import Path

from ..io.cells import is_empty, to_numbers
from ..io.durations import Length
from ..io.files import read_cells
from ..io.headers import match_name
from ..io.locks import exclusive
from ..io.roles import complete
from ..jobs.drift import update_findings, with_waiting
from ..jobs.findings import Findings
from ..paths.drift.backtest import hold_out_latest
from ..paths.drift.estimators import (
    DriftEstimator,
    DriftPathClassifier,
    DriftPathRegressor,
    apply_update,
)
from ..paths.forecasts.regressor import ForecastRegressor
from ..progress import stage
from ..store.files import load, save
from ..tables.calendars import TimeAxis
from ..tables.fitted_columns import needed_columns, read_for_predict, read_known_targets
from ..warnings import DataWarning, warn
from ..wording import count
from . import fitting, forecasting
from .destinations import check_destinations
from .options import Fitting, Reading
from .render import as_json, print_findings, print_json
from .request import UpdateRequest
from .terminal import say, showing_progress


def fit(
    options: Fitting,
    reading: Reading,
    time: str,
    task: str | None,
    delay: str,
    window: str,
    lags: str | None,
) -> None:
    if lags and options.save_without_rows:
        raise ValueError("--lags predicts from past targets, so leave out --save-without-rows.")
    data = fitting.read(options, reading, "either", task=task, time=time)
    times = data.X[data.roles.time]
    axis = TimeAxis.learn(times)

    def length(option: str, text: str) -> Length:
        duration = axis.duration(option, text)
        return duration.nominal_days if axis.reading == "number" else str(duration)

    kind = DriftPathClassifier if data.y.nunique() == 2 else DriftPathRegressor
    estimator = kind(
        data.roles.time,
        task=data.roles.task_option(),
        window=window if window in ("adaptive", "auto") else length("--window", window),
        past_only=True,
        delay=length("--delay", delay),
        lags=tuple(length("--lags", lag) for lag in lags.split(",")) if lags else (),
    )
    counted = times if data.weights is None else times[data.weights != 0]
    until = hold_out_latest(counted, estimator.delay).until
    if window != "adaptive":  # so that the model that is saved is the one that is scored
        estimator.set_params(tune_until=until)
    findings = fitting.fit(estimator, data, options.seed)
    if (cells := data.cells) is not None:
        try:
            # All rows are read, since a few dates alone may not show which number is the day.
            timed = cells[~is_empty(cells[data.roles.time])]
            waiting = read_for_predict(timed, estimator.model_, reading.notation()).drop(
                data.y.index
            )
            findings = with_waiting(findings, waiting) if len(waiting) else findings
        except ValueError as error:
            warn(f"The rows with no target were not predicted. {error}", DataWarning)
    fitting.deliver(findings, options)


def update(path: Path, request: UpdateRequest, output: Path, *, as_object: bool) -> None:
    check_destinations([output], [request.file])
    with exclusive(path, lambda: say(f"Waiting for another update of {path}")):
        estimator = load(path)
        if not isinstance(estimator, DriftEstimator | ForecastRegressor):
            raise ValueError(
                f"This {type(estimator).__name__} cannot be updated; the model of 'fit drift' can, "
                "and that of 'fit forecast'. Fit it again on all rows."
            )
        with showing_progress(), stage("Updating"):
            learn = _learn if isinstance(estimator, DriftEstimator) else forecasting.learn
            findings = learn(estimator, request)
        if request.strict and (problems := findings.facts["problems"]):
            raise ValueError(
                f"{' '.join(problems)} Nothing was saved. If the rows are right, leave out "
                "--strict."
            )
        save(estimator, output)
    if as_object:
        print_json(as_json(findings))
    else:
        print_findings(findings)
    say(f"Saved the model to {output}")


def _learn(estimator: DriftEstimator, request: UpdateRequest) -> Findings:
    model, notation = estimator.model_, request.notation
    if request.refit:
        raise ValueError("A drift model learns with every update, so leave out --refit.")
    if (target := request.target or model.target) is None:
        raise ValueError("The model does not know the name of its target. Give it with --target.")
    if request.weight is None and model.weight_unit is not None:
        raise ValueError("The model was fitted with weights. Name their column with --weight.")
    names = [target, *filter(None, [request.weight])]
    cells = read_cells(request.file, [*needed_columns(model.schema), *names], notation)
    target, *weighing = names = [match_name(name, list(cells)) for name in names]
    X = read_for_predict(
        cells if model.schema.is_named else cells.drop(columns=names), model, notation
    )
    y, weights = read_known_targets(cells[target], model.family.classes, notation), None
    if y.empty:
        raise ValueError("No row has a target. To predict rows, use 'taskwise predict'.")
    if weighing:
        weights = complete(to_numbers(cells[weighing[0]][y.index], notation), "weight")
    before = copy(estimator)
    change = apply_update(estimator, X.loc[y.index], y, weights, allow_gap=request.allow_gap)
    if not len(change.learned):
        raise ValueError(
            "No row has a target that the model has yet to learn. To predict rows, use "
            "'taskwise predict'."
        )
    if change.n_skipped:
        say(f"Left out {count(change.n_skipped, 'row')} that the model has already learned.")
    findings = update_findings(estimator, change, before)
    waiting = X.drop(y.index)
    return with_waiting(findings, waiting) if len(waiting) else findings
