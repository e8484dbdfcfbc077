"""Miller and Zhang, Figure 3: the Gaussian density estimate of D, with its lowest tenth."""

import numpy as np

from taskwise.diagnostics.cutoffs import density, kde_cutoff, nrd0

from .figures import new_figure, save_figure
from .miller_zhang import ev_drops, figure_options


def main() -> None:
    options = figure_options(__doc__)
    drop = ev_drops(options.data).to_numpy()
    grid = np.linspace(drop.min() - 3 * nrd0(drop), drop.max() + 3 * nrd0(drop), 400)
    tail = np.linspace(grid[0], kde_cutoff(drop, 0.1), 100)
    figure = new_figure()
    ax = figure.subplots()
    ax.plot(grid, density(drop, grid), color="black")
    ax.fill_between(tail, density(drop, tail), color="salmon", label="Rejection region at 10%")
    ax.axvline(drop.mean(), color="tab:blue", label="Mean")
    ax.set(xlabel="D (points of EV)", ylabel="Density", ylim=(0, None))
    ax.legend(frameon=False)
    save_figure(figure, options.output, "miller-zhang-figure-3")


if __name__ == "__main__":
    main()
