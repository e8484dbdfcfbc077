"""Miller and Zhang, Figure 1: the schools ranked by D, the EV lost by leaving each out."""

from .figures import new_figure, save_figure
from .miller_zhang import ev_drops, figure_options


def main() -> None:
    options = figure_options(__doc__)
    drop = ev_drops(options.data).sort_values()
    figure = new_figure()
    ax = figure.subplots()
    ax.plot(range(1, len(drop) + 1), drop, ".")
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.set(xlabel="Schools, ranked by D", ylabel="D (points of EV)")
    save_figure(figure, options.output, "miller-zhang-figure-1")


if __name__ == "__main__":
    main()
