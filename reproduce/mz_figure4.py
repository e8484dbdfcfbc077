"""Miller and Zhang, Figure 4: the schools ranked by the mean and the spread of their scores."""

from benchmarks.school import read_school

from .figures import new_figure, save_figure
from .miller_zhang import figure_options


def main() -> None:
    options = figure_options(__doc__)
    X, y = read_school(options.data)
    figure = new_figure(width=7.5)
    labels = {"mean": "Mean score", "std": "Standard deviation of the scores"}
    for ax, (statistic, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        values = y.groupby(X["school"]).agg(statistic).sort_values()
        ax.plot(range(1, len(values) + 1), values, ".")
        ax.axhline(y.agg(statistic), color="grey", label="All students")
        ax.set(xlabel="Schools, ranked", ylabel=label)
        ax.legend(frameon=False)
    save_figure(figure, options.output, "miller-zhang-figure-4")


if __name__ == "__main__":
    main()
