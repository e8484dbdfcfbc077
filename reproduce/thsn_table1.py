"""Takeuchi et al., Table 1: cost-sensitive linear SVMs, fitted apart and together, on ten sets."""

import argparse
from collections import defaultdict
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from benchmarks import harness
from benchmarks.tables import read_classes
from taskwise import CostPathClassifier
from taskwise.metrics import total_cost

from .takeuchi import Tally, add_solver_options

METHODS = {"Ind": None, "PTFL": "subspace", "PTVS": "variables"}
PAPER = {
    "parkinsons": (32.30, 30.21, 30.25),
    "wdbc": (20.36, 18.49, 19.46),
    "wpbc": (48.97, 49.28, 48.68),
    "australian": (117.97, 106.25, 111.22),
    "pima_diabetes": (185.90, 179.89, 175.95),
    "fourclass": (181.69, 179.30, 178.67),
    "german_numer": (242.21, 219.66, 237.20),
    "splice": (179.80, 151.69, 183.54),
    "svmguide4": (175.70, 170.16, 179.76),
    "vowel": (175.16, 175.74, 175.50),
}
MERGED = ("svmguide4", "vowel")  # of several classes; the paper does not say how it made two
COSTS = np.arange(1, 10) / 10
# The paper gives no grid. A tie goes to the earlier value.
GRIDS = {"decades": 10.0 ** np.arange(2, -3, -1), "wide and fine": 10 ** np.arange(3, -4.1, -0.5)}
SCALERS = {"standardised": StandardScaler, "[−1, 1]": partial(MinMaxScaler, (-1, 1))}


class Reading(NamedTuple):
    """One way to fill in what the paper leaves open."""

    scaling: str
    grid: str
    each_cost: bool  # whether each θ has its own γ


PLAIN, CLOSEST = Reading("standardised", "decades", False), Reading("[−1, 1]", "decades", True)


def make_binary(labels: pd.Series) -> np.ndarray:
    """Set the first half of the sorted classes, rounded down, against the rest."""
    classes = sorted(labels.unique())
    return ~labels.isin(classes[: len(classes) // 2]).to_numpy()


def row_costs(
    X: pd.DataFrame,
    y: np.ndarray,
    train: np.ndarray,
    reading: Reading,
    share: str | None,
    options: argparse.Namespace,
    tally: Tally,
) -> np.ndarray:
    """Return what each row costs under each γ and θ, as shape (n_gammas, n_rows, n_costs)."""
    x = SCALERS[reading.scaling]().fit(X.iloc[train]).transform(X)
    model = CostPathClassifier(
        share=share,
        basis="linear",
        standardize=False,
        cost_range=(0.05, 0.95),
        noncrossing=False,
        solver=options.solver,
        max_iter=options.max_iter,
    )
    flagged = [
        tally.fit(model.set_params(alpha=gamma), x[train], y[train]).predict(x, COSTS)
        for gamma in GRIDS[reading.grid]
    ]
    return (np.array(flagged) != y[:, None]) * np.where(y[:, None], 1 - COSTS, COSTS)


def total(costs: np.ndarray, choose_on: np.ndarray, score_on: np.ndarray, each_cost: bool) -> float:
    """Choose γ on some rows, and add up its cost on others."""
    seen = costs[:, choose_on].sum(axis=1)
    best = (seen if each_cost else seen.sum(axis=1, keepdims=True)).round(9).argmin(axis=0)
    return float(costs[:, score_on].sum(axis=1)[best, np.arange(len(COSTS))].sum())


def splits(options: argparse.Namespace, n_rows: int) -> list[list[np.ndarray]]:
    """Thirds, to train, to choose γ and to test."""
    orders = (np.random.default_rng(seed).permutation(n_rows) for seed in range(options.splits))
    return [np.array_split(order, 3) for order in orders]


def score_split(
    X: pd.DataFrame,
    y: np.ndarray,
    parts: list[np.ndarray],
    options: argparse.Namespace,
    tally: Tally,
) -> dict[str, float]:
    """Return each method's total cost on the test third."""
    train, validation, test = parts
    reading = CLOSEST if options.closest else PLAIN
    totals = {
        method: total(
            row_costs(X, y, train, reading, share, options, tally),
            validation,
            test,
            reading.each_cost,
        )
        for method, share in METHODS.items()
    }
    blind = np.tile(y[train].mean() > COSTS, (len(test), 1))
    return totals | {"No features": total_cost(y[test], blind, COSTS)}


def compare_readings(options: argparse.Namespace) -> None:
    """Set Ind's cost under each reading against the paper's, without a look at any test row."""
    ratios: dict[Reading, list[float]] = defaultdict(list)
    for name in (name for name in options.sets if name not in MERGED):
        X, labels = read_classes(options.data, name)
        y, totals = make_binary(labels), defaultdict(float)
        for (train, validation, _), scaling in product(splits(options, len(y)), SCALERS):
            fine = Reading(scaling, "wide and fine", False)
            costs = row_costs(X, y, train, fine, None, options, Tally())
            halves = np.array_split(validation, 2)  # each is scored at the γ that the other chose
            for grid, each_cost in product(GRIDS, (False, True)):
                among = costs[np.isin(GRIDS[fine.grid].round(9), GRIDS[grid].round(9))]
                both = total(among, *halves, each_cost) + total(among, *halves[::-1], each_cost)
                totals[Reading(scaling, grid, each_cost)] += both / options.splits
            # Not a candidate: how far choosing on the very rows that are scored would go.
            flattered = total(costs, validation, validation, each_cost=True)
            totals[Reading(scaling, "chosen on the scored rows", True)] += (
                flattered / options.splits
            )
        for reading, cost in totals.items():
            ratios[reading].append(cost / PAPER[name][0])
    rows = [
        reading._asdict() | {"Over the paper's": np.exp(np.log(each).mean())}
        for reading, each in ratios.items()
    ]
    harness.print_table("Ind's cost on validation rows: geometric mean over the sets", rows)


def main() -> None:
    parser = harness.options(__doc__)
    parser.add_argument("--splits", type=int, default=10, help="the paper has 10")
    parser.add_argument("--sets", nargs="+", choices=PAPER, default=list(PAPER))
    parser.add_argument("--readings", action="store_true", help="compare them, for Ind alone")
    parser.add_argument("--closest", action="store_true", help="use the closest honest reading")
    add_solver_options(parser)
    options = parser.parse_args()
    if options.readings:
        return compare_readings(options)
    rows, stops, ratios = [], [], []
    for name in options.sets:
        X, labels = read_classes(options.data, name)
        y, tally = make_binary(labels), Tally()
        totals = pd.DataFrame(
            score_split(X, y, parts, options, tally) for parts in splits(options, len(y))
        )
        cells = {method: f"{each.mean():.1f} ({each.std():.1f})" for method, each in totals.items()}
        rows.append({"Data": name, **cells, "Paper": ", ".join(f"{v:.1f}" for v in PAPER[name])})
        stops.append({"Data": name, "Fits": tally})
        means = np.array([totals[list(METHODS)].mean(), PAPER[name]])
        ratios.append(means / means[:, :1])
    here, paper = ([f"{v:.3f}" for v in each] for each in np.exp(np.log(ratios).mean(axis=0)))
    overall = dict(zip(METHODS, here, strict=True)) | {"Paper": ", ".join(paper)}
    rows.append({"Data": "Ratio to Ind, geometric mean", **overall})
    harness.print_table(f"Total test cost: mean (s.d.) of {options.splits} splits", rows)
    harness.print_table(f"Fits that stopped short of tol, at max_iter={options.max_iter}", stops)


if __name__ == "__main__":
    main()
