"""Takeuchi et al., Table 1: cost-sensitive linear SVMs, fitted apart and together, on ten sets."""

import argparse

import numpy as np
import pandas as pd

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
COSTS = np.arange(1, 10) / 10
GAMMAS = (100, 10, 1, 0.1, 0.01)  # the paper gives no grid; a tie goes to the earlier one


def make_binary(labels: pd.Series) -> np.ndarray:
    """Set the first half of the sorted classes, rounded down, against the rest."""
    classes = sorted(labels.unique())
    return ~labels.isin(classes[: len(classes) // 2]).to_numpy()


def score_split(
    X: pd.DataFrame, y: np.ndarray, seed: int, options: argparse.Namespace, tallies: list[Tally]
) -> dict[str, float]:
    """Train on a third, choose γ on a third, and return each method's total cost on the last."""
    train, validation, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 3)

    def cost(model: CostPathClassifier, rows: np.ndarray) -> float:
        return total_cost(y[rows], model.predict(X.iloc[rows], COSTS), COSTS)

    every, chosen = tallies
    totals = {}
    for method, share in METHODS.items():
        settings = {
            "share": share,
            "basis": "linear",
            "cost_range": (0.05, 0.95),
            "noncrossing": False,
            "solver": options.solver,
            "max_iter": options.max_iter,
        }
        models = [
            every.fit(CostPathClassifier(alpha=gamma, **settings), X.iloc[train], y[train])
            for gamma in GAMMAS
        ]
        best = min(models, key=lambda model: cost(model, validation))
        chosen.count(best)
        totals[method] = cost(best, test)
    blind = np.tile(y[train].mean() > COSTS, (len(test), 1))
    return totals | {"No features": total_cost(y[test], blind, COSTS)}


def main() -> None:
    parser = harness.options(__doc__)
    parser.add_argument("--splits", type=int, default=10, help="the paper has 10")
    parser.add_argument("--sets", nargs="+", choices=PAPER, default=list(PAPER))
    add_solver_options(parser)
    options = parser.parse_args()
    rows, stops, ratios = [], [], []
    for name in options.sets:
        X, labels = read_classes(options.data, name)
        y, tallies = make_binary(labels), [Tally(), Tally()]
        totals = pd.DataFrame(
            score_split(X, y, seed, options, tallies) for seed in range(options.splits)
        )
        cells = {method: f"{each.mean():.1f} ({each.std():.1f})" for method, each in totals.items()}
        rows.append({"Data": name, **cells, "Paper": ", ".join(f"{v:.1f}" for v in PAPER[name])})
        stops.append({"Data": name, "All fits": tallies[0], "Chosen fits": tallies[1]})
        means = np.array([totals[list(METHODS)].mean(), PAPER[name]])
        ratios.append(means / means[:, :1])
    here, paper = ([f"{v:.3f}" for v in each] for each in np.exp(np.log(ratios).mean(axis=0)))
    overall = dict(zip(METHODS, here, strict=True)) | {"Paper": ", ".join(paper)}
    rows.append({"Data": "Ratio to Ind, geometric mean", **overall})
    harness.print_table(f"Total test cost: mean (s.d.) of {options.splits} splits", rows)
    harness.print_table(f"Fits that stopped short of tol, at max_iter={options.max_iter}", stops)


if __name__ == "__main__":
    main()
