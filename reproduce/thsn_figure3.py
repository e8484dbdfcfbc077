"""Takeuchi et al., Figure 3: the two classes of Eq. 9 at four times, with the fitted boundary."""

import argparse

import numpy as np

from taskwise import DriftPathClassifier
from taskwise.datasets import make_drift

from .figures import add_output_option, new_figure, save_figure


def main() -> None:
    options = add_output_option(argparse.ArgumentParser(description=__doc__)).parse_args()
    model = DriftPathClassifier("time", window=np.pi / 4, alpha=1, standardize=False)
    model.fit(*make_drift())
    # A stream this dense has 200 rows at all but the same time.
    X, y = make_drift(40_000, random_state=1)
    figure, ends = new_figure(9.0, 2.6), np.array([-4.0, 4.0])
    x1, x2 = np.meshgrid(ends, ends)
    for quarter, ax in enumerate(figure.subplots(1, 4, sharey=True)):
        rows = slice(10_000 * quarter, 10_000 * quarter + 200)
        for label, color in (1, "tab:red"), (-1, "tab:blue"):
            ax.plot("x1", "x2", ".", data=X[rows][y[rows] == label], color=color, markersize=4)
        intercept, slope1, slope2 = model.effects(quarter * np.pi / 2)["estimate"]
        ax.contour(x1, x2, intercept + slope1 * x1 + slope2 * x2, [0], colors="black")
        ax.set(title=f"τ = {quarter / 2:g}π", xlim=ends, ylim=ends, xlabel="x1", aspect="equal")
    figure.axes[0].set_ylabel("x2")
    save_figure(figure, options.output, "takeuchi-figure-3")


if __name__ == "__main__":
    main()
