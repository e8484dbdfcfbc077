"""The work of ``taskwise fit`` and ``taskwise demo``."""

import csv
import math
from pathlib import Path
from typing import Any

import pandas as pd

import taskwise

from ..io.cells import Notation
from ..io.columns import match_labels
from ..io.files import is_parquet
from ..io.roles import Dataset, Roles, TargetKind, read_for_fit
from ..io.writing import write_csv
from ..jobs.dispatch import findings_for
from ..jobs.findings import Findings
from ..jobs.groups import partitioned_findings
from ..jobs.holdout import require_rows
from ..progress import stage
from ..tables.inputs import quote
from .destinations import check_destinations
from .options import Fitting, Reading
from .render import as_json, print_findings, print_json
from .terminal import say, showing_progress

_GROUP_MODELS = {
    "additive": "AdditiveRegressor",
    "svr": "MultiTaskSVR",
    "backfit": "BackfitRegressor",
}


def groups(
    options: Fitting,
    reading: Reading,
    task: str,
    effects: Path | None,
    model: str,
    outliers: str,
    prune: bool,
) -> None:
    needs_all_rows = model != "additive" or prune or options.report
    if options.scheduler and is_parquet(options.file) and not needs_all_rows:
        data, findings = _fit_on_cluster(options, reading, task, effects, outliers)
    else:
        data = _read(options, reading, "numbers", effects, task=task)
        if data.y.nunique() == 2:
            raise ValueError(
                f"The target {data.y.name!r} has only two values. Use 'taskwise fit costs' for it."
            )
        if (effects or prune) and data.X[data.roles.task].nunique() == 1:
            raise ValueError(
                f"--effects and --prune compare tasks, but {task!r} has only one value."
            )
        estimator = getattr(taskwise, _GROUP_MODELS[model])(data.roles.task)
        findings = _fit(estimator, data, options.seed, outliers=outliers, prune=prune)
    if effects:
        table = findings.tables["tasks"].frame
        write_csv(table.set_axis([data.roles.task, *table.columns[1:]], axis="columns"), effects)
        say(f"Wrote the tasks to {effects}")
    _deliver(findings, data, options)


def _fit_on_cluster(
    options: Fitting, reading: Reading, task: str, effects: Path | None, outliers: str
) -> tuple[Dataset, Findings]:
    from ..io.folders import read_for_cluster  # loads Dask

    check_destinations([options.save, effects], [options.file])
    with showing_progress():
        with stage("Reading the folder"):
            data = read_for_cluster(options.file, _roles(options, task), reading.notation())
        model = taskwise.AdditiveRegressor(data.roles.task)
        _configure(model, data, options.seed).fit(data.X, data.y, data.weights)
        return data, partitioned_findings(model, *data[:3], options.seed, outliers)


def quantiles(options: Fitting, reading: Reading, task: str | None, log_target: bool) -> None:
    data = _read(options, reading, "numbers", task=task)
    if log_target and (low := data.y <= 0).any():
        raise ValueError(
            f"--log-target needs a positive target, but {data.y.name!r} is {data.y[low].iloc[0]:g} "
            f"in row {low.idxmax()}."
        )
    estimator = taskwise.QuantilePathRegressor(task=data.roles.task, log_target=log_target)
    _deliver(_fit(estimator, data, options.seed), data, options)


def costs(options: Fitting, reading: Reading, positive: str | None) -> None:
    data = _read(options, reading, "labels")
    classes = pd.Index(data.y.unique())
    if len(classes) != 2:
        raise ValueError(
            f"'fit costs' needs a target with two classes, but {data.y.name!r} has "
            f"{len(classes):,}: {quote(classes)}."
        )
    pos_label = None
    if positive is not None:
        typed = pd.Series([positive], name=data.y.name)
        (pos_label,) = match_labels(typed, classes, Notation(), is_task=True).tolist()
        if pos_label not in classes.tolist():
            raise ValueError(f"--positive must be one of {quote(classes)}, not {positive!r}.")
    estimator = taskwise.CostPathClassifier(pos_label=pos_label)
    _deliver(_fit(estimator, data, options.seed), data, options)


