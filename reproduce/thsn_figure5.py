"""Takeuchi et al., Figure 5: quantiles of bone density, from independent to parallel curves."""

import argparse

import numpy as np
import pandas as pd
from matplotlib import colormaps
from sklearn.linear_model import QuantileRegressor
from sklearn.model_selection import KFold

from benchmarks import harness
from taskwise import QuantilePathRegressor
from taskwise.metrics import pinball_loss

from .figures import add_output_option, new_figure, save_figure
from .takeuchi import Tally, add_solver_options

GAMMAS = (1e-6, 0.1, 1, 5, 20, 1e6)
LEVELS = np.arange(1, 20) / 20


def expand(age: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """Return five Gaussian RBFs, evenly placed over ``ages`` and as wide as they are apart."""
    centres, spacing = np.linspace(ages.min(), ages.max(), 5, retstep=True)
    return np.exp(-0.5 * ((age[:, None] - centres) / spacing) ** 2)


def fit(
    X: np.ndarray, y: np.ndarray, gamma: float, options: argparse.Namespace, tally: Tally
) -> QuantilePathRegressor:
    model = QuantilePathRegressor(
        alpha=gamma,
        basis="linear",
        standardize=False,
        noncrossing=False,
        solver=options.solver,
        max_iter=options.max_iter,
    )
    return tally.fit(model, X, y)


def main() -> None:
    parser = add_output_option(harness.options(__doc__))
    add_solver_options(parser)
    options = parser.parse_args()
    data = pd.read_csv(options.data / "bone.csv")
    ages, change = data["age"].to_numpy(), data["spnbmd"].to_numpy()
    X, y = expand(ages, ages), (change - change.mean()) / change.std()
    grid = np.linspace(ages.min(), ages.max(), 200)
    separate = [QuantileRegressor(quantile=q, alpha=0).fit(X, y).predict(X) for q in LEVELS]
    least = pinball_loss(y, np.column_stack(separate), LEVELS)

    figure, rows = new_figure(9.0, 4.8), []
    axes = figure.subplots(2, 3, sharex=True, sharey=True).ravel()
    for ax, letter, gamma in zip(axes, "abcdef", GAMMAS, strict=True):
        tally, held_out = Tally(), np.empty((len(y), len(LEVELS)))
        for train, test in KFold(10, shuffle=True, random_state=0).split(X):
            held_out[test] = fit(X[train], y[train], gamma, options, tally).predict(X[test], LEVELS)
        model = fit(X, y, gamma, options, tally)
        curves, fitted = (model.predict(at, LEVELS) for at in (expand(grid, ages), X))
        rows.append(
            {
                "γ": f"{gamma:g}",
                "10-fold loss": pinball_loss(y, held_out, LEVELS),
                "Training loss / independent": f"{pinball_loss(y, fitted, LEVELS) / least:.6f}",
                "Ages with a crossing": f"{(np.diff(curves) < -1e-6).any(axis=1).mean():.0%}",
                "Change in 90% width": f"{np.ptp(curves[:, -1] - curves[:, 0]):.2f}",
                "Short of tol": tally,
            }
        )
        ax.plot(ages, y, ".", color="lightgrey", markersize=3)
        ax.set_prop_cycle(color=colormaps["viridis"](LEVELS[::2]))
        ax.plot(grid, curves[:, ::2], linewidth=0.8)
        ax.set_title(f"({letter}) γ = {gamma:g}")
    figure.supxlabel("Age", fontsize="medium")
    figure.supylabel("Change in bone density, standardised", fontsize="medium")
    harness.print_table("Pinball loss and shape over the levels 0.05, ..., 0.95", rows)
    print(f"Cross-validation chooses γ = {min(rows, key=lambda row: row['10-fold loss'])['γ']}")
    save_figure(figure, options.output, "takeuchi-figure-5")


if __name__ == "__main__":
    main()
