"""Whether predicted probabilities come true."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..metrics.alignment import warn_unless_aligned
from ..metrics.probabilities import calibration_table
from ..tables.inputs import read_weights
from ..tables.options import check_count
from ..wrappers.protocols import Classifier
from ._base import Display
from ._classes import find_positives, positive_label, probability_of
from ._style import BLUE, MUTED, in_per_cent, label_axes, legend_below, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TICKS = np.array([0.0001, 0.001, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 1.0])


@dataclass(eq=False, repr=False)
class CalibrationDisplay(Display):
    """How often the class occurs, against its predicted probability, in bins of rows.

    Where most bins are of small probabilities, both axes are on a square-root scale.

    Parameters
    ----------
    bins : DataFrame
        One row a bin: ``predicted``, ``observed`` and, for its interval, ``lower`` and ``upper``.
    class_name : optional
        What to call the positive class.
    """

    bins: pd.DataFrame
    _: KW_ONLY
    class_name: Any = None

    @classmethod
    def from_estimator(
        cls,
        model: Classifier,
        X: Any,
        y: Any,
        *,
        n_bins: int = 10,
        sample_weight: Any = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw any fitted classifier of two classes on the held-out rows ``X`` and ``y``.

        There are fewer than ``n_bins`` bins if the rarer class has under five rows for each.
        """
        check_count("n_bins", n_bins)
        warn_unless_aligned(X, y=y, sample_weight=sample_weight)
        label = positive_label(model)
        probability = probability_of(label, model, X)
        positive = find_positives(model, y, len(probability))
        weights = read_weights(sample_weight, len(positive))
        bins = calibration_table(positive, probability, weights, n_bins)
        return cls(bins, class_name=label).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        bins = self.bins
        top = min(1.0, 1.1 * bins.filter(["predicted", "observed", "upper"]).max(axis=None)) or 1.0
        if bins["predicted"].median() < 0.2 * top:
            ticks = [0.0, *_TICKS[(0.008 * top <= _TICKS) & (top >= _TICKS)]]
            ax.set_xscale("function", functions=(_root, _square))
            ax.set_yscale("function", functions=(_root, _square))
            ax.set(xticks=ticks, yticks=ticks)
        ideal = ax.plot([0, top], [0, top], color=MUTED, lw=1.2, linestyle=(0, (5, 2.5)))
        found = ax.plot(bins["predicted"], bins["observed"], "o", color=BLUE, ms=5, clip_on=False)
        entries = [(found[0], "a bin of rows"), (ideal[0], "perfect")]
        if "lower" in bins:
            ax.vlines(bins["predicted"], bins["lower"], bins["upper"], color=BLUE, lw=1.2)
            entries[0] = (found[0], "a bin of rows, with its 90% interval")
        ax.set(xlim=(0, top), ylim=(0, top))
        in_per_cent(ax.xaxis)
        in_per_cent(ax.yaxis)
        name = "positive" if self.class_name is None else shorten(self.class_name)
        label_axes(ax, f"predicted probability of {name}", f"observed share of {name}")
        legend_below(ax, entries)


def _root(values: Any) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


def _square(values: Any) -> np.ndarray:
    return values * np.abs(values)
