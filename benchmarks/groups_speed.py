"""Time and memory of AdditiveRegressor and task_influence, beside lme4 in the same run."""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from taskwise import AdditiveRegressor, task_influence

from . import lme4
from .harness import options, print_table, run_process, seconds, warm_seconds

SIZES = [(10_000, 100), (100_000, 100), (100_000, 1_000), (1_000_000, 1_000), (1_000_000, 10_000)]


def make_tasks(n_rows: int, n_tasks: int, seed: int = 0) -> pd.DataFrame:
    """Interleaved tasks with a level and three slopes each, ten columns and a shared sine."""
    rng = np.random.default_rng(seed)
    x, task = rng.normal(size=(n_rows, 10)), rng.integers(n_tasks, size=n_rows)
    y = x @ rng.normal(size=10) + np.sin(2 * x[:, 3]) + rng.normal(size=n_rows)
    y += rng.normal(0, 0.5, n_tasks)[task] + np.vecdot(
        x[:, :3], rng.normal(0, 0.3, (n_tasks, 3))[task]
    )
    return pd.DataFrame(x).add_prefix("x").assign(task=task, y=y)


def fit_seconds(n_rows: int, n_tasks: int) -> float:
    X = make_tasks(n_rows, n_tasks)
    y = X.pop("y")
    return seconds(lambda: AdditiveRegressor("task").fit(X, y))


def school(folder: Path, with_lme4_influence: bool) -> None:
    data = pd.read_csv(folder / "school.csv")
    X, y = data.drop(columns="score"), data["score"]
    model = AdditiveRegressor("school")
    fit = warm_seconds(lambda: model.fit(X, y))
    deletions = warm_seconds(lambda: task_influence(model, X, y, tests=False))
    table = warm_seconds(lambda: task_influence(model, X, y))
    slopes = lme4.formula(data, "score", "school", ["vr_band"])
    comparisons = [
        ("fit", fit, "lme4 with slopes", lme4.fit_seconds(slopes, data)),
        ("ev_without, 139 schools", deletions, "our fit", fit),
        ("whole influence table", table, "our fit", fit),
    ]
    if with_lme4_influence:
        peer = lme4.influence_seconds(slopes, data, "school")
        comparisons.append(("fit and ev_without", fit + deletions, "lme4 and influence()", peer))
    rows = [
        {"work": work, "seconds": ours, "against": name, "its seconds": peer, "ratio": ours / peer}
        for work, ours, name, peer in comparisons
    ]
    print_table("School", rows)


def growth(arguments: argparse.Namespace) -> None:
    rows = []
    for n_rows, n_tasks in SIZES:
        if n_rows > arguments.max_rows:
            continue
        # A process of its own, so that the peak memory is this fit's.
        code = f"from {__spec__.name} import fit_seconds; print(fit_seconds({n_rows}, {n_tasks}))"
        usage = run_process([sys.executable, "-c", code])
        ours = float(usage.output)
        row = {"rows": n_rows, "tasks": n_tasks, "seconds": ours, "peak MB": round(usage.megabytes)}
        if n_rows <= arguments.max_lme4_rows and n_rows == 100 * n_tasks:
            data = make_tasks(n_rows, n_tasks)
            peer = lme4.fit_seconds(lme4.formula(data, "y", "task", ["x0", "x1", "x2"]), data, 1)
            row |= {"lme4 seconds": peer, "ratio": ours / peer}
        rows.append(row)
    print_table("The default fit as the data grow, beside lme4 with three random slopes", rows)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--max-rows", type=int, default=1_000_000)
    parser.add_argument("--max-lme4-rows", type=int, default=100_000, help="10^6 takes minutes")
    parser.add_argument("--no-lme4-influence", action="store_true", help="it takes minutes")
    arguments = parser.parse_args()
    school(arguments.data, not arguments.no_lme4_influence)
    growth(arguments)


if __name__ == "__main__":
    main()
