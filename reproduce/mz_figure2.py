"""Miller and Zhang, Figure 2: the density of standardised D, with the t cutoff."""

import numpy as np
from scipy.stats import zscore

from taskwise.diagnostics.cutoffs import density, t_cutoff

from .figures import new_figure, save_figure
from .miller_zhang import ev_drops, figure_options


def main() -> None:
    options = figure_options(__doc__)
    scores = zscore(ev_drops(options.data).to_numpy(), ddof=1)
    grid = np.linspace(scores.min() - 1, scores.max() + 1, 400)
    figure = new_figure()
    ax = figure.subplots()
    ax.plot(grid, density(scores, grid))
    ax.plot(scores, np.zeros(len(scores)), "|", color="black", label="Schools")
    ax.axvline(t_cutoff(scores, 0.05), color="firebrick", linestyle="--", label="t cutoff at 5%")
    ax.set(xlabel="Standardised D", ylabel="Density")
    ax.legend(frameon=False)
    save_figure(figure, options.output, "miller-zhang-figure-2")


if __name__ == "__main__":
    main()
