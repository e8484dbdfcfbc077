"""Takeuchi et al., Figure 1: the triangular weights of Eq. 6, which the drift models use."""

import argparse

import numpy as np

from taskwise import DriftPathClassifier, ParametricTaskModel
from taskwise.datasets import make_drift

from .figures import add_output_option, new_figure, save_figure

WINDOW = np.pi / 4
HEIGHTS = [0, 1, 0]


def main() -> None:
    options = add_output_option(argparse.ArgumentParser(description=__doc__)).parse_args()
    X, y = make_drift()
    times = X["time"].to_numpy()
    knots = times[:, None] + WINDOW * np.array([-1, 0, 1])

    # The weights drawn are the drift model's if, given to the general form, they pose its problem.
    drift = DriftPathClassifier("time", window=WINDOW, alpha=1, share=None).fit(X, y)
    general = ParametricTaskModel(
        loss_values=(0, 0, 1),
        residual="margin",
        theta_range=(times[0], times[-1]),
        alpha=1,
        share=None,
        basis="linear",
    ).fit(X.drop(columns="time"), y, weight_knots=knots, weight_values=HEIGHTS)
    print(f"Objective of DriftPathClassifier:                     {drift.objective_:.6f}")
    print(f"Objective of ParametricTaskModel with these weights:  {general.objective_:.6f}")

    figure, now = new_figure(6.0, 2.2), 3.0
    ax = figure.subplots()
    for row in knots[::6]:
        weight = np.interp(now, row, HEIGHTS)
        ax.plot(row, HEIGHTS, color="tab:blue" if weight else "lightgrey", zorder=1 + weight)
        if weight:
            ax.plot(now, weight, "o", color="tab:red", markersize=5, zorder=3)
    ax.axvline(now, color="tab:red", linewidth=0.8)
    ax.set(xlim=(0, times[-1]), ylim=(0, 1.05), xlabel="Time τ of the model", ylabel="Weight")
    ax.set_title(f"Every sixth row's weight; dots mark those at τ = {now:g}", fontsize="medium")
    save_figure(figure, options.output, "takeuchi-figure-1")


if __name__ == "__main__":
    main()
