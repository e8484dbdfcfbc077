"""How often task_influence finds planted outlier tasks, and how often it flags ordinary ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor, task_influence

from .harness import Headline, Section, Settings, Table

N_TASKS = 60
PLANTED = {0: "negated slopes", 1: "level 3.5", 2: "triple noise"}


class Scenario(NamedTuple):
    uneven: bool
    planted: bool
    heavy_tails: bool = False


def make_tasks(seed: int, scenario: Scenario) -> tuple[pd.DataFrame, np.ndarray]:
    """Tasks of 40 rows, or of 5 to 200, with y = level + x·slopes + sin(2 x4) + noise."""
    rng = np.random.default_rng(seed)
    sizes = np.full(N_TASKS, 40)
    if scenario.uneven:
        sizes[3:] = np.exp(rng.uniform(np.log(5), np.log(200), N_TASKS - 3)).round()
    levels = rng.normal(0, 0.5, N_TASKS)
    slopes = rng.normal([1, -0.5, 0.5, 0], 0.15, (N_TASKS, 4))
    scales = np.ones(N_TASKS)
    if scenario.planted:
        slopes[0], levels[1], scales[2] = -slopes[0], 3.5, 3.0
    task = np.repeat(np.arange(N_TASKS), sizes)
    x = rng.normal(size=(len(task), 4))
    noise = rng.standard_t(5, len(task)) if scenario.heavy_tails else rng.normal(size=len(task))
    y = levels[task] + np.vecdot(x, slopes[task]) + np.sin(2 * x[:, 3]) + scales[task] * noise
    return pd.DataFrame(x, columns=["x1", "x2", "x3", "x4"]).assign(task=task), y


def flag(seed: int, scenario: Scenario) -> dict[str, set[int]]:
    """The tasks that each method flags at significance 0.05."""
    X, y = make_tasks(seed, scenario)
    influence = task_influence(AdditiveRegressor("task").fit(X, y), X, y)
    return {method: set(influence.outliers(method)) for method in ("test", "harm")}


def measure(settings: Settings) -> list[Table]:
    def run(scenario: Scenario) -> list[dict[str, set[int]]]:
        return [flag(seed, scenario) for seed in range(settings.n_seeds)]

    sizes = {"even": False, "uneven": True}
    rows = []
    for name, uneven in sizes.items():
        flagged = [flags["test"] for flags in run(Scenario(uneven, planted=True))]
        found = {
            kind: 100 * np.mean([task in tasks for tasks in flagged])
            for task, kind in PLANTED.items()
        }
        false = np.mean([len(tasks - PLANTED.keys()) / max(len(tasks), 1) for tasks in flagged])
        overall = {"found": np.mean([*found.values()]), "false discovery rate": 100 * false}
        rows.append({"task sizes": name} | overall | found)
    note = (
        f"Per cent over {settings.n_seeds} simulated data sets, by `outliers()` at significance "
        "0.05. Tasks have 40 rows each, or from 5 to 200."
    )
    planted = Table(f"Three planted tasks in {N_TASKS}", note, rows)

    rows = []
    for noise, heavy_tails in {"normal": False, "Student's t, 5": True}.items():
        for name, uneven in sizes.items():
            results = pd.DataFrame(run(Scenario(uneven, False, heavy_tails))).map(bool)
            rates = 100 * results.assign(either=results.any(axis=1)).mean()
            rows.append({"noise": noise, "task sizes": name} | rates.to_dict())
    note = f"Per cent of {settings.n_seeds} data sets with any task flagged."
    return [planted, Table("None planted", note, rows)]


def _summary(tables: dict[str, pd.DataFrame]) -> list[Headline]:
    planted = tables[f"Three planted tasks in {N_TASKS}"]
    found, false = planted["found"].min(), planted["false discovery rate"].max()
    ours = f"{found:.0f}%, at a false discovery rate of {false:.1f}%"
    return [Headline("Planted outlier tasks that are found", ours, "")]


SECTION = Section("Groups: finding odd tasks", 16, {"planted": measure}, _summary, threads=1)
