"""Takeuchi et al., Figure 4: test error under drift, as columns of noise are added to Eq. 9."""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import ttest_rel

from benchmarks.harness import print_table
from taskwise import DriftPathClassifier
from taskwise.datasets import make_drift

from .figures import add_output_option, new_figure, save_figure
from .takeuchi import Tally, add_solver_options

# Independent learning has two readings: the penalty γ‖β‖² of section 4, or the first pass of
# Algorithm 2, whose D = I / d makes the penalty d times as strong.
COLORS = {"PTFL": "tab:red", "IND": "tab:blue", "IND, D = I / d": "tab:gray"}


def replicate(
    d: int, gamma: float, seed: int, options: argparse.Namespace, tally: Tally
) -> dict[str, float]:
    """Return each method's error on 1,000 new rows, in per cent."""
    X, y = make_drift(100, d, random_state=2 * seed)
    test = make_drift(1000, d, random_state=2 * seed + 1)
    settings = {"time": "time", "window": np.pi / 4, "standardize": False}
    shared = DriftPathClassifier(
        alpha=gamma, solver=options.solver, max_iter=options.max_iter, **settings
    )
    models = [
        tally.fit(shared, X, y),
        DriftPathClassifier(alpha=gamma, share=None, **settings).fit(X, y),
        DriftPathClassifier(alpha=gamma * d, share=None, **settings).fit(X, y),
    ]
    return {name: 100 * (1 - m.score(*test)) for name, m in zip(COLORS, models, strict=True)}


def compare(errors: pd.DataFrame) -> dict[str, str]:
    """Give PTFL's error, and its gain on each other method with the p of a paired t test."""
    cells = {"PTFL": f"{errors['PTFL'].mean():.1f} ({errors['PTFL'].std():.1f})"}
    for name, other in errors.drop(columns="PTFL").items():
        p_value = ttest_rel(other, errors["PTFL"]).pvalue
        cells[f"Gain on {name}"] = f"{(other - errors['PTFL']).mean():+.2f} (p = {p_value:.1g})"
    return cells


def draw(errors: pd.DataFrame) -> Figure:
    figure, panels = new_figure(9.0), errors.groupby("gamma")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for ax, (gamma, panel) in zip(axes, panels, strict=True):
        for shift, (name, color) in enumerate(COLORS.items(), start=-1):
            by_d = panel.groupby("d")[name].agg(["mean", "std"])
            at = np.arange(len(by_d))
            ax.errorbar(at + 0.12 * shift, *by_d.T.to_numpy(), fmt="o-", c=color, ms=4, label=name)
        ax.set_xticks(at, by_d.index)
        ax.set(title=f"γ = {gamma:g}", xlabel="Input dimension d")
    axes[0].set_ylabel("Test error, per cent")
    axes[0].legend(frameon=False, loc="upper left")
    return figure


def main() -> None:
    parser = add_output_option(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("--seeds", type=int, default=100, help="the paper has 100")
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 5, 10, 20, 50, 100])
    parser.add_argument("--gammas", type=float, nargs="+", default=[0.1, 1, 10])
    add_solver_options(parser)
    options = parser.parse_args()
    rows, results = [], []
    for gamma in options.gammas:
        for d in options.dimensions:
            tally = Tally()
            errors = pd.DataFrame(
                replicate(d, gamma, seed, options, tally) for seed in range(options.seeds)
            )
            rows.append({"γ": gamma, "d": d, **compare(errors), "Short of tol": tally})
            results.append(errors.assign(gamma=gamma, d=d))
    print_table(f"Test error in per cent: mean (s.d.) of {options.seeds} seeds", rows)
    save_figure(draw(pd.concat(results)), options.output, "takeuchi-figure-4")


if __name__ == "__main__":
    main()
