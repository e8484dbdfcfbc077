"""The additive model on a Dask cluster whose workers could not hold the rows."""

import os
import signal
import tempfile
import threading
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from taskwise import AdditiveRegressor, task_influence

from .groups_speed import make_tasks
from .harness import Headline, Section, Settings, Table, isolated, peak_megabytes, seconds

N_TASKS, PARTITION_ROWS, WORKER_MEMORY = 10_000, 250_000, "1.5GB"
# Dask has its workers return all freed memory at once, so each large array is paged in afresh.
KEEP_FREED = {"MALLOC_TRIM_THRESHOLD_": "134217728", "MALLOC_MMAP_THRESHOLD_": "33554432"}


def _write(folder: Path, n_rows: int) -> None:
    for part in range(n_rows // PARTITION_ROWS):
        make_tasks(PARTITION_ROWS, N_TASKS, part).to_parquet(folder / f"part.{part:04}.parquet")


def _fit_here(folder: Path) -> tuple[float, np.ndarray]:
    X = dd.read_parquet(folder).compute()
    y, model = X.pop("y"), AdditiveRegressor("task")
    return seconds(lambda: model.fit(X, y)), model.predict(make_tasks(10_000, N_TASKS, 10**6))


def _fit_there(
    folder: Path, kill_after: float | None, environment: dict[str, str]
) -> tuple[dict[str, float], np.ndarray]:
    os.environ.update(environment)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, memory_limit=WORKER_MEMORY, **options) as client:
        frame, model = dd.read_parquet(folder), AdditiveRegressor("task")
        X, y = frame.drop(columns="y"), frame["y"]
        before = list(client.run(os.getpid).values())
        if kill_after is not None:
            threading.Timer(kill_after, os.kill, (before[0], signal.SIGKILL)).start()
        figures = {"Fit, s": seconds(lambda: model.fit(X, y))}
        if kill_after is None and not environment:
            figures["Predict, s"] = seconds(lambda: model.predict(X).sum().compute())
            figures["`ev_without`, s"] = seconds(lambda: task_influence(model, X, y, tests=False))
        figures["Workers lost"] = len(set(before) - set(client.run(os.getpid).values()))
        figures["Largest worker, MB"] = round(max(client.run(peak_megabytes).values()))
        return figures, model.predict(make_tasks(10_000, N_TASKS, 10**6))


def measure(settings: Settings) -> list[Table]:
    n_rows = 10 * settings.max_rows
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write(folder, max(n_rows, PARTITION_ROWS))
        (time, expected), memory = isolated(_fit_here, folder)
        rows = [{"Where": "In memory", "Fit, s": time, "Caller, MB": memory}]
        for where, is_killed, environment in [
            ("Two workers", False, {}),
            ("One is killed halfway", True, {}),
            ("Two that [keep freed memory](scale.md#beyond-one-machine)", False, KEEP_FREED),
        ]:
            kill_after = rows[1]["Fit, s"] / 2 if is_killed else None
            (figures, predictions), memory = isolated(_fit_there, folder, kill_after, environment)
            difference = f"{np.abs(predictions - expected).max():.0e}"
            rows.append({"Where": where, "Caller, MB": memory, **figures, "Differs by": difference})
    note = (
        f"The simulated tasks, as Parquet files of {PARTITION_ROWS:,} rows with every task spread "
        f"over all of them. Each worker has one thread and {WORKER_MEMORY}. The last column is "
        "the largest difference from the in-memory fit's predictions of 10,000 new rows."
    )
    return [Table(f"{n_rows:,} rows in {N_TASKS:,} tasks", note, rows)]


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    ((title, table),) = tables.items()
    here, there = (f"{row['Fit, s']:.0f} s" for _, row in table[:2].iterrows())
    return [Headline(f"Fit of {title}", f"{there} on two small workers", f"{here} in memory")]


SECTION = Section("Groups on Dask", 18, {"fit": measure}, _summary)
