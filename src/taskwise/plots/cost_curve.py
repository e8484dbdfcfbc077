"""What a classifier's decisions cost at each balance of costs, beside simpler rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..metrics.alignment import warn_unless_aligned
from ..paths.costs.classifier import CostPathClassifier
from ..tables.inputs import read_weights
from ..tables.options import read_levels
from ._base import Display, require_model
from ._classes import find_positives, probability_of
from ._style import BLUE, MUTED, PALETTE, label_axes, legend_below, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ONE_ANSWER = "one answer for all"


@dataclass(eq=False, repr=False)
class CostCurveDisplay(Display):
    """The mean cost of a row when a false positive costs θ and a false negative 1 − θ.

    Parameters
    ----------
    losses : DataFrame
        Indexed by θ, with one column a rule. The first is the model, and the last the rule that
        gives every row the same answer.
    """

    losses: pd.DataFrame

    @classmethod
    def from_estimator(
        cls,
        model: CostPathClassifier,
        X: Any,
        y: Any,
        *,
        baselines: Mapping[str, Any] | None = None,
        costs: Any = None,
        sample_weight: Any = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw the curve of a fitted ``CostPathClassifier`` on the held-out rows ``X`` and ``y``.

        It is set against the cheaper of calling all these rows positive and calling none so.
        ``baselines`` names other fitted classifiers, whose ``predict_proba`` is cut at each θ.
        ``costs`` spans the model's ``cost_range_`` by default.
        """
        require_model(model, CostPathClassifier, "a CostPathClassifier")
        warn_unless_aligned(X, y=y, sample_weight=sample_weight)
        if costs is None:
            costs = np.linspace(model.cost_range_[0], model.cost_range_[1], 91)
        costs = np.unique(read_levels("cost", costs, model.cost_range_, "cost_range"))
        flagged = model.predict(X, costs) == model.pos_label_
        truth = find_positives(model, y, len(flagged))[:, None]
        weights = read_weights(sample_weight, len(truth))

        def loss(flagged: Any) -> np.ndarray:
            price = np.where(truth, 1 - costs, costs)
            return np.average(price * (flagged != truth), axis=0, weights=weights)

        curves = [("taskwise", loss(flagged))]
        for name, baseline in (baselines or {}).items():
            probability = probability_of(model.pos_label_, baseline, X)
            curves.append((name, loss(probability[:, None] > costs)))
        curves.append((ONE_ANSWER, np.minimum(loss(True), loss(False))))
        names, values = zip(*curves, strict=True)
        return cls(pd.DataFrame(np.transpose(values), pd.Index(costs, name="cost"), names)).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        costs, table = self.losses.index.to_numpy(dtype=float), self.losses.to_numpy(dtype=float).T
        dots = {"marker": "o", "ms": 4} if len(costs) < 20 else {}
        ax.fill_between(costs, table[0], table[-1], color=BLUE, alpha=0.07, linewidth=0)
        entries = []
        for at, (name, curve) in enumerate(zip(self.losses.columns, table, strict=True)):
            style: dict[str, Any] = {"color": PALETTE[at % len(PALETTE)], "lw": 1.4, **dots}
            if at == 0:
                style |= {"lw": 2.4, "zorder": 3}
            elif at == len(table) - 1:
                style = {"color": MUTED, "lw": 1.2, "linestyle": (0, (5, 2.5))}
            entries.append((ax.plot(costs, curve, **style)[0], shorten(name)))
        ax.set_xlim(0, 1)
        ax.set_ylim(bottom=0)
        label_axes(ax, "cost of a false positive", "cost per row")
        legend_below(ax, entries)
