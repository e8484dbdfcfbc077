"""Time and memory of AdditiveRegressor and task_influence, beside lme4 and statsmodels."""

import warnings
from functools import partial
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor, task_influence

from . import lme4
from .harness import Headline, Row, Section, Settings, Table, Timing, installed, time_python

SIZES = [(10**4, 100), (10**5, 1_000), (10**6, 10_000)]
_PATIENCE = 10  # lme4 is stopped once it has taken this many times our time
_READING_RATE = 30_000  # rows a second; R is allowed this much longer, to read them


def make_tasks(n_rows: int, n_tasks: int, seed: int = 0, n_columns: int = 10) -> pd.DataFrame:
    """Interleaved tasks with a level and three slopes each; ``seed`` draws the rows alone."""
    truth, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    x, task = rng.normal(size=(n_rows, n_columns)), rng.integers(n_tasks, size=n_rows)
    y = x @ truth.normal(size=n_columns) + np.sin(2 * x[:, 3]) + rng.normal(size=n_rows)
    y += truth.normal(0, 0.5, n_tasks)[task]
    y += np.vecdot(x[:, :3], truth.normal(0, 0.3, (n_tasks, 3))[task])
    return pd.DataFrame(x).add_prefix("x").assign(task=task, y=y)


def _fit(data: pd.DataFrame, target: str, task: str, trees: Any = "auto") -> AdditiveRegressor:
    return AdditiveRegressor(task, trees=trees).fit(data.drop(columns=target), data[target])


def _influence(model: AdditiveRegressor, data: pd.DataFrame, target: str, tests: bool) -> None:
    task_influence(model, data, data[target], tests=tests)


def _fit_and_delete(data: pd.DataFrame) -> None:
    _influence(_fit(data, "score", "school"), data, "score", tests=False)


def _statsmodels(data: pd.DataFrame) -> None:
    from statsmodels.formula.api import mixedlm

    fixed = " + ".join(data.columns.drop(["score", "school"]))
    with warnings.catch_warnings(action="ignore"):
        mixedlm(f"score ~ {fixed}", data, groups="school", re_formula="~vr_band").fit()


def _school(folder: Path) -> Table:
    data = pd.read_csv(folder / "school.csv")
    slopes = lme4.formula(data, "score", "school", ["vr_band"])
    fit, bare = (time_python(_fit, data, "score", "school", t, repeats=7) for t in ("auto", False))
    both = time_python(_fit_and_delete, data)
    rows: list[Row] = []

    def add(work: str, timing: Timing, ratio: float | str = "") -> None:
        rows.append({"Work": work, **timing.cells(), "Ratio": ratio})

    add("**The fit**, tuning included", fit)
    if installed("lme4"):
        peer = lme4.time_fit(slopes, data, 7)
        add("lme4", peer, fit.warm / peer.warm)
        add("**With `trees=False`**, over lme4", bare, bare.warm / peer.warm)
    if installed("statsmodels"):
        peer = time_python(_statsmodels, data, repeats=0)
        add("statsmodels `MixedLM`", peer, fit.warm / peer.warm)
    add("**The fit and `ev_without`** for every school", both)
    if installed("lme4"):
        work, limit = "lme4 and its `influence()`", _PATIENCE * both.warm
        try:
            peer = lme4.time_influence(slopes, data, "school", 3 + limit)
            add(work, peer, both.warm / peer.warm)
        except TimeoutExpired:
            slow = {"Warm, s": f"over {limit:.0f}", "Ratio": f"under {1 / _PATIENCE:g}"}
            rows.append({"Work": work, **slow})
    for work, tests in {"`ev_without` alone": False, "The whole influence table": True}.items():
        timing = time_python(_influence, fit.result, data, "score", tests)
        add(f"**{work}**", timing, f"{timing.warm / fit.warm:.2f} of our fit")
    note = (
        "15,362 pupils in 139 schools. The peers have slopes on `vr_band`. `influence()` is "
        f"stopped once it has taken {_PATIENCE} times as long."
    )
    return Table("School", note, rows)


def _grow(n_rows: int, n_tasks: int) -> Row:
    data, new = make_tasks(n_rows, n_tasks), make_tasks(50_000, n_tasks, 1)
    fit = time_python(_fit, data, "y", "task", repeats=1 if n_rows < 10**6 else 0)
    deletions = time_python(_influence, fit.result, data, "y", False, repeats=0)
    row = {"Rows": n_rows, "Tasks": n_tasks, **fit.cells(), "`ev_without`, s": deletions.cold}
    row["EV"] = f"{100 * fit.result.score(new, new['y']):.2f}"
    if n_rows < 10**6 and installed("lme4"):
        model, limit = lme4.formula(data, "y", "task", ["x0", "x1", "x2"]), _PATIENCE * fit.warm
        try:
            peer = lme4.time_fit(model, data, 0, 5 + limit + n_rows / _READING_RATE)
            row |= {"lme4, s": peer.warm, "Ratio": fit.warm / peer.warm}
        except TimeoutExpired:
            row |= {"lme4, s": f"over {limit:.0f}", "Ratio": f"under {1 / _PATIENCE:g}"}
    return row


def _growth(size: tuple[int, int], settings: Settings) -> list[Table]:
    note = (
        "Simulated tasks with 10 normal columns, a level and three slopes each, and a shared sine. "
        "EV is on new rows. lme4 is told which three slopes vary. It is not run on a million "
        "rows, and is stopped once it has taken "
        f"{_PATIENCE} times as long."
    )
    if size[0] > settings.max_rows:
        return []
    return [Table("Growth in rows and tasks", note, [_grow(*size)])]


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    warm = tables["School"].set_index("Work")["Warm, s"]
    warm = warm.map(lambda time: f"{time} s" if isinstance(time, str) else f"{time:.3g} s")
    fit, both = warm.filter(like="**The fit").to_numpy()
    influence = warm.get("lme4 and its `influence()`", "not run")
    return [
        Headline("Fit of School, tuning included", fit, f"lme4, {warm.get('lme4', 'not run')}"),
        Headline("That fit, and leaving out each of 139 schools", both, f"lme4, {influence}"),
    ]


SECTION = Section(
    "Groups: speed",
    14,
    {"school": lambda settings: _school(settings.data)}
    | {"{}x{}".format(*size): partial(_growth, size) for size in SIZES},
    _summary,
    threads=1,
)
