"""What every ``fit`` command does: read the file, fit and score, and hand over the results."""

import csv
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

import taskwise

from ..estimator import Estimator
from ..io.cells import Notation
from ..io.columns import match_labels
from ..io.files import is_parquet
from ..io.headers import MissingColumnError
from ..io.roles import Dataset, Roles, TargetKind, read_for_fit
from ..jobs.dispatch import findings_for
from ..jobs.findings import Findings
from ..jobs.holdout import target_values
from ..jobs.uses import find_uses, tuning_groups
from ..progress import stage
from ..tables.data import Data
from ..tables.options import is_auto
from ..tables.partitions import read_rows
from ..tables.splits import find_time
from ..wording import quote
from .destinations import check_destinations
from .options import Fitting, Reading
from .render import as_json, print_diagnostics, print_findings, print_json
from .terminal import say, showing_progress


def positive_class(y: pd.Series, typed: str | None, who: str) -> Any:
    """Check that there are two classes, and return the one that ``--positive`` names, if any."""
    classes = pd.Index(y.unique())
    if len(classes) != 2:
        raise ValueError(
            f"{who} needs a target with two classes, but {y.name!r} has "
            f"{len(classes):,}: {quote(classes)}."
        )
    if typed is None:
        return None
    (label,) = match_labels(
        pd.Series([typed], name=y.name), classes, Notation(), is_task=True
    ).tolist()
    if label not in classes.tolist():
        raise ValueError(f"--positive must be one of {quote(classes)}, not {typed!r}.")
    return label


def read(
    options: Fitting,
    reading: Reading,
    target_kind: TargetKind,
    effects: Path | None = None,
    *,
    task: str | Sequence[str] | None = None,
    time: str | None = None,
    size: str | None = None,
    only: Sequence[str] | None = None,
    in_parts: bool = False,
) -> Dataset:
    """``task`` may be several ``--task``; the result's ``roles.task_option()`` is what they mean.

    If the model will use ``only`` some columns, no other is read, whatever it holds.
    With ``in_parts``, Parquet stays on the cluster, if there is one.
    """
    if options.save_without_rows and not options.save:
        raise ValueError("--save-without-rows needs a file to save to. Add --save MODEL.")
    check_destinations([options.save, options.report, effects], [options.file])
    lists = map(names, [options.features, options.drop, options.categorical])
    roles = Roles(options.target, None, time, options.weight, *lists)._replace(size=size)  # type: ignore[arg-type]
    reader = read_for_fit
    if options.scheduler and in_parts and is_parquet(options.file):
        from ..io.folders import read_for_cluster as reader  # loads Dask
    elif options.scheduler:
        say("This job reads all rows here, and sends folds, refits and bootstraps to Dask.")

    def read_with(roles: Roles) -> Dataset:
        if only is not None and not roles.features and not roles.drop:
            roles = roles._replace(features=[*roles.task_columns(), *only])
        return reader(options.file, roles, reading.notation(), target_kind)

    with showing_progress(), stage("Reading the file"):
        data = _with_groupings(read_with, roles, [task] if isinstance(task, str) else task or [])
        values = distinct_targets(data)
    if len(values) == 1:
        raise ValueError(
            f"The target {data.y.name!r} is {quote(values)} in every row, so there is nothing "
            "to learn."
        )
    return data._replace(weight_kind=options.weight_kind)


def distinct_targets(data: Dataset) -> list[Any]:
    """Some of the target's values: all, if there are under three."""
    return target_values(read_rows(data.X, data.y, data.weights, labels=True))


def _with_groupings(
    read: Callable[[Roles], Dataset], roles: Roles, tasks: Sequence[str]
) -> Dataset:
    """``a/b`` is the groupings a and a:b, unless the file has a column of that very name."""
    nests = [[task] for task in tasks]
    while True:
        groupings = [nest[: depth + 1] for nest in nests for depth in range(len(nest))]
        if repeated := [each for at, each in enumerate(groupings) if each in groupings[:at]]:
            raise ValueError(f"--task names the grouping {':'.join(repeated[0])!r} twice.")
        first = nests[0][0] if nests else None
        try:
            return read(roles._replace(task=first, groupings=groupings * (len(groupings) > 1)))
        except MissingColumnError as error:
            parts = error.name.split("/")
            if [error.name] not in nests or len(parts) == 1 or not all(map(str.strip, parts)):
                raise
            nests[nests.index([error.name])] = parts


def names(lists: list[str] | None) -> list[str]:
    """Split at commas, as in CSV, so that a name with a comma can be given in double quotes."""
    rows = csv.reader(lists or [], skipinitialspace=True)
    return [name for row in rows for name in row if name.strip()]


def fit(
    estimator: Estimator, data: Dataset, seed: int, holdout: str = "rows", **choices: Any
) -> Findings:
    """Fit on all rows, tuned for the leading use of ``holdout``, and describe the model."""
    estimator.set_params(categorical=list(data.roles.categorical) or None, random_state=seed)
    estimator.set_params(weight_kind=data.weight_kind)
    rows = read_rows(data.X, data.y, data.weights, labels=is_classifier(estimator))
    uses = find_uses(rows, holdout, data.roles.task_columns(), data.left_out)
    given = {"sample_weight": data.weights}
    if has_fit_parameter(estimator, "groups") and isinstance(rows, Data):
        given["groups"] = tuning_groups(uses[0], rows)
        is_dated = uses[0].kind != "last" and find_time(rows.frame) is not None
        if is_dated and is_auto(estimator.get_params()["cv"]):  # which would tune for later dates
            estimator.set_params(cv=5)
    with showing_progress():
        with stage("Fitting on all rows"):
            estimator.fit(data.X, data.y, **given)
        choices |= given | {"holdout": uses, "seed": seed}
        return findings_for(estimator, data.X, data.y, complete=False, **choices)


def deliver(
    findings: Findings,
    options: Fitting,
    *writers: Callable[[Findings], None],
    may_prune: bool = False,
) -> None:
    """Print the findings and save the model. Then run any diagnostics, and write what needs them.

    That is the JSON, which is one document; a model that they ``may_prune``; the files of the
    job's own ``writers``; and the report.
    """
    failures: list[Exception] = []

    @contextmanager
    def step() -> Iterator[None]:
        # A full disk must not lose the findings, nor a closed pipe, as of `head`, the files.
        try:
            yield
            sys.stdout.flush()
        except (OSError, ValueError) as failure:
            failures.append(failure)

    if not options.json:
        with step():
            print_findings(findings)
    if not may_prune:
        with step():
            _save(findings, options)
    with showing_progress():
        complete = findings.completed()
    with step():
        if options.json:
            print_json(as_json(complete))
        else:
            print_diagnostics(findings, complete)
    if may_prune:
        writers = partial(_save, options=options), *writers
    for write in writers:
        with step():
            write(complete)
    if options.report:
        with step():
            _write_report(complete, options.report)
    if failures:
        raise failures[0]


def _save(findings: Findings, options: Fitting) -> None:
    if options.save:
        pruned = findings.pruning is not None
        taskwise.save(
            findings.pruning.model if pruned else findings.model,
            options.save,
            rows=not options.save_without_rows,
        )
        say(f"Saved the {'pruned ' * pruned}model to {options.save}")


def _write_report(findings: Findings, path: Path) -> None:
    from ..report.html import write_findings  # loads matplotlib

    with showing_progress(), stage("Drawing the report"):
        write_findings(findings, path)
    say(f"Wrote the report to {path}")
