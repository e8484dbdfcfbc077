"""What all scripts that draw a figure share."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure


def add_output_option(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("--output", type=Path, default=Path("docs/images"), help="folder to fill")
    return parser


def new_figure(width: float = 6.0, height: float = 3.2) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def save_figure(figure: Figure, folder: Path, name: str) -> None:
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.png"
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")
