"""How much of a class is caught by flagging the most probable rows."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ..metrics.alignment import warn_unless_aligned
from ..metrics.probabilities import gains
from ..tables.inputs import read_weights
from ..wrappers.protocols import Classifier
from ._base import Display
from ._classes import find_positives, positive_label, probability_of
from ._style import MUTED, PALETTE, RULE, in_per_cent, label_axes, legend_below, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class GainsDisplay(Display):
    """The share of the positive rows that is caught, against the share of all rows flagged.

    Parameters
    ----------
    gains : DataFrame
        Indexed by the share flagged, with one column a model. The first stands out.
    positive_rate : float, optional
        The positive rows' share of all, which sets the best curve possible.
    class_name : optional
        What to call the positive class.
    """

    gains: pd.DataFrame
    _: KW_ONLY
    positive_rate: float | None = None
    class_name: Any = None

    @classmethod
    def from_estimator(
        cls,
        model: Classifier,
        X: Any,
        y: Any,
        *,
        baselines: Mapping[str, Classifier] | None = None,
        sample_weight: Any = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw any fitted classifier of two classes on the held-out rows ``X`` and ``y``.

        ``baselines`` names other fitted classifiers to draw beside it.
        """
        warn_unless_aligned(X, y=y, sample_weight=sample_weight)
        label = positive_label(model)
        models = [("taskwise" if hasattr(model, "model_") else "model", model)]
        names, members = zip(*models, *(baselines or {}).items(), strict=True)
        probabilities = [probability_of(label, member, X) for member in members]
        positive = find_positives(model, y, len(probabilities[0]))
        weights = read_weights(sample_weight, len(positive))
        curves = [gains(positive, probability, weights) for probability in probabilities]
        table = pd.concat(curves, axis="columns").set_axis(names, axis="columns")
        rate = weights @ positive / weights.sum()
        return cls(table, positive_rate=rate, class_name=label).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        entries = []
        for at, (name, curve) in enumerate(self.gains.items()):
            style: dict[str, Any] = {"lw": 1.4} if at else {"lw": 2.4, "zorder": 3}
            line = ax.plot(curve.index, curve, color=PALETTE[at % len(PALETTE)], **style)
            entries.append((line[0], shorten(name)))
        if self.positive_rate is not None:
            best = ax.plot([0, self.positive_rate, 1], [0, 1, 1], color=RULE, lw=1.2, zorder=1)
            entries.append((best[0], "perfect"))
        chance = ax.plot([0, 1], [0, 1], color=MUTED, lw=1.2, linestyle=(0, (5, 2.5)))
        ax.set(xlim=(0, 1), ylim=(0, 1.02))
        in_per_cent(ax.xaxis)
        in_per_cent(ax.yaxis)
        name = "positive" if self.class_name is None else shorten(self.class_name)
        label_axes(ax, "rows flagged, the most probable first", f"share of {name} caught")
        legend_below(ax, [*entries, (chance[0], "at random")])
