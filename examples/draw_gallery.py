"""Draw the pictures of the README and of docs/plots.md: ``python examples/draw_gallery.py``.

The gallery's pictures come from running that page's own code, so the two cannot disagree.
"""

import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

from taskwise.plots import QuantileFanDisplay, TaskEffectsDisplay

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"```python\n(.*?)```\s*(?:!\[[^]]*\]\(([^)]+)\))?", re.DOTALL)


def save(figure: Figure, path: Path, dpi: int = 120) -> None:
    figure.savefig(path, dpi=dpi)
    with Image.open(path) as image:  # a palette makes the file a third of the size
        small = image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    small.save(path, optimize=True)
    plt.close(figure)


def main() -> None:
    page: dict[str, Any] = {}
    for code, image in BLOCK.findall((DOCS / "plots.md").read_text(encoding="utf-8")):
        if image:
            exec(code, page)
            save(plt.gcf(), DOCS / image)

    figure, (left, right) = plt.subplots(1, 2, figsize=(10.5, 4), layout="constrained")
    figure.set_layout_engine("constrained", wspace=0.06, w_pad=0.1, h_pad=0.1)
    TaskEffectsDisplay.from_estimator(page["schools"], target_name="maths score", ax=left)
    engel = page["engel"].query("income < 3000")  # one household lies far to the right
    QuantileFanDisplay.from_estimator(
        page["spending"], engel[["income"]], engel["foodexp"], target_name="food spending", ax=right
    )
    for ax, title in ((left, "160 schools, one fit"), (right, "Every quantile, one fit")):
        ax.set_title(title, loc="left", fontsize=12, fontweight="bold", color="#1d2733")
    save(figure, DOCS / "images" / "readme.png", dpi=160)


if __name__ == "__main__":
    main()
