"""The work of ``taskwise check``."""

from pathlib import Path

import pandas as pd

from ..estimator import model_of
from ..inspection.checks import Check, check_rows, read_new_rows, require_profile
from ..io.files import read_cells
from ..io.headers import MissingColumnError, match_name
from ..jobs.checks import check_findings
from ..progress import stage
from ..store.files import load
from ..tables.fitted_columns import needed_columns, read_for_predict, read_known_targets
from .destinations import check_destinations
from .options import Reading
from .render import as_json, print_findings, print_json
from .terminal import say, showing_progress


def check(
    model_path: Path,
    file: Path,
    reading: Reading,
    target: str | None,
    report: Path | None,
    as_object: bool,
) -> Check:
    check_destinations([report], [model_path, file])
    model, notation = load(model_path), reading.notation()
    profile, value = require_profile(model), model_of(model)
    with showing_progress(), stage("Checking"):
        cells = read_cells(file, needed_columns(value.schema), notation)
        response = value.schema.response
        derived = response.expression.columns if response and response.expression else ()
        name = _find_target(cells, target, str(derived[0]) if derived else profile.target)
        y = pd.Series()
        if name is not None:
            y = read_known_targets(cells[name], getattr(model, "classes_", None), notation)
        X = read_for_predict(
            cells if value.schema.is_named else cells.drop(columns=name or []), value, notation
        )
        scored = read_new_rows(model, X.loc[y.index], y) if len(y) else None
        result = check_rows(model, read_new_rows(model, X), scored)
    findings = check_findings(result, model, name or profile.target, len(y))
    try:
        if as_object:
            print_json(as_json(findings))
        else:
            print_findings(findings)
    finally:
        if report:
            from ..report.check_pictures import check_pictures  # loads matplotlib
            from ..report.html import write_findings

            write_findings(findings, report, check_pictures(result, profile, X))
            say(f"Wrote the report to {report}")
    return result


def _find_target(cells: pd.DataFrame, named: str | None, usual: str) -> str | None:
    """A column that the user names must be there; the usual one need not be."""
    try:
        return match_name(named or usual, list(cells))
    except MissingColumnError:
        if named:
            raise
        return None
