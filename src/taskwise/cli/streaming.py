"""The work of ``taskwise fit drift`` and ``taskwise update``."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from ..io.cells import Notation, is_empty, is_missing, point_at, to_numbers
from ..io.columns import match_labels
from ..io.files import read_cells
from ..io.headers import match_name
from ..io.roles import complete
from ..jobs.drift import update_findings, with_waiting
from ..paths.drift.backtest import hold_out_latest
from ..paths.drift.estimators import DriftPathClassifier, DriftPathRegressor
from ..progress import stage
from ..store.files import load, save
from ..tables.data import Data
from ..tables.rereading import needed_columns, read_for_predict
from ..warnings import DataWarning, warn
from ..wording import count, quote
from . import fitting
from .destinations import check_destinations
from .options import Fitting, Reading
from .render import as_json, print_findings, print_json
from .terminal import say, showing_progress


def fit(
    options: Fitting, reading: Reading, time: str, delay: str, window: str, lags: str | None
) -> None:
    if lags and options.save_without_rows:
        raise ValueError("--lags predicts from past targets, so leave out --save-without-rows.")
    data = fitting.read(options, reading, "either", time=time)
    times = data.X[data.roles.time]
    kind = DriftPathClassifier if data.y.nunique() == 2 else DriftPathRegressor
    estimator = kind(
        data.roles.time,
        window=window if window in ("adaptive", "auto") else _length("--window", window, times),
        past_only=True,
        delay=_length("--delay", delay, times),
        lags=tuple(_length("--lags", lag.strip(), times) for lag in lags.split(","))
        if lags
        else (),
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


def update(
    path: Path,
    file: Path,
    reading: Reading,
    output: Path,
    target: str | None,
    weight: str | None,
    as_object: bool,
) -> None:
    check_destinations([output], [file])
    estimator, notation = load(path), reading.notation()
    if not isinstance(estimator, DriftPathClassifier | DriftPathRegressor):
        raise ValueError(
            f"This {type(estimator).__name__} cannot be updated; the model of 'fit drift' can. "
            "Fit it again on all rows."
        )
    model = estimator.model_
    target = target or model.target
    if target is None:
        raise ValueError("The model does not know the name of its target. Give it with --target.")
    if weight is None and model.weight_unit is not None:
        raise ValueError("The model was fitted with weights. Name their column with --weight.")

    with showing_progress(), stage("Updating"):
        names = [target, *filter(None, [weight])]
        cells = read_cells(file, [*needed_columns(model.schema), *names], notation)
        target, *weighing = names = [match_name(name, list(cells)) for name in names]
        X = read_for_predict(
            cells if model.schema.is_named else cells.drop(columns=names), model, notation
        )
        y = _read_target(cells[target], model.family.classes, notation)
        is_new = model.family.axis.read(X[model.schema.time]) > model.family.last_time
        if n_old := int((~is_new[X.index.isin(y.index)]).sum()):
            warn(
                f"Left out {count(n_old, 'row')} from no later than the model's last "
                f"{model.schema.time!r}, {estimator.time_range_[1]}.",
                DataWarning,
            )
        waiting = X[is_new & ~X.index.isin(y.index)]
        new = X[is_new & X.index.isin(y.index)]
        if new.empty:
            raise ValueError(
                f"No row has a target and is later than the model's last {model.schema.time!r}, "
                f"{estimator.time_range_[1]}. To predict rows, use 'taskwise predict'."
            )
        y, weights = y[new.index], None
        if weighing:
            weights = complete(to_numbers(cells[weighing[0]][new.index], notation), "weight")
        estimator.update(new, y, weights)
        labels = model.family.classes is not None
        findings = update_findings(estimator, Data.read(new, y, weights, labels=labels))
        findings = with_waiting(findings, waiting) if len(waiting) else findings
    save(estimator, output)
    if as_object:
        print_json(as_json(findings))
    else:
        print_findings(findings)
    say(f"Saved the model to {output}")


def _read_target(column: pd.Series, classes: Any, notation: Notation) -> pd.Series:
    """Return the targets that have arrived."""
    if classes is None:
        return to_numbers(column, notation, "The model was fitted on numbers; correct it.").dropna()
    labels = match_labels(column, pd.Index(classes), notation, is_task=True)
    known = labels.isin(classes)
    if (stray := ~known & ~is_missing(column)).any():
        raise ValueError(f"{point_at(column, stray)} is not one of the classes {quote(classes)}.")
    return labels[known].infer_objects()


def _length(option: str, text: str, times: pd.Series) -> Any:
    dated = times.dtype.kind in "mM"
    try:
        if dated:
            # A bare number means days. pandas wants a capital for those, and for weeks.
            is_bare = text.replace(".", "", 1).isdigit()
            length = pd.Timedelta(
                f"{text}D" if is_bare else text.upper() if text[-1:] in "dw" else text
            )
            if length >= pd.Timedelta(0):
                return length
        elif 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    form = "a duration such as 7d or 12h" if dated else f"a number in the units of {times.name!r}"
    raise ValueError(f"{option} must be {form}, and not negative; got {text!r}.")
