"""What a classifier's decisions cost at each balance of costs, beside simpler rules."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..metrics.alignment import warn_unless_aligned
from ..paths.costs.classifier import CostPathClassifier
from ..tables.inputs import read_weights
from ..tables.options import read_levels
from ..wording import spell
from ._base import Display, require_model
from ._classes import find_positives, probability_of
from ._style import BLUE, INK, MUTED, PALETTE, label_axes, legend_below, shorten

if TYPE_CHECKING:
    from matplotlib.artist import Artist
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
    false_positive, false_negative : float, optional
        What each error costs the user. Both axes are then in that money, with a false negative
        at its price and a false positive at a range of prices, and a line marks the user's own.
    """

    losses: pd.DataFrame
    _: KW_ONLY
    false_positive: float | None = None
    false_negative: float | None = None

    @classmethod
    def from_estimator(
        cls,
        model: CostPathClassifier,
        X: Any,
        y: Any,
        *,
        baselines: Mapping[str, Any] | None = None,
        costs: Any = None,
        false_positive: float | None = None,
        false_negative: float | None = None,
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
        _read_prices(false_positive, false_negative)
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
        table = pd.DataFrame(np.transpose(values), pd.Index(costs, name="cost"), names)
        return cls(table, false_positive=false_positive, false_negative=false_negative).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        costs, table = self.losses.index.to_numpy(dtype=float), self.losses.to_numpy(dtype=float).T
        if prices := _read_prices(self.false_positive, self.false_negative):
            inside = (costs > 0) & (costs < 1)
            unit = prices[1] / (1 - costs[inside])  # the two prices together
            costs, table = unit * costs[inside], unit * table[:, inside]
        dots = {"marker": "o", "ms": 4} if len(costs) < 20 else {}
        ax.fill_between(costs, table[0], table[-1], color=BLUE, alpha=0.07, linewidth=0)
        entries: list[tuple[Artist, str]] = []
        for at, (name, curve) in enumerate(zip(self.losses.columns, table, strict=True)):
            style: dict[str, Any] = {"color": PALETTE[at % len(PALETTE)], "lw": 1.4, **dots}
            if at == 0:
                style |= {"lw": 2.4, "zorder": 3}
            elif at == len(table) - 1:
                style = {"color": MUTED, "lw": 1.2, "linestyle": (0, (5, 2.5))}
            entries.append((ax.plot(costs, curve, **style)[0], shorten(name)))
        ax.set_ylim(bottom=0)
        if prices:
            entries.append(_mark_prices(ax, *prices))
        else:
            ax.set_xlim(0, 1)
            label_axes(ax, "cost of a false positive", "cost per row")
        legend_below(ax, entries)


def _read_prices(alarm: float | None, miss: float | None) -> tuple[float, float] | None:
    if alarm is None and miss is None:
        return None
    if alarm is None or miss is None or np.ndim(alarm) or np.ndim(miss) or min(alarm, miss) <= 0:
        raise ValueError("Give false_positive and false_negative as one positive amount each.")
    return float(alarm), float(miss)


def _mark_prices(ax: "Axes", alarm: float, miss: float) -> tuple["Artist", str]:
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:,.12g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    ax.yaxis.set_major_formatter("{x:,.12g}")
    label = f"cost of a false positive, when a false negative costs {spell(miss)}"
    label_axes(ax, label, "money lost per row")
    return ax.axvline(alarm, color=INK, linewidth=1), f"your cost, {spell(alarm)}"
