"""Takeuchi et al., Figure 2: cost-sensitive boundaries, fitted apart and together."""

import argparse

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.harness import print_table
from taskwise import CostPathClassifier

from .figures import add_output_option, new_figure, save_figure
from .takeuchi import Tally, add_solver_options

COSTS = [0.1, 0.25, 0.5, 0.75, 0.9]
COLORS = colormaps["viridis"](np.linspace(0, 0.85, len(COSTS)))
PANELS = {"(a) Independent": None, "(b) Shared subspace": "subspace"}
PLANE = np.stack(np.meshgrid(*[np.linspace(-3, 3, 100)] * 2), axis=-1)


def make_toy(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two overlapping Gaussian classes of 40 rows; the paper does not give its data."""
    y = np.resize([1, -1], 80)
    return np.random.default_rng(seed).normal(size=(80, 2)) + 0.6 * y[:, None], y


def margins(seed: int, share: str | None, options: argparse.Namespace, tally: Tally) -> np.ndarray:
    """Return the exact path's margin at each point of the plane and each cost."""
    X, y = make_toy(seed)
    model = CostPathClassifier(
        alpha=options.gamma,
        share=share,
        basis="linear",
        standardize=False,
        cost_range=(0.05, 0.95),
        noncrossing=False,
        solver=options.solver,
        max_iter=options.max_iter,
    )
    tally.fit(model, rbf_kernel(X, gamma=0.5), y)
    features = rbf_kernel(PLANE.reshape(-1, 2), X, gamma=0.5)
    return model.decision_function(features, COSTS).reshape(*PLANE.shape[:2], -1)


def main() -> None:
    parser = add_output_option(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("--gamma", type=float, default=0.03)
    parser.add_argument("--seeds", type=int, default=10, help="the first is drawn")
    add_solver_options(parser)
    options = parser.parse_args()
    figure, rows = new_figure(7.6, 3.4), []
    X, y = make_toy(0)
    for ax, (title, share) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        tally = Tally()
        fits = np.array([margins(seed, share, options, tally) for seed in range(options.seeds)])
        # Decisions are nested if no point turns positive as a false positive gets dearer.
        tangled = 100 * (np.diff(np.sign(fits)) > 0).any(axis=-1).mean(axis=(1, 2))
        rows.append(
            {"Fit": title, "As drawn": tangled[0], "Mean": tangled.mean(), "Short of tol": tally}
        )
        ax.plot(*X[y > 0].T, "+", color="tab:red", markersize=5)
        ax.plot(*X[y < 0].T, ".", color="grey", markersize=5)
        for at, color in enumerate(COLORS):
            ax.contour(PLANE[..., 0], PLANE[..., 1], fits[0, ..., at], [0], colors=[color])
        ax.set(title=title, xlim=(-3, 3), ylim=(-3, 3), aspect="equal")
    lines = [Line2D([], [], color=color) for color in COLORS]
    figure.legend(lines, COSTS, title="Cost θ", loc="outside right center", frameon=False)
    print_table(f"Per cent of the plane where decisions do not nest, {options.seeds} seeds", rows)
    save_figure(figure, options.output, "takeuchi-figure-2")


if __name__ == "__main__":
    main()
