"""How the time of the two engines grows with the number of columns."""

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor

from .groups_speed import make_tasks
from .harness import Row, Section, Settings, Table, installed, time_python
from .quantiles_speed import fit_continuum, simulate, time_pfnb

N_COLUMNS = (10, 30, 100)


def _additive(data: pd.DataFrame) -> None:
    AdditiveRegressor("task").fit(data.drop(columns="y"), data["y"])


def _count_knots(X: np.ndarray, y: np.ndarray) -> int:
    return len(fit_continuum(X, y).path_.knots)


def _continuum(n_rows: int, n_columns: int) -> Row:
    X, y = simulate(n_rows, n_columns)
    ours = time_python(_count_knots, X, y, repeats=1)
    row = {"Columns": n_columns, **ours.cells(), "Knots a row": ours.result / n_rows}
    if installed("quantreg"):
        peer = time_pfnb(X, y, 0)
        row |= {"`pfnb`, s": peer.warm, "Ratio": ours.warm / peer.warm}
    return row


def _additive_growth(settings: Settings) -> Table:
    n_rows, rows = min(settings.max_rows, 10**5), []
    for n_columns in N_COLUMNS:
        data = make_tasks(n_rows, n_rows // 100, n_columns=n_columns)
        rows.append({"Columns": n_columns, **time_python(_additive, data, repeats=1).cells()})
    note = f"The simulated tasks, with {n_rows:,} rows in {n_rows // 100:,} tasks."
    return Table("The additive model", note, rows)


def _continuum_growth(settings: Settings) -> Table:
    n_rows = min(settings.max_rows, 10**4)
    note = f"The data and settings of the whole continuum, at {n_rows:,} rows."
    return Table("The quantile continuum", note, [_continuum(n_rows, d) for d in N_COLUMNS])


SECTION = Section(
    "Growth in columns", 60, {"additive": _additive_growth, "continuum": _continuum_growth}
)
