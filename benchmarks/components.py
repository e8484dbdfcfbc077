"""The size and power of ``component_tests`` at level 0.05, by simulation."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge

from taskwise import AdditiveRegressor, BackfitRegressor, component_tests

from . import harness

PARTS = ("linear", "smooth", "tasks")
COLUMNS: dict[str, Any] = {"linear": ["x1", "x2"], "smooth": ["z"]}
MODELS = {
    "Additive": AdditiveRegressor("task", **COLUMNS),
    "Backfit, SVR": BackfitRegressor("task", **COLUMNS),
    "Backfit, kernel ridge": BackfitRegressor(
        "task", smoother=KernelRidge(kernel="rbf", gamma=0.5), **COLUMNS
    ),
    "Backfit, task means and SVR": BackfitRegressor("task", smooth=["z"]),
}


def simulate(seed: int, absent: str | None, *, unequal: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """12 tasks of 8 to 32 rows, with every part but one. x1 is confounded with z; x2 is idle."""
    random = np.random.default_rng(seed)
    task = np.repeat(np.arange(12), np.linspace(8, 32, 12).astype(int))
    z, x1, x2, noise = random.standard_normal((4, len(task)))
    x1 += 0.6 * z
    # The smallest tasks are the noisiest, which is the hard case for an F test.
    sd = np.geomspace(2.0, 0.5, 12)[task] if unequal else 1.0
    parts = {"linear": 0.6 * x1, "smooth": np.sin(2 * z), "tasks": random.normal(0, 0.8, 12)[task]}
    y = sum(values for name, values in parts.items() if name != absent) + sd * noise
    return pd.DataFrame({"task": task, "x1": x1, "x2": x2, "z": z}), y


def rejections(model: Any, absent: str | None, unequal: bool, seeds: range) -> pd.Series:
    """The share of data sets on which each test, and that of x2's coefficient, rejects."""
    rows = []
    for seed in seeds:
        X, y = simulate(seed, absent, unequal=unequal)
        if model.linear == "task_means":
            y -= 0.6 * X["x1"].to_numpy() * (absent != "linear")  # this model has no x1
        p_values = component_tests(model.fit(X, y), X, y)["p_value"]
        if absent is None and model.linear != "task_means":
            p_values["x2"] = component_tests(model, X, y, per="coefficient").loc["x2", "p_value"]
        rows.append(p_values < 0.05)
    return pd.DataFrame(rows).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=300)
    parser.add_argument("--model", choices=MODELS, action="append", help="by default, all")
    parser.add_argument("--unequal-only", action="store_true")
    options = parser.parse_args()
    seeds = range(options.seeds)
    for name in options.model or MODELS:
        model, rows = MODELS[name], []
        for unequal in (False, True)[options.unequal_only :]:
            row: dict[str, object] = {"Variances": "unequal" if unequal else "equal"}
            for part in PARTS:
                # Where the linear part is the task means, β = 0 says that tasks have one level.
                means = part == "linear" and model.linear == "task_means"
                rates = rejections(model, "tasks" if means else part, unequal, seeds)
                row[f"Size, {part}"] = float(rates[part])
            power = rejections(model, None, unequal, seeds)
            row["Size, one coefficient"] = float(power["x2"]) if "x2" in power else ""
            rows.append(row | {f"Power, {part}": float(power[part]) for part in PARTS})
        harness.print_table(f"{name}: share of {len(seeds)} data sets rejected", rows)


if __name__ == "__main__":
    main()
