"""How one row's columns take its prediction from the baseline to where it ends."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ..estimator import Estimator, model_of
from ..inspection.explanations import BASELINE
from ..tables.options import check_count
from ..wording import count, number, spell
from ._base import Display, require_model
from ._style import BLUE, INK, LITERAL, MUTED, ORANGE, ROW, RULE, SMALL, label_axes, label_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class ExplanationDisplay(Display):
    """A waterfall of one row's parts, the largest first.

    Parameters
    ----------
    parts : Series
        One row of what ``explain`` returns.
    values : Series, optional
        The row's own values, under the same names.
    value_name : str, optional
        What the parts add up to.
    max_columns : int
        Any further columns share one bar.
    """

    parts: pd.Series
    _: KW_ONLY
    values: pd.Series | None = None
    value_name: str | None = None
    max_columns: int = 10

    @classmethod
    def from_estimator(
        cls,
        model: Estimator,
        X: Any,
        *,
        row: int = 0,
        label: Any = None,
        max_columns: int = 10,
        ax: "Axes | None" = None,
    ) -> Self:
        """Explain the row at position ``row`` of ``X``; for a classifier, the class ``label``."""
        require_model(model, Estimator, "a taskwise model")
        if not hasattr(model, "explain"):
            raise ValueError(f"This picture needs explain, which {type(model).__name__} lacks.")
        check_count("max_columns", max_columns)
        frame = model_of(model).schema.read(X)
        if not isinstance(row, int | np.integer) or not -len(frame) <= row < len(frame):
            raise ValueError(f"row must be a position among the {len(frame):,} of X; got {row!r}.")
        chosen = frame.iloc[[row]]
        table = model.explain(chosen, **({} if label is None else {"label": label}))
        values = chosen.astype(object).iloc[0].set_axis(table.columns[1 : 1 + frame.shape[1]])
        return cls(
            table.iloc[0], values=values, value_name=table.attrs["sum"], max_columns=max_columns
        ).plot(ax)

    def height(self, width: float) -> float:
        return 0.9 + 1.2 * ROW * (len(self._steps()) + 2)

    def _steps(self) -> list[tuple[str, float]]:
        parts = self.parts.drop(BASELINE)
        parts = parts[parts != 0].sort_values(key=np.abs, ascending=False, kind="stable")
        n_shown = self.max_columns + (len(parts) == self.max_columns + 1)
        values = {} if self.values is None else self.values
        steps = [
            (f"{name} = {spell(values[name])}" if name in values else name, part)
            for name, part in parts.iloc[:n_shown].items()
        ]
        rest = parts.iloc[n_shown:]
        return steps + [(count(len(rest), "other column"), rest.sum())] * (len(rest) > 0)

    def _draw(self, ax: "Axes") -> None:
        steps = self._steps()
        sizes = np.array([size for _, size in steps])
        ends = self.parts[BASELINE] + np.append(0, sizes.cumsum())
        rows, last = 1 + np.arange(len(steps)), len(steps) + 1
        label_rows(ax, ["baseline", *(name for name, _ in steps), "prediction"])
        ax.vlines(ends, np.arange(last), 1 + np.arange(last), color=RULE, linewidth=0.8)
        ax.barh(
            rows, sizes, 0.64, ends[:-1], color=[BLUE if s > 0 else ORANGE for s in sizes], zorder=2
        )
        ax.scatter(ends[[0, -1]], [0, last], 30, [MUTED, INK], zorder=3)
        texts = [
            number(ends[0]),
            *(f"{'+' * int(s > 0)}{number(s)}" for s in sizes),
            number(ends[-1]),
        ]
        places = [ends[0], *np.maximum(ends[:-1], ends[1:]), ends[-1]]
        style = {"textcoords": "offset points", "va": "center", "fontsize": SMALL, **LITERAL}
        for row, (text, place) in enumerate(zip(texts, places, strict=True)):
            ax.annotate(text, (place, row), (6, 0), color=INK, **style)
        width = np.ptp(ends) or 1.0
        ax.set_xlim(ends.min() - 0.06 * width, ends.max() + 0.25 * width)
        label_axes(ax, self.value_name or "prediction")