def drift(options: Fitting, reading: Reading, time: str, delay: str) -> None:
    data = _read(options, reading, "either", time=time)
    kind = taskwise.DriftPathClassifier if data.y.nunique() == 2 else taskwise.DriftPathRegressor
    estimator = kind(data.roles.time, delay=_read_delay(delay, data.X[data.roles.time]))
    _deliver(_fit(estimator, data, options.seed), data, options)


def _read_delay(text: str, times: pd.Series) -> float | pd.Timedelta:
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


def demo(as_one_object: bool) -> None:
    schools, households = taskwise.datasets.load_hsb82(), taskwise.datasets.load_engel()
    jobs = [
        (
            "Mathematics scores in US high schools (High School and Beyond, 1982)",
            "groups hsb82.csv --target m_ach --task school --drop cses",
            taskwise.AdditiveRegressor("school"),
            Dataset(
                schools.drop(columns=["m_ach", "cses"]), schools["m_ach"], None, Roles("m_ach")
            ),
        ),
        (
            "Food expenditure of Belgian households (Engel, 1857)",
            "quantiles engel.csv --target foodexp",
            taskwise.QuantilePathRegressor(),
            Dataset(households[["income"]], households["foodexp"], None, Roles("foodexp")),
        ),
    ]
    results = {}
    for subject, command, estimator, data in jobs:
        if not as_one_object:
            print(f"# {subject}\n$ taskwise fit {command}\n", flush=True)
        findings = _fit(estimator, data, seed=0)
        results[findings.job] = as_json(findings)
        if not as_one_object:
            print_findings(findings)
            print()
    if as_one_object:
        print_json(results)
    else:
        print("For your own data, see: taskwise fit --help")


def _read(
    options: Fitting,
    reading: Reading,
    target_kind: TargetKind,
    effects: Path | None = None,
    *,
    task: str | None = None,
    time: str | None = None,
) -> Dataset:
    check_destinations([options.save, options.report, effects], [options.file])
    if options.scheduler:
        say("This job reads all rows here, and sends its folds, refits and bootstraps to Dask.")
    with showing_progress(), stage("Reading the file"):
        data = read_for_fit(
            options.file, _roles(options, task, time), reading.notation(), target_kind
        )
    require_rows(len(data.y))
    if data.y.nunique() == 1:
        raise ValueError(
            f"The target {data.y.name!r} is {quote(data.y[:1])} in every row, so there is nothing "
            "to learn."
        )
    return data


def _roles(options: Fitting, task: str | None, time: str | None = None) -> Roles:
    lists = map(_names, [options.features, options.drop, options.categorical])
    return Roles(options.target, task, time, options.weight, *lists)


def _names(lists: list[str] | None) -> list[str]:
    """Split at commas, as in CSV, so that a name with a comma can be given in double quotes."""
    rows = csv.reader(lists or [], skipinitialspace=True)
    return [name for row in rows for name in row if name.strip()]


def _configure(estimator: Any, data: Dataset, seed: int) -> Any:
    return estimator.set_params(categorical=list(data.roles.categorical) or None, random_state=seed)


def _fit(estimator: Any, data: Dataset, seed: int, **choices: Any) -> Findings:
    _configure(estimator, data, seed)
    with showing_progress():
        with stage("Fitting on all rows"):
            estimator.fit(data.X, data.y, sample_weight=data.weights)
        return findings_for(
            estimator, data.X, data.y, sample_weight=data.weights, seed=seed, **choices
        )


def _deliver(findings: Findings, data: Dataset, options: Fitting) -> None:
    # Files come first, so that they are written even if the output is piped into `head`.
    if options.save:
        pruned = findings.pruning is not None
        taskwise.save(findings.pruning.model if pruned else findings.model, options.save)
        say(f"Saved the {'pruned ' * pruned}model to {options.save}")
    if options.report:
        from ..report.html import write_findings  # loads matplotlib

        with showing_progress(), stage("Drawing the report"):
            write_findings(findings, data.X, data.y, options.report, sample_weight=data.weights)
        say(f"Wrote the report to {options.report}")
    if options.json:
        print_json(as_json(findings))
    else:
        print_findings(findings)
